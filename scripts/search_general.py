"""Searches for an algorithm's general preset, over unlike envs.

    scripts/setup box2d mujoco minatar popgym
    .venv/bin/pip install "shimmy[dm-control]"
    .venv/bin/python scripts/search_general.py ALGO [--runs N]

Each run draws one choice for every key, on top of the present preset, and trains on one env. Its
score is its rank among that env's runs, less a toll for its time. A ridge regression gives each
choice's effect, and the next draw is the best under a sample of those effects (Thompson sampling).
So every run informs every key. Run it again to add runs, or twice at once to use two cores.
"""

import argparse
import json
import logging
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import rlrun

TOLL = 0.07  # of the ranks, for twice the time
NOISE, PRIOR = 0.25, 0.08  # the deviations of one run's rank, and of a choice's effect


class Space(NamedTuple):
    steps: int
    envs: list[str]
    choices: dict[str, list[Any]]
    is_offline: bool = False


DISCRETE = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3", "FrozenLake-v1"]
DISCRETE += ["Taxi-v4", "MinAtar/Breakout-v1"]
BOX = ["Pendulum-v1", "LunarLanderContinuous-v3", "Hopper-v5", "HalfCheetah-v5", "Reacher-v5"]
BOX += ["InvertedDoublePendulum-v5"]
EITHER = ["CartPole-v1", "Acrobot-v1", "LunarLander-v3", "Taxi-v4", "MinAtar/Breakout-v1"]
EITHER += ["Pendulum-v1", "Hopper-v5", "HalfCheetah-v5", "Reacher-v5"]
RECORDED = ["Acrobot-v1", "LunarLander-v3", "Pendulum-v1", "Hopper-v5", "HalfCheetah-v5"]
HIDDEN_STATE = ["CartPoleNoVel-v1", "PendulumNoVel-v1", "popgym-RepeatPreviousEasy-v0"]

_ON_POLICY = {
    "algo.activation": ["relu", "tanh"],
    "algo.layer_norm": [True, False],
    "algo.ent_coef": [0.0, 0.003, 0.01],
    "algo.log_std_init": [-1.0, -0.5, 0.0],
    "algo.gamma": [0.98, 0.99],
}
_PPO = _ON_POLICY | {"algo.lr": [5e-4, 1e-3, 2e-3, 4e-3], "algo.gae_lambda": [0.8, 0.9, 0.95]}
_PPO |= {"algo.n_steps": [64, 128, 256], "algo.batch_size": [128, 256], "algo.n_epochs": [5, 10]}
_ONE_PASS = {"algo.lr": [1e-3, 2e-3, 4e-3, 8e-3], "algo.ent_coef": [0.0, 0.003, 0.01]}
_VALUES = {
    "algo.lr": [5e-4, 1e-3, 2e-3, 4e-3],
    "algo.hidden": [[64, 64], [128, 128]],
    "callbacks.epsilon.final": [0.01, 0.05, 0.1],
    "normalize.obs": [True, False],
    "normalize.reward": [True, False],
}
_DQN = _VALUES | {"algo.batch_size": [64, 128], "algo.train_freq": [2, 4, 8]}
_DQN |= {"algo.n_steps": [1, 3, 5], "algo.target_update_interval": [100, 250, 1000]}
_ACTOR_CRITIC = {
    "algo.lr": [1e-3, 2e-3, 4e-3],
    "algo.lr_schedule": ["linear", "constant"],
    "algo.batch_size": [64, 128],
    "algo.hidden": [[64, 64], [128, 128]],
    "algo.n_steps": [1, 2, 3],
    "algo.gamma": [0.98, 0.99],
    "normalize.reward": [True, False],
}
_TARGETS = {"algo.layer_norm": [True, False], "algo.tau": [0.005, 0.02, 0.05]}
_ENTROPY = {"algo.ent_coef_init": [0.1, 1.0]}
_RATE = {"algo.lr": [1e-3, 2e-3, 4e-3]}
_DETERMINISTIC = _RATE | {"algo.noise_std": [0.1, 0.2, 0.4], "algo.n_steps": [1, 3]}
_DETERMINISTIC |= {"algo.tau": [0.01, 0.05]}
_CLONING = {"algo.lr": [3e-4, 1e-3, 3e-3], "algo.hidden": [[64, 64], [128, 128]]}
_CLONING |= {"algo.layer_norm": [True, False]}

