"""Gives each label a colour that it keeps from one figure to the next."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from rlrun.errors import ConfigError

MOST_CURVES = 8  # in one figure

# Okabe and Ito's colours and three of Paul Tol's, which are made for colour-blind readers.
_PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"),
    *("#56B4E9", "#000000", "#882255", "#999933", "#332288"),
)
# Algorithms that are often drawn together never have to share a colour.
_OWN = ("ppo", "dqn", "sac", "a2c", "td3", "tqc", "pg", "qr_dqn", "pqn", "crossq")


def colours_of(figures: Iterable[Sequence[str]], chosen: Mapping[str, str]) -> dict[str, str]:
    """A label's text picks its colour, or the next one that is free in all of its `figures`."""
    for label, colour in chosen.items():
        if not re.fullmatch(r"#[0-9a-fA-F]{6}", colour):
            raise ConfigError(f"The colour of {label} must be like #0072B2, and not {colour!r}.")
    found, neighbours = dict(chosen), defaultdict[str, set[str]](set)
    for labels in figures:
        for label in labels[:MOST_CURVES]:
            neighbours[label].update(labels[:MOST_CURVES])
    for label in sorted(neighbours.keys() - chosen, key=lambda text: (text not in _OWN, text)):
        first = _OWN.index(label) if label in _OWN else zlib.crc32(ascii(label).encode())
        order = [_PALETTE[(first + step) % len(_PALETTE)] for step in range(len(_PALETTE))]
        taken = [found[other].upper() for other in neighbours[label] & found.keys()]
        found[label] = min(order, key=taken.count)
    return found
