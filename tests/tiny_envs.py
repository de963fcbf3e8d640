"""Envs small enough to work out the right answers by hand."""

import copy
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Observes its step count and pays `reward`. It ends after `length` steps, as `ending` says."""

    def __init__(self, length=5, ending="truncated", reward=1.0, constant=False, box=False):
        self.observation_space = spaces.Box(0, np.inf, (1,))
        self.action_space = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2)
        self.length, self.ending, self.reward, self.constant = length, ending, reward, constant
        self.steps_taken = 0

    def observe(self):
        return np.array([1 if self.constant else self.t], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        self.steps_taken += 1
        over = self.t >= self.length
        terminated = over and self.ending in ("terminated", "both")
        truncated = over and self.ending in ("truncated", "both")
        return self.observe(), self.reward, terminated, truncated, {}


class Chain(Counter):
    """Three steps, one-hot, paying 1 at the end."""

    def __init__(self, box=False):
        super().__init__(length=3, ending="terminated", box=box)
        self.observation_space = spaces.Discrete(4)

    def observe(self):
        return self.t

    def step(self, action):
        obs, _, terminated, truncated, info = super().step(action)
        return obs, float(terminated), terminated, truncated, info


class RandomLength(Counter):
    """Each episode's length, between 1 and 200, comes from its seed."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = int(self.np_random.integers(1, 201))
        return result


class Success(Counter):
    """Succeeds in one episode of four."""

    def __init__(self, report="always"):
        super().__init__(length=2)
        self.report, self.episode = report, 0

    def reset(self, *, seed=None, options=None):
        self.episode += 1
        return super().reset(seed=seed)

    def step(self, action):
        *rest, info = super().step(action)
        success = self.episode % 4 == 0 and self.t == self.length
        if self.report == "always" or (self.report == "on_success" and success):
            info["is_success"] = success
        return *rest, info


class Faulty(Counter):
    """Goes wrong at its `at`-th step."""

    def __init__(self, fault, at=30, box=False):
        super().__init__(box=box)
        self.fault, self.at = fault, at

    def step(self, action):
        obs, reward, *rest = super().step(action)
        if self.steps_taken == self.at:
            if self.fault == "raise":
                raise ZeroDivisionError("the env's own bug")
            obs = obs * np.nan if self.fault == "observation" else obs
            reward = np.inf if self.fault == "reward" else reward
        return obs, reward, *rest


class Slow(Counter):
    def step(self, action):
        time.sleep(0.002)
        return super().step(action)


class Typed(gym.Env):
    """The same walk, handed over in different types, or in arrays that it goes on to reuse."""

    def __init__(self, reward_type="float", dtype="float32", reuse=False, box=False):
        self.observation_space = spaces.Box(-10, 10, (2,), dtype)
        self.action_space = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2)
        self.cast = {"int": int, "int8": np.int8, "float": float}[reward_type]
        self.state, self.info, self.reuse = np.zeros(2, dtype), {}, reuse

    def show(self):
        return self.state if self.reuse else self.state.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[:] = self.np_random.integers(-2, 3), 0
        self.info.clear()
        return self.show(), self.info if self.reuse else {}

    def step(self, action):
        self.state += (1 if np.sum(action) > 0 else -1), 1
        self.info["is_success"] = self.state[0] > 0
        reward = self.cast(100 * (self.state[0] > 0))
        return (
            self.show(),
            reward,
            False,
            self.state[1] == 4,
            self.info if self.reuse else {**self.info},
        )


class Spot(gym.Env):
    """A bright square in one half of a noisy image. Naming its side pays 1."""

    def __init__(self, shape=(12, 12, 3), box=False):
        self.observation_space = spaces.Box(0, 255, tuple(shape), np.uint8)
        self.action_space = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2)
        self.channels_first = len(shape) == 3 and shape[0] < shape[2]

    def observe(self):
        image = self.np_random.integers(0, 60, self.observation_space.shape, np.uint8)
        canvas = np.moveaxis(image, 0, 2) if self.channels_first else image
        self.side = int(self.np_random.integers(2))
        row, column = self.np_random.integers(9), 6 * self.side + self.np_random.integers(4)
        canvas[row : row + 3, column : column + 3] = 255
        return image

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        reward = float((np.sum(action) > 0) == self.side)
        return self.observe(), reward, self.t == 10, False, {}


class NearThousand(gym.Env):
    """The sign of a small deviation from 1000 is the right action. One feature is constant."""

    def __init__(self, box=False):
        self.observation_space = spaces.Box(0, 2000, (2,))
        self.action_space = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2)

    def observe(self):
        self.deviation = self.np_random.choice([-1, 1]) * self.np_random.uniform(0.05, 0.1)
        return np.float32([1000 + self.deviation, 7])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        reward = float((np.sum(action) > 0) == (self.deviation > 0))
        return self.observe(), reward, self.t == 10, False, {}


