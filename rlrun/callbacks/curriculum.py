"""A curriculum: an attribute of the env that moves as training goes on."""

import logging
import numbers
from dataclasses import dataclass
from typing import Any, Literal

from rlrun.callbacks.evaluate import require_evaluation
from rlrun.core.arguments import Count
from rlrun.core.schedules import Schedule, check_ends
from rlrun.core.state import State
from rlrun.errors import ConfigError, warn_once
from rlrun.evaluation.results import Evaluation
from rlrun.training.callback import Callback
from rlrun.training.context import Context

log = logging.getLogger(__name__)

_MOVES = 100  # of a schedule, by default


@dataclass(kw_only=True)
class Curriculum(Callback):
    """Moves an attribute from `start` to `final` along a schedule, or else through `stages`, each
    time the policy's score at the present one reaches `threshold`."""

    attribute: str
    start: int | float | None = None
    final: int | float | None = None
    steps: Count | None = None  # null: half of total_steps
    schedule: Literal["linear", "exponential", "cosine"] = "linear"
    every: Count | None = None  # null: a hundredth of `steps`
    integer: bool | None = None  # null: if the attribute and both ends are whole numbers
    stages: list[Any] | None = None
    threshold: float | list[float] | None = None  # a list has one for each stage but the last
    metric: str = "mean_reward"
    where: Literal["train", "all"] = "train"  # `all` moves the evaluation env too

    def __post_init__(self) -> None:
        self._stage = 0
        self._moved_at = 0  # the step that the schedule was last read at
        if self.stages is None:
            self._check_schedule()
        else:
            self._check_stages(self.stages)

    @property
    def values(self) -> list[Any]:
        """The stages, or the two ends of the schedule."""
        return self.stages or [self.start, self.final]

    def setup(self, run: Context) -> None:
        if self.stages:
            require_evaluation(run, "curriculum.stages")
        self._value = self.values[0]
        before = run.set_env_attr(self.attribute, self._value, self.where)[0]
        self._is_whole = all(isinstance(v, numbers.Integral) for v in [before, *self.values])
        if self.integer is not None:
            self._is_whole = self.integer
        self._usual_steps = max(1, run.total_steps // 2)
        self._value_in_envs = repr(self._value_due())  # as text, since a stage may be any object
        self._is_every_given = self.every is not None

    def on_start(self, run: Context) -> None:
        if not (self.stages or self._is_every_given):
            self.every = max(1, (self.steps or self._usual_steps) // _MOVES)
        self._move(run)  # a resume may have changed the keys

    def on_step(self, run: Context) -> None:
        if self._moved_at < (self.steps or self._usual_steps):
            self._moved_at = run.step
            self._move(run)
            self._log(run)

    def after_eval(self, run: Context, result: Evaluation) -> None:
        if run.is_ending:  # off the schedule, and an extended run must not count it
            return
        if self.stages and self._stage < len(self.stages) - 1:
            if self.where == "train":
                result = run.evaluate_with({self.attribute: self._value})
            self._advance_if_passed(run, result)
        self._log(run)

    def state_dict(self) -> State:
        return {
            "stage": self._stage,
            "moved_at": self._moved_at,
            "usual_steps": self._usual_steps,
            "value": self._value_in_envs,
        }

    def load_state_dict(self, state: State) -> None:
        self._stage = min(state["stage"], len(self.values) - 1)
        self._moved_at = state["moved_at"]
        self._usual_steps = state["usual_steps"]
        self._value = self._value_due()
        self._value_in_envs = state["value"]

    def _advance_if_passed(self, run: Context, result: Evaluation) -> None:
        score = result.summary().get(self.metric)
        if score is None:
            warn_once(f"The curriculum cannot advance: the env has given no {self.metric}.")
            return
        run.log({f"curriculum/{self.attribute}_score": score})
        threshold: Any = self.threshold
        threshold = threshold[self._stage] if isinstance(threshold, list) else threshold
        if score >= threshold:
            passed = self._value
            self._stage += 1
            self._move(run)
            log.info(
                f"Curriculum: {self.attribute} is {self._value} from step {run.step:,}, since "
                f"{self.metric} at {passed} was {score:.5g}"
            )

    def _value_due(self) -> Any:
        if self.stages:
            return self.stages[self._stage]
        start, final = self.values
        steps = self.steps or self._usual_steps
        value = Schedule(start, final, steps, self.schedule)(self._moved_at)
        return round(value) if self._is_whole else value

    def _move(self, run: Context) -> None:
        self._value = self._value_due()
        if repr(self._value) != self._value_in_envs:
            run.set_env_attr(self.attribute, self._value, self.where)
            self._value_in_envs = repr(self._value)

    def _log(self, run: Context) -> None:
        if isinstance(self._value, numbers.Real):
            run.log({f"curriculum/{self.attribute}": float(self._value)})
        if self.stages:
            run.log({f"curriculum/{self.attribute}_stage": self._stage})

    def _check_schedule(self) -> None:
        if self.start is None or self.final is None or self.threshold is not None:
            raise ConfigError(
                "A curriculum needs either `start` and `final`, for a schedule, or `stages` and "
                "`threshold`, as in callbacks.curriculum.stages=[1,2,3]."
            )
        ends = {"callbacks.curriculum.start": self.start, "callbacks.curriculum.final": self.final}
        check_ends(self.schedule, ends)

    def _check_stages(self, stages: list[Any]) -> None:
        for key in ("start", "final", "steps", "every", "integer"):
            if getattr(self, key) is not None:
                raise ConfigError(
                    f"A curriculum with `stages` advances at evaluations. Drop its `{key}`."
                )
        if len(stages) < 2:
            raise ConfigError("A curriculum needs at least two `stages`.")
        if self.threshold is None:
            raise ConfigError("A curriculum with `stages` needs a `threshold` to pass each one.")
        if isinstance(self.threshold, list) and len(self.threshold) != len(stages) - 1:
            raise ConfigError(
                f"A curriculum of {len(stages)} stages takes one `threshold`, or a list of "
                f"{len(stages) - 1}, since the last stage has none."
            )
