"""A resume never repeats, unasked, what an env's steps did outside the process."""

from pathlib import Path

import pytest

from tests.support import A2C, manifest

DESK = """
import sqlite3, subprocess, sys
import gymnasium as gym, numpy as np

def to_a_file(desk):
    with open("orders", "a") as file:
        file.write("x")

def to_an_open_file(desk):
    desk.file.write("x")

def to_a_database(desk):
    sqlite3.connect("db").close()
    to_a_file(desk)

def by_a_process(desk):
    subprocess.run([sys.executable, "-S", "-c", "open('orders', 'a').write('x')"])

def despite_errors(desk):
    try:
        to_a_file(desk)
    except Exception:
        pass

def nowhere(desk):
    pass

class Desk(gym.Env):
    observation_space = gym.spaces.Box(0, 999, (1,))
    action_space = gym.spaces.Discrete(2)
    def __init__(self, how):
        self.order = globals()[how]
        self.file = open("orders", "a", buffering=1) if how == "to_an_open_file" else None
    def reset(self, seed=None, options=None):
        self.t = 0
        return np.float32([0]), {}
    def step(self, action):
        self.t += 1
        self.order(self)
        if self.file:
            self.file.flush()
        return np.float32([self.t]), 1.0, self.t == 500, False, {}

def desks(num_envs, how):
    return gym.vector.SyncVectorEnv([lambda: Desk(how)] * num_envs)
"""
WAYS = ["to_a_file", "to_an_open_file", "to_a_database", "by_a_process", "despite_errors"]


def orders_of_one_more_step(cli, settings, *changes):
    Path("desk.py").write_text(DESK)
    common = f"{A2C} env=desk.py:Desk total_steps=40 callbacks=none"
    assert cli(*common.split(), *settings.split())[0] == 0
    Path("orders").write_text("")
    code, _, err = cli("resume", "runs/x_1", "total_steps=41", *changes)
    assert code == 0, err
    return len(Path("orders").read_text()), err


@pytest.mark.sampled
@pytest.mark.parametrize(
    "settings",
    [
        *(
            f"env.kwargs.how={how}"
            for how in [
                "to_a_file",
                "to_an_open_file",
                "to_a_database",
                "by_a_process",
                "despite_errors",
            ]
        ),
        "env.kwargs.how=to_a_file env=desk.py:desks env.vector=true",
        pytest.param("env.kwargs.how=to_a_file env.workers=1", marks=pytest.mark.ci),
    ],
)
def test_one_more_step_writes_one_more_order(cli, settings):
    orders, err = orders_of_one_more_step(cli, settings)
    assert orders == 1 and "env.repeat_side_effects=true" in err
    assert manifest("runs/x_1")["exact"] is False


def test_the_user_may_ask_for_the_replay(cli):
    asked = "env.repeat_side_effects=true"
    assert orders_of_one_more_step(cli, "env.kwargs.how=to_a_file", asked)[0] > 40
    assert manifest("runs/x_1")["exact"] is True


def test_a_pure_env_resumes_exactly(cli):
    assert orders_of_one_more_step(cli, "env.kwargs.how=nowhere")[0] == 0
    assert manifest("runs/x_1")["exact"] is True
