"""The benchmark's workloads, each described once in Stable-Baselines3's terms.

What a workload leaves out has SB3's default; `rlrun_settings` sets any that differs in rlrun.
"""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

# A wrapper that does nothing. With it, rlrun treats the env as the user's code, and sandboxes it.
AS_OWN_CODE = "env.wrappers=[gymnasium.Wrapper]"


@dataclass(frozen=True)
class Workload:
    algo: str
    env: str
    steps: int
    settings: dict[str, Any] = field(default_factory=dict)
    n_envs: int = 1
    width: int = 64
    epsilon: tuple[float, int] | None = None  # its final value, and the steps to get there
    native: bool = True  # whether rlrun may use its compiled version of the env
    as_own_code: bool = False
    lstm: bool = False  # one for the actor and one for the critic, and then one hidden layer
    cnn: Literal["small", "nature"] | None = None  # with no hidden layer after it

    @property
    def batch_size(self) -> int:
        return self.settings.get("batch_size") or self.settings["n_steps"] * self.n_envs

    @property
    def evaluations(self) -> tuple[int, int]:
        """The steps between two, and the episodes of each. The last is at the end."""
        count = 4 if self.steps >= 40_000 else 1
        return self.steps // count, 2 if self.cnn == "nature" else 10

    @property
    def first_update(self) -> int:
        """A step by which every kernel has been used."""
        rollout = self.settings.get("n_steps", 0) * self.n_envs
        return rollout or self.settings.get("learning_starts", 100) + 512

    @property
    def flops_per_update(self) -> float:
        """Of the hidden layer's products alone, so a floor."""
        products = {"dqn": 4, "a2c": 6, "ppo": 6, "sac": 16, "tqc": 16, "td3": 11.5}[self.algo]
        return (
            2
            * products
            * self.batch_size
            * (5 * self.width**2 if self.lstm else math.prod(self.hidden or [0]))
        )

    @property
    def hidden(self) -> list[int]:
        return [] if self.cnn else [self.width] * (1 if self.lstm else 2)

    def sb3_arguments(self) -> dict[str, Any]:
        arguments = self.settings | {"policy_kwargs": {"net_arch": self.hidden}}
        if self.lstm:
            arguments["policy_kwargs"]["lstm_hidden_size"] = self.width
        if self.epsilon:
            arguments["exploration_final_eps"] = self.epsilon[0]
            arguments["exploration_fraction"] = self.epsilon[1] / self.steps
        return arguments

    def rlrun_settings(self, device: str = "cpu", evaluates: bool = False) -> list[str]:
        sb3_defaults = {"dqn": {"buffer_size": 1_000_000}}.get(self.algo, {})
        algo = sb3_defaults | self.settings | {"hidden": self.hidden}
        settings = [f"algo.{key.replace('learning_rate', 'lr')}={v}" for key, v in algo.items()]
        if self.epsilon:
            settings.append("callbacks.epsilon={{final:{},decay_steps:{}}}".format(*self.epsilon))
        if self.lstm:
            settings += ["algo.recurrent=lstm", f"algo.recurrent_size={self.width}"]
        if not self.native:
            settings.append("env.native=false")
        if self.as_own_code:
            settings.append(AS_OWN_CODE)
        if self.cnn:
            settings.append("env.image=true")
        common = f"algo={self.algo} env={self.env} total_steps={self.steps} n_envs={self.n_envs}"
        evaluation = "{{every:{},episodes:{}}}".format(*self.evaluations) if evaluates else "null"
        settings += ["preset=none", f"callbacks.eval={evaluation}", "threads=1"]
        return [*common.split(), *settings]


_DQN = {"batch_size": 64, "learning_starts": 1000}
_DQN_SMALL = {"learning_rate": 1e-3, "buffer_size": 50_000, "target_update_interval": 500}
_DQN_WIDE = {
    "learning_rate": 2.3e-3,
    "train_freq": 256,
    "gradient_steps": 128,
    "target_update_interval": 10,
}
_PPO_SMALL = {
    "n_steps": 128,
    "batch_size": 128,
    "n_epochs": 4,
    "learning_rate": 2.5e-4,
    "ent_coef": 0.01,
}
_PPO_MANY = {"n_steps": 32, "batch_size": 2048, "n_epochs": 1}
_PPO_LSTM = {"n_steps": 32, "batch_size": 256, "n_epochs": 20}
_PPO_IMAGES = {"n_steps": 128, "batch_size": 256, "n_epochs": 4}
_PENDULUM = {"learning_rate": 1e-3, "batch_size": 100, "learning_starts": 100}


