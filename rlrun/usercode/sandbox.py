"""Runs a piece of the user's code as if the process were its own."""

import _signal  # type: ignore[import-not-found]  # `signal.getsignal` is 100 times slower
import functools
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import Any

from rlrun.core.state import State
from rlrun.errors import RunError, place_of
from rlrun.system.process import STOP_SIGNALS, at_fork
from rlrun.system.watchdog import OPEN_CALLS
from rlrun.usercode.generators import (
    Generators,
    export_globals,
    import_globals,
    read_globals,
    seed_globals,
    swap_if_untouched,
    write_globals,
)

Snapshot = tuple[int, Generators]
"""A sandbox's latest seed, and its generators."""

_SECONDS_FOR_A_TURN = 10.0


class Sandbox:
    """A context manager. The code inside it has its own global generators and working directory,
    which wait for its next entry. Signal handlers that it sets are undone, and its `sys.exit`
    becomes a `RunError`.

    This guards against accidents, and is no protection from code that means harm. After a signal
    to stop, the watchdog may abandon a call that hangs, unless it is `essential`.
    """

    def __init__(self, seed: int, essential: bool = False) -> None:
        self._seed, self._essential = seed, essential
        self._generators: Generators | None = None  # None until they are first seeded
        self._had_turns: list[bool] = []
        self.folder: str | None = None  # where the code has moved to, if it has moved
        self.was_shared = False  # whether it ever had to run beside another thread's sandbox

    def __enter__(self) -> None:
        # Threads take turns. The wait is bounded, since the other one may be waiting for this one.
        has_turn = _TURN.acquire(False) or (
            not self.was_shared and _TURN.acquire(timeout=_SECONDS_FOR_A_TURN)
        )
        self._had_turns.append(has_turn)
        if has_turn:
            if _HOST.installed is not self:
                _HOST.install(self)
            _HOST.entered.append(self)
        else:
            self.was_shared = True
        OPEN_CALLS.append(None if self._essential else object())

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        OPEN_CALLS.pop()
        if self._had_turns.pop():
            if error and len(_HOST.entered) <= _HOST.depth_at_fork:
                _end_forked_child(error)
            _HOST.entered.pop()
            try:
                if _HOST.entered:
                    _HOST.install(_HOST.entered[-1])
                elif not _THREAD.is_lingering:
                    _HOST.install(None)
            finally:
                _TURN.release()
        if isinstance(error, SystemExit) and not _came_from_a_signal_handler(trace):
            raise RunError(f"{place_of(error)} called sys.exit with code {error.code!r}") from None

    def hand_over(self, new: "Sandbox") -> None:
        """Call it from inside, to go on in `new`. That is quicker than leaving and entering, and
        next to free if the code so far has left the generators and the directory alone."""
        OPEN_CALLS[-1] = object()
        if not self._had_turns[-1]:
            new.was_shared = True
            return
        _HOST.entered[-1], old = new, _HOST.installed
        if (
            old
            and old._generators
            and new._generators
            and not (old.folder or new.folder or _HOST.may_have_moved)
            and swap_if_untouched(old._generators, new._generators)
        ):
            _HOST.installed = new
        else:
            _hear_of_moves()
            _HOST.install(new)
            _HOST.may_have_moved = False

    def seed(self, seed: int) -> None:
        """Call it from inside."""
        self._seed = seed
        if self._had_turns[-1]:
            self._generators = seed_globals(seed)

    def snapshot(self) -> Snapshot:
        """It is cheap, and `export` makes it storable."""
        with self:
            return self._seed, read_globals(self._generators)

    def state_dict(self) -> State:
        with self:
            return {"seed": self._seed} | export_globals(self._seed)

    def load_state_dict(self, state: State) -> None:
        with self:
            self.seed(state["seed"])
            import_globals(state)


def export(snapshot: Snapshot) -> State:
    """What `state_dict` would have given at the time of the snapshot."""
    scratch = Sandbox(snapshot[0])
    scratch._generators = snapshot[1]
    return scratch.state_dict()


def is_inside_a_sandbox() -> bool:
    if not _TURN.acquire(blocking=False):
        return False
    try:
        return bool(_HOST.entered)
    finally:
        _TURN.release()


@contextmanager
def lingering() -> Iterator[None]:
    """For a hot loop: a sandbox stays installed until another is entered, or this block ends.

    The rest of the loop must not draw from global generators, or use a relative path.
    """
    was_lingering, _THREAD.is_lingering = _THREAD.is_lingering, True
    try:
        yield
    finally:
        _THREAD.is_lingering = was_lingering
        if not was_lingering and _TURN.acquire(blocking=False):  # or its holder tidies up
            try:
                _HOST.install(_HOST.entered[-1] if _HOST.entered else None)
            finally:
                _TURN.release()


class _Host:
    """The program around the sandboxes, and whose state the process holds at present."""

    def __init__(self) -> None:
        self.installed: Sandbox | None = None  # None is the program itself
        self.entered: list[Sandbox] = []  # outermost first
        self.depth_at_fork = 0
        self.may_have_moved = True  # to another directory, since that was last looked at
        self._generators: Generators | None = read_globals()
        self._seed = None  # the program's generators are never seeded
        self._handlers: list[Any] = []
        self._folder: str | None = None
        self._folder_given: str | None = None

    def install(self, new: Sandbox | None) -> None:
        old = self.installed
        if new is old:
            return
        try:
            folder = os.getcwd()  # noqa: PTH109  # a Path takes ten times as long
        except FileNotFoundError:
            folder = None
        if old is None:
            self._folder, self._handlers = folder, list(map(_signal.getsignal, STOP_SIGNALS))
        elif folder != self._folder_given:
            old.folder = folder

        leaving, arriving = old or self, new or self
        leaving._generators = found = read_globals(leaving._generators)
        if arriving._generators:
            write_globals(arriving._generators, found, arriving._seed)
        elif new:
            new._generators = seed_globals(new._seed)

        self.installed, wanted = new, self._folder
        if new is None:
            self._restore_handlers()
        else:
            for outer in self.entered:
                wanted = outer.folder or wanted
            wanted = new.folder or wanted
        self._folder_given = wanted
        if wanted and wanted != folder:
            with suppress(FileNotFoundError):
                os.chdir(wanted)

    def note_fork(self) -> None:
        self.depth_at_fork = len(self.entered)

    def _restore_handlers(self) -> None:
        for number, handler in zip(STOP_SIGNALS, self._handlers, strict=True):
            if handler is not None and _signal.getsignal(number) is not handler:
                with suppress(ValueError):  # only the main thread may, and it set that one itself
                    signal.signal(number, handler)


@functools.cache
def _hear_of_moves() -> None:
    """Asking for the directory after each step would take a tenth of a quick env's time."""

    def hear(event: str, _: object) -> None:
        if event == "os.chdir":
            _HOST.may_have_moved = True

    sys.addaudithook(hear)


class _Thread(threading.local):
    is_lingering = False


def _came_from_a_signal_handler(trace: TracebackType | None) -> bool:
    """A program or a launcher may exit on a signal, whichever code is running at the time."""
    handlers = {getattr(signal.getsignal(n), "__code__", None) for n in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(trace))


def _end_forked_child(error: BaseException) -> None:
    """A child of the user's code must not unwind into rlrun, and write its parent's run."""
    if isinstance(error, SystemExit):
        os._exit(error.code if isinstance(error.code, int) else int(error.code is not None))
    traceback.print_exception(error)
    os._exit(1)


_TURN, _HOST, _THREAD = threading.RLock(), _Host(), _Thread()
at_fork(after_in_child=_HOST.note_fork)
