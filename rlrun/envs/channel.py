"""State trees over a socket, as JSON and safetensors. Nothing is pickled."""

import json
from multiprocessing.connection import Connection

from safetensors.numpy import load, save

from rlrun.core.state import State, join, split


def send(connection: Connection, message: State) -> None:
    """Sends arrays and plain values to another process, without pickle."""
    tree, arrays = split(message)
    connection.send_bytes(json.dumps(tree).encode() + b"\n" + save(arrays))


def receive(connection: Connection) -> State:
    """The inverse of `send`."""
    tree, _, arrays = connection.recv_bytes().partition(b"\n")
    return join(json.loads(tree), load(arrays).__getitem__)
