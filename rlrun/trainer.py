"""The one training loop: collect to the nearest deadline, update, then call back."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from rlrun.algos.base import Algorithm, Metrics, ReplayAlgorithm
from rlrun.bookkeeping import Bookkeeper, Home
from rlrun.callbacks.dispatch import Dispatcher
from rlrun.callbacks.shared import Shared
from rlrun.envs.checked import Episode
from rlrun.errors import DISK_FAULTS, ConfigError, Interrupted, RunError
from rlrun.exactness.guard import Guard
from rlrun.isolation.sandbox import lingering
from rlrun.runs.checkpoint import write_checkpoint
from rlrun.saving import Saver
from rlrun.schedules import crossings, next_multiple
from rlrun.state import State, check_storable

log = logging.getLogger(__name__)

_CHEAP_SAVE = 0.1  # seconds


class Trainer:
    """Where it pauses, to log or evaluate or save, never changes what is learned.

    `guard` is the algorithm's, if any of its code is the user's.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        shared: Shared,
        log_every: int,
        working: Callable[[], AbstractContextManager[None]],
        guard: Guard | None,
    ) -> None:
        self._guard = guard
        self._learning = guard.sandbox if guard else nullcontext()
        self._algorithm, self.shared, self._log_every = algorithm, shared, log_every
        self._period = algorithm.cadence(shared.buffer.n_envs).period
        self._updated_at = self._logged_at = 0
        self._train_metrics: Metrics = {}
        self._ended_at: int | None = None
        self._books: Bookkeeper | None = None
        self._working, self._until, self._is_open = working, shared.total_steps, False
        self._callbacks, self._saver = Dispatcher(shared), Saver(shared)
        self._saver.check_storable()
        if guard:
            check_storable(lambda: {"algorithm": algorithm.state_dict()})
            check_storable(lambda: {"learner": shared.policy.learner.state_dict()})

    @property
    def run_dir(self) -> Path:
        assert self._books
        return self._books.home.path

    @property
    def manifest(self) -> dict[str, Any]:
        assert self._books
        return self._books.manifest

    def open(self, home: Home, differences: Sequence[str] = ()) -> None:
        self._books = Bookkeeper(home, self.shared, lambda: self._algorithm.n_updates)
        self.shared.directory = self._books.directory
        self._books.note_differences(list(differences))

    def interrupt(self, signal: int) -> None:
        """Makes `learn` save and return soon. Safe to call from a signal handler."""
        self.shared.signal = signal

    def learn(self, until: int | None = None, keep_open: bool = False) -> None:
        """Trains to step `until` or `total_steps`, rounded up to a multiple of `n_envs`.

        Short of `total_steps`, it leaves the run as `interrupted`, or with `keep_open` as
        `running`, with its loggers started.
        """
        assert self._books
        shared = self.shared
        self._until = until or shared.total_steps
        if self._until > shared.total_steps:
            shared.total_steps = self._until
            self._books.extend(self._until, shared.horizon)
        with self._ending_on_failure(), self._working():
            status = self._begin()
            while status == "running" and shared.step < self._until:
                with lingering():
                    episodes = self._advance()
                status = self._pause(episodes)
            if status == "running" and keep_open:
                return self._idle()
            if status == "running":
                self._books.save(self.state_dict)
        self._end("interrupted" if status == "running" else status)
        if status in ("finished", "stopped") and self._algorithm.n_updates == 0:
            key = self._algorithm.cadence(shared.buffer.n_envs).memory_key
            key = "algo.learning_starts" if isinstance(self._algorithm, ReplayAlgorithm) else key
            log.warning(
                f"Nothing was learned: the run ended at step {shared.step:,}, before its first "
                f"update. Raise total_steps, or lower {key}."
            )

    def iteration_end(self) -> int:
        """The next step by which there is both a log row and an update."""
        step, total = self.shared.step, self.shared.total_steps
        end = next_multiple(step, max(self._log_every, self._period))
        return min(end, total) if step < total else end

    def metrics(self) -> Metrics:
        n_updates = {"train/n_updates": self._algorithm.n_updates}
        return self.shared.metrics(self._train_metrics | n_updates)

    def close(self) -> None:
        with ExitStack() as stack:
            if self._books:
                stack.callback(self._books.home.lock.close)
            stack.callback(self.shared.collector.close)
            stack.callback(self._callbacks.close)
            if self._is_open:
                self.learn(until=self.shared.step)

    def save_changed_policy(self) -> None:
        """Outside `learn`. The result of a run that has ended stays as it is."""
        assert self._books
        shared = self.shared
        if self.manifest["status"] in ("finished", "stopped"):
            path = shared.directory.checkpoint("changed")
            write_checkpoint(path, {"step": shared.step, "policy": shared.policy_state()})
            log.warning(
                f"The policy was changed after the run had ended, so it is saved as {path}."
            )
        else:
            self._books.save(self.state_dict)
            self._books.write_manifest("interrupted")

    def state_dict(self) -> State:
        return self._saver.state_dict() | {
            "algorithm": self._algorithm.state_dict(),
            "algorithm_guard": self._guard and self._guard.state_dict(),
            "trainer": {
                "updated_at": self._updated_at,
                "logged_at": self._logged_at,
                "served_at": self._callbacks.served_at,
                "ended_at": self._ended_at,
                "train_metrics": self._train_metrics,
                "stop_reason": self.shared.stop_reason,
            },
        }

    def load_state_dict(self, state: State) -> list[str]:
        """Returns what could not be restored exactly."""
        own = state["trainer"]
        self._updated_at, self._logged_at = own["updated_at"], own["logged_at"]
        self._ended_at, self._train_metrics = own["ended_at"], own["train_metrics"]
        self._callbacks.served_at = {
            name: own["served_at"].get(name, state["step"]) for name in self.shared.callbacks
        }
        self.shared.stop_reason = own["stop_reason"]
        self._algorithm.load_state_dict(state["algorithm"])
        if self._guard:
            self._guard.load_state_dict(state.get("algorithm_guard"))
        return self._saver.load_state_dict(state)

    def _begin(self) -> str:
        assert self._books
        shared = self.shared
        if self._is_open:
            shared.clock.start()
            return "running"
        self._is_open = True
        if stall := self._algorithm.stall(shared.horizon, shared.total_steps):
            log.warning(stall)
        self._books.write_manifest("running")
        is_new = self._books.checkpoint_step is None
        shared.recorder.start(shared.directory.path, self._books.home.config, is_new)
        shared.clock.start()
        self._callbacks.start()
        problems = self._guard.start() if self._guard else []
        differences = [f"the algorithm {problem}" for problem in problems]
        self._books.note_differences(differences + self._saver.start_guards())
        return self._pause([])

    def _idle(self) -> None:
        assert self._books
        if self.shared.save_seconds < _CHEAP_SAVE:
            self._books.save(self.state_dict)
        self.shared.clock.stop()
        self.shared.recorder.idle()
        self._books.write_manifest("running")

    def _advance(self) -> list[Episode]:
        """Collects and updates until a pause is due. Returns episodes that callbacks await."""
        shared, n_envs = self.shared, self.shared.buffer.n_envs
        due_step, pause_time = self._callbacks.next_due()
        pause_step = int(min(self._until, next_multiple(shared.step, self._log_every), due_step))
        watching = self._callbacks.watches_episodes
        while True:
            step = shared.step
            update_step = next_multiple(step, self._period)
            vector_steps = -(-(min(pause_step, update_step) - step) // n_envs)
            episodes = shared.collector.collect(vector_steps, watching)
            if episodes:
                shared.recorder.add_episodes(episodes)
            step = shared.step
            if step >= update_step:
                self._update(step)
            if episodes and watching:
                return episodes
            if step >= pause_step or shared.signal or time.monotonic() >= pause_time:
                return []

    def _update(self, step: int) -> None:
        buffer = self.shared.buffer
        with self._learning:
            if buffer.obs_scaler or buffer.reward_scaler:
                with buffer.updating_statistics((step - self._updated_at) // buffer.n_envs):
                    metrics = self._learn(self._updated_at, step)
            else:
                metrics = self._learn(self._updated_at, step)
        self._updated_at = step
        for tag, value in metrics.items():
            if not math.isfinite(value):
                raise RunError(
                    f"Training on {self.shared.env.recipe.id} diverged: {tag} is {value}. "
                    "Try a lower algo.lr, normalize.obs=true or normalize.reward=true."
                )
        self._train_metrics |= metrics

    def _learn(self, before: int, step: int) -> Metrics:
        if self._guard and (updating := getattr(self.shared.policy.learner, "updating", None)):
            with updating():
                return self._algorithm.update(before, step)
        return self._algorithm.update(before, step)

    def _pause(self, episodes: list[Episode]) -> str:
        """Calls the callbacks, logs, and saves last. Returns the run's status."""
        assert self._books
        shared = self.shared
        try:
            self._callbacks.serve_episodes(episodes)
            if shared.step >= shared.total_steps:
                self._save_before_ending()
            self._callbacks.serve()
            status = "stopped" if shared.stop_reason else "running"
            status = "finished" if shared.step >= shared.total_steps else status
            shared.ending = status != "running" and self._ended_at != shared.step
            if shared.ending:
                self._save_before_ending()
                self._callbacks.end()
                self._ended_at = shared.step
            self._log(final=shared.ending)
        except Interrupted:
            status = "running"  # what is still due at this step stays due
        except Exception:
            if shared.evaluation_failed and self._books.checkpoint_step != shared.step:
                with suppress(Exception):
                    self._books.save(self.state_dict)
            raise
        if status == "running" and shared.signal:
            status = "interrupted"
        if shared.checkpoint_wanted or status != "running":
            shared.checkpoint_wanted = False
            self._books.save(self.state_dict)
        self._books.note_progress()
        return status

    def _save_before_ending(self) -> None:
        """The final evaluation or a last hook may fail, hang or take the process down."""
        assert self._books
        if self._callbacks.runs_users_code and self._books.checkpoint_step != self.shared.step:
            self._books.save(self.state_dict)

    def _log(self, final: bool) -> None:
        shared, step = self.shared, self.shared.step
        if final or crossings(self._logged_at, step, self._log_every):
            shared.recorder.add(self.metrics())
            self._logged_at, self._train_metrics = step, {}
        if step or final:  # what is logged before the first step joins the first row
            shared.recorder.write_row(step)

    @contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            failure, where = error, f"Failed at step {self.shared.step:,}."
            if isinstance(error, OSError) and error.errno in DISK_FAULTS:
                failure = RunError(f"{where} Cannot write in {self.run_dir}: {error.strerror}.")
            elif isinstance(error, RunError | ConfigError):
                failure = RunError(f"{where} {error}")
            with suppress(Exception):  # on a full disk, report the first error
                self._end("failed", failure)
            if failure is error:
                raise
            raise failure from None

    def _end(self, status: str, error: BaseException | None = None) -> None:
        assert self._books
        self._is_open = False
        self.shared.clock.stop()
        try:
            self._books.write_manifest(status, error)
        finally:
            self.shared.recorder.close(status)
