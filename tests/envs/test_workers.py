import os
import subprocess
import time
from pathlib import Path

import pytest

from rlrun.envs.local.envs import env_seed
from tests.support import RLRUN, assert_same_run, manifest, quick, tiny, train

FOUR = (
    "n_envs=4",
    "env.workers=4",
    f"env.kwargs.victim={env_seed(0, 2)}",
    "name=x",
    "callbacks=none",
)


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def survivors():
    pids = {int(file.name.removeprefix("pid-")) for file in Path().glob("pid-*")} - {os.getpid()}
    assert len(pids) >= 4
    return [pid for pid in pids if is_alive(pid)]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert condition()


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("case", "env", "extra"),
    [
        ("ppo-fast", "Masked", "env.kwargs.does=multi"),
        ("dqn-torch", "Spot", "env.frame_stack=2"),
        ("sac-fast", "Typed", "normalize.obs=true"),
    ],
)
def test_workers_give_the_same_run(case, env, extra):
    common = quick(case, env), extra, "n_envs=3 total_steps=96 callbacks=none"
    assert_same_run(train(*common).run_dir, train(*common, "env.workers=2").run_dir)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raises", "ZeroDivisionError"),
        ("dies", "died with exit code 3"),
        ("hangs", "no answer in 3 s"),
    ],
)
@pytest.mark.ci
def test_a_faulty_worker_is_named_and_none_is_left(cli, fault, message):
    code, _, err = cli(
        tiny("Unreliable"), *FOUR, f"env.kwargs.fault={fault}", "env.worker_timeout=3"
    )
    assert code == 1 and "Env worker 2 (envs 2 of" in err and message in err
    assert ("tiny_envs.py" in err) == (fault == "raises")
    assert manifest("runs/x_1")["status"] == "failed" and not survivors()


@pytest.mark.ci
def test_workers_do_not_outlive_a_killed_trainer():
    env = f"env={Path(__file__).parents[1]}/tiny_envs.py:Unreliable"
    with subprocess.Popen([*RLRUN, env, *FOUR, "env.kwargs.fault=hangs"]) as trainer:
        try:
            wait_until(Path("hanging").exists)
        finally:
            trainer.kill()
    wait_until(lambda: not survivors())
