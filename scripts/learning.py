"""Reproduces the table of docs/learning.md. Run it again to go on after an interruption.

    scripts/setup box2d mujoco minatar pettingzoo popgym examples bench joblib
    .venv/bin/python scripts/learning.py [ALGO/ENV ...]

Each row is a sweep of the preset as shipped. A run's score is that of its closing test, which plays
the best checkpoint. The last checkpoint then plays the same episodes.
"""

import argparse
import os
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from results import kept, print_header, print_row

import rlrun
from rlrun.analysis.statistics import estimate_iqm
from rlrun.analysis.tables import estimate_cells
from rlrun.runs.directory import RunDirectory
from rlrun.runs.sweep import SweepDirectory

RLRUN = [sys.executable, "-m", "rlrun"]
COLUMNS = ["Env", "Algorithm", "Steps", "Seeds", "Best (95% interval)", "Worst seed", "Last"]
COLUMNS += ["Seconds", "Published (steps)", "Goal"]

WORST_SEEDS_SHARE = 0.7  # of a positive goal, which every seed must reach


class Row(NamedTuple):
    algo: str
    env: str
    published: str  # with its steps
    goal: float  # for the interquartile mean
    seeds: int = 10  # 3 will do where a run takes over two minutes
    settings: tuple[str, ...] = ()  # in place of `env`, where an id would not pick the preset
    metric: str = "mean_reward"


class Scores(NamedTuple):
    """Of a run's two checkpoints."""

    best: float
    last: float


_PARKING = "env=highway_env:parking-v0", "preset=sac/parking"
_SPREAD = ("env=mpe2.simple_spread_v4:parallel_env",)
_TALK = ("env=mpe2.simple_speaker_listener_v4:parallel_env",)
_SLOW_HOPPER = "env=Hopper-v5", "preset=ppo/slow_hopper"
_SLOW_CHEETAH = "env=HalfCheetah-v5", "preset=sac/slow_cheetah"
_BITS = (
    "env=stable_baselines3.common.envs:BitFlippingEnv",
    "env.kwargs.n_bits=15",
    "preset=dqn/bit_flipping",
)

ROWS = [
    Row("dqn", "CartPole-v1", "500 (50k)", 500),
    Row("ppo", "CartPole-v1", "500 (100k)", 500),
    Row("a2c", "CartPole-v1", "500 (500k)", 500),
    Row("pg", "CartPole-v1", "none", 475),
    Row("dqn", "Acrobot-v1", "-77 (100k)", -77),
    Row("ppo", "Acrobot-v1", "-74 (1M)", -74),
    Row("a2c", "Acrobot-v1", "-83 (500k)", -83),
    Row("dqn", "MountainCar-v0", "-101 (120k)", -101),
    Row("ppo", "MountainCar-v0", "-110 (1M)", -110),
    Row("sac", "MountainCarContinuous-v0", "94.7 (50k)", 94.7),
    Row("td3", "MountainCarContinuous-v0", "93.5 (300k)", 93.5),
    Row("sac", "Pendulum-v1", "-157 (20k)", -157),
    Row("td3", "Pendulum-v1", "-152 (20k)", -152),
    Row("ppo", "Pendulum-v1", "-172 (100k)", -172),
    Row("ppo", "LunarLander-v3", "242 (1M)", 242),
    Row("dqn", "LunarLander-v3", "154 (100k)", 154),
    Row("sac", "LunarLanderContinuous-v3", "260 (500k)", 260),
    Row("maskable_ppo", "Taxi-v4", "optimum 7.93", 7.4),
    Row("dqn", "Taxi-v4", "optimum 7.93", 7.4),
    Row("ppo", "Hopper-v5", "2,410 (1M)", 2410, seeds=3),
    Row("ppo", "HalfCheetah-v5", "5,819 (1M)", 5819, seeds=3),
    Row("recurrent_ppo", "CartPoleNoVel-v1", "500 (100k)", 500),
    Row("recurrent_ppo", "PendulumNoVel-v1", "-218 (100k)", -218),
    Row("recurrent_ppo", "popgym-RepeatPreviousEasy-v0", "optimum 1", 0.9),
    Row("qr_dqn", "Acrobot-v1", "-73 (100k)", -73),
    Row("qr_dqn", "MountainCar-v0", "-111 (120k)", -111),
    Row("pqn", "CartPole-v1", "495 (500k)", 495),
    Row("pqn", "Acrobot-v1", "-96 (500k)", -90),
    Row("pqn", "MinAtar/Breakout-v1", "DQN: about 10 (5M)", 10, seeds=3),
    Row("tqc", "Pendulum-v1", "-151 (20k)", -151),
    Row("crossq", "Pendulum-v1", "none", -160),
    Row("ddpg", "Pendulum-v1", "none", -160),
    Row("sac", "CartPole-v1", "none", 475),
    Row("sac", "parking-v0", "-6.8 (100k)", -6.8, seeds=3, settings=_PARKING),
    Row("dqn", "BitFlippingEnv", "none", 0.9, settings=_BITS, metric="success_rate"),
    Row("ppo", "simple_spread", "MAPPO: -18.1 (6M)", -18.1, seeds=3, settings=_SPREAD),
    Row("ppo", "speaker_listener", "none", -15, settings=_TALK),
    Row("ppo", "slow_hopper", "1,713 (10M)", 1500, seeds=3, settings=_SLOW_HOPPER),
    Row("sac", "slow_cheetah", "2,834 (1M)", 2700, settings=_SLOW_CHEETAH),
]


