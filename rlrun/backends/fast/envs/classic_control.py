"""Gymnasium's classic-control envs, with its constants, its resets and its float32 roundings.

They stand in for Gymnasium's on the fast backend, which takes their spaces from the originals.
"""

import math

import numpy as np
from numpy.random import Generator

from rlrun.envs.compiled import CompiledEnv

Array = np.ndarray


def _show(angles: int, state: Array, obs: Array) -> None:
    """The state begins with so many `angles`, and each shows as its cosine and sine."""
    for index in range(angles):
        obs[2 * index], obs[2 * index + 1] = math.cos(state[index]), math.sin(state[index])
    for index in range(2 * angles, len(obs)):
        obs[index] = state[index - angles]


class CartPole(CompiledEnv):
    """Position, velocity, angle and spin. The pole has mass 0.1 of 1.1, and half-length 0.5."""

    state_size = 4

    @staticmethod
    def start(state: Array, params: Array, rng: Generator) -> None:
        for index in range(4):
            state[index] = rng.uniform(-0.05, 0.05)

    @staticmethod
    def advance(state: Array, action: Array, params: Array, rng: Generator) -> tuple[float, bool]:
        velocity, spin = state[1], state[3]
        cos, sin = math.cos(state[2]), math.sin(state[2])
        drive = ((10.0 if action[0] == 1 else -10.0) + 0.05 * (spin * spin) * sin) / 1.1
        turning = (9.8 * sin - cos * drive) / (0.5 * (4 / 3 - 0.1 * (cos * cos) / 1.1))
        state[0] += 0.02 * velocity
        state[1] += 0.02 * (drive - 0.05 * turning * cos / 1.1)
        state[2] += 0.02 * spin
        state[3] += 0.02 * turning
        return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > 12 * 2 * math.pi / 360

    @staticmethod
    def observe(state: Array, params: Array, obs: Array) -> None:
        for index in range(4):
            obs[index] = state[index]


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


class Acrobot(CompiledEnv):
    """Two angles and their spins, advanced 0.2 s by one Runge-Kutta step."""

    state_size = 4

    @staticmethod
    def start(state: Array, params: Array, rng: Generator) -> None:
        for index in range(4):
            state[index] = np.float32(rng.uniform(-0.1, 0.1))

    @staticmethod
    def advance(state: Array, action: Array, params: Array, rng: Generator) -> tuple[float, bool]:
        a, b, da, db = state[0], state[1], state[2], state[3]
        slope, total = (0.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0)
        for ahead, weight in ((0.0, 1.0), (0.1, 2.0), (0.1, 2.0), (0.2, 1.0)):
            va, vb = da + ahead * slope[2], db + ahead * slope[3]
            dda, ddb = _link_accelerations(
                a + ahead * slope[0], b + ahead * slope[1], va, vb, action[0] - 1.0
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

    @staticmethod
    def observe(state: Array, params: Array, obs: Array) -> None:
        _show(2, state, obs)


def _drive(state: Array, push: float, goal: float) -> bool:
    """Moves a mountain car, and returns whether it has arrived."""
    velocity = min(max(state[1] + (push - 0.0025 * math.cos(3 * state[0])), -0.07), 0.07)
    state[0] = min(max(state[0] + velocity, -1.2), 0.6)
    state[1] = 0.0 if state[0] == -1.2 and velocity < 0 else velocity
    return state[0] >= goal and state[1] >= 0


class MountainCar(CompiledEnv):
    """Position and velocity."""

    state_size = 2

    @staticmethod
    def start(state: Array, params: Array, rng: Generator) -> None:
        state[0] = rng.uniform(-0.6, -0.4)

    @staticmethod
    def advance(state: Array, action: Array, params: Array, rng: Generator) -> tuple[float, bool]:
        return -1.0, _drive(state, (action[0] - 1) * 0.001, 0.5)

    @staticmethod
    def observe(state: Array, params: Array, obs: Array) -> None:
        obs[0], obs[1] = state[0], state[1]


class ContinuousMountainCar(MountainCar):
    """The same car, which pays for the force that it uses."""

    @staticmethod
    def advance(state: Array, action: Array, params: Array, rng: Generator) -> tuple[float, bool]:
        arrived = _drive(state, action[0] * 0.0015, 0.45)
        state[0], state[1] = np.float32(state[0]), np.float32(state[1])
        return 100.0 * arrived - 0.1 * action[0] * action[0], arrived


class Pendulum(CompiledEnv):
    """Angle from upright, and spin."""

    state_size = 2

    @staticmethod
    def start(state: Array, params: Array, rng: Generator) -> None:
        state[0], state[1] = rng.uniform(-math.pi, math.pi), rng.uniform(-1.0, 1.0)

    @staticmethod
    def advance(state: Array, action: Array, params: Array, rng: Generator) -> tuple[float, bool]:
        torque, tilt = np.float32(action[0]), (state[0] + math.pi) % (2 * math.pi) - math.pi
        cost = tilt * tilt + 0.1 * (state[1] * state[1]) + np.float32(0.001) * (torque * torque)
        spin = state[1] + (15 * math.sin(state[0]) + np.float32(3) * torque) * 0.05
        state[1] = min(max(spin, -8.0), 8.0)
        state[0] += state[1] * 0.05
        return -cost, False

    @staticmethod
    def observe(state: Array, params: Array, obs: Array) -> None:
        _show(1, state, obs)


class CartPoleNoVelocity(CartPole):
    """Shows the cart's position and the pole's angle."""

    @staticmethod
    def observe(state: Array, params: Array, obs: Array) -> None:
        obs[0], obs[1] = state[0], state[2]


class PendulumNoVelocity(Pendulum):
    """Shows the cosine and the sine of the angle."""

    @staticmethod
    def observe(state: Array, params: Array, obs: Array) -> None:
        obs[0], obs[1] = math.cos(state[0]), math.sin(state[0])


HOMES = ("gymnasium.envs.classic_control.", "rlrun.envs.no_velocity")  # of the originals
ENVS: dict[str, type[CompiledEnv]] = {
    "CartPoleEnv": CartPole,
    "AcrobotEnv": Acrobot,
    "MountainCarEnv": MountainCar,
    "Continuous_MountainCarEnv": ContinuousMountainCar,
    "PendulumEnv": Pendulum,
    "CartPoleNoVelocity": CartPoleNoVelocity,
    "PendulumNoVelocity": PendulumNoVelocity,
}
