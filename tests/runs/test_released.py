"""What a release stored opens, and goes on as that release would have gone on.

`format-1-outcomes.json` holds what the release itself gave when it resumed each run.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rlrun
from tests.support import REPOSITORY, episodes, learned, logged, manifest
from tests.sweeps.common import SWEEP, jobs, statuses

FIXTURES = REPOSITORY / "tests/fixtures"
OUTCOMES = json.loads((FIXTURES / "format-1-outcomes.json").read_text())
RUNS = sorted(path.name for path in (FIXTURES / "format-1").iterdir())


def stored(name):
    shutil.copytree(FIXTURES / "format-1" / name, "old")
    config = Path("old/config.yaml")
    config.write_text(config.read_text().replace("/data/", f"{FIXTURES}/"))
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
    scored = json.loads(cli("eval", "old", "--seed", before["seed"], "--json")[1])
    assert scored["mean_reward"] == pytest.approx(before["best_mean_reward"], 1e-4)
    for weight, array in rlrun.load("old", "last").learner.weights().items():
        np.testing.assert_array_equal(array, old[f"policy/weights/{weight}"])
    code, _, err = cli("resume", "old")
    after = manifest("old")
    assert code == 0 and f"Resuming at step {before['step']}" in err
    assert after["status"] == "finished" and after["n_updates"] > before["n_updates"]
    assert list(logged("old", "time/fps")) == [20, 40, 60, 80, 100]
    assert_outcome("old", name)


@pytest.mark.parametrize("name", ["table", "env-values", "env-clock"])
def test_a_stored_config_repeats_its_run(cli, name):
    stored(name)
    assert cli("experiment=old/config.yaml", "name=again")[0] == 0
    assert_outcome("runs/again_1", name)


@pytest.mark.ci
def test_a_stored_sweep_resumes(cli):
    shutil.copytree(FIXTURES / "sweep-format-1", "runs")
    assert cli("resume", SWEEP)[0] == 0 and statuses() == ["finished"] * 2
    newer = json.loads((SWEEP / "sweep.json").read_text()) | {"format": 2}
    (SWEEP / "sweep.json").write_text(json.dumps(newer))
    assert "Upgrade rlrun" in cli("resume", SWEEP)[2]


@pytest.mark.ci
def test_a_stored_search_grows(cli):
    optuna = pytest.importorskip("optuna")
    shutil.copytree(FIXTURES / "search-format-1", "runs")
    before = jobs()
    assert cli("resume", SWEEP, "hydra.sweeper.n_trials=3")[0] == 0
    study = optuna.load_study(study_name="rlrun", storage=f"sqlite:///{SWEEP}/study.db")
    assert jobs()[:2] == before and [trial.value for trial in study.trials] == [10] * 3
