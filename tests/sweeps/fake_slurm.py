"""Stands in for sbatch, srun, sacct, squeue, scontrol and scancel.

It runs one job of an array at a time. It requeues one that asks for that, and, as Slurm does with
a job that it has preempted, one that exits with code 143.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

STATE = Path(os.environ.get("FAKE_SLURM", "."))


def install(folder):
    for name in ("sbatch", "srun", "sacct", "squeue", "scontrol", "scancel"):
        (folder / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" "{__file__}" {name} "$@"\n')
        (folder / name).chmod(0o755)


def sbatch(script):
    array = re.search(r"--array=0-(\d+)", Path(script).read_text())
    ids = [f"7_{index}" for index in range(int(array[1]) + 1)]
    for job in ids:
        (STATE / f"job-{job}").write_text("PENDING")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.Popen(
        [sys.executable, __file__, "schedule", script, *ids], start_new_session=True, **quiet
    )
    print("Submitted batch job 7")


def schedule(script, *ids):
    for job in ids:
        state, code = STATE / f"job-{job}", 143
        variables = {"SLURM_JOB_ID": job, "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": job[2:]}
        while code == 143 and state.read_text() != "CANCELLED":
            state.write_text("RUNNING")
            code = subprocess.call(["bash", script], env=os.environ | variables, process_group=0)
            code = 143 if state.read_text() == "REQUEUED" else code
            lost = os.environ.get("FAKE_SLURM_LOST", "NODE_FAIL")
            state.write_text({0: "COMPLETED", 143: "PENDING"}.get(code, lost))
            time.sleep(1)


def srun(*arguments):
    command = arguments[
        next(at for at, each in enumerate(arguments) if "python" in Path(each).name) :
    ]
    os.execv(command[0], command)


def sacct(*_):
    print("JobID|State|NodeList")
    for file in STATE.glob("job-*"):
        print(f"{file.name.removeprefix('job-')}|{file.read_text() or 'RUNNING'}|node")


def squeue(*_):
    for file in STATE.glob("job-*"):
        if file.read_text() in ("", "PENDING", "RUNNING", "REQUEUED"):
            print(file.name.removeprefix("job-"))


def scontrol(_, job):
    """A real requeue ends the job's processes, so it notes what had been saved by then."""
    (STATE / "saved").write_text(" ".join(map(str, Path().glob("runs/*/checkpoints/last.*"))))
    (STATE / f"job-{job}").write_text("REQUEUED")


def scancel(*ids):
    for job in ids:
        (STATE / f"job-{job}").write_text("CANCELLED")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
