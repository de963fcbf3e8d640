"""A run that has its process to itself: its signals, its summary and its exit code."""

import logging
import os
import threading
from contextlib import closing

from rlrun.errors import Abandoned, RunError
from rlrun.evaluation.verdict import verdict
from rlrun.system import shell
from rlrun.system.terminal import say
from rlrun.system.watchdog import Watchdog
from rlrun.training.run import Run

log = logging.getLogger(__name__)


_SECONDS_TO_EXIT = 5.0


def train(run: Run, until: int | None = None) -> int:
    """Trains to step `until` or to the end, and returns the exit code."""
    resume = f"rlrun resume {shell.quote(run.run_dir)}"
    watchdog = Watchdog(run.interrupt)
    with watchdog.watching(), closing(run):
        log.info(f"Run directory: {run.run_dir}")
        try:
            run.learn(until)
        except Abandoned:
            raise RunError(
                f"The user's code hung before training began. To go on: {resume}"
            ) from None
        except Exception as error:
            error.add_note(f"Once that is mended: {resume}")
            raise
    say(_summary(run, resume))
    code = 128 + watchdog.signal if watchdog.signal else 0
    if watchdog.abandoned:  # Python would wait for the threads and processes of the code that hung
        timer = threading.Timer(_SECONDS_TO_EXIT, os._exit, [code])
        timer.daemon = True
        timer.start()
    return code


def _summary(run: Run, resume: str) -> str:
    manifest, quoted = run.manifest, shell.quote(run.run_dir)
    why = f": {manifest['stop_reason']}" if manifest["stop_reason"] else ""
    when = f"at step {manifest['step']:,} after {manifest['wall_seconds']:.1f} s"
    lines = [f"{manifest['status'].capitalize()} {when}{why}."]
    if "rows_counted" in manifest:
        lines.append(
            f"{manifest['rows_counted']:,} of the {manifest['step']:,} rows shown counted."
        )
    if count := len(manifest["restarts"]):
        lines.append(f"Simulators that died or hung, and were replaced: {count}. See run.json.")
    is_over = manifest["status"] != "interrupted"
    lines += verdict(manifest)
    lines += [f"Finding: {each['message']}" for each in manifest["findings"]]
    lines.append(f"Saved in {run.run_dir}. Next:")
    lines.append(f"  rlrun report {quoted}" if is_over else f"  {resume}")
    if any(run.run_dir.glob("events.out.tfevents.*")):
        lines.append(f"  tensorboard --logdir {shell.quote(run.run_dir.parent)}")
    return "\n".join(lines)
