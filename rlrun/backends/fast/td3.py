"""TD3's actor. With a = tanh(x), the loss -Q1 has the gradient -(1 - a^2) dQ1/da at x."""

import numpy as np

from rlrun.algos.td3 import TD3
from rlrun.backends.fast.acting import NOISY_TANH
from rlrun.backends.fast.adam import blend
from rlrun.backends.fast.elementwise import tanh
from rlrun.backends.fast.mlp import Mlp, backward, outputs
from rlrun.backends.fast.twin_critics import TwinCriticLearner
from rlrun.envs.observations import Obs
from rlrun.experience.buffer import Transitions


class TD3Learner(TwinCriticLearner):
    algo: TD3

    def build(self, rng: np.random.Generator) -> None:
        size = self.spaces.actions.size
        self.build_networks(rng, actor_outputs=size)
        self.target_actor = self.network.copy()
        self.rule = self.output_rule(NOISY_TANH, np.full(size, self.algo.noise_std, np.float32))

    def fit_critics(self, batch: Transitions, smoothing: np.ndarray, lr: float) -> float:
        action = self._action(self.target_actor.net("actor", len(smoothing)), batch.next_obs)
        action = np.minimum(np.maximum(action + smoothing, -1), 1)
        return self.step_critics(batch, self.target_value(batch.next_obs, action), 1.0, lr)

    def fit_actor(self, obs: Obs, lr: float) -> float:
        actor = self.actor(rows := len(obs["vector"]))
        action = self._action(actor, obs)
        loss, d_action = self.climb(obs, action, use_both=False)
        actor.d_out[:rows, : action.shape[1]] = (1 - action * action) * d_action
        backward(actor, obs["vector"].ravel(), rows, True)
        self.actor_optimizer.step(lr)
        return loss

    def sync_target(self, tau: float) -> None:
        super().sync_target(tau)
        blend(self.target_actor.params, self.network.params, tau)

    def _action(self, actor: Mlp, obs: Obs) -> np.ndarray:
        action = outputs(actor, obs["vector"])[:, : self.spaces.actions.size].copy()
        tanh(action.ravel())
        return action
