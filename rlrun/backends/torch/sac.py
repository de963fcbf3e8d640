"""SAC's losses. With a ~ pi(s) and temperature alpha:

critics      (Q(s, a_taken) - r - discount * (min Q_target(s', a') - alpha * log pi(a'|s')))^2 / 2
actor        alpha * log pi(a|s) - min Q(s, a)
temperature  -log(alpha) * (log pi(a|s) + target_entropy)
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.algos.base import Metrics
from rlrun.algos.sac import SAC
from rlrun.backends.torch.adam import Adam
from rlrun.backends.torch.distributions import squashed_gaussian
from rlrun.backends.torch.learner import floats
from rlrun.backends.torch.twin_critics import TwinCriticLearner
from rlrun.envs.observations import Obs
from rlrun.experience.buffer import Transitions


class SACLearner(TwinCriticLearner):
    algo: SAC

    def build(self) -> None:
        self.build_networks(actor_outputs=2 * self.spaces.actions.size)
        if self.algo.ent_coef == "auto":
            log_alpha = torch.tensor([math.log(self.algo.ent_coef_init)], device=self.device)
            self.temperature = nn.ParameterDict({"log_alpha": nn.Parameter(log_alpha)})
            self.temperature_optimizer = Adam(self.temperature)

    @torch.inference_mode()
    def act(self, obs: Obs, mask: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        mean, log_std = (part.cpu().numpy() for part in self._gaussian(self.tensors(obs)))
        return np.tanh(mean if noise is None else mean + np.exp(log_std) * noise)

    def fit(
        self, batch: Transitions, noise: np.ndarray, next_noise: np.ndarray, lr: float
    ) -> Metrics:
        obs, next_obs = self.tensors(batch.obs), self.tensors(batch.next_obs)
        with self.training():
            action, log_prob = squashed_gaussian(*self._gaussian(obs), self.tensor(noise))

        terms = {}
        if self.algo.ent_coef == "auto":
            log_alpha = self.temperature["log_alpha"][0]
            alpha = log_alpha.detach().exp()
            shortfall = log_prob.detach().mean() + self.algo.entropy_goal(noise.shape[1])
            terms["train/ent_coef_loss"] = -log_alpha * shortfall
            self.temperature_optimizer.minimize(terms["train/ent_coef_loss"], lr)
        else:
            alpha = torch.tensor(self.algo.ent_coef, device=self.device)

        with torch.no_grad():
            next_gaussian = self._gaussian(next_obs)
            next_action, next_log_prob = squashed_gaussian(*next_gaussian, self.tensor(next_noise))
            next_value = self.target_value(next_obs, next_action) - alpha * next_log_prob
        terms["train/critic_loss"] = 0.5 * self.critic_error(batch, next_value)
        self.critic_optimizer.minimize(terms["train/critic_loss"], lr)

        terms["train/actor_loss"] = (
            alpha * log_prob - torch.min(*self.critics(obs, action))
        ).mean()
        self.actor_optimizer.minimize(terms["train/actor_loss"], lr)
        return floats(terms | {"train/ent_coef": alpha})

    def _gaussian(self, obs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        mean, log_std = self.network(obs).chunk(2, dim=1)
        return mean, log_std.clamp(-20, 2)
