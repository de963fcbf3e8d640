"""Shares the rows of large products among threads.

No row's result depends on who computes it, so any number of threads gives the same bits. A part
goes to whichever thread claims it first. So a helper that gets no core holds nothing up.
"""

import itertools
import threading
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlrun.backends.fast.kernels import sparse, tiles
from rlrun.backends.fast.runtime.jit import I64x2, Integers, instruction, part, threaded_kernel
from rlrun.backends.fast.runtime.tape import (
    ROW_WIDTH,
    Tape,
    TapeStep,
    call_row,
    pointer_to,
    step_on,
)

_SMALLEST_PART = 400_000  # multiplications, which take several times as long as a handover
_PATIENCE = 10_000  # looks at the board in vain, a few milliseconds, before a helper ends
_FIRST, _STOP, _INNER, _COLUMNS = 6, 7, 8, 9  # places among the arguments of `tiles.product`

# The board's first row has these two counts of parts. Each other row is the call for one part.
_UNCLAIMED, _UNFINISHED = 0, 1


class Threads:
    """The calling thread and `size - 1` helpers, which live only while they are kept busy."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._board = np.zeros((1 + size, ROW_WIDTH), np.int64)
        self._helpers: list[threading.Thread] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Threads, (self._size,)

    def share_out(self, tape: Tape) -> Tape:
        """A tape that computes the same."""
        parts = [self._parts_of(step) for step in tape.steps]
        if not any(parts):
            return tape
        steps = [
            step_on(_run_parts, self._board, Tape(its).table, len(its)) if its else step
            for step, its in zip(tape.steps, parts, strict=True)
        ]
        return _SharedTape(steps, tape, self)

    def muster(self) -> None:
        """Starts new helpers in place of those that have ended."""
        self._helpers = [helper for helper in self._helpers if helper.is_alive()]
        while len(self._helpers) < self._size - 1:
            self._helpers.append(threading.Thread(target=_help, args=[self._board]))
            self._helpers[-1].start()

    def _parts_of(self, step: TapeStep) -> list[TapeStep]:
        """Nothing for a step that is not worth sharing."""
        if step.instruction not in (tiles.product, sparse.sparse_product):
            return []
        arguments: Any = step.arguments
        rows = arguments[_STOP] - arguments[_FIRST]
        work = rows * arguments[_INNER] * arguments[_COLUMNS]
        count = min(self._size, work // _SMALLEST_PART, rows // tiles.LANES)
        if count < 2:
            return []
        edges = [arguments[_FIRST] + rows * index // count for index in range(count + 1)]
        return [
            TapeStep(step.instruction, (*arguments[:_FIRST], first, stop, *arguments[_INNER:]))
            for first, stop in itertools.pairwise(edges)
        ]


class _SharedTape(Tape):
    def __init__(self, steps: list[TapeStep], original: Tape, threads: Threads) -> None:
        super().__init__(steps)
        self._original = original  # it owns the memory that the parts work on
        run = self.run

        def run_with_helpers() -> None:
            threads.muster()
            run()

        self.run = run_with_helpers


@intrinsic  # type: ignore[untyped-decorator]
def _atomically(_: Any, board: Any, place: Any, operation: Any, operand: Any) -> Any:
    """Applies one of LLVM's atomic operations to a count. Returns the count as it was before."""
    if not isinstance(operation, types.StringLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = builder.gep(values[0], [values[1]])
        if operation.literal_value == "load":
            return builder.load_atomic(count, "seq_cst", align=8)
        return builder.atomic_rmw(operation.literal_value, count, values[3], "seq_cst")

    return types.int64(board, types.int64, operation, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def _yield_the_core(_: Any) -> Any:
    """Lets another thread run, if one is waiting for this core."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "sched_yield"), [])

    return types.int32(), emit


@part
def _do_a_part(board: Integers) -> bool:
    """Returns whether there was one to claim."""
    if _atomically(board, _UNCLAIMED, "load", 0) <= 0:
        return False
    claimed = _atomically(board, _UNCLAIMED, "sub", 1)
    if claimed > 0:
        call_row(board, claimed)
        _atomically(board, _UNFINISHED, "sub", 1)
    return claimed > 0


@instruction
def _run_parts(board: Integers, table: Integers, count: int) -> None:
    """Puts the `count` calls in `table` on the board, and returns when all have been made."""
    for i in range(count * ROW_WIDTH):
        board[ROW_WIDTH + i] = table[i]
    _atomically(board, _UNFINISHED, "xchg", count)
    _atomically(board, _UNCLAIMED, "xchg", count)
    while _do_a_part(board):
        pass
    while _atomically(board, _UNFINISHED, "load", 0):
        _yield_the_core()


@threaded_kernel
def _help(board: I64x2) -> None:
    in_vain = 0
    while in_vain < _PATIENCE:
        if _do_a_part(pointer_to(board)):
            in_vain = 0
        else:
            in_vain += 1
            _yield_the_core()
