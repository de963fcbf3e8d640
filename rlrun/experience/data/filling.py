"""Fills an empty buffer with a recording, before any env has taken a step."""

import itertools
import zlib

import numpy as np

from rlrun.errors import ConfigError
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.data.audit import Audit
from rlrun.experience.data.encoding import RecordingEncoder, Rows
from rlrun.spaces.observations import Observations
from rlrun.spaces.spaces import View

_STEPS_FOR_REWARD_SCALE = 100_000


def fill_buffer(
    buffer: Buffer,
    encoder: RecordingEncoder,
    clip_rewards: bool = False,
    audit: Audit | None = None,
) -> int:
    """Each env of the buffer gets one stretch of the recording. Returns the data's checksum.

    Normalisers that have seen nothing yet are fitted to it.
    """
    n_rows, columns = encoder.recording.n_rows, buffer.columns
    length = -(-n_rows // buffer.n_envs)
    size = length * buffer.n_envs
    columns.valid[:size], columns.ended[:size], columns.next_mask[:size] = False, True, True
    scaler = (
        buffer.obs_scaler if buffer.obs_scaler and not buffer.obs_scaler.moments.count else None
    )
    stacker, first, checksum = _Stacker(encoder.spaces.observations), 0, 0

    for chunk, following in itertools.pairwise(itertools.chain(encoder, [None])):
        assert chunk
        successor, ended, has_successor = _link(chunk, following)
        if audit:
            audit.add(chunk, successor, ended)
        envs, times = np.divmod(first + np.arange(len(ended)), length)
        rows, ages = times * buffer.n_envs + envs, stacker.ages(ended)
        first += len(rows)
        ended |= times == length - 1
        columns.action[rows], columns.terminated[rows] = chunk.action, chunk.terminated
        columns.reward[rows] = np.sign(chunk.reward) if clip_rewards else chunk.reward
        columns.ended[rows] = ended
        columns.valid[rows] = has_successor | (not encoder.with_rewards)
        columns.mask[rows] = True if chunk.view.mask is None else chunk.view.mask
        if successor.mask is not None:
            # Many envs allow nothing once an episode is over, and a maximum needs a choice.
            columns.next_mask[rows] = successor.mask | ~successor.mask.any(axis=1, keepdims=True)
        if "vector" in successor.obs:
            pack = buffer.packing.pack if buffer.packing else np.asarray
            vectors = stacker.stack(chunk.view.obs["vector"], ages)
            columns.vector[rows] = pack(vectors)
            if encoder.with_rewards:  # or else that memory is never touched
                newest = successor.obs["vector"]
                columns.next_vector[rows] = pack(np.hstack([vectors[:, newest.shape[1] :], newest]))
            if scaler:
                scaler.add(vectors)
        for name, store in buffer.images.items():
            frames = chunk.view.obs[name], successor.obs[name]
            store.put(times, envs, *frames, ended, np.minimum(ages, times))
        for array in (*chunk.view.arrays(), *successor.arrays(), *chunk[1:5]):
            checksum = zlib.crc32(array.tobytes(), checksum)

    if not columns.valid[:size].any():
        raise ConfigError(
            f"{encoder.recording.label} does not show where any step led. Add next_observations"
            + (" and next_masks." if encoder.spaces.mask else ".")
        )
    buffer.count_recorded(length)
    if buffer.reward_scaler:
        rows = buffer.latest(-(-_STEPS_FOR_REWARD_SCALE // buffer.n_envs))
        buffer.reward_scaler.add(columns.reward[rows], buffer.cuts(rows), columns.valid[rows])
    return checksum


def _link(chunk: Rows, following: Rows | None) -> tuple[View, np.ndarray, np.ndarray]:
    """Where each step led, whether the next row begins afresh, and whether the first is known.

    What the recording leaves out is taken from the next row, if that is of the same episode.
    """
    view, given = chunk.view, chunk.successor
    beyond = (following or chunk).view
    obs = {
        name: np.concatenate([part[1:], beyond.obs[name][:1]]) for name, part in view.obs.items()
    }
    ended = chunk.ended.copy()
    ended[-1] |= following is None
    for name, part in given.obs.items():  # logs get joined and shuffled without a mark
        ended |= (part != obs[name]).reshape(len(part), -1).any(axis=1)

    mask, is_whole = given.mask, bool(given.obs)
    if mask is None and view.mask is not None and beyond.mask is not None:
        mask, is_whole = np.concatenate([view.mask[1:], beyond.mask[:1]]), False
    return View(given.obs or obs, mask), ended, is_whole | chunk.terminated | ~ended


class _Stacker:
    """Makes the frame stacks of one chunk after another."""

    def __init__(self, observations: Observations) -> None:
        self._size, self._padding = observations.stack, observations.padding
        self._next_age = 0
        self._earlier: np.ndarray | None = None  # the frames before this chunk

    def ages(self, ended: np.ndarray) -> np.ndarray:
        """How many earlier frames of its episode each step's stack holds."""
        places = np.arange(len(ended) + 1)
        starts = np.concatenate([[-self._next_age], np.where(ended, places[1:], -self._size)])
        ages = np.minimum(places - np.maximum.accumulate(starts), self._size - 1)
        self._next_age = ages[-1]
        return ages[:-1]

    def stack(self, frames: np.ndarray, ages: np.ndarray) -> np.ndarray:
        if self._size == 1:
            return frames
        known = frames if self._earlier is None else np.concatenate([self._earlier, frames])
        places = np.arange(len(known) - len(frames), len(known))
        self._earlier = known[1 - self._size :]
        parts = [known[places - np.minimum(back, ages)] for back in range(self._size)]
        for back, part in enumerate(parts) if self._padding is not None else ():
            part[ages < back] = self._padding
        return np.hstack(parts[::-1])
