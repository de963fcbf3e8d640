"""A comparison as plain values, for JSON and CSV, and as text, for the terminal and the report."""

from typing import Any

from rlrun.analysis.comparing import Comparison, Group, Task
from rlrun.analysis.statistics import FEWEST_SEEDS, Estimate
from rlrun.core.text import table, visible

Table = tuple[list[str], list[list[str]]]  # a header, and rows

_LONG_LABEL = 40


def as_dict(comparison: Comparison) -> dict[str, Any]:
    """The comparison as plain data, for JSON."""
    groups, pairs = [], []
    for task in comparison.tasks:
        for group in task.groups:
            iqm, scores = group.iqm, group.scores().tolist()
            runs = [
                {"path": str(run.path), "seed": run.seed, "step": int(steps[-1]), "score": score}
                for run, (steps, _), score in zip(group.runs, group.curves, scores, strict=True)
            ]
            groups.append(
                {"env": task.name, "label": group.label, "seeds": len(runs), "step": group.step}
                | {"iqm": iqm.value, "low": iqm.low, "high": iqm.high, "worst": group.worst}
                | _budget_columns(group)
                | {"runs": runs}
            )
        for pair in task.pairs:
            chance = pair.probability
            pairs.append(
                {"env": task.name, "first": pair.first.label, "second": pair.second.label}
                | {"first_step": pair.steps[0], "second_step": pair.steps[1]}
                | {"probability": chance.value, "low": chance.low, "high": chance.high}
            )
    aggregates = [
        {"label": each.label, "runs": each.n_runs, "statistic": name} | estimate._asdict()
        for each in comparison.aggregates
        for name, estimate in each.estimates.items()
    ]
    return {
        "score": comparison.measure.score,
        "metric": comparison.measure.metric or "eval/mean_reward",
        "groups": groups,
        "pairs": pairs,
        "aggregates": aggregates,
        "ranges": {env: list(ends) for env, ends in comparison.ranges.items()},
        "left_out": [{"path": str(path), "why": why} for path, why in comparison.left_out],
        "warnings": comparison.warnings,
    }


def _budget_columns(group: Group) -> dict[str, Any]:
    columns = {f"budget/{key}": budget for key, budget in group.budgets.items()}
    columns |= {f"cost/{key}": cost for key, cost in group.mean_costs.items()}
    return columns and columns | {"feasible": not group.excess}


def _budget_cell(group: Group) -> str:
    if not group.budgets:
        return "no budget"
    costs = (
        f"{key} {group.mean_costs[key]:.4g} of {most:g}" for key, most in group.budgets.items()
    )
    seeds = f"{int((group.excesses() == 0).sum())} of {len(group.runs)} seeds within"
    return f"{'OVER' if group.excess else 'within'}: {', '.join(costs)} ({seeds})"


def method(comparison: Comparison) -> str:
    """A sentence that says how the scores were worked out."""
    return (
        f"Score: {comparison.measure}. "
        "IQM: the interquartile mean over seeds, with its 95% bootstrap interval."
    )


def as_text(comparison: Comparison) -> str:
    """The method, the tables, and the runs that are left out."""
    lines = [visible(method(comparison))]
    for title, tables in sections(comparison):
        lines += ["", visible(title), "\n\n".join(table(*each) for each in tables)]
    lines += ["", *(visible(f"Left out {path}: {why}") for path, why in comparison.left_out)]
    return "\n".join(lines)


def sections(comparison: Comparison) -> list[tuple[str, list[Table]]]:
    """A title and tables for each task, and then for any aggregates."""
    found = [(task.name, _task_tables(task)) for task in comparison.tasks]
    if not comparison.aggregates:
        return found
    rows = [
        [
            each.label,
            str(each.n_runs),
            *estimate_cells(each.estimates["iqm"], ".2f"),
            *(f"{each.estimates[name].value:.2f}" for name in ("median", "mean", "optimality_gap")),
        ]
        for each in comparison.aggregates
    ]
    header = ["method", "runs", "IQM", "95% interval", "median", "mean", "optimality gap"]
    ranges = [[env, f"{low:.5g}", f"{high:.5g}"] for env, (low, high) in comparison.ranges.items()]
    title = f"Across the {len(comparison.tasks)} envs, normalised"
    return [*found, (title, [(header, rows), (["env", "counts as 0", "counts as 1"], ranges)])]


def _task_tables(task: Task) -> list[Table]:
    """The tables of a task's groups and of their pairs."""
    # Two long labels in a row would not fit a terminal, so pairs then go by number.
    labels = [group.label for group in task.groups]
    is_long = len(labels) > 1 and max(map(len, labels)) > _LONG_LABEL
    short = {label: f"#{n}" if is_long else label for n, label in enumerate(labels, start=1)}
    groups = [
        [
            f"{short[group.label]} {group.label}" if is_long else group.label,
            str(len(group.runs)),
            f"{group.step:,}",
            *estimate_cells(group.iqm, ".5g"),
            f"{group.worst:.5g}",
        ]
        for group in task.groups
    ]
    pairs = [
        [
            short[pair.first.label],
            short[pair.second.label],
            " and ".join(f"{step:,}" for step in dict.fromkeys(pair.steps)),
            *estimate_cells(pair.probability, ".2f"),
        ]
        for pair in task.pairs
    ]
    header = ["group", "seeds", "step", "IQM", "95% interval", "worst seed"]
    if any(group.budgets for group in task.groups):
        header.append("budget")
        for row, group in zip(groups, task.groups, strict=True):
            row.append(_budget_cell(group))
    tables = [(header, groups)]
    if pairs:
        tables.append((["A", "B", "at step", "P(A beats B)", "95% interval"], pairs))
    return tables


def estimate_cells(estimate: Estimate, style: str) -> list[str]:
    """Its value and its interval."""
    value, low, high = estimate
    interval = f"needs {FEWEST_SEEDS} seeds" if low is None else f"{low:{style}} to {high:{style}}"
    return [f"{value:{style}}", interval]
