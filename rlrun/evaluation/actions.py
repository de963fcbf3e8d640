"""How often a policy took each action."""

import itertools
from typing import Any

import numpy as np

from rlrun.evaluation.trace import Trace
from rlrun.spaces.spaces import Spaces

_MOST_PARTS, _MOST_CHOICES, _BINS = 12, 20, 10


def action_shares(trace: Trace | None, spaces: Spaces) -> list[dict[str, Any]]:
    """For each of an action's first parts: a `name`, and the `labels` and `shares` of its values.
    Reals are in bins, in the env's own units."""
    if not (trace and trace.choices):
        return []
    actions, taken, parts = spaces.actions, np.array(trace.choices), []
    low, high, centre, radius = actions.bounds
    for index in range(min(actions.size, _MOST_PARTS)):
        if index < actions.n_choices:
            counts = np.bincount(taken[:, index].astype(int), minlength=actions.counts[index])
            shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CHOICES])
            names = (
                spaces.table.arms if spaces.table else range(int(low[index]), int(high[index]) + 1)
            )
            labels, counts = [str(names[choice]) for choice in shown], counts[shown]
        else:
            values = (centre[index] + radius[index] * taken[:, index]).clip(low[index], high[index])
            ends = None if index in actions.unbounded else (low[index], high[index])
            counts, edges = np.histogram(values, _BINS, ends)
            labels = [f"{a:.3g} to {b:.3g}" for a, b in itertools.pairwise(edges.round(12) + 0.0)]
        name = "action" if actions.size == 1 else f"action[{index}]"
        parts.append({"name": name, "labels": labels, "shares": (counts / len(taken)).tolist()})
    return parts
