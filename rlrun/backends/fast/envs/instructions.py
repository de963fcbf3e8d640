"""The instructions around the functions of a compiled env: they decode, check and encode.

Once `fault[0]` is set, they and the env's own functions do nothing more.
"""

import math

import numpy as np

from rlrun.backends.fast.runtime.jit import (
    Bytes,
    Doubles,
    Floats,
    Integers,
    exact_instruction,
    part,
)
from rlrun.envs.episodes import LENGTH, RETURN, reduce_numbers

# The values of `fault[0]`. The first five say that this function of the env raised an error.
START, ADVANCE, OBSERVE, MASK, INFORM = range(1, 6)
BAD_REWARD, NOT_FINITE, OUTSIDE_SPACE, NO_LEGAL_ACTION = range(6, 10)

REWARD, TERMINATED = range(2)  # the places of what `advance` returned, in `outcome`

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_reduce_numbers = part(reduce_numbers)


@exact_instruction
def decode_choices(out: Integers, x: Integers, low: Integers, n_envs: int, size: int) -> None:
    for env in range(n_envs):
        for i in range(size):
            out[env * size + i] = x[env * size + i] + low[i]


@exact_instruction
def decode_reals(
    out: Doubles, x: Floats, sources: Integers, rules: Doubles, n_envs: int, size: int
) -> None:
    """As `Actions.decode` does. Each number comes from its column in `sources`, and has a row of
    `rules`: low, high, centre, radius, and the bits of its float, or 0 for a whole number."""
    for env in range(n_envs):
        for i in range(size):
            low, high, bits = rules[5 * i], rules[5 * i + 1], rules[5 * i + 4]
            value = rules[5 * i + 2] + rules[5 * i + 3] * x[env * size + sources[i]]
            value = low if value < low else value
            value = high if value > high else value
            if bits == 0:
                value = np.rint(value)
            out[env * size + i] = np.float32(value) if bits == 32 else value


@exact_instruction
def count_step(
    fault: Integers,
    outcome: Doubles,
    totals: Doubles,
    reward: Floats,
    terminated: Bytes,
    ended: Bytes,
    limit: int,
) -> None:
    """Adds what `advance` returned to the episode, and ends that at the time limit."""
    if fault[0] == 0 and not math.fabs(outcome[REWARD]) <= _LARGEST_FLOAT32:
        fault[0] = BAD_REWARD
    totals[RETURN] += outcome[REWARD]
    totals[LENGTH] += 1
    reward[0] = outcome[REWARD]
    terminated[0] = outcome[TERMINATED] != 0
    ended[0] = (outcome[TERMINATED] != 0) | (totals[LENGTH] >= limit)


@exact_instruction
def pick_numbers(out: Doubles, info: Doubles, places: Integers, count: int) -> None:
    """A place of -1 stands for a key that the env does not have."""
    for i in range(count):
        out[i] = info[places[i]] if places[i] >= 0 else math.nan


@exact_instruction
def tally(pairs: Doubles, numbers: Doubles, kinds: Integers, count: int) -> None:
    _reduce_numbers(pairs, numbers, kinds, count)


@exact_instruction
def encode(
    fault: Integers, out: Floats, twin: Floats, numbers: Doubles, layout: Integers, count: int
) -> None:
    """Turns what `observe` filled into a network's input, in `out` and in `twin`.

    For each number, `layout` has whether it is whole, and its one-hot's width and first value.
    """
    if fault[0]:
        return
    column = 0
    for index in range(count):
        value, width = numbers[index], layout[3 * index + 1]
        if not math.fabs(value) <= _LARGEST_FLOAT32:
            fault[0] = NOT_FINITE
        if layout[3 * index]:
            value = np.trunc(value)
        if width == 0:
            out[column] = twin[column] = value
            column += 1
        else:
            value -= layout[3 * index + 2]
            if fault[0] == 0 and not 0 <= value < width:
                fault[0] = OUTSIDE_SPACE
            for choice in range(width):
                out[column + choice] = twin[column + choice] = choice == value
            column += width


@exact_instruction
def check_mask(
    fault: Integers,
    out: Bytes,
    twin: Bytes,
    legal: Bytes,
    counts: Integers,
    heads: int,
    ended: Bytes,
) -> None:
    """Copies what `mask` filled. At an episode's end, a head with no legal choice allows all."""
    start = 0
    for head in range(heads):
        n_legal = 0
        for index in range(start, start + counts[head]):
            n_legal += legal[index] != 0
        if fault[0] == 0 and n_legal == 0 and not ended[0]:
            fault[0] = NO_LEGAL_ACTION
        for index in range(start, start + counts[head]):
            out[index] = twin[index] = (legal[index] != 0) | (n_legal == 0)
        start += counts[head]