# PPO, DQN and SAC search widely. Their kin start from what those found, and so search fewer keys.
SPACES = {
    "ppo": Space(200_000, EITHER, _PPO | {"algo.critic_hidden": [[64, 64], [128, 128]]}),
    "recurrent_ppo": Space(
        100_000,
        [*HIDDEN_STATE, "Acrobot-v1", "Reacher-v5"],
        {"algo.lr": [1e-3, 2e-3, 4e-3], "algo.n_steps": [32, 64, 128], "algo.n_epochs": [4, 10]}
        | {"algo.recurrent": ["lstm", "gru"], "algo.sequence_length": [8, 16, 32]},
    ),
    "a2c": Space(
        200_000,
        EITHER,
        _ONE_PASS
        | {"algo.n_steps": [4, 8, 16, 32], "algo.gae_lambda": [0.8, 0.9, 1.0]}
        | {"algo.normalize_advantage": [True, False]},
    ),
    "pg": Space(
        200_000,
        EITHER,
        _ONE_PASS | {"algo.n_steps": [8, 16, 32, 64], "algo.normalize_returns": [True, False]},
    ),
    "dqn": Space(100_000, DISCRETE, _DQN),
    "qr_dqn": Space(100_000, DISCRETE, _RATE | {"algo.n_quantiles": [8, 16, 32]}),
    "pqn": Space(
        200_000,
        DISCRETE,
        _VALUES
        | {"algo.n_steps": [8, 16, 32], "algo.n_epochs": [2, 4, 8]}
        | {"algo.q_lambda": [0.3, 0.65, 0.85]},
    ),
    "sac": Space(20_000, BOX, _ACTOR_CRITIC | _TARGETS | _ENTROPY),
    "discrete_sac": Space(
        50_000,
        DISCRETE[:-1],
        {"algo.ent_coef": [3e-4, 1e-3, 3e-3], "algo.n_steps": [1, 3], "algo.tau": [0.01, 0.05]}
        | {"algo.train_freq": [2, 4]},
    ),
    "tqc": Space(20_000, BOX, _RATE | {"algo.n_quantiles": [10, 25]}),
    # A rate of 4e-3 with scaled rewards does well on BOX, and fails on the last two envs.
    "crossq": Space(
        20_000,
        [*BOX, "Pusher-v5", "shimmy:dm_control/cartpole-swingup-v0"],
        {"algo.lr": [5e-4, 1e-3, 2e-3], "algo.batch_size": [64, 128], "algo.n_steps": [1, 3]}
        | {"algo.policy_delay": [1, 3], "normalize.reward": [True, False]},
    ),
    "td3": Space(20_000, BOX, _DETERMINISTIC | {"algo.policy_delay": [1, 2]}),
    "ddpg": Space(20_000, BOX, _DETERMINISTIC),
    "bc": Space(20_000, RECORDED, _CLONING, is_offline=True),
    "iql": Space(30_000, RECORDED, _CLONING | {"algo.tau": [0.005, 0.05]}, is_offline=True),
}


class Curve(rlrun.Callback):
    """The evaluations' scores."""

    def __init__(self) -> None:
        self.scores: list[float] = []

    def after_eval(self, run: Any, result: Any) -> None:
        self.scores.append(result.mean_reward)


