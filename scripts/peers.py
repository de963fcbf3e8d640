"""Trains one workload with another library, for the benchmark: peers.py PEER WORKLOAD FOLDER"""

import json
import sys
import time
from pathlib import Path

from workloads import WORKLOADS, Workload


def train_sb3(workload: Workload, folder: Path) -> tuple[float, int]:
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import configure

    torch.set_num_threads(1)
    env = make_vec_env(workload.env, workload.n_envs, seed=0)
    kind = getattr(stable_baselines3, workload.algo.upper())
    model = kind("MlpPolicy", env, seed=0, device="cpu", **workload.sb3_arguments())
    model.set_logger(configure(str(folder), ["stdout", "csv", "tensorboard"]))
    began = time.perf_counter()
    model.learn(workload.steps)
    seconds = time.perf_counter() - began
    optimizer = (model.critic if workload.algo in ("sac", "td3") else model.policy).optimizer
    return seconds, int(next(iter(optimizer.state.values()))["step"])


def train_rltools(workload: Workload, folder: Path) -> tuple[float, int]:
    """It shows no count of gradient steps, so that is its steps beyond the warm-up.

    Its TD3 also trains in the call that reports the end, which is one step in 10,000.
    """
    import gymnasium as gym
    import rltools

    warm_up = workload.settings["learning_starts"]
    module = getattr(rltools, workload.algo.upper())(
        lambda: gym.wrappers.RescaleAction(gym.make(workload.env), -1.0, 1.0),
        enable_evaluation=False,
        STEP_LIMIT=workload.steps,
        N_WARMUP_STEPS=warm_up,
        OPTIMIZER_ALPHA=workload.settings["learning_rate"],
        ACTOR_BATCH_SIZE=workload.batch_size,
        CRITIC_BATCH_SIZE=workload.batch_size,
        ACTOR_HIDDEN_DIM=workload.width,
        CRITIC_HIDDEN_DIM=workload.width,
    )
    state, steps, began = module.State(0), 0, time.perf_counter()
    while not state.step():
        steps += 1
    return time.perf_counter() - began, steps - warm_up


PEERS = {"sb3": train_sb3, "rltools": train_rltools}

if __name__ == "__main__":
    peer, name, folder = sys.argv[1:]
    seconds, updates = PEERS[peer](WORKLOADS[name], Path(folder))
    Path(folder, "run.json").write_text(
        json.dumps({"train_seconds": seconds, "n_updates": updates})
    )
