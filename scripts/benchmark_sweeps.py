"""Times whole `rlrun -m` commands, one job at a time and under joblib on two cores.

scripts/setup bench joblib && .venv/bin/python scripts/benchmark_sweeps.py
"""

import subprocess
import sys
import tempfile
import time

from benchmark import measure
from workloads import WORKLOADS


def sweep_seconds(workload: str, seeds: int, *more: str) -> float:
    with tempfile.TemporaryDirectory() as root:
        settings = [*WORKLOADS[workload].rlrun_settings(), f"seed=range({seeds})", f"root={root}"]
        began = time.perf_counter()
        command = [sys.executable, "-m", "rlrun", "-m", *settings, *more]
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - began


def joblib(workers: int) -> list[str]:
    return ["hydra/launcher=joblib", f"hydra.launcher.n_jobs={workers}"]


if __name__ == "__main__":
    measure("dqn-small", "fast", "total_steps=16")  # fills the kernel cache
    tiny = sweep_seconds("dqn-small", 100, "total_steps=16")
    print(f"100 jobs of 16 steps, one at a time: {tiny / 100:.2f} s for each", flush=True)
    one, two = (sweep_seconds("dqn-wide", 4, *joblib(workers)) for workers in (1, 2))
    print(f"Four seeds of dqn-wide: one worker {one:.1f} s, two {two:.1f} s, {one / two:.2f}x")
    ten = sweep_seconds("dqn-small", 10, *joblib(2))
    sb3 = measure("dqn-small", "sb3")["process_seconds"]
    print(f"Ten seeds of dqn-small: {ten:.1f} s. One in Stable-Baselines3: {sb3:.1f} s")
