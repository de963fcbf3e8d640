"""A policy's episodes beside those of its baselines: the figures, their rows, and their text."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlrun.core.intervals import mean_interval
from rlrun.evaluation.budgets import budget_figures
from rlrun.evaluation.results import Evaluation, Goal

Figures = dict[str, Any]
"""Plain values, as `run.json` has them under `test`."""

FEWEST_EFFECTIVE_ROWS = 20  # for an interval from a log


@dataclass(frozen=True)
class Contest:
    """Each baseline has played the policy's cases in the same order, or the first of them."""

    result: Evaluation
    baselines: Mapping[str, Evaluation]

    def only(self, places: Sequence[int]) -> "Contest":
        kept = {name: each.only(places) for name, each in self.baselines.items()}
        played = {name: each for name, each in kept.items() if len(each.rewards)}
        return Contest(self.result.only(places), played)

    def figures(self, goal: Goal) -> Figures:
        """By the reward, and under `metric` by any other goal. Each role has its own under
        `roles`. If those are opposed, the rest is of the one that `role` names."""
        result = self.result
        roles = {
            role: self.only(result.places_of(role))._figures(goal)
            for role in dict.fromkeys(result.roles)
        }
        if role := result.leading_role:
            return roles[role] | {"role": role, "roles": roles}
        return self._figures(goal) | ({"roles": roles} if roles else {})

    def _figures(self, goal: Goal) -> Figures:
        result = self.result
        figures = self._by("mean_reward", 1) | {"episodes": result.n_distinct()}
        figures |= {name: _finite(value) for name, value in result.summary().items()}
        if result.capped:
            figures["capped"] = result.capped
        if result.effective_rows is not None:
            figures["effective_sample_size"] = result.effective_rows
        if goal.keys != Goal().keys:
            figures["metric"] = goal.keys | self._by(goal.metric, goal.sign, "value")
        for name, each in self.baselines.items():
            own = leading(figures)["against"][name]
            own |= budget_figures(each.info, goal.budgets)
            if each.capped:
                own["capped"] = each.capped
        return figures | budget_figures(result.info, goal.budgets)

    def rows(self) -> list[dict[str, Any]]:
        """One for each episode."""
        result = self.result
        columns: dict[str, list[Any]] = {"episode": [*range(1, len(result.rewards) + 1)]}
        columns |= {"name": [each.name for each in result.cases]} if result.cases[0].name else {}
        if not result.trace or result.trace.fingerprints:  # the rows of a table have no seeds
            columns["seed"] = [each.seed for each in result.cases]
        columns |= {"role": [*result.roles]} if result.roles else {}
        columns |= _columns(result)
        for name, each in self.baselines.items():
            columns |= {f"{name}/{key}": values for key, values in _columns(each).items()}
            ours = result.rewards[: len(each.rewards)]
            columns[f"{name}/difference"] = (ours - each.rewards).tolist()
        return [
            {
                key: _finite(values[at]) if at < len(values) else None
                for key, values in columns.items()
            }
            for at in range(len(result.rewards))
        ]

    def _by(self, metric: str, sign: int, label: str = "mean_reward") -> Figures:
        """A lead is positive where the policy is better. Repeats of one level count once."""
        ours, levels, against = self.result.values(metric), self.result.n_distinct(), {}
        for name, each in self.baselines.items():
            theirs = each.values(metric)
            own = ours[: len(theirs)]
            leads = np.where(np.isclose(own, theirs, 1e-9, 0), 0, sign * (own - theirs))
            paired = _by_level(leads, levels)
            against[name] = {
                label: _mean(theirs),
                "difference": _mean(leads),
                **_interval(paired, self.result, each),
                "wins": int((paired > 0).sum()),
                "losses": int((paired < 0).sum()),
                "episodes": len(paired),
            }
        interval = _interval(_by_level(ours, levels), self.result)
        return {label: _mean(ours), **interval, "against": against}


def leading(figures: Figures) -> Figures:
    """The part that is by the run's own goal."""
    return figures.get("metric", figures)


def score_in(figures: Figures) -> float:
    """The score of a part that `leading` gives, or of one of its baselines."""
    return figures["value"] if "value" in figures else figures["mean_reward"]


def standing(lead: Figures) -> int:
    """1 if the policy beats the baseline, -1 if it loses, and 0 if luck could explain the lead."""
    if lead["low"] is None:
        return 0
    return 1 if lead["low"] > 0 else -1 if lead["high"] < 0 else 0


