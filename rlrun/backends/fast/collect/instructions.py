"""The instructions of `StepTapes`. `draw[0]` is the step's row in a block of random numbers."""

import math

import numpy as np

from rlrun.backends.fast.runtime.jit import Bytes, Doubles, Floats, Integers, exact_instruction
from rlrun.spaces.scalers import CLIP

_CLIP = np.float32(CLIP)


@exact_instruction
def copy_block(out: Bytes, x: Bytes, block: Integers, size: int) -> None:
    """Copies `size` bytes into the block of `out` with the number `block[0]`."""
    start = block[0] * size
    for i in range(size):
        out[start + i] = x[i]


@exact_instruction
def standardize(out: Floats, x: Floats, scaler: Floats, rows: int, width: int) -> None:
    """As `ObservationScaler` does. `scaler` has a row of shifts, and then one of scales."""
    for row in range(rows):
        for i in range(width):
            value = (x[row * width + i] - scaler[i]) * scaler[width + i]
            value = -_CLIP if value < -_CLIP else value
            out[row * width + i] = _CLIP if value > _CLIP else value


@exact_instruction
def bytes_to_floats(out: Floats, x: Bytes, size: int) -> None:
    for i in range(size):
        out[i] = x[i]


@exact_instruction
def floats_to_integers(out: Integers, x: Floats, size: int) -> None:
    for i in range(size):
        out[i] = int(x[i])


@exact_instruction
def load_noise(out: Floats, noise: Doubles, draw: Integers, size: int) -> None:
    for i in range(size):
        out[i] = noise[draw[0] * size + i]


@exact_instruction
def correlate_noise(
    out: Floats, state: Doubles, settings: Doubles, noise: Doubles, draw: Integers, size: int
) -> None:
    """`OrnsteinUhlenbeck.advance`. `settings` are its correlation and its two scales."""
    for i in range(size):
        scale = settings[2] if state[i] == 0 else settings[1]
        state[i] = settings[0] * state[i] + scale * noise[draw[0] * size + i]
        out[i] = state[i]


@exact_instruction
def random_reals(
    actions: Floats, explore: Bytes, uniform: Doubles, draw: Integers, n_envs: int, size: int
) -> None:
    """Gives each env that explores an action in [-1, 1]."""
    for i in range(n_envs * size):
        if explore[draw[0] * n_envs + i // size]:
            actions[i] = 2 * uniform[draw[0] * n_envs * size + i] - 1


@exact_instruction
def random_choices(
    actions: Integers,
    explore: Bytes,
    uniform: Doubles,
    draw: Integers,
    n_envs: int,
    size: int,
    heads: int,
    counts: Integers,
    mask: Bytes,
    mask_stride: int,
) -> None:
    """Gives each env that explores a legal choice in each head. A stride of 0 shares one mask."""
    for env in range(n_envs):
        if not explore[draw[0] * n_envs + env]:
            continue
        start = env * mask_stride
        for head in range(heads):
            n_legal = 0
            for choice in range(counts[head]):
                n_legal += mask[start + choice] != 0
            to_skip = int(uniform[(draw[0] * n_envs + env) * size + head] * n_legal)
            for choice in range(counts[head]):
                if mask[start + choice]:
                    if to_skip == 0:
                        actions[env * size + head] = choice
                    to_skip -= 1
            start += counts[head]


@exact_instruction
def take_choices(
    actions: Floats,
    choices: Integers,
    explore: Bytes,
    draw: Integers,
    n_envs: int,
    size: int,
    heads: int,
) -> None:
    """Puts the random choices of each env that explores into its mixed action."""
    for env in range(n_envs):
        for head in range(heads if explore[draw[0] * n_envs + env] else 0):
            actions[env * size + head] = choices[env * size + head]


@exact_instruction
def fill_rows(
    out: Floats, value: Floats, flags: Bytes, block: Integers, n_envs: int, size: int
) -> None:
    """Of the envs whose flag is set, in that `block` of flags."""
    for env in range(n_envs):
        for i in range(size if flags[block[0] * n_envs + env] else 0):
            out[env * size + i] = value[0]


@exact_instruction
def store_numbers(
    floats: Floats,
    doubles: Doubles,
    info: Doubles,
    default: Doubles,
    slot: Integers,
    n_envs: int,
    n_keys: int,
    width: int,
    itemsize: int,
) -> None:
    """One key's numbers, into a column that is `floats` or `doubles` by its `itemsize`."""
    for env in range(n_envs):
        number = default[0] if math.isnan(info[env * n_keys]) else info[env * n_keys]
        if itemsize == 4:
            floats[(slot[0] * n_envs + env) * width] = number
        else:
            doubles[(slot[0] * n_envs + env) * width] = number
