"""What every learner on torch does with its modules: seeding, training mode, and saving."""

import io
import pickle
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import numpy as np
import torch
from torch import nn

from rlrun.backends.torch.adam import Adam
from rlrun.core.seeding import derive_seed
from rlrun.core.state import State
from rlrun.policy import Learner
from rlrun.usercode.sandbox import Sandbox


class ModuleLearner(Learner):
    """Holds torch modules and their optimizers. `network` acts, and is saved as the policy."""

    network: nn.Module

    @abstractmethod
    def _parts(self) -> dict[str, nn.Module | Adam]:
        """All modules and optimizers, by their names in a checkpoint."""

    def weights(self) -> State:
        return _arrays(self.network)

    def load_weights(self, weights: State) -> None:
        _load(self.network, weights)

    @contextmanager
    def _building(self, seed: int, device: str) -> Iterator[None]:
        self._seed, self.device = seed, torch.device(device)
        self._passes = 0  # through the user's modules in training mode
        keep_freed_memory()
        with self._seeded(derive_seed(self._seed, "weights")):
            yield
        self._set_training(False)

    def seeding_dropout(self) -> AbstractContextManager[None]:
        """Seeds torch's global generator from the run's, for one pass of the user's modules."""
        self._passes += 1
        return self._seeded(derive_seed(self._seed, "dropout", self._passes))

    @contextmanager
    def _training(self) -> Iterator[None]:
        with self._in_training_mode(), self.seeding_dropout():
            yield

    @contextmanager
    def _in_training_mode(self) -> Iterator[None]:
        """The user's modules may hold dropout or batch norm."""
        was_training = self._is_training
        self._set_training(True)
        try:
            yield
        finally:
            self._set_training(was_training)

    def state_dict(self) -> State:
        """All but `network`. The fast backend's state is the same, less passes."""
        state: State = {"passes": self._passes} if self._passes else {}
        for name, part in self._parts().items():
            if part is not self.network:
                state[name] = part.state_dict() if isinstance(part, Adam) else _arrays(part)
        return state

    def load_state_dict(self, state: State) -> None:
        """The inverse of `state_dict`."""
        self._passes = state.get("passes", 0)
        for name, part in self._parts().items():
            if isinstance(part, Adam):
                part.load_state_dict(state[name])
            elif part is not self.network:
                _load(part, state[name])

    def _set_training(self, mode: bool) -> None:
        self._is_training = mode
        for name, part in self._parts().items():
            if isinstance(part, nn.Module):
                part.train(mode and "target" not in name)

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


def keep_freed_memory() -> None:
    """glibc hands a wide layer's activations back to the system after each update, and faults
    them in again for the next. Once it has seen a block this large freed, it keeps them."""
    torch.empty(30_000_000, dtype=torch.uint8)


def read_torch_weights(content: bytes) -> dict[str, np.ndarray]:
    """The arrays of a saved state dict. Raises ValueError if it holds anything else."""
    try:
        state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        return {name: tensor.float().numpy() for name, tensor in state.items()}
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError):
        raise ValueError("its weights are damaged, or hold more than tensors") from None
