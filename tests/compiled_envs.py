"""Compiled envs with every kind of flat space."""

import numpy as np
from gymnasium import spaces

import rlrun

OBSERVATIONS = spaces.Dict(
    amounts=spaces.Box(-9, 9, (2, 1), np.int32),
    parts=spaces.Tuple([spaces.Discrete(4, start=-1), spaces.MultiBinary(2)]),
    real=spaces.Box(-np.inf, np.inf, (1,), np.float64),
    sides=spaces.MultiDiscrete([2, 3], start=[5, 0]),
)
ACTIONS = {
    "discrete": spaces.Discrete(3, start=5),
    "multi": spaces.MultiDiscrete([2, 3], start=[1, -1]),
    "binary": spaces.MultiBinary(3),
    "box": spaces.Box(np.float32([0, -30]), np.float32([0.1, 10])),
    "whole": spaces.Box(-3, 4, (2,), np.int64),
}


class Mixed(rlrun.CompiledEnv):
    """Its observations and rewards depend on every action, and on each kind of draw."""

    state_size = 3

    def __init__(self, does="discrete", bonus=0.5, index=0):
        self.observation_space, self.action_space = OBSERVATIONS, ACTIONS[does]
        self.params = [bonus + index]

    @staticmethod
    def start(state, params, rng):
        state[0] = rng.normal(0.0, 2.0) + rng.uniform(0.0, 1.0)

    @staticmethod
    def advance(state, action, params, rng):
        state[1] += 1
        state[2] = rng.integers(0, 3) + rng.poisson(1.5)
        for index in range(len(action)):
            state[0] = 0.5 * state[0] + 0.1 * (index + 1) * action[index]
        return state[0] + params[0], rng.random() < 0.1

    @staticmethod
    def observe(state, params, obs):
        obs[0], obs[1] = state[0], -state[0]
        obs[2], obs[3 + int(state[1]) % 2] = state[2] % 4 - 1, 1
        obs[5], obs[6], obs[7] = state[0], 5 + state[1] % 2, state[2] % 3


class MixedWithMask(Mixed):
    @staticmethod
    def mask(state, params, legal):
        for index in range(len(legal)):
            legal[index] = (index + state[2]) % 3 != 0
