"""Opponents for `rlrun eval --opponent`, against which the game presets are measured."""

import functools
from typing import Any

import numpy as np

_LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def perfect_tic_tac_toe(observation: Any, mask: np.ndarray) -> int:
    """Any of the minimax moves, at random."""
    board = tuple((observation["observation"] @ [1, -1]).ravel().tolist())
    values = {square: _value_of(board, square) for square in np.flatnonzero(mask).tolist()}
    best = max(values.values())
    return int(np.random.choice([square for square, value in values.items() if value == best]))


def _value_of(board: tuple[int, ...], square: int) -> int:
    """For the player to move, whose marks are 1."""
    return -_value(tuple(-1 if at == square else -mark for at, mark in enumerate(board)))


@functools.cache
def _value(board: tuple[int, ...]) -> int:
    if any(sum(board[at] for at in line) == -3 for line in _LINES):
        return -1
    return max((_value_of(board, at) for at, mark in enumerate(board) if not mark), default=0)


def tactical_connect_four(observation: Any, mask: np.ndarray) -> int:
    """Wins if it can, and else blocks if it must, and else plays at random."""
    planes, legal = observation["observation"], np.flatnonzero(mask)
    rows = (planes.sum(axis=2) == 0).sum(axis=0) - 1  # where a piece would land
    for plane in (planes[..., 0], planes[..., 1]):
        for column in legal:
            if _completes_four(plane, rows[column], column):
                return int(column)
    return int(np.random.choice(legal))


def _completes_four(plane: np.ndarray, row: int, column: int) -> bool:
    def run(down: int, across: int) -> int:
        length, r, c = 0, row + down, column + across
        while 0 <= r < 6 and 0 <= c < 7 and plane[r, c]:
            length, r, c = length + 1, r + down, c + across
        return length

    return any(run(d, a) + run(-d, -a) >= 3 for d, a in ((0, 1), (1, 0), (1, 1), (1, -1)))
