"""The policy-gradient loss of PG, A2C and PPO, and its gradient.

The policy loss reaches the outputs through w = dloss/dlog_prob. That is -A for PG and A2C. For
PPO it is -A * ratio, or 0 where the clip holds the ratio. With H the entropy:

    softmax    dlog_prob/dz_j = [j == a] - p_j      dH/dz_j = -p_j (log p_j + H)
    Gaussian   dlog_prob/dmean = u / std            dlog_prob/dlog_std = u^2 - 1
               with u = (a - mean) / std            dH/dlog_std = 1
"""

import math

import numpy as np

from rlrun.algos.base import Metrics
from rlrun.algos.on_policy import Clipping, OnPolicyAlgorithm, PolicyBatch
from rlrun.backends.fast.acting import GAUSSIAN, SOFTMAX, OutputRule
from rlrun.backends.fast.adam import Adam
from rlrun.backends.fast.elementwise import exp_of_negatives
from rlrun.backends.fast.jit import F32, Boolx2, F32x2, kernel, part, unchecked
from rlrun.backends.fast.learner import FastLearner, or_empty
from rlrun.backends.fast.mlp import Mlp, backward, clear_output_gradient, forward, outputs
from rlrun.backends.fast.model import Model
from rlrun.envs.observations import Obs
from rlrun.experience import returns

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_NOTHING = np.zeros(0, np.float32)


@kernel
def _forward(actor: Mlp, rule: OutputRule, obs: F32, mask: Boolx2) -> None:
    """For choices, each head's `out` is shifted to a top of 0, and `d_out` gets its exp."""
    rows, out, d_out = len(mask), actor.out, actor.d_out
    forward(actor, obs, rows)
    flat = actor.deltas[len(actor.sizes) - 2][: rows * d_out.shape[1]]
    for index in range(len(flat)):
        flat[index] = 0 if rule.kind == GAUSSIAN else -np.inf
    if rule.kind == GAUSSIAN:
        return
    for row in range(rows):
        for head in range(len(rule.edges) - 1):
            start, stop, top = rule.edges[head], rule.edges[head + 1], np.float32(-np.inf)
            for choice in range(start, stop):
                if mask.shape[1] == 0 or mask[row, choice]:
                    top = max(top, out[row, choice])
            for choice in range(start, stop):
                out[row, choice] -= top
                if mask.shape[1] == 0 or mask[row, choice]:
                    d_out[row, choice] = out[row, choice]
    exp_of_negatives(flat)


@part
def _assess(rule: OutputRule, out: F32, action: F32, probs: F32) -> tuple[float, float]:
    """Log-probability and entropy. Choices' `out` becomes log p, and `probs` becomes p."""
    log_prob, entropy = 0.0, 0.0
    for index in range(len(action)):
        if rule.kind == GAUSSIAN:
            u = (action[index] - out[index]) * math.exp(-rule.spread[index])
            log_prob -= 0.5 * u * u + rule.spread[index] + _LOG_SQRT_2PI
            entropy += 0.5 + rule.spread[index] + _LOG_SQRT_2PI
            continue
        start, stop, total = rule.edges[index], rule.edges[index + 1], np.float32(0)
        for choice in range(start, stop):
            total += probs[choice]
        log_total = math.log(total)
        for choice in range(start, stop):
            out[choice] -= log_total
            probs[choice] /= total
            entropy -= probs[choice] * out[choice]
        log_prob += out[start + int(action[index])]
    return log_prob, entropy


@part
def _spread_back(
    rule: OutputRule, out: F32, action: F32, w: float, bonus: float, d_out: F32, d_log_std: F32
) -> None:
    """The gradient of w * log_prob - bonus * entropy. `d_out` arrives holding p."""
    for index in range(len(action)):
        if rule.kind == GAUSSIAN:
            precision = math.exp(-rule.spread[index])
            u = (action[index] - out[index]) * precision
            d_out[index] = w * u * precision
            d_log_std[index] += w * (u * u - 1) - bonus
            continue
        start, stop, entropy = rule.edges[index], rule.edges[index + 1], 0.0
        for choice in range(start, stop):
            entropy -= d_out[choice] * out[choice]
        for choice in range(start, stop):
            p, is_taken = d_out[choice], choice == start + int(action[index])
            d_out[choice] = w * (is_taken - p) + bonus * p * (out[choice] + entropy)


@unchecked
@kernel
def _log_probs(
    actor: Mlp, rule: OutputRule, obs: F32, mask: Boolx2, action: F32x2, result: F32
) -> None:
    _forward(actor, rule, obs, mask)
    for row in range(len(result)):
        result[row] = _assess(rule, actor.out[row], action[row], actor.d_out[row])[0]


