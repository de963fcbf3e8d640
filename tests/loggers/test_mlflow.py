import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlparse

import pytest

import rlrun
from rlrun.loggers.base import RunInfo
from rlrun.loggers.mlflow import MLFLOW, MlflowLogger
from rlrun.system.lock import one_at_a_time
from tests.processes import KILLED, ON_WINDOWS
from tests.support import A2C, logged, manifest, needs, quick, run_process, wait_for
from tests.tripwire import TRIPWIRE, arm

pytestmark = [pytest.mark.ci, needs("mlflow")]


@pytest.fixture(autouse=True)
def no_calls_home(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def client_of(database):
    from mlflow import MlflowClient

    return MlflowClient(f"sqlite:///{Path(database).absolute()}")


def only_run(client, experiment="rlrun"):
    (run,) = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return run


def test_a_killed_and_resumed_run_is_one_mlflow_run_with_one_value_a_step(cli):
    arm(250, "SIGKILL")
    settings = f"{quick('dqn-fast')} total_steps=300 log_every=50 callbacks.checkpoint.every=100"
    root = "a#b%20" if ON_WINDOWS else "a?b%20"
    named = "logger=mlflow", "name=é [1]", f"root={root}"
    assert run_process(*settings.split(), TRIPWIRE, *named).returncode == KILLED
    assert cli("resume", directory := f"{root}/é [1]_1")[0] == 0
    assert [path.name for path in Path().iterdir()] == [root]

    client = client_of(shutil.copy(f"{root}/mlflow.db", "."))
    run = only_run(client)
    assert (run.info.run_name, run.info.status) == ("é [1]_1", "FINISHED")
    assert run.data.params["algo.hidden"] == "[16]"
    history = client.get_metric_history(run.info.run_id, "train/loss")
    assert sorted((m.step, m.value) for m in history) == list(
        logged(directory, "train/loss").items()
    )


def test_a_killed_runs_sender_that_comes_after_the_resumed_ones_sends_nothing():
    (directory := Path("runs/x_1").absolute()).mkdir(parents=True)
    logger = MlflowLogger()
    with one_at_a_time(directory):  # as the sender of the resumed run does
        logger.start(RunInfo(directory, {}, 10))
        (directory / MLFLOW.queue).unlink()
    logger.close("killed")
    assert not Path("runs/mlflow.db").exists()


def test_a_killed_runs_sender_leaves_a_resumed_queue_that_had_nothing_to_cut():
    (directory := Path("runs/x_1").absolute()).mkdir(parents=True)
    killed, resumed = MlflowLogger(), MlflowLogger()
    killed.start(RunInfo(directory, {}, 10))
    killed.log(5, {"time/total_timesteps": 5})
    wait_for((directory / "mlflow_run_id").exists)  # so the first sender has the turn
    resumed.start(RunInfo(directory, {}, 10, 5))
    resumed.log(10, {"time/total_timesteps": 10})
    killed.close("killed")
    resumed.close("finished")

    run = only_run(client_of("runs/mlflow.db"))
    assert (run.info.status, run.data.metrics) == ("FINISHED", {"time/total_timesteps": 10})


def test_a_deleted_experiment_and_odd_tags_cost_no_row(cli):
    Path("runs").mkdir()
    client = client_of("runs/mlflow.db")
    client.delete_experiment(client.create_experiment("rlrun"))
    Path("c.py").write_text(
        "import rlrun\nclass C(rlrun.Callback):\n"
        "    def on_end(self, run):\n"
        "        run.log({'../a//=\\r': 1, '/' + 'b' * 300: 2, 'c': float('nan')})"
    )
    code, _, err = cli(
        *A2C.split(), "logger=mlflow", "total_steps=9", "callbacks.c._target_=c.py:C"
    )
    assert code == 0 and "is deleted, so this run is in rlrun-2" in err
    assert only_run(client, "rlrun-2").data.metrics["time/total_timesteps"] == 9


class Server(ThreadingHTTPServer):
    """As much of MLflow's REST interface as rlrun uses. `mode` is up, down or silent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.mode, self.created, self.steps, self.failures = "up", 0, [], 0
        self.closing = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, call = self.server, urlparse(self.path).path.rpartition("mlflow/")[2]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if server.mode != "up":
            server.failures += 1
            return server.closing.wait() if server.mode == "silent" else self.send_error(503)
        server.created += call == "runs/create"
        server.steps += [int(m["step"]) for m in body.get("metrics", []) if m["key"] == "time/fps"]
        info = {"run_id": "abc", "experiment_id": "1", "lifecycle_stage": "active"}
        points = [{"key": "k", "value": 0, "timestamp": 0, "step": step} for step in server.steps]
        answer = {"run": {"info": info}, "run_info": info, "experiment": info, "metrics": points}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with Server() as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.closing.set()
        server.shutdown()


def test_rows_wait_out_an_outage_even_across_a_resume(cli, server):
    config = rlrun.Config("a2c").set(logger="mlflow", log_every=10, total_steps=40, name="x")
    with config.set(preset="none", callbacks="none").build() as trainer:
        trainer.train()
        wait_for(lambda: server.steps == [10])
        server.mode = "down"
        trainer.train()
        wait_for(lambda: server.failures)
        server.mode = "up"
        wait_for(lambda: server.steps == [10, 20])
        server.mode = "down"
        trainer.learn()
    code, _, err = cli("resume", "runs/x_1", "total_steps=50")
    assert code == 0 and "did not get all rows" in err
    server.mode = "up"
    assert cli("resume", "runs/x_1")[0] == 0
    assert server.steps == [10, 20, 30, 40, 50] and server.created == 1


def test_a_silent_server_does_not_keep_a_signal_from_saving(cli, server):
    server.mode = "silent"
    arm(30, "SIGTERM")
    assert cli(*A2C.split(), "logger=mlflow", "log_every=10", TRIPWIRE)[0] == 143
    assert manifest("runs/x_1")["checkpoint_step"] == 30


def test_a_resume_with_other_settings_supersedes_the_run_and_a_longer_one_does_not(cli):
    assert cli(*f"{A2C} total_steps=100 log_every=50 logger=mlflow".split())[0] == 0
    assert cli("resume", "runs/x_1", "total_steps=150")[0] == 0
    client = client_of("runs/mlflow.db")
    old = only_run(client)
    assert old.data.tags["rlrun.total_steps"] == "150"
    assert cli("resume", "runs/x_1", "total_steps=200", "algo.lr=0.5")[0] == 0
    assert "rlrun.superseded" in client.get_run(old.info.run_id).data.tags
    new = client.get_run(Path("runs/x_1/mlflow_run_id").read_text().strip())
    history = client.get_metric_history(new.info.run_id, tag := "train/learning_rate")
    assert new.data.params["algo.lr"] == "0.5"
    assert sorted((m.step, m.value) for m in history) == list(logged("runs/x_1", tag).items())
