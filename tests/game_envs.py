"""PettingZoo envs small enough to solve by hand."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Nim(AECEnv):
    """Players take one or two stones, and whoever takes the last one wins.

    With `again`, taking two earns another turn. Each move also pays `toll` times the number of
    stones taken to the other player. `fault` breaks the protocol.
    """

    metadata = {"render_modes": ["rgb_array"], "name": "nim"}  # noqa: RUF012
    possible_agents = ["first", "second"]  # noqa: RUF012

    def __init__(self, stones=(4, 5, 6, 7), again=False, toll=0, fault=None, render_mode=None):
        self.stones, self.again, self.toll, self.fault = stones, again, toll, fault
        self.render_mode = render_mode

    def observation_space(self, agent):
        size = 9 if self.fault == "unlike" and agent == "second" else 8
        return spaces.Dict(observation=spaces.Discrete(size), action_mask=spaces.MultiBinary(2))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.left = int(np.random.default_rng(seed).choice(self.stones))
        self.agents, self.agent_selection = self.possible_agents[:], "first"
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {} if self.fault == "infos" else {agent: {} for agent in self.agents}

    def observe(self, agent):
        return {"observation": self.left, "action_mask": np.int8([self.left > 0, self.left > 1])}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return None if self.fault == "stays" else self._was_dead_step(action)
        other = "second" if mover == "first" else "first"
        self.left -= action + 1
        assert self.left >= 0
        self._cumulative_rewards[mover] *= self.fault == "keeps_paying"
        self.rewards = {mover: 0, other: self.toll * (action + 1)}
        if self.left == 0:
            self.rewards[mover] += 1
            self.rewards[other] -= 1
            self.terminations = dict.fromkeys(self.agents, True)
        if self.fault != "never_pays":
            self._accumulate_rewards()
        self.agent_selection = mover if self.again and action == 1 else other
        if self.left == 0 and self.fault == "vanishes":
            self.agents = []
        return None

    def render(self):
        return np.tile(np.uint8(np.arange(16) < self.left)[:, None, None] * 255, (1, 16, 3))


def value(stones, again):
    """The minimax result for the player who is to move."""
    return max(move_values(stones, again))


def move_values(stones, again):
    def after(taken):
        if taken >= stones:
            return 1 if taken == stones else -np.inf
        return value(stones - taken, again) * (1 if again and taken == 2 else -1)

    return [after(1), after(2)]


def one_stone(observation, mask):
    return 0


def two_stones(observation, mask):
    return 1


class Relay(ParallelEnv):
    """Agent i lives for 2 + i steps. It sees the time, and earns i + 1 for the action i % 2.

    The last agent is truncated, and the others terminate.
    """

    metadata = {"render_modes": ["rgb_array"], "name": "relay"}  # noqa: RUF012
    possible_agents = ["a", "b", "c"]  # noqa: RUF012

    def __init__(self, masks=False, picture=False, fault=None, render_mode=None):
        self.masks, self.picture, self.fault, self.render_mode = masks, picture, fault, render_mode

    def observation_space(self, agent):
        return spaces.Box(0, 255, (8, 8, 1), np.uint8) if self.picture else spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, self.possible_agents[:]
        return self._observe(self.agents) if self.fault != "reset" else {}

    def step(self, actions):
        assert list(actions) == self.agents
        self.t += 1
        index = {agent: self.possible_agents.index(agent) for agent in actions}
        assert not self.masks or all(actions[agent] != i + 1 for agent, i in index.items())
        rewards = {agent: (i + 1.0) * (actions[agent] == i % 2) for agent, i in index.items()}
        done = {agent: self.t == 2 + i for agent, i in index.items()}
        if self.fault != "stays":
            self.agents = [agent for agent in self.agents if not done[agent]]
        flags = ({a: done[a] and (a == "c") == is_cut for a in actions} for is_cut in (False, True))
        observations, infos = self._observe(actions)
        return observations, rewards, *flags, infos

    def render(self):
        return np.tile(np.uint8(np.arange(16) <= self.t)[:, None, None] * 255, (1, 16, 3))

    def _observe(self, agents):
        space, index = self.observation_space("a"), self.possible_agents.index
        shown = {a: self.t + 10 * index(a) * self.picture for a in agents}
        masks = {a: {"action_mask": np.int8(np.arange(4) != index(a) + 1)} for a in agents}
        return (
            {agent: np.full(space.shape, shown[agent], space.dtype) for agent in agents},
            masks if self.masks else {agent: {} for agent in agents},
        )


class LateRelay(Relay):
    """Agent c joins after the first step."""

    def reset(self, seed=None, options=None):
        super().reset()
        self.agents.remove("c")
        return self._observe(self.agents)

    def step(self, actions):
        results = super().step(actions)
        if self.t == 1:
            self.agents.append("c")
            for each, value in zip(results, [np.float32([7]), 0, False, False, {}], strict=True):
                each["c"] = value
        return results


def game(name, **kwargs):
    given = "".join(f" env.kwargs.{key}={value}" for key, value in kwargs.items())
    return f"env=tests.game_envs:{name}{given}"
