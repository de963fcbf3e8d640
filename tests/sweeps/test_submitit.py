"""Preemption, lost jobs and Ctrl-C under submitit, with stand-ins for Slurm's commands."""

import os
import signal
from pathlib import Path

import pytest

from tests.processes import windows_lacks
from tests.support import manifest, wait_for
from tests.sweeps import fake_slurm
from tests.sweeps.common import (
    GATED,
    SMALL,
    SWEEP,
    launcher,
    parent_of,
    statuses,
    sweeping,
    waiting,
)

pytestmark = [pytest.mark.ci, windows_lacks("Slurm")]


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Returns a function that gives the state of each job in the queue."""
    (folder := tmp_path / "slurm").mkdir()
    fake_slurm.install(folder)
    monkeypatch.setenv("FAKE_SLURM", str(folder))
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return lambda: [file.read_text() for file in sorted(folder.glob("job-*"))]


def task_and_job():
    wait_for(waiting)
    (job,) = waiting()
    return parent_of(parent_of(job)), job


@pytest.mark.parametrize(
    ("name", "seeds", "victims"),
    [
        ("submitit_slurm", "0,1", slice(2)),
        ("submitit_local", "0", slice(1)),
        ("submitit_local", "0", slice(1, 2)),
    ],
)
def test_a_preempted_job_saves_and_is_resumed_on_requeue(slurm, name, seeds, victims):
    with sweeping("-m", GATED, *SMALL, f"seed={seeds}", *launcher(name)) as sweep:
        for process in task_and_job()[victims]:
            os.kill(process, signal.SIGTERM)
        wait_for(lambda: len(waiting()) == 2)
        Path("shut").unlink()
        assert sweep.wait(90) == 0
    (resumed,) = manifest("runs/x_1")["resumes"]
    assert resumed["step"] >= 100 and set(statuses()) == {"finished"}


def test_at_the_time_limit_a_job_saves_before_it_is_requeued(slurm):
    with sweeping("-m", GATED, *SMALL, "seed=0,1", *launcher("submitit_slurm")) as sweep:
        os.kill(task_and_job()[0], signal.SIGUSR2)
        wait_for(lambda: len(waiting()) == 2)
        Path("shut").unlink()
        assert sweep.wait(90) == 0
    assert "x_1/checkpoints/last" in Path("slurm/saved").read_text()


def test_a_long_sweep_is_submitted_in_arrays_that_slurm_takes(monkeypatch):
    submitit = pytest.importorskip("submitit")
    from rlrun.sweeps.submitit_queue import _submit

    sizes = []
    monkeypatch.setattr(
        submitit.AutoExecutor, "map_array", lambda _, __, jobs: sizes.append(len(jobs)) or jobs
    )
    jobs = list(range(2500))
    assert _submit(lambda: submitit.AutoExecutor.map_array(None, print, jobs)) == jobs
    assert sizes == [1000, 1000, 500]


@pytest.mark.parametrize("state", ["NODE_FAIL", "PREEMPTED", "UNKNOWN"])
def test_one_lost_job_does_not_end_the_sweep(cli, slurm, monkeypatch, state):
    monkeypatch.setenv("FAKE_SLURM_LOST", state)
    with sweeping("-m", GATED, *SMALL, "seed=0,1", *launcher("submitit_slurm")) as sweep:
        for process in task_and_job():
            os.kill(process, signal.SIGKILL)
        Path("shut").unlink()
        assert sweep.wait(120) == 1
    assert statuses() == ["interrupted", "finished"] and "lost" in Path("out.txt").read_text()
    assert cli("resume", SWEEP, "hydra/launcher=basic")[0] == 0


def test_ctrl_c_cancels_the_queue(slurm):
    with sweeping("-m", GATED, *SMALL, "seed=0,1,2", *launcher("submitit_slurm")) as sweep:
        wait_for(waiting)
        os.killpg(sweep.pid, signal.SIGINT)
        assert sweep.wait(60) == 130
    assert slurm()[1:] == ["CANCELLED"] * 2 and statuses() == ["interrupted", "pending", "pending"]
