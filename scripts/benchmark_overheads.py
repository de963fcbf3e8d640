"""Times what a user waits for beside training: benchmark_overheads.py [PART ...]

`start` is an empty run, `evaluation` its share of a default run, `sandbox` the cost of being the
user's own code, and `self-play` a step of connect four. Each figure is a median over pairs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from workloads import WORKLOADS


def seconds_of(*arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def train(*settings):
    with tempfile.TemporaryDirectory() as root:
        whole = seconds_of("-m", "rlrun", *settings, f"root={root}")
        return json.loads(next(Path(root).glob("*/run.json")).read_text()) | {"whole": whole}


def report(what, pairs, unit="s"):
    ours, theirs = map(median, zip(*pairs, strict=True))
    ratio = median(a / b for a, b in pairs)
    print(f"{what}: {ours:.3g} {unit} over {theirs:.3g} {unit}, {ratio:.2f}x", flush=True)


def start(repeats):
    imports = "-c", "import gymnasium, hydra, numba, rich.console"
    train("total_steps=1")  # fills the kernel cache
    pairs = [(train("total_steps=1")["whole"], seconds_of(*imports)) for _ in range(3 * repeats)]
    report("An empty run, over the imports", pairs)


def evaluation(repeats):
    for env in ("HalfCheetah-v5", "Ant-v5", "LunarLander-v3"):
        runs = [
            train("algo=ppo", "preset=general", f"env={env}", f"seed={n}") for n in range(repeats)
        ]
        pairs = [(run["wall_seconds"] - run["train_seconds"], run["whole"]) for run in runs]
        report(f"Evaluation and the closing test on {env}, over the command", pairs)


def sandbox(repeats):
    both = [WORKLOADS[name].rlrun_settings() for name in ("ppo-own", "ppo-python")]
    pairs = [[train(*each)["train_seconds"] for each in both] for _ in range(repeats)]
    report("PPO on your own CartPoles, over Gymnasium's", pairs)


def two_moves(count=10_000):
    """The microseconds of `last` and `step` for both sides, with their share of the resets."""
    from pettingzoo.classic.connect_four_v3 import env

    game, rng, moves, choosing = env(), np.random.default_rng(0), 0, 0.0
    began = time.perf_counter()
    while moves < count:
        game.reset()
        for _ in game.agent_iter():
            seen, _, terminated, truncated, _ = game.last()
            paused, action = time.perf_counter(), None
            if not (terminated or truncated):
                legal = np.flatnonzero(seen["action_mask"])
                action, moves = int(legal[int(rng.random() * len(legal))]), moves + 1
            choosing += time.perf_counter() - paused
            game.step(action)
    return 2e6 * (time.perf_counter() - began - choosing) / moves


def self_play(repeats):
    """The rollout is longer than the run, so nothing is learned."""
    settings = "algo=ppo env=pettingzoo.classic.connect_four_v3:env preset=ppo/connect_four"
    settings += " callbacks=none total_steps=40000 algo.n_steps=2000"
    pairs = [
        (train(*settings.split())["train_seconds"] / 0.04, two_moves()) for _ in range(repeats)
    ]
    report("A step of self-play, over the game's two moves", pairs, "us")


def main():
    parts = {"start": start, "evaluation": evaluation, "sandbox": sandbox, "self-play": self_play}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*parts], metavar="PART")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.repeats)


if __name__ == "__main__":
    main()
