"""Envs with costs, whose best policy within a budget is known."""

import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import rlrun

PAYS = (1.0, 4.0, 2.0, 3.0)


class Offers(gym.Env):
    """Step t offers PAYS[t], at a cost of 1. With a budget of 2.5, the best takes 4 and 3.

    The second and the fourth offer also make `noise`. With `masked`, the second is illegal."""

    observation_space, action_space = spaces.Box(0, 1, (4,)), spaces.Discrete(2)

    def __init__(self, scale=1.0, masked=False, least=0.0):
        self.scale, self.masked, self.least = scale, masked, least

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._seen(), self._mask()

    def step(self, action):
        reward, self.t = PAYS[self.t] * action, self.t + 1
        info = {"cost": self.scale * max(action, self.least), "noise": action * (self.t == 2)}
        return self._seen(), reward, self.t == 4, False, info | self._mask()

    def _seen(self):
        return np.float32(np.arange(4) == self.t)

    def _mask(self):
        return {"action_mask": np.int8([1, self.t != 1])} if self.masked else {}


class Throttle(gym.Env):
    """Each of four steps pays the root of the throttle, and costs the throttle. With a budget of
    1, the best is 0.25 throughout, which earns 2."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        self.t, throttle = self.t + 1, float(action[0])
        seen = self.np_random.random(1, np.float32)
        return seen, math.sqrt(throttle), self.t == 4, False, {"cost": throttle}


class CompiledOffers(rlrun.CompiledEnv):
    observation_space, action_space = Offers.observation_space, Offers.action_space
    state_size, info_keys = 2, ("cost",)

    @staticmethod
    def start(state, params, rng):
        state[0] = 0

    @staticmethod
    def advance(state, action, params, rng):
        reward = PAYS[int(state[0])] * action[0]
        state[0], state[1] = state[0] + 1, action[0]
        return reward, state[0] == 4

    @staticmethod
    def observe(state, params, obs):
        if state[0] < 4:
            obs[int(state[0])] = 1

    @staticmethod
    def inform(state, params, info):
        info[0] = state[1]


def vector_offers(num_envs):
    return gym.vector.SyncVectorEnv([Offers] * num_envs)


class Jitter(gym.ObservationWrapper):
    """So that no two episodes look alike, and a run has a closing test."""

    def observation(self, observation):
        return np.float32(np.abs(observation - self.np_random.uniform(0, 0.01, 4)))
