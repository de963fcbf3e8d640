"""Kills runs with SIGKILL at random instants, resumes them, and compares them with runs left alone.

    scripts/setup dev && .venv/bin/python scripts/kill_test.py [--kills 200]

A run is lost if a resume fails, and different if its weights, buffer or any log differs.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support import RLRUN, assert_same_run, records

# Checkpoints are frequent so that many kills land in the middle of a save.
COMMON = (
    "preset=none logger=[csv,json,tensorboard] log_every=50 callbacks.checkpoint.every=70 "
    "callbacks.checkpoint.keep=2 callbacks.eval={every:170,episodes:2,max_steps:30}"
)
REPLAY = "algo={hidden:[32],batch_size:32,buffer_size:500,learning_starts:50}"
CASES = [
    f"algo=dqn backend=fast {REPLAY} total_steps=9000 n_envs=3 normalize.obs=true",
    f"algo=dqn backend=fast {REPLAY} total_steps=4000 env=Taxi-v4",
    f"algo=dqn backend=torch {REPLAY} total_steps=3000 algo.lr_schedule=linear",
    "algo=pg backend=torch algo.n_steps=50 total_steps=4000",
    "algo=a2c n_envs=2 total_steps=3000 normalize.reward=true",
    "algo=ppo env=Pendulum-v1 algo={n_steps:64,n_epochs:2} total_steps=6000 normalize.obs=true",
    "algo=maskable_ppo env=Taxi-v4 n_envs=2 env.workers=2 algo.n_steps=32 total_steps=2000",
    f"algo=sac env=Pendulum-v1 {REPLAY} total_steps=3000",
    f"algo=td3 env=Pendulum-v1 {REPLAY} total_steps=3000 algo.noise_type=ornstein-uhlenbeck",
    f"algo=sac backend=torch env=Pendulum-v1 {REPLAY} total_steps=500",
    "algo=linucb env=bandit-linear total_steps=6000",
    "algo=lints env=bandit-items total_steps=6000",
]


def run_and_kill(arguments: list[str], folder: str, delay: float | None) -> int:
    """The delay counts from when the process is about to touch the run's files."""
    cue = "Backend:" if arguments[0] == "resume" else "Run directory:"
    options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([*RLRUN, *arguments], text=True, **options) as process:
        if delay is not None and any(line.startswith(cue) for line in process.stderr):
            time.sleep(delay)
            process.kill()
        errors = process.stderr.read()
    if process.returncode > 0:
        print(errors, file=sys.stderr)
    return process.returncode


def try_case(index: int, kills: int) -> Counter[str]:
    rng, tally = random.Random(index), Counter(kills=0, runs=0, lost=0, different=0)
    settings = f"{COMMON} {CASES[index]}".split()
    with tempfile.TemporaryDirectory() as folder:
        if run_and_kill([*settings, "name=calm"], folder, None):
            sys.exit(f"The undisturbed run failed: {CASES[index]}")
        while tally["kills"] < kills:
            tally["runs"] += 1
            run, arguments = Path(folder, f"runs/hit_{tally['runs']}"), [*settings, "name=hit"]
            while True:
                delay = rng.uniform(0, 1) if tally["kills"] < kills else None
                if (code := run_and_kill(arguments, folder, delay)) != -9:
                    break
                tally["kills"] += 1
                arguments = ["resume", str(run)]
            tally["lost"] += code != 0
            tally["different"] += code == 0 and differs(run, Path(folder, "runs/calm_1"))
    print(f"{CASES[index][:45]:<46}{dict(tally)}", flush=True)
    return tally


def differs(run: Path, reference: Path) -> bool:
    try:
        assert_same_run(run, reference)
        np.testing.assert_equal(records(run), records(reference))
    except AssertionError as error:
        print(error, file=sys.stderr)
        return True
    return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    shares = [len(share) for share in np.array_split(range(options.kills), len(CASES))]
    with ThreadPoolExecutor(options.jobs) as pool:
        total = sum(pool.map(try_case, range(len(CASES)), shares), Counter())
    print("{kills} kills of {runs} runs: {lost} lost, {different} different".format_map(total))
    sys.exit(bool(total["lost"] or total["different"]))
