"""Draws a search's history."""

import itertools
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rlrun.analysis.figures import Layout, save_figure
from rlrun.sweeps.search.trials import Trial


def draw_history(stem: Path, trials: list[Trial], direction: str) -> None:
    """Each trial's mean, and the best of those that had finished by then."""

    def points(status: str) -> tuple[list[int], list[float]]:
        found = [(t.number, t.mean) for t in trials if t.status == status and t.mean is not None]
        return [number for number, _ in found], [mean for _, mean in found]

    def draw(axes: Axes, layout: Layout) -> None:
        numbers, means = points("finished")
        best = list(itertools.accumulate(means, min if direction == "minimize" else max))
        drawn = {
            "finished": axes.plot(numbers, means, "o", color="#0072B2", markersize=3.5),
            "best so far": axes.step(numbers, best, where="post", color="#D55E00"),
        }
        if (pruned := points("pruned"))[0]:
            drawn["pruned, as it then stood"] = axes.plot(
                *pruned, "x", color="#777777", markersize=4
            )
        axes.set(xlabel="trial", ylabel="evaluation reward, mean over seeds")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        layout.legend(axes, [lines[0] for lines in drawn.values()], list(drawn))

    save_figure(stem, draw)
