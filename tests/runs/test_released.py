"""What a release stored opens, and goes on as that release would have gone on.

The files of outcomes hold what the release itself gave when it resumed each run.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import rlrun
from rlrun.analysis.records import read_run
from rlrun.config.compose import Composer
from rlrun.config.overrides import normalize
from rlrun.core.state import flatten
from rlrun.runs.sweep import SweepDirectory
from rlrun.sweeps.jobs import JobMaker
from tests.support import REPOSITORY, episodes, learned, logged, manifest, needs
from tests.sweeps.common import SWEEP, jobs, statuses

FIXTURES = REPOSITORY / "tests/fixtures"
OF_0_2 = FIXTURES / "release-0.2"
OUTCOMES = json.loads((FIXTURES / "format-1-outcomes.json").read_text())
OUTCOMES |= json.loads((OF_0_2 / "outcomes.json").read_text())
RUNS = {path.name: path for path in sorted([*FIXTURES.glob("format-1/*"), *OF_0_2.glob("runs/*")])}


def stored(name):
    if name in ("self-play", "team"):
        pytest.importorskip("pettingzoo")
    shutil.copytree(RUNS[name], "old")
    data = OF_0_2 if OF_0_2 in RUNS[name].parents else FIXTURES
    for file in (Path("old/config.yaml"), Path("old/run.json")):
        file.write_text(re.sub("/data/(?!runs)", f"{data.as_posix()}/", file.read_text()))
    return manifest("old")


def assert_outcome(run, name):
    np.testing.assert_allclose(episodes(run), OUTCOMES[name]["episodes"], rtol=1e-3)
    results = np.load(f"{run}/evaluations.npz")["results"]
    np.testing.assert_allclose(results, OUTCOMES[name]["evaluations"], rtol=1e-3)
    for weight, norm in OUTCOMES[name]["norms"].items():
        found = np.linalg.norm(learned(run)[f"policy/weights/{weight}"])
        assert found == pytest.approx(norm, rel=1e-3, abs=1e-6)


@pytest.mark.sampled
@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_loads_scores_and_resumes(cli, name):
    before, old = stored(name), learned("old")
    scored = json.loads(cli("eval", "old", "--seed", before["seed"], "--json", "--trust")[1])
    assert scored["mean_reward"] == pytest.approx(before["best_mean_reward"], 1e-4)
    for weight, array in rlrun.load("old", "last").learner.weights().items():
        np.testing.assert_array_equal(array, old[f"policy/weights/{weight}"])
    code, _, err = cli("resume", "old", "--trust")
    after = manifest("old")
    assert code == 0 and f"Resuming at step {before['step']}" in err
    assert after["status"] == "finished" and after["n_updates"] > before["n_updates"]
    assert [step // 20 for step in logged("old", "time/fps")] == [1, 2, 3, 4, 5]
    if name == "self-play":  # whose opponents have other draws, and so play other games
        assert episodes("old")[:5] == [tuple(each) for each in OUTCOMES[name]["episodes"][:5]]
    elif name not in ("qr_dqn", "tqc"):  # whose priorities 0.2 got wrong
        assert_outcome("old", name)


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["table", "env-values", "env-clock", "left-out", "lints", "iql"])
def test_a_stored_config_repeats_its_run(cli, name):
    stored(name)
    assert cli("experiment=old/config.yaml", "name=again", "--trust")[0] == 0
    assert_outcome("runs/again_1", name)


@pytest.mark.ci
def test_a_stored_sweep_resumes(cli):
    shutil.copytree(FIXTURES / "sweep-format-1", "runs")
    assert cli("resume", SWEEP, "--trust")[0] == 0 and statuses() == ["finished"] * 2
    newer = json.loads((SWEEP / "sweep.json").read_text()) | {"format": 3}
    (SWEEP / "sweep.json").write_text(json.dumps(newer))
    assert "Upgrade rlrun" in cli("resume", SWEEP)[2]


@pytest.mark.ci
def test_a_stored_search_grows(cli):
    optuna = pytest.importorskip("optuna")
    shutil.copytree(FIXTURES / "search-format-1", "runs")
    before = jobs()
    assert cli("resume", SWEEP, "hydra.sweeper.n_trials=3", "--trust")[0] == 0
    study = optuna.load_study(study_name="rlrun", storage=f"sqlite:///{SWEEP}/study.db")
    assert jobs()[:2] == before and [trial.value for trial in study.trials] == [10] * 3


def test_a_stored_import_and_a_saved_bandit_open(cli):
    scored = json.loads(cli("eval", OF_0_2 / "imported", "--seed=0", "--json")[1])
    assert scored["mean_reward"] == pytest.approx(24.9)
    bandit = rlrun.load(OF_0_2 / "bandit.safetensors")
    bandit.save("again.safetensors")
    np.testing.assert_equal(rlrun.load("again.safetensors").state_dict(), bandit.state_dict())


@pytest.mark.ci
def test_a_grid_that_0_2_stored_resumes(cli):
    shutil.copytree(OF_0_2 / "grid", "runs")
    assert cli("resume", SWEEP, "--trust")[0] == 0 and statuses() == ["finished"] * 2


@pytest.mark.ci
@needs("optuna")
@pytest.mark.parametrize("name", ["search", "search-of-a-file"])
def test_a_search_that_0_2_stored_grows_with_the_settings_that_it_had(cli, name):
    shutil.copytree(OF_0_2 / name, "runs")
    shutil.copy(OF_0_2 / "lake.yaml", ".")
    (SWEEP / "sweep.json").write_text(
        (SWEEP / "sweep.json").read_text().replace('"/data"', json.dumps(str(Path.cwd())))
    )
    before = SweepDirectory(SWEEP).jobs()
    n_trials = 1 + len({job.trial for job in before} - {None})
    code, _, err = cli("resume", SWEEP, f"hydra.sweeper.n_trials={n_trials}", "--trust")
    assert code == 0, err
    added = next(job for job in SweepDirectory(SWEEP).jobs() if job.trial == n_trials - 1)
    old, new = flatten(before[0].config), flatten(added.config)
    searched = SweepDirectory(SWEEP).read()["search"]["space"]
    assert {key for key in old if old[key] != new[key]} <= {*searched}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("algo=lints", {"alpha": 0.25, "standardize_rewards": False}),
        ("algo=linucb algo.alpha=1.5", {"alpha": 1.5, "standardize_rewards": False}),
        ("algo=ppo env=FrozenLake-v1", {"n_steps": 2048}),
        ("algo=ppo env=CartPole-v1", {"n_steps": 32}),
    ],
)
def test_a_new_trial_of_an_old_search_gets_the_old_defaults_of_its_own_algorithm(given, expected):
    search = SweepDirectory(OF_0_2 / "search/.sweeps/sweep_1").read()["search"]
    job = JobMaker(Composer(), False, search["format"]).job(1, normalize(given.split(), False), [])
    assert expected.items() <= job.config["algo"].items()


def test_a_stored_config_of_moved_classes_needs_no_trust(cli):
    stored("lints")
    assert cli("experiment=old/config.yaml", "name=again")[0] == 0


def test_a_users_algorithm_on_torch_keeps_its_counter(cli):
    shutil.copytree(OF_0_2 / "own-algorithm", "old")
    code, _, err = cli("resume", "old", "total_steps=80", "--trust")
    assert code == 0 and logged("old", "train/calls") == {40: 10, 80: 20}
    assert "the algorithm" not in err


def test_a_run_pools_with_one_from_before_its_algorithm_had_a_key(cli):
    stored("dqn")
    assert "replay:" not in Path("old/config.yaml").read_text()
    assert cli("experiment=old/config.yaml", "name=again", "seed=9")[0] == 0
    old, new = (read_run(Path(each)).settings for each in ("old", "runs/again_1"))
    assert {key for key in old | new if old.get(key) != new.get(key)} == set()
