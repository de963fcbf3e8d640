"""One training run from the command line: its signals, its summary and its exit code."""

import logging
import os
import shlex
import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from omegaconf import OmegaConf

from rlrun.cli.output import say
from rlrun.config.compose import Composer, to_plain
from rlrun.config.schema import RunConfig
from rlrun.config.sources import PRESET_KEY
from rlrun.config.validate import validate
from rlrun.errors import ConfigError, suggest
from rlrun.runs.directory import config_text
from rlrun.trainer import Trainer

log = logging.getLogger(__name__)


def resolve(composer: Composer, overrides: list[str], quiet: bool = False) -> RunConfig:
    composed = composer.compose(overrides)
    values = to_plain(composed)
    config = validate(values, composed.hydra.runtime.choices, [Path.cwd(), *composer.folders])
    if "name" in values.get(PRESET_KEY, {}) and not quiet:
        log.info(f"Preset: {values[PRESET_KEY]['name']} (preset=none turns it off)")
    return config


def describe(composer: Composer, overrides: list[str], part: str, package: str | None) -> str:
    shown: Any = {} if part == "hydra" else resolve(composer, overrides, quiet=True).to_dict()
    if part != "job":
        shown["hydra"] = OmegaConf.to_container(composer.compose(overrides).hydra, enum_to_str=True)
    for key in package.split(".") if package else ():
        known = list(shown) if isinstance(shown, dict) else []
        if key not in known:
            raise ConfigError(f"The config has no section {package}. {suggest(key, known)}")
        shown = shown[key]
    return config_text(shown).removesuffix("...\n").rstrip()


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

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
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
