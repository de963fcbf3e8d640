"""Excel, TensorBoard or a virus scanner holds a run's files open, as Windows would enforce it."""

import os
import shutil
import threading
from contextlib import closing
from pathlib import Path

import pytest

import rlrun
from rlrun.runs.directory import read_evaluations
from rlrun.system import held
from rlrun.system.files import replace_text
from tests.support import A2C, build, records, train

SETTINGS = A2C, "logger=[csv,json,tensorboard] total_steps=300 log_every=20"
SETTINGS += ("callbacks.eval={every:100,episodes:2}",)
LOGS = ["progress.csv", "progress.jsonl", "monitor.csv", "evaluations.npz"]
RUN = Path("runs/x_1")


@pytest.fixture
def holding(monkeypatch):
    """The files that are held, each with whether others may still write to it."""
    files = {}

    def guard(name, is_refused):
        usual = getattr(os, name)

        def call(*arguments, **options):
            if is_refused(*arguments):
                raise PermissionError(13, "The file is in use by another process")
            return usual(*arguments, **options)

        monkeypatch.setattr(os, name, call)

    def near(path):
        return Path(os.path.relpath(path))

    guard("replace", lambda old, new: near(old) in files or near(new) in files)
    guard("unlink", lambda path: near(path) in files)
    guard("open", lambda path, flags, *_: flags & 3 and files.get(near(path)) is False)
    monkeypatch.setattr(held, "PATIENCE", 0.05)
    monkeypatch.setattr("rlrun.system.files.BRIEFLY", 0)
    rlrun.errors.warn_once.cache_clear()
    return files


@pytest.mark.parametrize("until", [200, 300])
def test_logs_that_excel_holds_lose_no_row(holding, warned, until):
    free = train(*SETTINGS, "root=free").run_dir
    with closing(build(*SETTINGS)) as run:
        run.learn(until=100, keep_open=True)
        before = (RUN / "progress.csv").read_bytes()
        holding |= dict.fromkeys((RUN / name for name in LOGS), False)
        run.learn(until=until, keep_open=until < 300)
        assert (RUN / "progress.csv").read_bytes() == before
        assert read_evaluations(RUN)[0][-1] == until
        assert any("goes on in progress.new.csv" in each for each in warned)
        holding.clear()
        if until < 300:
            run.learn()
    for each in (free, RUN) if until == 300 else ():  # after the end, a resume puts them in place
        rlrun.resume(each, total_steps=320).learn()
    whole, found = records(free), records(RUN)
    assert not [*RUN.glob("*.new.*")]
    assert all(repr(found[key]) == repr(whole[key]) for key in ("csv", "json", "episodes"))
    assert repr(found["evaluations"]) == repr(whole["evaluations"])


def test_a_resume_cuts_back_beside_tensorboard_and_excel(cli, holding):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    whole = records(train(*SETTINGS, "root=free").run_dir)
    train(*SETTINGS, "callbacks.checkpoint={every:100,keep:3}")
    shutil.copy(RUN / "checkpoints/step_100.safetensors", RUN / "checkpoints/last.safetensors")
    (RUN / "run.json").write_text((RUN / "run.json").read_text().replace("finished", "running"))
    holding |= dict.fromkeys(RUN.glob("events.*"), True) | {RUN / "progress.csv": False}
    code, _, err = cli("resume", RUN)
    assert code == 0 and "Resuming at step 100" in err and "Cannot" not in err
    shown = EventAccumulator(str(RUN)).Reload().Scalars("eval/mean_reward")
    assert [(each.step, each.value) for each in shown] == whole["eval/mean_reward"]
    (RUN / "progress.new.csv").rename("progress.csv")
    assert len(Path("progress.csv").read_text().splitlines()) == 1 + len(whole["csv"])


def test_a_file_that_is_held_for_a_moment_is_waited_for(holding, monkeypatch):
    monkeypatch.setattr(held, "PATIENCE", 30)
    holding[path := Path("run.json")] = True
    threading.Timer(0.1, holding.clear).start()
    replace_text(path, "new")
    assert path.read_text() == "new"


def test_a_file_that_stays_held_is_named_and_kept(cli, holding):
    train(*SETTINGS)
    holding[page := RUN / "report.html"] = True
    page.write_text("old")
    code, _, err = cli("report", RUN)
    assert code == 1 and "report.html: it is open in another program" in err
    assert "Traceback" not in err and page.read_text() == "old"
