"""The built-in CNN, which turns an image into features, as both backends build it."""

from typing import NamedTuple

from rlrun.errors import ConfigError
from rlrun.spaces.observations import Observations
from rlrun.spaces.sets import context_of

_SMALLEST, _SMALLEST_FOR_NATURE = 4, 36  # pixels along the shorter side
_FILTERS_AT_ONCE = 16  # the fast backend's kernels write whole vectors


class Convolution(NamedTuple):
    """A layer without padding, followed by a ReLU. Shapes are (channels, height, width)."""

    name: str  # in a checkpoint, before `.weight` and `.bias`
    input_shape: tuple[int, ...]
    filters: int
    kernel: tuple[int, int]
    stride: int

    @property
    def output_shape(self) -> tuple[int, ...]:
        sides = zip(self.input_shape[1:], self.kernel, strict=True)
        return self.filters, *((side - size) // self.stride + 1 for side, size in sides)

    @property
    def inputs(self) -> int:
        """How many values each filter sees at once."""
        return self.input_shape[0] * self.kernel[0] * self.kernel[1]


def cnn_layers(observations: Observations, image: str) -> list[Convolution]:
    """The layers for one image. The last is a dense one: it sees its whole input."""
    shape = observations.shapes[image]
    _, height, width = shape
    given = observations.images[image].cnn_layers
    if min(height, width) < _SMALLEST and not given:
        raise ConfigError(
            f"An image of {height}x{width} is too small for the built-in CNN. Drop env.image=true, "
            "or give your own env.cnn_layers or algo.network."
        )
    # Each stage is (filters, kernel, stride). The first set is that of Mnih et al. (2015).
    if min(height, width) >= _SMALLEST_FOR_NATURE:
        stages, features = [(32, (8, 8), 4), (64, (4, 4), 2), (64, (3, 3), 1)], 512
    else:
        # On an odd side, a kernel of 2 would never reach a board's last row or column.
        is_whole = observations.images[image].sees_edges
        kernel = (2 + height % 2, 2 + width % 2) if is_whole else (2, 2)
        stages, features = [(16, (3, 3), 1), (32, kernel, 2)], 128
    stages = [*map(_stage, given)] if given else stages
    # The numbers in the names count the modules of a torch.nn.Sequential: ReLUs and Flatten too.
    prefix, layers = f"encoder.cnns.{image}", []
    for index, (filters, kernel, stride) in enumerate(stages):
        if kernel[0] > shape[1] or kernel[1] > shape[2]:
            raise ConfigError(
                f"env.cnn_layers: layer {index + 1} sees only {shape[1]}x{shape[2]} pixels, too "
                f"few for a kernel of {kernel[0]}. Use smaller kernels or strides."
            )
        layers.append(Convolution(f"{prefix}.{2 * index}", shape, filters, kernel, stride))
        shape = layers[-1].output_shape
    dense = Convolution(f"{prefix}.{2 * len(stages) + 1}", shape, features, (shape[1], shape[2]), 1)
    return [*layers, dense]


def _stage(layer: list[int]) -> tuple[int, tuple[int, int], int]:
    if len(layer) != 3 or layer[0] % _FILTERS_AT_ONCE:
        raise ConfigError(
            f"env.cnn_layers: {layer} must be [filters, kernel, stride], with a multiple of "
            f"{_FILTERS_AT_ONCE} filters."
        )
    filters, kernel, stride = layer
    return filters, (kernel, kernel), stride


def encoder_size(observations: Observations) -> tuple[int, int]:
    """The weights of all the CNNs, and the features that they give together with the vector."""
    cnns = [cnn_layers(observations, name) for name in observations.images]
    weights = sum((layer.inputs + 1) * layer.filters for layers in cnns for layer in layers)
    return weights, context_of(observations).width + sum(layers[-1].filters for layers in cnns)
