"""Trains one workload with another library: peers.py PEER WORKLOAD FOLDER DEVICE"""

import importlib
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from workloads import ON_A_GPU, WORKLOADS, TensorWorkload, Workload


def sb3_envs(workload: Workload, count: int, **atari: Any) -> Any:
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack

    if workload.cnn == "nature":
        importlib.import_module("ale_py")
        # SB3's wrapper skips the frames, as rlrun's does.
        games = make_atari_env(
            workload.env, count, seed=0, env_kwargs={"frameskip": 1}, wrapper_kwargs=atari
        )
        return VecFrameStack(games, 4)
    if workload.cnn == "small":
        importlib.import_module("minatar.gym").register_envs()
    return make_vec_env(workload.env, count, seed=0)


def sb3_evaluation(workload: Workload, folder: Path) -> Any:
    """The callback as SB3's docs set it up. Its `seconds` are those that it has taken."""
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.vec_env import VecTransposeImage

    class Timed(EvalCallback):
        seconds = 0.0

        def _on_step(self) -> bool:
            began = time.perf_counter()
            super()._on_step()
            self.seconds += time.perf_counter() - began
            return True

    env, (every, episodes) = (
        sb3_envs(workload, 1, terminal_on_life_loss=False),
        workload.evaluations,
    )
    return Timed(
        VecTransposeImage(env) if workload.cnn == "nature" else env,
        n_eval_episodes=episodes,
        eval_freq=every // workload.n_envs,
        log_path=str(folder),
        best_model_save_path=str(folder),
    )


