"""Sets `preset=general` against Stable-Baselines3's (SB3's) defaults, for docs/learning.md.

    scripts/setup box2d mujoco minatar
    .venv/bin/pip install "shimmy[dm-control]"
    .venv/bin/pip install --no-deps flappy-bird-gymnasium gymnasium-2048  # they pin an old pygame
    .venv/bin/python scripts/learning_general.py [ALGO ...]

No algorithm plays an env on which search_general.py tried it. SB3's settings run in rlrun, once for
the same steps and once for the same processor time. An algorithm that SB3 lacks meets the nearest
that it has, and one that learns from recorded data meets its own plain defaults.
Run it again to go on after an interruption.
"""

import argparse
import logging
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from results import kept, print_header, print_row
from search_general import recorded

import rlrun
from rlrun.analysis.statistics import estimate_iqm
from rlrun.sb3.zoo import translate

COLUMNS = ["Algorithm", "Rival", "Steps", "Seeds", "Env", "`general`"]
COLUMNS += ["Rival, in equal time", "Rival, in equal steps"]

ENVS: dict[str, dict[str, Any]] = {
    "Flappy Bird": {
        "id": "flappy_bird_gymnasium:FlappyBird-v0",
        "kwargs": {"use_lidar": False},
        "max_episode_steps": 2000,
    },
    "Space Invaders": {"id": "MinAtar/SpaceInvaders-v1"},
    "FrozenLake 8x8": {"id": "FrozenLake8x8-v1"},
    "2048": {
        "id": "gymnasium_2048:gymnasium_2048/TwentyFortyEight-v0",
        "max_episode_steps": 1000,  # an illegal move changes nothing, and ends nothing
    },
    "Pusher": {"id": "Pusher-v5"},
    "Walker2d": {"id": "Walker2d-v5"},
    "BipedalWalker": {"id": "BipedalWalker-v3"},
    "Swing-up": {"id": "shimmy:dm_control/cartpole-swingup-v0"},
    "Ant": {"id": "Ant-v5"},
    "Finger spin": {"id": "shimmy:dm_control/finger-spin-v0"},
}
DISCRETE = ("Flappy Bird", "Space Invaders", "FrozenLake 8x8", "2048")
BOX = ("Pusher", "Walker2d", "BipedalWalker", "Swing-up")
EITHER = ("Flappy Bird", "Space Invaders", "Pusher", "Walker2d")


class Suite(NamedTuple):
    rival: str | None  # SB3's algorithm
    envs: tuple[str, ...]
    seeds: int = 10  # 3 will do where a run takes over two minutes


SUITES = {
    "ppo": Suite("ppo", EITHER),
    "dqn": Suite("dqn", DISCRETE),
    "sac": Suite("sac", BOX, seeds=3),
    "td3": Suite("td3", BOX, seeds=3),
    "ddpg": Suite("ddpg", BOX, seeds=3),
    "a2c": Suite("a2c", EITHER),
    "recurrent_ppo": Suite("ppo", EITHER),
    "pg": Suite("a2c", EITHER),
    "qr_dqn": Suite("dqn", DISCRETE),
    "pqn": Suite("dqn", DISCRETE),
    "tqc": Suite("sac", BOX, seeds=3),
    "crossq": Suite("sac", ("Ant", "Walker2d", "BipedalWalker", "Finger spin"), seeds=3),
    "bc": Suite(None, EITHER),
    "iql": Suite(None, EITHER),
}


class Result(NamedTuple):
    score: float  # of the closing test
    seconds: float  # of training, with its evaluations


class Stopwatch(rlrun.Callback):
    """The processor's seconds from the first step to the last evaluation. It stops the run at a
    `limit`. Unlike the clock's seconds, these do not grow with other work on the machine."""

    every_seconds = 0.05

    def __init__(self, limit: float) -> None:
        self.limit = limit

    def on_start(self, run: Any) -> None:
        self.began = time.process_time()

    def on_step(self, run: Any) -> None:
        if time.process_time() - self.began >= self.limit:
            run.stop("used as much time as the preset")

    def before_eval(self, run: Any) -> None:
        self.seconds = time.process_time() - self.began


def train(config: rlrun.Config, folder: Path, limit: float = np.inf) -> Result:
    """Only the result is kept, since the runs' replay buffers would fill tens of gigabytes."""

    def measure() -> Result:
        watch = Stopwatch(limit)
        with (
            tempfile.TemporaryDirectory() as root,
            config.set(root=root, logger="csv").build(callbacks=[watch]) as trainer,
        ):
            return Result(trainer.learn()["test/mean_reward"], watch.seconds)

    return Result(*kept(folder / "result.json", measure))


def steps_of_preset(algo: str) -> int:
    config = rlrun.Config(algo).set(preset="general", env=ENVS[SUITES[algo].envs[0]])
    return config.to_dict()["total_steps"]


def race(algo: str, env: str, steps: int, root: Path, seed: int) -> list[Result]:
    """The preset, SB3's defaults for the same seconds, and SB3's defaults for the same steps."""
    logging.getLogger("rlrun").setLevel(logging.ERROR)
    rival = SUITES[algo].rival
    shared = {"env": ENVS[env] | {"workers": 0}, "seed": seed, "total_steps": steps, "threads": 1}
    folder = root / env / str(seed)
    if rival:  # a section of the Zoo that says nothing gets all of SB3's defaults
        theirs = rlrun.Config(rival).set(**translate({"n_timesteps": steps}, rival).values)
    else:
        shared["data"] = recorded(shared["env"], seed, folder / "teacher")
        theirs = rlrun.Config(algo).set(preset="none")
    ours = train(rlrun.Config(algo).set(preset="general", **shared), folder / algo)
    theirs = theirs.set(**shared).set(callbacks={"eval": {"test_steps": 10_000}})
    in_time = theirs.set(total_steps=20 * steps, schedule_steps=steps)
    return [
        ours,
        train(in_time, folder / f"in_the_time_of_{algo}", limit=ours.seconds),
        train(theirs, folder / f"plain_{rival or algo}_{steps}"),
    ]


def cell(scores: np.ndarray, ours: np.ndarray) -> str:
    """The interquartile mean, in bold if SB3's is not below the preset's."""
    iqm = estimate_iqm(scores).value
    text = f"{iqm:,.{0 if abs(iqm) >= 100 else 1 if abs(iqm) >= 1 else 2}f}"
    return f"**{text}**" if scores is not ours and iqm >= estimate_iqm(ours).value else text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("algos", nargs="*", help=f"default: {', '.join(SUITES)}")
    parser.add_argument("--seeds", type=int, help="default: 10, or 3 where a run is long")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--root", type=Path, default=Path("runs/learning/general"))
    options = parser.parse_args()

    print_header(COLUMNS)
    for algo in options.algos or SUITES:
        rival, envs, n_seeds = SUITES[algo]
        steps, seeds = steps_of_preset(algo), range(options.seeds or n_seeds)
        first_cells = [
            f"`{algo}`",
            rival.upper() if rival else "`preset=none`",
            f"{steps:,}",
            str(len(seeds)),
        ]
        with ProcessPoolExecutor(options.workers) as pool:
            races = [pool.map(partial(race, algo, env, steps, options.root), seeds) for env in envs]
            for env, results in zip(envs, races, strict=True):
                ours, *others = np.array(list(results))[:, :, 0].T
                print_row([*first_cells, env, *(cell(each, ours) for each in (ours, *others))])
                first_cells = [""] * len(first_cells)


if __name__ == "__main__":
    main()
