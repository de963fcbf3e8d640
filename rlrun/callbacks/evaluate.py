"""Evaluation during training: `evaluations.npz`, the best checkpoint, and the hooks around them."""

import logging
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from rlrun.arguments import Count, Range
from rlrun.callbacks.base import Callback, Context
from rlrun.callbacks.shared import Shared
from rlrun.experience.evaluation import Evaluation, Player, Rules, evaluate, step_cap
from rlrun.runs.checkpoint import write_checkpoint
from rlrun.runs.files import replacing
from rlrun.state import State

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Evaluate(Callback):
    every: Count = 10_000
    episodes: Annotated[int, Range(1, 1_000_000)] = 10
    deterministic: bool = True
    use_masking: bool = True
    render: bool = False
    max_steps: Count | None = None  # null: the env's own limit, or else 10,000

    def __post_init__(self) -> None:
        self._steps: list[int] = []
        self._results: list[Evaluation] = []
        self._best: State | None = None
        self._path: Path | None = None
        self._written, self._warned = 0, False

    def setup(self, run: Context) -> None:
        with self._player(run._shared) as player:
            if self.render:  # a window that cannot open shows only once there is a frame
                evaluate(player, seed=0, episodes=1, rules=Rules(max_steps=1))

    def on_start(self, run: Context) -> None:
        """Takes the files back to what the checkpoint knew, if the run is resumed."""
        shared, self._path = run._shared, run.directory / "evaluations.npz"
        if self._steps:
            self._write_history()
        else:
            self._path.unlink(missing_ok=True)
        if self._best:
            self._write_best(shared)
        else:
            shared.directory.checkpoint("best").unlink(missing_ok=True)
        self._written = len(self._steps)

    def rules(self, cap: int, eval_epsilon: float | None, training_epsilon: float) -> Rules:
        if eval_epsilon is None:
            eval_epsilon = 0.0 if self.deterministic else training_epsilon
        return Rules(cap, self.deterministic, eval_epsilon, self.use_masking)

    def rules_now(self, shared: Shared) -> Rules:
        cap = step_cap(shared.env, self.max_steps)
        return self.rules(cap, shared.eval_epsilon, shared.exploration.epsilon(shared.step))

    def on_step(self, run: Context) -> None:
        shared = run._shared
        for callback in shared.callbacks.values():
            callback.before_eval(run)
        with shared.clock.evaluating():
            result = self._play(shared)
            self._steps.append(run.step)
            self._results.append(result)
            # The file is rewritten whole, so a long history is written ever less often.
            if len(self._steps) >= max(self._written + 1, 1.01 * self._written):
                self._write_history()
            record = self._best["mean_reward"] if self._best else -np.inf
            # Of two policies with a perfect score, the longer trained fails less on new episodes.
            if result.mean_reward >= record:
                policy = shared.policy_state()
                self._best = {"step": run.step, "mean_reward": result.mean_reward, "policy": policy}
                self._write_best(shared)
        run.log({f"eval/{name}": value for name, value in result.summary().items()})
        for callback in shared.callbacks.values() if result.mean_reward > record else ():
            callback.on_new_best(run, result)
        for callback in shared.callbacks.values():
            callback.after_eval(run, result)

    def on_end(self, run: Context) -> None:
        if run.step not in self._steps[-1:]:
            self.on_step(run)
        if self._written < len(self._steps):
            self._write_history()

    def close(self) -> None:
        if self._path and self._written < len(self._steps):
            with suppress(OSError):  # the run has failed of it already, and a resume writes it
                self._write_history()

    def state_dict(self) -> State:
        return {"history": self._history(), "best": self._best}

    def load_state_dict(self, state: State) -> None:
        history, self._best = state["history"], state["best"]
        self._steps = history["timesteps"].tolist()
        successes = history.get("successes", [None] * len(self._steps))
        rows = zip(history["results"], history["ep_lengths"], successes, strict=True)
        self._results = [Evaluation(*row, capped=0) for row in rows]

    def _player(self, shared: Shared) -> closing[Player]:
        """A new env each time, so that no score depends on the evaluations before it."""
        return closing(shared.make_player("human" if self.render else None))

    def _play(self, shared: Shared) -> Evaluation:
        rules = self.rules_now(shared)
        with self._player(shared) as player:
            result = evaluate(player, shared.seed, self.episodes, rules, shared.poll)
        if result.capped and not self._warned:
            self._warned = True
            log.warning(result.cap_notice(rules.max_steps))
        return result

    def _history(self) -> dict[str, np.ndarray]:
        history = {
            "timesteps": np.array(self._steps, np.int64),
            "results": np.array([result.rewards for result in self._results]),
            "ep_lengths": np.array([result.lengths for result in self._results]),
        }
        flags = [result.successes for result in self._results]
        if any(row is not None for row in flags):
            failures = np.zeros(self.episodes, bool)
            history["successes"] = np.array([failures if row is None else row for row in flags])
        return history

    def _write_history(self) -> None:
        assert self._path
        with replacing(self._path) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **self._history())
        self._written = len(self._steps)

    def _write_best(self, shared: Shared) -> None:
        assert self._best
        write_checkpoint(shared.directory.checkpoint("best"), self._best)
        shared.best = {
            "best_mean_reward": self._best["mean_reward"],
            "best_step": self._best["step"],
        }
