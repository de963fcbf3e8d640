"""Messages between the trainer and an env worker, over a socket."""

import json
from collections.abc import Sequence
from multiprocessing.connection import Connection

import numpy as np
from safetensors.numpy import load, save

from rlrun.core.state import State, join, split

_TREE, _RAW = b"t", b"r"


def send(connection: Connection, message: State) -> None:
    """Sends any tree of arrays and plain values, as JSON and safetensors."""
    tree, arrays = split(message)
    connection.send_bytes(_TREE + json.dumps(tree).encode() + b"\n" + save(arrays))


def send_raw(connection: Connection, arrays: Sequence[np.ndarray], note: State) -> None:
    """Sends the bare bytes of arrays whose shapes the other side knows, and a `note` of plain
    values. It is for each step, since it takes a fraction of the time of `send`."""
    text = json.dumps(note).encode() if note else b""
    connection.send_bytes(b"".join([_RAW, *map(np.ndarray.tobytes, arrays), text]))


def receive(connection: Connection, into: Sequence[memoryview] = ()) -> State:
    """The next message. That of `send_raw` fills `into`, and its note is returned."""
    data = connection.recv_bytes()
    if data.startswith(_TREE):
        tree, _, arrays = data[1:].partition(b"\n")
        return join(json.loads(tree), load(arrays).__getitem__)
    start = len(_RAW)
    for memory in into:
        memory[:] = data[start : start + len(memory)]
        start += len(memory)
    return json.loads(data[start:]) if start < len(data) else {}


def bytes_of(arrays: Sequence[np.ndarray]) -> list[memoryview]:
    """The bytes of contiguous arrays, for `receive` to fill."""
    return [array.data.cast("B") for array in arrays]
