"""Stops code that is only being replayed before it acts on anything outside this process."""

import functools
import logging
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_EFFECTS = {  # Python's audit events
    event: effect
    for effect, events in {
        "writes a file": "open os.remove os.rename os.truncate os.link os.symlink",
        "uses the network": "socket.connect socket.sendto socket.sendmsg",
        "opens a database": "sqlite3.connect",
        "starts a process": "subprocess.Popen os.system os.exec os.spawn os.posix_spawn os.fork",
    }.items()
    for event in events.split()
}


class SideEffect(Exception):
    """Replayed code reaches outside. Its text continues a sentence that begins with `it`."""


class _Stopped(BaseException):
    """Passes through the `except Exception` of code that retries."""


class _Thread(threading.local):
    attempts: list[str] | None = None  # None while effects are allowed


_THREAD = _Thread()


@contextmanager
def forbidding_effects(wanted: bool = True) -> Iterator[None]:
    """Raises `SideEffect` in place of one. Python's logging is silent meanwhile.

    It sees what is opened or started. A file or a socket that is open already is for the caller to
    look for, and native code is not seen at all.
    """
    if wanted:
        _listen()
    attempts: list[str] = []
    outer, _THREAD.attempts = _THREAD.attempts, attempts if wanted else None
    was_silent_to = logging.root.manager.disable
    logging.disable(logging.CRITICAL if wanted else was_silent_to)
    try:
        yield
    except (_Stopped, Exception):
        if not attempts:
            raise
    finally:
        _THREAD.attempts = outer
        logging.disable(was_silent_to)
    if attempts:
        raise SideEffect(attempts[0])


@functools.cache
def _listen() -> None:
    """A hook stays for good, so only a process that replays gets one."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EFFECTS or (attempts := _THREAD.attempts) is None:
        return
    if event == "open":
        path, _, flags = arguments
        if not flags & _WRITING or isinstance(path, int) or path == os.devnull:
            return
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    if not any(name.startswith(("importlib.", "numba.")) for name in callers):  # their caches
        attempts.append(_EFFECTS[event])
        raise _Stopped
