"""A run from its start to its end: its status, and what happens each time the loop pauses."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from rlrun.core.schedules import crossings, next_multiple
from rlrun.core.state import State
from rlrun.envs.episodes import Episode
from rlrun.errors import DISK_FAULTS, ConfigError, Diverged, Interrupted, RunError, located
from rlrun.runs.checkpoint import write_checkpoint
from rlrun.training.checkpointer import Checkpointer
from rlrun.training.components import Components, RunState
from rlrun.training.conclusion import Conclusion
from rlrun.training.context import Context
from rlrun.training.dispatch import Dispatcher
from rlrun.training.env_calls import EnvCalls
from rlrun.training.loop import TrainingLoop
from rlrun.training.writer import RunHandle, RunWriter
from rlrun.usercode.sandbox import lingering

log = logging.getLogger(__name__)

_CHEAP_SAVE = 0.1  # seconds
_MEMORY_RESERVE = 32 * 2**20  # bytes that are never touched, and are freed to save after a failure


class Saving(Protocol):
    """What a run needs of the `Checkpoint` callback."""

    keep: int

    def is_due_early(self, seconds: float, saved_seconds: float) -> bool: ...


class Run:
    """Drives the training loop. In each pause it calls the callbacks, logs, and saves last."""

    _writer: RunWriter  # from `open` on

    def __init__(
        self,
        parts: Components,
        state: RunState,
        dispatcher: Dispatcher,
        log_every: int,
        saving: Saving,
    ) -> None:
        self.parts, self.state, self.dispatcher = parts, state, dispatcher
        self.loop = TrainingLoop(parts, state)
        env_calls = EnvCalls(parts, state)
        self._checkpointer = Checkpointer(parts, state, dispatcher, env_calls)
        self.context = Context(parts, state, env_calls, dispatcher.notify_all)
        self._conclusion = Conclusion(parts, state)
        self._log_every = log_every
        self._saving = saving
        self._saved_seconds = 0.0  # the run's age at its latest checkpoint
        self._reserve: np.ndarray | None = np.empty(_MEMORY_RESERVE, np.uint8)
        self._logged_at = 0
        self._ended_at: int | None = None
        self._is_running = False
        self._was_resumed = False
        if parts.evaluator:
            parts.evaluator.check_env()
        self.dispatcher.notify_all("setup", self.context)
        env_calls.end_setup()
        self._checkpointer.check_storable()

    @property
    def step(self) -> int:
        return self.loop.step

    @property
    def run_dir(self) -> Path:
        return self._writer.handle.path

    @property
    def manifest(self) -> dict[str, Any]:
        """What run.json holds."""
        return self._writer.manifest

    def open(self, handle: RunHandle, differences: Sequence[str] = ()) -> None:
        """Moves into a run directory. `differences` are what keeps a resume from being exact."""
        self._writer = RunWriter(handle, self._progress)
        self.state.directory = self._writer.directory.path
        self._writer.note_differences(list(differences))
        if crew := self.parts.crew:  # one list, so that the files have each restart at once
            crew.restarts[:0], handle.facts["restarts"] = handle.facts["restarts"], crew.restarts

    def interrupt(self, signal: int) -> None:
        """Makes `learn` save and return soon. Safe to call from a signal handler."""
        self.state.signal = signal

    def learn(self, until: int | None = None, keep_open: bool = False) -> None:
        """Trains to step `until` or `total_steps`, rounded up to a multiple of `n_envs`.

        Short of `total_steps`, it leaves the run as `interrupted`, or with `keep_open` as
        `running`, with its loggers started.
        """
        algorithm = self.parts.algorithm
        until = until or self.state.total_steps
        if until > self.state.total_steps:
            self.state.total_steps = until
            self._writer.extend(until, self.parts.horizon)
        with self._ending_on_failure(), self.parts.backend.working():
            status = self._begin()
            while status == "running" and self.step < until:
                status = self._pause(self._advance(until))
            if status == "running" and keep_open:
                return self._idle()
            if status == "running":
                self._save()
            if status in ("finished", "stopped"):  # and saved, so the test can lose nothing
                try:
                    self._conclusion.conclude(self.step, self._writer.directory)
                except Interrupted:
                    status = "interrupted"
        self._end("interrupted" if status == "running" else status)
        # A resumed run may be too short to have done everything once.
        is_telling = not self._was_resumed or algorithm.n_updates == 0
        has_ended = status in ("finished", "stopped")
        if has_ended and is_telling and (warning := algorithm.learning_warning(self.step)):
            log.warning(warning)

    def iteration_end(self) -> int:
        """The next step by which there is both a log row and an update."""
        end = next_multiple(self.step, max(self._log_every, self.loop.period))
        return min(end, self.state.total_steps) if self.step < self.state.total_steps else end

    def save_changed_policy(self) -> None:
        """Saves weights that were set outside `learn`. An ended run's result stays as it is."""
        if self.manifest["status"] in ("finished", "stopped"):
            path = self._save_policy("changed")
            log.warning(
                f"The policy was changed after the run had ended, so it is saved as {path}."
            )
        else:
            self._save()
            self._writer.write_manifest("interrupted")

    def close(self) -> None:
        """Saves what is unsaved, and frees the callbacks, the envs and the directory."""
        with ExitStack() as stack:
            if self.state.directory:
                stack.callback(self._writer.handle.lock.close)
            stack.callback(self.parts.envs.close)
            if self.parts.evaluator:
                stack.callback(self.parts.evaluator.close)
            stack.callback(self.dispatcher.close)
            if self._is_running:
                self.learn(until=self.step)

    def state_dict(self) -> State:
        return self._checkpointer.state_dict() | {
            "step": self.step,
            "trainer": {
                "updated_at": self.loop.updated_at,
                "updated_time": self.loop.updated_time,
                "train_metrics": self.loop.train_metrics,
                "logged_at": self._logged_at,
                "served_at": self.dispatcher.served_at,
                "ended_at": self._ended_at,
                "stop_reason": self.state.stop_reason,
            },
        }

    def load_state_dict(self, saved: State) -> list[str]:
        """Returns what could not be restored exactly."""
        own = saved["trainer"]
        self._was_resumed = True
        self.loop.updated_at = own["updated_at"]
        self.loop.updated_time = own["updated_time"]
        self.loop.train_metrics = own["train_metrics"]
        self._logged_at = own["logged_at"]
        self.dispatcher.served_at = {
            name: own["served_at"].get(name, saved["step"]) for name in self.dispatcher.callbacks
        }
        self._ended_at = own["ended_at"]
        self.state.stop_reason = own["stop_reason"]
        self._saved_seconds = saved["clock"]["wall_seconds"]
        return self._checkpointer.load_state_dict(saved)

    def _begin(self) -> str:
        parts, writer = self.parts, self._writer
        if self._is_running:
            self.state.stopwatch.start()
            return "running"
        self._is_running = True
        self._conclusion.reopen(writer.directory)
        writer.write_manifest("running")
        is_new = writer.checkpoint_step is None
        parts.recorder.start(writer.directory.path, writer.handle.config, is_new)
        self.state.stopwatch.start()
        if parts.evaluator:
            parts.evaluator.start(writer.directory)
        self.dispatcher.start(self.context)
        writer.note_differences(self._checkpointer.start_guards())
        return self._pause([])

    def _advance(self, until: int) -> list[Episode]:
        due_step, due_time = self.dispatcher.next_due(self.step)
        due_step = min(due_step, self.parts.watch.due_step)
        pause_step = int(min(until, next_multiple(self.step, self._log_every), due_step))
        with lingering():
            return self.loop.advance(pause_step, due_time, self.dispatcher.watches_episodes)

    def _pause(self, episodes: list[Episode]) -> str:
        """Calls the callbacks, logs, and saves last. Returns the run's status."""
        self._conclusion.look(self.step)
        try:
            status = self._call_back(episodes)
            self._log(final=self.state.is_ending)
        except Interrupted:
            status = "running"  # what is still due at this step stays due
        if status == "running" and self.state.signal:
            status = "interrupted"
        is_due = self._saving.is_due_early(self.state.stopwatch.wall_seconds, self._saved_seconds)
        if self.state.wants_checkpoint or is_due or status != "running":
            self.state.wants_checkpoint = False
            self._save()
        self._writer.note_progress()
        return status

    def _call_back(self, episodes: list[Episode]) -> str:
        state, is_finished = self.state, self.step >= self.state.total_steps
        state.is_ending = False
        for episode in episodes:
            self.dispatcher.notify_all("on_episode", self.context, episode)
        if is_finished:
            self._save_before_ending()
        self.dispatcher.serve(self.context)
        if not (is_finished or state.stop_reason):
            return "running"
        if self._ended_at != self.step:
            state.is_ending = True
            self._save_before_ending()
            self.dispatcher.end(self.context)
            self._ended_at = self.step
        return "finished" if is_finished else "stopped"

    def _log(self, final: bool) -> None:
        if final or crossings(self._logged_at, self.step, self._log_every):
            self.parts.recorder.add(self.loop.metrics())
            self._logged_at = self.step
            self.loop.train_metrics = {}
        if self.step or final:  # what is logged before the first step joins the first row
            self.parts.recorder.write_row(self.step)

    def _save(self, keep: int = 1) -> None:
        began = time.perf_counter()
        self.parts.recorder.flush()
        self._writer.write_checkpoint(self.state_dict(), max(keep, self._saving.keep))
        self.state.checkpoint_seconds = time.perf_counter() - began
        self._saved_seconds = self.state.stopwatch.wall_seconds

    def _save_policy(self, name: str) -> Path:
        path = self._writer.directory.checkpoint(name)
        write_checkpoint(path, {"step": self.step, "policy": self.parts.policy.finite_state()})
        return path

    def _save_after(self, error: Exception) -> str | None:
        """Saves all that can be, or else the policy alone. Returns a sentence that says which."""
        self._reserve = None
        if self.step == (self._writer.checkpoint_step or 0):
            return None
        if not isinstance(error, Diverged):  # a resume from there would only diverge again
            # A resume evaluates again, and a failed env says so itself.
            if not (self.state.has_evaluation_failed or error is self.parts.collector.failure):
                self.state.cut_short.append(f"its step was cut short by {located(error)}")
            with suppress(Exception):
                self._save(keep=2)  # only the one before can be resumed exactly
                return f"What was learned up to step {self.step:,} is saved."
        with suppress(Exception):
            return f"The policy of step {self.step:,} is saved as {self._save_policy('rescued')}."
        return None

    def _save_before_ending(self) -> None:
        """The final evaluation or a last hook may fail, hang or take the process down."""
        parts = self.parts
        is_python = parts.envs.is_python or parts.env.recipe.eval_id
        runs_users_code = self.dispatcher.guards or (parts.evaluator and is_python)
        if runs_users_code and self._writer.checkpoint_step != self.step:
            self._save()

    def _idle(self) -> None:
        if self.state.checkpoint_seconds < _CHEAP_SAVE:
            self._save()
        self.state.stopwatch.stop()
        self.parts.recorder.idle()
        self._writer.write_manifest("running")

    def _progress(self) -> dict[str, Any]:
        parts, stopwatch = self.parts, self.state.stopwatch
        best = parts.evaluator.saved_best if parts.evaluator else None
        return {
            **self._conclusion.entries(),
            "step": self.step,
            "total_steps": self.state.total_steps,
            "episodes": parts.recorder.n_episodes,
            **({"rows_counted": parts.recorder.n_episodes} if parts.env.is_log else {}),
            "n_updates": parts.algorithm.n_updates,
            "train_seconds": round(stopwatch.train_seconds, 4),
            "wall_seconds": round(stopwatch.wall_seconds, 4),
            "best_mean_reward": best["mean_reward"] if best else None,
            **{f"best_{key}": best[key] for key in ("excess", "roles") if best and key in best},
            "best_step": best["step"] if best else None,
            "eval_env_changes": parts.evaluator.changes.names if parts.evaluator else [],
            "stop_reason": self.state.stop_reason,
        }

    @contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            failure, where = error, f"Failed at step {self.step:,}."
            if isinstance(error, OSError) and error.errno in DISK_FAULTS:
                failure = RunError(f"{where} Cannot write in {self.run_dir}: {error.strerror}.")
            elif isinstance(error, RunError | ConfigError):
                failure = RunError(f"{where} {error}")
            if isinstance(error, Exception) and (saved := self._save_after(error)):
                failure.add_note(saved)
            for cause in self._conclusion.explain() if isinstance(error, Diverged) else ():
                failure.add_note(f"Finding: {cause}")
            with suppress(Exception):  # on a full disk, report the first error
                self._end("failed", failure)
            if failure is error:
                raise
            raise failure from None

    def _end(self, status: str, error: BaseException | None = None) -> None:
        self._is_running = False
        self.state.stopwatch.stop()
        if self.parts.evaluator:
            self.parts.evaluator.history.flush()
        try:
            self._writer.write_manifest(status, error)
        finally:
            self.parts.recorder.close(status)
