"""Arrays that live on a device, as the code above the backends knows them."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


class Handle(NDArrayOperatorsMixin):
    """Stands for an array on a device, and acts as a NumPy array does.

    Arithmetic, indexing and NumPy's usual functions give handles again, and wait for nothing.
    Anything else reads the values, which waits for the device. A slice is a copy, and no view.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def running_sums(self, decays: Any, backwards: bool) -> Any:
        """As the function of that name."""
        raise NotImplementedError


def running_sums(values: Any, decays: Any, backwards: bool = False) -> Any:
    """Each row of `values`, plus its `decays` times the sum of the row before, or else after."""
    if isinstance(values, Handle):
        return values.running_sums(decays, backwards)
    sums, total, decays = np.empty_like(values), 0.0, np.asarray(decays)
    for row in range(len(values))[:: -1 if backwards else 1]:
        sums[row] = total = values[row] + decays[row] * total
    return sums


def on_host(value: Any) -> Any:
    """An array or a number in place of a handle. Anything else stays as it is."""
    if not isinstance(value, Handle):
        return value
    return np.asarray(value) if value.shape else np.asarray(value).item()
