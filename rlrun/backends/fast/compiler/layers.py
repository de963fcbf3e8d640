"""An MLP's forward pass, and its backward pass, as steps on a tape.

Each layer returns its result together with its backward pass. That takes the gradient at the
result and gives the gradient at the input. If it is handed a dict, it also puts the gradients of
the layer's weights there.
"""

import math
from collections.abc import Callable

from rlrun.backends.fast.compiler.matrix import NARROW, Matrix
from rlrun.backends.fast.compiler.renorm import Renorm
from rlrun.backends.fast.compiler.weights import Weights
from rlrun.backends.fast.kernels import elementwise, rowwise
from rlrun.nn.networks import LAYER_NORM_EPS, Activation, Mlp

WeightGradients = dict[str, Matrix]
Backward = Callable[[Matrix, WeightGradients | None], Matrix]


def mlp(
    x: Matrix, weights: Weights, name: str, spec: Mlp, training: bool = False
) -> tuple[Matrix, Backward]:
    """The whole MLP called `name`, on an input of shape (batch, inputs)."""
    passes: list[Backward] = []
    is_fused = spec.activation == "relu" and not spec.layer_norm
    for index in range(len(spec.hidden) + 1):
        is_hidden = index < len(spec.hidden)
        if spec.renorm:
            renorm = Renorm(x, weights, f"{name}.{index}.renorm")
            x, backward = (
                renorm.by_batch(spec.renorm) if training else renorm.by_running_statistics()
            )
            passes.append(backward)
        x, backward = _dense(x, weights, f"{name}.{index}", relu=is_fused and is_hidden)
        passes.append(backward)
        if is_hidden and spec.layer_norm:
            x, backward = _layer_norm(x, weights, f"{name}.{index}.norm")
            passes.append(backward)
        if is_hidden:
            x, backward = _activation(x, spec.activation, is_done=is_fused)
            passes.append(backward)

    def whole_backward(grad: Matrix, found: WeightGradients | None) -> Matrix:
        for each in reversed(passes):
            grad = each(grad, found)
        return grad

    return x, whole_backward


def _stored(x: Matrix, weights: Weights, name: str) -> Matrix:
    return x.writer.wrap(weights.stored(name))


def _dense(x: Matrix, weights: Weights, layer: str, relu: bool) -> tuple[Matrix, Backward]:
    weight_name, bias_name = f"{layer}.weight", f"{layer}.bias"
    weight, bias = _stored(x, weights, weight_name), _stored(x, weights, bias_name)
    block = weights.blocks[weight_name]

    def wide_backward(grad: Matrix, found: WeightGradients | None) -> Matrix:
        padded = grad.padded()
        if found is not None:
            found[weight_name] = x.transposed_product(padded)
            found[bias_name] = padded.sum_to(1, padded.width)
        if x.width <= NARROW:
            return padded.dots(weight)
        return padded.indexed(grad.width).product(weight.transposed()).columns(0, x.width)

    if block.is_transposed:
        return x.product(weight, bias, relu).columns(0, block.shape[0]), wide_backward

    padded_x = x.padded()

    def narrow_backward(grad: Matrix, found: WeightGradients | None) -> Matrix:
        if found is not None:
            found[weight_name] = grad.transposed_product(padded_x)
            found[bias_name] = grad.sum_to(1, grad.width)
        return grad.product(weight).columns(0, x.width)

    return padded_x.dots(weight, bias), narrow_backward


def _layer_norm(x: Matrix, weights: Weights, layer: str) -> tuple[Matrix, Backward]:
    writer, shape = x.writer, (x.rows, x.width)
    gain, bias = _stored(x, weights, f"{layer}.weight"), _stored(x, weights, f"{layer}.bias")
    normal, scale = writer.empty(*shape), writer.empty(x.rows, 1)
    writer.emit(rowwise.normalize, normal, scale, x, writer.constant(LAYER_NORM_EPS), *shape)

    def backward(grad: Matrix, found: WeightGradients | None) -> Matrix:
        if found is not None:
            found[f"{layer}.weight"] = (grad * normal).sum_to(1, x.width)
            found[f"{layer}.bias"] = grad.sum_to(1, x.width)
        out = writer.empty(*shape)
        writer.emit(rowwise.normalize_gradient, out, grad * gain, normal, scale, *shape)
        return out

    return normal * gain + bias, backward


def _activation(x: Matrix, kind: Activation, is_done: bool) -> tuple[Matrix, Backward]:
    """A ReLU `is_done` if the product before it has applied it already."""
    apply = x.writer.apply
    if kind == "relu":
        result = x if is_done else x.maximum(0)
        result.is_sparse = True
        return result, lambda grad, _: grad.relu_gradient(result)
    if kind == "tanh":
        result = apply(elementwise.tanh, x)
        return result, lambda grad, _: apply(elementwise.tanh_gradient, grad, result)
    if kind == "elu":
        slope = x.minimum(0).exp()
        return x.maximum(0) + (slope - 1), lambda grad, _: grad * slope
    if kind == "silu":
        gate = 1 / ((x * -1).exp() + 1)
        result = x * gate
        return result, lambda grad, _: grad * (gate + result * (1 - gate))
    bell = (x * x * -0.5).exp()
    cdf = apply(elementwise.normal_cdf, x, bell)
    return x * cdf, lambda grad, _: grad * (cdf + x * bell * (1 / math.sqrt(2 * math.pi)))
