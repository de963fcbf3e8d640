"""tanh and exp in place, without the library calls that would stop their loops vectorising."""

import math

import numpy as np

from rlrun.backends.fast.jit import F32, kernel, vector_kernel

_LOWEST = np.float32(-87)  # exp of anything lower is denormal


@vector_kernel
def tanh(values: F32) -> None:
    """A Pade fraction n / d gives tanh(x / 4), and tanh(2y) = 2t / (1 + t^2) is applied twice."""
    one = np.float32(1)
    for index in range(len(values)):
        x = values[index]
        y = np.float32(0.25) * (np.float32(9) if x > 9 else np.float32(-9) if x < -9 else x)
        square = y * y
        n = y * (one + square * (np.float32(1 / 9) + square * np.float32(1 / 945)))
        d = one + square * (np.float32(4 / 9) + square * np.float32(1 / 63))
        n, d = (n + n) * d, d * d + n * n
        values[index] = (n + n) * d / (d * d + n * n)


@kernel
def exp_of_negatives(values: F32) -> None:
    """exp(n log 2 + r) = 2^n exp(r), where |r| < 0.35 leaves a short Taylor series."""
    for index in range(len(values)):
        x = values[index]
        held = x if x > _LOWEST else _LOWEST
        n = np.rint(held * np.float32(1 / math.log(2)))
        # log 2 in two pieces, of which the first multiplies exactly.
        r = x - n * np.float32(355 / 512) - n * np.float32(math.log(2) - 355 / 512)
        series = np.float32(1 / 720) + r * np.float32(1 / 5040)
        series = np.float32(1 / 24) + r * (np.float32(1 / 120) + r * series)
        series = np.float32(1 / 2) + r * (np.float32(1 / 6) + r * series)
        series = np.float32(1) + r * (np.float32(1) + r * series)
        power = np.int32(np.int32(n) + 127 << 23).view(np.float32)
        values[index] = np.float32(0) if x < _LOWEST else power * series
