"""The simulators that are open in this process.

One takes seconds to start, so those for inspection and evaluation are kept and lent again. Isaac
Lab allows only one in a process, so the first to be made has the size that training needs. If no
second one can be made, that first one is lent as well.
"""

import atexit
import logging
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from rlrun.envs.interface import close_env
from rlrun.envs.tensor.arrays import seed_gpus
from rlrun.envs.tensor.simulator import Simulator
from rlrun.errors import ConfigError, located
from rlrun.usercode.sandbox import Sandbox

log = logging.getLogger(__name__)

MOST_EVALUATED_COPIES = 32


class Maker(NamedTuple):
    """`make` takes the number of copies. Simulators with equal keys differ only in that."""

    key: Any
    make: Callable[[int], Simulator]


@dataclass(eq=False)
class Held:
    """An open simulator, and who uses it."""

    simulator: Simulator
    key: Any
    trains: bool = False  # it is a run's, or is kept for the one that is being planned
    is_sole: bool = False  # no other can exist, so it stays open
    is_altered: bool = False  # by a callback's call, so it is not lent again
    n_borrowers: int = 0
    n_loans: int = 0  # so far; each one resets it

    def give_back(self) -> None:
        self.n_borrowers -= 1
        if self.is_altered and not self.is_sole:
            self.close()

    def close(self) -> None:
        if self in _OPEN:
            _OPEN.remove(self)
            close_env(self.simulator.env, Sandbox(0))


_OPEN: list[Held] = []
_TRAINING: list[Held] = []  # those that a run has taken


def hold(simulator: Simulator, key: Any, trains: bool = False) -> Held:
    _OPEN.append(held := Held(simulator, key, trains))
    held.is_sole = any(
        kind.__module__.startswith("isaaclab") for kind in type(simulator.core).__mro__
    )
    return held


def make_room(key: Any, n_envs: int, trains: bool) -> Held | None:
    """Closes all that are idle, unless one can serve with this key, which is then returned."""
    for held in [*_OPEN]:
        is_idle = not (held.n_borrowers or held in _TRAINING)
        fits = held.is_sole and held.simulator.num_envs == n_envs
        if held.key == key and (not trains or (fits and is_idle)):
            held.trains |= trains
            return held
    for held in [*_OPEN] if trains else [each for each in _OPEN if not each.trains]:
        if not (held.n_borrowers or held in _TRAINING):
            held.close()
    return None


def take(maker: Maker, n_envs: int) -> Held:
    """One to train in, until `let_go`."""
    for held in _OPEN:
        is_free = (held.trains or held.is_sole) and held not in _TRAINING
        if is_free and (held.key, held.simulator.num_envs) == (maker.key, n_envs):
            break
    else:
        held = _open(maker, n_envs)
    held.trains = True
    _TRAINING.append(held)
    return held


def let_go(held: Held) -> None:
    _TRAINING.remove(held)
    held.trains = False
    for each in [*_OPEN]:
        if not (each.is_sole or each.trains or each.n_borrowers):
            each.close()


def borrow(maker: Maker, count: int) -> Held:
    """One of `count` copies, or else the sole one. Call `give_back` on it."""
    held = _lendable(maker, count)
    held.n_borrowers += 1
    held.n_loans += 1
    return held


def _lendable(maker: Maker, count: int) -> Held:
    alike = [held for held in _OPEN if held.key == maker.key]
    for held in alike:
        is_free = held.simulator.num_envs == count and not (held.trains or held.n_borrowers)
        if is_free or held.is_sole:
            return held
    if any(held.is_sole for held in _OPEN):
        return _in_place_of_the_others(maker, count, "this simulator allows none")
    try:
        return _open(maker, count)
    except Exception as error:
        if isinstance(error, ConfigError) or not _OPEN:
            raise
        if not alike:
            return _in_place_of_the_others(maker, count, f"that failed with {located(error)}")
        log.info(f"The one simulator serves for evaluation too, as a second gave {located(error)}")
        alike[0].is_sole = True
        return alike[0]


def _in_place_of_the_others(maker: Maker, count: int, why: str) -> Held:
    if any(held.trains or held.n_borrowers for held in _OPEN):
        raise ConfigError(
            f"Other kwargs, or a video, need a second simulator beside the first, and {why}. Leave "
            "them out of this run, and afterwards use `rlrun eval` or `rlrun video`."
        )
    close_all()
    return _open(maker, count)


def _open(maker: Maker, count: int) -> Held:
    seed_gpus(random.getrandbits(31))
    return hold(maker.make(count), maker.key)


@atexit.register
def close_all() -> None:
    for held in [*_OPEN]:
        held.close()
