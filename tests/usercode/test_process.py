"""The working directory, forks, signals, `sys.exit` and `sys.argv`."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import rlrun
from tests.processes import IN_A_TERMINAL, TERMINATED, kill_all, terminate, windows_lacks
from tests.support import (
    A2C,
    RLRUN,
    WITH_TESTS,
    episodes,
    in_ci,
    manifest,
    run_process,
    untidy,
    wait_for,
)

RUN = Path("runs/x_1")
TENNER = "from tests.untidy_envs import Tenner\n"
IMPATIENT = [
    sys.executable,
    "-c",
    "import rlrun.system.watchdog as w, rlrun.cli.main as m; w.PATIENCE = 0.6; m.main()",
]


def arguments(*settings):
    return " ".join([A2C, *settings]).split()


@contextmanager
def running(*settings, command=RLRUN):
    with Path("out.txt").open("w") as out:
        options = {"stdout": out, "stderr": out, "env": WITH_TESTS, **IN_A_TERMINAL}
        process = subprocess.Popen([*command, *arguments(*settings)], **options)
    try:
        yield process
    finally:
        kill_all(process.pid)
        process.wait()


def test_an_env_that_changes_its_folder_takes_only_itself_there(cli, tmp_path):
    code, out, _ = cli(*arguments(untidy("Wanders"), "n_envs=2 total_steps=20"))
    assert code == 0 and f"Saved in {RUN}." in out and Path.cwd() == tmp_path
    assert episodes(RUN) == [(20, 10)] * 2 and os.listdir("simulator") == ["pay"]  # noqa: PTH208
    assert json.loads(cli("eval", RUN, "--json")[1])["mean_reward"] == 20


def test_a_module_that_changes_its_folder_on_import_finds_its_files(cli, tmp_path):
    Path("sim").mkdir()
    Path("sim/pay").write_text("3")
    Path("sim/e.py").write_text(
        f"{TENNER}import os\nos.chdir(os.path.dirname(__file__))\n"
        "class E(Tenner):\n    def pay(self): return float(open('pay').read())"
    )
    Path("c.py").write_text("import rlrun\nclass C(rlrun.Callback): ...")
    settings = "env=sim/e.py:E callbacks.c._target_=c.py:C n_envs=2 total_steps=20"
    assert cli(*arguments(settings))[0] == 0
    assert episodes(RUN) == [(30, 10)] * 2 and Path.cwd() == tmp_path


@pytest.mark.parametrize("workers", [0, in_ci(1)])
def test_a_module_that_parses_its_arguments_sees_none(cli, workers):
    Path("e.py").write_text(
        f"{TENNER}import argparse\nparser = argparse.ArgumentParser()\n"
        "parser.add_argument('--pay', default=4)\nOPTIONS = parser.parse_args()\n"
        "class E(Tenner):\n    def pay(self): return OPTIONS.pay"
    )
    assert cli(*arguments(f"env=e.py:E total_steps=10 env.workers={workers}"))[0] == 0
    assert episodes(RUN) == [(40, 10)] and "env=e.py:E" in manifest(RUN)["command"]


def test_a_module_that_exits_on_import_is_named(cli):
    Path("e.py").write_text("import sys\nsys.exit(0)")
    code, _, err = cli("env=e.py:E")
    assert code == 2 and "e.py, line 2 called sys.exit" in err and "__main__" in err


@pytest.mark.parametrize("workers", [0, in_ci(1)])
def test_sys_exit_in_a_step_fails_the_run_and_says_where(cli, workers):
    code, _, err = cli(*arguments(untidy("Stumbles", fate="exit"), f"env.workers={workers}"))
    assert code == 1 and "untidy_envs.py, line" in err and "sys.exit with code 0" in err
    assert manifest(RUN)["status"] == "failed" and manifest(RUN)["step"] == 24


def test_a_programs_own_exit_on_a_signal_passes_through_an_env():
    class Signals(rlrun.Callback):
        def on_start(self, run):
            signal.raise_signal(signal.SIGABRT)

    before = signal.signal(signal.SIGABRT, lambda *_: sys.exit(7))
    try:
        with pytest.raises(SystemExit, match="7"):
            rlrun.Config("a2c").build(callbacks=[Signals()]).learn()
    finally:
        signal.signal(signal.SIGABRT, before)


@pytest.mark.parametrize("with_init_files", [True, False])
def test_a_file_with_relative_imports(cli, monkeypatch, with_init_files):
    package = f"arms_{with_init_files}"
    (envs := Path(f"src/{package}/envs")).mkdir(parents=True)
    for folder in (envs, envs.parent) if with_init_files else ():
        (folder / "__init__.py").touch()
    (envs.parent / "tools.py").write_text("PAY = 5")
    (envs / "arm.py").write_text(
        f"{TENNER}from ..tools import PAY\nclass Arm(Tenner):\n    def pay(self): return PAY"
    )
    assert cli(*arguments(f"env={envs}/arm.py:Arm total_steps=10"))[0] == 0
    assert episodes(RUN) == [(50, 10)]


def test_an_env_cannot_take_the_signals_away(cli):
    Path("e.py").write_text(
        f"{TENNER}import os, signal\nclass E(Tenner):\n"
        "    def begin(self, seed):\n"
        "        if seed is not None: signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        "        self.n = getattr(self, 'n', 0) + 1\n"
        "        if self.n == 5: signal.raise_signal(signal.SIGTERM)"
    )
    before = signal.getsignal(signal.SIGTERM)
    code, _, _ = cli(*arguments("env=e.py:E total_steps=200 callbacks.eval={every:10,episodes:1}"))
    assert code == 143 and signal.getsignal(signal.SIGTERM) is before


@pytest.mark.ci
@windows_lacks("fork")
def test_a_forked_helper_can_be_terminated_and_holds_no_lock_after_a_kill():
    settings = "total_steps=1e9 callbacks.eval={every:50,episodes:1} callbacks.checkpoint.every=120"
    with running(untidy("Forks"), settings) as process:
        wait_for((RUN / "checkpoints/last.safetensors").exists)
        process.send_signal(signal.SIGSTOP)
        # The helper of an evaluation is forked while the lock is held. Wait for one to be alive.
        while len(_living_helpers()) < 2:
            process.send_signal(signal.SIGCONT)
            process.send_signal(signal.SIGSTOP)
        process.kill()
        process.wait()
        steps = manifest(RUN)["step"] + 5000
        done = run_process(
            "resume", RUN, f"total_steps={steps}", "callbacks.eval.every=2500", env=WITH_TESTS
        )
        assert done.returncode == 0 and _living_helpers(), done.stderr


def _living_helpers():
    states = (Path(f"/proc/{file.suffix[1:]}/stat") for file in Path().glob("helper.*"))
    return [state for state in states if state.exists() and ") Z" not in state.read_text()]


@pytest.mark.ci
@windows_lacks("fork")
def test_a_forked_child_that_exits_leaves_the_run_alone(cli):
    Path("e.py").write_text(
        f"{TENNER}import os, sys\nclass E(Tenner):\n    def pay(self):\n"
        "        if not (child := os.fork()): sys.exit(3)\n"
        "        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])"
    )
    done = run_process(*arguments("env=e.py:E total_steps=10 callbacks=none"), env=WITH_TESTS)
    assert done.returncode == 0 and episodes(RUN) == [(30, 10)] and "Error" not in done.stderr


@pytest.mark.ci
@windows_lacks("fork")
def test_a_signal_to_the_whole_group_kills_the_helper_and_still_saves():
    with running(untidy("Forks"), "total_steps=1e9 callbacks=none log_every=100") as process:
        wait_for(lambda: (RUN / "monitor.csv").exists() and episodes(RUN))
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(60) == 143
    assert manifest(RUN)["checkpoint_step"] == manifest(RUN)["step"] > 0


@pytest.mark.parametrize("workers", [0, in_ci(1)])
@pytest.mark.ci
def test_a_step_that_hangs_is_given_up_after_a_signal_and_the_rest_is_saved(cli, workers):
    settings = untidy("Stumbles", fate="hang"), f"total_steps=60 env.workers={workers}"
    with running(*settings, command=IMPATIENT) as process:
        wait_for(Path("stumbled").exists)
        terminate(process)
        assert process.wait(30) == TERMINATED
    assert manifest(RUN)["checkpoint_step"] == 24 and len(episodes(RUN)) == 2
    Path("mended").touch()
    code, _, err = cli("resume", RUN)
    assert code == 0 and "it hung after the signal" in err and manifest(RUN)["exact"] is False


@pytest.mark.ci
def test_a_hang_that_swallows_exceptions_still_ends():
    with running(untidy("Stumbles", fate="stubborn"), command=IMPATIENT) as process:
        wait_for(Path("stumbled").exists)
        terminate(process)
        assert process.wait(30) == TERMINATED
    assert "nothing more was saved" in Path("out.txt").read_text()


@pytest.mark.ci
def test_a_killed_sweep_ends_a_job_that_hangs():
    with running("-m", untidy("Stumbles", fate="hang")) as process:
        wait_for(Path("stumbled").exists)
        process.kill()
        wait_for(lambda: manifest(RUN)["status"] == "interrupted", seconds=60)
    assert manifest(RUN)["checkpoint_step"] == 24


@pytest.mark.ci
@pytest.mark.parametrize(
    ("command", "code"),
    [(["env", "--default-signal=HUP", *RLRUN], 129), in_ci(["nohup", *RLRUN], 0)],
)
@windows_lacks("SIGHUP")
def test_a_hang_up_saves_unless_it_is_ignored(command, code):
    with running(untidy("Stumbles", fate="crawl"), "total_steps=200", command=command) as process:
        wait_for(Path("stumbled").exists)
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == code
    assert manifest(RUN)["checkpoint_step"] == manifest(RUN)["step"] >= 25
