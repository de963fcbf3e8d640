"""The base of a learner that is written in torch itself: seeding, devices and state."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.backends.torch.adam import Adam
from rlrun.backends.torch.modules import Modules, arrays_of, load_arrays
from rlrun.backends.torch.networks import Encoder, Mlp
from rlrun.core.state import State
from rlrun.policy import Learner
from rlrun.spaces.observations import Obs
from rlrun.spaces.spaces import Spaces

_USUAL_HIDDEN, _USUAL_ACTIVATION = [64, 64], "relu"  # for an algorithm that has no such keys


class TorchLearner(Learner):
    """The maths of an algorithm, written directly in torch.

    `self.network` is what acts, and is saved as the policy. Any other attribute that is a module
    or an `Adam` is saved for resuming.
    """

    network: nn.Module
    has_users_code = True

    def __init__(self, algo: Any, spaces: Spaces, seed: int, device: str) -> None:
        self.algo, self.spaces, self.device = algo, spaces, torch.device(device)
        self._modules = Modules(self._parts, "network", seed, self.device)
        with self._modules.building():
            self.build()

    @abstractmethod
    def build(self) -> None:
        """Makes the networks, on `self.device`, and their optimisers."""

    @abstractmethod
    def act(self, obs: Obs, mask: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        """Actions of shape (N, size) for N observations. No `noise` means the greedy action."""

    def encoder(self) -> Encoder:
        """A new module that turns `tensors(obs)` into features of shape (N, encoder.width)."""
        return Encoder(self.spaces.observations, getattr(self.algo, "network", None)).to(
            self.device
        )

    def mlp(self, inputs: int, outputs: int) -> Mlp:
        """A new MLP with the algorithm's `hidden`, `activation` and `layer_norm`."""
        hidden = getattr(self.algo, "hidden", _USUAL_HIDDEN)
        activation = getattr(self.algo, "activation", _USUAL_ACTIVATION)
        layer_norm = getattr(self.algo, "layer_norm", False)
        return Mlp([inputs, *hidden, outputs], activation, layer_norm).to(self.device)

    def tensor(self, array: np.ndarray) -> Tensor:
        """An array, on the learner's device."""
        return torch.from_numpy(array).to(self.device)

    def tensors(self, obs: Obs) -> dict[str, Tensor]:
        """Each part of a batch of observations, on the learner's device."""
        return {name: self.tensor(part) for name, part in obs.items()}

    def updating(self) -> AbstractContextManager[None]:
        return self._modules.training()

    def weights(self) -> State:
        return arrays_of(self.network)

    def load_weights(self, weights: State) -> None:
        load_arrays(self.network, weights)

    def state_dict(self) -> State:
        """What resuming needs besides `self.network`."""
        return self._modules.state_dict()

    def load_state_dict(self, state: State) -> None:
        """The inverse of `state_dict`."""
        self._modules.load_state_dict(state)

    def _parts(self) -> dict[str, nn.Module | Adam]:
        return {n: part for n, part in vars(self).items() if isinstance(part, nn.Module | Adam)}
