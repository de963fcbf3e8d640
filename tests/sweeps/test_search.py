import os
import signal
from pathlib import Path
from statistics import fmean

import gymnasium as gym
import numpy as np
import pytest

from rlrun.config.compose import Composer
from rlrun.config.resolve import resolve
from rlrun.sweeps import planning
from rlrun.sweeps.reopening import reopen
from tests.data_envs import random_steps
from tests.processes import press_ctrl_c, windows_lacks
from tests.support import CONTINUOUS_ONLY, assert_same_run, in_ci, manifest, wait_for
from tests.sweeps.common import GATED, SMALL, SWEEP, jobs, launcher, sweeping, waiting

optuna = pytest.importorskip("optuna")

SEARCH = "-m", "hydra/sweeper=optuna"


def trials():
    return optuna.load_study(study_name="rlrun", storage=f"sqlite:///{SWEEP}/study.db").trials


@pytest.mark.ci
def test_a_trial_is_the_mean_over_seeds_a_diverged_one_is_passed_and_the_winner_runs(cli):
    grid = "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1", "search=none"
    code, out, err = cli(
        *SEARCH, *grid, *SMALL, "algo.lr=1e30,0.0007", "seed=1,2", *launcher("joblib")
    )
    assert code == 1 and "diverged" in err
    failed, best = sorted(trials(), key=lambda trial: -trial.params["algo.lr"])
    ours = [job for job in jobs() if job["trial"] == best.number]
    assert failed.state.name == "FAIL" and best.value == fmean(job["score"] for job in ours)
    assert len(ours) == 2 and f"Trial {best.number} is the best of 2" in out
    assert cli(f"experiment={SWEEP}/best.yaml", "name=winner", "logger=csv")[0] == 0
    assert_same_run("runs/winner_1", f"runs/{ours[0]['run']}")


@pytest.mark.ci
def test_an_interrupted_search_finishes_its_open_trial_and_can_grow(cli):
    size = "hydra.sweeper.n_trials=1", "hydra.sweeper.sampler.seed=3"
    with sweeping(*SEARCH, *size, GATED, *SMALL) as sweep:
        wait_for(waiting)
        press_ctrl_c(sweep)
        assert sweep.wait(60) == 130
    assert "would make a search's trials differ" in cli("resume", SWEEP, "total_steps=999")[2]
    assert cli("resume", SWEEP, "hydra.sweeper.n_trials=2")[0] == 0
    assert [trial.value for trial in trials()] == [job["score"] for job in jobs()]
    assert trials()[0].params != trials()[1].params and len(manifest("runs/x_1")["resumes"]) == 1


def test_a_resume_refuses_what_would_spoil_the_study(cli):
    Path("e.yaml").write_text("algo: {max_grad_norm: 1.0}")
    planning.create(Composer(), [SEARCH[1], "experiment=e.yaml", "search=none", "algo.lr=0.1,0.2"])
    before = (SWEEP / "sweep.json").read_text()
    assert "must be a whole number" in cli("resume", SWEEP, "hydra.sweeper.n_trials=abc")[2]
    assert "cannot change" in cli("resume", SWEEP, "hydra.sweeper.direction=minimize")[2]
    Path("e.yaml").write_text("algo: {max_grad_norm: 2.0}")
    assert "algo.max_grad_norm was 1.0" in cli("resume", SWEEP)[2]
    assert (SWEEP / "sweep.json").read_text() == before


@pytest.mark.parametrize(
    "algo", [a if a in ("dqn", "ppo", "sac") else in_ci(a) for a in Composer().choices("algo")]
)
def test_each_algorithm_ships_a_space_whose_edges_are_valid(algo):
    env = "Pendulum-v1" if f"{algo}-fast" in CONTINUOUS_ONLY else "CartPole-v1"
    settings = [f"algo={algo}", f"env={'Taxi-v4' if algo == 'maskable_ppo' else env}"]
    if algo in ("bc", "iql"):
        np.savez("data.npz", **random_steps(gym.make(env), 9))
        settings.append("data=data.npz")
    assert len(planning.create(Composer(), [SEARCH[1], *settings]).read()["search"]["space"]) >= 2


