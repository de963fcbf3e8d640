"""Envs with data, metrics and levels of their own, whose every figure can be worked out by hand."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

import rlrun
from tests.tiny_envs import Counter


class Metered(Counter):
    """Step t of 4 gives `cost` t. Only step 2 gives `rare`, and only reset gives `level`."""

    def __init__(self, level=7):
        super().__init__(length=4)
        self.level = level

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"level": self.level, "cost": 100.0}

    def step(self, action):
        *result, _ = super().step(action)
        info = {"cost": float(self.t), "peak": -abs(self.t - 2.0), "mood": "fine", "t": self.t}
        info |= {"parts": {"fee": np.float32(0.5)}, "speed": np.array([2.0 * self.t])}
        return *result, info | ({"rare": True} if self.t == 2 else {})


class Series(gym.Env):
    """Walks once through `prices`, and pays each one whatever the action, plus the action."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, prices=(1.0, 2.0, 3.0), bonus=0.0):
        self.prices, self.bonus = np.asarray(prices, np.float32).ravel(), bonus
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,))
        self.action_space = spaces.Discrete(2)
        self.is_closed = False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.prices[:1], {}

    def step(self, action):
        self.t += 1
        reward = float(self.prices[self.t - 1]) + self.bonus * action
        at = min(self.t, len(self.prices) - 1)
        return self.prices[at : at + 1], reward, False, self.t == len(self.prices), {"t": self.t}

    def render(self):
        assert self.render_mode == "rgb_array"
        return np.tile(np.arange(16, dtype=np.uint8)[:, None, None] * self.t, (1, 16, 3))

    def close(self):
        self.is_closed = True


class Levels(gym.Env):
    """Each of 5 steps pays `level`. Only the actions up to it are legal."""

    def __init__(self, level=1):
        self.level, self.settings, self.mood = level, {"wind": [0.0, 0.0]}, 0
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = spaces.Discrete(4)

    @property
    def name(self):
        return "levels"

    def set_level(self, level):
        self.level = level
        return 10 * level

    def set_whole_level(self, level):
        self.level = len(range(level))

    def harder(self):
        self.level += 1

    def set_actions(self, count):
        self.action_space = spaces.Discrete(count)

    def action_masks(self):
        return np.arange(4) <= self.level

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.mood, self.first_level = 0, 0, self.level
        return self._observe(), {"level": self.level}

    def step(self, action):
        assert action <= self.level
        self.t += 1
        return self._observe(), float(self.level), False, self.t == 5, {}

    def _observe(self):
        return np.array([self.first_level, self.np_random.normal()], np.float32)


class CompiledLevels(rlrun.CompiledEnv):
    """Each of 5 steps pays its one param."""

    def __init__(self):
        self.observation_space, self.action_space = spaces.Box(0, 5, (1,)), spaces.Discrete(2)
        self.state_size, self.params, self.level = 1, np.array([1.0]), 1

    @staticmethod
    def advance(state, action, params, rng):
        state[0] += 1
        return params[0], state[0] == 5

    @staticmethod
    def observe(state, params, obs):
        obs[0] = state[0]


def many(num_envs, of="Levels", mode="NextStep", kind="SyncVectorEnv"):
    makers = [globals()[of]] * num_envs
    return getattr(gym.vector, kind)(makers, autoreset_mode=AutoresetMode(mode))
