"""The DQN loss: Huber(Q(s, a) - y), with y = r + discount * Q_target(s', a')."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlrun.algos.dqn import DQN
from rlrun.backends.torch.adam import Adam
from rlrun.backends.torch.learner import TorchLearner
from rlrun.backends.torch.networks import Encoder, Mlp, blend
from rlrun.envs.observations import Obs
from rlrun.experience.buffer import Transitions


class QNetwork(nn.Module):
    """With `dueling`, the last output is the state's value and the others are advantages."""

    def __init__(self, encoder: Encoder, q: Mlp, dueling: bool) -> None:
        super().__init__()
        self.encoder, self.q, self._dueling = encoder, q, dueling

    def forward(self, obs: dict[str, Tensor]) -> Tensor:
        out = self.q(self.encoder(obs))
        if not self._dueling:
            return out
        advantage, value = out[:, :-1], out[:, -1:]
        return value + advantage - advantage.mean(dim=1, keepdim=True)


class DQNLearner(TorchLearner):
    algo: DQN

    def build(self) -> None:
        encoder = self.encoder()
        outputs = self.spaces.actions.counts[0] + self.algo.dueling
        self.network = QNetwork(encoder, self.mlp(encoder.width, outputs), self.algo.dueling)
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        self.optimizer = Adam(self.network, max_norm=self.algo.max_grad_norm)

    @torch.inference_mode()
    def act(self, obs: Obs, mask: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        return self.spaces.actions.best(self.network(self.tensors(obs)).cpu().numpy(), mask)

    def fit(self, batch: Transitions, lr: float) -> float:
        with torch.no_grad():
            next_obs = self.tensors(batch.next_obs)
            next_q = self.target(next_obs)
            # Double DQN picks a' with one network and values it with the other, so that the
            # noise in a value does not also get it picked.
            ranking = self.network(next_obs) if self.algo.double else next_q
            if batch.next_mask is not None:
                ranking = ranking.masked_fill(~self.tensor(batch.next_mask), -torch.inf)
            next_value = next_q.gather(1, ranking.argmax(dim=1, keepdim=True)).squeeze(1)
            target = self.tensor(batch.reward).addcmul(self.tensor(batch.discount), next_value)
        with self.training():
            q = self.network(self.tensors(batch.obs)).gather(1, self.tensor(batch.action))
        loss = functional.smooth_l1_loss(q.squeeze(1), target)
        self.optimizer.minimize(loss, lr)
        return loss.item()

    def sync_target(self, tau: float) -> None:
        blend(self.target, self.network, tau)
