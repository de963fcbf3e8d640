import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import rlrun
from rlrun.runs.checkpoint import read_checkpoint, write_checkpoint
from rlrun.runs.directory import RunDirectory
from tests.processes import limiting
from tests.support import (
    RLRUN,
    assert_same_run,
    build,
    learned,
    logged,
    manifest,
    quick,
    run_process,
    tiny,
    train,
)
from tests.tripwire import TRIPWIRE, arm

SMALL = quick("dqn-fast"), "total_steps=100 log_every=50 callbacks.eval={every:50,episodes:2}"


def contents(run):
    return {path: path.read_bytes() for path in Path(run).rglob("*") if path.is_file()}


def test_extending_keeps_the_schedules_and_the_config_still_repeats_the_run(cli):
    run = train(*SMALL, "algo={lr:0.01,lr_schedule:linear,lr_final:0.002}").run_dir
    before = contents(run)
    code, out, _ = cli("resume", run)
    assert code == 0 and "already finished" in out and contents(run) == before
    assert cli("resume", run, "total_steps=200")[0] == cli("resume", run, "total_steps=3e2")[0] == 0
    rates = logged(run, "train/learning_rate")
    assert list(rates) == [50, 100, 150, 200, 250, 300] and rates[100] == rates[300] == 0.002
    assert cli(f"experiment={run}/config.yaml", "name=again")[0] == 0
    assert_same_run(run, "runs/again_1")


def test_allowed_overrides_are_applied_and_recorded(cli):
    run = train(*SMALL).run_dir
    overrides = "total_steps=300 algo.lr=0.125 logger=json callbacks.stop_on_episodes.episodes=9"
    assert cli("resume", run, *overrides.split())[0] == 0
    rows = list(map(json.loads, (run / "progress.jsonl").read_text().splitlines()))
    found = manifest(run)
    assert rows[-1]["train/learning_rate"] == found["resumes"][0]["changes"]["algo.lr"] == 0.125
    assert (found["status"], found["episodes"], found["exact"]) == ("stopped", 9, True)
    assert "already stopped" in cli("resume", run)[1]
    assert cli("resume", run, "log_every=7")[0] == 0 and manifest(run)["step"] == found["step"]
    assert cli("resume", run, "~callbacks.stop_on_episodes")[0] == 0
    assert manifest(run)["step"] == 300


def test_a_stop_survives_a_kill_just_before_run_json_says_so(cli):
    run = train(*SMALL, "callbacks.stop_on_episodes.episodes=2").run_dir
    stopped = manifest(run)
    (run / "run.json").write_text(json.dumps(stopped | {"status": "running"}))
    assert cli("resume", run)[0] == 0
    assert (manifest(run)["status"], manifest(run)["step"]) == ("stopped", stopped["step"])


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("total_steps=200 algo.hidden=[8]", "cannot change algo.hidden (from [16] to [8])"),
        ("total_steps=200 env=Acrobot-v1", "cannot change the group env"),
        ("total_steps=200 algo=ppo", "cannot change the group algo"),
        ("total_steps=200 seed=1", "cannot change seed"),
        ("total_steps=200 name=other", "cannot change name"),
        ("total_steps=200 callbacks.eval.episodes=9", "cannot change callbacks.eval.episodes"),
        ("total_steps=200 algo.lrr=1", "Did you mean algo.lr?"),
        ("total_steps=50", "Set total_steps above that"),
        ("algo.lr=0.1", "algo.lr=0.1 would change nothing"),
    ],
)
def test_other_overrides_are_refused_by_name_and_nothing_is_touched(cli, overrides, message):
    run = train(*SMALL).run_dir
    before = contents(run)
    code, _, err = cli("resume", run, *overrides.split())
    assert code == 2 and message in err and contents(run) == before


def test_an_edited_config_yaml_is_held_to_the_same_rules(cli):
    run = train(*SMALL).run_dir
    config = yaml.safe_load((run / "config.yaml").read_text())
    config["algo"]["buffer_size"] = 7
    (run / "config.yaml").write_text(yaml.dump(config))
    assert "cannot change algo.buffer_size" in cli("resume", run, "total_steps=200")[2]


def test_another_backend_or_version_resumes_and_says_what_differs(cli):
    run = train(*SMALL).run_dir
    state = read_checkpoint(last := run / "checkpoints/last.safetensors")
    state["machine"]["versions"]["numpy"] = "1.0"
    write_checkpoint(last, state)
    code, _, err = cli("resume", run, "total_steps=200", "backend=torch")
    assert code == 0 and "backend was fast, and is torch" in err and "numpy was 1.0" in err
    assert cli("resume", run, "total_steps=300", "backend=fast")[0] == 0
    assert manifest(run)["exact"] is False and manifest(run)["n_updates"] == 70


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda last: last.unlink(), "There is no checkpoint"),
        (lambda last: last.write_bytes(last.read_bytes()[:999]), "damaged"),
        (lambda last: shutil.copy(last.with_stem("best"), last), "holds only a policy"),
    ],
)
def test_a_lost_checkpoint_never_costs_the_logs(cli, damage, message):
    run = train(*SMALL).run_dir
    damage(run / "checkpoints/last.safetensors")
    before = contents(run)
    code, _, err = cli("resume", run, "total_steps=200")
    assert code == 2 and message in err and err.count("\n") == 1 and contents(run) == before


