"""The parts of a run, which are fixed once it is assembled, and the little that changes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rlrun.algos.base.algorithm import Algorithm
from rlrun.backend import Backend
from rlrun.core.state import State
from rlrun.diagnosis.watch import Watch
from rlrun.envs.batch import Envs
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.workers.crew import Crew
from rlrun.errors import Interrupted
from rlrun.evaluation.closing import ClosingTest
from rlrun.evaluation.evaluator import Evaluator
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.collector import Collector
from rlrun.experience.exploration import Exploration
from rlrun.experience.pool import Pool
from rlrun.loggers.recorder import Recorder
from rlrun.policy import Learner, Policy
from rlrun.resuming.guard import Guard


class Stopwatch:
    """Runs between `start` and `stop`, and keeps its time across a resume."""

    def __init__(self) -> None:
        self._banked, self._evaluating = 0.0, 0.0
        self._since: float | None = None

    @property
    def wall_seconds(self) -> float:
        return self._banked + (0.0 if self._since is None else time.perf_counter() - self._since)

    @property
    def train_seconds(self) -> float:
        return self.wall_seconds - self._evaluating

    def start(self) -> None:
        self._since = time.perf_counter()

    def stop(self) -> None:
        self._banked, self._since = self.wall_seconds, None

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        began = self.wall_seconds
        try:
            yield
        finally:
            self._evaluating += self.wall_seconds - began

    def state_dict(self) -> State:
        return {"wall_seconds": self.wall_seconds, "evaluating": self._evaluating}

    def load_state_dict(self, state: State) -> None:
        self._banked, self._evaluating = state["wall_seconds"], state["evaluating"]


@dataclass(frozen=True, kw_only=True)
class Components:
    """What a run is made of. Each part owns its state."""

    env: EnvInfo
    horizon: int  # the env steps that schedules span; it does not move when a run is extended
    algorithm: Algorithm[Learner]
    policy: Policy
    buffer: Buffer
    exploration: Exploration
    envs: Envs
    collector: Collector
    evaluator: Evaluator | None  # None if the run is not evaluated
    closing_test: ClosingTest | None
    watch: Watch
    pool: Pool | None  # None unless the run is self-play
    crew: Crew | None  # None unless the envs are in workers
    data_checksum: int | None  # None unless the run learns from recorded data alone
    recorder: Recorder
    algorithm_guard: Guard | None  # if any of its code is the user's
    backend: Backend


@dataclass
class RunState:
    """Where a run stands, and what has been asked of it."""

    total_steps: int
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    directory: Path | None = None  # absolute; None until the set-up has been accepted
    stop_reason: str | None = None
    signal: int | None = None
    is_ending: bool = False
    wants_checkpoint: bool = False  # a callback has asked for one at this step
    checkpoint_seconds: float = 0.0  # that the latest one took
    has_evaluation_failed: bool = False
    cut_short: list[str] = field(default_factory=list)  # work that a resume will do a second time

    def poll(self) -> None:
        """Raises `Interrupted` if a signal has come."""
        if self.signal:
            raise Interrupted
