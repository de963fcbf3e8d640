"""A search's results as tables, for the terminal and the report."""

from collections.abc import Sequence

import numpy as np

from rlrun.analysis.statistics import estimate_iqm, feasible_first, probability_of_improvement
from rlrun.analysis.tables import Table, estimate_cells
from rlrun.runs.sweep import SUCCEEDED, Job
from rlrun.sweeps.search.trials import START, Trial, short_label, tests_of
from rlrun.system.terminal import figure


def trials_table(trials: Sequence[Trial]) -> Table:
    """In their order, with a column for each searched key."""
    keys = list(dict.fromkeys(key for trial in trials for key in trial.settings))
    rows = []
    for trial in trials:
        status = f"pruned {trial.rung}/8" if trial.status == "pruned" else trial.status
        status += ", over budget" * bool(trial.excess)
        values = [short_label(trial.settings.get(key, "")) for key in keys]
        rows.append([str(trial.number), status, figure(trial.mean), *values])
    return ["trial", "status", "mean", *(key.removeprefix("algo.") for key in keys)], rows


def test_results(jobs: Sequence[Job], winner: Trial, direction: str) -> tuple[Table, str] | None:
    """The scores on the test seeds, and a sentence that compares them. None if there are none."""
    rows, scores, excesses = [], {}, {}
    for name, tests in tests_of(jobs, winner).items():
        found = [job for job in tests if job.status in SUCCEEDED and job.score is not None]
        seeds = str(len(found)) if len(found) == len(tests) else f"{len(found)} of {len(tests)}"
        if found:
            scores[name], excesses[name] = np.array([(job.score, job.excess) for job in found]).T
            seeds += f", {over} over budget" if (over := np.count_nonzero(excesses[name])) else ""
            rows.append([name, seeds, *estimate_cells(estimate_iqm(scores[name]), ".5g")])
        elif tests:
            rows.append([name, seeds, "-", "-"])
    if not rows:
        return None
    verdict = ""
    if len(scores) == 2:
        sign = -1 if direction == "minimize" else 1
        sides = ((sign * scores[name], excesses[name]) for name in ("winner", START))
        chance = probability_of_improvement(*feasible_first(*sides))
        verdict = "P(winner beats start) is {} (95% interval: {}).".format(
            *estimate_cells(chance, ".2f")
        )
    return (["settings", "seeds", "IQM", "95% interval"], rows), verdict
