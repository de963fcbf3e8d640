"""Evaluation during training, the best checkpoint, and the hooks around them."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from rlrun.arguments import Count, Range
from rlrun.callbacks.base import Callback, Context
from rlrun.callbacks.history import History
from rlrun.callbacks.shared import Shared
from rlrun.envs.inspection import EnvInfo
from rlrun.envs.interference import CannotCoexist
from rlrun.errors import ConfigError
from rlrun.experience.evaluation import Evaluation, Player, Rules, evaluate
from rlrun.runs.checkpoint import write_checkpoint
from rlrun.state import State

log = logging.getLogger(__name__)

_DEFAULT_STEP_CAP = 10_000


@dataclass(kw_only=True)
class Evaluate(Callback):
    every: Count = 10_000
    episodes: Annotated[int, Range(1, 1_000_000)] = 10
    deterministic: bool = True
    use_masking: bool = True
    render: bool = False
    max_steps: Count | None = None  # null: the env's own limit, or else 10,000

    def __post_init__(self) -> None:
        self._history, self._warned = History(), False
        self._best: State | None = None

    def setup(self, run: Context) -> None:
        with ExitStack() as stack:
            try:
                player = stack.enter_context(self._player(run._shared))
            except ConfigError:
                raise
            except Exception as error:  # alone, the inspection could make it
                raise CannotCoexist(run._shared.eval_env.recipe, error) from None
            if self.render:  # a window that cannot open shows only once there is a frame
                evaluate(player, seed=0, episodes=1, rules=Rules(max_steps=1))

    def on_start(self, run: Context) -> None:
        """Takes the files back to what the checkpoint knew, if the run is resumed."""
        self._history.open(run.directory)
        if self._best:
            self._write_best(run._shared)
        else:
            run._shared.directory.checkpoint("best").unlink(missing_ok=True)

    def on_step(self, run: Context) -> None:
        shared = run._shared
        try:
            with self._noting_a_gap(run):
                shared.notify_all("before_eval", run)
            with shared.clock.evaluating():
                result = self._play(shared)
            with self._noting_a_gap(run):
                self._record(run, result)
        except Exception:
            shared.poll()  # the signal may be what broke it
            shared.evaluation_failed = True
            raise

    def on_end(self, run: Context) -> None:
        if run.step not in self._history.steps[-1:]:
            self.on_step(run)
        self._history.flush()

    def close(self) -> None:
        self._history.flush()

    def state_dict(self) -> State:
        return {"history": self._history.arrays(), "best": self._best}

    def load_state_dict(self, state: State) -> None:
        self._history.load(state["history"])
        self._best = state["best"]

    @contextmanager
    def _noting_a_gap(self, run: Context) -> Iterator[None]:
        """Playing changes nothing, but a resume repeats these steps after they have had effects."""
        try:
            yield
        except Exception:
            run._shared.cut_short.append(f"the evaluation at step {run.step:,} failed half-way")
            raise

    def _record(self, run: Context, result: Evaluation) -> None:
        shared = run._shared
        with shared.clock.evaluating():
            self._history.add(run.step, result)
            record = self._best["mean_reward"] if self._best else -np.inf
            # Of two policies with a perfect score, the longer trained fails less on new episodes.
            if result.mean_reward >= record:
                policy = shared.policy_state()
                self._best = {"step": run.step, "mean_reward": result.mean_reward, "policy": policy}
                self._write_best(shared)
        run.log({f"eval/{name}": value for name, value in result.summary().items()})
        if result.mean_reward > record:
            shared.notify_all("on_new_best", run, result)
        shared.notify_all("after_eval", run, result)

    @contextmanager
    def _player(self, shared: Shared) -> Iterator[Player]:
        """A new env each time, so that no score depends on the evaluations before it."""
        mode = "human" if self.render else None
        with shared.shielding_training(), closing(shared.make_player(mode)) as player:
            yield player

    def _play(self, shared: Shared) -> Evaluation:
        rules = rules_now(self, shared)
        with self._player(shared) as player:
            result = evaluate(player, shared.seed, self.episodes, rules, shared.poll)
        if result.capped and not self._warned:
            self._warned = True
            log.warning(result.cap_notice(rules.max_steps))
        return result

    def _write_best(self, shared: Shared) -> None:
        assert self._best
        write_checkpoint(shared.directory.checkpoint("best"), self._best)
        shared.best = {
            "best_mean_reward": self._best["mean_reward"],
            "best_step": self._best["step"],
        }


def rules_of(
    settings: Evaluate, env: EnvInfo, eval_epsilon: float | None, training_epsilon: float
) -> Rules:
    if eval_epsilon is None:
        eval_epsilon = 0.0 if settings.deterministic else training_epsilon
    cap = settings.max_steps or env.step_limit or _DEFAULT_STEP_CAP
    return Rules(cap, settings.deterministic, eval_epsilon, settings.use_masking)


def rules_now(settings: Evaluate, shared: Shared) -> Rules:
    epsilon = shared.exploration.epsilon(shared.step)
    return rules_of(settings, shared.eval_env, shared.eval_epsilon, epsilon)


def required_evaluation(run: Context, needed_by: str) -> Evaluate:
    for callback in run._shared.callbacks.values():
        if isinstance(callback, Evaluate):
            return callback
    raise ConfigError(f"callbacks.{needed_by} needs evaluations. Add callbacks.eval=true.")
