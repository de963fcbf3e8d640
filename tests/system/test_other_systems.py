"""What macOS and Windows lack, taken away here, and what only Windows has."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from rlrun.envs.workers.link import STEP, ProcessLink
from rlrun.system import cpu, files, limits
from tests.processes import IN_A_TERMINAL, ON_WINDOWS, press_ctrl_c, windows_lacks
from tests.support import (
    A2C,
    REPOSITORY,
    RLRUN,
    assert_same_run,
    manifest,
    run_process,
    train,
    wait_for,
)
from tests.sweeps.common import GATED, SMALL, SWEEP, statuses, sweeping, waiting


def in_every_process(code):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(code)
    return os.environ | {"PYTHONPATH": f"{Path('site').absolute()}{os.pathsep}{REPOSITORY}"}


@pytest.mark.ci
def test_a_sweep_stops_and_resumes_without_a_fork():
    variables = in_every_process(
        "import os, rlrun.system.children as c\nc.FORKS_SAFELY = False\nvars(os).pop('fork', None)"
    )
    with sweeping("-m", GATED, "seed=0,1", *SMALL, env=variables) as sweep:
        wait_for(waiting)
        press_ctrl_c(sweep)
        assert sweep.wait(60) == 130
    assert statuses() == ["interrupted", "pending"] and manifest("runs/x_1")["step"] >= 100
    assert run_process("resume", SWEEP, env=variables).returncode == 0
    assert statuses() == ["finished"] * 2
    assert_same_run("runs/x_1", train(GATED, *SMALL).run_dir)


@pytest.mark.ci
def test_an_intel_mac_trains_without_torch():
    variables = in_every_process("import sys\nsys.modules['torch'] = None")
    settings = ["algo=a2c", "algo.hidden=[800,800]", "total_steps=10", "callbacks=none", "name=x"]
    assert run_process(*settings, env=variables).returncode == 0
    assert manifest("runs/x_1")["backend"] == "fast"
    done = run_process(*settings, "backend=torch", env=variables)
    assert done.returncode == 2 and "An Intel Mac" in done.stderr


def test_without_proc_the_chips_of_macs_differ_and_limits_are_known(monkeypatch):
    for module, name in ((cpu, "_CPUINFO"), (limits, "_PROCESS"), (limits, "_CGROUPS")):
        monkeypatch.setattr(module, name, Path("missing"))
    monkeypatch.setattr(cpu, "sys", SimpleNamespace(platform="darwin"))
    said = {"sysctl -n machdep.cpu.brand_string": "Apple M2\n"}
    sysctl = SimpleNamespace(check_output=lambda command, text: said[" ".join(command)])
    monkeypatch.setattr(cpu, "subprocess", SimpleNamespace(**vars(subprocess) | vars(sysctl)))
    assert cpu.cpu_name.__wrapped__().startswith("Apple M2, on ") and cpu.vector_features()
    assert limits.available_bytes() == psutil.virtual_memory().total


@windows_lacks("fcntl")
def test_a_mac_is_asked_to_empty_the_drives_cache(monkeypatch):
    asked = []
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="darwin"))
    stand_in = SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda _, order: asked.append(order))
    monkeypatch.setattr(files, "fcntl", stand_in)
    files.replace_text(Path("a"), "text")
    assert asked == [51, 51]  # for the file, and for its folder


@pytest.mark.ci
@pytest.mark.parametrize("encoding", ["cp1252", "cp437"])
def test_a_pipe_that_is_not_utf_8_gets_every_line(encoding):
    options = {"env": os.environ | {"PYTHONIOENCODING": encoding}, "encoding": encoding}
    for command in (
        [*A2C.split(), "name=é日本", "logger=default", "total_steps=50"],
        ["-m", *A2C.split(), "name=é日本", "total_steps=50"],
        ["ls", "runs"],
        ["compare", "runs"],
    ):
        done = run_process(*command, **options)
        assert done.returncode == 0 and r"é\u65e5" in done.stdout, done.stderr


@pytest.mark.ci
def test_a_simulator_that_a_worker_started_dies_with_a_killed_trainer():
    Path("e.py").write_text(
        "import pathlib, subprocess, sys\nfrom tests.fragile_envs import Walk\n"
        "class E(Walk):\n    def step(self, action):\n"
        "        if 'workers' in sys.argv[0] and not hasattr(self, 'own'):\n"
        "            self.own = subprocess.Popen([sys.executable, '-c', "
        "'import time; time.sleep(600)'])\n"
        "            pathlib.Path('started').touch()\n"
        "        return super().step(action)"
    )
    command = [*RLRUN, *A2C.split(), "env=e.py:E", "env.workers=1", "total_steps=1e9"]
    with subprocess.Popen(command, env=in_every_process(""), **IN_A_TERMINAL) as trainer:
        try:
            wait_for(Path("started").exists)
            below = psutil.Process(trainer.pid).children(recursive=True)
            assert any("time.sleep(600)" in " ".join(each.cmdline()) for each in below)
        finally:
            trainer.kill()
    wait_for(lambda: not any(map(_is_alive, below)), seconds=30)


@pytest.mark.ci
@windows_lacks("a group's signal")
@pytest.mark.parametrize("is_released", [False, True])
def test_a_worker_whose_line_closes_ends_by_itself_only_if_it_was_released(is_released):
    link = ProcessLink(1, 60, False, {})
    try:
        link.send(STEP, 60)  # which fails without envs, but shows that it is up
        assert link.wait([link], True) and link.receive()
        if is_released:
            link.hang_up()
        else:  # as a killed trainer's pipes close, one after the other
            link.connection.close()
            with pytest.raises(subprocess.TimeoutExpired):
                link._process.wait(2)
            link._process.stdin.close()
        assert link._process.wait(60) == (0 if is_released else -signal.SIGKILL)
    finally:
        link.join(0)


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.ci
@pytest.mark.skipif(not ON_WINDOWS, reason="only Windows has a console's events")
def test_a_window_that_closes_saves():
    Path("c.py").write_text(
        "import threading, rlrun\nfrom rlrun.system.windows import on_console_event\n"
        "class C(rlrun.Callback):\n    def on_episode(self, run, episode):\n"
        "        if run.episodes == 3:\n"
        "            threading.Thread(target=on_console_event, args=[2], daemon=True).start()"
    )
    done = run_process(*A2C.split(), "total_steps=1e9", "callbacks.c._target_=c.py:C")
    saved = manifest("runs/x_1")
    assert done.returncode == 149 and saved["checkpoint_step"] == saved["step"] > 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Wine is set up for Linux")
def test_a_short_part_of_the_tests_under_wine():
    short = "tests/system", "tests/envs/test_workers.py", "tests/cli/test_commands.py"
    subprocess.run([REPOSITORY / "scripts/test_windows", "-m", "not slow", *short], check=True)
