"""The calls that callbacks make to a run's envs, and the record that a resume repeats."""

from collections import defaultdict, deque
from typing import Any, Literal, NamedTuple

from rlrun.core.arguments import convert
from rlrun.core.state import State, split
from rlrun.envs.calls import COMPILED, Call
from rlrun.errors import ConfigError
from rlrun.training.components import Components, RunState

Where = Literal["train", "eval", "all"]

# Of the calls to one name. A resume that needed older ones says that it is not exact.
_MOST_CALLS, _MOST_BYTES = 1000, 4_000_000


class _Record(NamedTuple):
    number: int  # among all calls
    time: int  # in vector steps
    call: Call
    size: int  # bytes of its arrays


class EnvCalls:
    """A call in a callback's `setup` is not recorded, since a resume makes it again."""

    def __init__(self, parts: Components, state: RunState) -> None:
        self._parts = parts
        self._state = state
        self._records: dict[str, deque[_Record]] = defaultdict(deque)
        self._count = 0
        self._is_setup = True

    def end_setup(self) -> None:
        self._is_setup = False

    def make(self, call: Call, where: str) -> list[Any]:
        """Returns the results of the training envs, and then that of the evaluation env."""
        where = convert(where, Where, "where")
        envs, evaluator = self._parts.envs, self._parts.evaluator
        if self._parts.data_checksum is not None:
            raise ConfigError("A run on recorded data has no training envs, so it takes no calls.")
        if not envs.is_python:
            raise ConfigError(COMPILED)
        if where == "eval" and evaluator is None:
            raise ConfigError('A call with where="eval" needs callbacks.eval=true.')
        call, results = call.copy(), []
        if where != "eval":
            results += envs.call(call, restart=self._is_setup)
            if not self._is_setup and call.is_storable:
                self._record(self._parts.buffer.time, call)
        if where != "train" and evaluator:
            with self._state.stopwatch.evaluating():
                results += evaluator.call(call, self._is_setup)
        return results

    def history(self) -> list[tuple[int, State]]:
        """The calls to the training envs in their order, each with the vector steps since."""
        now = self._parts.buffer.time
        records = sorted(record for some in self._records.values() for record in some)
        return [(now - record.time, record.call.to_state()) for record in records]

    def load_history(self, history: list[tuple[int, State]]) -> None:
        for steps_ago, call in history:
            self._record(self._parts.buffer.time - steps_ago, Call(**call))

    def _record(self, time: int, call: Call) -> None:
        size = sum(array.nbytes for array in split(call.to_state())[1].values())
        records = self._records[call.name]
        records.append(_Record(self._count, time, call, size))
        self._count += 1
        while len(records) > _MOST_CALLS or (
            size and len(records) > 2 and sum(each.size for each in records) > _MOST_BYTES
        ):
            records.popleft()
