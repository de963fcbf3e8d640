"""The instructions that work on each of `size` elements.

tanh, exp and erf are written out, because a library call would stop their loops vectorising.
An instruction whose name ends in `_gradient` carries `grad` back through an activation.
"""

import math

import numpy as np

from rlrun.backends.fast.runtime.jit import (
    Doubles,
    Floats,
    Integers,
    inlined,
    instruction,
    vector_instruction,
)

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_INFINITY = np.float32(math.inf)
_EXP_LOWEST = np.float32(-87)  # exp of anything lower is denormal
_EXP_HIGHEST, _EXP_OVERFLOW = np.float32(88), np.float32(88.73)  # for 2^n, and for the result
_NORMAL_PEAK = np.float32(1 / math.sqrt(2 * math.pi))

# A dead unit's moments decay into denormals, which are up to 100 times slower to multiply.
_NEGLIGIBLE = np.float32(1e-30)


@instruction
def add(out: Floats, a: Floats, b: Floats, size: int) -> None:
    for i in range(size):
        out[i] = a[i] + b[i]


@instruction
def subtract(out: Floats, a: Floats, b: Floats, size: int) -> None:
    for i in range(size):
        out[i] = a[i] - b[i]


@instruction
def multiply(out: Floats, a: Floats, b: Floats, size: int) -> None:
    for i in range(size):
        out[i] = a[i] * b[i]


@instruction
def divide(out: Floats, a: Floats, b: Floats, size: int) -> None:
    for i in range(size):
        out[i] = a[i] / b[i]


@instruction
def divide_by_number(out: Floats, a: Floats, number: Floats, size: int) -> None:
    divisor = number[0]
    for i in range(size):
        out[i] = a[i] / divisor


@instruction
def minimum(out: Floats, a: Floats, b: Floats, size: int) -> None:
    for i in range(size):
        out[i] = a[i] if (a[i] < b[i]) | (a[i] != a[i]) else b[i]  # NaN stays NaN


@instruction
def maximum(out: Floats, a: Floats, b: Floats, size: int) -> None:
    for i in range(size):
        out[i] = a[i] if (a[i] > b[i]) | (a[i] != a[i]) else b[i]


@instruction
def greater(out: Floats, a: Floats, b: Floats, size: int) -> None:
    for i in range(size):
        out[i] = _ONE if a[i] > b[i] else _ZERO


@instruction
def where(out: Floats, condition: Floats, a: Floats, b: Floats, size: int) -> None:
    for i in range(size):
        first, second = a[i], b[i]
        out[i] = first if condition[i] != _ZERO else second


@inlined
def exp_of(x: np.float32) -> np.float32:
    """exp(n log 2 + r) = 2^n exp(r), where |r| < 0.35 leaves a short Taylor series."""
    held = min(x, _EXP_HIGHEST) if x > _EXP_LOWEST else _EXP_LOWEST
    n = np.rint(held * np.float32(1 / math.log(2)))
    # log 2 in two pieces, of which the first multiplies exactly.
    r = x - n * np.float32(355 / 512) - n * np.float32(math.log(2) - 355 / 512)
    series = np.float32(1 / 720) + r * np.float32(1 / 5040)
    series = np.float32(1 / 24) + r * (np.float32(1 / 120) + r * series)
    series = _ONE + r * (_ONE + r * (_HALF + r * (np.float32(1 / 6) + r * series)))
    result = np.int32(np.int32(n) + 127 << 23).view(np.float32) * series
    return _ZERO if x < _EXP_LOWEST else _INFINITY if x > _EXP_OVERFLOW else result


@instruction
def exp(out: Floats, x: Floats, size: int) -> None:
    for i in range(size):
        out[i] = exp_of(x[i])


@instruction
def log(out: Floats, x: Floats, size: int) -> None:
    for i in range(size):
        out[i] = math.log(x[i])


@instruction
def sqrt(out: Floats, x: Floats, size: int) -> None:
    for i in range(size):
        out[i] = math.sqrt(x[i])


@instruction
def softplus(out: Floats, x: Floats, size: int) -> None:
    for i in range(size):
        out[i] = max(x[i], _ZERO) + math.log1p(math.exp(-abs(x[i])))


@inlined
def tanh_of(x: np.float32) -> np.float32:
    """A Pade fraction n / d gives tanh(x / 4), and tanh(2y) = 2t / (1 + t^2) is applied twice."""
    held = np.float32(9) if x > 9 else np.float32(-9) if x < -9 else x
    y = np.float32(0.25) * held
    square = y * y
    n = y * (_ONE + square * (np.float32(1 / 9) + square * np.float32(1 / 945)))
    d = _ONE + square * (np.float32(4 / 9) + square * np.float32(1 / 63))
    n, d = (n + n) * d, d * d + n * n
    return (n + n) * d / (d * d + n * n)


@vector_instruction
def tanh(out: Floats, x: Floats, size: int) -> None:
    for i in range(size):
        out[i] = tanh_of(x[i])


@instruction
def normal_cdf(out: Floats, x: Floats, bell: Floats, size: int) -> None:
    """`bell` is exp(-x^2 / 2). Abramowitz and Stegun's 26.2.17, which is right to 1e-7."""
    for i in range(size):
        t = _ONE / (_ONE + np.float32(0.2316419) * abs(x[i]))
        series = np.float32(1.781477937) + t * (
            np.float32(-1.821255978) + t * np.float32(1.330274429)
        )
        series = t * (np.float32(0.31938153) + t * (np.float32(-0.356563782) + t * series))
        tail = _NORMAL_PEAK * bell[i] * series
        out[i] = tail if x[i] < _ZERO else _ONE - tail


@instruction
def relu_gradient(out: Floats, grad: Floats, result: Floats, size: int) -> None:
    for i in range(size):
        passed = grad[i]
        out[i] = passed if result[i] > _ZERO else _ZERO


@instruction
def tanh_gradient(out: Floats, grad: Floats, result: Floats, size: int) -> None:
    for i in range(size):
        out[i] = grad[i] * (_ONE - result[i] * result[i])


@instruction
def polyak_update(target: Floats, source: Floats, tau: Floats, size: int) -> None:
    share = tau[0]
    for i in range(size):
        target[i] = (_ONE - share) * target[i] + share * source[i]


@vector_instruction
def adam_step(
    weights: Floats,
    mean: Floats,
    square: Floats,
    steps: Integers,
    grads: Floats,
    settings: Floats,
    beta1: Doubles,
    size: int,
) -> None:
    """`settings` holds the learning rate, whether to step at all, eps, and the largest norm."""
    lr, eps, total = settings[0], settings[2], _ZERO
    if settings[1] == _ZERO:
        return
    steps[0] += 1
    for i in range(size):
        total += grads[i] * grads[i]
    scale = np.float32(min(settings[3] / (math.sqrt(total) + 1e-6), 1.0))
    step_size = np.float32(lr / (1 - beta1[0] ** float(steps[0])))
    kept, taken = np.float32(beta1[0]), np.float32(1 - beta1[0])
    unbias = np.float32(1 / math.sqrt(1 - 0.999 ** float(steps[0])))
    for i in range(size):
        grad = grads[i] * scale
        m = kept * mean[i] + taken * grad
        v = np.float32(0.999) * square[i] + np.float32(0.001) * grad * grad
        m = _ZERO if abs(m) < _NEGLIGIBLE else m
        v = _ZERO if v < _NEGLIGIBLE else v
        mean[i], square[i] = m, v
        weights[i] -= step_size * m / (np.sqrt(v) * unbias + eps)
