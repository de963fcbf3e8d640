"""What PG, A2C and PPO share: a rollout, valued in one batch when it is complete."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from rlrun.algos.base import Cadence, DeepAlgorithm, Metrics
from rlrun.arguments import Count, NonNegative, Range
from rlrun.envs.observations import Obs
from rlrun.experience.returns import advantages, explained_variance, standardized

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
        rows = self.buffer.latest(self.n_steps)
        cuts = self.buffer.cuts(rows)
        values, next_values = np.zeros((2, *rows.shape), np.float32)
        if self.has_critic:
            values = self._values(rows.ravel(), successor=False).reshape(rows.shape)
            # A successor is the next row's observation, except at a cut and at the end.
            next_values[:-1] = values[1:]
            apart = cuts.copy()
            apart[-1] = True
            next_values[apart] = self._values(rows[apart], successor=True)
            next_values[self.buffer.columns.terminated[rows]] = 0
        rewards = self.buffer.rewards(rows)
        advantage = advantages(rewards, values, next_values, cuts, self.gamma, gae_lambda).ravel()
        return Rollout(rows.ravel(), advantage, advantage + values.ravel(), values.ravel())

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
        return PolicyBatch(
            self.buffer.observations(rows),
            self.buffer.masks(rows),
            self.buffer.actions(rows),
            standardized(advantage) if standardize else advantage,
            rollout.returns[picked],
            rollout.value[picked],
            None if rollout.log_prob is None else rollout.log_prob[picked],
        )

    def diagnostics(self, rollout: Rollout, lr: float) -> Metrics:
        metrics = {"train/learning_rate": lr}
        if self.has_critic:
            metrics["train/explained_variance"] = explained_variance(rollout.value, rollout.returns)
        return metrics

    def _values(self, rows: np.ndarray, successor: bool) -> np.ndarray:
        return _in_chunks(
            lambda r: self.learner.values(self.buffer.observations(r, successor)), rows
        )


def _in_chunks(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    if len(rows) <= _CHUNK:
        return function(rows)
    return np.concatenate([function(rows[at : at + _CHUNK]) for at in range(0, len(rows), _CHUNK)])
