"""What all torch learners share: seeding, devices and state."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.backends.torch.adam import Adam
from rlrun.backends.torch.machine import keep_freed_memory
from rlrun.backends.torch.networks import Encoder, Mlp
from rlrun.envs.observations import Obs
from rlrun.envs.spaces import Spaces
from rlrun.isolation.sandbox import Sandbox
from rlrun.seeding import derive_seed
from rlrun.state import State
from rlrun.targets import is_ours

_USUAL_HIDDEN, _USUAL_ACTIVATION = [64, 64], "relu"  # for an algorithm that has no such keys


class TorchLearner(ABC):
    """`self.network` is what acts. It is saved with the policy; any other attribute that is a
    module or an `Adam` is saved for resuming."""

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
    def act(self, obs: Obs, mask: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray: ...

    def encoder(self) -> Encoder:
        return Encoder(self.spaces.observations, getattr(self.algo, "network", None)).to(
            self.device
        )

    def mlp(self, inputs: int, outputs: int) -> Mlp:
        hidden = getattr(self.algo, "hidden", _USUAL_HIDDEN)
        activation = getattr(self.algo, "activation", _USUAL_ACTIVATION)
        return Mlp([inputs, *hidden, outputs], activation).to(self.device)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def tensors(self, obs: Obs) -> dict[str, Tensor]:
        return {name: self.tensor(part) for name, part in obs.items()}

    def training(self) -> AbstractContextManager[None]:
        """Wraps a forward pass that will be learned from.

        The user's modules may hold dropout or batch norm, which need training mode, and torch's
        global generator seeded from the run's."""
        has_users_modules = getattr(self.algo, "network", None) or not is_ours(type(self).build)
        return self._training() if has_users_modules else nullcontext()

    def updating(self) -> AbstractContextManager[None]:
        """Wraps a whole update. rlrun's own learners mark their passes with `training` instead."""
        marks_its_passes = is_ours(getattr(type(self), "fit", None))
        return nullcontext() if marks_its_passes else self._training()

    def weights(self) -> State:
        return _arrays(self.network)

    def load_weights(self, weights: State) -> None:
        _load(self.network, weights)

    def state_dict(self) -> State:
        state: State = {"passes": self._passes} if self._passes else {}
        for name, part in self._learning_parts().items():
            state[name] = part.state_dict() if isinstance(part, Adam) else _arrays(part)
        return state

    def load_state_dict(self, state: State) -> None:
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
        for name, part in vars(self).items():
            if isinstance(part, nn.Module):
                part.train(mode and "target" not in name)

    @contextmanager
    def _training(self) -> Iterator[None]:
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


def floats(terms: dict[str, Tensor]) -> dict[str, float]:
    """Fetches scalars together, so that a GPU is waited for once."""
    return dict(zip(terms, torch.stack(list(terms.values())).tolist(), strict=True))


def _arrays(module: nn.Module) -> State:
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def _load(module: nn.Module, arrays: State) -> None:
    module.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})
