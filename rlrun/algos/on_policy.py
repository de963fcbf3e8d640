"""What PG, A2C and PPO share: a rollout, valued in one batch when it is complete."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from rlrun.algos.base import Cadence, DeepAlgorithm, Metrics
from rlrun.arguments import Count, NonNegative, Range
from rlrun.envs.observations import Obs

LEARNERS = {
    "torch": "rlrun.backends.torch.actor_critic.ActorCriticLearner",
    "fast": "rlrun.backends.fast.actor_critic.ActorCriticLearner",
}

_CHUNK = 1024  # rows in one forward pass, which bounds the memory that images take


class Rollout(NamedTuple):
    """Each array has one entry per step."""

    rows: np.ndarray
    advantage: np.ndarray
    returns: np.ndarray
    value: np.ndarray
    log_prob: np.ndarray | None = None


class PolicyBatch(NamedTuple):
    obs: Obs
    mask: np.ndarray | None
    action: np.ndarray
    advantage: np.ndarray
    returns: np.ndarray
    old_value: np.ndarray
    old_log_prob: np.ndarray | None


class Clipping(NamedTuple):
    """PPO's limits on one update."""

    ratio: float
    value: float | None = None
    kl: float | None = None  # beyond this, the batch is not learned from


@dataclass(kw_only=True)
class OnPolicyAlgorithm(DeepAlgorithm):
    n_steps: Count  # per env, in one rollout
    ent_coef: NonNegative = 0.0
    vf_coef: NonNegative = 0.5
    ortho_init: bool = True
    log_std_init: Annotated[float, Range(-20, 5)] = 0.0

    @property
    def has_critic(self) -> bool:
        return True

    def cadence(self, n_envs: int) -> Cadence:
        return Cadence(self.n_steps * n_envs, self.n_steps * n_envs, "algo.n_steps")

    def rollout(self, gae_lambda: float) -> Rollout:
        buffer, rows = self.buffer, self.buffer.latest(self.n_steps)
        flat, cuts, terminated = (
            rows.ravel(),
            buffer.cuts(rows),
            buffer.columns.terminated.take(rows),
        )
        values = next_values = np.zeros(rows.shape, np.float32)
        if self.has_critic:
            values = self._values(flat, successor=False).reshape(rows.shape)
            apart = cuts.copy()
            apart[-1] = True
            next_values[apart] = self._values(rows[apart], successor=True)
        result = np.empty(rows.shape, np.float32)
        self.learner.arithmetic.fill_advantages(
            buffer.rewards(rows),
            values,
            next_values,
            terminated,
            cuts,
            self.gamma,
            gae_lambda,
            result,
        )
        advantage, value = result.ravel(), values.ravel()
        return Rollout(flat, advantage, advantage + value, value)

    def log_probs(self, rows: np.ndarray) -> np.ndarray:
        buffer = self.buffer

        def of(chunk: np.ndarray) -> np.ndarray:
            obs, mask = buffer.observations(chunk), buffer.masks(chunk)
            return self.learner.log_probs(obs, mask, buffer.actions(chunk))

        return _in_chunks(of, rows)

    def batch(
        self, rollout: Rollout, standardize: bool, picked: np.ndarray | slice = slice(None)
    ) -> PolicyBatch:
        rows, advantage = rollout.rows[picked], rollout.advantage[picked]
        if standardize:
            self.learner.arithmetic.standardize(advantage := advantage.copy())
        return PolicyBatch(
            self.buffer.observations(rows),
            self.buffer.masks(rows),
            self.buffer.actions(rows),
            advantage,
            rollout.returns[picked],
            rollout.value[picked],
            None if rollout.log_prob is None else rollout.log_prob[picked],
        )

    def diagnostics(self, rollout: Rollout, lr: float) -> Metrics:
        metrics = {"train/learning_rate": lr}
        if self.has_critic:
            explained = self.learner.arithmetic.explained_variance
            metrics["train/explained_variance"] = explained(rollout.advantage, rollout.returns)
        return metrics

    def _values(self, rows: np.ndarray, successor: bool) -> np.ndarray:
        return _in_chunks(
            lambda r: self.learner.values(self.buffer.observations(r, successor)), rows
        )


def _in_chunks(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    if len(rows) <= _CHUNK:
        return function(rows)
    return np.concatenate([function(rows[at : at + _CHUNK]) for at in range(0, len(rows), _CHUNK)])
