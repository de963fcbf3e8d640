"""Names the line at which the user's code hangs or crashes, which would otherwise be silence."""

import faulthandler
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rlrun.errors import place_in
from rlrun.system.process import at_fork
from rlrun.system.watchdog import OPEN_CALLS

log = logging.getLogger(__name__)

STALL_SECONDS = 20.0
_POLLS_IN_A_STALL = 10
_STDERR, _YEAR = 2, 3e7


@contextmanager
def reporting_faults(owns_process: bool) -> Iterator[None]:
    """Warns of a call of the user's code that takes `STALL_SECONDS`, once for each line.

    In a process that rlrun owns, it also prints the stack on a segfault, and when native code hangs
    with Python's lock held. A program's handlers for those are left alone.
    """
    done = threading.Event()
    watcher = threading.Thread(
        target=_watch, args=[threading.get_ident(), done, owns_process], daemon=True
    )
    with ExitStack() as stack:
        if owns_process and not faulthandler.is_enabled():
            faulthandler.enable(_STDERR, all_threads=False)
            stack.callback(faulthandler.disable)
        if owns_process:
            stack.callback(faulthandler.cancel_dump_traceback_later)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(done.set)
        yield


@contextmanager
def noting_stacks(file: int, seconds: float, task: Callable[[], object]) -> Iterator[None]:
    """Writes the stack to a file on a segfault, and when `task` gives the same for `seconds`."""
    done = threading.Event()

    def put_off() -> None:
        latest = None
        while not done.is_set():
            if (current := task()) is None or current is not latest:
                faulthandler.dump_traceback_later(min(seconds, _YEAR), file=file)
            latest = current
            done.wait(min(seconds / _POLLS_IN_A_STALL, 1))

    faulthandler.enable(file, all_threads=False)
    (thread := threading.Thread(target=put_off, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        faulthandler.cancel_dump_traceback_later()


def _watch(thread: int, done: threading.Event, owns_process: bool) -> None:
    call, began, told = None, 0.0, set()
    while True:
        if owns_process:  # this fires only if the lock keeps this thread from putting it off
            faulthandler.dump_traceback_later(3 * STALL_SECONDS, file=_STDERR)
        if done.wait(STALL_SECONDS / _POLLS_IN_A_STALL):
            return
        if (current := OPEN_CALLS[-1:]) != call:
            call, began = current, time.monotonic()
        elif any(current) and time.monotonic() - began >= STALL_SECONDS:
            place = _place_of_call(thread)
            if place and place not in told:
                told.add(place)
                text = f"One call has taken {STALL_SECONDS:g} s so far, and is at {place}."
                # Handed over directly, since logging is silenced while an env is tried.
                log.handle(log.makeRecord(log.name, logging.WARNING, "", 0, text, (), None))
            began = float("inf")  # it is told once


def _place_of_call(thread: int) -> str | None:
    """None while rlrun only waits for a worker, which reports for itself."""
    frames = traceback.extract_stack(sys._current_frames().get(thread))
    package = Path(__file__).parents[1]
    ours = [at for at, frame in enumerate(frames) if Path(frame.filename).is_relative_to(package)]
    theirs = frames[ours[-1] + 1 :] if ours else []
    return place_in(theirs) if theirs else None


# A child has no copy of the timer's thread, and would wait for it as it exits.
at_fork(before=faulthandler.cancel_dump_traceback_later)
