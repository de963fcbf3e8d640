"""PettingZoo envs with unlike agents, whose best play is known."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec


class _Rounds(ParallelEnv):
    metadata = {"render_modes": ["rgb_array"], "name": "rounds"}  # noqa: RUF012
    length = 1

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, seed=None, options=None):
        self.rng, self.t, self.agents = np.random.default_rng(seed), 0, self.possible_agents[:]
        self.card, self.word = int(self.rng.integers(3)), 0
        return self.seen(), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert all(self.action_space(agent).contains(each) for agent, each in actions.items())
        self.t += 1
        rewards, over = self.pay(actions), self.t == self.length
        self.agents = [] if over else self.agents
        flags = (dict.fromkeys(actions, flag) for flag in (over, False))
        return self.seen(), rewards, *flags, {agent: {} for agent in actions}

    def render(self):
        return np.tile(np.uint8(np.arange(16) <= self.t)[:, None, None] * 255, (1, 16, 3))

    def state(self):
        return np.float32([self.card, self.t])


class Signal(_Rounds):
    """The speaker sees a card, and says one of the first three of four words. A step later, the
    listener points at -1, 0 or 1. Both earn 1 less its distance from the card's place."""

    possible_agents, length = ["speaker", "listener"], 2

    def observation_space(self, agent):
        if agent == "speaker":
            return spaces.Dict(card=spaces.Discrete(3), action_mask=spaces.MultiBinary(4))
        return spaces.Box(0, 1001, (4,))

    def action_space(self, agent):
        return spaces.Discrete(4) if agent == "speaker" else spaces.Box(-1, 1, (1,))

    def seen(self):
        heard = np.float32(1000 + (np.arange(4) == self.word) * (self.t == 1))
        return {
            "speaker": {"card": self.card, "action_mask": np.int8([1, 1, 1, 0])},
            "listener": heard,
        }

    def pay(self, actions):
        assert actions["speaker"] != 3
        self.word = actions["speaker"]
        reward = (self.t == 2) * (1 - abs(float(actions["listener"][0]) - (self.card - 1)))
        return dict.fromkeys(actions, reward)


class Hunt(_Rounds):
    """All see a card. The hunter earns 1 for naming it, and loses a half for each runner that names
    its parity. Each runner earns the opposite. With best play, all get 0."""

    possible_agents = ["hunter_0", "runner_0", "runner_1"]  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(3 if agent == "hunter_0" else 2)

    def seen(self):
        return dict.fromkeys(self.possible_agents, self.card)

    def pay(self, actions):
        away = sum(actions[f"runner_{n}"] == self.card % 2 for n in range(2))
        gain = float(actions["hunter_0"] == self.card) - away / 2
        return {agent: gain if agent == "hunter_0" else -gain for agent in actions}


class Pennies(_Rounds):
    """`a` wins 1 if both coins are alike, and otherwise `b` does. The equilibrium is even odds."""

    possible_agents = ["a", "b"]  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def seen(self):
        return {"a": 0, "b": 1}

    def pay(self, actions):
        gain = 1.0 if actions["a"] == actions["b"] else -1.0
        return {"a": gain, "b": -gain}


def hunt_in_turns():
    return parallel_to_aec(Hunt())


def says_the_card(observation, mask):
    assert mask.tolist() == [True, True, True, False]
    return observation["card"]


def plays_zero(observation, mask):
    assert observation in range(3)
    return 0
