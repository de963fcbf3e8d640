"""The pieces of a report: an HTML page that needs no other file, and CSV files."""

import base64
import csv
import html
import importlib.util
import logging
from pathlib import Path
from typing import Any

from rlrun.analysis.tables import Table
from rlrun.core.text import as_cell, visible
from rlrun.errors import missing_extra

log = logging.getLogger(__name__)

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto }}
body {{ padding: 0 1rem; color: #222; background: #fff; overflow-wrap: anywhere }}
h2 {{ margin-top: 2rem }}
table {{ border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }}
th, td {{ text-align: left; padding: .25rem 1.2rem .25rem 0; border-bottom: 1px solid #ddd }}
th, td {{ overflow-wrap: break-word }}
.wide {{ overflow-x: auto }}
.warning {{ background: #fff4dc; border-left: 4px solid #e69f00; padding: .5rem .8rem }}
.verdict {{ font-size: 1.2rem; font-weight: 600; margin-bottom: .3rem }}
.note {{ color: #666 }}
.side {{ display: flex; flex-wrap: wrap; gap: 0 3rem }}
.side > div {{ max-width: 100% }}
h3 {{ font-size: 1rem; margin: .8rem 0 0 }}
.bars td {{ border: 0; padding: .05rem .8rem .05rem 0; white-space: nowrap }}
.bar {{ display: inline-block; height: .8rem; margin-right: .4rem; background: #0072b2 }}
img {{ width: 37rem; max-width: 100%; vertical-align: top }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def can_plot() -> bool:
    """Warns if it cannot."""
    if not (is_there := bool(importlib.util.find_spec("matplotlib"))):
        log.warning(missing_extra("Drawing the curves", "plot", "matplotlib"))
    return is_there


def page(title: str, body: list[str]) -> str:
    return _PAGE.format(title=html.escape(visible(title)), body="\n".join(body))


def write_page(path: Path, title: str, body: list[str]) -> None:
    path.write_text(page(title, body), encoding="utf-8")


def bars(labels: list[str], shares: list[float]) -> str:
    rows = (
        f'<tr>{tag("td", label)}<td><div class="bar" style="width: {12 * share:.2f}rem"></div>'
        f"{share:.1%}</td></tr>"
        for label, share in zip(labels, shares, strict=True)
    )
    return f'<table class="bars">{"".join(rows)}</table>'


def image(svg: Path | bytes, description: str) -> str:
    data = base64.b64encode(svg if isinstance(svg, bytes) else svg.read_bytes()).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/svg+xml;base64,{data}">'


def tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{html.escape(visible(text))}</{name}>"


def table(cells: Table) -> str:
    header, rows = cells
    lines = ["".join(tag("th", cell) for cell in header)]
    lines += ["".join(tag("td", cell) for cell in row) for row in rows]
    inside = "\n".join(f"<tr>{line}</tr>" for line in lines)
    return f'<div class="wide"><table>\n{inside}\n</table></div>'


def write_csv(path: Path, records: list[dict[str, Any]]) -> None:
    if records:
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(map(as_cell, records[0]))
            writer.writerows(map(_cell, record.values()) for record in records)


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return None if value != value else value  # NaN is an empty cell
    return as_cell(value)
