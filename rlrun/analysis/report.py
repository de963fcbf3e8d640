"""Writes a comparison's CSV files, its figures, its LaTeX table, and one HTML file with it all."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.analysis import pages
from rlrun.analysis.colours import MOST_CURVES
from rlrun.analysis.comparing import Comparison, Task
from rlrun.analysis.curves import Band, bands
from rlrun.analysis.latex import as_latex
from rlrun.analysis.statistics import interquartile_mean
from rlrun.analysis.tables import as_dict, method, sections

_FIGURES = r"(steps|seconds|regret|aggregate|profiles|tradeoff)(_[0-9]+)*\.(png|svg|pdf)"
_OURS = re.compile(rf"{_FIGURES}|(groups|pairs|runs|curves|aggregates|profiles)\.csv")


def write_report(comparison: Comparison, folder: Path) -> None:
    """Writes the report's files into `folder`, in place of an earlier report's."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.iterdir() if (folder / "report.html").exists() else ():
        if _OURS.fullmatch(stale.name):
            stale.unlink()
    figures = folder if pages.can_plot() else None

    body, points = [pages.tag("p", method(comparison))], list[dict[str, Any]]()
    body += [pages.tag("p", warning, ' class="warning"') for warning in comparison.warnings]
    for number, (title, tables) in enumerate(sections(comparison)):
        body += [pages.tag("h2", title), *map(pages.table, tables)]
        if number < len(comparison.tasks):
            body += _trade_offs(comparison, number, figures) if figures else []
            body += _curves(comparison, number, figures, points)
        elif figures:
            body += _draw_aggregates(comparison, figures)

    plain = as_dict(comparison)
    runs = [
        {"env": group["env"], "label": group["label"]} | run
        for group in plain["groups"]
        for run in group.pop("runs")
    ]
    if comparison.left_out:
        rows = [[str(path), why] for path, why in comparison.left_out]
        body += [pages.tag("h2", "Left out"), pages.table((["run", "why"], rows))]
    rows = [
        [str(run[key]) for key in ("path", "label", "seed")] + [f"{run['score']:.5g}"]
        for run in runs
    ]
    body += [pages.tag("h2", "Runs"), pages.table((["run", "group", "seed", "score"], rows))]

    profiles = [
        {"label": each.label} | dict(zip(("level", "share", "low", "high"), row, strict=True))
        for each in comparison.aggregates
        for row in each.profile.T.tolist()
    ]
    files = {name: plain[name] for name in ("groups", "pairs", "aggregates")}
    for name, records in (files | {"runs": runs, "curves": points, "profiles": profiles}).items():
        pages.write_csv(folder / f"{name}.csv", records)
    (folder / "table.tex").write_text(as_latex(comparison), encoding="ascii")
    pages.write_page(folder / "report.html", "rlrun comparison", body)


def tables_as_html(comparison: Comparison) -> str:
    """The tables alone, for a notebook."""
    body = [pages.tag("p", method(comparison))]
    for title, tables in sections(comparison):
        body += [pages.tag("h4", title), *map(pages.table, tables)]
    body += [pages.tag("p", f"Left out {path}: {why}") for path, why in comparison.left_out]
    return "\n".join(body)


def _trade_offs(comparison: Comparison, number: int, folder: Path) -> list[str]:
    """A figure of the score by the cost, for each key that has had more than one budget."""
    from rlrun.analysis.plots import Point, draw_trade_off

    groups, images = comparison.tasks[number].groups, list[str]()
    for key in dict.fromkeys(key for group in groups for key in group.budgets):
        points = [
            Point(
                g.label,
                comparison.colours.get(g.label, ""),
                g.budgets[key],
                g.mean_costs[key],
                g.iqm,
            )
            for g in groups
            if key in g.budgets
        ]
        if len({point.budget for point in points}) > 1:
            stem = folder / f"tradeoff_{number + 1}_{len(images) + 1}"
            draw_trade_off(stem, key, comparison.measure.metric or "reward", points)
            images.append(pages.image(stem.with_suffix(".svg"), f"The score by {key}"))
    return images


def _curves(
    comparison: Comparison, number: int, folder: Path | None, points: list[dict[str, Any]]
) -> list[str]:
    """Adds a task's curves to `points`, draws them in `folder`, and returns them as HTML."""
    task, images = comparison.tasks[number], []
    suffix = f"_{number + 1}" if len(comparison.tasks) > 1 else ""
    found = [(group, bands(group)) for group in task.groups]
    for kind in ("steps", "seconds", "regret"):
        curves = {group.label: by[kind] for group, by in found if kind in by}
        for label, band in curves.items():
            names = {"env": task.name, "label": label, "curve": kind}
            rows = zip(*(column.tolist() for column in band), strict=True)
            points += [names | dict(zip(("x", "iqm", "low", "high"), r, strict=True)) for r in rows]
        if curves and folder:
            _draw_curves(comparison, task, kind, curves, folder / f"{kind}{suffix}")
            images.append(pages.image(folder / f"{kind}{suffix}.svg", f"Curves by {kind}"))
    return images


def _draw_curves(
    comparison: Comparison, task: Task, kind: str, curves: dict[str, Band], stem: Path
) -> None:
    from rlrun.analysis.plots import Series, draw_curves

    seeds = {group.label: len(group.runs) for group in task.groups}
    counted = {label: f"{count} seed{'s' * (count > 1)}" for label, count in seeds.items()}
    is_even = len(set(seeds.values())) == 1
    series = [
        Series(
            label if is_even else f"{label} ({counted[label]})",
            comparison.colours.get(label, ""),
            band,
        )
        for label, band in curves.items()
    ]
    env = task.groups[0].runs[0].env
    title = task.name
    if ".py:" in env:  # a figure is for others, to whom the user's folders mean nothing
        title = title.replace(env, Path(env).name, 1)
    if is_even:
        title += f", {counted[task.groups[0].label]}"
    baselines = {} if kind == "regret" else _baselines(task, comparison.measure.metric)
    quantity = "cumulative regret" if kind == "regret" else comparison.measure.metric
    draw_curves(stem, kind, title, quantity or "evaluation reward", series, baselines)


def _baselines(task: Task, tag: str | None) -> dict[str, float]:
    """Each one's score on the evaluation episodes, over the runs that have played it."""
    scores, figure = defaultdict(list), (tag or "eval/mean_reward").removeprefix("eval/")
    for run in (run for group in task.groups for run in group.runs):
        for name, score in run.baseline_scores(figure).items():
            scores[name].append(score)
    return {name: float(interquartile_mean(np.array(each))) for name, each in scores.items()}


def _draw_aggregates(comparison: Comparison, folder: Path) -> list[str]:
    from rlrun.analysis.plots import Series, draw_profiles, draw_scores

    scores, profiles = [], []
    for each in comparison.aggregates[:MOST_CURVES]:
        colour, iqm = comparison.colours[each.label], np.array([0, *each.estimates["iqm"]], float)
        scores.append(Series(each.label, colour, Band(*iqm[:, None])))
        profiles.append(Series(each.label, colour, Band(*each.profile)))
    interval = ", 95% interval" * any(np.isfinite(each.band.low[0]) for each in scores)
    title = f"Across {len(comparison.tasks)} envs"
    draw_scores(folder / "aggregate", title, f"normalised score (IQM{interval})", scores)
    draw_profiles(folder / "profiles", profiles)
    return [pages.image(folder / f"{name}.svg", name) for name in ("aggregate", "profiles")]