def train(row: Row, root: Path, settings: list[str], workers: int) -> list[Path]:
    path = root / ".sweeps/sweep_1"
    task = row.settings or [f"env={row.env}"]
    command = ["-m", f"algo={row.algo}", *task, f"seed=range({row.seeds})"]
    command = ["resume", path] if SweepDirectory.at(path) else [*command, f"root={root}", *settings]
    launcher = ["hydra/launcher=joblib", f"hydra.launcher.n_jobs={workers}"] if workers > 1 else []
    done = subprocess.run([*RLRUN, *command, *launcher], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{row.algo} on {row.env} did not finish:\n{done.stderr}")
    return [root / str(job.run) for job in SweepDirectory(path).jobs()]


def score(run: Path, metric: str = "mean_reward") -> Scores:
    test = RunDirectory(run).read_manifest()["test"]
    last = kept(
        run / "last_checkpoint.json",
        lambda: rlrun.evaluate(run, episodes=test["episodes"], checkpoint="last").summary(),
    )
    return Scores(test[metric], last[metric])


def cells(row: Row, runs: list[Path], scores: list[Scores]) -> list[str]:
    manifests = [RunDirectory(run).read_manifest() for run in runs]
    best, last = np.array(scores).T
    iqm = estimate_iqm(best)
    digits = 0 if abs(row.goal) > 400 else 1 + (0 < row.goal < 10)
    value, interval = estimate_cells(iqm, f",.{digits}f")
    is_met = (
        iqm.value >= row.goal
        and (row.goal < 0 or best.min() >= WORST_SEEDS_SHARE * row.goal)
        and all(each["test"].get("feasible", True) for each in manifests)
    )
    return [
        row.env,
        f"`{row.algo}`",
        f"{manifests[0]['total_steps']:,}",
        str(len(runs)),
        value if iqm.low is None else f"{value} ({interval})",
        f"{best.min():,.{digits}f}",
        f"{estimate_iqm(last).value:,.{digits}f}",
        f"{statistics.median(each['wall_seconds'] for each in manifests):.0f}",
        row.published,
        f"{row.goal:,}" if is_met else f"{row.goal:,}: **missed**",
    ]


def main() -> None:
    known = {f"{row.algo}/{row.env}": row for row in ROWS}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ALGO/ENV", help="default: all")
    parser.add_argument("--backend", choices=["auto", "torch"], default="auto")
    parser.add_argument(
        "--root", type=Path, default=Path("runs/learning"), help="delete it to start anew"
    )
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if unknown := set(options.rows) - set(known):
        parser.error(f"unknown row {unknown.pop()}; choose from {', '.join(known)}")

    print_header(COLUMNS)
    for row in (known[name] for name in options.rows or known):
        root = options.root / options.backend / f"{row.algo}_{row.env}"
        runs = train(row, root, [f"backend={options.backend}"], options.workers)
        with ProcessPoolExecutor(options.workers) as pool:
            scores = list(pool.map(score, runs, [row.metric] * len(runs)))
        print_row(cells(row, runs, scores))


if __name__ == "__main__":
    main()
