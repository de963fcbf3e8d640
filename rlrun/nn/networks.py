"""What an algorithm declares in `build`: networks, their targets and their optimizers.

These objects only describe. The backend holds the weights, under the name of the algorithm's
attribute, so those names are keys in a checkpoint.
"""

import functools
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NoReturn

from rlrun.errors import ConfigError, suggest
from rlrun.nn import ops
from rlrun.nn.graph import WEIGHT_READERS, Operand, Tensor, active_graph, as_tensor, record
from rlrun.nn.sets import SetEncoder
from rlrun.spaces.observations import Observations
from rlrun.spaces.sets import picked_set

Activation = Literal["relu", "tanh", "elu", "gelu", "silu"]
Observation = Mapping[str, Tensor]

POLICY_NETWORK = "model"  # the attribute whose weights are saved as the policy
LAYER_NORM_EPS = 1e-5
CELL_BLOCKS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")  # each under `cells.<part>.`

# The blocks of a batch renormalisation, each under `<part>.<layer>.renorm.`, and how they start.
RENORM_BLOCKS = {"weight": 1.0, "bias": 0.0, "mean": 0.0, "variance": 1.0, "steps": 0.0}
RENORM_EPS, RENORM_MOST_SCALE, RENORM_MOST_SHIFT = 1e-3, 3.0, 5.0

# A network with memory finds these in its observation too, whose rows are then sequences: the
# first step of each, then the second, and so on.
_MEMORY = "memory."  # and a part's name: its state before each sequence
RESETS = "memory resets"  # 1 where an episode ends with this row, so that the next starts at 0
PICKED = "memory picked"  # the rows to give a result for, if not all


def state_key(part: str) -> str:
    """The key of a part's state in an observation."""
    return _MEMORY + part


@dataclass(frozen=True)
class Cell:
    """A recurrent layer. Its state is the hidden one, followed by an LSTM's cell state."""

    kind: Literal["lstm", "gru"]
    size: int

    @property
    def state_size(self) -> int:
        return self.size * (2 if self.kind == "lstm" else 1)

    @property
    def gates(self) -> int:
        """How many sums it computes at each step."""
        return self.size * (4 if self.kind == "lstm" else 3)


@dataclass(frozen=True)
class BatchRenorm:
    """Batch renormalisation (Ioffe, 2017). For `warmup` batches it is plain batch normalisation."""

    momentum: float
    warmup: int


@dataclass(frozen=True)
class Mlp:
    """A multilayer perceptron on an observation's features and `extra_inputs` more columns.

    With an `output_gain` its weights start orthogonal, and otherwise as torch.nn.Linear's do.
    With a `cell`, the features pass through that first. A `renorm` comes before every layer.
    With `inputs`, it takes a tensor of that width in place of an observation.
    """

    outputs: int
    hidden: tuple[int, ...]
    activation: Activation = "relu"
    layer_norm: bool = False
    extra_inputs: int = 0
    output_gain: float | None = None
    cell: Cell | None = None
    renorm: BatchRenorm | None = None
    critic_inputs: int = 0  # the width of the entries that only critics see, if it is one
    inputs: int | None = None
    scores_choices: bool = False  # whether its first outputs are one for each choice of the action

    def __post_init__(self) -> None:
        if min(self.outputs, *self.hidden, self.extra_inputs + 1) < 1:
            raise ConfigError(f"Each layer needs a unit, and these have {self.sizes(0)[1:]}.")

    def sizes(self, features: int) -> list[int]:
        """The widths of its input and of each layer."""
        first = self.inputs or (self.cell.size if self.cell else features)
        return [first + self.critic_inputs + self.extra_inputs, *self.hidden, self.outputs]


