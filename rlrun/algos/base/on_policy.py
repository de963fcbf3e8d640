"""The base of PG, A2C and PPO: an actor, a critic, and a rollout with its advantages."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple

import numpy as np

from rlrun.algos.base.algorithm import Cadence, Metrics, averaged
from rlrun.algos.base.deep import DeepAlgorithm, Widths
from rlrun.algos.base.sequences import Sequences, only_valid
from rlrun.core.arguments import Count, NonNegative, Range
from rlrun.errors import ConfigError
from rlrun.experience.buffer.buffer import Array
from rlrun.experience.buffer.columns import Column
from rlrun.nn import Network, Optimizer, Parameter, Tensor, ops, traced
from rlrun.nn.cnn import encoder_size
from rlrun.nn.distributions import RandomPolicy, random_policy
from rlrun.nn.networks import Cell, Observation, cells_of, state_after
from rlrun.spaces.observations import Obs
from rlrun.spaces.spaces import Spaces

_CHUNK, _CHUNK_TO_ENCODE = 1024, 256  # rows in one forward pass, which bounds its memory
_MOST_INPUTS = 2**24  # in such a pass
_MANY_ENVS = 32

KEPT_FROM_ACTING = {
    n: Column(default=math.nan, source=n) for n in ("policy.value", "policy.log_prob")
}
"""With these among its `extra_columns`, an algorithm's rollout need not compute them again."""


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

    changeable: ClassVar[Sequence[str]] = ("ent_coef", "vf_coef", "sequence_length")
    takes_mixed_actions = takes_picks = True

    critic_hidden: Widths | None = None  # null: as `hidden`
    n_steps: Count  # per env, in one rollout
    ent_coef: NonNegative = 0.0
    vf_coef: NonNegative = 0.5
    ortho_init: bool = True
    log_std_init: Annotated[float, Range(-20, 5)] = 0.0
    log_std_in_env_units: bool = False  # and not relative to half of an action's range
    squash_mean: bool = False
    recurrent: Literal["lstm", "gru"] | None = None
    recurrent_size: Annotated[int, Range(1, 8192)] = 64
    sequence_length: Count | None = None  # null: as many steps as a batch allows

    @property
    def has_critic(self) -> bool:
        return True

    @property
    def _shares_an_encoder(self) -> bool:
        observations = self.learner.spaces.observations
        return bool(self.network or observations.images or observations.has_sets)

    @property
    def _cell(self) -> Cell | None:
        return Cell(self.recurrent, self.recurrent_size) if self.recurrent else None

    def cadence(self, n_envs: int) -> Cadence:
        return Cadence(self.n_steps * n_envs, self.n_steps * n_envs, "algo.n_steps")

    def config_notices(self) -> list[str]:
        if not self.recurrent:
            return self.unused_keys(["recurrent_size", "sequence_length"], "algo.recurrent=lstm")
        key = min(("n_steps", "batch_size"), key=lambda key: getattr(self, key, self.n_steps))
        if (self.sequence_length or 0) > (most := getattr(self, key)):
            return [f"algo.{key} holds sequences to {most} steps, short of algo.sequence_length"]
        return []

    def refusal(self, spaces: Spaces) -> str | None:
        if self.recurrent and spaces.observations.acting is not spaces.observations:
            return "algo.recurrent cannot go with env.critic_only"
        if self.recurrent and spaces.picked:
            return "algo.recurrent cannot go with env.picks"
        return None

    def weight_count(self, spaces: Spaces, features: int | None = None) -> int:
        if not (cell := self._cell):
            return super().weight_count(spaces, features)
        inputs = features or encoder_size(spaces.observations)[1]
        return super().weight_count(spaces, cell.size) + (inputs + cell.size) * cell.gates

    def bytes_needed(self, spaces: Spaces) -> dict[str, int]:
        needs, cell, (key, widths) = super().bytes_needed(spaces), self._cell, self._widest()
        if cell and cell.gates > sum(widths):
            needs["algo.recurrent_size"] = needs.pop(f"algo.{key}")
        return needs

    def _prepare(self, seed: int) -> None:
        if self.recurrent and not self.learner.memory_size:
            raise ConfigError(
                f"{type(self).__name__} makes its own networks, so algo.recurrent would do "
                "nothing. Memory is for ppo, a2c, pg, and classes that keep their `build`."
            )
        # Where each op costs a call, a pass of the critic at each step costs more than one over
        # the rollout, unless the envs are many or the actor has run their encoder anyway.
        is_dear = self.buffer.n_envs < _MANY_ENVS and not self._shares_an_encoder
        has_own_outputs = type(self).policy_outputs is not OnPolicyAlgorithm.policy_outputs
        is_dear = is_dear and self._backend.pays_for_each_op and not self.buffer.gets_handles
        if has_own_outputs or is_dear:
            for name in KEPT_FROM_ACTING.keys() & self.buffer.from_policy:
                del self.buffer.from_policy[name], self.buffer.extra[name]
        super()._prepare(seed)
        self._backend.returns()  # which loads any kernels before training

    def _first_log_std(self, spaces: Spaces) -> float | tuple[float, ...]:
        if not self.log_std_in_env_units:
            return self.log_std_init
        radius = spaces.actions.bounds[3][spaces.actions.n_choices :]
        return tuple((self.log_std_init - np.log(np.where(radius, radius, 1))).tolist())

    def build(self, spaces: Spaces) -> None:
        self._actions = actions = spaces.actions
        is_encoded = spaces.observations.images or spaces.observations.has_sets
        chunk = _CHUNK_TO_ENCODE if is_encoded else _CHUNK
        self._chunk = max(1, min(chunk, _MOST_INPUTS // (spaces.observations.width or 1)))
        # The small gain at the actor's output makes the first policy close to uniform.
        actor_gain, critic_gain = (0.01, 1.0) if self.ortho_init else (None, None)
        n_reals = actions.size - actions.n_choices
        actor = self.mlp(sum(actions.counts) + n_reals, output_gain=actor_gain, scores_choices=True)
        critic = self.mlp(1, hidden=self.critic_hidden, output_gain=critic_gain, sees="all")
        self.model = Network(
            actor=replace(actor, cell=self._cell),
            critic=replace(critic, cell=self._cell) if self.has_critic else None,
            log_std=Parameter(n_reals, self._first_log_std(spaces)) if n_reals else None,
        )
        self.optimizer = Optimizer(self.model, self.max_grad_norm, eps=1e-5)

    def policy(self, obs: Observation, mask: Tensor | None) -> RandomPolicy:
        return random_policy(self.model, self._actions, obs, mask, self.squash_mean)

    def policy_outputs(
        self, obs: Observation, mask: Tensor | None, action: Tensor
    ) -> dict[str, Tensor]:
        return {"value": self.values(obs)} if self.has_critic and not self.recurrent else {}

    @traced
    def values(self, obs: Observation) -> Tensor:
        """The critic's estimate of each observation's return, with shape (B, 1)."""
        return self.model.critic(obs)

    @traced
    def _unroll(self, obs: Observation, mask: Tensor | None, action: Tensor) -> tuple[Any, ...]:
        """The values and the log-probabilities, in one pass, and the states of any cells."""
        log_prob = self.policy(obs, mask).log_prob(action)
        value = self.values(obs) if self.has_critic else 0 * log_prob
        states = {name: state_after(self.model, name, obs) for name in cells_of(self.model)}
        return value, log_prob, states

    @traced
    def critic_step(self, batch: PolicyBatch[Tensor], old_log_prob: Tensor, lr: Tensor) -> Tensor:
        """Trains the critic, and holds the policy where it is. Returns the critic's loss."""
        loss = value_loss = ops.mean((self.values(batch.obs) - batch.returns) ** 2)
        if self._shares_an_encoder:
            drift = self.policy(batch.obs, batch.mask).log_prob(batch.action) - old_log_prob
            loss = value_loss + ops.stop_gradient(1 + value_loss) * ops.mean(drift**2)
        self.optimizer.minimize(loss, lr)
        return value_loss

    def warm_up_critic(self, batch_size: int, n_epochs: int, lr: float) -> Metrics:
        """An update in which only the critic learns, from whole returns."""
        rollout, results = self.rollout(gae_lambda=1.0, with_log_probs=True), []
        for _ in range(n_epochs):
            for picked, batch in self.minibatches(rollout, batch_size):
                loss = self.critic_step(batch, rollout.log_prob[picked], lr)
                results.append({"train/value_loss": loss})
        self.n_updates += len(results)
        return averaged(results) | self.rollout_metrics(rollout, lr)

    def rollout(self, gae_lambda: float, with_log_probs: bool = False) -> Rollout:
        """The steps since the last update, with their generalised advantage estimates."""
        buffer = self.buffer
        rows = buffer.latest(self.n_steps)
        cuts = buffer.cuts(rows)
        terminated = buffer.columns.terminated.take(rows)
        values, next_values, log_probs = np.zeros((3, *rows.shape), np.float32)
        if self.recurrent:
            self._sequences = sequences = Sequences(buffer, rows, cells_of(self.model))
            values, log_probs = sequences.unroll(self._unroll, self._chunk)
        elif buffer.from_policy and (kept := self._kept_from_acting(rows)):
            values, log_probs = kept
        elif with_log_probs:
            both = self._in_chunks(self._values_and_log_probs, rows.ravel())
            values, log_probs = (both[:, at].copy().reshape(rows.shape) for at in (0, 1))
        elif self.has_critic:
            flat = self._in_chunks(lambda at: self.values(buffer.observations(at)), rows.ravel())
            values = flat.reshape(rows.shape)
        if self.has_critic:
            next_values = self._bootstrap_values(rows, np.asarray(cuts > terminated))
        advantage = self._backend.returns().advantages(
            buffer.rewards(rows), values, next_values, terminated, cuts, self.gamma, gae_lambda
        )
        columns = [
            each.ravel() for each in (rows, advantage, advantage + values, values, log_probs)
        ]
        if buffer.has_invalid_rows:
            picked = only_valid(buffer.columns.valid.take(rows.ravel()), self.rng)
            return Rollout(*(column[picked] for column in columns))
        return Rollout(*columns)

    def batch(
        self, rollout: Rollout, picked: np.ndarray | slice = slice(None)
    ) -> PolicyBatch[np.ndarray]:
        """The `picked` steps of a rollout, or all of them."""
        if not self.recurrent:
            return self._batch(rollout, picked, self.buffer.observations(rollout.rows[picked]))
        if not (isinstance(picked, slice) and picked == slice(None)):
            raise ConfigError(
                "A network with memory cannot learn from single steps. Take the batches from "
                "self.minibatches(rollout, batch_size)."
            )
        obs = self._sequences.all_of(rollout.rows, self.sequence_length or self.n_steps)
        return self._batch(rollout, picked, obs)

    def minibatches(
        self, rollout: Rollout, batch_size: int
    ) -> Iterator[tuple[np.ndarray, PolicyBatch[np.ndarray]]]:
        """One pass through a rollout in random order: each batch, after its steps' places there.

        With memory it shuffles whole sequences, of which a batch has as many as fit.
        """
        if self.recurrent:
            longest = min(self.sequence_length or batch_size, batch_size)
            for picked, obs in self._sequences.shuffled(longest, batch_size, self.rng):
                yield picked, self._batch(rollout, picked, obs)
            return
        order = self.rng.permutation(len(rollout.rows))
        for start in range(0, len(order), batch_size):
            picked = order[start : start + batch_size]
            yield picked, self.batch(rollout, picked)

    def _batch(
        self, rollout: Rollout, picked: np.ndarray | slice, obs: Obs
    ) -> PolicyBatch[np.ndarray]:
        rows = rollout.rows[picked]
        return PolicyBatch(
            obs,
            self.buffer.masks(rows),
            self.buffer.actions(rows),
            rollout.advantage[picked],
            rollout.returns[picked],
        )

    def spread_metrics(self) -> dict[str, Tensor]:
        """The mean standard deviation of real actions, for a traced method to log."""
        if not self._actions.has_reals:
            return {}
        return {"train/std": ops.mean(ops.exp(self.model.log_std()))}

    def rollout_metrics(self, rollout: Rollout, lr: float) -> Metrics:
        metrics = {"train/learning_rate": lr}
        if self.has_critic:
            explained = self._backend.returns().explained_variance(
                rollout.advantage, rollout.returns
            )
            metrics["train/explained_variance"] = explained
        return metrics

    def follow_new_weights(self) -> None:
        super().follow_new_weights()
        self._forget_acting()

    def _forget_acting(self) -> None:
        for name in KEPT_FROM_ACTING.keys() & self.buffer.extra:
            self.buffer.extra[name].fill(math.nan)

    def _kept_from_acting(self, rows: np.ndarray) -> list[np.ndarray]:
        """The values and log-probabilities, unless some are unknown, as for a random action. They
        hold only for the weights and the statistics that acted, so they are given out once."""
        extra, is_outdated = self.buffer.extra, self.buffer.obs_scaler and not self.n_updates
        kept = [extra[name].take(rows) for name in KEPT_FROM_ACTING if name in extra]
        self._forget_acting()
        return [] if is_outdated or len(kept) < 2 or np.isnan(kept[0]).any() else kept

    def _bootstrap_values(self, rows: np.ndarray, truncated: np.ndarray) -> np.ndarray:
        """Of where a step led, with shape (T, N). That is the next step, whose value is known,
        except at the rollout's end and at a time limit."""
        steps = np.arange(rows.size).reshape(rows.shape)
        last = self._next_values(rows, steps[-1])
        found = np.zeros(rows.size, np.float32, like=last)
        found[-len(last) :] = last
        if self.buffer.has_invalid_rows:
            truncated &= self.buffer.columns.valid.take(rows)
        if count := int(np.count_nonzero(truncated)):
            # Each new shape is traced, so the count is rounded up to a power of two.
            padded = np.resize(steps[truncated], 1 << (count - 1).bit_length())
            found[padded] = self._next_values(rows, padded)
        return found.reshape(rows.shape)

    def _next_values(self, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The value of where each of the `steps` led, which are places among the `rows`."""

        def values_of(some: np.ndarray) -> np.ndarray:
            if self.recurrent:
                return self.values(self._sequences.successors(some))
            return self.values(self.buffer.observations(rows.take(some), successor=True))

        return self._in_chunks(values_of, steps).ravel()

    def _values_and_log_probs(self, rows: np.ndarray) -> np.ndarray:
        buffer, obs = self.buffer, self.buffer.observations(rows)
        return np.concatenate(self._unroll(obs, buffer.masks(rows), buffer.actions(rows))[:2], 1)

    def _in_chunks(
        self, function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray
    ) -> np.ndarray:
        if len(rows) <= self._chunk:
            return function(rows)
        starts = range(0, len(rows), self._chunk)
        return np.concatenate([function(rows[at : at + self._chunk]) for at in starts])
