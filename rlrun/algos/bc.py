"""Behaviour cloning (Pomerleau, 1988)."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from rlrun.algos.base.algorithm import Metrics
from rlrun.algos.base.offline import OfflineAlgorithm
from rlrun.core.arguments import Count, Range
from rlrun.core.schedules import crossings
from rlrun.core.seeding import stream
from rlrun.nn import Tensor, ops, traced
from rlrun.nn.networks import Observation

_MOST_SCORED = 8192  # held-out rows, which bounds the time that scoring takes
_CHUNK = 256  # rows in one forward pass
_FEWEST_EPISODES, _STRETCHES = 10, 50  # with fewer episodes, the data is cut into stretches


@dataclass(kw_only=True)
class BC(OfflineAlgorithm):
    """Makes the recorded actions as likely as it can."""

    changeable = ("held_out_every",)
    takes_mixed_actions = True
    needs_rewards = False

    held_out: Annotated[float, Range(0, 0.9)]
    held_out_every: Count

    def _prepare(self, seed: int) -> None:
        super()._prepare(seed)
        rng = stream(seed, "held-out data")
        is_held_out = _hold_out(self.buffer.columns.ended[: len(self.buffer)], self.held_out, rng)
        self._training_rows = np.flatnonzero(~is_held_out)
        self._held_out_rows = rng.permutation(np.flatnonzero(is_held_out))[:_MOST_SCORED]

    @traced
    def log_probs(self, obs: Observation, mask: Tensor | None, action: Tensor) -> Tensor:
        return self.policy(obs, mask).log_prob(action)

    @traced
    def gradient_step(
        self, obs: Observation, mask: Tensor | None, action: Tensor, lr: Tensor
    ) -> Tensor:
        loss = -ops.mean(self.log_probs(obs, mask, action))
        self.actor_optimizer.minimize(loss, lr)
        return loss

    def update(self, before: int, step: int) -> Metrics:
        lr = self.learning_rate(step)
        picked = self.rng.integers(len(self._training_rows), size=self.batch_size)
        loss = self.gradient_step(*self._examples(self._training_rows[picked]), lr)
        self.n_updates += 1
        metrics = {"train/loss": loss, "train/learning_rate": lr}
        is_due = crossings(before, step, self.held_out_every) or step == self.horizon
        if is_due and len(rows := self._held_out_rows):
            chunks = (self._examples(rows[at : at + _CHUNK]) for at in range(0, len(rows), _CHUNK))
            log_probs = np.concatenate([self.log_probs(*chunk) for chunk in chunks])
            metrics["train/held_out_loss"] = -float(log_probs.mean())
        return metrics

    def _examples(self, rows: np.ndarray) -> tuple[Any, np.ndarray | None, np.ndarray]:
        buffer = self.buffer
        return buffer.observations(rows), buffer.masks(rows), buffer.actions(rows)


def _hold_out(ended: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Which rows to keep from training. Neighbours are nearly alike, so whole episodes go."""
    groups = np.cumsum(ended) - ended
    if groups[-1] + 1 < _FEWEST_EPISODES:
        groups = np.arange(len(ended)) * min(_STRETCHES, len(ended)) // len(ended)
    n_groups = int(groups[-1]) + 1
    count = min(max(round(share * n_groups), share > 0), n_groups - 1)
    return (rng.permutation(n_groups) < count)[groups]