def test_keep_bounds_the_checkpoints_and_an_older_one_resumes(cli):
    run = train(*SMALL, "callbacks.checkpoint={every:20,keep:3}").run_dir
    names = sorted(path.stem for path in run.glob("checkpoints/*"))
    assert names == ["best", "last", "step_60", "step_80"]
    assert json.loads(cli("eval", run, "--checkpoint", "step_60", "--json")[1])["step"] == 60
    shutil.copytree(run, "copy")
    shutil.copy(run / "checkpoints/step_60.safetensors", "copy/checkpoints/last.safetensors")
    assert (
        cli("resume", run, "total_steps=120")[0] == cli("resume", "copy", "total_steps=120")[0] == 0
    )
    assert_same_run(run, "copy")


def test_a_finished_run_goes_back_to_an_earlier_checkpoint_with_every_log(cli):
    run = train(*SMALL, "callbacks.checkpoint={every:50,keep:2}").run_dir
    shutil.copy(run / "checkpoints/step_50.safetensors", run / "checkpoints/last.safetensors")
    assert cli("resume", run, "logger=json")[0] == 0
    assert manifest(run)["step"] == 100 and list(logged(run, "time/fps")) == [50]


def test_the_closing_evaluation_does_not_use_up_an_extended_runs_patience(cli):
    settings = "total_steps=15 callbacks.eval.every=10 callbacks.stop_on_plateau.patience=3"
    run = train(tiny("Counter"), settings).run_dir
    assert cli("resume", run, "total_steps=100")[0] == 0 and manifest(run)["step"] == 40


def test_timed_checkpoints_wait_when_saving_is_slow():
    def saves(seconds_each):
        trainer, found = (
            build(
                tiny("Slow"), "total_steps=30 callbacks={eval:null,checkpoint:{every_seconds:1e-4}}"
            ),
            [],
        )
        trainer.state.checkpoint_seconds = seconds_each
        trainer._save = lambda: found.append(trainer.step)
        trainer.learn()
        return len(found)

    assert saves(0) > 1 and saves(1000) == 1


