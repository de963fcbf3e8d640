"""What the command line prints: results on stdout, notices and errors on stderr."""

import argparse
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from rlrun.errors import ConfigError, RunError, nearest
from rlrun.text import visible


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        unknown = re.match(r"unrecognized arguments: (-[^\s=]+)", message)
        match = unknown and nearest(unknown[1], self._option_string_actions)
        advice = f"Did you mean {match}?" if match else f"See `{self.prog} --help`."
        raise ConfigError(f"{message[0].upper()}{message[1:]}. {advice}")


def say(text: str, error: bool = False) -> None:
    """Prints text as text: a control character in a user's name cannot drive the terminal."""
    stream = sys.stderr if error else sys.stdout
    text = "\n".join(map(visible, text.split("\n")))
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:  # the reader has left, as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:.5g}"


def table(header: list[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns of plain text, never cut, so that a path can be copied and a line searched for."""
    from rich.cells import cell_len

    cells = [[visible(str(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(c + " " * (w - cell_len(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    )


def report(error: Exception) -> int:
    """Shows an error, and returns the exit code for it."""
    if isinstance(error, ConfigError | RunError):
        say("\n".join([f"Error: {error}", *getattr(error, "__notes__", [])]), error=True)
        return 2 if isinstance(error, ConfigError) else 1
    traceback.print_exception(error)
    return 1


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage(), error=True)


def show_notices(logger: logging.Logger) -> None:
    logger.handlers, logger.propagate = [_Notices()], False
    logger.setLevel(logging.INFO)
