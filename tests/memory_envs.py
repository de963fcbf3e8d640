"""Envs that need memory, or take structured actions."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

import rlrun


class Cue(gym.Env):
    """Shows one of two cues, then nothing for 2 to 8 steps, and then asks which it was.

    The question looks the same after either cue, so no policy without memory can expect more than
    0.5. `sees` adds a Dict or an image, and a `masked` env has a third action that is never legal.
    """

    def __init__(self, sees="vector", masked=False, limit=None):
        self.sees, self.limit = sees, limit
        self.action_space = spaces.Discrete(2 + masked)
        signs = spaces.Box(0, 1, (3,))
        image = spaces.Box(0, 255, (8, 8, 3), np.uint8)
        both = spaces.Dict(signs=signs, picture=image)
        self.observation_space = {"vector": signs, "image": image, "dict": both}[sees]
        if masked:
            self.action_masks = lambda: np.array([True, True, False])

    def show(self, sign=None):
        signs = np.float32(np.arange(3) == sign)
        picture = np.tile(np.uint8(255 * signs), (8, 8, 1))
        return {"vector": signs, "image": picture, "dict": {"signs": signs, "picture": picture}}[
            self.sees
        ]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.delay, self.t = self.np_random.integers(2), self.np_random.integers(2, 9), 0
        return self.show(self.cue), {}

    def step(self, action):
        assert action < 2
        self.t += 1
        is_answer = self.t > self.delay + 1
        reward = float(is_answer and action == self.cue)
        sign = 2 if self.t == self.delay + 1 else None
        return self.show(sign), reward, is_answer, self.t == self.limit and not is_answer, {}


class CompiledCue(rlrun.CompiledEnv):
    """As `Cue`. Its state is the cue, the delay and the time."""

    def __init__(self):
        self.observation_space, self.action_space = spaces.Box(0, 1, (3,)), spaces.Discrete(2)
        self.state_size = 3

    @staticmethod
    def start(state, params, rng):
        state[0], state[1] = rng.integers(0, 2), rng.integers(2, 9)

    @staticmethod
    def advance(state, action, params, rng):
        state[2] += 1
        is_answer = state[2] > state[1] + 1
        return 1.0 * (is_answer and action[0] == state[0]), is_answer

    @staticmethod
    def observe(state, params, obs):
        obs[int(state[0])], obs[2] = state[2] == 0, state[2] == state[1] + 1


def panel_actions(parts):
    dial = spaces.Box(np.float32([10, -4]), np.float32([20, 0]))
    gears = spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiBinary(2)])
    levers = spaces.MultiDiscrete([2, 3], start=[-1, 5])
    return {
        "mixed": spaces.Dict(dial=dial, gears=gears, levers=levers),
        "choices": spaces.Dict(gears=gears, levers=levers),
        "boxes": spaces.Dict(dial=dial, more=spaces.Tuple([spaces.Box(0, 1, (), np.float64)])),
    }[parts]


class Panel(gym.Env):
    """Shows a gear, and pays 1 for each part that is set right, and up to 1 for the dial.

    With a `mask`, in one of three forms, the gear after the shown one is illegal.
    """

    def __init__(self, parts="mixed", mask=None):
        self.action_space, self.mask = panel_actions(parts), mask
        self.observation_space = spaces.Discrete(3)

    def legal(self):
        gear = np.int8(np.arange(3) != (self.shown + 1) % 3)
        if self.mask == "flat":
            return np.concatenate([gear, np.ones(4 + 5, np.int8)])
        return {"gears": (gear, None)} | (
            {"dial": None} if "dial" in self.action_space.spaces else {}
        )

    def show(self):
        self.shown = int(self.np_random.integers(3))
        return self.shown, {"action_mask": self.legal()} if self.mask else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.show()

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = 0.0
        if "gears" in action:
            gear, switches = action["gears"]
            assert not self.mask or gear - 1 != (self.shown + 1) % 3
            reward += (gear - 1 == self.shown) + 1.0 * (list(switches) == [1, 0])
            reward += list(action["levers"]) == [0, 6]
        if "dial" in action:
            reward += 1 - np.abs(action["dial"] - [13 + 2 * self.shown, -1]).sum() / 5
        self.t += 1
        obs, info = self.show()
        return obs, float(reward), False, self.t == 4, info


class CompiledPanel(rlrun.CompiledEnv):
    """Shows the numbers of the latest action, and allows only the gears 1 and 3."""

    def __init__(self):
        self.action_space, self.observation_space = panel_actions("mixed"), spaces.Box(-9, 20, (7,))
        self.state_size = 8

    @staticmethod
    def advance(state, action, params, rng):
        state[:7] = action
        state[7] += 1
        return action[0] + action[2], state[7] == 4

    @staticmethod
    def observe(state, params, obs):
        obs[:] = state[:7]

    @staticmethod
    def mask(state, params, legal):
        legal[:] = True
        legal[1] = False


class Catalogue(gym.Env):
    """Shows one of a few items out of `size`, beside a price. The right action is its parity."""

    def __init__(self, size=200_000):
        self.observation_space = spaces.Dict(
            item=spaces.Discrete(size, start=5),
            kind=spaces.MultiDiscrete([2, 1100]),
            price=spaces.Box(0, 9, (1,)),
        )
        self.action_space, self.items = spaces.Discrete(2), [5, 6, size + 3, size + 4]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.item = self.items[self.np_random.integers(4)]
        price = self.np_random.uniform(0, 9, 1).astype(np.float32)
        return {"item": self.item, "kind": np.array([1, 1099]), "price": price}, {}

    def step(self, action):
        reward = float(action == self.item % 2)
        return self.reset()[0], reward, True, False, {}


def many(num_envs, of, mode="NextStep", **kwargs):
    makers = [lambda: globals()[of](**kwargs)] * num_envs
    return gym.vector.SyncVectorEnv(makers, autoreset_mode=AutoresetMode(mode))


def env(name, vector=None, **kwargs):
    """The settings for one of these envs, alone or in a vector env with that reset mode."""
    if vector:
        name, kwargs = "many env.vector=true", kwargs | {"of": name, "mode": vector}
    return " ".join([f"env={__name__}:{name}", *(f"env.kwargs.{k}={v}" for k, v in kwargs.items())])
