"""What the sweep tests share."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.processes import IN_A_TERMINAL, ON_WINDOWS, terminate
from tests.support import RLRUN

SWEEP = Path("runs/.sweeps/sweep_1")
GATED = f"env={Path(__file__).with_name('gated_env.py')}:Gated"
SMALL = [
    "algo=a2c",
    "preset=none",
    "total_steps=200",
    "logger=csv",
    "callbacks.eval.episodes=2",
    "name=x",
]


def launcher(name):
    if ON_WINDOWS and name.startswith("submitit"):
        pytest.skip("Windows lacks the signals that submitit needs")
    if name != "basic":
        pytest.importorskip(f"hydra_plugins.hydra_{name.partition('_')[0]}_launcher")
    return [f"hydra/launcher={name}", *(["hydra.launcher.n_jobs=2"] if name == "joblib" else [])]


def jobs(sweep=SWEEP):
    return json.loads((sweep / "sweep.json").read_text())["jobs"]


def statuses():
    return [job["status"] for job in jobs()]


def waiting():
    """The process ids of the jobs that have reached the gate."""
    return [int(path.suffix[1:]) for path in Path().glob("waiting.*")]


def parent_of(pid):
    """A job's parent is its worker, and the worker's is the launcher's task."""
    return psutil.Process(pid).ppid()


@contextmanager
def sweeping(*arguments, **options):
    """A sweep in a process group of its own, as a shell would start it. Its gate is shut."""
    Path("shut").touch()
    with Path("out.txt").open("w") as out:
        command = [*RLRUN, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=out, stderr=out, **IN_A_TERMINAL, **options)
    try:
        yield process
    finally:
        Path("shut").unlink(missing_ok=True)
        process.poll() is None and terminate(process)
        process.wait(60)
