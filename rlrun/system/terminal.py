"""What rlrun's processes print: results on stdout, notices and errors on stderr."""

import errno
import logging
import os
import re
import sys
import traceback
from typing import TextIO

from rlrun.core.secrets import masked
from rlrun.core.text import visible
from rlrun.errors import DISK_FAULTS, ConfigError, RunError, is_users_file, place_in
from rlrun.system.held import Held
from rlrun.system.limits import address_space

# What torch, the dynamic loader and Python say in place of a MemoryError.
_NO_MEMORY = r"(?i)can(no|')t allocate memory|bad_alloc"
_NO_ADDRESS_SPACE = r"failed to map segment|cannot map zero-fill|can't start new thread"


def say(text: str, error: bool = False) -> None:
    """Prints text as text: a control character in a user's name cannot drive the terminal."""
    stream = sys.stderr if error else sys.stdout
    text = "\n".join(map(visible, masked(text).split("\n")))
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as fault:
        is_closed = fault.errno in (errno.EPIPE, errno.EIO, errno.EINVAL)  # as after `| head`
        if not (error or is_closed):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def reserve_stdout() -> TextIO:
    """Sends all that the process prints from now on to stderr, also from C. Returns a stream to the
    real stdout, for a result that a program will parse."""
    stream = sys.stdout
    stream.flush()
    if stream is sys.__stdout__:
        stream = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)
    return stream


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:.5g}"


def report(error: Exception) -> int:
    """Shows an error, and returns the exit code for it."""
    if shortage := _shortage(error):
        say("\n".join([f"Error: {shortage}", *getattr(error, "__notes__", [])]), error=True)
        return 1
    if isinstance(error, ConfigError | RunError | Held):
        say("\n".join([f"Error: {error}", *getattr(error, "__notes__", [])]), error=True)
        return 2 if isinstance(error, ConfigError) else 1
    print(masked("".join(traceback.format_exception(error))), end="", file=sys.stderr)
    return 1


def _shortage(error: Exception) -> str | None:
    """One line for a disk or a memory that has run out, wherever that showed."""
    if isinstance(error, OSError) and error.errno in DISK_FAULTS:
        where = f" {error.filename}" if error.filename else ""
        return f"Cannot write{where}: {error.strerror}. Make room, or write somewhere else."
    limit = address_space()
    texts = " ".join(str(each) for each in (error, error.__cause__, error.__context__))
    if (
        isinstance(error, MemoryError)
        or re.search(_NO_MEMORY, texts)
        or (limit and re.search(_NO_ADDRESS_SPACE, texts))
    ):
        raised = f"raise `ulimit -v` above {limit // 1024:,}" if limit else "use more memory"
        frames = traceback.extract_tb(error.__traceback__)
        if any(is_users_file(frame.filename) for frame in frames):
            return (
                f"Memory has run out at {place_in(frames)}. If that code keeps more with each "
                f"call, have it let go. Otherwise lower n_envs, or {raised}."
            )
        return (
            "Memory has run out. `rlrun check` shows what the run itself needs, and the rest goes "
            f"to the envs. Lower n_envs or the algorithm's sizes, or {raised}."
        )
    return None


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage(), error=True)


def show_notices(logger: logging.Logger) -> None:
    logger.handlers, logger.propagate = [_Notices()], False
    logger.setLevel(logging.INFO)
