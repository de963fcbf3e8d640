"""Times SAC's MuJoCo presets against Stable-Baselines3 (SB3), for docs/learning.md.

    scripts/setup bench mujoco
    .venv/bin/python scripts/time_to_score.py [ENV ...]

The yardstick is the time that SB3, with its default settings, needs for the steps at which the
scores were published. That is worked out from a short run of SB3 before each run of rlrun, since a
full one takes hours. Both have one core. Run it again to go on after an interruption.
"""

import argparse
import json
import os
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

from benchmark import use_cores
from learning import RLRUN, score
from peers import train_sb3
from workloads import WORKLOADS

# SAC's mean return over ten seeds after so many steps, on the v4 envs, from the results that
# accompany SimbaV2 (Lee et al., 2025).
PUBLISHED = {
    "HalfCheetah-v5": {100_000: 6156, 300_000: 8593},
    "Hopper-v5": {100_000: 1103, 300_000: 2160},
    "Walker2d-v5": {100_000: 690, 300_000: 2470},
}
SEEDS = range(3)


def sb3_seconds_per_step(env: str, folder: Path) -> float:
    """Its first 100 steps have no update, so the time is divided among the others."""
    seconds, updates = train_sb3(replace(WORKLOADS["sac-cheetah"], env=env, steps=1100), folder)
    return seconds / updates


def measure(env: str, seed: int, root: Path) -> dict[str, float]:
    folder = root / env / str(seed)
    if (kept := folder / "figures.json").exists():
        return json.loads(kept.read_text())
    figures = {"sb3_step_seconds": sb3_seconds_per_step(env, folder / "sb3")}
    command = [*RLRUN, "algo=sac", f"env={env}", f"seed={seed}", f"root={folder}"]
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    figures["seconds"] = time.perf_counter() - began
    run = max(folder.glob("sac_*"), key=os.path.getmtime)
    figures["steps"] = json.loads((run / "run.json").read_text())["total_steps"]
    figures["score"] = score(run, "mean_reward")
    kept.write_text(json.dumps(figures))
    return figures


def cells(env: str, results: list[dict[str, float]]) -> list[str]:
    scores = [each["score"] for each in results]
    row = [env, f"{results[0]['steps']:,}"]
    row += [f"{fmean(scores):,.0f} ({min(scores):,.0f} to {max(scores):,.0f})"]
    seconds = median(each["seconds"] for each in results)
    row += [f"{seconds:.0f}"]
    for steps, published in PUBLISHED[env].items():
        sb3_seconds = steps * median(each["sb3_step_seconds"] for each in results)
        lead = f"{sb3_seconds / seconds:.0f}x" if fmean(scores) >= published else "**not reached**"
        row += [f"{published:,}", f"{sb3_seconds:,.0f} ({lead})"]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("envs", nargs="*", help=f"default: {', '.join(PUBLISHED)}")
    parser.add_argument("--root", type=Path, default=Path("runs/learning/time_to_score"))
    options = parser.parse_args()
    if unknown := set(options.envs) - set(PUBLISHED):
        parser.error(f"unknown env {unknown.pop()}; choose from {', '.join(PUBLISHED)}")
    os.environ |= {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
    use_cores(1)

    envs = options.envs or PUBLISHED
    results = {env: [measure(env, seed, options.root) for seed in SEEDS] for env in envs}
    columns = ["Env", "Steps", "Score (range)", "Seconds"]
    columns += ["Published at 100k", "SB3's seconds", "Published at 300k", "SB3's seconds"]
    print(f"| {' | '.join(columns)} |")
    print("|---" * len(columns) + "|")
    for env in envs:
        print(f"| {' | '.join(cells(env, results[env]))} |")


if __name__ == "__main__":
    main()
