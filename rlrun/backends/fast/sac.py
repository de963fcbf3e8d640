"""SAC's actor and temperature. The torch learner states the losses.

With x = mean + std * noise and a = tanh(x), log pi = const - log std - log(1 - a^2). So for the
actor's loss alpha * log pi - Q:

    dloss/dx = 2 alpha a - (1 - a^2) dQ/da
    dloss/dmean = dloss/dx           dloss/dlog_std = dloss/dx * std * noise - alpha
"""

import math

import numpy as np

from rlrun.algos.base import Metrics
from rlrun.algos.sac import SAC
from rlrun.backends.fast.acting import LOG_STD_HIGH, LOG_STD_LOW, SQUASHED_GAUSSIAN
from rlrun.backends.fast.adam import Adam
from rlrun.backends.fast.jit import F32, F32x2, kernel, unchecked
from rlrun.backends.fast.mlp import Mlp, backward, clear_output_gradient, forward
from rlrun.backends.fast.model import Model
from rlrun.backends.fast.twin_critics import TwinCriticLearner
from rlrun.experience.buffer import Transitions

_CONSTANT = -0.5 * math.log(2 * math.pi) - math.log(4)


@unchecked
@kernel
def _sample(actor: Mlp, obs: F32, noise: F32x2, action: F32x2, log_prob: F32) -> float:
    """Returns the mean of `log_prob`."""
    (rows, size), total = noise.shape, 0.0
    forward(actor, obs, rows)
    for row in range(rows):
        log_prob[row] = 0
        for index in range(size):
            log_std = min(max(actor.out[row, size + index], LOG_STD_LOW), LOG_STD_HIGH)
            z = noise[row, index]
            x = actor.out[row, index] + math.exp(log_std) * z
            # With e = exp(-2|x|): |tanh x| = (1 - e) / (1 + e), and 1 - tanh^2 = 4e / (1 + e)^2.
            e = math.exp(-2 * abs(x))
            action[row, index] = math.copysign((1 - e) / (1 + e), x)
            log_prob[row] += _CONSTANT - 0.5 * z * z - log_std + 2 * (abs(x) + math.log(1 + e))
        total += log_prob[row]
    return total / rows


@unchecked
@kernel
def _actor_gradient(
    actor: Mlp, obs: F32, noise: F32x2, action: F32x2, d_action: F32x2, alpha: float
) -> None:
    rows, size = noise.shape
    clear_output_gradient(actor, rows)
    for row in range(rows):
        for index in range(size):
            a, log_std = action[row, index], actor.out[row, size + index]
            d_x = 2 * alpha * a / rows + (1 - a * a) * d_action[row, index]
            actor.d_out[row, index] = d_x
            if LOG_STD_LOW <= log_std <= LOG_STD_HIGH:
                actor.d_out[row, size + index] = (
                    d_x * math.exp(log_std) * noise[row, index] - alpha / rows
                )
    backward(actor, obs, rows, True)


class SACLearner(TwinCriticLearner):
    algo: SAC

    def build(self, rng: np.random.Generator) -> None:
        self.build_networks(rng, actor_outputs=2 * self.spaces.actions.size)
        self.rule = self.output_rule(SQUASHED_GAUSSIAN)
        if self.algo.ent_coef == "auto":
            self.temperature = Model({}, vectors={"log_alpha": 1})
            self.temperature.params[0] = math.log(self.algo.ent_coef_init)
            self.temperature_optimizer = Adam(self.temperature)

    def fit(
        self, batch: Transitions, noise: np.ndarray, next_noise: np.ndarray, lr: float
    ) -> Metrics:
        actor, obs = self.actor(len(noise)), batch.obs["vector"].ravel()
        action, log_prob = np.empty(noise.shape, np.float32), np.empty(len(noise), np.float32)
        fixed = self.algo.ent_coef
        alpha = math.exp(self.temperature.params[0]) if fixed == "auto" else fixed

        _sample(actor, batch.next_obs["vector"].ravel(), next_noise, action, log_prob)
        next_value = self.target_value(batch.next_obs, action) - alpha * log_prob
        metrics = {"train/critic_loss": self.step_critics(batch, next_value, 0.5, lr)}

        mean_log_prob = _sample(actor, obs, noise, action, log_prob)
        loss, d_action = self.climb(batch.obs, action, use_both=True)
        _actor_gradient(actor, obs, noise, action, d_action, alpha)
        self.actor_optimizer.step(lr)
        metrics |= {"train/actor_loss": alpha * mean_log_prob + loss, "train/ent_coef": alpha}

        if fixed == "auto":
            shortfall = mean_log_prob + self.algo.entropy_goal(noise.shape[1])
            metrics["train/ent_coef_loss"] = -float(self.temperature.params[0]) * shortfall
            self.temperature.grads[0] = -shortfall
            self.temperature_optimizer.step(lr)
        return metrics
