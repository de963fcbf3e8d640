"""The numbers in a vector env's `info`, which has an array for each key."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlrun.envs.info import InfoReader, as_number, look_up
from rlrun.spaces.rows import info_row

_OF_THE_PROTOCOL = ("final_obs", "final_info")


def batch_numbers(reader: InfoReader, info: Mapping[str, Any], count: int) -> np.ndarray:
    """As `reader.numbers`, with a row for each of `count` copies."""
    if reader.has_new_keys(info):
        own = {key: value for key, value in info.items() if key not in _OF_THE_PROTOCOL}
        for row in range(count):
            reader.note(info_row(own, row))
    numbers = np.full((count, len(reader.keys)), math.nan)
    for key, column in zip(reader.keys, numbers.T, strict=True):
        if (given := look_up(info, key)) is None:
            continue
        if isinstance(given, np.ndarray) and given.dtype.kind in "biuf" and given.size == count:
            column[:] = given.ravel()
        elif isinstance(given, np.ndarray | list | tuple) and np.shape(given)[:1] == (count,):
            column[:] = [as_number(each)[0] for each in given]
        else:
            column[:] = as_number(given)[0]
        outer, dot, inner = ("", "", key) if key in info else key.rpartition(".")
        if (flags := look_up(info, f"{outer}{dot}_{inner}")) is not None:
            column[~np.asarray(flags, bool)] = math.nan
        if not np.isnan(column).all():
            reader.offered.faults[key] = ""
    return numbers
