"""The envs of learning_sets.py, and the rules that their agents are set against."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Sequence


class Orders(gym.Env):
    """A courier takes one of the open orders, twenty times, for its pay less the way to it."""

    def __init__(self, fewest=2, most=8, slots=None):
        self.fewest, self.most = fewest, most
        orders = Sequence(Box(0, 1, (3,)), stack=True)
        self.observation_space = Dict(courier=Box(0, 1, (2,)), orders=orders)
        self.action_space = Discrete(slots or most)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps_left = self.np_random.random(2, np.float32), 20
        return self.observe(), {}

    def observe(self):
        count = self.np_random.integers(self.fewest, self.most + 1)
        self.orders = self.np_random.random((count, 3), np.float32)
        return {"courier": self.place, "orders": self.orders}

    def step(self, action):
        gains = self.orders[:, 2] - np.linalg.norm(self.orders[:, :2] - self.place, axis=1)
        self.place, self.steps_left = self.orders[action, :2], self.steps_left - 1
        info = {"regret": float(gains.max() - gains[action])}
        return self.observe(), float(gains[action]), not self.steps_left, False, info


class Knapsack(gym.Env):
    """Weights and values are uniform, as in Bello et al. (2016). The items are those that fit."""

    def __init__(self, size=50, room=12.5):
        self.size, self.first_room = size, room
        items = Sequence(Box(0, 1, (2,)), stack=True)
        self.observation_space = Dict(room=Box(0, room, (1,)), items=items)
        self.action_space = Discrete(size)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.items, self.room = self.np_random.random((self.size, 2), np.float32), self.first_room
        return {"room": [self.room], "items": self.items}, {}

    def step(self, action):
        weight, value = self.items[action].tolist()
        self.room -= weight
        others = np.delete(self.items, action, axis=0)
        self.items = others[others[:, 0] <= self.room]
        return {"room": [self.room], "items": self.items}, value, not len(self.items), False, {}


def best_value_for_weight(obs, mask):
    return int(np.argmax(obs["items"][:, 1] / obs["items"][:, 0]))


class Salesman(gym.Env):
    """A round trip through cities in the unit square. The items are those still to visit, and
    all places are given from where the salesman stands, each with its distance."""

    def __init__(self, size=20):
        self.size = size
        cities = Sequence(Box(-2, 2, (3,)), stack=True)
        self.observation_space = Dict(home=Box(-2, 2, (3,)), cities=cities)
        self.action_space = Discrete(size - 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.places = self.np_random.random((self.size, 2), np.float32)  # the first is home
        self.here = self.places[0]
        return self.observe(), {}

    def observe(self):
        offsets = self.places - self.here
        self.seen = np.column_stack([offsets, np.hypot(*offsets.T)])
        return {"home": self.seen[0], "cities": self.seen[1:]}

    def step(self, action):
        length, self.here = self.seen[1 + action, 2], self.places[1 + action]
        self.places = np.delete(self.places, 1 + action, axis=0)
        obs, is_over = self.observe(), len(self.places) == 1
        return obs, -float(length + is_over * obs["home"][2]), is_over, False, {}


def nearest_neighbour(obs, mask):
    return int(np.argmin(obs["cities"][:, 2]))


class JobShop(gym.Env):
    """JSSEnv, with its own observations and rewards, on Taillard's instances `first` to `last`."""

    def __init__(self, first=1, last=10):
        from JSSEnv import envs

        folder = Path(envs.__file__).parent / "instances"
        paths = [folder / f"ta{number:02}" for number in range(first, last + 1)]
        self.shops = [envs.JssEnv({"instance_path": path}) for path in paths]
        self.observation_space = self.shops[0].observation_space
        self.action_space = self.shops[0].action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        index = self.np_random.integers(len(self.shops)) if seed is None else seed
        self.shop = self.shops[index % len(self.shops)]
        return self.shop.reset(), {}

    def step(self, action):
        obs, reward, is_over, *_ = self.shop.step(action)
        return obs, reward, is_over, False, {"makespan": self.shop.current_time_step}


def most_work_remaining(obs, mask, env):
    shop = env.unwrapped.shop
    work = shop.jobs_length - shop.total_perform_op_time_jobs
    return int(np.argmax(np.where(mask, [*work, -1], -2)))
