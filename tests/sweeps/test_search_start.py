"""A search tries its starting settings, and its samplers search within a small budget."""

import csv
from pathlib import Path

import numpy as np
import pytest
import yaml

from rlrun.config.compose import Composer
from rlrun.sweeps import planning
from tests.support import needs
from tests.sweeps.common import SWEEP, jobs

optuna = pytest.importorskip("optuna")

from rlrun.sweeps.search import study as studies  # noqa: E402
from tests.sweeps.test_pruning_and_testing import SCRIPTED, SEARCH, trials  # noqa: E402


@pytest.mark.ci
@pytest.mark.parametrize(
    ("space", "first"),
    [
        ("env.kwargs.level=interval(-2.0,-1.0)", {}),
        ("env.kwargs.level=-1,-2 hydra/sweeper/sampler=grid", {}),
        ("env.kwargs.level=0 algo.vf_coef=interval(0.1,0.9)", {"algo.vf_coef": 0.5}),
    ],
)
def test_nothing_worse_than_the_start_is_crowned(cli, space, first):
    code, out, err = cli(*SEARCH, *SCRIPTED, *space.split(), "hydra.sweeper.n_trials=2")
    assert code == 0 and "Trial 0 is the best" in out, err
    assert (trials()[0].params, trials()[0].value) == (first, 0)
    assert len(jobs()) == 2 + ("grid" in space)
    assert yaml.safe_load((SWEEP / "best.yaml").read_text())["name"] == "x"


@pytest.mark.ci
def test_a_value_that_looks_like_a_setting_stays_one_value(cli):
    space = "env.kwargs.decoy='a b=c',d", "hydra/sweeper/sampler=grid"
    assert cli(*SEARCH, *SCRIPTED, *space)[0] == 0
    rows = list(csv.DictReader((SWEEP / "report/trials.csv").read_text().splitlines()))
    assert list(rows[0]) == ["trial", "status", "mean", "env.kwargs.decoy"]
    assert {row["env.kwargs.decoy"] for row in rows} == {"", "a b=c", "d"}


@pytest.mark.ci
@pytest.mark.parametrize("sampler", ["tpe", "nsgaii", "cmaes"])
def test_each_samplers_defaults_improve_within_twenty_trials(sampler):
    given = [SEARCH[1], SEARCH[2], f"hydra/sweeper/sampler={sampler}", "algo.lr=0.1,0.2"]
    settings = planning.create(Composer(), given).read()["hydra"]["sweeper"]
    space = studies.distributions_of(dict.fromkeys("ab", "interval(0,1)") | {"c": "0,1,2"})
    losses = np.zeros((10, 20))
    for seed, number in np.ndindex(losses.shape):
        if number == 0:
            study, settings["sampler"]["seed"] = optuna.create_study(), seed
        study.sampler = studies.make_sampler(settings, number)
        a, b, c = (trial := study.ask(space)).params.values()
        losses[seed, number] = abs(a - 0.2) + abs(b - 0.85) + 0.3 * (c != 1)
        study.tell(trial, losses[seed, number])
    at_random = 0.34 + 0.3725 + 0.2
    assert losses[:, -5:].mean() < 0.75 * at_random


def test_hyperband_spares_the_same_trials_whatever_the_study_is_called():
    def pruned(name):
        study = optuna.create_study(study_name=name, pruner=studies._pruner("hyperband"))
        for loss in np.random.default_rng(0).random(15):
            (trial := study.ask()).report(loss, 1)
            yield trial.should_prune()
            study.tell(trial, loss)

    assert list(pruned("rlrun-1a2b")) == list(pruned("rlrun-3c4d")) and any(pruned("rlrun"))


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        pytest.param(
            "env=tests.game_envs:Nim env.opponent=random,tests.game_envs:one_stone",
            "Set env.eval_opponent",
            marks=needs("pettingzoo"),
        ),
        ("env.vector=true,false", "Fix env.vector"),
    ],
)
def test_a_search_over_how_trials_are_scored_is_refused(cli, settings, fix):
    code, _, err = cli(*SEARCH, *settings.split())
    assert code == 2 and fix in err and not Path("runs").exists()
