"""Envs that the stored runs in tests/fixtures name. They must go on behaving as they do."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Road(gym.Env):
    """Its reward tells which settings it was given, and in which types."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, 1, (10, 10, 7), bool)

    def __init__(self, config=None, goal=(0, 0)):
        config = config or {}
        self.reward = 100 * isinstance(goal, tuple) + 10 * config.get("lanes", 0) + config["cars"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.np_random.random((10, 10, 7)) < 0.5, {}

    def step(self, action):
        self.t += 1
        return self.np_random.random((10, 10, 7)) < 0.5, self.reward, self.t == 3, False, {}


class Ledger(gym.Env):
    """Saves itself. Each episode pays more than the one before."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, 7, (1,))
    episode = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.t = self.episode + 1, 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.t]), self.episode, False, False, {}

    def state_dict(self):
        return {"episode": self.episode, "t": self.t}

    def load_state_dict(self, state):
        self.episode, self.t = state["episode"], state["t"]


class Inbox(gym.Env):
    """Its observation has a Sequence, which 0.2 left out. It pays for each letter of its texts."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        hour=spaces.Box(0, 3, (1,)), mail=spaces.Sequence(spaces.Discrete(2))
    )

    def __init__(self, password, template):
        self.reward = 100 * len(password) + len(template)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return {"hour": np.float32([0]), "mail": ()}, {}

    def step(self, action):
        self.t += 1
        return {"hour": np.float32([self.t]), "mail": (1,)}, self.reward, self.t == 3, False, {}


class InboxOfTexts(Inbox):
    """No network takes its mail."""

    observation_space = spaces.Dict(
        hour=spaces.Box(0, 3, (1,)), mail=spaces.Sequence(spaces.Text(4))
    )
