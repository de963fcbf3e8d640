"""Envs that are slow, or crash, or hang."""

import ctypes
import os
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np


def segfault():
    """Not by ctypes, which on Windows turns it into an exception."""
    return np.lib.stride_tricks.as_strided(np.zeros(1), (2,), (2**46,))[1]


def hang(seconds):
    """With Python's lock held."""
    if sys.platform == "win32":
        ctypes.PyDLL("kernel32").Sleep(1000 * seconds)
    else:
        ctypes.PyDLL(None).sleep(seconds)


class Walk(gym.Env):
    """It shows its age and a random number, and lasts 4 to 7 steps. A step may take `seconds`."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, seconds=0.0):
        self.seconds, self.bonus = seconds, 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.length = 0, int(self.np_random.integers(4, 8))
        return self._shown(), {}

    def step(self, action):
        if self.seconds:
            time.sleep(self.seconds)
        self.age += 1
        reward = self.bonus + float(action) * np.random.random()
        return self._shown(), reward, self.age == self.length, False, {}

    def _shown(self):
        return np.float32([self.age, self.np_random.random()])


class Fragile(Walk):
    """In a worker, it goes wrong at the third step of an episode, once for each file `fault*`."""

    def __init__(self, how="segfault", patience=9, is_evaluated=False):
        super().__init__()
        self.how, self.is_evaluated = how, is_evaluated
        Path(f"pid-{os.getpid()}").touch()
        self.countdown = [patience]

    def step(self, action):
        self.countdown[0] -= 1
        is_due = self.countdown[0] < 0 and self.age == 2 and "workers" in sys.argv[0]
        for file in Path().glob("eval-fault*" if self.is_evaluated else "fault*") if is_due else ():
            try:
                file.unlink()
            except FileNotFoundError:  # another copy took it
                continue
            self.go_wrong()
        return super().step(action)

    def go_wrong(self):
        if self.how == "segfault":
            segfault()
        if self.how == "exit":
            os._exit(3)
        if self.how == "hang":
            Path("hanging").touch()
            time.sleep(600)
        if self.how == "native-hang":
            hang(600)
        raise ZeroDivisionError("the env's own bug")


class InTurn(Walk):
    """Its episodes get longer, whatever their seeds."""

    def reset(self, *, seed=None, options=None):
        self.count = getattr(self, "count", 0) + 1
        result = super().reset(seed=seed)
        self.length = 2 + self.count % 5
        return result


class Sharing(Walk):
    generator = np.random.default_rng(0)

    def _shown(self):
        return np.float32([self.age, self.generator.random()])


def always_one(obs, mask, env):
    assert isinstance(env, Walk)
    return 1
