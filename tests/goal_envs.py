"""Goal envs whose relabelled rewards and terminations can be worked out by hand."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlrun.algos.dqn import DQN


class Line(gym.Env):
    """Moves one place at each step, towards a goal that it never reaches unless `goal` is near.

    The observation is the episode's number. A step at the goal earns 0, and any other -1. Action
    1 is a crash if `crashes`: it costs 5 more, or replaces the reward if `crashes` is "info".
    """

    def __init__(self, length=5, goal=100, crashes=False, ends=False, box=False):
        self.length, self.goal, self.crashes, self.ends = length, goal, crashes, ends
        place = spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.observation_space = spaces.Dict(
            observation=place, achieved_goal=place, desired_goal=place
        )
        self.action_space = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.number = 0, float(self.np_random.integers(10**6))
        return self._observe(), {}

    def step(self, action):
        self.t += 1
        obs, crashed = self._observe(), bool(self.crashes and np.all(action > 0))
        info = {"crashed": crashed, "is_success": self.t == self.goal, "text": "no number"}
        reward = float(self.compute_reward(obs["achieved_goal"], obs["desired_goal"], info))
        reward -= 5 * (crashed and self.crashes != "info")
        terminated = crashed or (self.ends and self.t == self.goal)
        return obs, reward, terminated, self.t == self.length, info

    def compute_reward(self, achieved_goal, desired_goal, info):
        if self.crashes == "info" and info["crashed"]:  # so it cannot take a batch
            return -6.0
        return -(np.abs(achieved_goal - desired_goal).sum(axis=-1) > 0.5).astype(float)

    def _observe(self):
        values = {"observation": self.number, "achieved_goal": self.t, "desired_goal": self.goal}
        return {key: np.array([value], float) for key, value in values.items()}


class EndingLine(Line):
    """As gymnasium-robotics' mazes do, it gives one flag even for a batch."""

    def __init__(self, **arguments):
        super().__init__(ends=True, **arguments)

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return bool(np.linalg.norm(achieved_goal - desired_goal) < 0.5)


class Fickle(Line):
    def compute_reward(self, achieved_goal, desired_goal, info):
        self.calls = getattr(self, "calls", 0) + 1
        extra = np.ravel(info)[0].get("late", 0) if self.calls > 300 else 0
        return super().compute_reward(achieved_goal, desired_goal, info) + extra


class Shaped(Line):
    before = 0

    def compute_reward(self, achieved_goal, desired_goal, info):
        before, self.before = self.before, np.abs(achieved_goal - desired_goal).sum()
        return before - self.before


class OwnGoal(Line):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return super().compute_reward(achieved_goal, self.goal, info)


class Untidy(EndingLine):
    """Moves its goal when it is reached, works in place, and indexes by an entry of `info`."""

    tolerance = 0.5

    def reset(self, **arguments):
        self.goal = 2
        return super().reset(**arguments)

    def step(self, action):
        self.t += 1
        info = {"level": 1, "is_easy": True}
        reward = self.compute_reward(np.array([self.t], float), np.array([self.goal]), info)
        self.goal += 20 * (self.t == self.goal)
        return self._observe(), reward, False, self.t == self.length, info

    def compute_reward(self, achieved_goal, desired_goal, info):
        achieved_goal -= desired_goal
        tolerance = [9, self.tolerance][info.copy()["level"]] if info["is_easy"] is True else 0
        return (abs(achieved_goal[0]) < tolerance) - 1.0


class Bits(gym.Env):
    """Flips one bit at each step, and ends when they match a random pattern."""

    def __init__(self, n=6, as_number=False):
        self.n, self.as_number = n, as_number
        part = spaces.Discrete(2**n) if as_number else spaces.MultiBinary(n)
        self.observation_space = spaces.Dict(achieved_goal=part, desired_goal=part)
        self.action_space = spaces.Discrete(n)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, (self.bits, self.goal) = 0, self.np_random.choice(2**self.n, 2, replace=False)
        return self._observe(), {}

    def step(self, action):
        self.t, self.bits = self.t + 1, self.bits ^ (1 << int(action))
        solved = bool(self.bits == self.goal)
        return self._observe(), solved - 1.0, solved, self.t == self.n, {"is_success": solved}

    def compute_reward(self, achieved_goal, desired_goal, info):
        if self.as_number:
            assert type(achieved_goal) is int
            return (achieved_goal == desired_goal) - 1.0
        return (achieved_goal == desired_goal).all(axis=-1) - 1.0

    def _observe(self):
        def shown(number):
            return number if self.as_number else np.int8(number >> np.arange(self.n) & 1)

        return {"achieved_goal": shown(self.bits), "desired_goal": shown(self.goal)}


class OwnDQN(DQN):
    """A class of the user's, whose attributes a resume checks."""


def goal_env(name, **kwargs):
    given = "".join(f" env.kwargs.{key}={value}" for key, value in kwargs.items())
    return f"env=tests.goal_envs:{name}{given}"
