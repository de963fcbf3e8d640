"""NumPy's operations in torch, for the queue. None of them waits for the device."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

_OTHER_NAMES = {"power": "pow", "invert": "bitwise_not", "rint": "round", "equal": "eq"}
_SAME_NAMES = """add subtract multiply divide floor_divide remainder negative absolute sqrt square
exp log tanh sign minimum maximum greater greater_equal less less_equal not_equal bitwise_and
bitwise_or bitwise_xor logical_and logical_or logical_not isfinite isnan"""

ELEMENTWISE: dict[np.ufunc, Callable[..., Tensor]] = {
    getattr(np, name): getattr(torch, _OTHER_NAMES.get(name, name))
    for name in (*_SAME_NAMES.split(), *_OTHER_NAMES)
}

Undoing = list[Callable[[], object]] | None


def elementwise(
    function: Callable[..., Tensor], types: tuple[torch.dtype, ...], *xs: Tensor
) -> Tensor:
    return function(*map(Tensor.to, xs, types))


def reduce(name: str, axes: tuple[int, ...], keeps: bool, dtype: torch.dtype, x: Tensor) -> Tensor:
    if name in ("var", "std"):
        return getattr(x.to(dtype), name)(axes, correction=0, keepdim=keeps)
    return getattr(x.to(dtype), {"max": "amax", "min": "amin"}.get(name, name))(axes, keepdim=keeps)


def cumsum(axis: int, dtype: torch.dtype, x: Tensor) -> Tensor:
    return x.cumsum(axis, dtype=dtype)


def concatenate(axis: int, dtype: torch.dtype, *parts: Tensor) -> Tensor:
    return torch.cat([part.to(dtype) for part in parts], axis)


def copy(dtype: torch.dtype, x: Tensor) -> Tensor:
    return x.to(dtype, copy=True)


def filled(shape: tuple[int, ...], value: Tensor) -> Tensor:
    return value.expand(shape)


def reshape(shape: tuple[int, ...], x: Tensor) -> Tensor:
    return x.reshape(shape)


def permute(axes: tuple[int, ...], x: Tensor) -> Tensor:
    return x.permute(axes)


def part(key: tuple[Any, ...], x: Tensor) -> Tensor:
    """`key` has a tuple in place of each slice."""
    return x[tuple(slice(*each) if isinstance(each, tuple) else each for each in key)]


def gather(x: Tensor, *indices: Tensor) -> Tensor:
    """Along the first axes. An index of one number would be read, so it is given an axis."""
    found = x[tuple(each.long()[None] for each in indices)] if len(indices) == 1 else x[indices]
    return found[0] if len(indices) == 1 else found


def count_from(count: int, start: Tensor) -> Tensor:
    return start + torch.arange(count, device=start.device)


def with_rows(x: Tensor, rows: Tensor, new: Tensor) -> Tensor:
    return x.index_put((rows,), new.to(x.dtype))


def write_rows(x: Tensor, rows: Tensor, new: Tensor, undoing: Undoing) -> None:
    if undoing is not None:
        old, at = x[rows], rows.clone()
        undoing.append(lambda: x.index_put_((at,), old))
    x.index_put_((rows,), new.to(x.dtype))


def write_all(x: Tensor, new: Tensor, undoing: Undoing) -> None:
    if undoing is not None:
        old = x.clone()
        undoing.append(lambda: x.copy_(old))
    x.copy_(new)


def running_sums(backwards: bool, values: Tensor, decays: Tensor) -> Tensor:
    """Each pass doubles the rows that a sum covers, so T rows take log2(T) passes."""
    sums, decays = torch.broadcast_tensors(values, decays.to(values.dtype))
    if backwards:
        sums, decays = sums.flip(0), decays.flip(0)
    reach = 1
    while reach < len(sums):
        sums = torch.cat([sums[:reach], sums[reach:] + decays[reach:] * sums[:-reach]])
        decays = torch.cat([decays[:reach], decays[reach:] * decays[:-reach]])
        reach *= 2
    return sums.flip(0) if backwards else sums
