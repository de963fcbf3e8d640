"""Gymnasium's classic-control envs, with its constants, its resets and its float32 roundings.

A step takes an action in the env's own units, and returns the reward and whether it terminated.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rlrun.backends.fast.jit import F32, F64, U64, part
from rlrun.backends.fast.pcg import uniform

STATE_SIZE = 4  # the most that any of them needs


class Physics(NamedTuple):
    """The compiled functions of one classic-control env."""

    step: Callable[[F64, float], tuple[float, bool]]
    reset: Callable[[F64, U64], None]
    angles: int  # how many entries at the start of the state are angles


@part
def _cartpole(state: F64, action: float) -> tuple[float, bool]:
    """Position, velocity, angle and spin. The pole has mass 0.1 of 1.1, and half-length 0.5."""
    velocity, spin = state[1], state[3]
    cos, sin = math.cos(state[2]), math.sin(state[2])
    drive = ((10.0 if action == 1 else -10.0) + 0.05 * (spin * spin) * sin) / 1.1
    turning = (9.8 * sin - cos * drive) / (0.5 * (4 / 3 - 0.1 * (cos * cos) / 1.1))
    state[0] += 0.02 * velocity
    state[1] += 0.02 * (drive - 0.05 * turning * cos / 1.1)
    state[2] += 0.02 * spin
    state[3] += 0.02 * turning
    return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > 12 * 2 * math.pi / 360


@part
def _reset_cartpole(state: F64, rng: U64) -> None:
    for index in range(4):
        state[index] = uniform(rng, -0.05, 0.05)


@part
def _link_accelerations(
    a: float, b: float, da: float, db: float, torque: float
) -> tuple[float, float]:
    """Sutton and Barto's equations, for links of unit mass, length and inertia."""
    inertia, coupling = 3.5 + math.cos(b), 1.25 + 0.5 * math.cos(b)
    outer = 4.9 * math.sin(a + b)
    inner = 14.7 * math.sin(a) + outer - (0.5 * db + da) * db * math.sin(b)
    ddb = torque + coupling / inertia * inner - 0.5 * da * da * math.sin(b) - outer
    ddb /= 1.25 - coupling * coupling / inertia
    return -(coupling * ddb + inner) / inertia, ddb


@part
def _acrobot(state: F64, action: float) -> tuple[float, bool]:
    """Two angles and their spins, advanced 0.2 s by one Runge-Kutta step."""
    a, b, da, db = state[0], state[1], state[2], state[3]
    slope, total = (0.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0)
    for ahead, weight in ((0.0, 1.0), (0.1, 2.0), (0.1, 2.0), (0.2, 1.0)):
        va, vb = da + ahead * slope[2], db + ahead * slope[3]
        dda, ddb = _link_accelerations(
            a + ahead * slope[0], b + ahead * slope[1], va, vb, action - 1
        )
        slope = (va, vb, dda, ddb)
        total = (
            total[0] + weight * va,
            total[1] + weight * vb,
            total[2] + weight * dda,
            total[3] + weight * ddb,
        )
    for index in range(4):
        state[index] += 0.2 / 6 * total[index]
    for index, fastest in ((0, 4 * math.pi), (1, 9 * math.pi)):
        state[index] -= 2 * math.pi * np.rint(state[index] / (2 * math.pi))
        state[index + 2] = min(max(state[index + 2], -fastest), fastest)
    is_up = -math.cos(state[0]) - math.cos(state[0] + state[1]) > 1
    return 0.0 if is_up else -1.0, is_up


@part
def _reset_acrobot(state: F64, rng: U64) -> None:
    for index in range(4):
        state[index] = np.float32(uniform(rng, -0.1, 0.1))


@part
def _drive(state: F64, push: float, goal: float) -> bool:
    """The mountain car's position and velocity."""
    velocity = min(max(state[1] + (push - 0.0025 * math.cos(3 * state[0])), -0.07), 0.07)
    state[0] = min(max(state[0] + velocity, -1.2), 0.6)
    state[1] = 0.0 if state[0] == -1.2 and velocity < 0 else velocity
    return state[0] >= goal and state[1] >= 0


@part
def _car(state: F64, action: float) -> tuple[float, bool]:
    return -1.0, _drive(state, (action - 1) * 0.001, 0.5)


@part
def _continuous_car(state: F64, action: float) -> tuple[float, bool]:
    arrived = _drive(state, action * 0.0015, 0.45)
    state[0], state[1] = np.float32(state[0]), np.float32(state[1])
    return 100.0 * arrived - 0.1 * action * action, arrived


@part
def _reset_car(state: F64, rng: U64) -> None:
    state[0], state[1] = uniform(rng, -0.6, -0.4), 0.0


@part
def _pendulum(state: F64, action: float) -> tuple[float, bool]:
    """Angle from upright, and spin."""
    torque, tilt = np.float32(action), (state[0] + math.pi) % (2 * math.pi) - math.pi
    cost = tilt * tilt + 0.1 * (state[1] * state[1]) + np.float32(0.001) * (torque * torque)
    spin = state[1] + (15 * math.sin(state[0]) + np.float32(3) * torque) * 0.05
    state[1] = min(max(spin, -8.0), 8.0)
    state[0] += state[1] * 0.05
    return -cost, False


@part
def _reset_pendulum(state: F64, rng: U64) -> None:
    state[0], state[1] = uniform(rng, -math.pi, math.pi), uniform(rng, -1.0, 1.0)


@part
def observe(angles: int, state: F64, obs: F32) -> None:
    """An angle shows as its cosine and sine."""
    for index in range(angles):
        obs[2 * index], obs[2 * index + 1] = math.cos(state[index]), math.sin(state[index])
    for index in range(2 * angles, len(obs)):
        obs[index] = state[index - angles]


ENVS = {
    "CartPoleEnv": Physics(_cartpole, _reset_cartpole, 0),
    "AcrobotEnv": Physics(_acrobot, _reset_acrobot, 2),
    "MountainCarEnv": Physics(_car, _reset_car, 0),
    "Continuous_MountainCarEnv": Physics(_continuous_car, _reset_car, 0),
    "PendulumEnv": Physics(_pendulum, _reset_pendulum, 1),
}
