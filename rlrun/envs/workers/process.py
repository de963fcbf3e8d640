"""The program of a worker: it carries out the trainer's orders, one at a time."""

import contextlib
import mmap
import pickle
import sys
import traceback
from collections.abc import Callable
from typing import Any

from rlrun.envs.workers.link import REST, STEP, Spinner
from rlrun.envs.workers.parcel import pack
from rlrun.envs.workers.stand_ins import Question
from rlrun.errors import ConfigError, RunError
from rlrun.system.children import dying_with_parent, shared_connection, shared_file
from rlrun.system.faults import noting_stacks, reporting_faults
from rlrun.system.process import close_in_forks, handling_signals, hiding_arguments
from rlrun.usercode.sandbox import lingering


class _HungUp(BaseException):
    """The trainer is done. It passes through the `except Exception` of an env."""


class Station:
    """What a worker keeps between orders. `step` is what it does on that message."""

    step: Callable[[], Any]
    show: Callable[[], None]  # puts what its envs see into the memory

    def __init__(self, connection: Any, memory: mmap.mmap, spins: bool) -> None:
        self._connection, self.memory = connection, memory
        self._spinner = Spinner(connection) if spins else None
        self.envs: Any = None
        self.guest: Any = None  # the copies of an evaluation that borrows this worker
        self.task: object | None = None  # another for each message, and None while it waits

    def serve(self) -> None:
        while True:
            message = self._receive()
            try:
                if message == STEP:
                    result = self.step()
                else:
                    function, arguments = pickle.loads(message)  # noqa: S301
                    result = function(self, *arguments)
                answer = b"" if result is None else pack(("result", result), "A result")
            except Exception as error:  # the worker lives on, since a callback may expect one
                is_explained = isinstance(error, RunError | ConfigError)
                text = str(error) if is_explained else "".join(traceback.format_exception(error))
                kind = "refusal" if isinstance(error, ConfigError) else "error"
                answer = pickle.dumps((kind, text.strip()))
            self._send(answer)

    def ask(self, *question: Any) -> Any:
        self._send(pickle.dumps(("question", question)))
        return pickle.loads(self._receive())  # noqa: S301

    def close(self) -> None:
        held, self.envs, self.guest = (self.envs, self.guest), None, None
        for each in filter(None, held):
            each.close()

    def _send(self, message: bytes) -> None:
        try:
            self._connection.send_bytes(message)
        except OSError:
            raise _HungUp from None

    def _receive(self) -> bytes:
        self.task = None
        if self._spinner:
            self._spinner.spin()
        try:
            while (message := self._connection.recv_bytes()) == REST:
                pass
        except (EOFError, OSError):
            raise _HungUp from None
        self.task = object()
        return message


def main() -> None:
    timeout, spins, line, memory, notes = sys.argv[1:]
    close_in_forks(connection := shared_connection(line))
    station = Station(connection, mmap.mmap(shared_file(memory), 0), bool(int(spins)))
    Question.ask = station.ask
    # A scheduler signals every process of a job, and the trainer needs its envs to save them.
    with (
        dying_with_parent(),  # even if it hangs in the env
        handling_signals(lambda *_: None),
        hiding_arguments([]),
        reporting_faults(owns_process=False),
        noting_stacks(shared_file(notes), 0.75 * float(timeout), lambda: station.task),
        lingering(),
        contextlib.closing(station),
        contextlib.suppress(_HungUp),
    ):
        station.serve()


if __name__ == "__main__":
    main()
