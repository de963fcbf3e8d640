"""One training run from the command line: its signals, its summary and its exit code."""

import logging
import os
import shlex
import threading
from contextlib import closing

from rlrun.cli.output import say
from rlrun.errors import Abandoned, RunError
from rlrun.isolation.watchdog import Watchdog
from rlrun.trainer import Trainer

log = logging.getLogger(__name__)


_SECONDS_TO_EXIT = 5.0


def train(trainer: Trainer) -> int:
    resume = f"rlrun resume {shlex.quote(str(trainer.run_dir))}"
    watchdog = Watchdog(trainer.interrupt)
    with watchdog.watching(), closing(trainer):
        log.info(f"Run directory: {trainer.run_dir}")
        try:
            trainer.learn()
        except Abandoned:
            raise RunError(
                f"The user's code hung before training began. To go on: {resume}"
            ) from None
        except Exception as error:
            error.add_note(f"Once that is mended: {resume}")
            raise
    say(_summary(trainer, resume))
    code = 128 + watchdog.signal if watchdog.signal else 0
    if watchdog.abandoned:  # Python would wait for the threads and processes of the code that hung
        timer = threading.Timer(_SECONDS_TO_EXIT, os._exit, [code])
        timer.daemon = True
        timer.start()
    return code


def _summary(trainer: Trainer, resume: str) -> str:
    run, quoted = trainer.manifest, shlex.quote(str(trainer.run_dir))
    why = f": {run['stop_reason']}" if run["stop_reason"] else ""
    when = f"at step {run['step']:,} after {run['wall_seconds']:.1f} s"
    lines = [f"{run['status'].capitalize()} {when}{why}."]
    if "rows_counted" in run:
        lines.append(f"{run['rows_counted']:,} of the {run['step']:,} rows shown counted.")
    if run["best_mean_reward"] is not None:
        lines.append(
            f"Best evaluation: {run['best_mean_reward']:.5g} at step {run['best_step']:,}."
        )
    lines.append(f"Saved in {trainer.run_dir}. Next:")
    lines.append(
        f"  {resume}" if run["status"] == "interrupted" else f"  rlrun eval {quoted} --episodes 100"
    )
    if any(trainer.run_dir.glob("events.out.tfevents.*")):
        lines.append(f"  tensorboard --logdir {shlex.quote(str(trainer.run_dir.parent))}")
    return "\n".join(lines)