@pytest.mark.ci
def test_a_second_writer_is_refused_and_a_dead_one_is_not_running(cli):
    run = RunDirectory(Path("runs/x_1"))
    with subprocess.Popen([*RLRUN, "total_steps=1e9", "name=x"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            code, _, err = cli("resume", run.path)
            assert (
                code == 2 and "still running" in err and run.read_manifest()["status"] == "running"
            )
        finally:
            process.kill()
    assert run.read_manifest()["status"] == "interrupted"
    assert cli("resume", run.path, "total_steps=100")[0] == 0


@pytest.mark.ci
def test_a_second_ctrl_c_exits_without_saving():
    arm(30, "SIGINT SIGINT")
    assert run_process(TRIPWIRE, "name=x").returncode == 130
    assert not Path("runs/x_1/checkpoints/last.safetensors").exists()


@pytest.mark.ci
def test_a_disk_that_fills_up_fails_the_run_and_its_checkpoint_resumes(cli):
    settings = [
        "preset=none",
        "algo.hidden=[8]",
        "total_steps=5000",
        "callbacks.checkpoint.every=1000",
        "name=x",
    ]
    assert cli(*settings)[0] == 0
    done = run_process(*settings, **limiting("FSIZE", 150_000))
    assert (
        done.returncode == 1 and "File too large" in done.stderr and "Traceback" not in done.stderr
    )
    assert manifest("runs/x_2")["status"] == "failed" and cli("resume", "runs/x_2")[0] == 0
    assert_same_run("runs/x_1", "runs/x_2")


def test_a_large_buffer_is_mapped_and_comes_back_whole(cli, monkeypatch):
    monkeypatch.setattr("rlrun.runs.checkpoint._LARGE", 10)
    whole, half = (train(*SMALL, f"total_steps={n} schedule_steps=50").run_dir for n in (100, 50))
    buffer = read_checkpoint(half / "checkpoints/last.safetensors", "buffer")["buffer"]
    assert isinstance(buffer["columns"]["vector"], np.memmap)
    del buffer  # Windows replaces no file that is mapped
    assert cli("resume", half, "total_steps=100")[0] == 0
    assert_same_run(whole, half)


@pytest.mark.skipif(sys.platform != "linux", reason="this system lacks Linux's getrusage")
def test_saving_does_not_copy_the_arrays():
    code = (
        "import numpy, pathlib, resource; from rlrun.runs.checkpoint import write_checkpoint\n"
        "big = numpy.ones(10**8, 'u1'); peak = lambda: resource.getrusage(0).ru_maxrss\n"
        "before = peak(); write_checkpoint(pathlib.Path('x'), {'big': big}); print(peak() - before)"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 20_000


def test_init_from_begins_a_new_run_with_anothers_policy(cli):
    source = train(*SMALL, "normalize.obs=true").run_dir
    common = *SMALL, f"init_from={source} total_steps=3 seed=1 backend=torch"
    new = train(*common, "normalize.obs=true")
    theirs = read_checkpoint(source / "checkpoints/best.safetensors")["policy"]
    assert new.manifest["step"] == 3 and new.run_dir != source
    for part in ("policy/weights", "learner/target"):
        np.testing.assert_array_equal(
            learned(new.run_dir)[f"{part}/q.0.weight"], theirs["weights"]["q.0.weight"]
        )
    np.testing.assert_equal(new.parts.policy.scaler.state_dict(), theirs["normalizer"])
    for setting, message in {
        "normalize.obs=false": "needs normalize.obs=true",
        "normalize.obs=true algo.hidden=[8]": "q.0.weight is (16, 4)",
        "env=Acrobot-v1": "other observations or actions",
    }.items():
        code, _, err = cli(*" ".join([*common, setting]).split())
        assert code == 2 and message in err


def test_a_bug_in_the_users_load_state_dict_keeps_its_traceback(cli):
    Path("mine.py").write_text(
        "import rlrun\nclass Mine(rlrun.Callback):\n    def load_state_dict(self, s): s['gone']"
    )
    run = train(*SMALL, "callbacks.mine._target_=mine.py:Mine").run_dir
    code, _, err = cli("resume", run, "total_steps=200")
    assert code == 1 and "mine.py" in err and "KeyError" in err


@pytest.mark.sampled
@pytest.mark.parametrize(("final", "rate"), [(0.0, 0.002), (0.0001, 0.0001)])
def test_added_steps_learn_at_a_quarter_of_a_rate_that_has_fallen_to_zero(cli, final, rate):
    run = train(*SMALL, f"algo={{lr:0.008,lr_schedule:linear,lr_final:{final}}}").run_dir
    before = rlrun.load(run, "last").learner.weights()
    for total in (150, 200):
        code, _, err = cli("resume", run, f"total_steps={total}")
        assert code == 0 and "Warning" not in err
        assert logged(run, "train/learning_rate")[total] == pytest.approx(rate)
    after = rlrun.load(run, "last").learner.weights()
    assert any((before[name] != after[name]).any() for name in before)


def test_a_moved_project_is_told_where_to_say_so(cli):
    Path("old").mkdir()
    Path("old/e.py").write_text("from tests.tiny_envs import Counter")
    run = train("env=old/e.py:Counter total_steps=5").run_dir
    Path("old").rename("new")
    for command in ("eval", "resume"):
        code, _, err = cli(command, run, *["total_steps=9"] * (command == "resume"))
        assert code == 2 and "Has the project moved?" in err and "env.id" in err
    assert cli("resume", run, "total_steps=9", "env.id=new/e.py:Counter")[0] == 0
    assert manifest(run)["exact"]


def test_a_move_names_the_keys_that_are_still_to_be_given(cli):
    Path("old").mkdir()
    Path("old/e.py").write_text("from tests.tiny_envs import Counter")
    Path("old/w.py").write_text("from gymnasium import Wrapper")
    run = train("env=old/e.py:Counter env.wrappers=[old/w.py:Wrapper] total_steps=5").run_dir
    Path("old").rename("new")
    err = cli("resume", run, "total_steps=9", "env.id=new/e.py:Counter")[2]
    assert "as in env.wrappers.0._target_=NEW/PATH/w.py:Wrapper." in err


@pytest.mark.ci
def test_init_from_lists_the_settings_of_the_task_that_it_leaves_behind(cli):
    Path("e.py").write_text("from tests.tiny_envs import Counter")
    old = train(
        "algo=a2c env=e.py:Counter env.kwargs.length=7 algo.gamma=0.8 total_steps=5"
    ).run_dir

    def left(*settings):
        out = cli("check", f"init_from={old}", *settings)[1]
        return "".join(re.findall(r"Not taken from init_from: (.*)\. To", out)).split()

    same = "algo=a2c", "env=e.py:Counter"
    assert sorted(left(*same)) == ["algo.gamma=0.8", "env.kwargs.length=7"]
    assert left(*same, "env.kwargs={length:3}") == ["algo.gamma=0.8"]
    assert left(f"experiment={old}/config.yaml") == []
