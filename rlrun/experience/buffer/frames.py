"""Image storage that keeps each frame once, however many stacks and successors hold it."""

import math

import numpy as np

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
        # An episode's last frame, whose place the next episode's first frame takes.
        self._final: dict[tuple[int, int], np.ndarray] = {}

    @staticmethod
    def bytes_needed(entry: Entry, stack: int, length: int, n_envs: int) -> int:
        frame = math.prod(entry.shape) * np.dtype(entry.dtype).itemsize
        return (length + stack) * n_envs * (frame + 1)

    def add(self, time: int, image: np.ndarray, successor: np.ndarray, ended: np.ndarray) -> None:
        newest = slice(-self._channels, None)
        self._frames[time % len(self._frames)] = image[:, newest]
        self._frames[(time + 1) % len(self._frames)] = successor[:, newest]
        older = np.minimum(self._age[time % len(self._age)].astype(int) + 1, self._stack - 1)
        self._age[(time + 1) % len(self._age)] = np.where(ended, 0, older)
        for env in range(len(ended)):
            self._final.pop((time - self._length, env), None)
            if ended[env]:
                self._final[time, env] = successor[env, newest].copy()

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
        for at in np.flatnonzero(ended):
            self._final[int(times[at]), int(envs[at])] = successors[at].copy()

    def restart(self, time: int, envs: np.ndarray) -> None:
        """These envs were reset from outside before step `time`."""
        for env in envs.tolist():
            self._final.setdefault(
                (time - 1, env), self._frames[time % len(self._frames), env].copy()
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
            for index, key in enumerate(zip(times.tolist(), envs.tolist(), strict=True)):
                if key in self._final:
                    stacks[index, -1] = self._final[key]
        return stacks.reshape(len(times), -1, *stacks.shape[-2:])

    def state_dict(self, time: int) -> State:
        return {
            "frames": self._frames[: time + 1],
            "age": self._age[: time + 1],
            "final_keys": np.array(list(self._final), np.int64).reshape(-1, 2),
            "final_frames": np.array(list(self._final.values()), self._frames.dtype),
        }

    def load_state_dict(self, state: State) -> None:
        self._frames[: len(state["frames"])] = state["frames"]
        self._age[: len(state["age"])] = state["age"]
        keys = map(tuple, state["final_keys"].tolist())
        self._final = dict(zip(keys, map(np.array, state["final_frames"]), strict=True))
