"""An env whose evaluation score a search can choose."""

import gymnasium as gym
import numpy as np


class Scripted(gym.Env):
    """Each episode is one step, which pays `level`. `decoy` changes nothing."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, level=0.0, decoy=0, luck=0.0):
        self.level, self.luck = level, luck

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward = self.level + self.luck * self.np_random.random()
        return np.zeros(1, np.float32), reward, True, False, {}
