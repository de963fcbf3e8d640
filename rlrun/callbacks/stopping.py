"""Callbacks that end a run early."""

import math
from dataclasses import dataclass

from rlrun.callbacks.evaluate import require_evaluation
from rlrun.core.arguments import Count, CountOrZero, NonNegative, Positive
from rlrun.core.state import State
from rlrun.envs.episodes import Episode
from rlrun.errors import ConfigError
from rlrun.evaluation.results import Evaluation
from rlrun.training.callback import Callback
from rlrun.training.context import Context


@dataclass(kw_only=True)
class StopOnReward(Callback):
    """Stops when an evaluation's mean reward reaches a threshold."""

    threshold: float | None = None  # null: the env's own

    def setup(self, run: Context) -> None:
        require_evaluation(run, "stop_on_reward")
        goal = run.reward_threshold if self.threshold is None else self.threshold
        if goal is None:
            raise ConfigError(
                "This env has no reward threshold of its own. "
                "Set callbacks.stop_on_reward.threshold=..."
            )
        self._goal = goal

    def after_eval(self, run: Context, result: Evaluation) -> None:
        if result.mean_reward >= self._goal and run.merit(result) != -math.inf:
            run.stop(f"mean reward {result.mean_reward:g} reached the threshold {self._goal:g}")


@dataclass(kw_only=True)
class StopOnPlateau(Callback):
    """Stops when evaluations have ceased to improve."""

    patience: Count = 5  # evaluations in a row without improvement
    min_evals: CountOrZero = 0  # evaluations that do not count against the patience
    min_delta: NonNegative = 0.0

    def __post_init__(self) -> None:
        self._best, self._seen, self._waited = -math.inf, 0, 0

    def setup(self, run: Context) -> None:
        require_evaluation(run, "stop_on_plateau")

    def after_eval(self, run: Context, result: Evaluation) -> None:
        if run.is_ending:  # off the schedule, and an extended run must not count it
            return
        self._seen += 1
        if (score := run.merit(result)) > self._best + self.min_delta:
            self._best, self._waited = score, 0
        elif self._seen > self.min_evals and not score == self._best == -math.inf:
            self._waited += 1
        if self._waited >= self.patience:
            run.stop(f"no improvement in {self._waited} evaluations")

    def state_dict(self) -> State:
        return {"best": self._best, "seen": self._seen, "waited": self._waited}

    def load_state_dict(self, state: State) -> None:
        self._best, self._seen, self._waited = state["best"], state["seen"], state["waited"]


@dataclass(kw_only=True)
class StopOnEpisodes(Callback):
    """Stops after a number of training episodes."""

    episodes: Count  # summed over all envs

    def on_episode(self, run: Context, episode: Episode) -> None:
        if run.episodes >= self.episodes:
            run.stop(f"reached {self.episodes} training episodes")


@dataclass(kw_only=True)
class StopOnTime(Callback):
    """Stops after a wall-clock time, evaluations included."""

    seconds: Positive

    def __post_init__(self) -> None:
        self.every_seconds = 0.05

    def on_step(self, run: Context) -> None:
        if run.seconds >= self.seconds:
            run.stop(f"reached the time limit of {self.seconds:g} seconds")
