"""Stores each large one-hot block of an observation vector as the index of its 1."""

import numpy as np

from rlrun.spaces.observations import Observations

_LARGE = 1024  # values of a Discrete; below this, the compiled copies of whole rows are quicker


class Packing:
    """A packed row has the vector's other columns, and then an index for each large block.

    It has the vector's type. float32 holds any index whose one-hot network would fit in memory.
    """

    def __init__(self, observations: Observations) -> None:
        self._blocks: list[slice] = []
        start = 0
        for entry in observations.flat * observations.stack:
            for count in entry.counts or [entry.width]:
                if entry.kind == "one_hot" and count > _LARGE:
                    self._blocks.append(slice(start, start + count))
                start += count
        is_kept = np.ones(observations.width, bool)
        for block in self._blocks:
            is_kept[block] = False
        self.kept = np.flatnonzero(is_kept)  # the columns that are stored as they are
        self.width = len(self.kept) + len(self._blocks)
        self._full_width = observations.width

    def __bool__(self) -> bool:
        """Whether there is anything to pack."""
        return bool(self._blocks)

    def pack(self, vectors: np.ndarray) -> np.ndarray:
        packed = np.empty((len(vectors), self.width), vectors.dtype)
        packed[:, : len(self.kept)] = vectors[:, self.kept]
        for column, block in enumerate(self._blocks, start=len(self.kept)):
            packed[:, column] = vectors[:, block].argmax(axis=1)
        return packed

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        vectors = np.zeros((*packed.shape[:-1], self._full_width), packed.dtype)
        vectors[..., self.kept] = packed[..., : len(self.kept)]
        starts = [block.start for block in self._blocks]
        np.put_along_axis(vectors, packed[..., len(self.kept) :].astype(int) + starts, 1, axis=-1)
        return vectors
