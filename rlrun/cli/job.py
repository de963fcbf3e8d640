"""One training run from the command line: its signals, its summary and its exit code."""

import logging
import os
import shlex
import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from types import FrameType

from rlrun.cli.output import say
from rlrun.trainer import Trainer

log = logging.getLogger(__name__)


def train(trainer: Trainer) -> int:
    resume = f"rlrun resume {shlex.quote(str(trainer.run_dir))}"
    with closing(trainer), _saving_on_signals(trainer) as received:
        log.info(f"Run directory: {trainer.run_dir}")
        try:
            trainer.learn()
        except Exception as error:
            error.add_note(f"Once that is mended: {resume}")
            raise
    say(_summary(trainer, resume))
    return 128 + received[0] if received else 0


@contextmanager
def _saving_on_signals(trainer: Trainer) -> Iterator[list[int]]:
    received: list[int] = []

    def handle(number: int, _: FrameType | None) -> None:
        if received and number == signal.SIGINT:
            if os.isatty(1):
                os.write(1, b"\x1b[?25h\n")  # the progress bar hides the cursor
            os._exit(128 + number)  # a second Ctrl-C: the last checkpoint is whole at any instant
        received.append(number)
        trainer.interrupt(number)

    with handling_signals(handle):
        yield received


@contextmanager
def handling_signals(handle: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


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
