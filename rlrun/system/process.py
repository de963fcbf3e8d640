"""What the user's code must not see or inherit: rlrun's arguments, signal handlers and files."""

import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Protocol

if sys.platform == "win32":
    from rlrun.system import windows

    HANG_UP = signal.SIGBREAK  # Ctrl-Break, or a window that closes
else:
    HANG_UP = signal.SIGHUP

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, HANG_UP)
TIME_IS_UP = getattr(signal, "SIGUSR2", HANG_UP)  # submitit has Slurm send it before a time limit


class _Closable(Protocol):
    def close(self) -> None: ...


_hidden_arguments: list[list[str]] = []
_replaced_handlers: list[dict[int, Any]] = []
_private_files: weakref.WeakSet[_Closable] = weakref.WeakSet()
_forking = threading.local()


@contextmanager
def hiding_arguments(arguments: list[str]) -> Iterator[None]:
    """Empties `sys.argv`, which a module may parse as it is imported.

    Only for a process of rlrun's own: a program that uses the Python API keeps its arguments.
    """
    before, sys.argv = sys.argv, sys.argv[:1]
    _hidden_arguments.append(arguments)
    try:
        yield
    finally:
        _hidden_arguments.pop()
        sys.argv = before


@contextmanager
def letting_threads_sleep() -> Iterator[None]:
    """For the import of torch, which is when OpenMP reads this.

    By default its idle threads spin. On a busy machine two of them are then ten to twenty times
    slower than one, where two that sleep are not, and on an idle one it gains a few percent.
    """
    is_unset = "OMP_WAIT_POLICY" not in os.environ
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        yield
    finally:
        if is_unset:
            os.environ.pop("OMP_WAIT_POLICY", None)


def owns_process() -> bool:
    """Whether this process is rlrun's own, and not a program that uses the Python API."""
    return bool(_hidden_arguments)


def command_arguments() -> list[str]:
    """The arguments of the command, even while `sys.argv` hides them from the user's code."""
    return _hidden_arguments[-1] if _hidden_arguments else sys.argv[1:]


@contextmanager
def handling_signals(
    handle: Callable[[int, FrameType | None], None], numbers: Iterable[int] = STOP_SIGNALS
) -> Iterator[None]:
    """A forked child gets the handlers that were there before, so it can be terminated."""
    under_nohup = signal.getsignal(HANG_UP) == signal.SIG_IGN
    wanted = [number for number in numbers if not (number == HANG_UP and under_nohup)]
    if sys.platform == "win32" and HANG_UP in wanted:
        windows.signal_as_the_window_closes()
    before = {number: signal.signal(number, handle) for number in wanted}
    _replaced_handlers.append(before)
    try:
        yield
    finally:
        _restore(before)
        if before in _replaced_handlers:  # or else this is a forked child
            _replaced_handlers.remove(before)


def signal_main_thread(number: int) -> None:
    """From another thread. It also ends a wait of the main thread's, on Windows only if SIGINT."""
    if sys.platform == "win32":
        signal.raise_signal(number)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, number)


def at_fork(**hooks: Callable[[], None]) -> None:
    """As `os.register_at_fork`, on any system."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


def close_in_forks(file: _Closable) -> None:
    """A child that kept a lock or a socket open would outlive rlrun with it."""
    _private_files.add(file)


def _restore(handlers: dict[int, Any]) -> None:
    for number, handler in handlers.items():
        signal.signal(number, signal.SIG_DFL if handler is None else handler)


def _before_fork() -> None:
    # A signal that reached the child before its handlers were reset would be lost.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    if _replaced_handlers:
        signal.set_wakeup_fd(-1)  # or the child's signals would reach the parent's watchdog
    while _replaced_handlers:
        _restore(_replaced_handlers.pop())
    for file in list(_private_files):
        file.close()
    _after_fork()


at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
