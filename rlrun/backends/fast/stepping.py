"""The compiled loop that acts in N copies of a compiled env, and fills the buffer."""

import math
from typing import NamedTuple

import numpy as np

from rlrun.backends.fast.env_functions import RETURNED, REWARD, TERMINATED
from rlrun.backends.fast.jit import (
    F32,
    F64,
    I64,
    Bool,
    Boolx2,
    Doubles,
    F32x2,
    F64x2,
    Floats,
    I64x2,
    Integers,
    exact_instruction,
    kernel,
    part,
    unchecked,
)
from rlrun.backends.fast.tape import call, replay

# Each env has these four rows in the table of calls.
START, ADVANCE, OBSERVE, MASK = range(4)

# A fault is one of those four, if that function raised an error, or else one of these.
NO_FAULT, BAD_REWARD, NOT_FINITE, OUTSIDE_SPACE, NO_LEGAL_ACTION = -1, 4, 5, 6, 7

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class EnvBatch(NamedTuple):
    """N copies of a compiled env."""

    step_limit: int
    calls: I64x2  # a table like a tape's, with four rows for each env
    result: F64  # what the latest call left
    numbers: F64  # what `observe` fills
    layout: I64x2  # for each number: whether it is whole, and its one-hot's width and first value
    legal: Bool  # what `mask` fills
    counts: I64  # the choices of each head, or nothing if there is no mask
    vector: F32x2  # what the agents see now
    mask: Boolx2
    next_vector: F32x2  # where the latest actions led
    next_mask: Boolx2
    reward: F32
    terminated: Bool
    ended: Bool
    returns: F64  # of the episodes under way
    lengths: I64
    finished: F64x2  # gets a row (return, length) for each episode that ends


class Tables(NamedTuple):
    """Those of `StepTapes`, and one that puts the actions into the env's own units."""

    acting: I64x2
    remembering: I64x2
    exploring: I64x2
    decoding: I64x2
    storing: I64x2
    n_random: I64
    draw: I64
    slot: I64
    slots: int  # in the buffer


@exact_instruction
def decode_choices(out: Integers, x: Integers, low: Integers, n_envs: int, size: int) -> None:
    for env in range(n_envs):
        for i in range(size):
            out[env * size + i] = x[env * size + i] + low[i]


@exact_instruction
def decode_reals(
    out: Doubles, x: Floats, bounds: Doubles, n_envs: int, size: int, bits: int
) -> None:
    """As `Actions.decode` does, for floats of so many `bits`, or whole numbers if that is 0."""
    for env in range(n_envs):
        for i in range(size):
            value = bounds[2 * size + i] + bounds[3 * size + i] * x[env * size + i]
            value = min(max(value, bounds[i]), bounds[size + i])
            if bits == 0:
                value = np.rint(value)
            out[env * size + i] = np.float32(value) if bits == 32 else value


@part
def _has_returned(calls: I64x2, result: F64, env: int, function: int) -> bool:
    result[RETURNED] = 0
    call(calls[4 * env + function])
    return result[RETURNED] == 1


@part
def _encode(numbers: F64, layout: I64x2, vector: F32) -> int:
    column = 0
    for index in range(len(numbers)):
        value, width = numbers[index], layout[index, 1]
        if not abs(value) <= _LARGEST_FLOAT32:
            return NOT_FINITE
        if layout[index, 0]:
            value = np.trunc(value)
        if width == 0:
            vector[column] = value
            column += 1
            continue
        if not 0 <= value - layout[index, 2] < width:
            return OUTSIDE_SPACE
        for choice in range(width):
            vector[column + choice] = choice == value - layout[index, 2]
        column += width
    return NO_FAULT


@part
def _copy_mask(legal: Bool, counts: I64, mask: Bool, terminated: bool, ended: bool) -> int:
    """As `check_mask` does: at an episode's end, a head with no legal choice allows them all."""
    start = 0
    for count in counts:
        has_choice = False
        for index in range(start, start + count):
            has_choice |= legal[index] and not terminated
        if not (has_choice or ended):
            return NO_LEGAL_ACTION
        for index in range(start, start + count):
            mask[index] = legal[index] or not has_choice
        start += count
    return NO_FAULT


@part
def _show(envs: EnvBatch, env: int, vector: F32, mask: Bool, terminated: bool, ended: bool) -> int:
    if not _has_returned(envs.calls, envs.result, env, OBSERVE):
        return OBSERVE
    fault = _encode(envs.numbers, envs.layout, vector)
    if fault != NO_FAULT or len(mask) == 0:
        return fault
    if not (terminated or _has_returned(envs.calls, envs.result, env, MASK)):
        return MASK
    return _copy_mask(envs.legal, envs.counts, mask, terminated, ended)


@kernel
def show(envs: EnvBatch, env: int, restart: bool) -> int:
    """Puts one env's state into the view, and returns any fault. To `restart` is to reset first."""
    if restart:
        envs.returns[env] = envs.lengths[env] = 0
        if not _has_returned(envs.calls, envs.result, env, START):
            return START
    return _show(envs, env, envs.vector[env], envs.mask[env], False, False)


@part
def _step(envs: EnvBatch, env: int) -> int:
    if not _has_returned(envs.calls, envs.result, env, ADVANCE):
        return ADVANCE
    reward, terminated = envs.result[REWARD], envs.result[TERMINATED] == 1
    if not math.fabs(reward) <= _LARGEST_FLOAT32:
        return BAD_REWARD
    envs.returns[env] += reward
    envs.lengths[env] += 1
    ended = terminated or envs.lengths[env] >= envs.step_limit
    envs.reward[env] = reward
    envs.terminated[env] = terminated
    envs.ended[env] = ended
    fault = _show(envs, env, envs.next_vector[env], envs.next_mask[env], terminated, ended)
    for index in range(envs.vector.shape[1]):
        envs.vector[env, index] = envs.next_vector[env, index]
    for index in range(envs.mask.shape[1]):
        envs.mask[env, index] = envs.next_mask[env, index]
    return fault


@unchecked
@kernel
def collect(
    envs: EnvBatch, tables: Tables, time: int, vector_steps: int, until_episode: bool
) -> tuple[int, int, int, int]:
    """Takes steps that lie within one block of draws. Returns how many it took, the episodes
    finished, and any fault with the env that has it."""
    n_envs, n_episodes = len(envs.reward), 0
    for taken in range(vector_steps):
        tables.draw[0] = draw = (time + taken) % len(tables.n_random)
        tables.slot[0] = (time + taken) % tables.slots
        replay(tables.acting if tables.n_random[draw] < n_envs else tables.remembering)
        if tables.n_random[draw]:
            replay(tables.exploring)
        replay(tables.decoding)
        for env in range(n_envs):
            fault = _step(envs, env)
            if fault == NO_FAULT and envs.ended[env]:
                envs.finished[n_episodes, 0] = envs.returns[env]
                envs.finished[n_episodes, 1] = envs.lengths[env]
                n_episodes += 1
                fault = show(envs, env, True)
            if fault != NO_FAULT:
                return taken, n_episodes, fault, env
        replay(tables.storing)
        if until_episode and n_episodes:
            return taken + 1, n_episodes, NO_FAULT, 0
    return vector_steps, n_episodes, NO_FAULT, 0
