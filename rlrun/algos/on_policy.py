"""The base of PG, A2C and PPO: an actor, a critic, and a rollout with its advantages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Generic, NamedTuple

import numpy as np

from rlrun.algos.base import Cadence, Metrics
from rlrun.algos.deep import DeepAlgorithm, Widths
from rlrun.core.arguments import Count, NonNegative, Range
from rlrun.envs.spaces import Spaces
from rlrun.experience.buffer import Array
from rlrun.nn import Categorical, Gaussian, Network, Optimizer, Parameter, Tensor, ops, traced
from rlrun.nn.networks import Observation

_CHUNK, _CHUNK_OF_IMAGES = 1024, 256  # rows in one forward pass, which bounds its memory


class Rollout(NamedTuple):
    """The latest `n_steps` steps of each env. Each array has one entry for each step."""

    rows: np.ndarray  # in the buffer
    advantage: np.ndarray
    returns: np.ndarray
    value: np.ndarray
    log_prob: np.ndarray  # of the action that was taken; zeros unless it was asked for


class PolicyBatch(NamedTuple, Generic[Array]):
    """Some steps of a rollout."""

    obs: dict[str, Array]
    mask: Array | None
    action: Array
    advantage: Array
    returns: Array


@dataclass(kw_only=True)
class OnPolicyAlgorithm(DeepAlgorithm):
    """Learns from the steps that its present policy has just taken, and then drops them."""

    changeable: ClassVar[Sequence[str]] = ("ent_coef", "vf_coef")

    critic_hidden: Widths | None = None  # null: as `hidden`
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

    def build(self, spaces: Spaces) -> None:
        self._actions = actions = spaces.actions
        self._chunk = _CHUNK_OF_IMAGES if spaces.observations.images else _CHUNK
        # The small gain at the actor's output makes the first policy close to uniform.
        actor_gain, critic_gain = (0.01, 1.0) if self.ortho_init else (None, None)
        critic = self.mlp(1, hidden=self.critic_hidden, output_gain=critic_gain)
        self.model = Network(
            actor=self.mlp(sum(actions.counts) or actions.size, output_gain=actor_gain),
            critic=critic if self.has_critic else None,
            log_std=Parameter(actions.size, self.log_std_init) if actions.continuous else None,
        )
        self.optimizer = Optimizer(self.model, self.max_grad_norm, eps=1e-5)

    def policy(self, obs: Observation, mask: Tensor | None) -> Categorical | Gaussian:
        if self._actions.continuous:
            return Gaussian(self.model.actor(obs), self.model.log_std())
        return Categorical(self.model.actor(obs), mask, self._actions.counts)

    @traced
    def values(self, obs: Observation) -> Tensor:
        """The critic's estimate of each observation's return, with shape (B, 1)."""
        return self.model.critic(obs)

    @traced
    def values_and_log_probs(self, obs: Observation, mask: Tensor | None, action: Tensor) -> Tensor:
        """Both in one pass through any encoder, with shape (B, 2)."""
        return ops.concat(self.values(obs), self.policy(obs, mask).log_prob(action))

    def rollout(self, gae_lambda: float, with_log_probs: bool = False) -> Rollout:
        """The steps since the last update, with their generalised advantage estimates."""
        buffer = self.buffer
        rows = buffer.latest(self.n_steps)
        cuts = buffer.cuts(rows)
        terminated = buffer.columns.terminated.take(rows)
        values, next_values, log_probs = np.zeros((3, *rows.shape), np.float32)
        if with_log_probs:
            both = self._in_chunks(self._values_and_log_probs_of, rows.ravel())
            values[...], log_probs[...] = both.T.reshape(2, *rows.shape)
        elif self.has_critic:
            values = self._values_of(rows.ravel(), successor=False).reshape(rows.shape)
        if self.has_critic:
            # A step's successor is the next step, except at the rollout's end and at a time limit.
            next_values[-1] = self._values_of(rows[-1], successor=True)
            truncated = cuts > terminated
            if buffer.has_invalid_rows:
                truncated &= buffer.columns.valid.take(rows)
            if count := int(np.count_nonzero(truncated)):
                # Each new shape is traced, so the count is rounded up to a power of two.
                padded = np.resize(rows[truncated], 1 << (count - 1).bit_length())
                next_values[truncated] = self._values_of(padded, successor=True)[:count]
        advantage = np.empty(rows.shape, np.float32)
        self.learner.returns.fill_advantages(
            buffer.rewards(rows),
            values,
            next_values,
            terminated,
            cuts,
            self.gamma,
            gae_lambda,
            advantage,
        )
        columns = [
            each.ravel() for each in (rows, advantage, advantage + values, values, log_probs)
        ]
        if buffer.has_invalid_rows:
            picked = self._only_valid(buffer.columns.valid.take(rows.ravel()))
            return Rollout(*(column[picked] for column in columns))
        return Rollout(*columns)

    def batch(
        self, rollout: Rollout, picked: np.ndarray | slice = slice(None)
    ) -> PolicyBatch[np.ndarray]:
        """The `picked` steps of a rollout, or all of them."""
        rows = rollout.rows[picked]
        return PolicyBatch(
            self.buffer.observations(rows),
            self.buffer.masks(rows),
            self.buffer.actions(rows),
            rollout.advantage[picked],
            rollout.returns[picked],
        )

    def spread_metrics(self) -> dict[str, Tensor]:
        """The mean standard deviation of real actions, for a traced method to log."""
        if not self._actions.continuous:
            return {}
        return {"train/std": ops.mean(ops.exp(self.model.log_std()))}

    def rollout_metrics(self, rollout: Rollout, lr: float) -> Metrics:
        metrics = {"train/learning_rate": lr}
        if self.has_critic:
            explained = self.learner.returns.explained_variance(rollout.advantage, rollout.returns)
            metrics["train/explained_variance"] = explained
        return metrics

    def _only_valid(self, valid: np.ndarray) -> np.ndarray:
        """The place of each step of a rollout, with random valid steps in place of the others.
        So every batch keeps its size, and no gradient step rests on a small remainder."""
        picked = np.arange(len(valid))
        picked[~valid] = np.resize(self.rng.permutation(picked[valid]), np.count_nonzero(~valid))
        return picked

    def _values_of(self, rows: np.ndarray, successor: bool) -> np.ndarray:
        observations = self.buffer.observations
        return self._in_chunks(
            lambda some: self.values(observations(some, successor)), rows
        ).ravel()

    def _values_and_log_probs_of(self, rows: np.ndarray) -> np.ndarray:
        buffer = self.buffer
        seen = buffer.observations(rows), buffer.masks(rows)
        return self.values_and_log_probs(*seen, buffer.actions(rows))

    def _in_chunks(
        self, function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray
    ) -> np.ndarray:
        if len(rows) <= self._chunk:
            return function(rows)
        starts = range(0, len(rows), self._chunk)
        return np.concatenate([function(rows[at : at + self._chunk]) for at in starts])
