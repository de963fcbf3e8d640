"""`rlrun -m` and `rlrun resume SWEEP`: starts the launcher, and stays with it to the end."""

import logging
import os
import signal
import subprocess
import time
from contextlib import closing
from pathlib import Path
from types import FrameType

from rlrun.cli.sweep_summary import summarize
from rlrun.cli.sweep_watcher import Watcher
from rlrun.config.compose import Composer
from rlrun.config.trust import check_trust, remember
from rlrun.runs.sweep import SUCCEEDED, SweepDirectory
from rlrun.sweeps.code import code_variables
from rlrun.sweeps.planning import create
from rlrun.sweeps.plugins import Plugins
from rlrun.sweeps.reopening import reopen
from rlrun.sweeps.trust import code_of_sweep, own_code_of_sweep
from rlrun.system.children import APART, end_group, start_tied
from rlrun.system.files import refuse_links
from rlrun.system.lock import RunLock, wait_until_free
from rlrun.system.process import HANG_UP, STOP_SIGNALS, handling_signals
from rlrun.system.terminal import say

log = logging.getLogger(__name__)

_SECONDS_TO_WIND_DOWN = 3.0


def start(composer: Composer, arguments: list[str]) -> int:
    sweep = create(composer, arguments)
    with closing(RunLock(sweep.path)):
        return _conduct(sweep)


def resume(sweep: SweepDirectory, arguments: list[str]) -> int:
    with closing(RunLock(sweep.path)):
        refuse_links(sweep.files())
        check_trust(code_of_sweep(sweep), sweep.path)
        wait_until_free(sweep.launcher)  # it outlives a killed sweep until the jobs have saved
        reopen(sweep, arguments)
        remember(own_code_of_sweep(sweep))
        return _conduct(sweep)


def _conduct(sweep: SweepDirectory) -> int:
    manifest, received = sweep.read(), list[int]()
    log.info(f"Sweep directory: {sweep.path}")
    for key, values in (manifest["search"] or {}).get("space", {}).items():
        log.info(f"Searching {key}={values}")
    if study := manifest["hydra"]["sweeper"].get("study_name"):
        log.info(f"Optuna study: {study}")
    with closing(Watcher(sweep, manifest)) as watcher:
        launcher = _start_launcher(sweep, manifest["cwd"])

        def handle(number: int, _: FrameType | None) -> None:
            if received and number == signal.SIGINT:
                end_group(launcher)
                raise KeyboardInterrupt
            received.append(number)
            sweep.set_stopping(True)

        # Slurm's jobs outlive the terminal that submitted them.
        on_slurm = Plugins(**manifest["hydra"]).launcher_kind == "submitit_slurm"
        with handling_signals(handle, [n for n in STOP_SIGNALS if not (on_slurm and n == HANG_UP)]):
            while watcher.update() or (launcher.poll() is None and not received):
                time.sleep(watcher.pause)
            try:
                launcher.wait(_SECONDS_TO_WIND_DOWN)
            except subprocess.TimeoutExpired:  # it is waiting for jobs that have yet to start
                end_group(launcher, gently=True)
            launcher.communicate()
        jobs = watcher.finish()

    error = sweep.launcher / "error"
    is_clean = launcher.returncode == 0 and all(
        job.status in (*SUCCEEDED, "pruned") for job in jobs
    )
    watcher.write_manifest("finished" if is_clean else "interrupted" if received else "failed")
    summarize(sweep, manifest, jobs)
    if received:
        return 128 + received[0]
    if launcher.returncode:
        died = f"The launcher died. See {sweep.launcher / 'output.log'}"
        say(f"Error: {error.read_text('utf-8') if error.exists() else died}", error=True)
    return 0 if is_clean else 2 if launcher.returncode == 2 else 1


def _start_launcher(sweep: SweepDirectory, cwd: str) -> subprocess.Popen[bytes]:
    sweep.set_stopping(False)
    sweep.launcher.mkdir(exist_ok=True)
    (sweep.launcher / "error").unlink(missing_ok=True)
    with (sweep.launcher / "output.log").open("ab") as output:
        return start_tied(
            ["rlrun.sweeps", str(sweep.path.resolve())],
            stdout=output,
            stderr=output,
            cwd=cwd if Path(cwd).is_dir() else None,
            env=os.environ | code_variables(sweep),
            **APART,
        )
