"""Makes a signal end a run in bounded time, even if the user's code hangs."""

import math
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from rlrun.errors import Abandoned
from rlrun.system.process import STOP_SIGNALS, handling_signals, signal_main_thread

PATIENCE = 10.0  # seconds; schedulers tend to wait 30 between SIGTERM and SIGKILL
_POLL_SECONDS = 0.2

OPEN_CALLS: list[object | None] = []
"""A token for each call of the user's code that is under way, outermost first. It is None for a
call that must not be abandoned."""


@contextmanager
def waiting() -> Iterator[None]:
    """Marks a wait for user code that runs in another process."""
    OPEN_CALLS.append(object())
    try:
        yield
    finally:
        OPEN_CALLS.pop()


def _current_call() -> object | None:
    """None if there is nothing to abandon."""
    calls = OPEN_CALLS[:]
    return calls[-1] if calls and None not in calls else None


class Watchdog:
    """Calls `stop` on any of the `STOP_SIGNALS`. A second Ctrl-C exits at once.

    A call that then goes on for `PATIENCE` seconds, and for twice as long as any before it, gets
    `Abandoned` raised in it. If even that does not end it, the process exits.
    """

    def __init__(self, stop: Callable[[int], None]) -> None:
        self._stop = stop
        self.signal: int | None = None  # the first that came
        self.abandoned: object | None = None  # the latest call that was given up
        self._has_had_ctrl_c = self._is_prodding = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        # Python runs no handler while native code runs, but it writes to this socket at once.
        reader, writer = socket.socketpair()
        writer.setblocking(False)
        before = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        thread = threading.Thread(target=self._watch, args=[reader], daemon=True)
        thread.start()
        try:
            with handling_signals(self._handle):
                yield
        finally:
            signal.set_wakeup_fd(before)
            writer.send(b"\0")
            thread.join()
            reader.close()
            writer.close()

    def _handle(self, number: int, _: FrameType | None) -> None:
        if self._is_prodding:  # the signal is the watchdog's own, and no second Ctrl-C
            self._is_prodding = False
            if self.abandoned == _current_call():
                raise Abandoned
            return
        if number == signal.SIGINT:
            if self._has_had_ctrl_c:
                _exit_now(number, "")
            self._has_had_ctrl_c = True
        self._note(number)

    def _note(self, number: int) -> None:
        self.signal = self.signal or number
        self._stop(number)

    def _watch(self, reader: socket.socket) -> None:
        call, began, longest = None, 0.0, 0.0
        signalled = math.inf
        while True:
            if select.select([reader], [], [], _POLL_SECONDS)[0]:
                if not (number := reader.recv(1)[0]):
                    return
                if number in STOP_SIGNALS and not self.abandoned:  # or else it may be a prod
                    self._note(number)
            now = time.monotonic()
            if self.signal:
                signalled = min(signalled, now)
            if (current := _current_call()) != call:
                if call and call != self.abandoned:
                    longest = max(longest, now - began)
                call, began = current, now
            # After one hang, `close` may well hang too.
            patience = PATIENCE / 3 if self.abandoned else max(PATIENCE, 2 * longest)
            if self.signal and call and now - max(began, signalled) > patience:
                if call == self.abandoned:
                    _exit_now(self.signal, "The user's code hangs, so nothing more was saved.\n")
                self.abandoned, began = call, now
                self._is_prodding = True
                signal_main_thread(signal.SIGINT)


def _exit_now(number: int, notice: str) -> None:
    """The last checkpoint is whole at any instant."""
    with suppress(OSError):
        if os.isatty(1):
            os.write(1, b"\x1b[?25h\n")  # the progress bar hides the cursor
        os.write(2, notice.encode())
    os._exit(128 + number)
