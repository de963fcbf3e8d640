"""No failure of an evaluation, a logger or a log file costs a checkpoint or spoils a run."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import rlrun
from tests.processes import symlink
from tests.support import (
    A2C,
    WITH_TESTS,
    assert_same_run,
    episodes,
    logged,
    manifest,
    quick,
    records,
    run_process,
    train,
    untidy,
)

RUN = Path("runs/x_1")
LOGGED = quick("dqn-fast"), "name=x total_steps=100 log_every=20 logger=[csv,json,tensorboard]"


def breaking_evaluation(fate, every):
    settings = f"env.eval_kwargs.fate={fate} callbacks.eval.every={every} total_steps=40"
    return f"{A2C} {untidy('Stumbles', fate='null')} {settings}".split()


@pytest.mark.sampled
@pytest.mark.parametrize(("every", "saved"), [(1000, 40), (40, 40), (15, 15)])
@pytest.mark.parametrize("fate", ["raise", "exit"])
def test_an_evaluation_that_fails_is_saved_before_and_done_on_resume(cli, fate, every, saved):
    assert cli(*breaking_evaluation(fate, every))[0] == 1
    assert (manifest(RUN)["status"], manifest(RUN)["checkpoint_step"]) == ("failed", saved)
    Path("mended").touch()
    assert cli("resume", RUN)[0] == cli(*breaking_evaluation(fate, every))[0] == 0
    assert_same_run(RUN, "runs/x_2")
    np.testing.assert_equal(records(RUN), records("runs/x_2"))
    assert manifest(RUN)["exact"]


@pytest.mark.ci
def test_a_final_evaluation_that_takes_the_process_down_costs_nothing():
    assert run_process(*breaking_evaluation("die", 1000), env=WITH_TESTS).returncode == 9
    assert manifest(RUN)["checkpoint_step"] == 40


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("hook", "every", "code", "saved"),
    [
        ("before_eval", 99, 1, 40),
        ("after_eval", 99, 1, 40),
        ("on_end", 99, 1, 40),
        ("after_eval", 15, 1, 15),
        ("close", 99, 0, 40),
    ],
)
def test_a_hook_that_fails_around_an_evaluation_costs_no_training(cli, hook, every, code, saved):
    Path("c.py").write_text(f"import rlrun\nclass C(rlrun.Callback):\n def {hook}(*_): 1 / 0")
    settings = f"{A2C} total_steps=40 callbacks.c._target_=c.py:C callbacks.eval.every={every}"
    assert cli(*settings.split())[0] == code and manifest(RUN)["checkpoint_step"] == saved
    assert cli("resume", RUN, "total_steps=50", "callbacks.c=null")[0] == 0
    assert manifest(RUN)["exact"] == (saved == 40)


def test_an_env_that_fails_to_close_spoils_nothing(cli):
    Path("e.py").write_text(
        "from tests.untidy_envs import Tenner\nclass E(Tenner):\n def close(self): 1 / 0"
    )
    code, _, err = cli(*f"{A2C} env=e.py:E total_steps=10".split())
    assert code == 0 and err.count("close() failed: ZeroDivisionError") == 1


@pytest.mark.parametrize("hook", ["log", "flush", "close"])
@pytest.mark.parametrize("fault", ["1 / 0", "raise SystemExit"])
def test_a_logger_that_fails_gets_one_warning_and_the_others_go_on(cli, hook, fault):
    Path("l.py").write_text(f"import rlrun\nclass L(rlrun.Logger):\n def {hook}(*_): {fault}")
    code, _, err = cli(*f"{A2C} total_steps=60 log_every=20 logger.a._target_=l.py:L".split())
    assert code == 0 and err.count("The logger a failed") == 1 and "l.py, line 3" in err
    assert manifest(RUN)["status"] == "finished" and list(logged(RUN, "time/fps")) == [20, 40, 60]


def test_a_logger_that_cannot_start_stops_only_a_run_that_has_nothing_to_lose(cli):
    Path("l.py").write_text("import rlrun\nclass L(rlrun.Logger):\n def start(*_): 1 / 0")
    train(A2C, "total_steps=20")
    assert cli("resume", RUN, "total_steps=40", "logger.a._target_=l.py:L")[0] == 0
    assert cli("logger.a._target_=l.py:L")[0] == 1


def test_logs_that_cannot_be_written_cost_warnings():
    class Vandal(rlrun.Callback):
        def on_start(self, run):
            for name in ("progress.csv", "monitor.csv", "evaluations.npz"):
                (run.directory / name).unlink(missing_ok=True)
                (run.directory / name).mkdir()

    with rlrun.Config("a2c").set(total_steps=200).build(callbacks=[Vandal()]) as trainer:
        trainer.learn()
    assert manifest(trainer.run_dir)["status"] == "finished"


def as_excel_saves(content):
    text = content.decode().replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    return text.encode("utf-8-sig")


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["progress.csv", "monitor.csv"])
@pytest.mark.parametrize(
    "resave",
    [
        as_excel_saves,
        lambda content: b"\xef\xbb\xbf" + content,
        lambda content: content + b"\0" * 500,
        lambda content: content.rstrip(),
        lambda content: content.replace(b"\n", b"\r"),
    ],
)
def test_a_log_that_was_saved_again_goes_on_as_a_clean_one(cli, name, resave):
    clean, run = train(*LOGGED).run_dir, train(*LOGGED).run_dir
    (run / name).write_bytes(resave((run / name).read_bytes()))
    for each in (clean, run):
        code, _, err = cli("resume", each, "total_steps=160")
        assert code == 0 and "Warning" not in err
    np.testing.assert_equal(records(run), records(clean))


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["progress.csv", "progress.jsonl", "monitor.csv", "events.*"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-40] + b"\0" * 20 + content[-20:],
        lambda content: np.random.default_rng(0).bytes(3000),
    ],
)
def test_a_damaged_log_is_kept_aside_and_the_run_goes_on(cli, name, damage):
    train(*LOGGED)
    (log,) = RUN.glob(name)
    log.write_bytes(damaged := damage(log.read_bytes()))
    code, _, err = cli("resume", RUN, "total_steps=160")
    assert code == 0 and f"{log} is damaged" in err and manifest(RUN)["status"] == "finished"
    assert [copy.read_bytes() for copy in RUN.glob("*.damaged")] == [damaged]
    assert list(logged(RUN, "time/fps"))[-3:] == [120, 140, 160] and episodes(RUN)


@pytest.mark.parametrize(
    ("fields", "code"),
    [({"resumes": None}, 0), ({"resumes": [None]}, 2), ({"step": "100"}, 2), ({"step": None}, 0)],
)
def test_a_damaged_manifest_resumes_or_is_named(cli, fields, code):
    train(*LOGGED)
    (RUN / "run.json").write_text(json.dumps(manifest(RUN) | fields))
    found, _, err = cli("resume", RUN, "total_steps=120")
    assert found == code and (code == 0 or "run.json" in err)
    assert manifest(RUN)["status"] == "finished"


@pytest.mark.parametrize("make_link", [symlink, os.link])
def test_no_link_in_a_received_run_is_written_through(cli, make_link):
    train(*LOGGED)
    names = ["progress.csv", "progress.jsonl", "monitor.csv", "evaluations.npz", ".run.json.tmp"]
    names += [".lock"] * (make_link is symlink) + ["checkpoints/best.safetensors"]
    (RUN / "events.out.tfevents.0").mkdir()  # one log that fails must not spare the others
    (precious := Path("precious").absolute()).write_text("keep\nme\n")
    for name in names:
        (RUN / name).unlink(missing_ok=True)
        make_link(precious, RUN / name)
    assert cli("resume", RUN, "total_steps=160")[0] == 0
    assert precious.read_text() == "keep\nme\n"


def test_a_linked_folder_of_checkpoints_is_refused(cli):
    train(*LOGGED)
    (RUN / "checkpoints").rename("elsewhere")
    symlink(Path("elsewhere").absolute(), RUN / "checkpoints")
    code, _, err = cli("resume", RUN, "total_steps=160")
    assert code == 2 and "checkpoints is a link" in err


@pytest.mark.sampled
@pytest.mark.parametrize(
    "change",
    ["algo.train_freq=4", "algo.train_freq=500", "log_every=7", "callbacks.eval.every=9"],
)
def test_no_change_on_resume_takes_the_step_back(cli, change):
    train(*LOGGED, "algo.train_freq=64 algo.buffer_size=1000")
    assert cli("resume", RUN, "total_steps=150", change)[0] == 0
    whole = sum(length for _, length in episodes(RUN))
    steps = list(logged(RUN, "time/fps"))
    assert steps == sorted(steps) and whole <= manifest(RUN)["step"] == 150
    assert manifest(RUN)["n_updates"] == {"algo.train_freq=4": 22, "algo.train_freq=500": 1}.get(
        change, 2
    )


@pytest.mark.parametrize(("steps", "checkpoint"), [(0, "last"), (10, "last"), (20, "changed")])
def test_weights_set_from_python_are_saved_on_close(cli, steps, checkpoint):
    with rlrun.Config("a2c").set(total_steps=20, callbacks="none").build() as trainer:
        if steps:
            trainer.learn(steps)
        trained = trainer.policy.learner.weights()
        weights = {name: np.full_like(each, 0.25) for name, each in trained.items()}
        trainer.policy.learner.load_weights(weights)
    run, has_ended = trainer.run_dir, steps == 20
    np.testing.assert_equal(rlrun.load(run, checkpoint).learner.weights(), weights)
    np.testing.assert_equal(rlrun.load(run).learner.weights(), trained if has_ended else weights)
    assert manifest(run)["status"] == ("finished" if has_ended else "interrupted")
    assert cli("resume", run, "total_steps=40")[0] == 0
