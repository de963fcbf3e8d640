"""Kills runs at random instants, or has their env or a callback raise, and resumes them.

    scripts/setup dev && .venv/bin/python scripts/kill_test.py [--kills 260] [--raises 72]

A run is lost if a resume fails, if an exception leaves a step unsaved, or if its best score falls.
It is wrong if it claims `exact: true` while its weights, buffer or any log differs from a run that
was left alone. After kills, only the envs in UNRESTORABLE may end without that claim.
"""

import argparse
import json
import math
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from rlrun.runs.checkpoint import read_checkpoint
from tests.support import RLRUN, WITH_TESTS, assert_same_run, manifest, records, untidy
from tests.tripwire import SNARE, TRIPWIRE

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
RAISING = list(CASES)
A2C = "algo=a2c algo.hidden=[16] total_steps=2500"
CASES += [
    f"{A2C} {untidy('Global', source='numpy', seeds=True)} n_envs=3",
    f"{A2C} {untidy('Global', source='python')} n_envs=2 env.workers=2",
    f"{A2C} {untidy('Global', source='torch')} backend=torch",
    f"{A2C} {untidy('OwnGenerators')} n_envs=2",
    f"{A2C} {untidy('Remembers', where='containers')}",
    f"{A2C} {untidy('Remembers', where='module')} env.workers=1",
    f"{A2C} {untidy('Wanders')} n_envs=2",
    f"{A2C} {untidy('SharesASimulator', disconnects=True)} env.workers=1",
    f"{A2C} env=tests.untidy_envs:SavesItself-v0 env.wrappers=[tests.untidy_envs.Repeat]",
]
UNRESTORABLE = [
    f"{A2C} {untidy('Forks')}",
    f"{A2C} {untidy('Remembers', where='objects')}",
    f"{A2C} {untidy('Remembers', where='generator')}",
    f"{A2C} {untidy('Unrepeatable', source='entropy')}",
    f"{A2C} {untidy('Unrepeatable', source='file')}",
]
CASES += UNRESTORABLE


def run_and_kill(arguments: list[str], folder: str, delay: float | None, groups: list[int]) -> int:
    """The delay counts from when the process is about to touch the run's files. Its process group
    joins `groups`."""
    cue = "Backend:" if arguments[0] == "resume" else "Run directory:"
    errors = Path(folder, "errors.txt")  # not a pipe, which an env's orphans would hold open
    with errors.open("w") as file:
        options = {"cwd": folder, "env": WITH_TESTS, "stdout": subprocess.DEVNULL, "stderr": file}
        process = subprocess.Popen([*RLRUN, *arguments], process_group=0, **options)
    groups.append(process.pid)
    if delay is not None:
        while process.poll() is None and cue not in errors.read_text():
            time.sleep(0.01)
        time.sleep(delay)
        process.kill()
    process.wait()
    if process.returncode > 0 and "own bug" not in errors.read_text():
        print(errors.read_text(), file=sys.stderr)
    return process.returncode


@contextmanager
def ending_orphans() -> Iterator[list[int]]:
    """They stay alive through the resumes, as they would for a user."""
    groups: list[int] = []
    try:
        yield groups
    finally:
        for group in groups:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)


def try_case(index: int, kills: int) -> Counter[str]:
    rng, tally = random.Random(index), Counter(kills=0, runs=0, lost=0, wrong=0, inexact=0)
    settings = f"{COMMON} {CASES[index]}".split()
    with tempfile.TemporaryDirectory() as folder, ending_orphans() as groups:
        if run_and_kill([*settings, "name=calm"], folder, None, groups):
            sys.exit(f"The undisturbed run failed: {CASES[index]}")
        while tally["kills"] < kills:
            tally["runs"] += 1
            run, arguments = Path(folder, f"runs/hit_{tally['runs']}"), [*settings, "name=hit"]
            while True:
                delay = rng.uniform(0, 1) if tally["kills"] < kills else None
                if (code := run_and_kill(arguments, folder, delay, groups)) != -9:
                    break
                tally["kills"] += 1
                arguments = ["resume", str(run)]
            tally["lost"] += code != 0
            if code == 0 and CASES[index] in UNRESTORABLE and not manifest(run)["resumes"]:
                continue  # it ran through in one piece, and such an env never repeats a run
            if code == 0 and manifest(run)["exact"]:
                tally["wrong"] += differs(run, Path(folder, "runs/calm_1"))
            elif code == 0:
                tally["inexact"] += 1
                tally["unexpected"] += CASES[index] not in UNRESTORABLE
    label = CASES[index].removeprefix(f"{A2C} env=tests.untidy_envs:")
    print(f"{label[:45]:<46}{dict(tally)}", flush=True)
    return tally


def try_raising(index: int, raises: int) -> Counter[str]:
    """Each run meets two exceptions, the second of them soon after its resume."""
    rng, tally = random.Random(index), Counter(raises=0, runs=0, lost=0, wrong=0)
    settings = f"{COMMON} {RAISING[index]} {TRIPWIRE} {SNARE}".split()
    with tempfile.TemporaryDirectory() as folder, ending_orphans() as groups:
        if run_and_kill([*settings, "name=calm"], folder, None, groups):
            sys.exit(f"The undisturbed run failed: {RAISING[index]}")
        n_steps = manifest(Path(folder, "runs/calm_1"))["step"]
        while tally["raises"] < raises:
            tally["runs"] += 1
            run, arguments = Path(folder, f"runs/hit_{tally['runs']}"), [*settings, "name=hit"]
            step, scores = rng.randrange(40, n_steps // 4), []
            for _ in range(2):
                hook = rng.choice(["env", "step", "eval"])
                Path(folder, "tripwire.json").write_text(json.dumps([step, "raise", hook]))
                code = run_and_kill(arguments, folder, None, groups)
                saved = read_checkpoint(run / "checkpoints/last.safetensors", "step")["step"]
                tally["raises"] += code == 1
                tally["lost"] += code != 1 or saved != manifest(run)["step"]
                scores.append(best_score(run))
                step, arguments = step + rng.randrange(1, 100), ["resume", str(run)]
            tally["lost"] += run_and_kill(arguments, folder, None, groups) != 0
            tally["lost"] += not scores[0] <= scores[1] <= best_score(run)
            tally["wrong"] += manifest(run)["exact"] and differs(run, Path(folder, "runs/calm_1"))
    print(f"{RAISING[index][:45]:<46}{dict(tally)}", flush=True)
    return tally


def best_score(run: Path) -> float:
    best = run / "checkpoints/best.safetensors"
    return read_checkpoint(best, "mean_reward")["mean_reward"] if best.exists() else -math.inf


def shares(total: int, cases: list[str]) -> list[int]:
    return [len(share) for share in np.array_split(range(total), len(cases))]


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
    parser.add_argument("--kills", type=int, default=260)
    parser.add_argument("--raises", type=int, default=72)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    with ThreadPoolExecutor(options.jobs) as pool:
        killed = pool.map(try_case, range(len(CASES)), shares(options.kills, CASES))
        raised = pool.map(try_raising, range(len(RAISING)), shares(options.raises, RAISING))
        kills, raises = sum(killed, Counter()), sum(raised, Counter())
    print(
        "{kills} kills of {runs} runs: {lost} lost, {wrong} wrongly called exact, {inexact} "
        "inexact, of which {unexpected} should have been exact".format_map(kills)
    )
    print(
        "{raises} exceptions in {runs} runs: {lost} lost, {wrong} wrongly called exact".format_map(
            raises
        )
    )
    sys.exit(any(each[key] for each in (kills, raises) for key in ("lost", "wrong", "unexpected")))
