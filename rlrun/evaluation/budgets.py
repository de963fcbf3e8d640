"""How some episodes stand against the budgets of `env.constraints`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlrun.core.intervals import mean_interval

Budgets = Mapping[str, float]


def excess(means: Mapping[str, float], budgets: Budgets) -> float:
    """The most by which a mean cost is over its budget, as a share of that. 0 is within all."""
    over = [(means[key] - budget) / (abs(budget) or 1) for key, budget in budgets.items()]
    return round(max([0.0, *over]), 9)


def excess_of(costs: Mapping[str, np.ndarray], budgets: Budgets, errors: float = 0) -> float:
    """Of each episode's costs. Their means are first raised by so many standard `errors`."""
    raised = {
        key: float(costs[key].mean() + errors * costs[key].std() / np.sqrt(len(costs[key])))
        for key in budgets
    }
    return excess(raised, budgets)


def budget_figures(costs: Mapping[str, np.ndarray], budgets: Budgets) -> dict[str, Any]:
    """As `run.json` has them. Nothing without budgets."""
    figures = {}
    for key, budget in budgets.items():
        low, high = mean_interval(costs[key]) or (None, None)
        figures[key] = {"budget": budget, "mean": float(costs[key].mean()), "low": low}
        figures[key] |= {"high": high, "share_over": float((costs[key] > budget).mean())}
    is_feasible = not excess_of(costs, budgets)
    return {"constraints": figures, "feasible": is_feasible} if budgets else {}