@dataclass(frozen=True)
class Parameter:
    """A learned row of `size` numbers that depends on no input. They start at `initial`."""

    size: int = 1
    initial: float | tuple[float, ...] = 0.0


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

    layout: Observations  # the learner sets it
    _sets: SetEncoder | None = None  # None if there are no sets, or the user's network reads them

    def __init__(self, **parts: Mlp | Parameter | None) -> None:
        self.parts = {name: part for name, part in parts.items() if part is not None}
        self._of_sets: dict[str, Mlp] = {}
        for name, part in self.parts.items():
            if not isinstance(part, Mlp | Parameter):
                raise ConfigError(f"The part {name} must be self.mlp(...) or a Parameter.")
            if name in ("encoder", "layout", "parts", "source") or hasattr(Target, name):
                raise ConfigError(f"A network's part cannot be called {name}. Rename it.")

    def _fit(self, layout: Observations, sets: SetEncoder | None) -> None:
        """Adds the parts that reading sets and picking from one take."""
        self.layout = layout
        mlps = {n: p for n, p in self.parts.items() if isinstance(p, Mlp) and not p.inputs}
        self._sets = sets = sets if mlps else None
        for name, (first, *hidden, last) in sets.sizes().items() if sets else ():
            self._of_sets[name] = Mlp(last, tuple(hidden), inputs=first)
        picked = picked_set(layout)
        for name, mlp in mlps.items():
            if picked and mlp.scores_choices:
                # A score for empty slots, the outputs after the slots, and a query for the items.
                outputs = 1 + mlp.outputs - picked.entry.capacity + (sets.width if sets else 0)
                self.parts[name] = replace(mlp, outputs=outputs)
                if sets:
                    self._of_sets[f"{name}_scorer"] = Mlp(
                        1, (sets.width,), inputs=sets.width, output_gain=mlp.output_gain
                    )

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        parts = vars(self).get("parts", {})  # there are none while `copy` rebuilds the object
        if name not in parts:
            raise AttributeError(f"this network has no part {name}. {suggest(name, parts)}")
        if isinstance(parts[name], Mlp) and parts[name].inputs:
            return functools.partial(self._call_on_rows, name)
        call = self._call_mlp if isinstance(parts[name], Mlp) else self._read_parameter
        return functools.partial(call, name, parts[name])

    def __call__(self, *_: object) -> NoReturn:
        first = next(iter(self.parts), "part")
        raise ConfigError(f"Call one of a network's parts, as in self.{self.name}.{first}(obs).")

    def _read_parameter(self, name: str, parameter: Parameter) -> Tensor:
        return record("parameter", [], None, parameter.size, (self._known_name(), name))

    def _call_mlp(
        self, name: str, mlp: Mlp, obs: Observation, *extra: Tensor, training: bool = False
    ) -> Tensor:
        """With `training`, a `renorm` uses the batch's statistics, and moves its running ones."""
        active_graph()  # outside a traced method, that is the mistake to report
        if not isinstance(obs, Mapping):
            raise ConfigError(f"{name} takes a whole observation first, such as batch.obs.")
        features = self._recall(name, obs) if mlp.cell else self._features(obs)
        rows = features.rows
        shapes = [as_tensor(each).shape for each in extra]
        is_as_wide = sum(width for _, width in shapes) == mlp.extra_inputs
        if not is_as_wide or any(each.rows != rows for each in extra):
            raise ConfigError(
                f"{name} was built with extra_inputs={mlp.extra_inputs}, and has a batch of "
                f"{rows}. After the observation it got {' and '.join(map(str, shapes)) or 'none'}."
            )
        detail = self.name, name, bool(training and mlp.renorm)
        if mlp.critic_inputs:
            extra = _columns_of(obs["vector"], self.layout.spans(critic_only=True)), *extra
        out = record("mlp", [features, *extra], rows, mlp.outputs, detail)
        is_pointer = mlp.scores_choices and picked_set(self.layout)
        return self._with_item_scores(name, out, obs) if is_pointer else out

    def _call_on_rows(self, name: str, x: Tensor) -> Tensor:
        mlp = all_parts(self)[name]
        assert isinstance(mlp, Mlp)
        if not isinstance(x, Tensor) or x.width != mlp.inputs or not x.rows:
            raise ConfigError(f"{name} takes a batch or items, with {mlp.inputs} columns.")
        return record("mlp", [x], x.rows, mlp.outputs, (self._known_name(), name, False))

    def _with_item_scores(self, name: str, out: Tensor, obs: Observation) -> Tensor:
        """A score for each slot of the picked set, and then the part's other outputs."""
        seen, sets, picked = self._seen(obs), self._sets, picked_set(self.layout.acting)
        assert picked
        n_others = out.width - (sets.width if sets else 0)
        if sets:
            query = ops.columns(out, n_others, out.width)
            scores = sets.scores(seen["vector"], query, f"{name}_scorer", self._call_on_rows)
        else:
            scores = _split_of(self._encoded(seen), picked.entry.capacity)[1]
        present = ops.columns(seen["vector"], picked.flags.start, picked.flags.stop)
        scores = ops.where(present, scores, ops.columns(out, 0, 1))
        return ops.concat(scores, ops.columns(out, 1, n_others)) if n_others > 1 else scores

    def _features(self, obs: Observation) -> Tensor:
        seen = self._seen(obs)
        if sets := self._sets:
            context = self._encoded(seen | {"vector": sets.context(seen["vector"])})
            return ops.concat(context, sets.summary(seen["vector"], self._call_on_rows))
        if picked := picked_set(self.layout):
            return _split_of(self._encoded(seen), picked.entry.capacity)[0]
        return self._encoded(seen)

    def _encoded(self, seen: Observation) -> Tensor:
        rows = next(iter(seen.values())).rows
        return record("features", seen.values(), rows, 0, (self._known_name(), tuple(seen)))

    def _seen(self, obs: Observation) -> dict[str, Tensor]:
        """The parts of the observation that a policy acts on."""
        seen = {
            key: part for key, part in obs.items() if not key.startswith((_MEMORY, RESETS, PICKED))
        }
        layout = self.layout
        if (
            layout.acting is not layout
            and "vector" in seen
            and seen["vector"].width == layout.width
        ):
            if spans := layout.spans(critic_only=False):
                seen["vector"] = _columns_of(seen["vector"], spans)
            else:
                del seen["vector"]
        return seen

    def _recall(self, name: str, obs: Observation) -> Tensor:
        """The op `recurrent` takes the features, the first states, and any resets and picks."""
        if state_key(name) not in obs:
            raise ConfigError(
                f"{name} has memory, so it needs sequences. Take them from self.batch(rollout) or "
                "self.minibatches(rollout, batch_size)."
            )
        features = self._features(obs)
        inputs = [features, *(obs[key] for key in (state_key(name), RESETS, PICKED) if key in obs)]
        return record("recurrent", inputs, obs.get(PICKED, features).rows, 0, (self.name, name))


