"""Times rlrun on the CPU and on a GPU, against Stable-Baselines3 (SB3) on the GPU.

    scripts/setup bench atari && .venv/bin/python scripts/benchmark_cuda.py [--repeats N]

Every run is a new process that may use all cores. Times are of the training loop.
"""

import argparse
import statistics

from benchmark import measure
from workloads import GPU_WORKLOADS

# Each is a contestant of benchmark.py, and settings to add.
COLUMNS = {
    "SB3, GPU": ["sb3-cuda"],
    "`device=cuda`": ["torch", "device=cuda", "threads=auto"],
    "`device=cpu`": ["torch", "backend=auto", "device=cpu", "threads=auto"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    measure("sac-256", "fast", "total_steps=128")  # fills the kernel cache
    print(f"| Workload | {' | '.join(COLUMNS)} |\n" + "|---" * (1 + len(COLUMNS)) + "|")
    for name in GPU_WORKLOADS:
        rounds = [[measure(name, *who) for who in COLUMNS.values()] for _ in range(repeats)]
        if len(updates := {run["n_updates"] for runs in rounds for run in runs}) > 1:
            raise SystemExit(f"{name} is not a fair race: the gradient steps differ: {updates}")
        seconds = [
            statistics.median(run["train_seconds"] for run in runs)
            for runs in zip(*rounds, strict=True)
        ]
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in seconds)} |", flush=True)


if __name__ == "__main__":
    main()
