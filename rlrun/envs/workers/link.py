"""The line to one worker process: a pipe for messages, and shared memory for arrays.

The memory is a file without a name, so nothing of it outlives the processes, however they end.
"""

import contextlib
import mmap
import multiprocessing.connection
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from rlrun.system.children import (
    APART,
    cause_of_death,
    kill_with_children,
    poller,
    release,
    start_tied,
)
from rlrun.system.paths import ON_WINDOWS
from rlrun.system.process import close_in_forks

STEP, REST = b"s", b"z"  # the two messages that are no pickles
SECONDS_TO_EXIT = 2.0

_SPIN_SECONDS, _LONGEST_PAUSE = 0.001, 255
_LONGEST_WAIT = 86_400.0  # seconds; the system's calls take no more
_MOST_WAITED_FOR = 60 if ON_WINDOWS else None  # likewise


class Lost(Exception):
    """A worker has died or hung. Its arguments say how, and where the env was then."""


class Link(Protocol):
    """Each message but `REST` gets one answer, which is due by the `deadline`."""

    memory: Any
    deadline: float

    def send(self, message: bytes, patience: float) -> None: ...

    def receive(self) -> bytes:
        """Call it once the answer has come, or is overdue. Raises `Lost` if there is none."""

    def rest(self) -> None:
        """Tells the worker that nothing will come for a while."""

    def hang_up(self) -> None: ...

    def join(self, deadline: float) -> None:
        """After `hang_up`. A worker that has not ended by then is killed."""

    def wait(self, links: Sequence[Any], for_all: bool) -> Sequence[Any]:
        """Those of the `links` that have answered. It returns by the first deadline."""


class Spinner:
    """To wake a process takes longer than a quick env's step, so a wait begins by spinning. Where
    that keeps failing, as when cores are short, it is tried ever more rarely."""

    def __init__(self, connection: Any) -> None:
        self.select = poller(connection)
        self._pause = self._next_pause = 0

    def spin(self) -> bool:
        """Whether a message has come."""
        if self._pause:
            self._pause -= 1
            return False
        deadline = time.perf_counter() + _SPIN_SECONDS
        while not self.select(0):
            if time.perf_counter() > deadline:
                self._pause = self._next_pause
                self._next_pause = min(2 * self._next_pause + 1, _LONGEST_PAUSE)
                return False
        self._next_pause //= 2
        return True


class ProcessLink:
    """To a new child of this process. `timeout` is the silence after which it notes its stack."""

    def __init__(
        self,
        n_bytes: int,
        timeout: float,
        spins: bool,
        variables: Mapping[str, str],
        cwd: Any = None,
    ) -> None:
        self._spins, self._patience, self.deadline = spins, timeout, 0.0
        self._notes = tempfile.TemporaryFile()  # noqa: SIM115
        self.connection, theirs = multiprocessing.Pipe()
        with theirs, tempfile.TemporaryFile() as file:
            file.write(bytes(n_bytes or 1))  # so that a full disk shows now
            file.flush()
            self.memory = mmap.mmap(file.fileno(), 0)
            self._process = start_tied(
                ["rlrun.envs.workers.process", str(timeout), str(int(spins))],
                shared=[theirs, file, self._notes],
                env=os.environ | variables,
                cwd=cwd,
                **APART,  # Ctrl-C is for the trainer, which then saves
            )
        close_in_forks(self.connection)
        self._spinner = Spinner(self.connection)

    def send(self, message: bytes, patience: float) -> None:
        self._patience, self.deadline = patience, time.monotonic() + patience
        try:  # noqa: SIM105  # which takes a tenth of the time of `suppress`
            self.connection.send_bytes(message)
        except OSError:  # `receive` will say what became of it
            pass

    def receive(self) -> bytes:
        if not self._spinner.select(0):
            has_died = self._process.poll() is not None  # and a child of its own holds the pipe
            raise self._lost(None if has_died else f"gave no answer in {self._patience:g} s")
        try:
            return self.connection.recv_bytes()
        except (EOFError, OSError):
            raise self._lost(None) from None

    def rest(self) -> None:
        if self._spins:
            self.send(REST, self._patience)

    def hang_up(self) -> None:
        release(self._process)
        self.connection.close()

    def join(self, deadline: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0.0, deadline - time.monotonic()))
        kill_with_children(self._process)  # any simulator that it started
        self._notes.close()

    def wait(self, links: Sequence["ProcessLink"], for_all: bool) -> Sequence["ProcessLink"]:
        first = links[0]
        if for_all or len(links) == 1:
            if not (first._spins and first._spinner.spin()):
                first._spinner.select(min(first.deadline - time.monotonic(), _LONGEST_WAIT))
            return links[:1] if first._spinner.select(0) else ()
        seconds = min(min(link.deadline for link in links) - time.monotonic(), _LONGEST_WAIT)
        connections = [link.connection for link in links[:_MOST_WAITED_FOR]]
        ready = multiprocessing.connection.wait(connections, seconds)
        return [link for link in links if link.connection in ready]

    def _lost(self, how: str | None) -> Lost:
        """`how` is None if it has died."""
        self._notes.seek(0)
        notes = self._notes.read().decode(errors="replace")
        self.hang_up()
        self.join(time.monotonic() + (0 if how else SECONDS_TO_EXIT))
        heading = r"Timeout \(" if how else "Fatal Python error|Windows fatal exception"
        *before, dump = re.split(heading, notes)
        how = how or f"died {cause_of_death(self._process.returncode)}"
        return Lost(how, _envs_frames(dump if before else ""))


def _envs_frames(dump: str) -> str:
    """From faulthandler's dump, the main thread's calls beneath rlrun's, outermost first."""
    main = dump.rpartition("(most recent call first):")[2]
    frames: list[str] = []
    for line in re.findall(r'(?m)^  File "[^\r\n]*', main):
        if Path(line.split('"')[1]).is_relative_to(Path(__file__).parents[2]):
            break
        frames.insert(0, line)
    return "\n".join(frames)
