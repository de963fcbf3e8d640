"""N copies of an env, shared out among workers. The results are those of `LocalEnvs`."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from rlrun.core.state import State
from rlrun.envs.batch import Copies, Envs, Step
from rlrun.envs.calls import Call
from rlrun.envs.episodes import Episode
from rlrun.envs.games.opponents import Snapshots
from rlrun.envs.goals import GoalMethods
from rlrun.envs.local.envs import LocalEnvs
from rlrun.envs.workers import share
from rlrun.envs.workers.crew import Crew, Worker, answers, dismiss
from rlrun.envs.workers.link import STEP, Link, Lost
from rlrun.envs.workers.parcel import pack, pack_ingredients
from rlrun.envs.workers.stand_ins import Desk
from rlrun.errors import on_failure
from rlrun.resuming.restorable import Restored
from rlrun.spaces.spaces import View

_LEAST_SECONDS_TO_RESTORE = 3600.0  # repeating an episode takes as long as it did
_STEPS_OF_PROOF = 1000  # a worker that takes so many, or ends an episode, no longer keeps failing
_MOST_CALLS = 1000  # to one name, which are repeated on the envs of a new worker


class _Stepper(Worker):
    """A worker that fills some `rows` of the arrays."""

    def __init__(self, envs: "WorkerEnvs", crew: Crew, name: str, indices: list[int]) -> None:
        self.indices, self.rows = indices, slice(indices[0], indices[-1] + 1)
        self._actions = envs.actions[self.rows].data.cast("B")
        self._own = share.bytes_of(envs.view, envs.latest, self.rows)
        self.regrets: list[float] = []
        self.is_new = False  # it has replaced another, and no step has told of that yet
        self.n_steps = 0
        super().__init__(crew, name, self._start(crew, reserves_a_core=envs.n_free_cores > 0))

    def start_again(self) -> None:
        self.link, self.is_new, self.n_steps = self._start(self._crew, False), True, 0

    def order_to_step(self) -> None:
        self._sent[:] = self._actions
        self.link.send(STEP, self.timeout)

    def fetch(self) -> None:
        share.copy(self._own, self._shared)

    def _start(self, crew: Crew, reserves_a_core: bool) -> Link:
        n_sent = len(self._actions)
        link = crew.start(n_sent + sum(map(len, self._own)), n_sent, reserves_a_core)
        self._sent, *self._shared = share.places_in(link.memory, 0, [self._actions, *self._own])
        return link


class WorkerEnvs(Envs):
    """A worker that dies or hangs is replaced. Its rows of that step are not valid."""

    def __init__(self, copies: Copies, crew: Crew) -> None:
        recipe, spaces, _, n_envs, stored_keys = copies
        self.view = View.zeros(spaces, n_envs)
        self.latest = Step.zeros(spaces, n_envs, len(stored_keys))
        self.actions = np.zeros((n_envs, spaces.actions.size), spaces.actions.exact_type)
        self.n_free_cores = crew.cluster.free_cores() if crew.cluster else 0
        self._crew, self._workers = crew, list[_Stepper]()
        self._parcels = pack_ingredients(recipe), pack(copies, "The env")
        self._calls: dict[str, deque[tuple[int, Call]]] = defaultdict(
            lambda: deque(maxlen=_MOST_CALLS)
        )
        self._n_calls = 0
        self._desk: Desk | None = None
        self._opponents: Snapshots | None = None
        self._own: LocalEnvs | None = None  # the trainer's share, which has the last rows
        self._is_resting = True
        crew.steppers, crew.replace = self._workers, self._replace
        shares = np.array_split(range(n_envs), crew.n_workers + crew.trainer_steps)
        with on_failure(self.close):
            for number, indices in enumerate(shares[: crew.n_workers]):
                name = f"Env worker {number} (envs {', '.join(map(str, indices))} of {recipe.id})"
                self._workers.append(_Stepper(self, crew, name, indices.tolist()))
                self.n_free_cores -= 1
            if crew.trainer_steps:
                self._own = own = LocalEnvs(copies, shares[-1].tolist())
                self._own_rows = rows = slice(shares[-1][0], n_envs)
                self._own_bytes = (
                    share.bytes_of(self.view, self.latest, rows),
                    share.bytes_of(own.view, own.latest),
                )
                share.copy(*self._own_bytes)
            for worker in self._workers:
                worker.order_to_start(share.open_share, *self._parcels, worker.indices)
            for worker in self._gather(self._workers, replaces=True):
                worker.is_new = False  # nothing has been lost yet

    def step(self, actions: np.ndarray) -> Step:
        self.actions[...], self._is_resting = actions, False
        busy: list[Any] = [worker for worker in self._workers if not worker.is_new]
        for worker in busy:
            worker.order_to_step()
        if self._own:
            own = self._own.step(self.actions[self._own_rows])
            share.copy(*self._own_bytes)
        results = self._gather(busy, replaces=True)

        parts: list[tuple[slice, list[Episode], Any]] = []
        n_lost = 0
        for worker in self._workers:
            worker.n_steps += 1
            if worker.is_new:
                parts.append((worker.rows, [], False))
                n_lost += self._mark_lost(worker)
            elif news := results[worker]:
                parts.append((worker.rows, news.episodes, news.valid))
                worker.regrets = news.regrets
                worker.losses_in_a_row *= not news.episodes
            worker.losses_in_a_row *= worker.n_steps < _STEPS_OF_PROOF
        if self._own and own is not self._own.latest:
            parts.append((self._own_rows, own.episodes, own.valid))
        if not parts:
            return self.latest
        valid = np.ones(len(actions), bool)
        for rows, _, flags in parts:
            valid[rows] = True if flags is None else flags
        episodes = [episode for _, some, _ in parts for episode in some]
        return self.latest._replace(
            episodes=episodes, valid=None if valid.all() else valid, n_resets=n_lost
        )

    def rest(self) -> None:
        for worker in () if self._is_resting else self._workers:
            worker.link.rest()
        self._is_resting = True

    def set_opponents(self, opponents: Snapshots) -> None:
        self._desk = desk = Desk()
        policies = list(map(desk.stand_in, opponents.policies))
        self._opponents = Snapshots(policies, opponents.share, desk.offer(opponents.count))
        self._use_all("set_opponents", lambda _: [self._opponents])

    def judge(self, methods: GoalMethods, *arguments: np.ndarray) -> list[np.ndarray]:
        if self._own:
            return self._own.judge(methods, *arguments)
        return self._use(self._workers[:1], "judge", lambda _: [methods, *arguments])

    def call(self, call: Call, restart: bool) -> list[Any]:
        pack(call, f"An argument of {call.name}")
        results = self._use_all("call", lambda _: [call, restart])
        self._remember(call)
        return results

    def shielding_generators(self) -> AbstractContextManager[None]:
        return self._own.shielding_generators() if self._own else nullcontext()

    def regrets(self) -> list[float]:
        own = self._own.regrets() if self._own else []
        return [each for worker in self._workers for each in worker.regrets] + own

    def states(self) -> list[State]:
        states = self._use_all("states")
        for worker in (each for each in self._workers if each.is_new):
            states[worker.rows] = [{"lost": "its worker had just been replaced"}] * len(
                worker.indices
            )
        return states

    def restore(self, states: list[State], step: int) -> list[Restored]:
        results = self._use_all(
            "restore", lambda rows: [states[rows], step], _LEAST_SECONDS_TO_RESTORE
        )
        for _, call in states[0]["calls"]:
            self._remember(Call(**call))
        return results

    def changed_since_restored(self) -> list[str]:
        return self._use_all("changed_since_restored")

    def close(self) -> None:
        workers, self._workers = self._workers, []
        dismiss(workers)
        if self._own:
            self._own.close()

    def _remember(self, call: Call) -> None:
        self._n_calls += 1
        self._calls[call.name].append((self._n_calls, call))

    def _mark_lost(self, worker: _Stepper) -> int:
        latest, rows, worker.is_new = self.latest, worker.rows, False
        for successor, seen in zip(latest.successor.arrays(), self.view.arrays(), strict=True):
            successor[rows] = seen[rows]
        latest.reward[rows], latest.terminated[rows], latest.ended[rows] = 0, False, True
        if latest.info is not None:
            latest.info[rows] = np.nan
        return len(worker.indices)

    def _use_all(
        self,
        method: str,
        arguments: Callable[[slice], list[Any]] = lambda _: [],
        patience: float = 0,
    ) -> list[Any]:
        """Calls a method of each share's `LocalEnvs` with the `arguments` for its rows."""
        results = self._use(self._workers, method, arguments, patience)
        if self._own:
            results += getattr(self._own, method)(*arguments(self._own_rows)) or []
            share.copy(*self._own_bytes)
        return results

    def _use(
        self,
        workers: list[_Stepper],
        method: str,
        arguments: Callable[[slice], list[Any]],
        patience: float = 0,
    ) -> list[Any]:
        results: dict[_Stepper, Any] = {}
        while waiting := [worker for worker in workers if results.get(worker) is None]:
            for worker in waiting:
                worker.order(share.use_share, method, *arguments(worker.rows), patience=patience)
            results |= self._gather(waiting, replaces=True)
        for worker in workers:
            worker.regrets = results[worker][1]
        return [each for worker in workers for each in results[worker][0] or ()]

    def _gather(self, busy: Iterable[_Stepper], replaces: bool) -> dict[_Stepper, Any]:
        """Each one's result, or None if it had to be replaced. All answers are read before an
        error is raised, since the workers live on."""
        results: dict[Any, Any] = dict(answers([*busy], self._desk))
        for result in results.values():
            if isinstance(result, Exception) and not isinstance(result, Lost):
                raise result
        lost = {worker: each for worker, each in results.items() if isinstance(each, Lost)}
        for worker in results.keys() - lost.keys():
            worker.fetch()
        if lost and replaces:
            self._replace(lost)
            results |= dict.fromkeys(lost)
        return results

    def _replace(self, lost: dict[_Stepper, Lost]) -> None:
        calls = [call for _, call in sorted(each for some in self._calls.values() for each in some)]
        while lost:
            for worker, loss in lost.items():
                worker.note_loss(loss)
                worker.start_again()
            for worker in lost:
                worker.order_to_start(share.open_share, *self._parcels, worker.indices)
            results = self._gather(lost, replaces=False)
            started = [worker for worker, result in results.items() if result is None]
            occasion = f"restart {len(self._crew.restarts)} at {self._crew.clock()}"
            for worker in started:
                worker.order_to_start(share.catch_up, calls, self._opponents, occasion)
            results |= self._gather(started, replaces=False)
            lost = {worker: result for worker, result in results.items() if result}
