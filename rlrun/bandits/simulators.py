"""Simulated contextual bandits. An episode is one round."""

import math
from abc import ABC, abstractmethod
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlrun.core.arguments import CountOrZero, Fraction, NonNegative, Range
from rlrun.errors import ConfigError

_Size = Annotated[int, Range(1, 10_000)]


class SimulatedBandit(gym.Env[Any, Any], ABC):
    """`info["regret"]` is the best arm's expected reward less the chosen arm's."""

    noise = 0.0

    @abstractmethod
    def draw(self) -> tuple[Any, np.ndarray]:
        """A context, and each arm's expected reward in it."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._context, self._means = self.draw()
        return self._context, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        mean = float(self._means[action])
        reward = mean + self.noise * self.np_random.standard_normal()
        return self._context, reward, True, False, {"regret": float(self._means.max()) - mean}


class Simple(SimulatedBandit):
    def __init__(self) -> None:
        self.observation_space, self.action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(3)

    def draw(self) -> tuple[Any, np.ndarray]:
        c = 1.0 if self.np_random.random() < 0.5 else -1.0
        return np.array([c, -c], np.float32), np.array([10 * c, 0, -10 * c])


class Linear(SimulatedBandit):
    """`problem` seeds the hidden arms, so that every copy of the env has the same ones."""

    def __init__(
        self,
        arms: _Size = 5,
        features: _Size = 8,
        noise: NonNegative = 0.1,
        problem: CountOrZero = 0,
    ) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (features,), np.float64)
        self.action_space, self.noise = spaces.Discrete(arms), noise
        self.weights = np.random.default_rng(problem).normal(0, features**-0.5, (arms, features))

    def draw(self) -> tuple[Any, np.ndarray]:
        context = self.np_random.standard_normal(self.weights.shape[1])
        return context, self.weights @ context


class Wheel(SimulatedBandit):
    """Riquelme et al. (2018). Arm 0 is safe, and arms 1 to 4 go anticlockwise by quadrant."""

    def __init__(self, delta: Fraction = 0.5, noise: NonNegative = 0.01) -> None:
        self.observation_space = spaces.Box(-1, 1, (2,), np.float64)
        self.action_space, self.delta, self.noise = spaces.Discrete(5), delta, noise

    def draw(self) -> tuple[Any, np.ndarray]:
        area, turn = self.np_random.random(2)
        radius, angle = math.sqrt(area), 2 * math.pi * turn
        means = np.array([1.2, 1.0, 1.0, 1.0, 1.0])
        if radius > self.delta:
            means[1 + int(4 * turn)] = 50.0
        return radius * np.array([math.cos(angle), math.sin(angle)]), means


class Items(SimulatedBandit):
    """Each round offers some items of a catalogue. `problem` seeds them and the hidden user."""

    def __init__(
        self,
        items: _Size = 100,
        candidates: _Size = 25,
        features: _Size = 16,
        noise: NonNegative = 0.0,
        problem: CountOrZero = 0,
    ) -> None:
        if candidates > items:
            raise ConfigError(f"env.kwargs.candidates must be at most the {items} items.")
        shape = (candidates, features)
        self.observation_space = spaces.Dict(item=spaces.Box(-np.inf, np.inf, shape, np.float64))
        self.action_space, self.noise = spaces.Discrete(candidates), noise
        vectors = np.random.default_rng(problem).standard_normal((1 + items, features))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        self.user, self._catalogue, self._candidates = vectors[0], vectors[1:], candidates

    def draw(self) -> tuple[Any, np.ndarray]:
        offered = self.np_random.choice(self._catalogue, self._candidates, replace=False)
        return {"item": offered}, offered @ self.user
