"""What every learner on torch does with its modules: seeding, training mode, and saving."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn

from rlrun.backends.torch.adam import Adam
from rlrun.core.seeding import derive_seed
from rlrun.core.state import State
from rlrun.usercode.sandbox import Sandbox


class Modules:
    """`parts` gives a learner's modules and optimizers by name. The one named `acting` acts."""

    def __init__(
        self,
        parts: Callable[[], dict[str, nn.Module | Adam]],
        acting: str,
        seed: int,
        device: torch.device,
    ) -> None:
        self._parts, self._acting, self._seed, self._device = parts, acting, seed, device
        self._passes, self._is_training = 0, False
        keep_freed_memory()

    @contextmanager
    def building(self) -> Iterator[None]:
        with self._seeded(derive_seed(self._seed, "weights")):
            yield
        self._set_training(False)

    @contextmanager
    def training(self) -> Iterator[None]:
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

    def state_dict(self) -> State:
        """Of all but the part that acts. Without passes, it is the fast backend's state too."""
        state: State = {"passes": self._passes} if self._passes else {}
        for name, part in self._parts().items():
            if name != self._acting:
                state[name] = part.state_dict() if isinstance(part, Adam) else arrays_of(part)
        return state

    def load_state_dict(self, state: State) -> None:
        self._passes = state.get("passes", 0)
        for name, part in self._parts().items():
            if isinstance(part, Adam):
                part.load_state_dict(state[name])
            elif name != self._acting:
                load_arrays(part, state[name])

    def _set_training(self, mode: bool) -> None:
        self._is_training = mode
        for name, part in self._parts().items():
            if isinstance(part, nn.Module):
                part.train(mode and "target" not in name)

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        with Sandbox(seed, essential=True), ExitStack() as stack:
            if self._device.type == "cuda":
                stack.enter_context(torch.random.fork_rng(devices=[self._device]))
                with torch.cuda.device(self._device):
                    torch.cuda.manual_seed(seed)
            yield


def arrays_of(module: nn.Module) -> State:
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_arrays(module: nn.Module, arrays: State) -> None:
    module.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})


def keep_freed_memory() -> None:
    """glibc hands a wide layer's activations back to the system after each update, and faults
    them in again for the next. Once it has seen a block this large freed, it keeps them."""
    torch.empty(30_000_000, dtype=torch.uint8)
