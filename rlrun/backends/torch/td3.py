"""TD3's losses. With a' = clip(actor_target(s') + smoothing):

critics  (Q(s, a) - r - discount * min Q_target(s', a'))^2
actor    -Q1(s, actor(s))
"""

import copy

import numpy as np
import torch

from rlrun.algos.td3 import TD3
from rlrun.backends.torch.networks import blend
from rlrun.backends.torch.twin_critics import TwinCriticLearner
from rlrun.envs.observations import Obs
from rlrun.experience.buffer import Transitions


class TD3Learner(TwinCriticLearner):
    algo: TD3

    def build(self) -> None:
        self.build_networks(actor_outputs=self.spaces.actions.size)
        self.target_actor = copy.deepcopy(self.network).requires_grad_(False)

    @torch.inference_mode()
    def act(self, obs: Obs, mask: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        action = self.network(self.tensors(obs)).tanh().cpu().numpy()
        return action if noise is None else (action + self.algo.noise_std * noise).clip(-1, 1)

    def fit_critics(self, batch: Transitions, smoothing: np.ndarray, lr: float) -> float:
        with torch.no_grad():
            next_obs = self.tensors(batch.next_obs)
            next_action = (self.target_actor(next_obs).tanh() + self.tensor(smoothing)).clamp(-1, 1)
            next_value = self.target_value(next_obs, next_action)
        loss = self.critic_error(batch, next_value)
        self.critic_optimizer.minimize(loss, lr)
        return loss.item()

    def fit_actor(self, obs: Obs, lr: float) -> float:
        tensors = self.tensors(obs)
        with self.training():
            action = self.network(tensors).tanh()
        loss = -self.critics.first(tensors, action).mean()
        self.actor_optimizer.minimize(loss, lr)
        return loss.item()

    def sync_target(self, tau: float) -> None:
        super().sync_target(tau)
        blend(self.target_actor, self.network, tau)