class Strict(gym.Env):
    """Takes any two spaces, and raises on an action that is not a member of its own."""

    OBSERVATIONS = {  # noqa: RUF012
        "box": spaces.Box(-1, 1, (2, 3), np.float64),
        "discrete": spaces.Discrete(3, start=-1),
        "nested": spaces.Dict(
            image=spaces.Box(0, 255, (8, 9, 3), np.uint8),
            mission=spaces.Text(1, charset="x"),
            parts=spaces.Tuple(
                [
                    spaces.MultiBinary(2),
                    spaces.Dict(grid=spaces.MultiDiscrete([2, 3], start=[5, 1])),
                ]
            ),
        ),
    }
    ACTIONS = {  # noqa: RUF012
        "discrete": spaces.Discrete(3, start=5),
        "multi": spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[1, -1], [0, 7]]),
        "binary": spaces.MultiBinary(3),
        "box": spaces.Box(np.float32([0, -30]), np.float32([0.1, 10])),
        "open": spaces.Box(np.float32([0, 0]), np.float32([1, np.inf])),
        "dict": spaces.Dict(a=spaces.Discrete(2)),
    }

    def __init__(self, sees="box", does="discrete", box=False):
        self.observation_space = copy.deepcopy(self.OBSERVATIONS[sees])
        self.action_space = self.ACTIONS["box" if box else does]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.t += 1
        return self.observation_space.sample(), float(np.sum(action)), False, self.t == 6, {}


class Masked(gym.Env):
    """Raises on an illegal action. The last choice of each head is never legal."""

    def __init__(self, where="method", form="bool", does="discrete", n=5, fault=None):
        self.action_space, self.counts = {
            "discrete": (spaces.Discrete(n), [n]),
            "multi": (spaces.MultiDiscrete([3, n]), [3, n]),
            "binary": (spaces.MultiBinary(3), [2, 2, 2]),
        }[does]
        seen = spaces.Box(0, 1, (2,))
        in_obs = spaces.Dict(x=seen, action_mask=spaces.MultiBinary(sum(self.counts)))
        self.observation_space = in_obs if where == "obs" else seen
        self.where, self.form, self.fault = where, form, fault
        if where in ("method", "legal"):
            setattr(self, "action_masks" if where == "method" else where, self.mask)

    def mask(self):
        assert not (self.fault == "raises_at_end" and self.t == 4)
        mask = np.concatenate(self.heads)
        if self.t == {"dead_end": 2, "none_at_end": 4}.get(self.fault):
            mask[:] = False
        mask = mask[:-1] if self.fault == "short" else mask
        return mask.tolist() if self.form == "list" else mask.astype(self.form)

    def observe(self):
        self.heads = [self.np_random.random(count) < 0.3 for count in self.counts]
        for head in self.heads:
            head[self.np_random.integers(len(head) - 1)], head[-1] = True, False
        x, late = self.np_random.random(2, np.float32), self.where == "late" and self.t > 0
        obs = {"x": x, "action_mask": self.mask()} if self.where == "obs" else x
        return obs, {"action_mask": self.mask()} if self.where == "info" or late else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe()

    def step(self, action):
        legal = all(head[a] for head, a in zip(self.heads, np.ravel(action), strict=True))
        if not legal and self.where != "late":
            raise ValueError(f"illegal action {action}")
        self.t += 1
        obs, info = self.observe()
        return obs, float(np.sum(action)), self.t == 4, False, info


class Unreliable(Counter):
    """Each copy leaves its process id in a file. The one seeded with `victim` goes wrong."""

    def __init__(self, fault, victim):
        super().__init__()
        self.fault, self.victim = fault, victim
        Path(f"pid-{os.getpid()}").touch()

    def step(self, action):
        if self.np_random_seed == self.victim and self.steps_taken == 10:
            if self.fault == "dies":
                os._exit(3)
            if self.fault == "hangs":
                Path("hanging").touch()
                time.sleep(600)
            raise ZeroDivisionError("the env's own bug")
        return super().step(action)


class Curriculum(Counter):
    """Each episode is a step longer than the one before, and it starts from a hidden counter."""

    def __init__(self, visible=True):
        super().__init__()
        self.level, self.visible = 0, visible

    def observe(self):
        return np.float32([self.t + 100 * self.level * self.visible])

    def reset(self, *, seed=None, options=None):
        self.level += 1
        self.length = 2 + self.level
        return super().reset(seed=seed)


class SavedCurriculum(Curriculum):
    def state_dict(self):
        return {"level": self.level, "length": self.length, "t": self.t}

    def load_state_dict(self, state):
        vars(self).update(state)
