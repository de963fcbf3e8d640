"""A warm worker saves the imports, and changes nothing else about a job."""

import os
import signal
from pathlib import Path

import pytest

from rlrun.system.children import FORKS_SAFELY
from tests.support import wait_for
from tests.sweeps.common import GATED, SMALL, parent_of, statuses, sweeping, waiting

UNTIDY = """
import atexit, os, sys
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Untidy(CartPoleEnv):
    is_first = True

    def step(self, action):
        if Untidy.is_first and os.path.exists("runs/.sweeps/sweep_1/sweep.json"):
            global never_closed
            Untidy.is_first = False
            never_closed = open(f"{os.getpid()}.seen", "w")
            found = os.environ.get("LEFT"), getattr(gym, "left", None), "torch" in sys.modules
            print(os.getppid(), *found, file=never_closed)
            os.environ["LEFT"] = gym.left = "behind"
            atexit.register(print, "said at exit")
        return super().step(action)
"""


@pytest.mark.ci
@pytest.mark.skipif(not FORKS_SAFELY, reason="this system lacks a safe fork")
def test_jobs_share_a_worker_but_no_state_and_end_as_python_does(cli):
    Path("untidy.py").write_text(UNTIDY)
    code, _, err = cli("-m", "env=untidy.py:Untidy", *SMALL, "seed=0,1,2")
    assert code == 0, err
    first, *others = [file.read_text() for file in Path().glob("*.seen")]
    assert others == [first] * 2 and first.endswith(" None None False\n")
    assert Path("runs/.sweeps/sweep_1/jobs/3/output.log").read_text().endswith("said at exit\n")


@pytest.mark.ci
@pytest.mark.skipif(not FORKS_SAFELY, reason="this system lacks a safe fork")
def test_a_job_outlives_its_worker_and_the_next_gets_a_new_one():
    with sweeping("-m", GATED, *SMALL, "seed=0,1") as sweep:
        wait_for(waiting)
        os.kill(parent_of(waiting()[0]), signal.SIGKILL)
        Path("shut").unlink()
        assert sweep.wait(60) == 0
    assert statuses() == ["finished"] * 2