@unchecked
@kernel
def _policy_gradient(
    actor: Mlp,
    rule: OutputRule,
    d_log_std: F32,
    obs: F32,
    mask: Boolx2,
    action: F32x2,
    advantage: F32,
    old_log_prob: F32,
    clip: float,
    ent_coef: float,
) -> tuple[float, float, float, float]:
    """The policy loss, entropy, KL estimate and clipped share. No old log_prob means no clip."""
    rows, loss, entropies, kl, clipped = len(advantage), 0.0, 0.0, 0.0, 0.0
    _forward(actor, rule, obs, mask)
    for index in range(len(d_log_std)):
        d_log_std[index] = 0
    for row in range(rows):
        out, d_out, gain = actor.out[row], actor.d_out[row], float(advantage[row])
        log_prob, entropy = _assess(rule, out, action[row], d_out)
        entropies += entropy
        if len(old_log_prob):
            ratio = math.exp(log_prob - old_log_prob[row])
            free, held = gain * ratio, gain * min(max(ratio, 1 - clip), 1 + clip)
            term, w = (held, 0.0) if held < free else (free, -free)
            kl += ratio - 1 - (log_prob - old_log_prob[row])
            clipped += abs(ratio - 1) > clip
        else:
            term, w = gain * log_prob, -gain
        loss -= term
        _spread_back(rule, out, action[row], w / rows, ent_coef / rows, d_out, d_log_std)
    backward(actor, obs, rows, True)
    return loss / rows, entropies / rows, kl / rows, clipped / rows


@unchecked
@kernel
def _value_gradient(
    critic: Mlp, obs: F32, target: F32, old: F32, clip: float, weight: float
) -> float:
    """The mean squared error, of values held within `clip` of the old ones."""
    rows, loss = len(target), 0.0
    forward(critic, obs, rows)
    clear_output_gradient(critic, rows)
    for row in range(rows):
        change = float(critic.out[row, 0]) - old[row]
        is_held = abs(change) > clip
        error = old[row] + (math.copysign(clip, change) if is_held else change) - target[row]
        loss += error * error
        critic.d_out[row, 0] = 0 if is_held else 2 * weight * error / rows
    backward(critic, obs, rows, True)
    return loss / rows


class ActorCriticLearner(FastLearner):
    algo: OnPolicyAlgorithm
    _d_log_std: np.ndarray
    arithmetic = returns.Arithmetic(
        kernel(returns.fill_advantages, F32x2, F32x2, F32x2, Boolx2, Boolx2, float, float, F32x2),
        kernel(returns.standardize, F32),
        kernel(returns.explained_variance, F32, F32),
    )

    def build(self, rng: np.random.Generator) -> None:
        actions = self.spaces.actions
        mlps = {"actor": self.sizes(sum(actions.counts) or actions.size)}
        mlps |= {"critic": self.sizes(1)} if self.algo.has_critic else {}
        vectors = {"log_std": actions.size} if actions.continuous else {}
        self.network = Model(mlps, self.algo.activation, vectors)
        if self.algo.ortho_init:
            self.network.initialize_orthogonally(rng, {"actor": 0.01, "critic": 1.0})
        else:
            self.network.initialize_uniformly(rng)
        log_std, self._d_log_std = (
            self.network.vector("log_std") if vectors else (_NOTHING, _NOTHING)
        )
        log_std[:] = self.algo.log_std_init
        self.rule = self.output_rule(GAUSSIAN if vectors else SOFTMAX, log_std)
        self.optimizer = Adam(self.network, eps=1e-5, max_norm=self.algo.max_grad_norm)

    def values(self, obs: Obs) -> np.ndarray:
        return outputs(self.network.net("critic", len(obs["vector"])), obs["vector"])[:, 0].copy()

    def log_probs(self, obs: Obs, mask: np.ndarray | None, action: np.ndarray) -> np.ndarray:
        result = np.empty(rows := len(action), np.float32)
        given = obs["vector"].ravel(), or_empty(mask, rows, bool), action.astype(np.float32)
        _log_probs(self.actor(rows), self.rule, *given, result)
        return result

    def fit(self, batch: PolicyBatch, lr: float, clipping: Clipping | None = None) -> Metrics:
        algo, rows, obs = self.algo, len(batch.action), batch.obs["vector"].ravel()
        loss, entropy, kl, clipped = _policy_gradient(
            self.actor(rows),
            self.rule,
            self._d_log_std,
            obs,
            or_empty(batch.mask, rows, bool),
            batch.action.astype(np.float32),
            batch.advantage,
            batch.old_log_prob if clipping and batch.old_log_prob is not None else _NOTHING,
            clipping.ratio if clipping else 0.0,
            algo.ent_coef,
        )
        metrics = {"train/policy_loss": loss}
        if clipping:
            metrics = {
                "train/policy_gradient_loss": loss,
                "train/approx_kl": kl,
                "train/clip_fraction": clipped,
            }
        metrics["train/entropy_loss"] = -entropy
        loss -= algo.ent_coef * entropy
        if algo.has_critic:
            critic = self.network.net("critic", rows)
            clip = (clipping and clipping.value) or math.inf
            error = _value_gradient(critic, obs, batch.returns, batch.old_value, clip, algo.vf_coef)
            metrics["train/value_loss"], loss = error, loss + algo.vf_coef * error
        if len(self.rule.spread):
            metrics["train/std"] = float(np.exp(self.rule.spread).sum()) / len(self.rule.spread)
        metrics["train/loss"] = loss
        if not (clipping and clipping.kl and kl > clipping.kl):
            self.optimizer.step(lr)
        return metrics
