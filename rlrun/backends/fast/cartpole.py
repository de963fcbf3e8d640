"""CartPole (Barto, Sutton and Anderson, 1983), with Gymnasium's constants and rounding.

The state is position, velocity, angle and angular velocity.
"""

import math

from rlrun.backends.fast.jit import F64, U64, kernel
from rlrun.backends.fast.pcg import uniform

STATE_SIZE = 4

_GRAVITY, _PUSH, _SECONDS = 9.8, 10.0, 0.02
_POLE_MASS, _MASS, _HALF_LENGTH = 0.1, 1.1, 0.5
_MOMENT = _POLE_MASS * _HALF_LENGTH
_TRACK_END, _FALLEN = 2.4, 12 * 2 * math.pi / 360


@kernel
def reset(state: F64, rng: U64) -> None:
    for index in range(STATE_SIZE):
        state[index] = uniform(rng, -0.05, 0.05)


@kernel
def step(state: F64, action: int) -> tuple[float, bool]:
    """Returns the reward, and whether the episode terminated."""
    velocity, spin = state[1], state[3]
    cos, sin = math.cos(state[2]), math.sin(state[2])
    drive = ((_PUSH if action == 1 else -_PUSH) + _MOMENT * (spin * spin) * sin) / _MASS
    inertia = _HALF_LENGTH * (4 / 3 - _POLE_MASS * (cos * cos) / _MASS)
    angular_acceleration = (_GRAVITY * sin - cos * drive) / inertia
    state[0] += _SECONDS * velocity
    state[1] += _SECONDS * (drive - _MOMENT * angular_acceleration * cos / _MASS)
    state[2] += _SECONDS * spin
    state[3] += _SECONDS * angular_acceleration
    return 1.0, abs(state[0]) > _TRACK_END or abs(state[2]) > _FALLEN