def test_the_user_overrides_the_space_by_key_or_by_file():
    def space(*arguments, folders=()):
        sweep = planning.create(
            Composer(folders), [SEARCH[1], "algo=sac", "env=Pendulum-v1", *arguments]
        )
        return sweep.read()["search"]["space"]

    found = space("algo.lr=0.1,0.2", "algo.gamma=0.5", "algo={batch_size:4}")
    assert found.keys() == {"algo.lr", "algo.tau"} and found["algo.lr"] == "0.1,0.2"
    Path("mine/search").mkdir(parents=True)
    Path("mine/search/narrow.yaml").write_text("algo:\n  tau: interval(0.1, 0.2)")
    assert space("search=narrow", folders=["mine"]) == {"algo.tau": "interval(0.1, 0.2)"}


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("callbacks=none", "Keep callbacks.eval"),
        ("hydra.sweeper.n_jobs=-1", "hydra.sweeper.n_jobs must be"),
        ("search=none", "nothing to search"),
        ("search=dqm", "Did you mean search=dqn?"),
        ("algo.gamma=interval(0.9,1.1)", "algo.gamma must be"),
        ("seed=interval(0,9)", "List the seeds"),
        ("hydra.sweeper.pruner=medium", "median or hyperband"),
        ("hydra.sweeper.pruner=median callbacks.eval.every=4e4", "Set callbacks.eval.every=6250"),
        ("hydra.sweeper.test_seeds=0,1", "Seed 0 helps to pick the winner"),
        ("hydra.sweeper.test_seeds=10", "range(100,110)"),
        ("algo.train_freq=interval(2,10)", "Write int(interval(2,10))"),
        ("hydra/sweeper/sampler=grid", "has an interval"),
    ],
)
def test_mistakes_leave_nothing_behind(cli, mistake, message):
    code, _, err = cli(*SEARCH, *mistake.split())
    assert code == 2 and message in err and not Path("runs").exists()


@pytest.mark.ci
def test_two_searches_with_one_storage_are_kept_apart(cli):
    storage = f"sqlite:///{Path.cwd()}/all.db"
    for _ in range(2):
        assert (
            cli(*SEARCH, *SMALL, "hydra.sweeper.n_trials=1", f"hydra.sweeper.storage='{storage}'")[
                0
            ]
            == 0
        )
    assert [study.n_trials for study in optuna.get_all_study_summaries(storage)] == [1, 1]


def test_a_default_that_rlrun_has_changed_since_is_pinned():
    sweep = planning.create(Composer(), [SEARCH[1], "search=none", "algo.lr=0.1,0.2"])
    stored = sweep.read()
    stored["search"]["sample"]["config"]["algo"] |= {"hidden": [3], "activation": "tanh"}
    sweep.write(stored)
    reopen(sweep, [])
    algo = resolve(Composer(), sweep.read()["search"]["fixed"]).algo
    assert (algo["hidden"], algo["activation"]) == ([3], "tanh")


@pytest.mark.ci
@windows_lacks("a SIGTERM between processes")
def test_a_trial_whose_job_was_terminated_counts_once_it_is_resumed(cli):
    with sweeping(*SEARCH, "hydra.sweeper.n_trials=2", GATED, *SMALL) as sweep:
        wait_for(waiting)
        os.kill(waiting()[0], signal.SIGTERM)
        wait_for(lambda: len(waiting()) == 2)
        Path("shut").unlink()
        assert sweep.wait(60) == 1
    assert cli("resume", SWEEP)[0] == cli("resume", SWEEP)[0] == 0
    assert [trial.value for trial in trials()] == [job["score"] for job in jobs()]


@pytest.mark.ci
@pytest.mark.parametrize(
    "setting",
    [
        "hydra/sweeper/sampler=cmaes",
        "hydra/sweeper/sampler=nsgaii hydra.sweeper.sampler.population_size=4",
        "hydra.sweeper.direction=minimize",
    ],
)
def test_the_other_samplers_and_the_direction(cli, setting):
    space = "search=none", "algo.lr=interval(0.01,0.1)", "algo.n_steps=range(2,4)"
    code, _, err = cli(*SEARCH, *SMALL, *space, "hydra.sweeper.n_trials=2", *setting.split())
    assert code == 0, err
    assert [trial.value for trial in trials()] == [job["score"] for job in jobs()]
    assert all(f"{key}={v}" in jobs()[1]["label"] for key, v in trials()[1].params.items())
