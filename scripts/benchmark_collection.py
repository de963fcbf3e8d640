"""Times collecting from a Python env, as a multiple of the time of that env's own steps.

    .venv/bin/python scripts/benchmark_collection.py

Collecting is all of training but the updates: acting, checking, and filling the buffer. Each round
times PPO's collector and then the bare envs with random actions, resets included.
"""

import statistics
import tempfile
import time
from contextlib import closing

import gymnasium as gym
import numpy as np
from workloads import AS_OWN_CODE

from rlrun.assemble.plan import make_plan
from rlrun.assemble.training import build_run
from rlrun.config.compose import Composer
from rlrun.config.overrides import normalize
from rlrun.config.resolve import resolve
from rlrun.usercode.sandbox import lingering

STEPS, ROUNDS = 2048, 21
CASES = [
    ("CartPole-v1", 1, ""),
    ("CartPole-v1", 4, ""),
    ("CartPole-v1", 4, "normalize.obs=true"),
    ("CartPole-v1", 1, AS_OWN_CODE),
    ("CartPole-v1", 4, AS_OWN_CODE),
    ("Taxi-v4", 4, ""),
]


def bare_seconds(env: gym.Env, actions: list[int]) -> float:
    began = time.process_time()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return time.process_time() - began


def measure(env_id: str, n_envs: int, settings: str, root: str) -> tuple[float, float]:
    """The median ratio, and the env's own microseconds for a step."""
    overrides = f"algo=ppo env={env_id} n_envs={n_envs} env.native=false preset=none {settings}"
    config = resolve(Composer(), normalize([*overrides.split(), f"root={root}"], multirun=False))
    env = gym.make(env_id, disable_env_checker=True)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=STEPS).tolist()
    ratios, bare = [], []
    with closing(build_run(make_plan(config))) as run:
        buffer = run.parts.buffer
        for _ in range(ROUNDS):
            began, end = time.process_time(), buffer.time + STEPS // n_envs
            with lingering():
                while buffer.time < end:
                    run.parts.collector.collect(end - buffer.time, until_episode=False)
            seconds = time.process_time() - began
            bare.append(bare_seconds(env, actions))
            ratios.append(seconds / bare[-1])
    return statistics.median(ratios), statistics.median(bare) / STEPS * 1e6


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for env_id, n_envs, settings in CASES:
            ratio, microseconds = measure(env_id, n_envs, settings, folder)
            label = f"{env_id} n_envs={n_envs} {settings}"
            print(f"{label:<60}{ratio:.2f} times its own {microseconds:.1f} µs", flush=True)
