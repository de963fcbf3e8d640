"""The operations on tensors, besides `+ - * / **` and comparisons, which give 1 or 0.

A tensor has shape (batch, width). `sum`, `max` and their like work along each row and give a
column, of shape (batch, 1). Only `mean`, `standardize` and `rows` look across the batch. A `mask`
has 1 for each legal column, and None allows them all.

A tensor of *items* has a row for each item of a set, in each sample. Ops along rows work on it too.
"""

import builtins
import math
from typing import Any

from rlrun.errors import ConfigError, suggest
from rlrun.nn.graph import Operand, Tensor, as_tensor, elementwise, has_gradient, record

# Its probability is exactly 0, and unlike -inf it leaves 0 * log(0) and its gradient finite.
_ILLEGAL_LOGIT = -1e30

_NOT_A_MASK = (
    "The second argument is a mask of 1 and 0, and this op always works along each row. For the "
    "higher of two values, use ops.maximum(a, b)."
)


def exp(x: Operand) -> Tensor:
    """e to the power of each element."""
    return elementwise("exp", x)


def log(x: Operand) -> Tensor:
    """The natural logarithm of each element."""
    return elementwise("log", x)


def sqrt(x: Operand) -> Tensor:
    """The square root of each element."""
    return elementwise("sqrt", x)


def tanh(x: Operand) -> Tensor:
    """The hyperbolic tangent of each element."""
    return elementwise("tanh", x)


def sigmoid(x: Operand) -> Tensor:
    """1 / (1 + exp(-x)) for each element."""
    return exp(-softplus(-as_tensor(x)))


def softplus(x: Operand) -> Tensor:
    """log(1 + exp(x)) for each element, without overflow."""
    return elementwise("softplus", x)


def abs(x: Operand) -> Tensor:
    """The size of each element, without its sign."""
    return maximum(x, -as_tensor(x))


def huber(x: Operand) -> Tensor:
    """x^2 / 2 where |x| < 1, and |x| - 1/2 beyond."""
    return elementwise("huber", x)


def minimum(a: Operand, b: Operand) -> Tensor:
    """The lower of each pair of elements."""
    return elementwise("minimum", a, b)


def maximum(a: Operand, b: Operand) -> Tensor:
    """The higher of each pair of elements."""
    return elementwise("maximum", a, b)


def clip(x: Operand, low: Operand, high: Operand) -> Tensor:
    """Each element, held between `low` and `high`."""
    return elementwise("clip", x, low, high)


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    """`a` where the condition is not 0, and `b` elsewhere."""
    return elementwise("where", condition, a, b)


def stop_gradient(x: Operand) -> Tensor:
    """The same values, which learning treats as fixed."""
    return elementwise("stop_gradient", x)


def sum(x: Tensor) -> Tensor:
    """The sum of each row, as a column."""
    x = as_tensor(x)
    return x if x.width == 1 else record("sum", [x], x.rows, 1)


def mean(x: Tensor, weights: Tensor | None = None) -> Tensor:
    """One number: the mean of all elements, each multiplied by its weight if there are any."""
    if isinstance(weights, int):
        raise ConfigError(
            "ops.mean takes no axis, and covers all elements. For the mean of each row, use "
            "ops.sum(x) / x.width."
        )
    return record("mean", [as_tensor(x) if weights is None else x * weights], None, 1)


def standardize(x: Tensor) -> Tensor:
    """All elements, shifted and scaled to a mean of 0 and a standard deviation of 1.

    A single element stays as it is, since centring would erase it.
    """
    count = math.prod(as_tensor(x).shape)
    if count == 1:
        return x
    centred = x - mean(x)
    centred = centred - mean(centred)  # or else equal values would leave their rounding error
    return centred / (sqrt(mean(centred**2) * (count / (count - 1))) + 1e-8)


def argmax(x: Tensor, mask: Tensor | None = None) -> Tensor:
    """The index of the highest legal element of each row, as a column."""
    x = masked(x, mask, -math.inf)
    return record("argmax", [x], x.rows, 1)


