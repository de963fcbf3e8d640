"""The policy-gradient loss of PG, A2C and PPO.

loss = policy loss + vf_coef * (V - return)^2 - ent_coef * entropy
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlrun.algos.base import Metrics
from rlrun.algos.on_policy import Clipping, OnPolicyAlgorithm, PolicyBatch
from rlrun.backends.torch.adam import Adam
from rlrun.backends.torch.distributions import categorical, gaussian
from rlrun.backends.torch.learner import TorchLearner, floats
from rlrun.backends.torch.networks import Encoder, Mlp
from rlrun.envs.observations import Obs
from rlrun.experience.returns import Arithmetic


class ActorCritic(nn.Module):
    """Two MLPs, which share only the encoder."""

    def __init__(self, encoder: Encoder, actor: Mlp, critic: Mlp | None) -> None:
        super().__init__()
        self.encoder, self.actor, self.critic = encoder, actor, critic
        self.log_std: nn.Parameter

    def initialize_orthogonally(self) -> None:
        """The small gain at the actor's output makes the first policy close to uniform."""
        output_gains = {self.actor[-1]: 0.01} | ({self.critic[-1]: 1.0} if self.critic else {})
        for part in filter(None, (self.encoder.cnns, self.actor, self.critic)):
            for layer in part.modules():
                if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
                    nn.init.orthogonal_(layer.weight, output_gains.get(layer, math.sqrt(2)))
                    nn.init.zeros_(layer.bias)


class ActorCriticLearner(TorchLearner):
    algo: OnPolicyAlgorithm
    arithmetic = Arithmetic()
    network: ActorCritic

    def build(self) -> None:
        actions, encoder = self.spaces.actions, self.encoder()
        actor = self.mlp(encoder.width, sum(actions.counts) or actions.size)
        critic = self.mlp(encoder.width, 1) if self.algo.has_critic else None
        self.network = ActorCritic(encoder, actor, critic)
        if actions.continuous:
            log_std = torch.full([actions.size], self.algo.log_std_init, device=self.device)
            self.network.log_std = nn.Parameter(log_std)
        if self.algo.ortho_init:
            self.network.initialize_orthogonally()
        self.optimizer = Adam(self.network, eps=1e-5, max_norm=self.algo.max_grad_norm)

    @torch.inference_mode()
    def act(self, obs: Obs, mask: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        actions = self.spaces.actions
        out = self.network.actor(self.network.encoder(self.tensors(obs))).cpu().numpy()
        if not actions.continuous:
            return actions.best(out, mask) if noise is None else actions.sample(out, mask, noise)
        return out if noise is None else out + self.network.log_std.exp().cpu().numpy() * noise

    @torch.inference_mode()
    def values(self, obs: Obs) -> np.ndarray:
        assert self.network.critic
        return self.network.critic(self.network.encoder(self.tensors(obs)))[:, 0].cpu().numpy()

    @torch.inference_mode()
    def log_probs(self, obs: Obs, mask: np.ndarray | None, action: np.ndarray) -> np.ndarray:
        return self._assess(self.network.encoder(self.tensors(obs)), mask, action)[0].cpu().numpy()

    def fit(self, batch: PolicyBatch, lr: float, clipping: Clipping | None = None) -> Metrics:
        with self.training():
            features = self.network.encoder(self.tensors(batch.obs))
        log_prob, entropy = self._assess(features, batch.mask, batch.action)
        if clipping:
            loss, terms = self._clipped_policy_loss(log_prob, batch, clipping.ratio)
        else:
            loss = -(self.tensor(batch.advantage) * log_prob).mean()
            terms = {"train/policy_loss": loss}

        terms["train/entropy_loss"] = -entropy.mean()
        if self.algo.ent_coef:
            loss = loss + self.algo.ent_coef * terms["train/entropy_loss"]
        if self.network.critic:
            value = self.network.critic(features)[:, 0]
            if clipping and clipping.value:
                old = self.tensor(batch.old_value)
                value = old + (value - old).clamp(-clipping.value, clipping.value)
            terms["train/value_loss"] = functional.mse_loss(value, self.tensor(batch.returns))
            loss = loss + self.algo.vf_coef * terms["train/value_loss"]
        if self.spaces.actions.continuous:
            terms["train/std"] = self.network.log_std.detach().exp().mean()

        metrics = floats(terms | {"train/loss": loss})
        if not (clipping and clipping.kl and metrics["train/approx_kl"] > clipping.kl):
            self.optimizer.minimize(loss, lr)
        return metrics

    def _assess(
        self, features: Tensor, mask: np.ndarray | None, action: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        out, actions = self.network.actor(features), self.spaces.actions
        if actions.continuous:
            return gaussian(out, self.network.log_std, self.tensor(action))
        legal = None if mask is None else self.tensor(mask)
        return categorical(out, legal, actions.counts, self.tensor(action))

    def _clipped_policy_loss(
        self, log_prob: Tensor, batch: PolicyBatch, clip: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        assert batch.old_log_prob is not None
        log_ratio, advantage = (
            log_prob - self.tensor(batch.old_log_prob),
            self.tensor(batch.advantage),
        )
        ratio = log_ratio.exp()
        # Moving the ratio beyond the clip range earns nothing, but moving it the wrong way costs.
        loss = -torch.min(advantage * ratio, advantage * ratio.clamp(1 - clip, 1 + clip)).mean()
        change = ratio.detach() - 1
        return loss, {
            "train/policy_gradient_loss": loss,
            "train/approx_kl": (change - log_ratio.detach()).mean(),
            "train/clip_fraction": (change.abs() > clip).float().mean(),
        }
