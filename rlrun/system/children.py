"""rlrun's own child processes, which notice when their parent lets go of them, or dies."""

import os
import queue
import selectors
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

from rlrun.system.process import close_in_forks

if sys.platform == "win32":
    import msvcrt
    from multiprocessing.connection import PipeConnection as Connection

    import psutil

    from rlrun.system import windows
else:
    from multiprocessing.connection import Connection

FORKS_SAFELY = sys.platform == "linux"  # macOS's own libraries do not survive a fork

APART: dict[str, Any]
"""The options of `Popen` for a child that leads its own group, out of the reach of Ctrl-C."""
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    APART = {"start_new_session": True}

_FIRST_CRASH_CODE = 0xC0000000  # of Windows


def start_tied(
    arguments: list[str], shared: Sequence[Any] = (), **options: Any
) -> subprocess.Popen[bytes]:
    """Runs a module, whose stdin stays open for as long as this process holds on to it. A number
    for each of the `shared` follows its arguments: for `shared_file` or `shared_connection`."""
    numbers = [each.fileno() for each in shared]
    if sys.platform == "win32":
        for at, each in enumerate(shared):
            if not isinstance(each, Connection):
                numbers[at] = msvcrt.get_osfhandle(numbers[at])
            os.set_handle_inheritable(numbers[at], True)
        options["startupinfo"] = subprocess.STARTUPINFO(lpAttributeList={"handle_list": numbers})
    else:
        options["pass_fds"] = numbers
    command = [sys.executable, "-P", "-m", *arguments, *map(str, numbers)]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, **options)
    assert child.stdin
    close_in_forks(child.stdin)
    return child


def shared_file(number: str) -> int:
    """In the child, the descriptor of a file that `start_tied` has shared."""
    if sys.platform == "win32":
        return msvcrt.open_osfhandle(int(number), 0)
    return int(number)


def shared_connection(number: str) -> Any:
    """Likewise, an end of a `multiprocessing.Pipe`."""
    return Connection(int(number))


def poller(connection: Any) -> Callable[[float], object]:
    """As `connection.poll`, which on Unix takes several times as long."""
    if sys.platform == "win32":

        def poll(seconds: float) -> bool:
            with suppress(OSError):  # the other end has closed, which reading will show
                return connection.poll(max(0.0, seconds))
            return True

        return poll
    selector = selectors.PollSelector()
    selector.register(connection, selectors.EVENT_READ)
    return selector.select


def take_stdin() -> int:
    """Returns its descriptor. An env that reads input then cannot hang. Nor can a library that
    looks at stdin as it loads, which on Windows waits for any thread that is reading it."""
    tie = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return tie


def when_untied(action: Callable[[], None]) -> threading.Event:
    """Acts once the parent has closed this process's stdin, or has died. Returns an event that
    the parent's `release` sets."""
    tie, released = take_stdin(), threading.Event()

    def watch() -> None:
        while os.read(tie, 1):
            released.set()
        action()

    threading.Thread(target=watch, daemon=True).start()
    return released


def release(child: subprocess.Popen[bytes]) -> None:
    """Lets a child end by itself, though it is `dying_with_parent`. It may have ended already."""
    if child.stdin and not child.stdin.closed:
        with suppress(OSError):
            os.write(child.stdin.fileno(), b".")


class Lines:
    """The lines of a pipe, each of which can be waited for with a time limit."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._read, args=[pipe], daemon=True).start()

    def next(self, seconds: float | None = None) -> bytes | None:
        """Empty once the pipe has closed, and None if nothing has come in time."""
        try:
            line = self._lines.get(timeout=seconds)
        except queue.Empty:
            return None
        if not line:
            self._lines.put(line)
        return line

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                self._lines.put(line)
        self._lines.put(b"")


@contextmanager
def dying_with_parent() -> Iterator[None]:
    """For a process that was started `APART`. Its own children then die with it."""
    if sys.platform == "win32":
        windows.take_children_along()
        released = when_untied(lambda: kill(os.getpid()))
    else:
        released = when_untied(lambda: os.killpg(0, signal.SIGKILL))
    yield
    # The parent's death may be what ended the work. To exit now would spare the children.
    released.wait()


def kill(pid: int) -> None:
    os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))  # on Windows, any number kills


def end_group(leader: subprocess.Popen[bytes], gently: bool = False) -> None:
    """Of a child that was started `APART`. Windows has no gentle way."""
    if sys.platform == "win32":
        with suppress(psutil.Error):
            for each in psutil.Process(leader.pid).children(recursive=True):
                with suppress(psutil.Error):
                    each.kill()
        leader.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader.pid, signal.SIGTERM if gently else signal.SIGKILL)


def kill_with_children(child: subprocess.Popen[bytes]) -> None:
    """For one that was started `APART`. It may have ended already."""
    if child.stdin and not child.stdin.closed:  # or else its number may be another's by now
        end_group(child)
        child.stdin.close()
    child.wait()


def cause_of_death(code: int) -> str:
    """For a process's exit code. It continues a sentence such as `it died`."""
    if code >= _FIRST_CRASH_CODE:
        return f"of the system's error 0x{code:X}"
    return f"of signal {-code}" if code < 0 else f"with exit code {code}"
