"""Times rlrun's backends against Stable-Baselines3 on the dqn-small workload.

    scripts/setup bench && .venv/bin/python scripts/benchmark.py

Every run is a new process on one core with one thread. The contestants take turns, so that a
noisy machine slows them alike. docs/performance.md has the method and the current figures.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONTESTANTS = ("sb3", "fast", "torch")


def train_sb3(steps: int, folder: Path) -> None:
    """The settings of conf/experiment/dqn-small.yaml, with the same three loggers."""
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.logger import configure

    torch.set_num_threads(1)
    model = DQN(
        "MlpPolicy",
        "CartPole-v1",
        learning_rate=1e-3,
        batch_size=64,
        buffer_size=50_000,
        learning_starts=1000,
        train_freq=4,
        target_update_interval=500,
        exploration_fraction=10_000 / steps,
        seed=0,
        device="cpu",
    )
    model.set_logger(configure(str(folder), ["stdout", "csv", "tensorboard"]))
    began = time.perf_counter()
    # A log line per 10 episodes is about as often as rlrun's one per 1,000 steps.
    model.learn(steps, log_interval=10)
    result = {"train_seconds": time.perf_counter() - began, "n_updates": model._n_updates}
    (folder / "run.json").write_text(json.dumps(result))


def measure(contestant: str, steps: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        if contestant == "sb3":
            arguments = [__file__, f"--steps={steps}", f"--train-sb3={folder}"]
        else:
            settings = f"experiment=dqn-small backend={contestant} total_steps={steps} threads=1"
            arguments = ["-m", "rlrun", *settings.split(), f"root={folder}"]
        one_thread = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *arguments],
            env=os.environ | one_thread,
            capture_output=True,
            text=True,
        )
        process_seconds = time.perf_counter() - began
        if done.returncode:
            sys.exit(f"{contestant} failed:\n{done.stderr}")
        result = json.loads(next(Path(folder).rglob("run.json")).read_text())
        return result | {"process_seconds": process_seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--train-sb3", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if importlib.util.find_spec("stable_baselines3") is None:
        sys.exit("The benchmark needs Stable-Baselines3. Run: scripts/setup bench")
    if options.train_sb3:
        return train_sb3(options.steps, options.train_sb3)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    measure("fast", steps=10)  # fills the kernel cache
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in CONTESTANTS}
    for _ in range(options.repeats):
        for name in CONTESTANTS:
            runs[name].append(measure(name, options.steps))
    updates = {name: {run["n_updates"] for run in results} for name, results in runs.items()}
    if len(set.union(*updates.values())) != 1:
        sys.exit(f"Not a fair race: the gradient steps differ: {updates}")

    print(f"dqn-small: {updates['sb3'].pop():,} gradient steps each, median of {options.repeats}")
    for key in ("train_seconds", "process_seconds"):
        baseline = statistics.median(run[key] for run in runs["sb3"])
        for name, results in runs.items():
            times = [run[key] for run in results]
            median, spread = statistics.median(times), f"({min(times):.2f} to {max(times):.2f})"
            print(f"{key:<16} {name:<6} {median:7.2f} {spread:<17} {baseline / median:5.1f}x")


if __name__ == "__main__":
    main()
