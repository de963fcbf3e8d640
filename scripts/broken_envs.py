"""Envs and settings that are broken in ordinary ways, for `diagnosis.py`.

Each entry of `BROKEN` has the settings of a run, and the codes of the findings that name its cause.
"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformAction, TransformObservation, TransformReward

POLE, PENDULUM = "CartPole-v1", "Pendulum-v1"


def rewards(of=POLE, times=1.0, plus=0.0):
    """They are in the wrong unit, or have an offset."""
    return TransformReward(gym.make(of), lambda reward: times * reward + plus)


def observations(of=POLE, times=1.0, plus=0.0):
    env = gym.make(of)
    space = spaces.Box(-np.inf, np.inf, env.observation_space.shape, np.float32)
    return TransformObservation(env, lambda obs: np.float32(times * obs + plus), space)


def deaf(of=POLE):
    """`step` reads a stale variable in place of its action."""
    env = gym.make(of)
    stale = np.zeros(env.action_space.shape, env.action_space.dtype)[()]
    return TransformAction(env, lambda _: stale, None)


class Frozen(gym.Wrapper):
    """The observation is built in `reset` alone."""

    def __init__(self, of=POLE):
        super().__init__(gym.make(of))

    def reset(self, **arguments):
        self.first, info = self.env.reset(**arguments)
        return self.first, info

    def step(self, action):
        return self.first, *self.env.step(action)[1:]


class Lock(gym.Env):
    """Only the one right sequence of twelve keys opens it."""

    observation_space, action_space = spaces.Discrete(13), spaces.Discrete(6)

    def __init__(self, step_cost=0.0):
        self.step_cost = step_cost

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.right = self.time = 0
        return 0, {}

    def step(self, action):
        self.right = self.right + 1 if action == self.right * 5 % 6 else 0
        self.time += 1
        is_open = self.right == 12
        return self.right, is_open - self.step_cost, is_open, self.time == 20, {}


class Savings(gym.Env):
    """Spending pays a little now. Saving in a good week pays much more, at the very end."""

    observation_space = spaces.Box(-1, 2, (3,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, weeks=60):
        self.weeks = weeks

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.week = self.saved = 0
        return self.observe(), {}

    def observe(self):
        self.rate = self.np_random.uniform(-1, 1)
        return np.float32([self.week / self.weeks, self.saved / self.weeks, self.rate])

    def step(self, action):
        self.week, self.saved = self.week + 1, self.saved + action * (0.5 + self.rate)
        is_over = self.week == self.weeks
        return self.observe(), 0.05 * (1 - action) + is_over * self.saved, is_over, False, {}


class Prices(gym.Env):
    """A fixed series of pure noise, which can only be learned by heart."""

    observation_space = spaces.Box(-np.inf, np.inf, (10,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, first=0, last=300):
        self.moves = np.random.default_rng(0).normal(size=1000).astype(np.float32)[first:last]

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 10
        return self.moves[:10], {}

    def step(self, action):
        reward, self.day = (2 * action - 1) * self.moves[self.day], self.day + 1
        return self.moves[self.day - 10 : self.day], reward, False, self.day == len(self.moves), {}


class Heater(gym.Env):
    """Its power is in the wrong unit, so it can never warm the room."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = spaces.Box(0, 1, (1,), np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.heat, self.hour = self.np_random.uniform(10, 20), 0
        return np.float32([self.heat]), {}

    def step(self, action):
        self.heat, self.hour = 0.8 * self.heat + 2 + action[0], self.hour + 1
        return np.float32([self.heat]), -abs(self.heat - 21), False, self.hour == 48, {}


def costly_motor():
    """Each use of the motor costs more than balancing could ever earn."""

    class Costly(gym.Wrapper):
        def step(self, action):
            obs, reward, *rest = self.env.step(action)
            return obs, reward - 20 * (action != 1), *rest

    return Costly(gym.make("Acrobot-v1"))


def _env(name, **kwargs):
    given = "".join(f" env.kwargs.{key}={value}" for key, value in kwargs.items())
    return f"env={__file__}:{name}{given}"


DQN, PPO = "algo=dqn total_steps=50000", "algo=ppo total_steps=100000"
SAC, RAW = "algo=sac total_steps=15000", "normalize.obs=false normalize.reward=false"

BROKEN = {
    "rewards in millions, dqn": (f"{DQN} {_env('rewards', times=1e6)}", ["reward_huge"]),
    "rewards in millions, ppo": (
        f"{PPO} {RAW} {_env('rewards', of=PENDULUM, times=1e6)}",
        ["reward_huge"],
    ),
    "rewards in millionths, sac": (
        f"{SAC} {_env('rewards', of=PENDULUM, times=1e-6)}",
        ["reward_tiny"],
    ),
    "rewards with an offset, sac": (
        f"{SAC} {_env('rewards', of=PENDULUM, plus=1e4)}",
        ["reward_constant"],
    ),
    "huge observations, sac": (
        f"{SAC} {RAW} {_env('observations', of=PENDULUM, times=1e4, plus=5e4)}",
        ["observation_huge"],
    ),
    "tiny observations, ppo": (
        f"{PPO} {RAW} {_env('observations', times=1e-4)}",
        ["observation_tiny"],
    ),
    "zero observations, dqn": (f"{DQN} {_env('observations', times=0)}", ["observation_constant"]),
    "frozen observations, sac": (f"{SAC} {_env('Frozen', of=PENDULUM)}", ["observation_constant"]),
    "ignored actions, ppo": (f"{PPO} {_env('deaf')}", ["actions_change_nothing"]),
    "a reward out of reach, ppo": (f"{PPO} {_env('Lock')}", ["reward_never_seen"]),
    "nothing but a step cost, dqn": (f"{DQN} {_env('Lock', step_cost=1)}", ["reward_constant"]),
    "a late reward, ppo": (f"{PPO} {_env('Savings')} algo.gamma=0.9", ["discount_too_short"]),
    "a myopic discount, sac": (f"{SAC} env={PENDULUM} algo.gamma=0.5", ["discount_too_short"]),
    "noise learned by heart, ppo": (
        f"{PPO} {_env('Prices')} env.eval_kwargs={{first:300,last:450}}",
        ["training_above_validation"],
    ),
    "a weak heater, sac": (f"{SAC} {_env('Heater')}", ["actions_saturated"]),
    "a costly motor, dqn": (f"{DQN} {_env('costly_motor')}", ["policy_collapsed"]),
    "no target network, dqn": (
        f"{DQN} env=CartPole-v1 preset=none algo.target_update_interval=1 algo.lr=0.005",
        ["values_diverge"],
    ),
    "too few steps, ppo": (
        "algo=ppo env=LunarLander-v3 preset=general total_steps=40000",
        ["still_rising"],
    ),
}
