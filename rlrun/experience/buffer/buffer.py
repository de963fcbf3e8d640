"""The last `length` vector steps of N envs: a replay buffer and a rollout alike.

Env n's transition at time t is row (t % length) * N + n. Raw values are stored, and are
normalised when they are read. A row that is not `valid` is a step that nothing may learn from.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from rlrun.core.state import State
from rlrun.envs.batch import Step
from rlrun.experience.buffer.clock import Clock
from rlrun.experience.buffer.columns import Column, empty_columns
from rlrun.experience.buffer.frames import FrameStore
from rlrun.experience.buffer.goals import INFO_COLUMN, OUTCOME_COLUMN, Goals
from rlrun.experience.buffer.prices import COSTS, Prices
from rlrun.experience.memory import Memory
from rlrun.policy import Outputs
from rlrun.spaces.observations import Obs
from rlrun.spaces.packing import Packing
from rlrun.spaces.scalers import ObservationScaler, RewardScaler
from rlrun.spaces.spaces import Spaces, View

_STEPS_FOR_PRICES = 128

Array = TypeVar("Array")  # a NumPy array, which a traced method gets as a tensor


class Transitions(NamedTuple, Generic[Array]):
    """A batch whose TD target is `reward + discount * value(next_obs)`."""

    obs: dict[str, Array]
    action: Array  # (B, size)
    reward: Array  # (B,)
    discount: Array  # (B,) zero where the return ends
    next_obs: dict[str, Array]
    next_mask: Array | None  # (B, choices)


class Buffer(Clock):
    """Stores transitions, and reads them back by row. `extra` has the extra columns by name."""

    def __init__(
        self,
        spaces: Spaces,
        length: int,
        n_envs: int,
        obs_scaler: ObservationScaler | None = None,
        reward_scaler: RewardScaler | None = None,
        extra_columns: Mapping[str, Column] = {},
    ) -> None:
        super().__init__(n_envs)
        self.length = length
        self.obs_scaler = obs_scaler
        self.reward_scaler = reward_scaler
        self.columns = empty_columns(spaces, length * n_envs)
        self.packing = Packing(spaces.observations) or None
        self.memory: Memory | None = None  # of a recurrent policy; its exploration saves it
        self.goals: Goals | None = None  # for hindsight replay
        self.prices: Prices | None = None  # of the costs, under `env.constraints`
        self.gets_handles = False  # whether the envs' steps come on a device
        self.has_invalid_rows = False  # while it is False, readers need not look at `valid`
        self.extra = {
            name: np.full((length * n_envs, *column.shape), column.default, column.dtype)
            for name, column in extra_columns.items()
        }
        self._unsourced = {n: each.default for n, each in extra_columns.items() if not each.source}
        # For each number of a step's `info`: its column, its place in a row there, and its default.
        self.from_info = [
            (self.extra[name].reshape(length * n_envs, -1), place, column.default)
            for name, column in extra_columns.items()
            for place in range(len(column.names_in("info")))
        ]
        self.from_policy = {n: each for n, each in extra_columns.items() if each.names_in("policy")}
        is_padded = spaces.observations.padding is not None
        self.images = {
            name: FrameStore(entry, spaces.observations.stack, length, n_envs, is_padded)
            for name, entry in spaces.observations.images.items()
        }
        self._has_vector = spaces.observations.width > 0
        self._has_mask = spaces.mask is not None

    @staticmethod
    def bytes_needed(
        spaces: Spaces, length: int, n_envs: int, extra_columns: Mapping[str, Column] = {}
    ) -> int:
        stack, images = spaces.observations.stack, spaces.observations.images.values()
        row = sum(column.nbytes for column in empty_columns(spaces, 1))
        row += sum(np.dtype((each.dtype, each.shape)).itemsize for each in extra_columns.values())
        frames = sum(FrameStore.bytes_needed(entry, stack, length, n_envs) for entry in images)
        return row * length * n_envs + frames

    def __len__(self) -> int:
        return min(self.time, self.length) * self.n_envs

    @property
    def is_plain(self) -> bool:
        """Whether every row is valid, and is read from `columns` alone, just as it is stored."""
        is_scaled = self.obs_scaler or self.reward_scaler
        return not (self.has_invalid_rows or self.images or self.extra or is_scaled or self.packing)

    def move(self, keep: Callable[..., Any]) -> None:
        """Has `keep` take the columns to a device. The flags steer much of what the host does, so
        they go only if the envs give them there."""
        names = ["vector", "next_vector", "mask", "next_mask", "action", "reward"]
        names += ["terminated", "ended"] * self.gets_handles
        moved = {name: keep(getattr(self.columns, name), len(self)) for name in names}
        self.columns = self.columns._replace(**moved)
        self.extra |= {name: keep(self.extra[name]) for name in self.from_policy}
        for store in self.images.values():
            store.move(keep, self.time)

    def add(self, view: View, action: np.ndarray, step: Step, outputs: Outputs = ()) -> None:
        """Stores one vector step: what the agents saw, what they did, and what came of it.

        There is one of the policy's `outputs` for each column of `from_policy`.
        """
        start = self.time % self.length * self.n_envs
        rows, columns = slice(start, start + self.n_envs), self.columns
        if self._has_vector and not self.packing:
            columns.vector[rows] = view.obs["vector"]
            columns.next_vector[rows] = step.successor.obs["vector"]
        if self._has_mask:
            columns.mask[rows], columns.next_mask[rows] = view.mask, step.successor.mask
        columns.action[rows], columns.reward[rows] = action, step.reward
        columns.terminated[rows], columns.ended[rows] = step.terminated, step.ended
        for name, (_, values) in zip(self.from_policy, outputs, strict=True) if outputs else ():
            self.extra[name][rows] = values.reshape(-1, *self.extra[name].shape[1:])
        if step.info is not None:
            for (column, place, default), numbers in zip(self.from_info, step.info.T, strict=True):
                column[rows, place] = np.where(np.isnan(numbers), default, numbers)
        self.complete(view, step)

    def complete(self, view: View, step: Step) -> None:
        """The rest of `add`, once all but images and packed vectors are written."""
        if step.valid is not None or self.has_invalid_rows:
            self._mark_validity(step.valid)
            self.n_resets += step.n_resets
        if self.packing:
            rows = self.time % self.length * self.n_envs + np.arange(self.n_envs)
            self.columns.vector[rows] = self.packing.pack(view.obs["vector"])
            self.columns.next_vector[rows] = self.packing.pack(step.successor.obs["vector"])
        if self.images:
            ended = np.asarray(step.ended)
            for name, store in self.images.items():
                store.add(self.time, view.obs[name], step.successor.obs[name], ended)
        self.advance(1)
        if self.goals:
            rows, vectors = self.latest(1)[0], (view.obs["vector"], step.successor.obs["vector"])
            info = self.extra[INFO_COLUMN][rows]
            self.extra[OUTCOME_COLUMN][rows] = self.goals.real_outcomes(*vectors, step.reward, info)

    def advance(self, vector_steps: int) -> None:
        """Counts vector steps whose usual columns have been written."""
        self.time += vector_steps
        if self._unsourced:  # even an empty loop takes a share of a quick env's step
            for name, default in self._unsourced.items():
                self.extra[name][self.latest(vector_steps)] = default

    def count_recorded(self, vector_steps: int) -> None:
        """Counts the first vector steps, which were written from data, and are no env steps."""
        self.time, self.n_recorded = vector_steps, vector_steps * self.n_envs
        valid = self.columns.valid[: len(self)]
        self.has_invalid_rows = not valid.all()
        self.columns.ended[: len(self) - self.n_envs] |= ~valid[self.n_envs :]

    def cut_episodes(self, envs: np.ndarray) -> None:
        """Marks the newest step of `envs` as truncated, because they were reset from outside."""
        if self.time:
            self.columns.ended[self.latest(1)[0, envs]] = np.True_
            for store in self.images.values():
                store.restart(self.time, envs)
        if self.memory:
            self.memory.restart(self.time, envs)

    def latest(self, vector_steps: int) -> np.ndarray:
        """The rows of the last vector steps, oldest first. Shape (T, N)."""
        first = self.time - min(vector_steps, self.time, self.length)
        start, capacity = first % self.length * self.n_envs, self.length * self.n_envs
        stop = start + (self.time - first) * self.n_envs
        rows = np.arange(start, stop)
        return (rows if stop <= capacity else rows % capacity).reshape(-1, self.n_envs)

    def observations(self, rows: np.ndarray, successor: bool = False) -> Obs:
        """What the agent saw in each row, or with `successor` where its action led."""
        return self.scaled(self.raw_observations(rows, successor))

    def scaled(self, obs: Obs) -> Obs:
        return obs | {"vector": self.obs_scaler(obs["vector"])} if self.obs_scaler else obs

    def raw_vectors(self, rows: np.ndarray, successor: bool = False) -> np.ndarray:
        vectors = (self.columns.next_vector if successor else self.columns.vector).take(rows, 0)
        return self.packing.unpack(vectors) if self.packing else vectors

    def raw_observations(self, rows: np.ndarray, successor: bool = False) -> Obs:
        obs = {"vector": self.raw_vectors(rows, successor)} if self._has_vector else {}
        for name, store in self.images.items():
            slots, envs = np.divmod(np.asarray(rows), self.n_envs)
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
        if self.prices:
            reward = self.prices(reward, self.extra[COSTS].take(np.asarray(rows), 0))
        return self.reward_scaler(reward) if self.reward_scaler else reward

    def cuts(self, rows: np.ndarray) -> np.ndarray:
        """Where the env's next row belongs to another return."""
        return self.columns.terminated.take(rows) | self.columns.ended.take(rows)

    def transitions(
        self, rows: np.ndarray, gamma: float, n_steps: int = 1
    ) -> Transitions[np.ndarray]:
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
        valid = self.columns.valid[rows]
        if not valid.any():
            yield
            return
        if self.reward_scaler:
            self.reward_scaler.add(self.columns.reward[rows], self.cuts(rows), valid)
        scaler = self.obs_scaler
        if scaler and scaler.moments.count == 0:
            self._add_statistics(scaler, rows[valid])
            scaler = None
        yield
        if scaler:
            self._add_statistics(scaler, rows[valid])

    def update_prices(self, prices: Prices) -> None:
        """Call it before each update. It waits for enough new steps, while the buffer has them."""
        count = self.time - prices.time
        if count * self.n_envs >= _STEPS_FOR_PRICES or 2 * count > self.length:
            rows, columns = self.latest(count), self.columns
            rewards, ended = (np.asarray(c.take(rows)) for c in (columns.reward, columns.ended))
            prices.add(rewards, self.extra[COSTS][rows], ended, columns.valid[rows])
            prices.time = self.time

    def _add_statistics(self, scaler: ObservationScaler, rows: np.ndarray) -> None:
        if not self.goals:
            return scaler.add(
                self.columns.vector[rows], self.packing.kept if self.packing else None
            )
        # The networks also see achieved goals as desired ones, even if the real goal never moves.
        real, relabelled = self.raw_vectors(rows), self.raw_vectors(rows)
        self.goals.aim(relabelled, self.goals.achieved(real))
        return scaler.add(np.concatenate([real, relabelled]))

    def state_dict(self) -> State:
        return {
            "time": self.time,
            "n_resets": self.n_resets,
            "n_recorded": self.n_recorded,
            "has_invalid_rows": self.has_invalid_rows,
            "columns": {
                name: np.asarray(column[: len(self)])
                for name, column in self.columns._asdict().items()
            },
            "extra": {name: np.asarray(column[: len(self)]) for name, column in self.extra.items()},
            "images": {name: store.state_dict(self.time) for name, store in self.images.items()},
            "reward_scaler": self.reward_scaler.state_dict() if self.reward_scaler else None,
            **({"prices": self.prices.state_dict()} if self.prices else {}),
        }

    def load_state_dict(self, state: State) -> None:
        self.time = state["time"]
        self.n_resets, self.n_recorded = state["n_resets"], state["n_recorded"]
        for name, column in self.columns._asdict().items():
            column[: len(self)] = state["columns"][name]
        self.has_invalid_rows = state["has_invalid_rows"]
        for name, column in self.extra.items():
            if name in state["extra"] or name not in self.from_policy:  # a backend may keep fewer
                column[: len(self)] = state["extra"][name]
        for name, store in self.images.items():
            store.load_state_dict(state["images"][name])
        if self.reward_scaler:
            self.reward_scaler.load_state_dict(state["reward_scaler"])
        if self.prices:
            self.prices.load_state_dict(state["prices"])

    def _mark_validity(self, valid: np.ndarray | None) -> None:
        """No return runs into an invalid row or out of one, so it is cut off on both sides."""
        slot = self.time % self.length
        self.columns.valid.reshape(self.length, -1)[slot] = True if valid is None else valid
        if valid is not None:
            self.has_invalid_rows = True
            ended, invalid = self.columns.ended.reshape(self.length, -1), ~valid
            ended[slot] |= invalid
            if self.time:
                ended[slot - 1] |= invalid