def max(x: Tensor, mask: Tensor | None = None) -> Tensor:
    """The highest legal element of each row, as a column."""
    if mask is not None and as_tensor(x).width == 1:
        raise ConfigError(_NOT_A_MASK)
    return take(x, argmax(x, mask))


def take(x: Tensor, index: Tensor) -> Tensor:
    """From each row of `x`, the element that the same row of the column `index` names."""
    x, index = as_tensor(x), as_tensor(index)
    _check_index(x, index)
    return record("take", [x, index], x.rows, 1)


def take_block(x: Tensor, index: Tensor, size: int) -> Tensor:
    """From each row of `x`, cut into blocks of `size` columns, the block that `index` names."""
    x, index = as_tensor(x), as_tensor(index)
    _check_index(x, index)
    _check_blocks(x, size)
    return record("take_block", [x, index], x.rows, size, size)


def block_sums(x: Tensor, size: int) -> Tensor:
    """The sum of each block of `size` columns."""
    _check_blocks(x := as_tensor(x), size)
    return record("block_sums", [x], x.rows, x.width // size, size)


def sort(x: Tensor) -> Tensor:
    """Each row in rising order. Learning treats the result as fixed."""
    x = as_tensor(x)
    return record("sort", [x], x.rows, x.width)


def quantile_huber(quantiles: Tensor, samples: Tensor) -> Tensor:
    """The loss of quantile regression for each row, as a column (Dabney et al., 2018).

    Column i of N stands for the fraction (i + 0.5) / N. The loss is summed over the quantiles
    and averaged over the `samples`, which learning treats as fixed.
    """
    quantiles, samples = as_tensor(quantiles), as_tensor(samples)
    if quantiles.rows != samples.rows:
        raise ConfigError(f"The shapes {quantiles.shape} and {samples.shape} need equal rows.")
    return record("quantile_huber", [quantiles, samples], quantiles.rows, 1)


def log_softmax(x: Tensor, mask: Tensor | None = None) -> Tensor:
    """The logarithm of `softmax`. An illegal element gets -1e30."""
    x = masked(x, mask, _ILLEGAL_LOGIT)
    return record("log_softmax", [x], x.rows, x.width)


def softmax(x: Tensor, mask: Tensor | None = None) -> Tensor:
    """Each row as probabilities, in proportion to exp(x). An illegal element gets 0."""
    return exp(log_softmax(x, mask))


def logsumexp(x: Tensor, mask: Tensor | None = None) -> Tensor:
    """log(sum(exp(x))) over the legal elements of each row, as a column."""
    return take(x - log_softmax(x, mask), argmax(x, mask))


def columns(x: Tensor, start: int, stop: int) -> Tensor:
    """The columns from `start` up to `stop`, which is left out."""
    x = as_tensor(x)
    if not 0 <= start < stop <= x.width:
        raise ConfigError(f"A tensor of shape {x.shape} has no columns from {start} to {stop}.")
    if stop - start == x.width:
        return x
    return record("columns", [x], x.rows, stop - start, (start, stop))


def rows(x: Tensor, start: int, stop: int) -> Tensor:
    """The rows of a batch from `start` up to `stop`, which is left out."""
    x = as_tensor(x)
    if not 0 <= start < stop <= (x.rows or 0):
        raise ConfigError(f"A tensor of shape {x.shape} has no rows from {start} to {stop}.")
    return record("rows", [x], stop - start, x.width, (start, stop))


def concat(*parts: Tensor) -> Tensor:
    """Tensors with the same rows, side by side."""
    tensors = [as_tensor(part) for part in parts]
    if len({each.rows for each in tensors}) != 1:
        shapes = " and ".join(str(each.shape) for each in tensors)
        raise ConfigError(f"concat needs tensors of one batch, and got the shapes {shapes}.")
    if len(tensors) == 1:
        return tensors[0]
    return record("concat", tensors, tensors[0].rows, builtins.sum(each.width for each in tensors))


def to_items(x: Tensor, present: Tensor) -> Tensor:
    """The items in `x`, which has a block of columns for each flag of `present`."""
    x, present = as_tensor(x), as_tensor(present)
    _check_blocks(x, present.width)
    _check_samples(x, present)
    return record("to_items", [x, present], math.prod(present.shape), x.width // present.width)


def from_items(items: Tensor) -> Tensor:
    """The inverse of `to_items`. An empty slot gets zeros."""
    present = _flags_of(items)
    return record("from_items", [items, present], present.rows, items.width * present.width)


def sum_items(items: Tensor) -> Tensor:
    """The sum of each sample's items."""
    present = _flags_of(items)
    return record("sum_items", [items, present], present.rows, items.width)


def repeat_for_items(x: Tensor, items: Tensor) -> Tensor:
    """Each sample's row of `x`, for each of its `items`."""
    x, present = as_tensor(x), _flags_of(items)
    _check_samples(x, present)
    return record("repeat_for_items", [x, present], items.rows, x.width)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    heads: int = 1,
    edges: Tensor | None = None,
    reverse: bool = False,
) -> Tensor:
    """For each item of `query`, a mean of its sample's values (Vaswani et al., 2017). It is 0 if
    there is none. The keys and the values are the items of one set, which may be another.

    `edges` has a flag and E features for each ordered pair of one set's slots. An item then hears
    only those with an edge to it, or with `reverse` from it. The features extend the key and the
    value of each head, so the query and the result have E more columns for each, at their end.
    """
    asking, answering = _flags_of(query), _flags_of(key)
    _check_samples(asking, answering)
    if _flags_of(value) is not answering or value.width != key.width or key.width % heads:
        raise ConfigError(f"The keys and values must be alike, and divide into {heads} heads.")
    inputs, n_features = [key, value, asking, answering], 0
    if edges is not None:
        _check_samples(edges := as_tensor(edges), asking)
        if asking is not answering or edges.width % asking.width**2:
            raise ConfigError("`edges` needs a block of columns for each pair of one set's slots.")
        inputs, n_features = [*inputs, edges], edges.width // asking.width**2 - 1
    if query.width != (width := key.width + heads * n_features):
        raise ConfigError(f"The query needs {width} columns, and has {query.width}.")
    scaled = query * (1 / math.sqrt(width // heads))
    return record("attention", [scaled, *inputs], query.rows, width, (heads, bool(reverse)))


# The ops that users get are the functions so far.
__all__ = [name for name, each in [*vars().items()] if getattr(each, "__module__", "") == __name__]


def masked(x: Tensor, mask: Tensor | None, illegal: float) -> Tensor:
    """`x`, with the value `illegal` wherever the mask is 0."""
    x = as_tensor(x)
    if mask is None:
        return x
    if isinstance(mask, int | float) or has_gradient(mask := as_tensor(mask)):
        raise ConfigError(_NOT_A_MASK)
    if mask.width != x.width:
        raise ConfigError(f"The mask has shape {mask.shape}, and the tensor has {x.shape}.")
    return where(mask, x, illegal)


def _flags_of(items: Tensor) -> Tensor:
    if (present := as_tensor(items).present) is None:
        raise ConfigError("This needs the items of a set, as ops.to_items gives them.")
    return present


def _check_samples(x: Tensor, present: Tensor) -> None:
    if not x.rows or x.rows != present.rows or x.present is not None:
        raise ConfigError(f"This needs a row for each of {present.rows} samples, not {x.shape}.")


def _check_index(x: Tensor, index: Tensor) -> None:
    if index.width != 1 or index.rows != x.rows:
        raise ConfigError(
            f"To take from shape {x.shape}, the index must have shape ({x.shape[0]}, 1), and "
            f"not {index.shape}."
        )


def _check_blocks(x: Tensor, size: int) -> None:
    if size < 1 or x.width % size:
        raise ConfigError(f"A tensor of shape {x.shape} cannot be cut into blocks of {size}.")


def __getattr__(name: str) -> Any:
    raise AttributeError(f"there is no ops.{name}. {suggest(name, __all__, 'ops.')}")
