"""The orders that a training worker carries out, on its share of the envs."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rlrun.envs.batch import Copies, Step
from rlrun.envs.calls import Call
from rlrun.envs.episodes import Episode
from rlrun.envs.local.envs import LocalEnvs
from rlrun.envs.workers.parcel import unpack, unpack_ingredients
from rlrun.spaces.spaces import View


class News(NamedTuple):
    """What a step gives besides its arrays."""

    episodes: list[Episode]
    valid: np.ndarray | None
    regrets: list[float]


def bytes_of(view: View, latest: Step, rows: slice = slice(None)) -> list[memoryview]:
    """The bytes of some rows of each array, in the order that they have in shared memory."""
    return [array[rows].data.cast("B") for array in (*view.arrays(), *latest.arrays())]


def places_in(memory: Any, start: int, parts: Sequence[memoryview]) -> list[memoryview]:
    edges = np.cumsum([start, *map(len, parts)]).tolist()
    return [memoryview(memory)[begin:end] for begin, end in itertools.pairwise(edges)]


def copy(targets: Sequence[memoryview], sources: Sequence[memoryview]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target[:] = source


def open_share(station: Any, ingredients: bytes, parcel: bytes, indices: list[int]) -> None:
    """The actions come first in its memory."""
    unpack_ingredients(ingredients)
    copies: Copies = unpack(parcel)
    station.envs = envs = LocalEnvs(copies, indices)
    kind, size = copies.spaces.actions.exact_type, copies.spaces.actions.size
    actions = np.ndarray((len(indices), size), kind, station.memory)
    own = bytes_of(envs.view, envs.latest)
    shared = places_in(station.memory, actions.nbytes, own)

    def step() -> News | None:
        result, regrets = envs.step(actions), envs.regrets()
        copy(shared, own)
        return (
            None
            if result is envs.latest and not regrets
            else News(result.episodes, result.valid, regrets)
        )

    station.step, station.show = step, lambda: copy(shared, own)
    station.show()


def use_share(station: Any, method: str, *arguments: Any) -> tuple[Any, list[float]]:
    """Calls a method of its `LocalEnvs`. Returns the result, and the regrets."""
    result = getattr(station.envs, method)(*arguments)
    station.show()
    return result, station.envs.regrets()


def catch_up(station: Any, calls: list[Call], opponents: Any, occasion: str) -> None:
    """Makes new envs like those that were lost, and begins other episodes than their first."""
    if opponents:
        station.envs.set_opponents(opponents)
    for call in calls:
        station.envs.call(call, restart=False)
    station.envs.restart(occasion)
    station.show()
