"""Draws learning curves, and a comparison's, scores and performance profiles."""

import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from rlrun.analysis.colours import MOST_CURVES
from rlrun.analysis.curves import Band
from rlrun.analysis.figures import Layout, save_figure
from rlrun.analysis.statistics import Estimate

_X_LABELS = {"steps": "steps", "seconds": "wall time (s)", "regret": "steps"}
_MOST_MARKED = 15  # points

Baselines = Mapping[str, float]  # each is drawn as a straight line
_NONE: Baselines = {}


class Series(NamedTuple):
    """One group's line."""

    label: str
    colour: str
    band: Band


def draw_curves(
    stem: Path,
    kind: str,
    title: str,
    quantity: str,
    series: list[Series],
    baselines: Baselines = _NONE,
) -> None:
    """`series` are best first. If each has one point by steps, they stand side by side."""
    if len(series) > MOST_CURVES:
        title += f": the best {MOST_CURVES} of {len(series)} groups"
    series = series[:MOST_CURVES]
    quantity += " (IQM, 95% interval)" if _has_intervals(series) else ""
    places = {x for each in series for x in each.band.x}
    if kind == "steps" and len(places) == 1:
        return draw_scores(
            stem, f"{title}, at step {places.pop():,.0f}", quantity, series, baselines
        )

    return save_figure(stem, curve_drawing(kind, title, quantity, series, baselines))


def curve_drawing(
    kind: str, title: str, quantity: str, series: list[Series], baselines: Baselines
) -> Callable[[Axes, Layout], None]:
    """What draws curves by steps or by seconds."""

    def draw(axes: Axes, layout: Layout) -> None:
        _draw_lines(axes, layout, series, baselines)
        axes.set_title(layout.wrapped(title), loc="left")
        axes.set(xlabel=_X_LABELS[kind], ylabel=_upright(quantity, layout))
        axes.set_xlim(left=0)
        if kind != "seconds":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))

    return draw


def draw_scores(
    stem: Path, title: str, quantity: str, series: list[Series], baselines: Baselines = _NONE
) -> None:
    """A row for each series, with its one value and an error bar."""

    def draw(axes: Axes, layout: Layout) -> None:
        for row, (_, colour, band) in enumerate(series):
            axes.errorbar(band.value, [row], xerr=_errors(band), fmt="o", color=colour, capsize=3)
        labels = [layout.wrapped(each.label, share=0.35) for each in series]
        axes.set_yticks(range(len(series)), labels)
        axes.set_ylim(len(series) - 0.5, -0.5)
        axes.set_title(heading := layout.wrapped(title, share=0.55), loc="left")
        axes.set_xlabel(caption := _in_lines(quantity, layout, share=0.55))
        rows = len(series) * (2 + max(label.count("\n") for label in labels))
        lines = rows + 4.5 + heading.count("\n") + caption.count("\n")
        axes.figure.set_figheight(lines * 1.25 * layout.font / 72)  # type: ignore[union-attr]
        if baselines:
            layout.legend(axes, _draw_baselines(axes.axvline, baselines), [*baselines])

    save_figure(stem, draw)


class Point(NamedTuple):
    """One group's place in a trade-off."""

    label: str
    colour: str
    budget: float
    cost: float
    score: Estimate


def draw_trade_off(stem: Path, key: str, quantity: str, points: list[Point]) -> None:
    """Each group's score by its cost, with its budget as a dotted line."""

    def draw(axes: Axes, layout: Layout) -> None:
        marks, ordered = [], sorted(points, key=lambda point: point.budget)[:MOST_CURVES]
        for _, colour, budget, cost, score in ordered:
            errors = _errors(Band(*np.array([[cost, *score]], float).T))
            marks.append(
                axes.errorbar(
                    [cost], [score.value], errors, fmt="o", color=colour or None, capsize=3
                )
            )
            axes.axvline(budget, color=colour or None, linestyle=":", linewidth=1)
        axes.set(xlabel=f"{key} in an episode (dotted: its budget)")
        axes.set(ylabel=_upright(f"{quantity} (IQM)", layout))
        layout.legend(axes, marks, [point.label for point in ordered])

    save_figure(stem, draw)


def draw_profiles(stem: Path, series: list[Series]) -> None:
    """The share of each method's runs that score above each level."""

    def draw(axes: Axes, layout: Layout) -> None:
        _draw_lines(axes, layout, series)
        quantity = "share of runs above it" + " (95% interval)" * _has_intervals(series)
        axes.set(xlabel="normalised score", ylabel=_upright(quantity, layout), ylim=(-0.02, 1.02))

    save_figure(stem, draw)


def _draw_lines(
    axes: Axes, layout: Layout, series: list[Series], baselines: Baselines = _NONE
) -> None:
    lines: list[Any] = []
    for _, colour, band in series:
        marker = "o" if len(band.x) <= _MOST_MARKED else ""
        lines += axes.plot(band.x, band.value, color=colour, marker=marker, markersize=3)
        if len(band.x) == 1:  # a band of one point has no width
            axes.errorbar(band.x, band.value, _errors(band), fmt="none", color=colour, capsize=3)
        else:
            axes.fill_between(band.x, band.low, band.high, color=colour, alpha=0.18, linewidth=0)
    lines += _draw_baselines(axes.axhline, baselines)
    layout.legend(axes, lines, [*(each.label for each in series), *baselines])


def _draw_baselines(line: Callable[..., Any], baselines: Baselines) -> list[Any]:
    styles = zip(baselines.values(), itertools.cycle((":", "--", "-.")), strict=False)
    return [line(score, color="#555555", linestyle=style, linewidth=1.1) for score, style in styles]


def _errors(band: Band) -> np.ndarray | None:
    errors = np.array([band.value - band.low, band.high - band.value])
    return None if np.isnan(errors).any() else errors.clip(0)


def _has_intervals(series: list[Series]) -> bool:
    return any(not np.isnan(each.band.low).all() for each in series)


def _upright(text: str, layout: Layout) -> str:
    """Wrapped to the height of the axes."""
    return _in_lines(text, layout, share=0.8 * layout.height / layout.width)


def _in_lines(text: str, layout: Layout, share: float) -> str:
    """If it is too long for a line, its closing remark in brackets gets one of its own."""
    quantity, bracket, remark = text.rpartition(" (")
    if not bracket or len(text) <= layout.characters * share:
        return layout.wrapped(text, share)
    return f"{layout.wrapped(quantity, share)}\n{layout.wrapped('(' + remark, share)}"
