"""Batch renormalisation (Ioffe, 2017), as steps on a tape."""

from collections.abc import Callable

from rlrun.backends.fast.compiler.matrix import Matrix
from rlrun.backends.fast.compiler.weights import Weights
from rlrun.backends.fast.kernels import elementwise
from rlrun.nn.networks import (
    RENORM_BLOCKS,
    RENORM_EPS,
    RENORM_MOST_SCALE,
    RENORM_MOST_SHIFT,
    BatchRenorm,
)

_Passes = tuple[Matrix, Callable[[Matrix, dict[str, Matrix] | None], Matrix]]


class Renorm:
    """One such layer on the input `x`. Each method returns the result and its backward pass.

    Whatever concerns only the columns is worked out on a single row, which keeps the passes over
    the batch few.
    """

    def __init__(self, x: Matrix, weights: Weights, layer: str) -> None:
        self._x, self._layer = x, layer
        self._blocks = {n: x.writer.wrap(weights.stored(f"{layer}.{n}")) for n in RENORM_BLOCKS}

    def by_running_statistics(self) -> _Passes:
        blocks, width = self._blocks, self._x.width
        centred, std = self._x - blocks["mean"], _std(blocks["variance"])
        slope = (blocks["weight"] / std).broadcast(centred.rows, width)

        def backward(grad: Matrix, found: dict[str, Matrix] | None) -> Matrix:
            self._note(found, (grad * centred).sum_to(1, width) / std, grad.sum_to(1, width))
            return grad * slope

        return centred * slope + blocks["bias"], backward

    def by_batch(self, spec: BatchRenorm) -> _Passes:
        """It also moves the running statistics."""
        x, blocks, width = self._x, self._blocks, self._x.width
        freedom = max(x.rows - 1, 1)
        mean = x.sum_to(1, width) / x.rows
        centred = x - mean
        variance = (centred * centred).sum_to(1, width) / freedom
        std, running_std = _std(variance), _std(blocks["variance"])
        is_warm = blocks["steps"] > spec.warmup
        scale = (std / running_std).maximum(1 / RENORM_MOST_SCALE).minimum(RENORM_MOST_SCALE)
        shift = ((mean - blocks["mean"]) / running_std).maximum(-RENORM_MOST_SHIFT)
        scale = is_warm.choose(scale, 1) / std
        shift = is_warm.choose(shift.minimum(RENORM_MOST_SHIFT), 0)
        slope = (blocks["weight"] * scale).broadcast(x.rows, width)
        result = centred * slope + (blocks["weight"] * shift + blocks["bias"])

        momentum = x.writer.constant(spec.momentum)
        for name, new in (("mean", mean), ("variance", variance)):
            x.writer.emit(elementwise.polyak_update, blocks[name], new, momentum, width)
        blocks["steps"].fill(blocks["steps"] + 1, 0, 1)

        def backward(grad: Matrix, found: dict[str, Matrix] | None) -> Matrix:
            total, along = grad.sum_to(1, width), (grad * centred).sum_to(1, width)
            self._note(found, along * scale + total * shift, total)
            # Neither the batch's mean nor its spread reaches the result.
            return (grad - total / x.rows - centred * (along / (std * std * freedom))) * slope

        return result, backward

    def _note(self, found: dict[str, Matrix] | None, weight: Matrix, bias: Matrix) -> None:
        if found is not None:
            found[f"{self._layer}.weight"], found[f"{self._layer}.bias"] = weight, bias


def _std(variance: Matrix) -> Matrix:
    return variance.writer.apply(elementwise.sqrt, variance + RENORM_EPS)
