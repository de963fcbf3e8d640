"""Times SAC's MuJoCo presets against Stable-Baselines3 (SB3), for docs/learning.md.

    scripts/setup bench mujoco
    .venv/bin/python scripts/time_to_score.py [ENV ...]

The yardstick is the time that SB3, with its default settings, needs for the steps at which the
scores were published. That is worked out from a short run of SB3 before each timed run of rlrun,
since a full one takes hours. Both have one core, with the others idle. The seeds beyond the timed
ones give only scores, and run side by side. Run it again to go on after an interruption.
"""

import argparse
import io
import os
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from benchmark import use_cores
from learning import RLRUN, score
from peers import train_sb3
from results import kept, print_header, print_row
from workloads import WORKLOADS

TIMED_SEEDS = 3
COLUMNS = ["Env", "Steps", "Seeds", "Best (range)", "Last", "Seconds"]
COLUMNS += ["Published (steps)", "SB3's seconds, extrapolated", "Lead"]


class Row(NamedTuple):
    env: str
    steps: int
    seeds: int  # 3 will do where a run takes over two minutes
    published: dict[int, int]  # SAC's mean score after so many steps


# The published scores are means of ten seeds on the v4 envs, from SimbaV2 (Lee et al., 2025).
ROWS = [
    Row("HalfCheetah-v5", 320_000, 10, {100_000: 6156}),
    Row("HalfCheetah-v5", 600_000, 3, {300_000: 8593}),
    Row("Hopper-v5", 350_000, 10, {100_000: 1103, 300_000: 2160}),
    Row("Walker2d-v5", 225_000, 3, {100_000: 690, 300_000: 2470}),
]


def sb3_seconds_per_step(env: str, folder: Path) -> float:
    """Its first 100 steps have no update, so the time is divided among the others."""
    workload = replace(WORKLOADS["sac-cheetah"], env=env, steps=1100)
    with redirect_stdout(io.StringIO()):
        figures = train_sb3(workload, folder, device="cpu")
    return figures["train_seconds"] / figures["n_updates"]


def measure(row: Row, seed: int, folder: Path) -> dict[str, float]:
    figures = {}
    if seed < TIMED_SEEDS:
        figures["sb3_step_seconds"] = sb3_seconds_per_step(row.env, folder / "sb3")
    settings = f"algo=sac env={row.env} total_steps={row.steps} seed={seed}".split()
    began = time.perf_counter()
    subprocess.run([*RLRUN, *settings, f"root={folder}"], check=True, capture_output=True)
    figures["seconds"] = time.perf_counter() - began
    return figures | score(max(folder.glob("sac_*"), key=os.path.getmtime))._asdict()


def figures_of(row: Row, seed: int, root: Path) -> dict[str, float]:
    folder = root / f"{row.env}_{row.steps}" / str(seed)
    return kept(folder / "figures.json", lambda: measure(row, seed, folder))


def print_results(row: Row, results: list[dict[str, float]]) -> None:
    scores, timed = [each["best"] for each in results], results[:TIMED_SEEDS]
    seconds = median(each["seconds"] for each in timed)
    cells = [row.env, f"{row.steps:,}", str(row.seeds)]
    cells += [f"{fmean(scores):,.0f} ({min(scores):,.0f} to {max(scores):,.0f})"]
    cells += [f"{fmean(each['last'] for each in results):,.0f}", f"{seconds:.0f}"]
    for steps, published in row.published.items():
        sb3_seconds = steps * median(each["sb3_step_seconds"] for each in timed)
        lead = f"{sb3_seconds / seconds:.0f}x" if fmean(scores) >= published else "**not reached**"
        cells += [f"{published:,} ({steps // 1000}k)", f"{sb3_seconds:,.0f}", lead]
        print_row(cells)
        cells = [""] * 6


def main() -> None:
    known = list(dict.fromkeys(row.env for row in ROWS))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("envs", nargs="*", help=f"default: {', '.join(known)}")
    parser.add_argument("--root", type=Path, default=Path("runs/learning/time_to_score"))
    options = parser.parse_args()
    if unknown := set(options.envs) - set(known):
        parser.error(f"unknown env {unknown.pop()}; choose from {', '.join(known)}")
    os.environ |= {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
    n_cores = os.cpu_count() or 1

    print_header(COLUMNS)
    for row in (row for row in ROWS if row.env in (options.envs or known)):
        use_cores(1)
        results = [figures_of(row, seed, options.root) for seed in range(TIMED_SEEDS)]
        use_cores(n_cores)
        with ProcessPoolExecutor(n_cores) as pool:
            others = range(TIMED_SEEDS, row.seeds)
            jobs = [pool.submit(figures_of, row, seed, options.root) for seed in others]
            print_results(row, results + [job.result() for job in jobs])


if __name__ == "__main__":
    main()
