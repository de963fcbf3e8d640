"""The handle of an array on the device. Its methods queue ops, and work out only their shapes.

So the buffer, the samplers, the scalers and an algorithm's `update` are written once, for NumPy.
"""

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.array_utils import normalize_axis_tuple

from rlrun.backends.torch.device import kernels
from rlrun.backends.torch.device.launch import Operation, torch_type
from rlrun.backends.torch.device.queue import Queue, Value
from rlrun.core.handles import Handle

_BULK = 2**26  # bytes; so much, as of a checkpoint, is copied directly, and not as part of a job


class DeviceArray(Handle):
    """A lasting one, such as a column of the buffer, is written in place."""

    def __init__(self, queue: Queue, value: Value, shape: Sequence[int], dtype: Any) -> None:
        self.queue, self.value = queue, value.held_by(self)
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)

    @staticmethod
    def of(queue: Queue, tensor: torch.Tensor, lasting: bool = False) -> "DeviceArray":
        dtype = str(tensor.dtype).removeprefix("torch.")
        return DeviceArray(queue, Value(tensor, lasting), tensor.shape, dtype)

    @property
    def tensor(self) -> torch.Tensor:
        return self.queue.tensor(self.value)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    # These read the values.

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.queue.read(self.tensor), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no {name}")
        return getattr(np.asarray(self), name)

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __format__(self, style: str) -> str:
        return format(np.asarray(self), style)

    def __repr__(self) -> str:
        return repr(np.asarray(self)) if self.shape else repr(self.item())

    # These do not.

    def astype(self, dtype: Any, copy: bool = True) -> "DeviceArray":
        if self.dtype == dtype and not copy:
            return self
        return self._then(kernels.copy, (torch_type(np.dtype(dtype)),), [self], self.shape, dtype)

    def copy(self) -> "DeviceArray":
        return self.astype(self.dtype)

    def reshape(self, *shape: Any) -> "DeviceArray":
        new = self._outline().reshape(*shape).shape
        return self._then(kernels.reshape, (new,), [self._settled()], new)

    def ravel(self) -> "DeviceArray":
        return self.reshape(-1)

    def transpose(self, *axes: Any) -> "DeviceArray":
        order = tuple(np.ravel(axes).tolist()) or tuple(range(self.ndim))[::-1]
        return self._then(
            kernels.permute, (order,), [self._settled()], [self.shape[i] for i in order]
        )

    T = property(transpose)

    def take(self, indices: Any, axis: int | None = None) -> Any:
        if axis not in (None, 0):
            return np.asarray(self).take(indices, axis)
        return (self.ravel() if axis is None and self.ndim > 1 else self)[_as_array(indices)]

    def fill(self, value: float) -> None:
        self[...] = value

    def cumsum(self, axis: int, dtype: Any = None) -> "DeviceArray":
        dtype = np.ones(1, self.dtype).cumsum(dtype=dtype).dtype
        return self._then(kernels.cumsum, (axis, torch_type(dtype)), [self], self.shape, dtype)

    def running_sums(self, decays: Any, backwards: bool) -> "DeviceArray":
        return self._then(kernels.running_sums, (backwards,), [self, decays], self.shape)

    def _reduced(self, name: str, axis: Any = None, keepdims: bool = False, **others: Any) -> Any:
        if not self.size or not self.shape or any(each is not None for each in others.values()):
            return getattr(np.asarray(self), name)(axis, keepdims=keepdims, **others)
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        dtype = _type_of_reduction(name, self.dtype)
        shape = [
            1 if at in axes else n for at, n in enumerate(self.shape) if keepdims or at not in axes
        ]
        return self._then(
            kernels.reduce, (name, axes, keepdims, torch_type(dtype)), [self], shape, dtype
        )

    sum, mean, var, std, max, min, any, all = map(
        functools.partial(functools.partialmethod, _reduced),
        ("sum", "mean", "var", "std", "max", "min", "any", "all"),
    )

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if all(map(_is_plain, keys)):
            return self._part(keys)
        if all(isinstance(each, np.ndarray | Handle) and each.dtype.kind == "i" for each in keys):
            if self.value.lasting:
                self.queue.begin_batch()
            shape = np.broadcast_shapes(*(each.shape for each in keys)) + self.shape[len(keys) :]
            return self._then(kernels.gather, (), [self, *keys], shape)
        if isinstance(key, np.ndarray) and key.dtype == bool:
            return self[key.nonzero()]
        if isinstance(key, DeviceArray):  # a mask, whose count only the device knows
            return self.queue.read(self.tensor[key.tensor])
        return np.asarray(self)[key]

    def __setitem__(self, key: Any, new: Any) -> None:
        new = _as_array(new, self.dtype)
        is_mask = isinstance(key, np.ndarray | Handle) and key.dtype == bool
        if isinstance(new, np.ndarray) and self.value.lasting and new.nbytes > _BULK:
            self.tensor[key] = torch.tensor(new)
        elif key is ... or (isinstance(key, slice) and key == slice(None)):
            self._replace(new)
        elif is_mask and not new.shape:
            self._replace(
                np.where(key.reshape(*key.shape, *[1] * (self.ndim - key.ndim)), new, self)
            )
        elif is_mask and key.ndim == 1:
            self[np.flatnonzero(key)] = new
        elif (rows := self._rows(key)) is None:
            whole = np.asarray(self)
            whole[key] = np.asarray(new)
            self._replace(whole)
        elif self.value.lasting:
            self._queue_write(kernels.write_rows, rows, new)
        else:
            self._become(self._then(kernels.with_rows, (), [self, rows, new], self.shape))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **named: Any) -> Any:
        (out,) = named.pop("out", [None])
        if method != "__call__" or named or ufunc not in kernels.ELEMENTWISE:
            result = getattr(ufunc, method)(*map(_read, inputs), **named)
        else:
            *types, dtype = _types_of(ufunc, tuple(map(_type_of, inputs)))
            operands = list(map(_as_array, inputs, types))
            details = kernels.ELEMENTWISE[ufunc], tuple(map(torch_type, types))
            result = self._then(
                kernels.elementwise, details, operands, _common_shape(operands), dtype
            )
        if out is None:
            return result
        out[...] = result
        return out

    def __array_function__(self, function: Any, _: Any, given: Any, named: dict[str, Any]) -> Any:
        if function in _FUNCTIONS:
            return _FUNCTIONS[function](self, *given, **named)
        if function.__name__ in _AS_METHODS and given and given[0] is self:
            return getattr(self, function.__name__)(*given[1:], **named)
        return function(*_read(given), **{name: _read(each) for name, each in named.items()})

    def _then(
        self,
        function: Callable[..., torch.Tensor],
        details: tuple[Hashable, ...],
        operands: Sequence[Any],
        shape: Sequence[int],
        dtype: Any = None,
    ) -> "DeviceArray":
        (value,) = self.queue.add(Operation(function, details), list(map(operand, operands)))
        return DeviceArray(self.queue, value, shape, self.dtype if dtype is None else dtype)

    def _outline(self) -> np.ndarray:
        """An array of this shape that takes no memory."""
        return np.broadcast_to(False, self.shape)

    def _settled(self) -> "DeviceArray":
        """What a view may be taken of, since no later write will show through it."""
        return self.copy() if self.value.lasting else self

    def _part(self, keys: tuple[Any, ...]) -> Any:
        shape = self._outline()[keys].shape
        if self.value.lasting and math.prod(shape) * self.dtype.itemsize > _BULK and len(keys) == 1:
            return self.queue.read(self.tensor[keys])
        if any(isinstance(each, slice) and (each.step or 1) < 0 for each in keys):
            return np.asarray(self)[keys]
        if self.value.lasting and len(keys) == 1 and (rows := self._rows(keys[0])) is not None:
            return self[rows].reshape(shape)
        key = tuple((k.start, k.stop, k.step) if isinstance(k, slice) else k for k in keys)
        return self._then(kernels.part, (key,), [self._settled()], shape)

    def _rows(self, key: Any) -> Any:
        """The rows that a key names, if that is all it does. Their place is no part of the job's
        kind, or else each step of a run would be a job of its own."""
        if isinstance(key, int | np.integer):
            return np.array([key], np.int64)
        if isinstance(key, slice) and key.step is None:
            start, stop, _ = key.indices(len(self))
            count = max(0, stop - start)
            return self._then(kernels.count_from, (count,), [np.array(start)], [count], np.int64)
        return key if isinstance(key, np.ndarray | Handle) and key.dtype == np.int64 else None

    def _replace(self, new: Any) -> None:
        if self.value.lasting:
            return self._queue_write(kernels.write_all, new)
        whole = self._then(kernels.filled, (self.shape,), [new], self.shape, new.dtype)
        return self._become(whole.astype(self.dtype, copy=False))

    def _become(self, other: "DeviceArray") -> None:
        self.value.holder = lambda: None
        self.value = other.value.held_by(self)

    def _queue_write(self, function: Callable[..., None], *operands: Any) -> None:
        self.queue.add(Operation(function, writes=True), [self.value, *map(operand, operands)], 0)


