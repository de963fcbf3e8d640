"""Evaluation in workers of its own. Each plays whole episodes, and asks the trainer for the moves.

The result must be that of one env which plays the cases in order. So the episodes are shared out
only once it has been seen that the env keeps nothing from one episode to the next.
"""

import functools
import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from rlrun.backend import Backend
from rlrun.core.seeding import derive_seed
from rlrun.envs.cases import Case
from rlrun.envs.episodes import Episode
from rlrun.envs.interface import wrappers_of
from rlrun.envs.local.checked import CheckedEnv
from rlrun.envs.recipe import Recipe
from rlrun.envs.workers.crew import Crew, Worker, answers, dismiss
from rlrun.envs.workers.link import Lost
from rlrun.envs.workers.parcel import pack, pack_ingredients, unpack, unpack_ingredients
from rlrun.envs.workers.stand_ins import Desk, Question
from rlrun.errors import on_failure
from rlrun.evaluation.baselines import Rule
from rlrun.evaluation.env import EvaluationEnv
from rlrun.evaluation.episodes import (
    Contestant,
    EvalSettings,
    Learned,
    Played,
    Poll,
    Relay,
    play_one,
)
from rlrun.evaluation.trace import Trace
from rlrun.resuming.inventory import Inventory
from rlrun.spaces.spaces import Spaces
from rlrun.usercode.sandbox import Sandbox
from rlrun.usercode.targets import locate

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_POLLS = 0.1


class _Report(NamedTuple):
    episode: Episode
    has_ended: bool
    trace: Trace
    inventory: dict[str, int]  # of the env afterwards, if that was asked for


class EvaluationWorkers:
    """They start when they are first needed, and stay until `close`."""

    def __init__(self, crew: Crew) -> None:
        self.crew, self.workers = crew, list[Worker]()
        self.is_forgetful: dict[str, bool] = {}  # of each recipe that has been tried

    def start(self, number: int) -> Worker:
        name = f"Evaluation worker {number} (of {self.crew.recipe.id})"
        return Worker(self.crew, name, self.crew.start())

    def close(self, seconds: float = 2.0) -> None:
        workers, self.workers = self.workers, []
        dismiss(workers, seconds)


class RemoteEnv(Relay):
    """Stands for a new `EvaluationEnv`, which is made in each worker that plays."""

    def __init__(
        self, team: EvaluationWorkers, recipe: Recipe, spaces: Spaces, seed: int, is_traced: bool
    ) -> None:
        self.spaces = spaces
        self._team, self._recipe, self._rest = team, recipe, (spaces, seed)
        self._changes: list[Callable[[CheckedEnv], object]] = []
        self.desk, self.trace = Desk(), Trace() if is_traced else None

    def prepare(self, change: Callable[[CheckedEnv], object]) -> None:
        self._changes.append(change)

    def episodes(
        self, contestant: Contestant, cases: Sequence[Case], settings: EvalSettings, poll: Poll
    ) -> Generator[Played, None, None]:
        team, key = self._team, repr(self._recipe)
        count = (
            1 if self._recipe.index_kwarg or team.crew.recipe.index_kwarg else team.crew.n_workers
        )
        count = min(count, len(cases)) if team.is_forgetful.get(key, True) else 1
        sitting = _Sitting(team, self._parcels(contestant, settings, poll), self.desk, cases)
        with on_failure(functools.partial(team.close, seconds=0)):
            reports: list[_Report] = []
            team.workers += map(team.start, range(len(team.workers), count))
            if count > 1 and key not in team.is_forgetful:
                reports, kept = sitting.try_two()
                team.is_forgetful[key], count = not kept, 1 if kept else count
                if kept:
                    log.info(f"One worker evaluates, since the env keeps {kept} between episodes")
            rest = sitting.play(range(len(reports), len(cases)), count)
            for report in (each for some in (reports, rest) for each in some):
                if self.trace:
                    self.trace.extend(report.trace)
                try:
                    yield report.episode, report.has_ended
                except GeneratorExit:  # the budget is spent
                    break
            sitting.finish()

    def _parcels(self, contestant: Any, settings: EvalSettings, poll: Poll) -> tuple[bytes, bytes]:
        if isinstance(contestant, Learned):
            contestant = Learned(self.desk.stand_in(contestant.policy), Backend("a worker"))
        elif isinstance(contestant, Rule):  # a copy would not know the env's own classes
            contestant = self._recipe.baseline
        task = self._recipe, *self._rest, self._changes, contestant, settings, self.desk.offer(poll)
        return pack_ingredients(self._recipe), pack(task, "A call to the evaluation env")


