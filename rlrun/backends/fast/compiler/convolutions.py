"""The built-in CNNs' forward and backward passes, as steps on a tape.

A convolution is one product, whose left factor has a row for each patch of each image. Its result
has a row for each pixel, so every layer but the first finds its input with the channels last.
"""

import functools
from collections.abc import Callable

import numpy as np

from rlrun.backends.fast.compiler.layers import Backward, WeightGradients
from rlrun.backends.fast.compiler.matrix import IndexedMatrix, Matrix
from rlrun.backends.fast.compiler.weights import Weights
from rlrun.backends.fast.kernels import elementwise
from rlrun.nn.cnn import Convolution

EncoderBackward = Callable[[Matrix, WeightGradients], None]


def encoder(obs: dict[str, Matrix], weights: Weights) -> tuple[Matrix, EncoderBackward]:
    """The vector as it is, beside each image's features."""
    parts = [obs["vector"]] if "vector" in obs else []
    passes: list[tuple[int, int, list[Backward]]] = []
    for name, layers in weights.cnns.items():
        x, backwards = _scaled(obs[name], weights.observations.images[name].brightest), []
        for layer in layers:
            x, backward = _convolution(x, layer, obs[name].rows, layer is layers[0], weights)
            backwards.append(backward)
        start = sum(part.width for part in parts)
        passes.append((start, start + x.width, backwards))
        parts.append(x)

    def whole_backward(grad: Matrix, found: WeightGradients) -> None:
        for start, stop, backwards in passes:
            part = grad.columns(start, stop)
            for each in reversed(backwards):
                part = each(part, found)

    return parts[0].writer.concat(parts), whole_backward


def _scaled(image: Matrix, brightest: float) -> Matrix:
    """With values from 0 to 1."""
    if brightest == 1:
        return image
    writer = image.writer
    out = writer.empty(image.rows, image.width)
    divisor = writer.constant(brightest)
    writer.emit(elementwise.divide_by_number, out, image, divisor, out.rows * out.width)
    return out


def _patch_starts(
    layer: Convolution, images: int, channels_first: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Where each patch starts, and where each of its values lies from there, in rising order."""
    channels, height, width = layer.input_shape
    steps = (height * width, width, 1) if channels_first else (1, width * channels, channels)
    patch_steps = channels * height * width, steps[1] * layer.stride, steps[2] * layer.stride
    return (
        _offsets((images, *layer.output_shape[1:]), patch_steps),
        np.sort(_offsets((channels, *layer.kernel), steps)),
    )


def _offsets(shape: tuple[int, ...], steps: tuple[int, ...]) -> np.ndarray:
    """The place of each element of an array that has these strides."""
    axes = (np.arange(size) * step for size, step in zip(shape, steps, strict=True))
    return functools.reduce(np.add.outer, axes).ravel()


def _convolution(
    x: Matrix, layer: Convolution, images: int, is_first: bool, weights: Weights
) -> tuple[Matrix, Backward]:
    writer, patches = x.writer, IndexedMatrix(x, *_patch_starts(layer, images, is_first))
    is_dense = len(patches.row_starts) == images and layer.inputs * images == x.rows * x.width
    weight_name, bias_name = f"{layer.name}.weight", f"{layer.name}.bias"
    weight, bias = (writer.wrap(weights.stored(name)) for name in (weight_name, bias_name))
    result = patches.product(weight, bias, relu=True)

    def backward(grad: Matrix, found: WeightGradients | None) -> Matrix:
        grad = grad.relu_gradient(result)
        if found is not None:
            found[weight_name] = (
                x.shaped(images, layer.inputs).transposed_product(grad)
                if is_dense
                else patches.transposed().product(grad)
            )
            found[bias_name] = grad.sum_to(1, grad.width)
        at_patches = grad.product(weight.transposed())
        if is_dense:
            return at_patches.columns(0, layer.inputs).shaped(x.rows, x.width)
        return patches.gradient_at_source(at_patches)

    return result, backward
