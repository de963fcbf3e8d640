"""An encoder turns observations into features, and MLPs turn features into outputs."""

import itertools
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlrun.backends.torch.named_parts import parts_by_name, shapes_by_name
from rlrun.backends.torch.recurrent import make_cell
from rlrun.backends.torch.renorm import Renorm
from rlrun.errors import ConfigError
from rlrun.nn import networks as declared
from rlrun.nn.cnn import cnn_layers
from rlrun.spaces.observations import Observations
from rlrun.spaces.sets import picked_set
from rlrun.usercode.sandbox import Sandbox
from rlrun.usercode.targets import Spec, build

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "tanh": torch.tanh_,
    "elu": functional.elu,
    "gelu": functional.gelu,
    "silu": functional.silu,
}


class Mlp(nn.ModuleList):
    """Linear layers of the widths in `sizes`, which begins with that of the input."""

    def __init__(self, sizes: list[int], activation: str, layer_norm: bool = False) -> None:
        layers = [nn.Linear(inputs, outputs) for inputs, outputs in itertools.pairwise(sizes)]
        super().__init__(layers)
        for layer in layers[:-1] if layer_norm else ():
            layer.norm = nn.LayerNorm(layer.out_features, declared.LAYER_NORM_EPS)
        # Looking a parameter up in its module takes as long as a small product.
        self._hidden = [
            (each.weight, each.bias, getattr(each, "norm", None)) for each in layers[:-1]
        ]
        self._output = layers[-1].weight, layers[-1].bias
        self._activation = _ACTIVATIONS[activation]

    def forward(self, x: Tensor) -> Tensor:
        for weight, bias, norm in self._hidden:
            x = functional.linear(x, weight, bias)
            x = self._activation(x if norm is None else norm(x))
        return functional.linear(x, *self._output)


class RenormalizedMlp(Mlp):
    """An MLP with a batch renormalisation before each layer."""

    def __init__(self, renorm: declared.BatchRenorm, sizes: list[int], *layers: Any) -> None:
        super().__init__(sizes, *layers)
        for layer, inputs in zip(self, sizes, strict=False):
            layer.renorm = Renorm(inputs, renorm)

    def forward(self, x: Tensor, training: bool = False) -> Tensor:
        *hidden, last = list[Any](self)
        for layer in hidden:
            x = layer(layer.renorm(x, training))
            x = self._activation(layer.norm(x) if hasattr(layer, "norm") else x)
        return last(last.renorm(x, training))


class Encoder(nn.Module):
    """The vector as it is, beside a CNN's features for each image; or the user's own network.
    If that scores picked items, the scores come first, and are not counted in `width`."""

    def __init__(self, observations: Observations, custom: Spec | None) -> None:
        super().__init__()
        shapes = observations.shapes
        self._brightest = {name: entry.brightest for name, entry in observations.images.items()}
        self._observations, picked = observations, picked_set(observations)
        self._n_scores = picked.entry.capacity if picked else 0
        example = {name: torch.zeros(2, *shape) for name, shape in shapes.items()}
        shapes = shapes_by_name(observations, example) if custom else shapes
        try:
            self.custom = build(custom, shapes) if custom else None
        except KeyError as error:
            raise _missing_part(error, shapes) from None
        self.cnns = nn.ModuleDict(
            {} if custom else {n: _cnn(observations, n) for n in self._brightest}
        )
        self.is_identity = not (custom or self._brightest)
        if custom and not isinstance(self.custom, nn.Module):
            raise ConfigError("algo.network must name a torch.nn.Module.")
        try:
            with torch.no_grad():
                features = self.eval()(example)
        except KeyError as error:
            raise _missing_part(error, shapes) from None
        if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
            raise ConfigError("algo.network must return one tensor of shape (batch, features).")
        self.width = features.shape[1] - self._n_scores

    def forward(self, obs: dict[str, Tensor]) -> Tensor:
        if self.is_identity:
            return obs["vector"]
        if self.custom is not None:
            scaled = obs | {n: obs[n] / top for n, top in self._brightest.items()}
            result = self.custom(parts_by_name(self._observations, scaled))
            return _scores_and_features(result, self._n_scores) if self._n_scores else result
        parts = [obs["vector"]] if "vector" in obs else []
        for name, cnn in self.cnns.items():
            # Every layer keeps this layout, which spares the convolutions reordering their inputs.
            image = obs[name].to(torch.float32, memory_format=torch.channels_last, copy=True)
            parts.append(cnn(image.div_(self._brightest[name])))
        return torch.cat(parts, dim=1)


