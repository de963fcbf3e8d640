"""What an algorithm declares in `build`: networks, their targets and their optimizers.

These objects only describe. The backend holds the weights, under the name of the algorithm's
attribute, so those names are keys in a checkpoint.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NoReturn

from rlrun.errors import ConfigError, suggest
from rlrun.nn.graph import WEIGHT_READERS, Operand, Tensor, active_graph, as_tensor, record

Activation = Literal["relu", "tanh", "elu", "gelu", "silu"]
Observation = Mapping[str, Tensor]

POLICY_NETWORK = "model"  # the attribute whose weights are saved as the policy
LAYER_NORM_EPS = 1e-5


@dataclass(frozen=True)
class Mlp:
    """A multilayer perceptron on an observation's features and `extra_inputs` more columns.

    With an `output_gain` its weights start orthogonal, and otherwise as torch.nn.Linear's do.
    """

    outputs: int
    hidden: tuple[int, ...]
    activation: Activation = "relu"
    layer_norm: bool = False
    extra_inputs: int = 0
    output_gain: float | None = None

    def __post_init__(self) -> None:
        if min(self.outputs, *self.hidden, self.extra_inputs + 1) < 1:
            raise ConfigError(f"Each layer needs a unit, and these have {self.sizes(0)[1:]}.")

    def sizes(self, features: int) -> list[int]:
        """The widths of its input and of each layer."""
        return [features + self.extra_inputs, *self.hidden, self.outputs]


@dataclass(frozen=True)
class Parameter:
    """A learned row of `size` numbers that depends on no input. All start at `initial`."""

    size: int = 1
    initial: float = 0.0


class _Declared:
    name = ""  # the learner sets it to the name of the algorithm's attribute

    def _known_name(self) -> str:
        if not self.name:
            raise ConfigError(
                f"This {type(self).__name__} would not be saved. Make it in `build`, and keep it "
                "in an attribute of its own."
            )
        return self.name


class Network(_Declared):
    """Named MLPs and parameters that are learned together. The MLPs share one encoder.

    Each part is a method: `network.q(obs, action)` gives shape (batch, outputs), and
    `network.log_std()` gives a parameter. A part that is None is left out.
    """

    def __init__(self, **parts: Mlp | Parameter | None) -> None:
        self.parts = {name: part for name, part in parts.items() if part is not None}
        for name, part in self.parts.items():
            if not isinstance(part, Mlp | Parameter):
                raise ConfigError(f"The part {name} must be self.mlp(...) or a Parameter.")
            if name in ("encoder", "parts", "source") or hasattr(Target, name):
                raise ConfigError(f"A network's part cannot be called {name}. Rename it.")

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        parts = vars(self).get("parts", {})  # there are none while `copy` rebuilds the object
        if name not in parts:
            raise AttributeError(f"this network has no part {name}. {suggest(name, parts)}")
        call = self._call_mlp if isinstance(parts[name], Mlp) else self._read_parameter
        return functools.partial(call, name, parts[name])

    def __call__(self, *_: object) -> NoReturn:
        first = next(iter(self.parts), "part")
        raise ConfigError(f"Call one of a network's parts, as in self.{self.name}.{first}(obs).")

    def _read_parameter(self, name: str, parameter: Parameter) -> Tensor:
        return record("parameter", [], None, parameter.size, (self._known_name(), name))

    def _call_mlp(self, name: str, mlp: Mlp, obs: Observation, *extra: Tensor) -> Tensor:
        active_graph()  # outside a traced method, that is the mistake to report
        if not isinstance(obs, Mapping):
            raise ConfigError(f"{name} takes a whole observation first, such as batch.obs.")
        rows = next(iter(obs.values())).rows
        shapes = [as_tensor(each).shape for each in extra]
        is_as_wide = sum(width for _, width in shapes) == mlp.extra_inputs
        if not is_as_wide or any(each.rows != rows for each in extra):
            raise ConfigError(
                f"{name} was built with extra_inputs={mlp.extra_inputs}, and has a batch of "
                f"{rows}. After the observation it got {' and '.join(map(str, shapes)) or 'none'}."
            )
        features = record("features", obs.values(), rows, 0, (self._known_name(), tuple(obs)))
        return record("mlp", [features, *extra], rows, mlp.outputs, (self.name, name))


class Target(Network):
    """A copy of the network `source`, which follows it only when it is told to."""

    def __init__(self, source: Network) -> None:
        super().__init__(**source.parts)
        self.source = source

    def polyak_update(self, tau: Operand) -> None:
        """Moves the fraction `tau` of the way to the source's weights."""
        names = self._known_name(), self.source.name
        record("polyak_update", [_one_number(tau, "tau")], None, 0, names)
        active_graph().versions[self.name] += 1


class Optimizer(_Declared):
    """Adam on one network. Gradients are scaled down to the global norm `max_grad_norm`."""

    def __init__(
        self, network: Network, max_grad_norm: float | None = None, eps: float = 1e-8
    ) -> None:
        if type(network) is not Network:
            raise ConfigError(f"An Optimizer trains a Network, and got a {type(network).__name__}.")
        self.network = network
        self.max_grad_norm = max_grad_norm
        self.eps = eps

    def minimize(self, loss: Tensor, lr: Operand, only_if: Operand = 1.0) -> None:
        """Takes one step down the gradient of `loss`, unless `only_if` is 0.

        Later calls of the network see its new weights.
        """
        graph, network = active_graph(), self.network.name
        loss = _one_number(loss, "The loss")
        path = graph.gradient_path(loss, network)
        if not path:
            raise ConfigError(
                f"The loss does not depend on self.{network}, so nothing would learn."
            )
        for node in path:
            if node.op in WEIGHT_READERS and node.weights_version != graph.versions[node.detail[0]]:
                raise ConfigError(
                    f"self.{node.detail[0]} has been changed since the loss used it. Call it "
                    "again after that change, or wrap its result in ops.stop_gradient."
                )
        inputs = loss, _one_number(lr, "lr"), _one_number(only_if, "only_if")
        record("minimize", inputs, None, 0, (network, self._known_name()))
        graph.versions[network] += 1


def _one_number(value: Operand, what: str) -> Tensor:
    tensor = as_tensor(value)
    if tensor.rows or tensor.width != 1:
        raise ConfigError(f"{what} must be one number, and has shape {tensor.shape}. Use ops.mean.")
    return tensor