@dataclass(frozen=True)
class TensorWorkload:
    """`preset=ppo/robot` on 4,096 cart-poles in torch. Its rival is rsl_rl."""

    hidden: list[int]
    rollouts: int
    n_envs, n_steps, flops_per_update = 4096, 24, 0
    first_update = n_envs * n_steps

    def rlrun_settings(self, device: str = "cpu", evaluates: bool = False) -> list[str]:
        """It is never evaluated, since rsl_rl has no evaluation."""
        env = f"env={Path(__file__).with_name('tensor_cartpole.py')}:CartPoles"
        steps = f"total_steps={self.rollouts * self.n_steps * self.n_envs}"
        common = "algo=ppo preset=ppo/robot env.vector=true callbacks.eval=null threads=1"
        own = [f"algo.hidden={self.hidden}", f"env.kwargs.device={device}"]
        return [*common.split(), env, steps, *own]


WORKLOADS: dict[str, Any] = {
    "dqn-small": Workload("dqn", "CartPole-v1", 50_000, _DQN | _DQN_SMALL, epsilon=(0.05, 10_000)),
    # SB3 would round 50,000 steps up to this, a whole number of rounds.
    "dqn-wide": Workload(
        "dqn", "CartPole-v1", 50_176, _DQN | _DQN_WIDE, width=256, epsilon=(0.04, 8000)
    ),
    "ppo-small": Workload("ppo", "CartPole-v1", 102_400, _PPO_SMALL, n_envs=4),
    "a2c-small": Workload("a2c", "CartPole-v1", 100_000, {"n_steps": 5}, n_envs=8),
    "sac-small": Workload("sac", "Pendulum-v1", 10_000, _PENDULUM),
    "td3-small": Workload("td3", "Pendulum-v1", 10_000, _PENDULUM),
    "sac-wide": Workload(
        "sac", "Pendulum-v1", 3000, {"learning_rate": 1e-3, "batch_size": 256}, width=256
    ),
    "ppo-lander": Workload(
        "ppo",
        "LunarLander-v3",
        98_304,
        {"n_steps": 1024, "batch_size": 64, "n_epochs": 4},
        n_envs=16,
    ),
}
WORKLOADS |= {
    "dqn-python": replace(WORKLOADS["dqn-small"], native=False),
    "ppo-python": replace(WORKLOADS["ppo-small"], native=False),
    "dqn-own": replace(WORKLOADS["dqn-small"], as_own_code=True),
    "ppo-own": replace(WORKLOADS["ppo-small"], as_own_code=True),
    "tqc-small": replace(WORKLOADS["sac-small"], algo="tqc"),
    "ppo-cheetah": Workload("ppo", "HalfCheetah-v5", 20_480, {"n_steps": 2048, "batch_size": 64}),
    "sac-cheetah": Workload("sac", "HalfCheetah-v5", 2000, {"batch_size": 256}, width=256),
    "ppo-many": Workload("ppo", "CartPole-v1", 491_520, _PPO_MANY, n_envs=256),
    "ppo-lstm": Workload("ppo", "CartPole-v1", 10_240, _PPO_LSTM, n_envs=8, lstm=True),
    "ppo-minatar": Workload("ppo", "MinAtar/Breakout-v1", 40_960, _PPO_IMAGES, 16, cnn="small"),
    "ppo-pong": Workload("ppo", "ALE/Pong-v5", 3072, _PPO_IMAGES, n_envs=8, cnn="nature"),
    "ppo-tensor": TensorWorkload([64, 64], rollouts=30),
    "ppo-tensor-wide": TensorWorkload([512, 256, 128], rollouts=2),
}
_DQN_PONG = {"batch_size": 32, "learning_starts": 1000, "buffer_size": 20_000}
ON_A_GPU = {
    "sac-cheetah-gpu": replace(WORKLOADS["sac-cheetah"], steps=3000),
    "dqn-pong-gpu": Workload(
        "dqn", "ALE/Pong-v5", 12_000, _DQN_PONG, epsilon=(0.05, 1200), cnn="nature"
    ),
    "ppo-pong-gpu": replace(WORKLOADS["ppo-pong"], steps=16_384),
    "ppo-tensor-gpu": TensorWorkload([512, 256, 128], rollouts=100),
}