def with_interval(value: float | None, figures: Figures, label: str = "95% interval ") -> str:
    if value is None:
        return "unknown"
    ends = figures["low"], figures["high"]
    if None in ends:
        return number(value)
    if math.isclose(*ends):
        return f"{number(value)} ({label}{number(value)} to {number(value)})"
    decimals = 1 - math.floor(math.log10(ends[1] - ends[0]))  # two digits of the interval's width
    style = f"z,.{max(decimals, 0)}f" if decimals < 7 and abs(value) < 1e12 else ".4g"
    return f"{value:{style}} ({label}{ends[0]:{style}} to {ends[1]:{style}})"


def number(value: float) -> str:
    """Four digits, or all of a whole part that has more."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def lines_against(figures: Figures) -> Iterator[str]:
    """A sentence for each baseline, by the run's own goal."""
    part = leading(figures)
    for name, lead in part["against"].items():
        theirs = score_in(lead)
        if theirs is None or lead["difference"] is None:
            continue
        opening = ("Cannot be told from", "Beats", "Loses to")[standing(lead)]
        if not (lead["wins"] or lead["losses"]):
            yield f"Equals {name} in every episode."
            continue
        if lead["low"] is None:
            opening = "Against"
        text = f"{opening} {name}, which scores {number(theirs)}: a lead of "
        text += with_interval(lead["difference"], lead, "")
        if "effective_sample_size" not in figures:  # one row's estimate says nothing
            text += f", better in {lead['wins']:,} and worse in {lead['losses']:,} of "
            text += counted(lead["episodes"], "episode")
        yield f"{text}.{_costs_of_a_baseline(lead)}"


def lines_of_roles(figures: Figures) -> Iterator[str]:
    """Each role's score, where there are several. Opposed ones have their baselines too."""
    roles = figures.get("roles", {})
    for role, own in roles.items() if len(roles) > 1 else ():
        score = with_interval(own["mean_reward"], own)
        yield f"As {role}: {score}, in {counted(own['episodes'], 'episode')}."
        yield from (f"  {line}" for line in lines_against(own) if "role" in figures)


def lines_of_details(figures: Figures) -> list[str]:
    """All that follows a score: its costs, its roles and its baselines."""
    against = () if "role" in figures else lines_against(figures)
    return [*lines_of_budgets(figures), *lines_of_roles(figures), *against]


def lines_of_budgets(figures: Figures) -> Iterator[str]:
    """A sentence for each cost."""
    for key, cost in figures.get("constraints", {}).items():
        where = "OVER" if cost["mean"] > cost["budget"] else "within"
        yield (
            f"Its {key} is {with_interval(cost['mean'], cost)}, {where} the budget of "
            f"{number(cost['budget'])}. Episodes over it: {cost['share_over']:.0%}."
        )


def _costs_of_a_baseline(lead: Figures) -> str:
    if "constraints" not in lead:
        return ""
    costs = ", ".join(f"{key} {number(each['mean'])}" for key, each in lead["constraints"].items())
    return f" That is {'within' if lead['feasible'] else 'over'} budget, with {costs}."


def _columns(result: Evaluation) -> dict[str, list[Any]]:
    columns = {"reward": result.rewards.tolist(), "length": result.lengths.tolist()}
    columns |= {} if result.successes is None else {"success": result.successes.tolist()}
    return columns | {f"info/{key}": values.tolist() for key, values in result.info.items()}


def _by_level(values: np.ndarray, levels: int) -> np.ndarray:
    if levels < len(values):
        values = np.array([values[level::levels].mean() for level in range(levels)])
    return values[~np.isnan(values)]


def _interval(values: np.ndarray, *sources: Evaluation) -> Figures:
    """Of one source's values, or of the differences between two."""
    sizes = [each.effective_rows for each in sources if each.effective_rows is not None]
    is_enough = min(sizes, default=np.inf) >= FEWEST_EFFECTIVE_ROWS
    interval = mean_interval(values, may_be_a_share=len(sources) == 1) if is_enough else None
    return dict(zip(("low", "high"), interval or (None, None), strict=True))


def _mean(values: np.ndarray) -> float | None:
    given = values[~np.isnan(values)]
    return float(given.mean()) if len(given) else None


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
