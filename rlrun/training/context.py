"""The `run` that callbacks are handed."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlrun.envs.calls import Call
from rlrun.envs.local.envs import LocalEnvs
from rlrun.errors import ConfigError
from rlrun.evaluation.evaluator import Evaluator
from rlrun.evaluation.results import Evaluation
from rlrun.policy import Policy
from rlrun.training.components import Components, RunState
from rlrun.training.env_calls import EnvCalls


class Context:
    """What a callback may read and do. The built-in callbacks have nothing else."""

    def __init__(
        self, parts: Components, state: RunState, calls: EnvCalls, notify_all: Callable[..., None]
    ) -> None:
        self._parts = parts
        self._state = state
        self._env_calls = calls
        self._notify_all = notify_all
        self._is_evaluating = False

    @property
    def step(self) -> int:
        """Env steps so far, summed over all envs."""
        return self._parts.buffer.n_steps

    @property
    def total_steps(self) -> int:
        """The step at which the run finishes."""
        return self._state.total_steps

    @property
    def episodes(self) -> int:
        """Training episodes that have ended."""
        return self._parts.recorder.n_episodes

    @property
    def seconds(self) -> float:
        """Wall-clock time since training began, evaluations included."""
        return self._state.stopwatch.wall_seconds

    @property
    def directory(self) -> Path:
        """The run directory. It does not exist yet in `setup`."""
        if self._state.directory is None:
            raise ConfigError("The run directory does not exist yet in setup(). Use on_start().")
        return self._state.directory

    @property
    def policy(self) -> Policy:
        """The policy as it is now."""
        return self._parts.policy

    @property
    def envs(self) -> list[gym.Env[Any, Any]]:
        """The Gymnasium envs that are being trained on."""
        envs = self._parts.envs
        if self._parts.env.recipe.vector:
            raise ConfigError("A callback asked for the single envs, and env.vector=true has none.")
        if not isinstance(envs, LocalEnvs):
            raise ConfigError(
                "A callback asked for the envs, which are compiled or in workers. "
                "Use run.call_envs, or set env.native=false and env.workers=0."
            )
        for member in envs.members.values():
            member.watch()  # the callback may change even an env that is well known
        return [member.env for member in envs.members.values()]

    @property
    def reward_threshold(self) -> float | None:
        """The score at which the env counts as solved, if it declares one."""
        return self._parts.env.reward_threshold

    @property
    def is_ending(self) -> bool:
        """Whether this is the final evaluation, or `on_end`."""
        return self._state.is_ending

    @property
    def is_evaluated(self) -> bool:
        """Whether the run has an `Evaluate` callback, whose keys say how it is evaluated."""
        return self._parts.evaluator is not None

    @property
    def last_evaluation_step(self) -> int | None:
        """The step of the latest evaluation, if there has been one."""
        steps = self._parts.evaluator.history.steps if self._parts.evaluator else []
        return steps[-1] if steps else None

    @property
    def is_evaluation_affordable(self) -> bool:
        """Whether training has taken several times the steps of the latest evaluation since."""
        parts = self._parts
        evaluator = self._evaluator("is_evaluation_affordable")
        return evaluator.is_affordable(self.step, parts.algorithm.rows_learned, parts.horizon)

    @property
    def checkpoint_seconds(self) -> float:
        """How long it took to write the latest checkpoint."""
        return self._state.checkpoint_seconds

    def log(self, metrics: Mapping[str, float]) -> None:
        """Sends numbers to every logger, at the current step."""
        self._parts.recorder.add(metrics)

    def stop(self, reason: str = "a callback stopped the run") -> None:
        """Ends the run at this step, after a final evaluation and checkpoint."""
        self._state.stop_reason = self._state.stop_reason or str(reason)

    def save_checkpoint(self) -> None:
        """Has the last checkpoint written at this step, once all callbacks have had their turn."""
        self._state.wants_checkpoint = True

    def evaluate(self) -> Evaluation:
        """Evaluates the policy now. That is logged, may set the best checkpoint, and calls every
        callback's `before_eval`, `on_new_best` and `after_eval`."""
        evaluator = self._evaluator("evaluate")
        if self._is_evaluating or self._state.directory is None:
            raise ConfigError(
                "run.evaluate() cannot be called in setup(), or in a hook that an evaluation "
                "calls. Call it in on_step() or on_episode()."
            )
        self._is_evaluating = True
        try:
            return self._evaluate(evaluator)
        except Exception:
            self._state.poll()  # the signal may be what broke it
            self._state.has_evaluation_failed = True
            raise
        finally:
            self._is_evaluating = False

    def evaluate_with(self, attributes: Mapping[str, Any]) -> Evaluation:
        """Plays the evaluation episodes with these attributes of the env set. It leaves no trace:
        nothing is logged or saved, and no hook is called."""
        calls = [Call.assignment(name, value) for name, value in attributes.items()]
        with self._state.stopwatch.evaluating():
            result = self._evaluator("evaluate_with").play(self.step, lambda: None, calls)
        result.offered.add(self._parts.recorder.info.offered.faults)
        return result

    def merit(self, result: Evaluation) -> float:
        """The figure that picks the best checkpoint, negated if lower is better. Over a budget of
        `env.constraints`, it is minus infinity."""
        goal = self._evaluator("merit").goal
        return -math.inf if goal.excess(result) else goal.sign * goal.of(result)

    def call_envs(self, name: str, /, *args: Any, where: str = "train", **kwargs: Any) -> list[Any]:
        """Calls a method of each env, or reads an attribute, and returns the results.

        `where` is `train`, `eval` or `all`. Each evaluation makes a new env, and repeats on it
        the calls so far. Those in `setup` come before the first episode.
        """
        return self._env_calls.make(Call(name, args, kwargs), where)

    def set_env_attr(self, name: str, value: Any, where: str = "train") -> list[Any]:
        """Sets an attribute as `call_envs` calls a method, and returns the values replaced."""
        return self._env_calls.make(Call.assignment(name, value), where)

    def check_video(self) -> None:
        """Raises `ConfigError` if `record_video` cannot work. Call it in `setup`."""
        self._evaluator("check_video").check_video()

    def record_video(self, path: str | os.PathLike[str], episodes: int = 1) -> None:
        """Films the first evaluation episodes as .mp4 or .gif, at a path in the run directory."""
        evaluator, file = self._evaluator("record_video"), self.directory / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with self._state.stopwatch.evaluating():
            evaluator.record_video(self.step, file, episodes)
        self._parts.recorder.add_video(self.step, file)

    def _evaluate(self, evaluator: Evaluator) -> Evaluation:
        stopwatch, notify_all = self._state.stopwatch, self._notify_all
        with self._noting_a_gap():
            notify_all("before_eval", self)
        with stopwatch.evaluating():
            result = evaluator.play(self.step, self._state.poll)
            challenge = evaluator.challenge(self.step, self._state.poll)
        watch = self._parts.recorder.info
        watch.add(result.offered.faults, len(result.rewards))
        result.offered.add(watch.offered.faults)  # a sum that only training has met is 0 here
        with self._noting_a_gap():
            with stopwatch.evaluating():
                is_new_best = evaluator.record(self.step, result, challenge)
            self.log({f"eval/{name}": value for name, value in result.summary().items()})
            if challenge:
                self.log({"eval/score_against_best": challenge.match_score()[0]})
            if is_new_best:
                notify_all("on_new_best", self, result)
            notify_all("after_eval", self, result)
        return result

    @contextmanager
    def _noting_a_gap(self) -> Iterator[None]:
        """Playing changes nothing, but a resume repeats these steps after they have had effects."""
        try:
            yield
        except Exception:
            self._state.cut_short.append(f"the evaluation at step {self.step:,} failed half-way")
            raise

    def _evaluator(self, method: str) -> Evaluator:
        if self._parts.evaluator is None:
            raise ConfigError(f"run.{method}() needs an evaluation env. Add callbacks.eval=true.")
        return self._parts.evaluator
