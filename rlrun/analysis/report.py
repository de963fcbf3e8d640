"""Writes a comparison's CSV files, its plots, and one HTML file that holds it all."""

import base64
import csv
import html
import importlib.util
import logging
import re
from pathlib import Path
from typing import Any

from rlrun.analysis.comparing import Comparison, Task
from rlrun.analysis.curves import bands
from rlrun.analysis.tables import Table, as_dict, as_tables, method
from rlrun.core.text import as_cell, visible
from rlrun.errors import missing_extra

log = logging.getLogger(__name__)

_OURS = re.compile(r"(steps|seconds|regret)(_[0-9]+)?\.(png|svg)|(groups|pairs|runs|curves)\.csv")
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>rlrun comparison</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto }}
body {{ padding: 0 1rem; color: #222; background: #fff; overflow-wrap: anywhere }}
h2 {{ margin-top: 2rem }}
table {{ border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }}
th, td {{ text-align: left; padding: .25rem 1.2rem .25rem 0; border-bottom: 1px solid #ddd }}
th, td {{ overflow-wrap: break-word }}
.wide {{ overflow-x: auto }}
.warning {{ background: #fff4dc; border-left: 4px solid #e69f00; padding: .5rem .8rem }}
img {{ width: 37rem; max-width: 100%; vertical-align: top }}
</style>
<h1>rlrun comparison</h1>
{body}
</html>
"""


def write_report(comparison: Comparison, folder: Path) -> None:
    """Writes the report's files into `folder`, in place of an earlier report's."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.iterdir() if (folder / "report.html").exists() else ():
        if _OURS.fullmatch(stale.name):
            stale.unlink()
    if not (can_plot := bool(importlib.util.find_spec("matplotlib"))):
        log.warning(missing_extra("Drawing the curves", "plot", "matplotlib"))

    body, points = [_tag("p", method(comparison))], list[dict[str, Any]]()
    body += [_tag("p", warning, ' class="warning"') for warning in comparison.warnings]
    for number, task in enumerate(comparison.tasks, start=1):
        body += [_tag("h2", task.name), *map(_table, as_tables(task))]
        suffix = f"_{number}" if len(comparison.tasks) > 1 else ""
        body += _curves(task, folder if can_plot else None, suffix, points)

    plain = as_dict(comparison)
    runs = [
        {"env": group["env"], "label": group["label"]} | run
        for group in plain["groups"]
        for run in group.pop("runs")
    ]
    if comparison.left_out:
        rows = [[str(path), why] for path, why in comparison.left_out]
        body += [_tag("h2", "Left out"), _table((["run", "why"], rows))]
    rows = [
        [str(run[key]) for key in ("path", "label", "seed")] + [f"{run['score']:.5g}"]
        for run in runs
    ]
    body += [_tag("h2", "Runs"), _table((["run", "group", "seed", "score"], rows))]

    files = {"groups": plain["groups"], "pairs": plain["pairs"], "runs": runs, "curves": points}
    for name, records in files.items():
        _write_csv(folder / f"{name}.csv", records)
    (folder / "report.html").write_text(_PAGE.format(body="\n".join(body)), encoding="utf-8")


def tables_as_html(comparison: Comparison) -> str:
    """The tables alone, for a notebook."""
    body = [_tag("p", method(comparison))]
    for task in comparison.tasks:
        body += [_tag("h4", task.name), *map(_table, as_tables(task))]
    body += [_tag("p", f"Left out {path}: {why}") for path, why in comparison.left_out]
    return "\n".join(body)


def _curves(
    task: Task, folder: Path | None, suffix: str, points: list[dict[str, Any]]
) -> list[str]:
    """Adds to `points`, draws into `folder`, and returns the images as HTML."""
    found, images = [(group, bands(group)) for group in task.groups], []
    for kind in ("steps", "seconds", "regret"):
        curves = [(group.label, len(group.runs), by[kind]) for group, by in found if kind in by]
        for label, _, band in curves:
            names = {"env": task.name, "label": label, "curve": kind}
            rows = zip(*(column.tolist() for column in band), strict=True)
            points += [names | dict(zip(("x", "iqm", "low", "high"), r, strict=True)) for r in rows]
        if curves and folder:
            from rlrun.analysis.plots import draw

            draw(folder / f"{kind}{suffix}", kind, task.name, curves, task.groups[0].measure.metric)
            data = base64.b64encode((folder / f"{kind}{suffix}.svg").read_bytes()).decode()
            images.append(f'<img alt="Curves by {kind}" src="data:image/svg+xml;base64,{data}">')
    return images


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{html.escape(visible(text))}</{name}>"


def _table(table: Table) -> str:
    header, rows = table
    lines = ["".join(_tag("th", cell) for cell in header)]
    lines += ["".join(_tag("td", cell) for cell in row) for row in rows]
    inside = "\n".join(f"<tr>{line}</tr>" for line in lines)
    return f'<div class="wide"><table>\n{inside}\n</table></div>'


def _write_csv(path: Path, records: list[dict[str, Any]]) -> None:
    if records:
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(records[0])
            writer.writerows(map(_cell, record.values()) for record in records)


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return None if value != value else value  # NaN is an empty cell
    return as_cell(value)
