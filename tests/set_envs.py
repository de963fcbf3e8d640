"""Tiny envs whose observations hold sets, each with a known best policy."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Graph, GraphInstance, Sequence

from rlrun import nn
from rlrun.algos.dqn import DQN

ROW = Box(-1, 1, (2,))
PICKING = "env=tests.set_envs:Bids env.picks=bids"


class Bids(gym.Env):
    """Pays 1 for the highest bid, or for the lowest if `side` is -1. With `wait`, the last choice
    is no bid, and pays 0."""

    def __init__(self, form="stacked", most=4, slots=None, masks=False, wait=False):
        self.form, self.most, self.slots, self.wait = form, most, slots or most, wait
        bids = {
            "stacked": Sequence(ROW, stack=True),
            "dicts": Sequence(Dict(row=ROW, kind=Discrete(2, start=1))),
            "padded": Box(-1, 1, (self.slots, 2)),
            "graph": Graph(ROW, Box(0, 1, (1,))),
        }[form]
        others = Sequence(Discrete(3))
        self.observation_space = Dict(side=Box(-1, 1, (1,)), bids=bids, others=others)
        self.action_space = Discrete(self.slots + wait)
        if masks:
            self.action_masks = self.legal

    def legal(self):
        return np.append(np.arange(self.slots) < len(self.bids), [True] * self.wait).astype(bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def observe(self):
        rng = self.np_random
        self.side, count = rng.choice([-1.0, 1.0]), rng.integers(1, self.most + 1)
        self.bids = bids = rng.uniform(-1, 1, (count, 2)).astype(np.float32)
        if self.form == "dicts":
            bids = tuple({"row": row, "kind": 1 + int(row[1] > 0)} for row in bids)
        elif self.form == "padded":
            bids = np.pad(bids, ((0, self.slots - count), (0, 0)))
        elif self.form == "graph":
            links = np.repeat(np.arange(count), 2).reshape(-1, 2)[: count - 1] + np.array([0, 1])
            bids = GraphInstance(bids, np.abs(bids[1:, 1:]), links)
        others = tuple(rng.integers(3, size=rng.integers(3)).tolist())
        return {"side": np.float32([self.side]), "bids": bids, "others": others}

    def step(self, action):
        assert self.legal()[action]
        reward, self.time = float(action == np.argmax(self.side * self.bids[:, 0])), self.time + 1
        return self.observe(), reward, False, self.time == 4, {"cost": float(action == 0)}


def many_bids(num_envs, mode, **kwargs):
    return gym.vector.SyncVectorEnv([lambda: Bids(**kwargs)] * num_envs, autoreset_mode=mode)


class Toll(gym.Env):
    """Its nodes look alike. It pays 1 for the node that the edge marked 1 leads to."""

    observation_space = Graph(Box(0, 1, (1,)), Discrete(2))
    action_space = Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        order = self.np_random.permutation(4)
        links = np.column_stack([order, np.roll(order, -1)])
        self.obs, self.goal = (
            GraphInstance(np.ones((4, 1), np.float32), np.array([1, 0, 0, 0]), links),
            order[1],
        )
        return self.obs, {}

    def step(self, action):
        return self.obs, float(action == self.goal), True, False, {}


class Mean(gym.Env):
    """The best action is the mean of up to four numbers, or with `choices`, its sign."""

    observation_space = Sequence(Box(-1, 1, (1,)), stack=True)

    def __init__(self, choices=False):
        self.action_space = Discrete(2) if choices else Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.np_random.uniform(-1, 1, (self.np_random.integers(5), 1))
        return self.obs, {}

    def step(self, action):
        mean = self.obs.sum() / max(1, len(self.obs))
        wanted = mean if np.ndim(action) else mean > 0
        return self.obs, -abs(float(np.ravel(action)[0]) - wanted), True, False, {}


class ByOps(DQN):
    def build(self, spaces):
        self.model = nn.Network(q=self.mlp(1, inputs=3))
        self.target = nn.Target(self.model)
        self.optimizer = nn.Optimizer(self.model)

    def q_values(self, network, obs):
        bids, vector = self.items(obs, "bids"), obs["vector"]
        side = nn.ops.repeat_for_items(nn.ops.columns(vector, 0, 1), bids)
        return nn.ops.from_items(network.q(nn.ops.concat(bids * side, side)))


class Flat(DQN):
    def build(self, spaces):
        self.model = nn.Network(q=self.mlp(spaces.actions.counts[0]))
