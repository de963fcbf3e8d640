"""Sets `preset=general` against Stable-Baselines3's (SB3's) defaults, for docs/learning.md.

    scripts/setup box2d mujoco minatar
    .venv/bin/pip install "shimmy[dm-control]"
    .venv/bin/pip install --no-deps flappy-bird-gymnasium gymnasium-2048  # they pin an old pygame
    .venv/bin/python scripts/learning_general.py [ALGO ...]

None of these envs is among those of search_general.py. SB3's settings run in rlrun, once for the
same steps and once for the same processor time. An algorithm that SB3 lacks meets the nearest that
it has, and one that learns from recorded data meets its own plain defaults.
Run it again to go on after an interruption.
"""

import argparse
import json
import logging
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from search_general import recorded

import rlrun
from rlrun.analysis.statistics import estimate_iqm
from rlrun.sb3.zoo import translate
from rlrun.system.files import replace_text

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
}
DISCRETE = ("Flappy Bird", "Space Invaders", "FrozenLake 8x8", "2048")
BOX = ("Pusher", "Walker2d", "BipedalWalker", "Swing-up")
EITHER = ("Flappy Bird", "Space Invaders", "Pusher", "Walker2d")


class Suite(NamedTuple):
    rival: str | None  # SB3's algorithm
    steps: int  # those of the preset
    envs: tuple[str, ...]
    seeds: int = 10  # 3 will do where a run takes over two minutes


SUITES = {
    "ppo": Suite("ppo", 200_000, EITHER),
    "dqn": Suite("dqn", 100_000, DISCRETE),
    "sac": Suite("sac", 100_000, BOX, seeds=3),
    "td3": Suite("td3", 100_000, BOX, seeds=3),
    "ddpg": Suite("ddpg", 100_000, BOX, seeds=3),
    "a2c": Suite("a2c", 200_000, EITHER),
    "recurrent_ppo": Suite("ppo", 200_000, EITHER),
    "pg": Suite("a2c", 200_000, EITHER),
    "qr_dqn": Suite("dqn", 100_000, DISCRETE),
    "pqn": Suite("dqn", 200_000, DISCRETE),
    "tqc": Suite("sac", 100_000, BOX, seeds=3),
    "crossq": Suite("sac", 100_000, BOX, seeds=3),
    "bc": Suite(None, 20_000, EITHER),
    "iql": Suite(None, 30_000, EITHER),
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
    if not (kept := folder / "result.json").exists():
        watch = Stopwatch(limit)
        with config.set(root=folder, logger="csv").build(callbacks=[watch]) as trainer:
            score = trainer.learn()["test/mean_reward"]
        replace_text(kept, json.dumps([score, watch.seconds]))
    return Result(*json.loads(kept.read_text()))


def race(algo: str, env: str, root: Path, seed: int) -> list[Result]:
    """The preset, SB3's defaults for the same seconds, and SB3's defaults for the same steps."""
    logging.getLogger("rlrun").setLevel(logging.ERROR)
    rival, steps, *_ = SUITES[algo]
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

    for algo in options.algos or SUITES:
        cells = []
        with ProcessPoolExecutor(options.workers) as pool:
            seeds, envs = range(options.seeds or SUITES[algo].seeds), SUITES[algo].envs
            races = [pool.map(partial(race, algo, env, options.root), seeds) for env in envs]
            for results in races:
                ours, *others = np.array(list(results))[:, :, 0].T
                cells.append(" / ".join(cell(each, ours) for each in (ours, *others)))
        print(f"| `{algo}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
