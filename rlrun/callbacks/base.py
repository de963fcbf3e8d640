"""The interface of a callback, and its view of the run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import gymnasium as gym

from rlrun.core.state import State
from rlrun.envs.episodes import Episode
from rlrun.evaluation.results import Evaluation
from rlrun.policy import Policy


class Context(Protocol):
    """What a callback may read and do. The built-in callbacks have nothing else."""

    @property
    def step(self) -> int:
        """Env steps so far, summed over all envs."""

    @property
    def total_steps(self) -> int:
        """The step at which the run finishes."""

    @property
    def episodes(self) -> int:
        """Training episodes that have ended."""

    @property
    def seconds(self) -> float:
        """Wall-clock time since training began, evaluations included."""

    @property
    def directory(self) -> Path:
        """The run directory. It does not exist yet in `setup`."""

    @property
    def policy(self) -> Policy:
        """The policy as it is now."""

    @property
    def envs(self) -> list[gym.Env[Any, Any]]:
        """The Gymnasium envs that are being trained on."""

    @property
    def reward_threshold(self) -> float | None:
        """The score at which the env counts as solved, if it declares one."""

    @property
    def is_ending(self) -> bool:
        """Whether this is the final evaluation, or `on_end`."""

    @property
    def is_evaluated(self) -> bool:
        """Whether the run has an `Evaluate` callback, whose keys say how it is evaluated."""

    @property
    def last_evaluation_step(self) -> int | None:
        """The step of the latest evaluation, if there has been one."""

    @property
    def checkpoint_seconds(self) -> float:
        """How long it took to write the latest checkpoint."""

    def log(self, metrics: Mapping[str, float]) -> None:
        """Sends numbers to every logger, at the current step."""

    def stop(self, reason: str = "a callback stopped the run") -> None:
        """Ends the run at this step, after a final evaluation and checkpoint."""

    def save_checkpoint(self) -> None:
        """Has the last checkpoint written at this step, once all callbacks have had their turn."""

    def evaluate(self) -> Evaluation:
        """Evaluates the policy now. That is logged, may set the best checkpoint, and calls every
        callback's `before_eval`, `on_new_best` and `after_eval`."""

    def evaluate_with(self, attributes: Mapping[str, Any]) -> Evaluation:
        """Plays the evaluation episodes with these attributes of the env set. It leaves no trace:
        nothing is logged or saved, and no hook is called."""

    def call_envs(self, name: str, /, *args: Any, where: str = "train", **kwargs: Any) -> list[Any]:
        """Calls a method of each env, or reads an attribute, and returns the results.

        `where` is `train`, `eval` or `all`. Each evaluation makes a new env, and repeats on it
        the calls so far. Those in `setup` come before the first episode.
        """

    def set_env_attr(self, name: str, value: Any, where: str = "train") -> list[Any]:
        """Sets an attribute as `call_envs` calls a method, and returns the values replaced."""

    def check_video(self) -> None:
        """Raises `ConfigError` if `record_video` cannot work. Call it in `setup`."""

    def record_video(self, path: str | os.PathLike[str], episodes: int = 1) -> None:
        """Films the first evaluation episodes as .mp4 or .gif, at a path in the run directory."""


class Callback:
    """Subclass this, and name the class in `callbacks.<name>._target_`."""

    every: int | None = None
    """`on_step` is called whenever the step crosses a multiple of this."""

    every_seconds: float | None = None
    """`on_step` is also called when this long has passed since its last call."""

    def setup(self, run: Context) -> None:
        """Before the run directory exists: the place to refuse a set-up."""

    def on_start(self, run: Context) -> None:
        """Before the first step, and again after each resume."""

    def on_step(self, run: Context) -> None:
        """As often as `every` and `every_seconds` say, and never if neither is set."""

    def on_episode(self, run: Context, episode: Episode) -> None:
        """When a training episode has ended."""

    def before_eval(self, run: Context) -> None:
        """Before each evaluation."""

    def after_eval(self, run: Context, result: Evaluation) -> None:
        """After each evaluation."""

    def on_new_best(self, run: Context, result: Evaluation) -> None:
        """When an evaluation has beaten all earlier ones, and its checkpoint is written."""

    def on_end(self, run: Context) -> None:
        """After the final evaluation of a run that finished or was stopped."""

    def close(self) -> None:
        """However the run ended: the place to release resources."""

    def state_dict(self) -> State:
        """What to keep in a checkpoint: NumPy arrays and plain values."""
        return {}

    def load_state_dict(self, state: State) -> None:
        """The inverse of `state_dict`, which a resume calls."""
