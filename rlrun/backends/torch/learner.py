"""The base of a learner that is written in torch itself: seeding, devices and state."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.backends.torch.adam import Adam
from rlrun.backends.torch.modules import ModuleLearner
from rlrun.backends.torch.networks import Encoder, Mlp
from rlrun.spaces.observations import Obs
from rlrun.spaces.spaces import Spaces

_USUAL_HIDDEN, _USUAL_ACTIVATION = [64, 64], "relu"  # for an algorithm that has no such keys


class TorchLearner(ModuleLearner):
    """The maths of an algorithm, written directly in torch, with a `build` and an `act`.

    `self.network` is what acts, and is saved as the policy. Any other attribute that is a module
    or an `Adam` is saved for resuming.
    """

    has_users_code = True

    def __init__(self, algo: Any, spaces: Spaces, seed: int, device: str) -> None:
        self.algo, self.spaces = algo, spaces
        with self._building(seed, device):
            self.build()

    @abstractmethod
    def build(self) -> None:
        """Makes the networks, on `self.device`, and their optimisers."""

    def encoder(self) -> Encoder:
        """A new module that turns `tensors(obs)` into features of shape (N, encoder.width)."""
        network = getattr(self.algo, "network", None)
        return Encoder(self.spaces.observations, network).to(self.device)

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
        return self._training()

    def _parts(self) -> dict[str, nn.Module | Adam]:
        return {n: part for n, part in vars(self).items() if isinstance(part, nn.Module | Adam)}
