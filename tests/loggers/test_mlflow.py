import importlib.util
from pathlib import Path

import pytest

from tests.support import logged, quick, run_process
from tests.tripwire import TRIPWIRE, arm


@pytest.mark.ci
@pytest.mark.skipif(not importlib.util.find_spec("mlflow"), reason="needs the mlflow extra")
def test_a_killed_and_resumed_run_is_one_mlflow_run_with_one_value_a_step(cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    from mlflow import MlflowClient

    arm(250, "SIGKILL")
    settings = f"{quick('dqn-fast')} total_steps=300 log_every=50 callbacks.checkpoint.every=100"
    assert run_process(*settings.split(), TRIPWIRE, "logger=mlflow", "name=é [1]").returncode == -9
    assert cli("resume", "runs/é [1]_1")[0] == 0

    client = MlflowClient(f"sqlite:///{Path.cwd()}/runs/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("rlrun").experiment_id])
    assert (run.info.run_name, run.info.status) == ("é [1]_1", "FINISHED")
    assert run.data.params["algo.hidden"] == "[16]"
    points = sorted(
        (m.step, m.value) for m in client.get_metric_history(run.info.run_id, "train/loss")
    )
    assert points == list(logged("runs/é [1]_1", "train/loss").items())
