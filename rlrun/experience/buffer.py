"""The last `length` vector steps of N envs: a replay buffer and a rollout alike.

Env n's transition at time t is row (t % length) * N + n. Raw values are stored, and are
normalised when they are read.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from rlrun.envs.observations import Obs
from rlrun.envs.spaces import Spaces
from rlrun.envs.vector import Step, View
from rlrun.experience.frames import FrameStore
from rlrun.normalization import ObservationScaler, RewardScaler
from rlrun.state import State


class Columns(NamedTuple):
    """Everything but images. A part that the env lacks has width 0."""

    vector: np.ndarray
    next_vector: np.ndarray
    mask: np.ndarray
    next_mask: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray


class Transitions(NamedTuple):
    """A batch whose TD target is `reward + discount * value(next_obs)`."""

    obs: Obs
    action: np.ndarray  # (B, size)
    reward: np.ndarray  # (B,)
    discount: np.ndarray  # (B,) zero where the return ends
    next_obs: Obs
    next_mask: np.ndarray | None


def _columns(spaces: Spaces, rows: int) -> Columns:
    actions = spaces.actions
    mask_width = sum(actions.counts) if spaces.mask else 0
    return Columns(
        vector=np.zeros((rows, spaces.observations.width), spaces.observations.dtype),
        next_vector=np.zeros((rows, spaces.observations.width), spaces.observations.dtype),
        mask=np.zeros((rows, mask_width), bool),
        next_mask=np.zeros((rows, mask_width), bool),
        action=np.zeros((rows, actions.size), np.float32 if actions.continuous else np.int64),
        reward=np.zeros(rows, spaces.observations.dtype),
        terminated=np.zeros(rows, bool),
        ended=np.zeros(rows, bool),
    )


class Buffer:
    def __init__(
        self,
        spaces: Spaces,
        length: int,
        n_envs: int,
        obs_scaler: ObservationScaler | None = None,
        reward_scaler: RewardScaler | None = None,
    ) -> None:
        self.length, self.n_envs = length, n_envs
        self.time = 0  # vector steps added so far
        self.columns = _columns(spaces, length * n_envs)
        self._images = {
            name: FrameStore(entry, spaces.observations.stack, length, n_envs)
            for name, entry in spaces.observations.images.items()
        }
        self._has_vector, self._has_mask = spaces.observations.width > 0, spaces.mask is not None
        self.obs_scaler, self.reward_scaler = obs_scaler, reward_scaler

    @staticmethod
    def bytes_needed(spaces: Spaces, length: int, n_envs: int) -> int:
        stack, images = spaces.observations.stack, spaces.observations.images.values()
        row = sum(column.nbytes for column in _columns(spaces, 1))
        frames = sum(FrameStore.bytes_needed(entry, stack, length, n_envs) for entry in images)
        return row * length * n_envs + frames

    def __len__(self) -> int:
        return min(self.time, self.length) * self.n_envs

    def add(self, view: View, action: np.ndarray, step: Step) -> None:
        start = self.time % self.length * self.n_envs
        rows, columns = slice(start, start + self.n_envs), self.columns
        if self._has_vector:
            columns.vector[rows] = view.obs["vector"]
            columns.next_vector[rows] = step.successor.obs["vector"]
        if self._has_mask:
            columns.mask[rows], columns.next_mask[rows] = view.mask, step.successor.mask
        columns.action[rows], columns.reward[rows] = action, step.reward
        columns.terminated[rows], columns.ended[rows] = step.terminated, step.ended
        for name, store in self._images.items():
            store.add(self.time, view.obs[name], step.successor.obs[name], step.ended)
        self.time += 1

    def cut_episodes(self, envs: np.ndarray) -> None:
        """Marks the newest step of `envs` as truncated, because they were reset from outside."""
        if self.time:
            self.columns.ended[self.latest(1)[0, envs]] = True
            for store in self._images.values():
                store.restart(self.time, envs)

    def latest(self, vector_steps: int) -> np.ndarray:
        """The rows of the last vector steps, oldest first. Shape (T, N)."""
        first = self.time - min(vector_steps, self.time, self.length)
        start, capacity = first % self.length * self.n_envs, self.length * self.n_envs
        stop = start + (self.time - first) * self.n_envs
        rows = np.arange(start, stop)
        return (rows if stop <= capacity else rows % capacity).reshape(-1, self.n_envs)

    def random_rows(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return (rng.random(count) * len(self)).astype(np.int64)

    def observations(self, rows: np.ndarray, successor: bool = False) -> Obs:
        obs = {}
        if self._has_vector:
            vector = (self.columns.next_vector if successor else self.columns.vector).take(rows, 0)
            obs["vector"] = self.obs_scaler(vector) if self.obs_scaler else vector
        for name, store in self._images.items():
            slots, envs = np.divmod(rows, self.n_envs)
            times = self.time - 1 - (self.time - 1 - slots) % self.length
            obs[name] = store.read(times, envs, successor)
        return obs

    def masks(self, rows: np.ndarray, successor: bool = False) -> np.ndarray | None:
        if not self._has_mask:
            return None
        return (self.columns.next_mask if successor else self.columns.mask).take(rows, 0)

    def actions(self, rows: np.ndarray) -> np.ndarray:
        return self.columns.action.take(rows, 0)

    def rewards(self, rows: np.ndarray) -> np.ndarray:
        reward = self.columns.reward.take(rows)
        return self.reward_scaler(reward) if self.reward_scaler else reward

    def cuts(self, rows: np.ndarray) -> np.ndarray:
        """Where the env's next row belongs to another return."""
        return self.columns.terminated.take(rows) | self.columns.ended.take(rows)

    def transitions(self, rows: np.ndarray, gamma: float, n_steps: int = 1) -> Transitions:
        """Sums up to `n_steps` rewards from each row; fewer at a cut or the newest step."""
        reward, last = self.rewards(rows), rows
        discount: np.ndarray | np.float32 = np.float32(gamma)
        for _ in range(n_steps - 1):
            going = ~self.cuts(last) & (last // self.n_envs != (self.time - 1) % self.length)
            last = np.where(going, (last + self.n_envs) % (self.length * self.n_envs), last)
            reward += going * discount * self.rewards(last)
            discount = np.where(going, discount * np.float32(gamma), discount)
        return Transitions(
            self.observations(rows),
            self.actions(rows),
            reward,
            ~self.columns.terminated.take(last) * discount,
            self.observations(last, successor=True),
            self.masks(last, successor=True),
        )

    @contextmanager
    def updating_statistics(self, vector_steps: int) -> Iterator[None]:
        """Wraps an update, and feeds the scalers the steps taken since the one before.

        Observation statistics move after the update, so that it sees what the acting policy
        saw. The first time there are none yet, so they move before.
        """
        rows = self.latest(vector_steps)
        if self.reward_scaler:
            self.reward_scaler.add(self.columns.reward[rows], self.cuts(rows))
        scaler = self.obs_scaler
        if scaler and scaler.moments.count == 0:
            scaler.add(self.columns.vector[rows.ravel()])
            scaler = None
        yield
        if scaler:
            scaler.add(self.columns.vector[rows.ravel()])

    def state_dict(self) -> State:
        return {
            "time": self.time,
            "columns": {
                name: column[: len(self)] for name, column in self.columns._asdict().items()
            },
            "images": {name: store.state_dict(self.time) for name, store in self._images.items()},
            "reward_scaler": self.reward_scaler.state_dict() if self.reward_scaler else None,
        }

    def load_state_dict(self, state: State) -> None:
        self.time = state["time"]
        for name, column in self.columns._asdict().items():
            column[: len(self)] = state["columns"][name]
        for name, store in self._images.items():
            store.load_state_dict(state["images"][name])
        if self.reward_scaler:
            self.reward_scaler.load_state_dict(state["reward_scaler"])
