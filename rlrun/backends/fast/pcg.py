"""NumPy's PCG64 generator (O'Neill, 2014), so that a native env resets as Gymnasium's does."""

import numpy as np

from rlrun.backends.fast.jit import U64, kernel

_MULTIPLIER_HIGH, _MULTIPLIER_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)
_HALF, _LOW_HALF = np.uint64(32), np.uint64(0xFFFFFFFF)


def seeded(seed: int) -> np.ndarray:
    """The 128-bit state and increment, each as a high and a low word."""
    words = np.random.PCG64(seed).state["state"]
    return np.array([*divmod(words["state"], 2**64), *divmod(words["inc"], 2**64)], np.uint64)


@kernel
def uniform(rng: U64, low: float, high: float) -> float:
    """The next number between `low` and `high`, as NumPy's generator would draw it."""
    # state = state * multiplier + increment. The product of the low words needs 128 bits,
    # so its upper half is worked out from 32-bit pieces.
    a1, a0 = rng[1] >> _HALF, rng[1] & _LOW_HALF
    b1, b0 = _MULTIPLIER_LOW >> _HALF, _MULTIPLIER_LOW & _LOW_HALF
    middle = a1 * b0 + (a0 * b0 >> _HALF)
    overflow = a1 * b1 + (middle >> _HALF) + (a0 * b1 + (middle & _LOW_HALF) >> _HALF)
    lower = rng[1] * _MULTIPLIER_LOW + rng[3]
    upper = overflow + rng[0] * _MULTIPLIER_LOW + rng[1] * _MULTIPLIER_HIGH + rng[2]
    upper += np.uint64(lower < rng[3])
    rng[0], rng[1] = upper, lower

    folded, turn = upper ^ lower, upper >> np.uint64(58)
    bits = folded >> turn | folded << (np.uint64(64) - turn & np.uint64(63))
    return low + (high - low) * (float(bits >> np.uint64(11)) * 2.0**-53)