class _Sitting:
    """One contestant's cases. A worker that is lost is replaced, and its case played again."""

    def __init__(
        self,
        team: EvaluationWorkers,
        parcels: tuple[bytes, bytes],
        desk: Desk,
        cases: Sequence[Case],
    ) -> None:
        self._team, self._parcels, self._desk, self._cases = team, parcels, desk, cases
        self._busy: list[Worker] = []
        self._orders: dict[Worker, tuple[int, bool]] = {}
        self._opened: list[Worker] = []
        self._is_over = False

    def try_two(self) -> tuple[list[_Report], str | None]:
        """Plays the second case both after the first and on a new env. Returns the first worker's
        reports, and what tells the two apart."""
        first, second = self._team.workers[:2]
        self._order(first, 0)
        self._order(second, 1, takes_inventory=True)
        reports = dict(self._reports())
        self._order(first, 1, takes_inventory=True)
        ((_, after),), new = self._reports(), reports[second]
        names = after.inventory | new.inventory
        kept = [name for name in names if after.inventory.get(name) != new.inventory.get(name)]
        is_alike = (after.trace.fingerprints, after.trace.rewards) == (
            new.trace.fingerprints,
            new.trace.rewards,
        )
        return [reports[first], after], next(iter(kept), None if is_alike else "something")

    def play(self, places: range, count: int) -> Iterator[_Report]:
        """In order, whichever ends first."""
        waiting, done, due = iter(places), dict[int, _Report](), places.start
        for worker, place in zip(self._team.workers[:count], waiting, strict=False):
            self._order(worker, place)
        for worker, report in self._reports():
            done[self._orders[worker][0]] = report
            while due in done:
                yield done.pop(due)
                due += 1
            if (following := next(waiting, None)) is not None:
                self._order(worker, following)

    def finish(self) -> None:
        """Ends the episodes that are no longer wanted, and closes the envs."""
        self._desk.has_closed = True
        lost = [
            worker for worker, result in answers(self._busy, self._desk) if isinstance(result, Lost)
        ]
        for worker in (opened := [each for each in self._opened if each not in lost]):
            worker.order(_close)
        if lost or any(result for _, result in [*answers(opened)]):
            self._team.close()

    def _order(self, worker: Worker, place: int, takes_inventory: bool = False) -> None:
        case, self._orders[worker] = self._cases[place], (place, takes_inventory)
        worker.sandbox = (
            Sandbox(derive_seed(case.seed, "acting"))
            if self._desk.runs_users_code
            else nullcontext()
        )
        if worker in self._opened:
            worker.order(_play, case, takes_inventory)
        else:
            self._opened.append(worker)
            worker.order_to_start(_open_and_play, *self._parcels, case, takes_inventory)
        self._busy.append(worker)

    def _reports(self) -> Iterator[tuple[Worker, _Report]]:
        for worker, result in answers(self._busy, self._desk):
            if isinstance(result, Lost):
                worker.note_loss(result)
                worker.link = self._team.crew.start()
                self._opened.remove(worker)
                self._order(worker, *self._orders[worker])
            elif isinstance(result, Exception):
                raise result
            else:
                worker.losses_in_a_row = 0
                yield worker, result


def _open_and_play(station: Any, ingredients: bytes, parcel: bytes, *order: Any) -> _Report:
    unpack_ingredients(ingredients)
    recipe, spaces, seed, changes, contestant, settings, poll = unpack(parcel)
    station.close()
    station.envs = EvaluationEnv(recipe, spaces, seed)
    for change in changes:
        station.envs.prepare(change)
    contestant = Rule(locate(contestant)) if isinstance(contestant, str) else contestant
    station.contest = contestant, settings, _now_and_then(poll)
    return _play(station, *order)


def _play(station: Any, case: Case, takes_inventory: bool) -> _Report:
    env, (contestant, settings, poll) = station.envs, station.contest
    env.trace = Trace()
    episode, has_ended = play_one(contestant, env, case, settings, poll)
    layers = [env.checked.env.unwrapped, *wrappers_of(env.checked.env)] if takes_inventory else []
    return _Report(episode, has_ended, env.trace, Inventory(layers).checksums)


def _close(station: Any) -> None:
    station.close()


def _now_and_then(poll: Question) -> Poll:
    """It also shows the trainer that a baseline's long episode does not hang."""
    latest = 0.0

    def thinned() -> None:
        nonlocal latest
        if time.monotonic() - latest > _SECONDS_BETWEEN_POLLS:
            poll()
            latest = time.monotonic()

    return thinned