def operand(given: Any) -> Value | np.ndarray:
    """For the queue. The host's arrays are copied, since their owners may write to them again."""
    return given.value if isinstance(given, DeviceArray) else np.array(given)


def _as_array(given: Any, dtype: Any = None) -> Any:
    return given if isinstance(given, Handle) else np.asarray(given, dtype)


def _read(tree: Any) -> Any:
    if isinstance(tree, list | tuple):
        return type(tree)(map(_read, tree))
    return np.asarray(tree)[()] if isinstance(tree, Handle) else tree


def _is_plain(key: Any) -> bool:
    return key is None or key is ... or isinstance(key, int | np.integer | slice)


def _type_of(given: Any) -> Any:
    """Python's own numbers take on the type of the array beside them."""
    return type(given) if type(given) in (int, float) else _as_array(given).dtype


@functools.cache
def _types_of(ufunc: np.ufunc, types: tuple[Any, ...]) -> tuple[np.dtype[Any], ...]:
    return ufunc.resolve_dtypes((*types, None))


@functools.cache
def _type_of_reduction(name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
    found = getattr(np.ones(1, dtype), name)().dtype
    return np.dtype(np.int64) if found == np.uint64 else found  # which torch hardly has


def _common_shape(arrays: Sequence[Any]) -> tuple[int, ...]:
    shapes = {each.shape for each in arrays} - {()}
    return np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())