def _columns_of(vector: Tensor, spans: list[tuple[int, int]]) -> Tensor:
    return ops.concat(*(ops.columns(vector, *span) for span in spans))


def _split_of(encoded: Tensor, slots: int) -> tuple[Tensor, Tensor]:
    """The features of the user's network, and the scores of the picked items that precede them."""
    return (
        record("columns", [encoded], encoded.rows, 0, (slots, sys.maxsize)),
        record("columns", [encoded], encoded.rows, slots, (0, slots)),
    )


def all_parts(network: Network) -> dict[str, Mlp | Parameter]:
    """Those that were declared, and those that read sets for them."""
    return network.parts | network._of_sets


def summary_width(network: Network) -> int:
    """How many features the sets add to those of the backend's encoder."""
    return network._sets.width * len(network._sets.sets) if network._sets else 0


def uses_batch_statistics(node: Tensor) -> bool:
    return node.op == "mlp" and node.detail[2]


def cells_of(network: Network) -> dict[str, Cell]:
    """The cell of each part that has one."""
    return {
        n: part.cell for n, part in network.parts.items() if isinstance(part, Mlp) and part.cell
    }


def state_after(network: Network, part: str, obs: Observation) -> Tensor:
    """The state of a part's cell after each row of `obs`, before any reset."""
    recalled = network._recall(part, obs)
    return record("memory", [recalled], recalled.inputs[0].rows, cells_of(network)[part].state_size)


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
        self,
        network: Network,
        max_grad_norm: float | None = None,
        eps: float = 1e-8,
        beta1: float = 0.9,
    ) -> None:
        if type(network) is not Network:
            raise ConfigError(f"An Optimizer trains a Network, and got a {type(network).__name__}.")
        self.network = network
        self.max_grad_norm = max_grad_norm
        self.eps = eps
        self.beta1 = beta1

    def minimize(self, loss: Tensor, lr: Operand, only_if: Operand = 1.0) -> None:
        """Takes one step down the gradient of `loss`, unless `only_if` is 0.

        Later calls of the network see its new weights.
        """
        graph, network = active_graph(), self.network.name
        loss, lr = graph.adjust_step(self.network, _one_number(loss, "The loss"), lr)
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
