"""Puts the scores of several envs on one scale, and aggregates each method over them."""

from collections.abc import Mapping

import numpy as np

from rlrun.analysis.aggregates import aggregate
from rlrun.analysis.comparing import Comparison
from rlrun.analysis.labels import refuse_unknown
from rlrun.errors import ConfigError


def aggregate_envs(comparison: Comparison, ranges: Mapping[str, tuple[float, float]]) -> None:
    """A method is a label that every env has. `ranges` has the scores that count as 0 and 1, by
    env. Those that it leaves out go from their worst run to their best."""
    tasks, sign = comparison.tasks, comparison.measure.sign
    refuse_unknown(ranges, [task.name for task in tasks], "env")
    if len(tasks) < 2:
        return
    by_label = [{group.label: group.scores() for group in task.groups} for task in tasks]
    labels = list(dict.fromkeys(label for scores in by_label for label in scores))
    methods = [label for label in labels if all(label in scores for scores in by_label)]
    if others := [label for label in labels if label not in methods]:
        comparison.warnings.append(
            f"A label that is not on every env, such as {others[0]}, has no aggregate. If two "
            "labels are one method, give them one label."
        )
    if len(methods) < (1 if len(ranges) == len(tasks) else 2):
        return  # one method would only be measured against itself

    normalised: dict[str, list[np.ndarray]] = {label: [] for label in methods}
    for task, scores in zip(tasks, by_label, strict=True):
        seen = np.concatenate([scores[label] for label in methods])
        worst, best = ranges.get(task.name) or (seen.min(), seen.max())[::sign]
        if task.name in ranges and not 0 < sign * (best - worst) < np.inf:
            raise ConfigError(f"The range of {task.name} must go from a worse score to a better.")
        comparison.ranges[task.name] = float(worst), float(best)
        for label in methods:
            # Where all runs score alike, each is as good as the best.
            above = (
                (scores[label] - worst) / (best - worst) if best != worst else 1 + 0 * scores[label]
            )
            normalised[label].append(above)
    pooled = np.concatenate([each for scores in normalised.values() for each in scores])
    span = min(0.0, pooled.min()), max(1.0, pooled.max())
    found = [aggregate(label, scores, span) for label, scores in normalised.items()]
    comparison.aggregates = sorted(found, key=lambda each: -each.estimates["iqm"].value)
    if len(ranges) < len(tasks):
        comparison.warnings.append(
            "Scores are normalised from each env's worst run to its best, so the aggregates move "
            "with the runs that are compared. To publish them, fix each scale with --range."
        )
