"""Saves a figure for a screen and for a paper, with no window and none of pyplot's global state."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlrun.core.text import visible
from rlrun.errors import warn_once

# A dollar in a user's name is no mathematics. Publishers refuse Type 3 fonts.
_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}
_NO_GLYPH = (
    "The figures' font lacks a character of a label, which the PNG and PDF show as a box. Rename "
    "it with --label, or set font.family in your matplotlibrc."
)
_GLYPH_WIDTH = 0.58  # in font sizes, on average
_LEGEND_MARK = 5  # the room that a line in a legend takes, in characters


@dataclass(frozen=True)
class Layout:
    """A figure's width and its axes' height in inches, and its font size in points."""

    width: float
    height: float
    font: float
    endings: tuple[str, ...]

    @property
    def characters(self) -> int:
        """About how many fit across."""
        return int(self.width * 72 / (self.font * _GLYPH_WIDTH))

    def wrapped(self, text: str, share: float = 0.8) -> str:
        """To a share of the figure's width."""
        width = int(self.characters * share)
        return textwrap.fill(visible(text), width, max_lines=4, placeholder=" ...")

    def legend(self, axes: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
        """Beneath the axes, in as many columns as fit. The figure grows to make room."""
        figure, texts = axes.get_figure(root=True), [self.wrapped(label) for label in labels]
        assert figure
        longest = max(len(line) for text in texts for line in text.splitlines() or [""])
        columns = max(1, min(4, self.characters // (longest + _LEGEND_MARK)))
        style = {"frameon": False, "columnspacing": 1.0, "handlelength": 1.6}
        legend = figure.legend(handles, texts, loc="outside lower center", ncols=columns, **style)
        figure.set_figheight(
            figure.get_figheight() + legend.get_window_extent().height / figure.dpi
        )


_SCREEN = Layout(7.5, 4.0, 10, ("png", "svg"))
_COLUMN = Layout(3.25, 2.3, 8, ("pdf",))  # of a two-column paper


def save_figure(stem: Path, draw: Callable[[Axes, Layout], None]) -> None:
    """Has `draw` fill a figure of each layout, and saves those as PNG, SVG and PDF."""
    for layout in (_SCREEN, _COLUMN):
        with _drawn(draw, layout) as figure:
            for ending in layout.endings:
                figure.savefig(f"{stem}.{ending}")


def as_svg(draw: Callable[[Axes, Layout], None]) -> bytes:
    """The figure for a screen alone."""
    with _drawn(draw, _SCREEN) as figure:
        figure.savefig(file := io.BytesIO(), format="svg")
    return file.getvalue()


@contextmanager
def _drawn(draw: Callable[[Axes, Layout], None], layout: Layout) -> Iterator[Figure]:
    style: Any = _STYLE | {"font.size": layout.font, "lines.linewidth": layout.font / 7}
    with (
        matplotlib.rc_context(style | {"axes.titlesize": "medium"}),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        figure = Figure((layout.width, layout.height), dpi=130, layout="constrained")
        axes = figure.subplots()
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes, layout)
        yield figure
    for warning in map(str, (each.message for each in caught)):
        warn_once(_NO_GLYPH if warning.startswith("Glyph") else warning)
