"""The base of a learner that is written in torch itself: seeding, devices and state."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from inspect import get_annotations
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.backends.torch.adam import Adam
from rlrun.backends.torch.machine import keep_freed_memory
from rlrun.backends.torch.networks import Encoder, Mlp
from rlrun.core.seeding import derive_seed
from rlrun.core.state import State
from rlrun.spaces.observations import Obs
from rlrun.spaces.spaces import Spaces
from rlrun.usercode.sandbox import Sandbox
from rlrun.usercode.targets import is_ours

_USUAL_HIDDEN, _USUAL_ACTIVATION = [64, 64], "relu"  # for an algorithm that has no such keys


class TorchLearner(ABC):
    """The maths of an algorithm, written directly in torch.

    `self.network` is what acts, and is saved as the policy. Any other attribute that is a module
    or an `Adam` is saved for resuming.
    """

    network: nn.Module
    _is_training = False

    def __init__(self, algo: Any, spaces: Spaces, seed: int, device: str) -> None:
        self.algo, self.spaces, self.device = algo, spaces, torch.device(device)
        self._seed, self._passes = seed, 0
        keep_freed_memory()
        with self._seeded(derive_seed(seed, "weights")):
            self.build()
        self._set_training(False)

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
        # An algorithm may have a `layer_norm` key of its own, which its learner applies itself.
        declarers = [c for c in type(self.algo).__mro__ if "layer_norm" in get_annotations(c)]
        layer_norm = bool(declarers) and is_ours(declarers[0]) and self.algo.layer_norm
        return Mlp([inputs, *hidden, outputs], activation, layer_norm).to(self.device)

    def tensor(self, array: np.ndarray) -> Tensor:
        """An array, on the learner's device."""
        return torch.from_numpy(array).to(self.device)

    def tensors(self, obs: Obs) -> dict[str, Tensor]:
        """Each part of a batch of observations, on the learner's device."""
        return {name: self.tensor(part) for name, part in obs.items()}

    def updating(self) -> AbstractContextManager[None]:
        """Wraps a whole update."""
        return self._training()

    def weights(self) -> State:
        return _arrays(self.network)

    def load_weights(self, weights: State) -> None:
        _load(self.network, weights)

    def state_dict(self) -> State:
        """What resuming needs besides `self.network`."""
        state: State = {"passes": self._passes} if self._passes else {}
        for name, part in self._learning_parts().items():
            state[name] = part.state_dict() if isinstance(part, Adam) else _arrays(part)
        return state

    def load_state_dict(self, state: State) -> None:
        """The inverse of `state_dict`."""
        self._passes = state.get("passes", 0)
        for name, part in self._learning_parts().items():
            if isinstance(part, Adam):
                part.load_state_dict(state[name])
            else:
                _load(part, state[name])

    def _learning_parts(self) -> dict[str, nn.Module | Adam]:
        parts = {n: part for n, part in vars(self).items() if isinstance(part, nn.Module | Adam)}
        return {name: part for name, part in parts.items() if name != "network"}

    def _set_training(self, mode: bool) -> None:
        self._is_training = mode
        for name, part in (self._learning_parts() | {"network": self.network}).items():
            if isinstance(part, nn.Module):
                part.train(mode and "target" not in name)

    @contextmanager
    def _training(self) -> Iterator[None]:
        """The user's modules may hold dropout or batch norm, which need training mode, and
        torch's global generator seeded from the run's."""
        self._passes += 1
        was_training = self._is_training
        self._set_training(True)
        try:
            with self._seeded(derive_seed(self._seed, "dropout", self._passes)):
                yield
        finally:
            self._set_training(was_training)

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        with Sandbox(seed, essential=True), ExitStack() as stack:
            if self.device.type == "cuda":
                stack.enter_context(torch.random.fork_rng(devices=[self.device]))
                with torch.cuda.device(self.device):
                    torch.cuda.manual_seed(seed)
            yield


def _arrays(module: nn.Module) -> State:
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def _load(module: nn.Module, arrays: State) -> None:
    module.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})
