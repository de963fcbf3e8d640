"""LinUCB and LinTS on scikit-learn's digits through `env=table`, timed beside MABWiser.

    scripts/setup bench && .venv/bin/python scripts/benchmark_bandits.py

docs/performance.md has the method and the current figures.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ |= {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from sklearn.datasets import load_digits

ROUNDS, LAST = 5000, 1000
PIXELS, DIGITS = load_digits(return_X_y=True)


def play_rlrun(algo: str, seed: int) -> tuple[float, float]:
    """The mean reward of the last rounds, and rounds a second."""
    with tempfile.TemporaryDirectory() as folder:
        header = ",".join([*(f"pixel{index}" for index in range(64)), "digit"])
        table = np.column_stack([PIXELS / 16, DIGITS])
        np.savetxt(Path(folder, "digits.csv"), table, "%g", ",", header=header, comments="")
        settings = (
            f"algo={algo} env=table env.kwargs.path=digits.csv env.kwargs.label=digit "
            f"total_steps={ROUNDS} seed={seed} callbacks.eval=null name=run"
        )
        command = [sys.executable, "-m", "rlrun", *settings.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        run = Path(folder, "runs/run_1")
        rewards = np.loadtxt(run / "monitor.csv", delimiter=",", skiprows=2, usecols=0)
        seconds = json.loads((run / "run.json").read_text())["train_seconds"]
    return rewards[-LAST:].mean(), ROUNDS / seconds


def play_mabwiser(algo: str, seed: int) -> tuple[float, float]:
    policy = (
        LearningPolicy.LinUCB(alpha=1.0) if algo == "linucb" else LearningPolicy.LinTS(alpha=0.1)
    )
    bandit, rewards = MAB(list(range(10)), policy, seed=seed), []
    bandit.fit([0], [0], np.zeros((1, 64)))
    began = time.perf_counter()
    for row in np.random.default_rng(seed).integers(len(DIGITS), size=ROUNDS):
        context = PIXELS[row : row + 1] / 16
        arm = bandit.predict(context)
        rewards.append(int(arm == DIGITS[row]))
        bandit.partial_fit([arm], rewards[-1:], context)
    return statistics.fmean(rewards[-LAST:]), ROUNDS / (time.perf_counter() - began)


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for algo in ("linucb", "lints"):
        results = np.array(
            [(*play_rlrun(algo, seed), *play_mabwiser(algo, seed)) for seed in range(3)]
        )
        _, ours, their_reward, theirs = np.median(results, axis=0)
        print(
            f"{algo}: rewards {results[:, 0].round(3)} at {ours:,.0f} rounds a second; "
            f"MABWiser {their_reward:.3f} at {theirs:,.0f}: {ours / theirs:.1f}x"
        )