def sb3_small_cnn() -> type:
    """The network that rlrun gives a small image. SB3's own needs at least 36x36 pixels."""
    import torch
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
    from torch import nn

    class SmallCnn(BaseFeaturesExtractor):
        def __init__(self, space: Any) -> None:
            super().__init__(space, features_dim=128)
            height, width, channels = space.shape
            flat = 32 * ((height - 2) // 2) * ((width - 2) // 2)
            self.layers = nn.Sequential(
                *(nn.Conv2d(channels, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 2, 2), nn.ReLU()),
                *(nn.Flatten(), nn.Linear(flat, 128), nn.ReLU()),
            )

        def forward(self, grids: torch.Tensor) -> torch.Tensor:
            return self.layers(grids.permute(0, 3, 1, 2).contiguous())

    return SmallCnn


def train_sb3(workload: Workload, folder: Path, device: str) -> dict[str, float]:
    import stable_baselines3
    import torch
    from stable_baselines3.common.logger import configure

    torch.set_num_threads(1)
    arguments = workload.sb3_arguments()
    if workload.cnn == "small":
        arguments["policy_kwargs"]["features_extractor_class"] = sb3_small_cnn()
    library = (
        importlib.import_module("sb3_contrib") if workload.algo == "tqc" else stable_baselines3
    )
    kind = getattr(library, workload.algo.upper())
    policy = "CnnPolicy" if workload.cnn else "MlpPolicy"
    if workload.lstm:
        kind, policy = importlib.import_module("sb3_contrib").RecurrentPPO, "MlpLstmPolicy"
    model = kind(policy, sb3_envs(workload, workload.n_envs), seed=0, device=device, **arguments)
    evaluation = sb3_evaluation(workload, folder) if device == "cpu" else None
    model.set_logger(configure(str(folder), ["stdout", "csv", "tensorboard"]))
    began = time.perf_counter()
    model.learn(workload.steps, evaluation)
    seconds = time.perf_counter() - began - (evaluation.seconds if evaluation else 0)
    model.save(folder / "last")
    optimizer = getattr(model, "critic", model.policy).optimizer
    return {"train_seconds": seconds, "n_updates": steps_of(optimizer)}


def train_rltools(workload: Workload, folder: Path, device: str) -> dict[str, float]:
    """It shows no count of gradient steps, so that is its steps beyond the warm-up.

    Its TD3 also trains in the call that reports the end, which is one step in 10,000.
    """
    import gymnasium as gym
    import rltools

    warm_up = workload.settings["learning_starts"]
    module = getattr(rltools, workload.algo.upper())(
        lambda: gym.wrappers.RescaleAction(gym.make(workload.env), -1.0, 1.0),
        enable_evaluation=True,
        evaluation_interval=workload.evaluations[0],
        num_evaluation_episodes=workload.evaluations[1],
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
    return {"train_seconds": time.perf_counter() - began, "n_updates": steps - warm_up}


def train_rejax(workload: Workload, folder: Path, device: str) -> dict[str, float]:
    """On gymnax's own form of the env. The whole run is one compiled program, with its
    evaluations, and JAX keeps that in a cache on disk as rlrun keeps its kernels."""
    import jax
    import rejax

    jax.config.update("jax_compilation_cache_dir", str(Path(tempfile.gettempdir(), "rejax-cache")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    settings, rows = workload.settings, workload.settings["n_steps"] * workload.n_envs
    algorithm = rejax.PPO.create(
        env=workload.env,
        agent_kwargs={"hidden_layer_sizes": workload.hidden, "activation": "tanh"},
        total_timesteps=workload.steps,
        eval_freq=workload.evaluations[0],
        skip_initial_evaluation=True,
        num_envs=workload.n_envs,
        num_steps=settings["n_steps"],
        num_epochs=settings["n_epochs"],
        num_minibatches=rows // workload.batch_size,
        learning_rate=settings.get("learning_rate", 3e-4),
        ent_coef=settings.get("ent_coef", 0.0),
        max_grad_norm=0.5,
    )
    algorithm = algorithm.replace(
        eval_callback=lambda algo, state, rng: rejax.evaluate.evaluate(
            algo.make_act(state), rng, algo.env, algo.env_params, workload.evaluations[1], 500
        )
    )
    key = jax.random.PRNGKey(0)
    program = jax.jit(algorithm.train).lower(key).compile()
    began = time.perf_counter()
    state, _ = jax.block_until_ready(program(key))
    return {"train_seconds": time.perf_counter() - began, "n_updates": int(state.actor_ts.step)}


def train_rsl_rl(workload: TensorWorkload, folder: Path, device: str) -> dict[str, float]:
    """With the settings of `preset=ppo/robot`."""
    import torch
    from rsl_rl.runners import OnPolicyRunner
    from tensor_cartpole import CartPoles
    from tensordict import TensorDict

    class Adapted(CartPoles):
        num_actions, cfg = 1, None

        def get_observations(self) -> Any:
            return TensorDict({"policy": self.state}, [self.num_envs])

        def step(self, actions: Any) -> Any:
            _, reward, terminated, truncated, _ = super().step(actions)
            extras = {"time_outs": truncated & ~terminated}
            return self.get_observations(), reward, (terminated | truncated).long(), extras

    torch.set_num_threads(1)
    (env := Adapted(workload.n_envs, device)).reset(seed=0)
    mlp = {"class_name": "MLPModel", "hidden_dims": workload.hidden, "obs_normalization": True}
    settings = {
        "num_steps_per_env": workload.n_steps,
        "save_interval": 10**6,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "actor": mlp | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": mlp,
        "algorithm": {"class_name": "PPO", "entropy_coef": 0.01, "schedule": "adaptive"},
    }
    runner = OnPolicyRunner(env, settings, str(folder), device)
    began = time.perf_counter()
    runner.learn(workload.rollouts, init_at_random_ep_len=True)
    return {
        "train_seconds": time.perf_counter() - began,
        "n_updates": steps_of(runner.alg.optimizer),
        "score": statistics.fmean(runner.logger.rewbuffer),
    }


def steps_of(optimizer: Any) -> int:
    return int(next(iter(optimizer.state.values()))["step"])


PEERS = {"sb3": train_sb3, "rltools": train_rltools, "rejax": train_rejax, "rsl_rl": train_rsl_rl}

if __name__ == "__main__":
    peer, name, folder, device = sys.argv[1:]
    figures = PEERS[peer]((WORKLOADS | ON_A_GPU)[name], Path(folder), device)
    Path(folder, "run.json").write_text(json.dumps(figures))
