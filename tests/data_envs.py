"""An env with any spaces, for data files and imported models."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import rlrun

_PICTURE = spaces.Box(0, 255, (36, 40, 3), np.uint8)
OBSERVATIONS = {
    "box": spaces.Box(-30, 50, (3,)),
    "matrix": spaces.Box(-3, 5, (2, 3)),
    "discrete": spaces.Discrete(7),
    "large": spaces.Discrete(1500),
    "multi": spaces.MultiDiscrete([3, 4]),
    "image": _PICTURE,
    "channels_first": spaces.Box(0, 255, (2, 40, 36), np.uint8),
    "floats": spaces.Box(0, 1, (1, 36, 36)),
    "small_image": spaces.Box(0, 255, (8, 9, 2), np.uint8),
    "boxes": spaces.Dict([("z", spaces.Box(-40, 40, (2,))), ("a", spaces.Box(0, 99, (2, 2)))]),
    "dict": spaces.Dict(a=spaces.Discrete(3), m=_PICTURE, z=spaces.Box(-1, 1, (2,))),
    "nested": spaces.Dict(a=spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, ())])),
}
ACTIONS = {
    "discrete": spaces.Discrete(4),
    "shifted": spaces.Discrete(3, start=-1),
    "box": spaces.Box(np.float32([-2, 0]), np.float32([2, 0.5])),
    "multi": spaces.MultiDiscrete([3, 2]),
    "binary": spaces.MultiBinary(3),
    "mixed": spaces.Dict(force=spaces.Box(0, 4, (1,)), tool=spaces.Discrete(3)),
}


class Anything(gym.Env):
    """Shows random observations. An episode ends after 3 steps, by its limit or by chance."""

    def __init__(self, sees="box", does="discrete", masked=False):
        self.observation_space, self.action_space = OBSERVATIONS[sees], ACTIONS[does]
        if masked:
            counts = {"discrete": [4], "multi": [3, 2], "binary": [2, 2, 2]}[does]
            self.action_masks = lambda: np.concatenate([np.arange(n) != self.t % n for n in counts])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()

    def step(self, action):
        self.t += 1
        ends = self.np_random.random() < 0.2
        return self.observe(), self.np_random.normal(), ends, self.t == 3, {}


def anything(**kwargs):
    given = "".join(f" env.kwargs.{key}={value}" for key, value in kwargs.items())
    return f"env=tests.data_envs:Anything{given}"


def random_steps(env, count, seed=0):
    """The arrays of a data file, from random play in an env whose spaces hold no others."""
    env.action_space.seed(seed)
    obs, rows = env.reset(seed=seed)[0], []
    for _ in range(count):
        action = env.action_space.sample()
        following, reward, terminated, truncated, _ = env.step(action)
        rows.append((obs, action, reward, following, terminated, truncated))
        obs = env.reset()[0] if terminated or truncated else following
    names = "observations actions rewards next_observations terminations truncations"
    return dict(zip(names.split(), map(np.array, zip(*rows, strict=True)), strict=True))


def record_untrained(settings, path="data.npz", episodes=30):
    """Episodes of a policy that samples at random, in the env of these settings."""
    from tests.support import build

    run = build("algo=a2c algo.hidden=[4] callbacks=none root=teachers", settings)
    run.close()
    return rlrun.record_data(run.parts.policy, path, episodes=episodes, deterministic=False)
