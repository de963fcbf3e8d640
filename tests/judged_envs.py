"""Envs and rules whose scores can be worked out by hand."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

RESETS = []


class Quiz(gym.Env):
    """Each of `length` steps shows a number, and pays `prize` for telling whether it is positive.

    With `levels`, the numbers come from `seed % levels`, or from the count of resets if `in_turn`.
    With `data`, they are fixed.
    """

    observation_space, action_space = spaces.Box(-9, 9, (2,), np.float32), spaces.Discrete(2)

    def __init__(self, length=4, levels=None, in_turn=False, data=None, prize=1.0, flips=False):
        self.length, self.levels, self.in_turn, self.data = length, levels, in_turn, data
        self.prize, self.flips, self.count = prize, flips, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.count = (options or {}).get("level", self.data), self.count + 1
        if self.levels:
            number = self.np_random.integers(99) if seed is None else seed
            self.level = (self.count if self.in_turn else number) % self.levels
        RESETS.append((seed, self.level, self.prize))
        rng = self.np_random if self.level is None else np.random.default_rng(self.level)
        self.numbers, self.time = rng.uniform(-1, 1, (self.length + 1, 2)).astype(np.float32), 0
        return self.numbers[0], {}

    def step(self, action):
        is_right = action == ((self.numbers[self.time, 0] > 0) != self.flips)
        self.time += 1
        info = {"ones": int(action), "is_success": bool(is_right)}
        return self.numbers[self.time], self.prize * is_right, self.time == self.length, False, info


class Coin(gym.Env):
    """One state and one step. Action 1 wins seven times in ten, and action 0 twice."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(self.np_random.random() < 0.2 + 0.5 * action), True, False, {}


class Dial(Quiz):
    """Pays most for the action 2.5, out of 0 to 5."""

    action_space = spaces.Box(0, 5, (1,), np.float32)

    def step(self, action):
        obs, _, *rest = super().step(0)
        return obs, -abs(float(action[0]) - 2.5), *rest


class Corridor(gym.Env):
    """It shows nothing of the place, and its doors alternate, so only a random policy gets on."""

    observation_space, action_space = spaces.Box(0, 1, (1,), np.float32), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.time = 0
        return self.np_random.random(1, np.float32) / 1e3 + 0.5, {}

    def step(self, action):
        is_open, self.time = action == self.place % 2, self.time + 1
        self.place += is_open
        return np.float32([0.5]), float(is_open), False, self.time == 20, {}


def right(obs, mask):
    return int(obs[0] > 0)


def wrong(obs, mask):
    return int(obs[0] <= 0)


def peeking(obs, mask, env):
    return int(env.numbers[env.time, 0] > 0)


class RightOnce:
    def __init__(self):
        self.is_first = True

    def __call__(self, obs, mask):
        answer, self.is_first = (right if self.is_first else wrong)(obs, mask), False
        return answer


class Planner:
    def __init__(self, env):
        self.plan = list(env.numbers[:, 0] > 0)

    def act(self, obs, mask):
        return self.plan.pop(0)


def illegal(obs, mask):
    return 7


def first_legal(obs, mask):
    return int(np.flatnonzero(mask)[0])


def fails_late(obs, mask, env):
    return 1 // (env.count < 3)


def quiz(name="Quiz", **kwargs):
    given = "".join(f" env.kwargs.{key}={value}" for key, value in kwargs.items())
    return f"env=tests.judged_envs:{name}{given}"


def rule(name):
    return f"tests.judged_envs:{name}"


LEARNS = (
    "algo=ppo preset=none name=x logger=csv total_steps=2048 algo.n_steps=128 algo.lr=0.01 "
    "algo.hidden=[8] algo.gamma=0.9 callbacks.eval.every=512"
)
