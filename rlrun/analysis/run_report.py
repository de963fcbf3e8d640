"""One run as an HTML page."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlrun.analysis import pages
from rlrun.analysis.curves import Band
from rlrun.analysis.records import Record, compact, read_run
from rlrun.config.defaults import changed_settings
from rlrun.errors import ConfigError
from rlrun.evaluation.contest import number
from rlrun.evaluation.results import Goal
from rlrun.evaluation.verdict import verdict
from rlrun.runs.directory import RunDirectory, read_evaluations
from rlrun.system.paths import as_written

_SHOWN = 5  # of the worst episodes, and of the best
_BLUE, _ORANGE, _GREEN = "#0072B2", "#D55E00", "#009E73"
_MOST_POINTS = 500


def run_page(directory: RunDirectory) -> str:
    """It runs none of the run's code."""
    try:
        return pages.page(directory.path.resolve().name, [*_sections(directory)])
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ConfigError(f"The files of {directory.path} are damaged ({error!r:.80}).") from None


def _sections(directory: RunDirectory) -> Iterator[str]:
    record, manifest = read_run(directory.path), directory.read_manifest()
    details = directory.read_test()
    goal = Goal(
        *(
            record.settings.get(f"callbacks.eval.{key}") or usual
            for key, usual in Goal().keys.items()
        )
    )
    env = as_written(record.env).name if ".py:" in record.env else record.env
    state = f"{record.status} at step {record.step:,} after {record.wall_seconds:,.1f} s"
    yield pages.tag("p", f"{record.algo} on {env}, seed {record.seed}: {state}.", ' class="note"')
    first, *others = verdict(manifest) or ["It has no score, since it was never evaluated."]
    yield pages.tag("p", first, ' class="verdict"')
    yield from (pages.tag("div", line) for line in others)
    if not (record.test or manifest.get("untested")):
        yield pages.tag("p", "It has had no closing test. `rlrun eval` scores it on new episodes.")
    if manifest.get("error"):
        yield pages.tag("p", str(manifest["error"]), ' class="warning"')

    if "findings" in manifest:
        yield pages.tag("h2", "Findings")
        messages = [each["message"] for each in manifest["findings"]]
        yield from (pages.tag("p", message, ' class="warning"') for message in messages)
        yield "" if messages else pages.tag("p", "None.")

    yield pages.tag("h2", "Curves")
    yield from (
        _curves(record, goal, manifest.get("best_step"))
        if pages.can_plot()
        else [pages.tag("p", "They need matplotlib.")]
    )

    if details.get("actions"):
        yield pages.tag("h2", "The actions taken")
        yield _side_by_side(
            {
                each["name"]: pages.bars(each["labels"], each["shares"])
                for each in details["actions"]
            }
        )
    if details.get("episodes"):
        yield pages.tag("h2", "The worst and the best episodes")
        yield from _episodes(details["episodes"], goal)

    yield pages.tag("h2", "Settings that differ from the defaults")
    changed = changed_settings(directory.read_config())
    rows = [[key, _as_text(value), _as_text(usual)] for key, (value, usual) in changed.items()]
    yield pages.table((["key", "value", "default"], rows)) if rows else pages.tag("p", "None.")


def _curves(record: Record, goal: Goal, best_step: int | None) -> Iterator[str]:
    from rlrun.analysis.figures import as_svg
    from rlrun.analysis.plots import Series, curve_drawing

    is_reward = goal.metric == "mean_reward"
    quantity = "reward" if is_reward else goal.metric
    steps, scores = (
        read_evaluations(record.path) if is_reward else record.logged(f"eval/{goal.metric}")
    )
    if len(steps) and "role" not in (record.test or {}):
        series = [Series("validation", _BLUE, _plain_band(steps, scores))]
        if best_step in steps:
            at = steps == best_step
            series.append(Series("best checkpoint", _ORANGE, _plain_band(steps[at], scores[at])))
        drawing = curve_drawing(
            "steps", "Evaluations", quantity, series, record.baseline_scores(goal.metric)
        )
        yield pages.image(as_svg(drawing), "The evaluations, with the baselines as lines")
    steps, scores = record.logged("rollout/ep_rew_mean")
    if len(steps):
        series = [Series("mean of the last 100 episodes", _GREEN, _plain_band(steps, scores))]
        drawing = curve_drawing("steps", "Training, while it explores", "reward", series, {})
        yield pages.image(as_svg(drawing), "The reward in training")
    for title, quantity, tags, lines in _further_curves(record):
        curves = {label: record.logged(tag) for label, tag in tags.items()}
        series = [
            Series(label, colour, _plain_band(*curve))
            for (label, curve), colour in zip(curves.items(), (_BLUE, _GREEN), strict=True)
            if len(curve[0])
        ]
        if series:
            yield pages.image(as_svg(curve_drawing("steps", title, quantity, series, lines)), title)


def _further_curves(record: Record) -> Iterator[tuple[str, str, dict[str, str], dict[str, float]]]:
    """The title, the quantity, the tags and the straight lines of each cost's and role's figure."""
    for key, budget in record.budgets.items():
        tags = {"validation": f"eval/info/{key}", "training": f"rollout/info/{key}"}
        yield f"The cost {key}", "sum over an episode", tags, {"budget": budget}
    for found in filter(
        None, map(re.compile("rollout/role/(.+)/ep_rew_mean").fullmatch, record.tags())
    ):
        tags = {"validation": f"eval/role/{found[1]}/mean_reward", "training": found[0]}
        yield f"The role {found[1]}", "reward", tags, {}


def _plain_band(steps: np.ndarray, values: np.ndarray) -> Band:
    kept = np.unique(np.linspace(0, len(steps) - 1, _MOST_POINTS).astype(int))
    return Band(steps[kept], values[kept], *np.full((2, len(kept)), np.nan))


def _episodes(rows: list[dict[str, Any]], goal: Goal) -> Iterator[str]:
    column = {"mean_reward": "reward", "success_rate": "success", "mean_ep_length": "length"}.get(
        goal.metric, goal.metric
    )
    scored = [row for row in rows if row["reward"] is not None]
    ranked = sorted(scored, key=lambda row: (goal.sign * (row.get(column) or 0), row["reward"]))
    own = [
        key
        for key in rows[0]
        if key in ("name", "role", "seed", "reward", "length", "success") or key.startswith("info/")
    ]
    header = own + [key for key in rows[0] if key.endswith(f"/{column}") and key not in own]
    parts = {"Worst": ranked[:_SHOWN], "Best": ranked[::-1][:_SHOWN]}
    if len(ranked) <= 2 * _SHOWN:
        parts = {"All, from the worst": ranked}
    yield _side_by_side(
        {
            title: pages.table((header, [[_as_text(row[key]) for key in header] for row in part]))
            for title, part in parts.items()
        }
    )


def _side_by_side(parts: dict[str, str]) -> str:
    boxes = "".join(f"<div>{pages.tag('h3', title)}{part}</div>" for title, part in parts.items())
    return f'<div class="side">{boxes}</div>'


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return number(value) if abs(value) >= 1 else f"{value:.6g}"
    text = "" if value is None else value if isinstance(value, str) else compact(value)
    return text if len(text) <= 300 else f"{text[:300]} ..."
