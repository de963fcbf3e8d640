"""Draws learning curves, with no window and none of pyplot's global state."""

import textwrap
import warnings
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rlrun.analysis.curves import Band
from rlrun.core.text import visible

# Okabe and Ito's colours, which people with colour blindness can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_AXES = {
    "steps": ("env steps", "evaluation reward"),
    "seconds": ("wall time (s)", "evaluation reward"),
    "regret": ("env steps", "cumulative regret"),
}
# A dollar in a user's name is no mathematics.
_STYLE = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}


def draw(
    stem: Path,
    kind: str,
    title: str,
    curves: list[tuple[str, int, Band]],
    metric: str | None = None,
) -> None:
    """Writes PNG and SVG. `curves` are (label, seeds, band), best first."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the SVG leaves the fonts to its viewer
        figure = Figure(figsize=(7.5, 4), dpi=130)
        axes, lines, labels = figure.subplots(), [], []
        for (label, seeds, band), colour in zip(curves, _COLOURS, strict=False):
            marker = "o" if len(band.x) <= 15 else ""
            lines += axes.plot(band.x, band.value, color=colour, marker=marker, markersize=3)
            axes.fill_between(band.x, band.low, band.high, color=colour, alpha=0.18, linewidth=0)
            labels.append(_wrapped(f"{label} ({seeds} seed{'s' * (seeds > 1)})"))
        if len(curves) > len(lines):
            title += f": the best {len(lines)} of {len(curves)} groups"
        axes.set_title(_wrapped(title), loc="left")
        axes.set_xlabel(_AXES[kind][0])
        quantity = visible(metric) if metric and kind != "regret" else _AXES[kind][1]
        axes.set_ylabel(f"{quantity} (IQM, 95% band)")
        axes.set_xlim(left=0)
        if kind != "seconds":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        columns = 3 if max(map(len, labels)) < 28 else 1
        axes.legend(
            lines, labels, loc="upper left", bbox_to_anchor=(0, -0.15), frameon=False, ncols=columns
        )
        for ending in ("png", "svg"):
            figure.savefig(f"{stem}.{ending}", bbox_inches="tight")


def _wrapped(text: str) -> str:
    return textwrap.fill(visible(text), 80, max_lines=4, placeholder=" ...")