def _scores_and_features(result: Any, slots: int) -> Tensor:
    is_pair = isinstance(result, tuple) and [getattr(each, "ndim", 0) for each in result] == [2, 2]
    if not is_pair or result[1].shape[1] != slots:
        raise ConfigError(
            "With env.picks, algo.network must return two tensors: the features, of shape (batch, "
            f"features), and a score for each item, of shape (batch, {slots})."
        )
    return torch.cat(result[::-1], dim=1)


class NetworkModule(nn.Module):
    """A declared network's parts as attributes, beside the `encoder` that its MLPs share."""

    encoder: Encoder

    def __init__(
        self, network: declared.Network, observations: Observations, custom: Spec | None
    ) -> None:
        super().__init__()
        gains = {}
        if any(isinstance(part, declared.Mlp) for part in network.parts.values()):
            self.encoder = Encoder(observations, custom)
            width = self.encoder.width + declared.summary_width(network)
        for name, part in declared.all_parts(network).items():
            if isinstance(part, declared.Parameter):
                setattr(
                    self, name, nn.Parameter(torch.zeros(part.size) + torch.tensor(part.initial))
                )
                continue
            sizes = part.sizes(width)
            kind = partial(RenormalizedMlp, part.renorm) if part.renorm else Mlp
            mlp = kind(sizes, part.activation, part.layer_norm)
            setattr(self, name, mlp)
            if part.output_gain is not None:
                gains[mlp] = part.output_gain
        cells = declared.cells_of(network)
        if cells:
            self.cells = nn.ModuleDict({name: make_cell(c, width) for name, c in cells.items()})
        if gains:
            _initialize_orthogonally(self.encoder.cnns, {})
        for mlp, gain in gains.items():
            _initialize_orthogonally(mlp, {mlp[-1]: gain})


def _initialize_orthogonally(module: nn.Module, gains: dict[nn.Module, float]) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
            nn.init.orthogonal_(layer.weight, gains.get(layer, math.sqrt(2)))
            nn.init.zeros_(layer.bias)


def custom_encoder_size(observations: Observations, custom: Spec) -> tuple[int, int]:
    """Its weights, and the features that it gives."""
    with Sandbox(seed=0):
        encoder = Encoder(observations, custom)
    return sum(parameter.numel() for parameter in encoder.parameters()), encoder.width


def _missing_part(error: KeyError, shapes: dict[str, tuple[int, ...]]) -> Exception:
    name = str(error.args[0]) if error.args else ""
    if not re.fullmatch(r"vector|image\d+", name):
        return error
    advice = (
        "env.image=false flattens images"
        if name == "vector"
        else "env.image=true makes grids images"
    )
    return ConfigError(f"algo.network asks for {name}, and the observation has {shapes}. {advice}.")


def _cnn(observations: Observations, image: str) -> nn.Sequential:
    *convolutions, dense = cnn_layers(observations, image)
    layers: list[nn.Module] = []
    for _, (channels, *_), filters, kernel, stride in convolutions:
        layers += [nn.Conv2d(channels, filters, kernel, stride), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(dense.inputs, dense.filters), nn.ReLU())


@torch.no_grad()
def polyak_updater(target: nn.Module, source: nn.Module) -> Callable[[Tensor | float], None]:
    """A function that moves `target` the fraction `tau` of the way to `source`."""
    # Listing a module's parameters takes longer than moving a small one's.
    kept, new = list[Tensor](target.parameters()), list[Tensor](source.parameters())
    has_buffers = any(True for _ in source.buffers())

    def update(tau: Tensor | float) -> None:
        if isinstance(tau, Tensor):
            torch._foreach_add_(kept, torch._foreach_mul(torch._foreach_sub(new, kept), tau[0, 0]))
        else:
            torch._foreach_lerp_(kept, new, tau)
        if has_buffers:
            for kept_buffer, new_buffer in zip(target.buffers(), source.buffers(), strict=True):
                kept_buffer.copy_(new_buffer)

    return update
