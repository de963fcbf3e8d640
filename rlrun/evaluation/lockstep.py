"""Episodes as a batch: each has a copy of the env, and one pass of the policy serves them all.

The copies are shared out among the training workers, which are idle meanwhile. An episode is what
it would be if it were played alone, so this is only for envs that keep nothing between episodes.
"""

import math
import pickle
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from rlrun.envs.cases import Case
from rlrun.envs.episodes import Episode
from rlrun.envs.local.checked import Row
from rlrun.envs.recipe import Recipe
from rlrun.envs.workers.crew import Crew, answers
from rlrun.envs.workers.link import Lost
from rlrun.evaluation.env import EvaluationEnv
from rlrun.evaluation.episodes import (
    Contestant,
    EvalSettings,
    Played,
    Poll,
    Relay,
    play_one,
)
from rlrun.evaluation.trace import Trace
from rlrun.spaces.spaces import Spaces, View

ROWS = 10  # however many are in use, since on torch a row's result depends on its batch's size


class _Making(NamedTuple):
    recipe: Recipe
    spaces: Spaces
    seed: int


class _Ending(NamedTuple):
    episode: Episode
    has_ended: bool
    trace: Trace | None


_News = tuple[list[bytes], dict[int, _Ending]]  # a share's view, and the endings by their rows


class _Share:
    """The copies in one process. They are made as they are needed, and then kept."""

    def __init__(self) -> None:
        self._envs: dict[str, list[EvaluationEnv]] = {}

    def begin(self, making: _Making, cases: Sequence[Case], cap: int, is_traced: bool) -> _News:
        envs = self._envs.setdefault(repr(making.recipe), [])
        envs += [EvaluationEnv(*making) for _ in cases[len(envs) :]]
        self._actions, self._steps_left = making.spaces.actions, cap
        self._view, self._playing = View.zeros(making.spaces, len(cases)), {}
        for row, (env, case) in enumerate(zip(envs, cases, strict=False)):
            env.row, env.trace = Row(*self._view, row), Trace() if is_traced else None
            env.begin(case)
            self._playing[row] = env
        return self._news({})

    def step(self, sent: bytes) -> _News:
        actions = np.frombuffer(sent, self._actions.exact_type).reshape(-1, self._actions.size)
        decoded, endings = self._actions.decode_each(actions), {}
        self._steps_left -= 1
        for row, env in [*self._playing.items()]:
            if env.trace:
                env.trace.add_choice(actions[row], env.checked)
            if (has_ended := env.take(decoded[row])) or not self._steps_left:
                endings[row] = _Ending(env.episode(), has_ended, env.trace)
                del self._playing[row]
        return self._news(endings)

    def close(self) -> None:
        for envs in self._envs.values():
            for env in envs:
                env.close()

    def _news(self, endings: dict[int, _Ending]) -> _News:
        return [array.tobytes() for array in self._view.arrays()], endings


def _use_share(station: Any, method: str, *arguments: Any) -> _News:
    """An order to a worker."""
    station.guest = station.guest or _Share()
    return getattr(station.guest, method)(*arguments)


class Lockstep:
    """A run's copies for evaluation, here and in any workers of the `crew`."""

    def __init__(self, crew: Crew | None = None) -> None:
        self._crew, self._own = crew, _Share()

    def play(
        self, making: _Making, cases: Sequence[Case], choose: Any, view: View, *rules: Any
    ) -> list[_Ending]:
        """Plays up to `ROWS` cases. Raises `Lost` if a worker had to be replaced."""
        crew, endings = self._crew, dict[int, _Ending]()
        hands: list[Any] = [*crew.steppers] if crew else []
        hands += [None] * (not hands or bool(crew and crew.trainer_steps))  # for this process
        shares = {
            hand: slice(rows[0], rows[-1] + 1)
            for hand, rows in zip(hands, np.array_split(range(len(cases)), len(hands)), strict=True)
            if len(rows)
        }
        places = {
            hand: [array[rows].data.cast("B") for array in view.arrays()]
            for hand, rows in shares.items()
        }
        orders: dict[Any, tuple[Any, ...]] = {
            hand: ("begin", making, cases[rows], *rules) for hand, rows in shares.items()
        }
        time = 0
        while True:
            for hand, (seen, ended) in self._carry_out(orders, is_first=not time).items():
                for place, part in zip(places[hand], seen, strict=True):
                    place[:] = part
                if ended:
                    rows = shares[hand]
                    endings |= {rows.start + row: each for row, each in ended.items()}
                    if endings.keys() >= {*range(rows.start, rows.stop)}:
                        del shares[hand]
            if not shares:
                return [endings[row] for row in range(len(cases))]
            actions = np.asarray(choose(time), making.spaces.actions.exact_type)
            orders = {hand: ("step", actions[rows].tobytes()) for hand, rows in shares.items()}
            time += 1

    def close(self) -> None:
        self._own.close()

    def _carry_out(self, orders: dict[Any, tuple[Any, ...]], is_first: bool) -> dict[Any, _News]:
        workers, results = [hand for hand in orders if hand], dict[Any, Any]()
        for worker in workers:
            if is_first:
                worker.order_to_start(_use_share, *orders[worker])
            else:  # plain bytes, which cloudpickle would take far longer over
                worker.link.send(pickle.dumps((_use_share, orders[worker])), worker.timeout)
        try:
            if None in orders:
                results[None] = getattr(self._own, orders[None][0])(*orders[None][1:])
        finally:  # the workers live on, so no answer may be left unread
            results |= answers(workers)
            if lost := {hand: each for hand, each in results.items() if isinstance(each, Lost)}:
                assert self._crew
                self._crew.replace(lost)
        for result in results.values():
            if isinstance(result, Exception):
                raise result
        return results


class LockstepEnv(Relay):
    """Stands for a new `EvaluationEnv`."""

    def __init__(
        self, copies: Lockstep, recipe: Recipe, spaces: Spaces, seed: int, is_traced: bool
    ) -> None:
        self._copies, self._making, self.spaces = copies, _Making(recipe, spaces, seed), spaces
        self.trace = Trace() if is_traced else None

    def episodes(
        self, contestant: Contestant, cases: Sequence[Case], settings: EvalSettings, poll: Poll
    ) -> Generator[Played, None, None]:
        if not contestant.plays_in_lockstep:
            with closing(EvaluationEnv(*self._making)) as env:
                env.trace = self.trace
                yield from (play_one(contestant, env, each, settings, poll) for each in cases)
            return
        while cases:
            count = math.ceil(min(ROWS, self.n_wanted))
            some, cases = cases[:count], cases[count:]
            for episode, has_ended, trace in self._round(contestant, some, settings, poll):
                if self.trace and trace:
                    self.trace.extend(trace)
                yield episode, has_ended

    def _round(
        self, contestant: Contestant, cases: Sequence[Case], settings: EvalSettings, poll: Poll
    ) -> list[_Ending]:
        spaces = self.spaces
        view, seeds = View.zeros(spaces, ROWS), [case.seed for case in cases]
        if view.mask is not None:
            view.mask[:] = True  # in the rows that are not in use
        seeds += [0] * (ROWS - len(seeds))
        chooser = contestant.start_in_lockstep(seeds, settings, spaces)

        def choose(time: int) -> np.ndarray:
            poll()
            return chooser(view, time)

        try:
            rules = settings.max_steps, self.trace is not None
            return self._copies.play(self._making, cases, choose, view, *rules)
        except Lost:
            return self._round(contestant, cases, settings, poll)
