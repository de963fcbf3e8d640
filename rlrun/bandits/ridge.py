"""Online ridge regression in float64, at O(d^2) a round.

With A = l2 * I + sum(x x'), a model keeps theta = A^-1 sum(r x) and a root S with S S' = A^-1.
Sherman-Morrison on A^-1 itself loses accuracy, and even definiteness, when features are badly
conditioned. The root has only the square root of that condition number. Its update is Potter's:

    f = S' x,   s = 1 + f' f,   S <- S - (S f) f' / (s + sqrt(s))

With `standardize_rewards`, r is a reward less the mean of all so far, and alpha is in their
standard deviations. Ridge regression is linear in r, so theta follows that mean exactly, by way of
the fit A^-1 sum(x) to a constant 1. Without an intercept, the mean counts as 0.
"""

import functools
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rlrun.core.arguments import NonNegative, Positive
from rlrun.core.state import State
from rlrun.policy import Learner
from rlrun.spaces.observations import Entry, Obs
from rlrun.spaces.spaces import Spaces


@dataclass(kw_only=True)
class RidgeSettings:
    """The keys of a linear bandit that its model reads."""

    samples: ClassVar[bool]  # whether it draws from the posterior, rather than bounding it

    alpha: NonNegative
    l2: Positive
    intercept: bool
    standardize_rewards: bool = False


class RidgeLearner(Learner):
    """One model for each arm, or one for all if the observation has per-arm features."""

    def __init__(self, algo: RidgeSettings, spaces: Spaces) -> None:
        self.algo, self._spaces = algo, spaces
        self._images = list(spaces.observations.images.items())
        models, size = linear_model_shape(spaces, algo.intercept)
        self._theta = np.zeros((models, size))
        self._fit_to_one = np.zeros((models, size))
        self._count, self._mean, self._squares = 0.0, 0.0, 0.0  # of the rewards, about their mean
        self._deviation = 0.0  # the largest that they have had, or a steady arm would shrink it
        self._root = np.tile(np.eye(size) / math.sqrt(algo.l2), (models, 1, 1))
        self._items: slice | None = None
        if item := item_entry(spaces):
            entries = spaces.observations.flat
            start = sum(entry.width for entry in entries[: entries.index(item)])
            self._items = slice(start, start + item.width)
        # Separate models are independent, so one normal for each arm samples them all.
        self.extra_normals = (size if item else models) if algo.samples else 0

    @property
    def _exploration(self) -> float:
        """alpha, in the rewards' unit."""
        return self.algo.alpha * (self._deviation or 1.0)

    def contexts(self, obs: Obs) -> np.ndarray:
        """Shape (N, d), or (N, arms, d) for a shared model."""
        parts = [obs["vector"]] if "vector" in obs else []
        for name, entry in self._images:
            parts.append(obs[name].reshape(len(obs[name]), -1) / entry.brightest)
        if self._items:
            parts = self._per_arm(np.concatenate(parts, axis=1), self._items)
        # With no intercept the ones have width 0, and still make the result float64.
        parts.append(_ones(parts[0].shape[:-1], self.algo.intercept))
        return np.concatenate(parts, -1)

    def scores(self, context: np.ndarray, normals: np.ndarray | None) -> np.ndarray:
        """Each arm's estimated reward; with `normals`, its bound or its sample."""
        means = self._mean + (context @ self._theta[0] if self._items else self._theta @ context)
        if normals is None:
            return means
        roots = context @ (self._root[0] if self._items else self._root)  # S' x, for each arm
        if self._items and self.algo.samples:
            return means + self._exploration * (roots @ normals)
        spread = self._exploration * np.sqrt(np.vecdot(roots, roots))
        return means + (spread * normals if self.algo.samples else spread)

    def act(self, obs: Obs, mask: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        """A row of `noise` is one uniform, which breaks ties, and then the normals."""
        contexts = self.contexts(obs)
        chosen = np.empty((len(contexts), 1), np.int64)
        for env, context in enumerate(contexts):
            scores = self.scores(context, None if noise is None else noise[env, 1:])
            if mask is not None:
                scores[~mask[env]] = -np.inf
            chosen[env] = best = scores.argmax()
            if noise is not None and len(tied := (scores == scores[best]).nonzero()[0]) > 1:
                chosen[env] = tied[int(noise[env, 0] * len(tied))]
        return chosen

    def fit(self, context: np.ndarray, arm: int, reward: float) -> float:
        """Learns from one round. Returns the error of the estimate before it."""
        model, x = (0, context[arm]) if self._items else (arm, context)
        if not self.algo.standardize_rewards:
            return self._regress(model, x, reward)
        if self.algo.intercept and not self._count:
            self._mean = reward
        error = self._regress(model, x, gap := reward - self._mean)
        self._count += 1
        if self.algo.intercept:
            self._mean += gap / self._count
            self._theta -= gap / self._count * self._fit_to_one
        self._squares += gap * (reward - self._mean)
        self._deviation = max(self._deviation, math.sqrt(self._squares / self._count))
        return error

    def weights(self) -> State:
        weights = {"theta": self._theta.copy(), "root": self._root.copy()}
        if self.algo.standardize_rewards:
            weights["fit_to_one"] = self._fit_to_one.copy()
            weights["moments"] = np.array([self._count, self._mean, self._squares, self._deviation])
        return weights

    def load_weights(self, weights: State) -> None:
        self._theta[...] = weights["theta"].reshape(self._theta.shape)
        self._root[...] = weights["root"].reshape(self._root.shape)
        if self.algo.standardize_rewards:
            self._fit_to_one[...] = weights["fit_to_one"].reshape(self._theta.shape)
            self._count, self._mean, self._squares, self._deviation = weights["moments"].tolist()

    def _regress(self, model: int, x: np.ndarray, target: float) -> float:
        theta, to_one, root = self._theta[model], self._fit_to_one[model], self._root[model]
        f = x @ root
        gain, s, error = root @ f, 1 + float(f @ f), target - float(x @ theta)
        theta += gain * (error / s)
        to_one += gain * ((1 - float(x @ to_one)) / s)
        root -= np.dot(gain[:, None], f[None] / (s + math.sqrt(s)))  # BLAS beats broadcasting
        return error

    def _per_arm(self, flat: np.ndarray, where: slice) -> list[np.ndarray]:
        """The user's features alone would add the same to every arm. Their products with the
        item's are what lets the ranking depend on the user."""
        items = flat[:, where].reshape(len(flat), self._spaces.actions.counts[0], -1)
        user = np.delete(flat, where, axis=1)[:, None, :].repeat(items.shape[1], axis=1)
        return [items, (items[..., None] * user[:, :, None, :]).reshape(*items.shape[:2], -1), user]


@functools.lru_cache(maxsize=8)
def _ones(shape: tuple[int, ...], present: bool) -> np.ndarray:
    return np.ones((*shape, int(present)))


def item_entry(spaces: Spaces) -> Entry | None:
    """The per-arm features, of shape (candidates, features), if the observation has them."""
    entries = (entry for entry in spaces.observations.flat if entry.kind != "one_hot")
    return next((e for e in entries if e.path == ["item"] and len(e.shape) == 2), None)


def linear_model_shape(spaces: Spaces, intercept: bool) -> tuple[int, int]:
    """How many linear models score the arms, and the features of each."""
    width = sum(map(math.prod, spaces.observations.shapes.values()))
    if item := item_entry(spaces):
        user = width - item.width
        return 1, item.shape[1] * (1 + user) + user + intercept
    return spaces.actions.counts[0], width + intercept
