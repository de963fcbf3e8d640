"""Measures what pruning saves, and what it costs. It needs `scripts/setup optuna`.

Each search has 40 trials of PPO on Acrobot, on one seed, and tests its winner on ten others.
Run it again to go on after an interruption.
"""

import argparse
import resource
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import fmean

from results import kept

from rlrun.runs.sweep import SweepDirectory

SEARCH = [
    *("-m", "hydra/sweeper=optuna", "algo=ppo", "env=Acrobot-v1", "logger=csv"),
    *("total_steps=200000", "callbacks.eval={every:25000,episodes:10}"),
    "hydra.sweeper.n_trials=40",
]


def measure(pruner: str, seed: int, root: Path) -> dict[str, float]:
    rlrun, sweep = [sys.executable, "-m", "rlrun"], SweepDirectory(root / ".sweeps/sweep_1")
    own = [f"hydra.sweeper.pruner={pruner}", f"hydra.sweeper.sampler.seed={seed}", f"root={root}"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*rlrun, *SEARCH, *own], check=True, capture_output=True)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    test = ["resume", str(sweep.path), "hydra.sweeper.test_seeds=range(100,110)"]
    subprocess.run([*rlrun, *test], check=True, capture_output=True)
    jobs = sweep.jobs()
    steps = (sweep.run_of(job).read_manifest()["step"] for job in jobs if job.trial is not None)
    return {
        "CPU seconds": seconds,
        "million steps": sum(steps) / 1e6,
        "winner": fmean(job.score for job in jobs if job.tests and job.tests != "start"),
        "start": fmean(job.score for job in jobs if job.tests == "start"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pruners", nargs="*", default=["null", "median"])
    parser.add_argument("--root", type=Path, default=Path("runs/pruning"))
    options = parser.parse_args()
    results: dict[str, list[dict[str, float]]] = {pruner: [] for pruner in options.pruners}
    for seed in range(5):  # the pruners take turns, so that a drift in speed meets them alike
        for pruner, found in results.items():
            root = options.root / f"{pruner}_{seed}"
            found.append(kept(root / "figures.json", partial(measure, pruner, seed, root)))
    for pruner, found in results.items():
        for name in found[0]:
            values = [each[name] for each in found]
            print(f"{pruner}, {name}: {fmean(values):.1f} ({min(values):.1f} to {max(values):.1f})")


if __name__ == "__main__":
    main()
