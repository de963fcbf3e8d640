"""A run's workers: where they start, how they are given orders, and when one is replaced."""

import logging
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from rlrun.core.secrets import masked
from rlrun.envs.recipe import Recipe
from rlrun.envs.workers.link import SECONDS_TO_EXIT, Link, Lost, ProcessLink
from rlrun.envs.workers.parcel import pack
from rlrun.envs.workers.ray_link import Cluster, RayLink
from rlrun.envs.workers.stand_ins import Desk
from rlrun.errors import ConfigError, RunError
from rlrun.system.watchdog import waiting

log = logging.getLogger(__name__)

_LEAST_SECONDS_TO_START = 120.0


@dataclass(kw_only=True, eq=False)
class Crew:
    """How a run's envs are shared out. `restarts` records each worker that was replaced."""

    n_workers: int
    recipe: Recipe
    trainer_steps: bool = False  # a share of the envs, beside the workers
    spins: bool = False  # each process has a core to itself
    evaluates: bool = True
    cluster: Cluster | None = None
    clock: Callable[[], int] = lambda: 0  # the run's step
    restarts: list[dict[str, Any]] = field(default_factory=list)
    steppers: Sequence["Worker"] = ()  # those of the training envs, which an evaluation may borrow
    replace: Callable[[dict[Any, Lost]], None] = lambda _: None  # any of those that is lost

    def start(self, n_bytes: int = 0, n_sent: int = 0, reserves_a_core: bool = False) -> Link:
        timeout = self.recipe.worker_timeout
        if self.cluster:
            actor = self.cluster.start_actor(n_bytes, timeout, reserves_a_core)
            return RayLink(self.cluster, actor, n_bytes, n_sent)
        variables = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        return ProcessLink(n_bytes, timeout, self.spins and n_bytes > 0, variables)


class Worker:
    """One place in a crew. `name` says which envs it has."""

    sandbox: AbstractContextManager[None] = nullcontext()  # wraps the answers to its questions

    def __init__(self, crew: Crew, name: str, link: Link) -> None:
        self._crew, self.name, self.link = crew, name, link
        self.timeout = crew.recipe.worker_timeout
        self.losses_in_a_row = 0  # its owner clears that, once it has worked for a while

    def order(self, function: Callable[..., Any], *arguments: Any, patience: float = 0) -> None:
        """Has it call the function with its `Station` and the arguments."""
        self.link.send(pack((function, arguments), "An argument"), max(patience, self.timeout))

    def order_to_start(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.order(function, *arguments, patience=_LEAST_SECONDS_TO_START)

    def note_loss(self, lost: Lost) -> None:
        """Raises a RunError if it is not to be replaced."""
        how, frames = lost.args
        event, limit = f"{self.name} {how}", self._crew.recipe.restarts
        where = masked(f" The env was at:\n{frames}") if frames else ""
        self.losses_in_a_row += 1
        if self.losses_in_a_row > limit:
            advice = " If the env is that slow, raise env.worker_timeout." * ("answer" in how)
            count = f", after {limit} restarts in a row (env.restarts)" if limit else ""
            raise RunError(f"{event}{count}.{advice}{where}")
        restarts, step = self._crew.restarts, self._crew.clock()
        restarts.append({"step": step, "cause": event, "traceback": masked(frames)})
        log.warning(f"{event} at step {step:,}, and is replaced (restart {len(restarts)}).{where}")


def answers(busy: list[Worker], desk: Desk | None = None) -> Iterator[tuple[Worker, Any]]:
    """Each worker's result as it comes, or its `Lost`, or the error of its order. More workers may
    join `busy` meanwhile. Their questions are answered from the `desk`."""
    while busy:
        links = [worker.link for worker in busy]
        with waiting():
            ready = links[0].wait(links, for_all=desk is None)
        now = time.monotonic()
        for worker in [each for each in busy if each.link in ready or each.link.deadline <= now]:
            content: Any
            try:
                message = worker.link.receive()
                kind, content = pickle.loads(message) if message else ("result", None)  # noqa: S301
            except Lost as lost:
                kind, content = "result", lost
            if kind == "question":
                assert desk
                with worker.sandbox:
                    worker.link.send(pickle.dumps(desk.answer(*content)), worker.timeout)
                continue
            if kind != "result":
                error = ConfigError if kind == "refusal" else RunError
                content = error(f"{worker.name} failed: {content}")
            busy.remove(worker)
            yield worker, content


def dismiss(workers: Iterable[Worker], seconds: float = SECONDS_TO_EXIT) -> None:
    links = [worker.link for worker in workers]
    for link in links:
        link.hang_up()
    deadline = time.monotonic() + seconds
    for link in links:
        link.join(deadline)
