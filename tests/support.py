"""Helpers that many tests share."""

import csv
import functools
import importlib.util
import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rlrun.assemble.training import assemble
from rlrun.config.compose import Composer
from rlrun.config.overrides import normalize
from rlrun.config.resolve import resolve
from rlrun.core.state import split
from rlrun.experience.samplers.uniform import Batch
from rlrun.runs.checkpoint import read_checkpoint

REPOSITORY = Path(__file__).parents[1]
RLRUN = [sys.executable, "-m", "rlrun"]
WITH_TESTS = os.environ | {"PYTHONPATH": str(REPOSITORY)}  # for a process that needs their envs
A2C = "algo=a2c algo.hidden=[8] preset=none name=x logger=csv"  # small, on any env
BACKENDS = ["fast", "torch"]

_REPLAY = "algo.learning_starts=20 algo.batch_size=8 algo.buffer_size=150"

# Every algorithm on every backend that it has, set to learn within a few dozen steps.
_QUICK = {
    "dqn": f"{_REPLAY} algo.target_update_interval=7",
    "pg": "algo.n_steps=8 algo.baseline=true",
    "a2c": "algo.n_steps=8",
    "ppo": "algo.n_steps=16 algo.batch_size=15 algo.n_epochs=2",
    "sac": f"{_REPLAY} algo.train_freq=4",
    "td3": f"{_REPLAY} algo.train_freq=4 algo.noise_type=ornstein-uhlenbeck",
}
# These share most of their code with those above, so their torch cases are left to CI.
VARIANTS = {
    "qr_dqn": f"{_QUICK['dqn']} algo.n_quantiles=5 algo.replay=prioritized",
    "pqn": "n_envs=1 algo.n_steps=8 algo.batch_size=7 algo.n_epochs=2 algo.lr_schedule=constant",
    "discrete_sac": _QUICK["sac"],
    "tqc": f"{_QUICK['sac']} algo.n_quantiles=5 algo.replay=prioritized",
    "crossq": f"{_QUICK['sac']} algo.critic_hidden=[16] algo.renorm_warmup_steps=5",
    "ddpg": _QUICK["sac"],
}
QUICK = {
    f"{algo}-{backend}": f"algo={algo.removeprefix('discrete_')} backend={backend} {settings}"
    for algo, settings in (_QUICK | VARIANTS).items()
    for backend in BACKENDS
}
ON_POLICY = [case for case in QUICK if case.startswith(("pg", "a2c", "ppo"))]
CONTINUOUS_ONLY = [case for case in QUICK if re.match("sac|td3|tqc|crossq|ddpg", case)]
DISCRETE = [case for case in QUICK if case not in CONTINUOUS_ONLY]


def quick(case, env=None):
    """A case's settings, on a tiny env or else a classic one, with actions that it can take."""
    box = case in CONTINUOUS_ONLY
    if env is None:
        where = "env=Pendulum-v1 env.max_episode_steps=20" if box else "env=CartPole-v1"
    else:
        where = tiny(env) + (" env.kwargs.box=true" if box else "")
    return f"{QUICK[case]} algo.hidden=[16] {where}"


def in_ci(*values):
    return pytest.param(*values, marks=pytest.mark.ci)


def tiny(name):
    return f"env=tests.tiny_envs:{name}"


def untidy(name, **kwargs):
    given = "".join(f" env.kwargs.{key}={value}" for key, value in kwargs.items())
    return f"env=tests.untidy_envs:{name}{given}"


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"needs {module}")


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def configure(*settings, folders=()):
    return resolve(Composer(folders), normalize(" ".join(settings).split(), multirun=False))


@functools.cache
def algo_defaults(name):
    return configure(f"algo={name} preset=none").algo


def replay_batch(obs, action, reward, discount, next_obs, next_mask=None, weight=None):
    rows = np.arange(len(action))
    return Batch(obs, action, reward, discount, next_obs, next_mask, None, weight, rows, {})


def build(*settings):
    return assemble(configure("preset=none logger=csv", *settings))


def train(*settings):
    with closing(build(*settings)) as trainer:
        trainer.learn()
    return trainer


def write_examples(page):
    """Each code block of a page in docs/ whose first line is `# <file name>` becomes that file."""
    text = (REPOSITORY / "docs" / page).read_text()
    for code, name in re.findall(r"^```\w+\n(# (\S+)\n.*?)^```", text, re.DOTALL | re.MULTILINE):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(code)


def run_process(*arguments, **options):
    command = [*RLRUN, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def manifest(run_dir):
    return json.loads(Path(run_dir, "run.json").read_text())


def logged(run_dir, tag):
    with Path(run_dir, "progress.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row.get(tag)]
    return {int(row["time/total_timesteps"]): float(row[tag]) for row in rows}


def episodes(run_dir):
    lines = Path(run_dir, "monitor.csv").read_text().splitlines()[1:]
    return [(float(row["r"]), int(row["l"])) for row in csv.DictReader(lines)]


def learned(run_dir):
    """Every array of the last checkpoint that learning determines."""
    path = Path(run_dir, "checkpoints", "last.safetensors")
    return split(read_checkpoint(path, "policy", "learner", "buffer"))[1]


def records(run_dir):
    """Every log of a run, without its clock readings."""
    run, found = Path(run_dir), {"episodes": episodes(run_dir)}
    with (run / "progress.csv").open() as file:
        found["csv"] = [{k: v for k, v in row.items() if v} for row in csv.DictReader(file)]
    if (run / "progress.jsonl").exists():
        found["json"] = list(map(json.loads, (run / "progress.jsonl").read_text().splitlines()))
    for row in found["csv"] + found.get("json", []):
        row.pop("time/fps", None)
    if any(run.glob("events.*")):
        events = EventAccumulator(str(run), purge_orphaned_data=False).Reload()
        for tag in set(events.Tags()["scalars"]) - {"time/fps"}:
            found[tag] = [(event.step, event.value) for event in events.Scalars(tag)]
    if (run / "evaluations.npz").exists():
        found["evaluations"] = dict(np.load(run / "evaluations.npz"))
        found["best"] = read_checkpoint(run / "checkpoints/best.safetensors")
    stable = ("status", "step", "episodes", "n_updates", "best_mean_reward", "best_step")
    stable += ("test", "untested", "findings", "eval_baselines")
    return found | {key: manifest(run)[key] for key in stable}


def assert_same_run(first, second, return_rtol=0.0):
    ours, theirs = learned(first), learned(second)
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)
    np.testing.assert_allclose(episodes(first), episodes(second), rtol=return_rtol)


def applied(name):
    return f"env=tests.applied_envs:{name}"


def as_vector(name, mode="NextStep", kind="SyncVectorEnv"):
    """Copies of one of the applied envs, in a vector env."""
    return f"{applied('many')} env.vector=true env.kwargs={{of:{name},mode:{mode},kind:{kind}}}"


def files_of(folder):
    """The bytes of each file but the lock, to show that nothing has changed."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}
