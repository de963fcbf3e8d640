"""Envs small enough to work out the right answers by hand."""

import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Observes its step count and pays `reward`. It ends after `length` steps, as `ending` says."""

    def __init__(self, length=5, ending="truncated", reward=1.0, constant=False, box=False):
        self.observation_space = spaces.Box(0, np.inf, (1,))
        self.action_space = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2)
        self.length, self.ending, self.reward, self.constant = length, ending, reward, constant
        self.steps_taken = 0

    def observe(self):
        return np.array([1 if self.constant else self.t], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        self.steps_taken += 1
        over = self.t >= self.length
        terminated = over and self.ending in ("terminated", "both")
        truncated = over and self.ending in ("truncated", "both")
        return self.observe(), self.reward, terminated, truncated, {}


class Chain(Counter):
    """Three steps, one-hot, paying 1 at the end."""

    def __init__(self, box=False):
        super().__init__(length=3, ending="terminated", box=box)
        self.observation_space = spaces.Discrete(4)

    def observe(self):
        return self.t

    def step(self, action):
        obs, _, terminated, truncated, info = super().step(action)
        return obs, float(terminated), terminated, truncated, info


class RandomLength(Counter):
    """Each episode's length, between 1 and 200, comes from its seed."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = int(self.np_random.integers(1, 201))
        return result


class Success(Counter):
    """Succeeds in one episode of four."""

    def __init__(self, report="always"):
        super().__init__(length=2)
        self.report, self.episode = report, 0

    def reset(self, *, seed=None, options=None):
        self.episode += 1
        return super().reset(seed=seed)

    def step(self, action):
        *rest, info = super().step(action)
        success = self.episode % 4 == 0 and self.t == self.length
        if self.report == "always" or (self.report == "on_success" and success):
            info["is_success"] = success
        return *rest, info


class Faulty(Counter):
    """Goes wrong at its `at`-th step."""

    def __init__(self, fault, at=30, box=False):
        super().__init__(box=box)
        self.fault, self.at = fault, at

    def step(self, action):
        obs, reward, *rest = super().step(action)
        if self.steps_taken == self.at:
            if self.fault == "raise":
                raise ZeroDivisionError("the env's own bug")
            obs = obs * np.nan if self.fault == "observation" else obs
            reward = np.inf if self.fault == "reward" else reward
        return obs, reward, *rest


class Slow(Counter):
    def step(self, action):
        time.sleep(0.002)
        return super().step(action)


class Typed(gym.Env):
    """The same walk, handed over in different types, or in arrays that it goes on to reuse."""

    def __init__(self, reward_type="float", dtype="float32", reuse=False, box=False):
        self.observation_space = spaces.Box(-10, 10, (2,), dtype)
        self.action_space = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2)
        self.cast = {"int": int, "int8": np.int8, "float": float}[reward_type]
        self.state, self.info, self.reuse = np.zeros(2, dtype), {}, reuse

    def show(self):
        return self.state if self.reuse else self.state.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[:] = self.np_random.integers(-2, 3), 0
        self.info.clear()
        return self.show(), self.info if self.reuse else {}

    def step(self, action):
        self.state += (1 if np.sum(action) > 0 else -1), 1
        self.info["is_success"] = self.state[0] > 0
        reward = self.cast(100 * (self.state[0] > 0))
        return (
            self.show(),
            reward,
            False,
            self.state[1] == 4,
            self.info if self.reuse else {**self.info},
        )
