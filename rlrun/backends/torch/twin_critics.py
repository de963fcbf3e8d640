"""What SAC and TD3 share: an actor, and two critics with slowly following targets."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlrun.backends.torch.adam import Adam
from rlrun.backends.torch.learner import TorchLearner
from rlrun.backends.torch.networks import Encoder, Mlp, blend
from rlrun.experience.buffer import Transitions


class Actor(nn.Module):
    def __init__(self, encoder: Encoder, actor: Mlp) -> None:
        super().__init__()
        self.encoder, self.actor = encoder, actor

    def forward(self, obs: dict[str, Tensor]) -> Tensor:
        return self.actor(self.encoder(obs))


class Critics(nn.Module):
    def __init__(self, encoder: Encoder, q1: Mlp, q2: Mlp) -> None:
        super().__init__()
        self.encoder, self.q1, self.q2 = encoder, q1, q2

    def forward(self, obs: dict[str, Tensor], action: Tensor) -> tuple[Tensor, Tensor]:
        joined = self._joined(obs, action)
        return self.q1(joined)[:, 0], self.q2(joined)[:, 0]

    def first(self, obs: dict[str, Tensor], action: Tensor) -> Tensor:
        return self.q1(self._joined(obs, action))[:, 0]

    def _joined(self, obs: dict[str, Tensor], action: Tensor) -> Tensor:
        return torch.cat([self.encoder(obs), action], dim=1)


class TwinCriticLearner(TorchLearner):
    def build_networks(self, actor_outputs: int) -> None:
        encoder = self.encoder()
        self.network = Actor(encoder, self.mlp(encoder.width, actor_outputs))
        inputs = encoder.width + self.spaces.actions.size
        self.critics = Critics(self.encoder(), self.mlp(inputs, 1), self.mlp(inputs, 1))
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)
        self.actor_optimizer = Adam(self.network, max_norm=self.algo.max_grad_norm)
        self.critic_optimizer = Adam(self.critics, max_norm=self.algo.max_grad_norm)

    def target_value(self, obs: dict[str, Tensor], action: Tensor) -> Tensor:
        """The lower of the two, which offsets the optimism of maximising over a noisy Q."""
        return torch.min(*self.target_critics(obs, action))

    def critic_error(self, batch: Transitions, next_value: Tensor) -> Tensor:
        """Both critics' mean squared TD errors, added up."""
        target = self.tensor(batch.reward) + self.tensor(batch.discount) * next_value
        with self.training():
            q1, q2 = self.critics(self.tensors(batch.obs), self.tensor(batch.action))
        return functional.mse_loss(q1, target) + functional.mse_loss(q2, target)

    def sync_target(self, tau: float) -> None:
        blend(self.target_critics, self.critics, tau)
