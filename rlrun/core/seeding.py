"""Named random streams. Each purpose has its own, so using one never shifts another."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """A random generator that is independent of those for any other purpose or index."""
    key = (zlib.crc32(purpose.encode()), index)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """A seed for someone else's generator. It has 31 bits, which every simulator accepts."""
    return int(stream(seed, purpose, index).integers(2**31))
