"""Times whole `rlrun -m` commands under joblib, on two cores.

scripts/setup bench joblib && .venv/bin/python scripts/benchmark_sweeps.py
"""

import subprocess
import sys
import tempfile
import time

from benchmark import measure
from workloads import WORKLOADS


def sweep_seconds(workload: str, seeds: int, workers: int) -> float:
    with tempfile.TemporaryDirectory() as root:
        settings = [*WORKLOADS[workload].rlrun_settings(), f"seed=range({seeds})", f"root={root}"]
        launcher = ["hydra/launcher=joblib", f"hydra.launcher.n_jobs={workers}"]
        began = time.perf_counter()
        command = [sys.executable, "-m", "rlrun", "-m", *settings, *launcher]
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - began


if __name__ == "__main__":
    measure("dqn-small", "fast", "total_steps=16")  # fills the kernel cache
    one, two = (sweep_seconds("dqn-wide", 4, workers) for workers in (1, 2))
    print(f"Four seeds of dqn-wide: one worker {one:.1f} s, two {two:.1f} s, {one / two:.2f}x")
    ten, sb3 = sweep_seconds("dqn-small", 10, 2), measure("dqn-small", "sb3")["process_seconds"]
    print(f"Ten seeds of dqn-small: {ten:.1f} s. One in Stable-Baselines3: {sb3:.1f} s")