def _where(like: DeviceArray, condition: Any, *sides: Any) -> Any:
    if not sides:
        return np.nonzero(np.asarray(condition))
    dtype = np.result_type(
        *(each if type(each) in (int, float) else _type_of(each) for each in sides)
    )
    operands = [_as_array(condition, bool), *(_as_array(each, dtype) for each in sides)]
    types = torch.bool, torch_type(dtype), torch_type(dtype)
    return like._then(
        kernels.elementwise, (torch.where, types), operands, _common_shape(operands), dtype
    )


def _concatenate(like: DeviceArray, parts: Any, axis: int = 0, dtype: Any = None) -> DeviceArray:
    parts = list(map(_as_array, parts))
    dtype, shape = (
        np.dtype(dtype or np.result_type(*(each.dtype for each in parts))),
        [*parts[0].shape],
    )
    shape[axis] = sum(each.shape[axis] for each in parts)
    return like._then(kernels.concatenate, (axis, torch_type(dtype)), parts, shape, dtype)


def _stack(like: DeviceArray, parts: Any, axis: int = 0) -> DeviceArray:
    shape = np.expand_dims(like._outline(), axis).shape
    return _concatenate(like, [_as_array(each).reshape(shape) for each in parts], axis)


def _zeros(like: DeviceArray, shape: Any, dtype: Any = float) -> DeviceArray:
    shape = tuple(np.ravel(shape).tolist())
    return like._then(kernels.filled, (shape,), [np.zeros((), dtype)], shape, dtype)


def _zeros_like(like: DeviceArray, _: Any, dtype: Any = None) -> DeviceArray:
    return _zeros(like, like.shape, dtype or like.dtype)


_AS_METHODS = ("sum", "mean", "var", "std", "max", "min", "any", "all", "ravel", "take", "copy")
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.zeros: _zeros,
    np.zeros_like: _zeros_like,
    np.empty_like: _zeros_like,
    np.shape: lambda like, _: like.shape,
    np.ndim: lambda like, _: like.ndim,
    np.clip: lambda _, x, low, high: np.minimum(np.maximum(x, low), high),
}
