"""W&B, offline. The tests read the log files that `wandb sync` would upload."""

import json
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from tests.processes import KILLED
from tests.support import A2C, applied, logged, needs, run_process, wait_for
from tests.tripwire import TRIPWIRE, arm

pytestmark = [pytest.mark.ci, needs("wandb")]

_BLOCK, _HEADER = 32768, 7


@pytest.fixture(autouse=True)
def no_calls_home(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path_factory.mktemp("wandb")))


def records_in(file):
    """The file is a LevelDB log: blocks of chunks, of which kinds 1 and 4 end a record."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, data = file.read_bytes(), _HEADER, b""
    while at < len(content):
        if (left := -at % _BLOCK) and left < _HEADER:
            at += left
            continue
        _, size, kind = struct.unpack_from("<IHB", content, at)
        data, at = data + content[at + _HEADER : at + _HEADER + size], at + _HEADER + size
        if kind in (1, 4):
            yield Record.FromString(data)
            data = b""


def uploaded(run, wandb_id=""):
    """The header of each part of the W&B run, its rows by step, and its exit codes."""
    found = [
        r
        for file in sorted(Path(run).glob(f"wandb/offline*{wandb_id}/*.wandb"))
        for r in records_in(file)
    ]
    rows = [
        (
            r.history.step.num,
            {"/".join(i.nested_key) or i.key: json.loads(i.value_json) for i in r.history.item},
        )
        for r in found
        if r.HasField("history")
    ]
    exits = [r.exit.exit_code for r in found if r.HasField("exit")]
    return [r.run for r in found if r.HasField("run")], rows, exits


def test_a_killed_and_resumed_run_is_one_wandb_run_with_one_value_a_step(cli):
    arm(250, "SIGKILL")
    settings = f"{A2C} total_steps=300 log_every=50 callbacks.checkpoint.every=100 {TRIPWIRE}"
    more = f"{applied('Metered')} env.info_keys={{cost:sum}} logger=wandb logger.wandb.tags=[a]"
    assert run_process(*f"{settings} {more}".split()).returncode == KILLED
    code, _, err = cli("resume", "runs/x_1")
    assert code == 0 and "Warning" not in err

    headers, rows, exits = uploaded("runs/x_1")
    assert len({header.run_id for header in headers}) == 1 and exits[-1] == 0
    header = headers[-1]
    assert (header.project, header.display_name, header.tags) == ("rlrun", "x_1", ["a"])
    config = {item.key: json.loads(item.value_json) for item in header.config.update}
    assert config["algo"]["hidden"] == [8] and config["total_steps"] == 300
    for tag in ("train/learning_rate", "rollout/info/cost"):
        assert [(step, row[tag]) for step, row in rows] == list(logged("runs/x_1", tag).items())
    assert [path.name for path in Path().iterdir()] == ["runs"]
    assert not Path("runs/x_1/wandb_queue.jsonl").exists()


@needs("imageio_ffmpeg")
@needs("mlflow")
def test_a_video_joins_the_row_of_its_step_beside_another_remote_logger(cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    settings = f"{A2C} total_steps=20 callbacks.video=true logger=[wandb,mlflow]"
    code, _, err = cli(*settings.split())
    assert code == 0 and "Warning" not in err
    ((step, row),) = uploaded("runs/x_1")[1]
    assert step == 20 and "eval/mean_reward" in row
    (copy,) = Path("runs/x_1").glob(f"wandb/offline*/files/{row['video/best/path']}")
    assert copy.read_bytes() == Path("runs/x_1/videos/best_20.mp4").read_bytes()


def test_the_jobs_of_a_sweep_are_one_group(cli):
    settings = f"{A2C} total_steps=10 logger=wandb logger.wandb.project=mine".split()
    assert cli("-m", *settings, "seed=0,1")[0] == 0 and cli(*settings)[0] == 0
    first, second, alone = (uploaded(f"runs/x_{n}")[0][-1] for n in (1, 2, 3))
    assert first.run_group == second.run_group and first.run_group.startswith("sweep_1-")
    assert first.run_id != second.run_id and (alone.run_group, alone.project) == ("", "mine")


def test_rows_wait_while_wandb_fails_and_a_resume_sends_them(cli, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setenv("WANDB_FORK_FROM", "other?_step=1")  # which W&B refuses beside a resume
        code, _, err = cli(*f"{A2C} total_steps=20 log_every=10 logger=wandb".split())
    assert code == 0 and "W&B did not get all rows" in err
    assert cli("resume", "runs/x_1")[0] == 0
    assert [step for step, _ in uploaded("runs/x_1")[1]] == [10, 20]


@pytest.mark.skipif(not shutil.which("git"), reason="this system lacks git")
def test_nothing_of_the_repository_or_the_machine_is_sent(cli):
    Path("train.py").write_text("1")
    for command in ("init -q", "remote add origin https://me:hunter2@example.invalid/a.git"):
        subprocess.run(["git", *command.split()], check=True)
    subprocess.run(["git", "add", "train.py"], check=True)
    assert cli(*f"{A2C} total_steps=10 logger=wandb".split())[0] == 0
    (folder,) = Path("runs/x_1/wandb").glob("offline*")
    records = list(records_in(next(folder.glob("*.wandb"))))
    assert not [path for path in folder.glob("files/**/*") if path.is_file()]
    assert not any(
        r.HasField(kind) for r in records for kind in ("stats", "output_raw", "artifact")
    )
    sent = "".join(map(str, records))
    assert not [text for text in ("example.invalid", socket.gethostname(), "/bin/") if text in sent]


def test_an_inexact_resume_goes_on_in_a_new_run_that_has_only_true_rows(cli):
    arm(290, "SIGKILL")
    settings = f"{A2C} total_steps=300 log_every=50 callbacks.checkpoint.every=100 {TRIPWIRE}"
    assert run_process(*settings.split(), "logger=wandb").returncode == KILLED
    wait_for(lambda: not Path("runs/x_1/wandb_queue.jsonl").exists())
    assert cli("resume", "runs/x_1", "algo.lr=0.5", "log_every=25")[0] == 0
    newest = json.loads(Path("runs/x_1/wandb_run.json").read_text())["id"]
    headers, rows, _ = uploaded("runs/x_1", newest)
    assert len(headers) == 1 < len(uploaded("runs/x_1")[0])
    tag = "train/learning_rate"
    assert [(step, row[tag]) for step, row in rows] == list(logged("runs/x_1", tag).items())
