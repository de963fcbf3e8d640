"""Running statistics for observations and rewards."""

from typing import NamedTuple

import numpy as np

from rlrun.core.handles import running_sums
from rlrun.core.state import State
from rlrun.spaces.observations import Observations
from rlrun.spaces.sets import sets_of

CLIP = 10.0
_EPSILON, _NO_VARIANCE = 1e-8, 1e-60


class Moments:
    """Mean and variance of a stream of batches (Chan et al., 1979)."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count, self.mean, self.variance = 0, np.zeros(shape), np.ones(shape)

    def add(self, batch: np.ndarray, columns: np.ndarray | None = None) -> None:
        """With `columns`, only those move, and the batch begins with them."""
        batch = (batch if columns is None else batch[:, : len(columns)]).astype(np.float64)
        mean, variance = (
            each if columns is None else each[columns] for each in (self.mean, self.variance)
        )
        share = len(batch) / (self.count + len(batch))
        gap = batch.mean(axis=0) - mean
        variance = (1 - share) * (variance + share * gap**2) + share * batch.var(axis=0)
        if columns is None:  # they are replaced, so that they follow a batch to its device
            self.mean, self.variance = mean + share * gap, variance
        else:
            self.mean[columns], self.variance[columns] = mean + share * gap, variance
        self.count += len(batch)

    def state_dict(self) -> State:
        return {
            "count": self.count,
            "mean": np.array(self.mean),
            "variance": np.array(self.variance),
        }

    def load_state_dict(self, state: State) -> None:
        self.count = state["count"]
        self.mean, self.variance = np.array(state["mean"]), np.array(state["variance"])


class ObservationScaler:
    """Standardises the real-valued elements of the observation vector."""

    def __init__(self, real_valued: np.ndarray) -> None:
        self.moments = Moments(real_valued.shape)
        self.is_frozen = False  # while it is, new vectors change nothing
        self._real_valued = real_valued
        self._refresh()

    def __call__(self, vector: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum((vector - self.shift) * self.scale, -CLIP), CLIP)

    def add(self, vectors: np.ndarray, columns: np.ndarray | None = None) -> None:
        if not self.is_frozen:
            self.moments.add(vectors, columns)
            self._refresh()

    def state_dict(self) -> State:
        return self.moments.state_dict()

    def load_state_dict(self, state: State) -> None:
        self.moments.load_state_dict(state)
        self._refresh()

    def _refresh(self) -> None:
        scale = 1 / np.sqrt(self.moments.variance + _EPSILON)
        self.shift = np.where(self._real_valued, self.moments.mean, 0).astype(np.float32)
        self.scale = np.where(self._real_valued, scale, 1).astype(np.float32)


class _Group(NamedTuple):
    """Rows of the vector's columns that share their statistics, each in use if its flag is set."""

    columns: np.ndarray
    flags: np.ndarray | None
    moments: Moments


class SetScaler(ObservationScaler):
    """The items of a set share their statistics, as do its edges, and empty slots count for
    nothing. So its state does not depend on the number of slots."""

    def __init__(self, observations: Observations) -> None:
        places, real = np.arange(observations.width), observations.real_valued()
        self._groups: dict[str, _Group] = {}
        for index, place in enumerate(sets_of(observations)):
            entry, real[place.items] = place.entry, False
            items = places[place.items].reshape(entry.capacity, -1)
            kinds = {"items": (entry.item, items, places[place.flags])}
            if entry.edge:
                pairs = places[place.pairs].reshape(-1, entry.pair_width)
                kinds["edges"] = entry.edge, pairs[:, 1:], pairs[:, 0]
            for kind, (leaves, columns, flags) in kinds.items():
                columns = columns[:, np.concatenate([leaf.real_valued() for leaf in leaves])]
                self._groups[f"{kind}{index}"] = _Group(columns, flags, Moments(columns.shape[1:]))
        self.moments = Moments(places[real].shape)
        self._groups["others"] = _Group(places[real][None], None, self.moments)
        self._width = observations.width
        self.is_frozen = False
        self._refresh()

    def add(self, vectors: np.ndarray, columns: np.ndarray | None = None) -> None:
        if self.is_frozen:
            return
        places = np.arange(self._width)
        if columns is not None:
            places[columns] = np.arange(len(columns))
        for group in self._groups.values():
            rows = vectors[:, places[group.columns]]
            rows = rows[:, 0] if group.flags is None else rows[vectors[:, places[group.flags]] != 0]
            if len(rows):
                group.moments.add(rows)
        self._refresh()

    def state_dict(self) -> State:
        return {name: group.moments.state_dict() for name, group in self._groups.items()}

    def load_state_dict(self, state: State) -> None:
        for name, group in self._groups.items():
            group.moments.load_state_dict(state[name])
        self._refresh()

    def _refresh(self) -> None:
        self.shift, self.scale = np.zeros(self._width, np.float32), np.ones(self._width, np.float32)
        for columns, _, moments in self._groups.values():
            self.shift[columns] = moments.mean
            self.scale[columns] = 1 / np.sqrt(moments.variance + _EPSILON)


def scaler_for(observations: Observations) -> ObservationScaler | None:
    """None if there is nothing to scale."""
    if observations.has_sets:
        return SetScaler(observations)
    real_valued = observations.real_valued()
    return ObservationScaler(real_valued) if real_valued.any() else None


class RewardScaler:
    """Divides rewards by the standard deviation of the running discounted return."""

    def __init__(self, n_envs: int, gamma: float) -> None:
        self.moments = Moments(())
        self._returns = np.zeros(n_envs)
        self._gamma = gamma
        self._refresh()

    def __call__(self, reward: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(reward * self._scale, -CLIP), CLIP)

    def add(self, rewards: np.ndarray, cut: np.ndarray, valid: np.ndarray) -> None:
        """All have shape (T, N), oldest first. A return starts again after a `cut`."""
        rewards, decays = rewards.astype(np.float64), self._gamma * ~cut
        carried = np.concatenate([rewards[:1] + self._returns * self._gamma, rewards[1:]])
        seen = running_sums(carried, np.concatenate([decays[:1], decays[:-1]]))
        self._returns = np.where(cut[-1], 0.0, seen[-1])
        self.moments.add(seen.ravel() if valid.all() else seen[valid])
        self._refresh()

    def state_dict(self) -> State:
        return {"moments": self.moments.state_dict(), "returns": np.asarray(self._returns)}

    def load_state_dict(self, state: State) -> None:
        self.moments.load_state_dict(state["moments"])
        self._returns = state["returns"]
        self._refresh()

    def _refresh(self) -> None:
        variance = self.moments.variance
        is_tiny = (variance > _NO_VARIANCE) & (variance < _EPSILON)  # the constant would swamp it
        self._scale = (1 / np.sqrt(variance + np.where(is_tiny, variance, _EPSILON))).astype(
            np.float32
        )