def recorded(env: dict[str, Any], seed: int, folder: Path) -> Path:
    """A file of 30 episodes, in which PPO samples its actions after half of its usual training."""
    if not (path := folder / "episodes.npz").exists():
        teacher = rlrun.Config("ppo").set(env=env, preset="general", total_steps=100_000)
        with teacher.set(seed=seed, root=folder, logger="none").build() as trainer:
            trainer.learn()
        rlrun.record_data(trainer.run_dir, path, episodes=30, deterministic=False)
    return path


def train(algo: str, env: str, keys: dict[str, Any], seed: int) -> dict[str, Any]:
    """The score weighs later evaluations more. The earlier ones tell solved runs apart."""
    steps, curve = SPACES[algo].steps, Curve()
    evaluation = {"every": steps // 4, "episodes": 8, "test_episodes": 0, "max_steps": 1000}
    with tempfile.TemporaryDirectory() as root:
        config = rlrun.Config(algo.removeprefix("discrete_")).environment(env, workers=0)
        config = config.set(preset="general", **keys)
        config = config.set(seed=seed, total_steps=steps, root=root, logger="none")
        with config.set(callbacks={"eval": evaluation}).build(callbacks=[curve]) as trainer:
            began = time.process_time()
            try:
                trainer.learn()
                score = np.average(curve.scores, weights=range(1, len(curve.scores) + 1))
            except rlrun.RunError:
                score = -np.inf
            seconds = time.process_time() - began
    return {"env": env, "keys": keys, "seed": seed, "score": score, "seconds": seconds}


def effects(space: Space, runs: list[dict[str, Any]]) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean and covariance of every choice's effect, in the order of `choices`."""
    columns = [(key, value) for key, values in space.choices.items() for value in values]
    precision, evidence = np.eye(len(columns)) / PRIOR**2, np.zeros(len(columns))
    for env in space.envs:
        if own := [run for run in runs if run["env"] == env]:
            scores, seconds = np.array([(run["score"], run["seconds"]) for run in own]).T
            ranks = np.sign(scores[:, None] - scores).mean(axis=1) / 2
            chosen = np.array([[run["keys"].get(k) == v for k, v in columns] for run in own])
            centred = chosen - chosen.mean(axis=0)
            precision += centred.T @ centred / NOISE**2
            evidence += centred.T @ (ranks - TOLL * np.log2(seconds)) / NOISE**2
    covariance = np.linalg.inv(precision)
    return covariance @ evidence, covariance


def by_key(space: Space, values: np.ndarray) -> dict[str, np.ndarray]:
    ends = np.cumsum([len(choices) for choices in space.choices.values()])
    return dict(zip(space.choices, np.split(values, ends[:-1]), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("algo", choices=SPACES)
    parser.add_argument("--runs", type=int, default=120, help="in all, with those so far")
    parser.add_argument("--root", type=Path, default=Path("runs/learning/search"))
    options = parser.parse_args()
    logging.getLogger("rlrun").setLevel(logging.ERROR)
    space, rng = SPACES[options.algo], np.random.default_rng()
    options.root.mkdir(parents=True, exist_ok=True)

    with (options.root / f"{options.algo}.jsonl").open("a+") as log:
        while True:
            log.seek(0)
            runs = [json.loads(line) for line in log]
            mean, covariance = effects(space, runs)
            if len(runs) >= options.runs:
                break
            drawn = by_key(space, rng.multivariate_normal(mean, covariance))
            keys = {key: space.choices[key][each.argmax()] for key, each in drawn.items()}
            env = space.envs[len(runs) % len(space.envs)]
            if space.is_offline:
                keys["data"] = str(recorded({"id": env, "workers": 0}, 100, options.root / env))
            run = train(options.algo, env, keys, seed=int(rng.integers(100, 2**31)))
            print(json.dumps(run), file=log, flush=True)

    for key, each in by_key(space, mean).items():
        pairs = zip(space.choices[key], each, strict=True)
        print(f"{key}:", ", ".join(f"{value} {effect:+.2f}" for value, effect in pairs))


if __name__ == "__main__":
    main()
