"""Image storage that keeps each frame once, however many stacks and successors hold it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rlrun.core.handles import Handle
from rlrun.core.state import State
from rlrun.spaces.observations import Entry


class FrameStore:
    """One image entry of the last `length` vector steps. `time` counts vector steps from 0."""

    def __init__(
        self, entry: Entry, stack: int, length: int, n_envs: int, pads_with_black: bool = False
    ) -> None:
        self._pads_with_black = pads_with_black  # and not with the episode's first frame
        self._stack, self._length, self._channels = stack, length, entry.image_shape[0]
        # The oldest step reaches stack - 1 frames back, and the newest one frame ahead.
        self._frames = np.zeros((length + stack, n_envs, *entry.image_shape), entry.dtype)
        self._age = np.zeros((length + 1, n_envs), np.uint8)  # earlier frames in the stack
        # An episode's last frame, whose place the next episode's first frame takes, goes to a row
        # of `_finals`. These are the rows in use, by time and env, and those that are free.
        self._finals = np.zeros((1, *entry.image_shape), entry.dtype)
        self._final_rows: dict[tuple[int, int], int] = {}
        self._free_rows = [0]
        self._keep: Callable[..., Any] = lambda array, rows: array

    @staticmethod
    def bytes_needed(entry: Entry, stack: int, length: int, n_envs: int) -> int:
        frame = math.prod(entry.shape) * np.dtype(entry.dtype).itemsize
        return (length + stack) * n_envs * (frame + 1)

    def move(self, keep: Callable[..., Any], time: int) -> None:
        """Has `keep` take the frames to a device."""
        self._keep = keep
        self._frames, self._finals = keep(self._frames, time + bool(time)), keep(self._finals)

    def add(self, time: int, image: np.ndarray, successor: np.ndarray, ended: np.ndarray) -> None:
        newest = slice(-self._channels, None)
        self._frames[time % len(self._frames)] = image[:, newest]
        self._frames[(time + 1) % len(self._frames)] = successor[:, newest]
        older = np.minimum(self._age[time % len(self._age)].astype(int) + 1, self._stack - 1)
        self._age[(time + 1) % len(self._age)] = np.where(ended, 0, older)
        for env in range(len(ended)):
            if (row := self._final_rows.pop((time - self._length, env), None)) is not None:
                self._free_rows.append(row)
        if len(envs := np.flatnonzero(ended)):
            self._add_finals([(time, env) for env in envs.tolist()], successor[envs][:, newest])

    def put(
        self,
        times: np.ndarray,
        envs: np.ndarray,
        frames: np.ndarray,
        successors: np.ndarray,
        ended: np.ndarray,
        ages: np.ndarray,
    ) -> None:
        """Stores many single frames at once, in a store that has not wrapped."""
        self._frames[times, envs], self._age[times, envs] = frames, ages
        keys = zip(times[ended].tolist(), envs[ended].tolist(), strict=True)
        self._add_finals(list(keys), successors[ended])

    def restart(self, time: int, envs: np.ndarray) -> None:
        """These envs were reset from outside before step `time`."""
        cut = np.array(
            [env for env in envs.tolist() if (time - 1, env) not in self._final_rows], int
        )
        self._add_finals(
            [(time - 1, env) for env in cut.tolist()], self._frames[time % len(self._frames)][cut]
        )
        self._age[time % len(self._age), envs] = 0

    def read(self, times: np.ndarray, envs: np.ndarray, successor: bool) -> np.ndarray:
        """Stacks of shape (B, stack * C, H, W)."""
        age = self._age[times % len(self._age), envs].astype(np.int64)
        wanted = np.arange(1 - self._stack, 1) + successor
        offsets = np.maximum(wanted, -age[:, None])
        stacks = self._frames[(times[:, None] + offsets) % len(self._frames), envs[:, None]]
        if self._pads_with_black:
            stacks[offsets != wanted] = 0
        if successor:
            keys = zip(times.tolist(), envs.tolist(), strict=True)
            rows = np.array([self._final_rows.get(key, -1) for key in keys])
            stacks = self._with_finals(stacks, rows)
        return stacks.reshape(len(times), -1, *stacks.shape[-2:])

    def state_dict(self, time: int) -> State:
        return {
            "frames": np.asarray(self._frames[: time + 1]),
            "age": self._age[: time + 1],
            "final_keys": np.array(list(self._final_rows), np.int64).reshape(-1, 2),
            "final_frames": np.asarray(self._finals)[list(self._final_rows.values())],
        }

    def load_state_dict(self, state: State) -> None:
        self._frames[: len(state["frames"])] = state["frames"]
        self._age[: len(state["age"])] = state["age"]
        self._free_rows += self._final_rows.values()
        self._final_rows = {}
        self._add_finals(list(map(tuple, state["final_keys"].tolist())), state["final_frames"])

    def _add_finals(self, keys: list[Any], frames: np.ndarray) -> None:
        if not keys:
            return
        if len(keys) > len(self._free_rows):
            old = np.asarray(self._finals)
            grown = np.zeros((2 * len(old) + len(keys), *old.shape[1:]), old.dtype)
            grown[: len(old)] = old
            self._finals = self._keep(grown, len(old))
            self._free_rows += range(len(old), len(grown))[::-1]
        rows = [self._free_rows.pop() for _ in keys]
        self._final_rows.update(zip(keys, rows, strict=True))
        self._finals[np.array(rows)] = frames

    def _with_finals(self, stacks: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """With that row of `_finals` as the newest frame, wherever it is not -1."""
        if not isinstance(stacks, Handle):
            stacks[rows >= 0, -1] = self._finals[rows[rows >= 0]]
            return stacks
        # On a device, the shapes must not depend on the rows.
        newest = np.where(rows[:, None, None, None] < 0, stacks[:, -1], self._finals[rows.clip(0)])
        return np.concatenate([stacks[:, :-1], newest[:, None]], 1)
