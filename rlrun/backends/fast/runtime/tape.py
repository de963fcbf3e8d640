"""A tape: a table of instructions with the addresses of their matrices, which one call runs."""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from rlrun.backends.fast.runtime.jit import (
    I64x2,
    Instruction,
    Integers,
    aligned_zeros,
    instruction,
    kernel,
    unchecked,
)

_ARGUMENTS = 12  # the most that an instruction takes
ROW_WIDTH = 1 + _ARGUMENTS


@dataclass(eq=False)
class Storage:
    """The memory of one matrix. Unless it is given an `array`, the tape lends it one for as long
    as it is in use."""

    size: int
    array: np.ndarray | None = None


class Live(int):
    """A size that is known only as the tape runs: `factor` times what `counter` then holds. As an
    int, it is the most that the size can be."""

    counter: np.ndarray
    factor: int

    def __new__(cls, most: int, counter: np.ndarray, factor: int = 1) -> "Live":
        live = super().__new__(cls, most)
        live.counter, live.factor = counter, factor
        return live

    def __mul__(self, other: int) -> "Live":
        return Live(int(self) * other, self.counter, self.factor * other)

    __rmul__ = __mul__


class TapeStep(NamedTuple):
    """One call of an instruction. Its first argument takes the result."""

    instruction: Instruction
    arguments: tuple[Storage | int, ...]


def step_on(called: Instruction, *arguments: Storage | np.ndarray | int) -> TapeStep:
    """A step whose arguments may also be arrays that exist already."""
    words = (Storage(a.size, a) if isinstance(a, np.ndarray) else a for a in arguments)
    return TapeStep(called, tuple(words))


class Tape:
    """Steps that are ready to be run."""

    def __init__(self, steps: list[TapeStep]) -> None:
        self.steps = steps
        _lend_memory(steps)
        n_live = sum(isinstance(each, Live) for step in steps for each in step.arguments)
        self.table = np.zeros((len(steps) + n_live, ROW_WIDTH), np.int64)
        for row, (called, arguments) in zip(self.table, self._with_sizing(steps), strict=True):
            row[: 1 + len(arguments)] = called.address(), *map(_word, arguments)
        self.run: Callable[[], None] = functools.partial(_run_from_python, self.table)

    def _with_sizing(self, steps: list[TapeStep]) -> list[TapeStep]:
        """Before a step come others that write its `Live` sizes into its row of the table."""
        rows: list[TapeStep] = []
        for step in steps:
            live = [
                (at, each) for at, each in enumerate(step.arguments, 1) if isinstance(each, Live)
            ]
            row = self.table[len(rows) + len(live)]
            rows += [step_on(_set_size, row[at:], size.counter, size.factor) for at, size in live]
            rows.append(step)
        return rows


@instruction
def _set_size(word: Integers, counter: Integers, factor: int) -> None:
    word[0] = counter[0] * factor


def _word(argument: Storage | int) -> int:
    if not isinstance(argument, Storage):
        return argument
    assert argument.array is not None
    return argument.array.ctypes.data


def _lend_memory(steps: list[TapeStep]) -> None:
    """Hands on each array as soon as its matrix is done with, which keeps the work in the cache."""
    uses = [[each for each in step.arguments if isinstance(each, Storage)] for step in steps]
    last_use = {each: at for at, used in enumerate(uses) for each in used if each.array is None}
    free: defaultdict[int, list[np.ndarray]] = defaultdict(list)
    for at, used in enumerate(uses):
        for each in used:
            if each.array is None:
                each.array = free[each.size].pop() if free[each.size] else aligned_zeros(each.size)
        for each in dict.fromkeys(used):
            if each.array is not None and last_use.get(each) == at:
                free[each.size].append(each.array)


@intrinsic  # type: ignore[untyped-decorator]
def pointer_to(_: Any, array: Any) -> Any:
    """The address of an array's first element."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic  # type: ignore[untyped-decorator]
def call_row(_: Any, table: Any, row: Any) -> Any:
    """Calls the function that a row starts with, on the rest of the row. In C's calling conventions
    pointers and whole numbers travel alike, and a function ignores any that it does not take."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(64)
        data = builder.gep(values[0], [builder.mul(values[1], word(ROW_WIDTH))])
        address, *words = (builder.load(builder.gep(data, [word(i)])) for i in range(ROW_WIDTH))
        kind = ir.FunctionType(ir.VoidType(), [word] * _ARGUMENTS)
        builder.call(builder.inttoptr(address, kind.as_pointer()), words)
        return context.get_dummy_value()

    return types.void(table, types.int64), emit


@kernel
def run_table(table: I64x2) -> None:
    """Calls the instruction in each row of the table."""
    for step in range(len(table)):
        call_row(pointer_to(table), step)


_run_from_python = unchecked(run_table)
