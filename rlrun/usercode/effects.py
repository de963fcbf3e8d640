"""Stops the user's code before it acts on anything outside this process, or notes what it reads."""

import functools
import logging
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlrun.core.secrets import is_secret_name
from rlrun.errors import is_users_file

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_SYSTEM = [(name,) for name in ("proc", "sys", "dev", "etc", "usr", "run")]
_MOST_READS = 200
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
    """The code reaches outside. Its text continues a sentence that begins with `it`."""


class _Stopped(BaseException):
    """Passes through the `except Exception` of code that retries."""


class _Thread(threading.local):
    attempts: list[str] | None = None  # None while effects are allowed
    reads: list[Any] | None = None  # None while they are not noted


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


@contextmanager
def noting_reads(wanted: bool = True) -> Iterator[list[str]]:
    """At its end, the list has the user's data files that were opened for reading."""
    if wanted:
        _listen()
    reads: list[Any] = []
    found: list[str] = []
    outer, _THREAD.reads = _THREAD.reads, reads
    try:
        yield found
    finally:
        _THREAD.reads = outer
    paths = dict.fromkeys(Path(os.fsdecode(each)) for each in reads)
    found += [str(path) for path in paths if _is_data(path)][:_MOST_READS]


def _is_data(path: Path) -> bool:
    """And not code, a credential, a cache, a library's own file or the system's."""
    whole = path.absolute()
    is_near = whole.is_relative_to(Path.cwd())
    parts = whole.relative_to(Path.cwd()).parts if is_near else whole.parts
    is_hidden = any(part.startswith(".") and part != ".." for part in parts)
    is_other = path.suffix in (".py", ".pyc") or is_secret_name(path.stem) or is_hidden
    is_the_systems = not is_near and whole.parts[1:2] in _SYSTEM
    return not (is_other or is_the_systems) and is_users_file(str(whole))


@functools.cache
def _listen() -> None:
    """A hook stays for good, so only a process that needs one gets it."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EFFECTS:
        return
    if event == "open":
        path, _, flags = arguments
        if isinstance(path, int) or path == os.devnull:
            return
        if not flags & _WRITING:
            if _THREAD.reads is not None:
                _THREAD.reads.append(path)
            return
    if (attempts := _THREAD.attempts) is None:
        return
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    if not any(name.startswith(("importlib.", "numba.")) for name in callers):  # their caches
        attempts.append(_EFFECTS[event])
        raise _Stopped
