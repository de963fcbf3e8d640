"""What a run's `run.json` says of its policy, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from rlrun.evaluation.contest import (
    Figures,
    counted,
    leading,
    lines_of_details,
    number,
    score_in,
    with_interval,
)


def verdict(manifest: Mapping[str, Any]) -> list[str]:
    """The test's score, or why there is none, and then a sentence for each cost and baseline."""
    lines = _scores(manifest)
    if manifest.get("best_excess"):
        lines.append("No checkpoint met the budget in its evaluation. The best is the nearest.")
    return lines


def _scores(manifest: Mapping[str, Any]) -> list[str]:
    if test := manifest.get("test"):
        played = f"The best checkpoint, of step {test['step']:,}, played {amount(test, 'new ')}."
        opening = f"Test {headline(test)}. {played}"
        if "role" in test:
            opening = f"Test of the best checkpoint, of step {test['step']:,}, on new episodes."
            opening += " Each role played the run's fixed opponent."
        return [opening, *lines_of_details(test), *_remarks(test)]
    lines = [f"No test: {why}."] if (why := manifest.get("untested")) else []
    if (score := manifest.get("best_mean_reward")) is not None:
        at = f" at step {manifest['best_step']:,}" if manifest.get("best_step") else ""
        others = "".join(
            f" There, {name} scores {number(scores['mean_reward'])}."
            for name, scores in manifest.get("eval_baselines", {}).items()
            if "mean_reward" in scores
        )
        roles = [f"{own:.5g} as {role}" for role, own in manifest.get("best_roles", {}).items()]
        scored = " and ".join(roles) or f"{score:.5g}"
        others = "" if roles else others
        lines.append(f"Best evaluation: {scored}{at}, which being picked may flatter.{others}")
    return lines


def headline(figures: Figures) -> str:
    """The score by the run's goal with its interval, and then the other figures that matter."""
    goal = leading(figures)
    name = goal.get("metric", "score")
    return ", ".join([f"{name}: {with_interval(score_in(goal), goal)}", *_beside(figures, name)])


def in_brief(test: Figures) -> str:
    """For a cell of a table."""
    text = with_interval(test["mean_reward"], test, "")
    text += f" as {test['role']}" if "role" in test else ""
    return text + ", over budget" * (not test.get("feasible", True))


def amount(figures: Figures, adjective: str = "") -> str:
    """What was played."""
    if (size := figures.get("effective_sample_size")) is not None:
        rows = counted(figures["episodes"], "held-out row")
        return f"{rows}, for a doubly robust estimate with an effective sample size of {size:,.0f}"
    return counted(figures["episodes"], f"{adjective}episode")


def _remarks(test: Figures) -> Iterator[str]:
    for name, why in test.get("failed", {}).items():
        yield f"The baseline {name} failed: {why}."
    if "capped" in test:
        yield f"The step cap cut {counted(test['capped'], 'episode')} short."
    elif cut := [name for name, each in leading(test)["against"].items() if "capped" in each]:
        yield (
            f"The step cap cut episodes of {' and '.join(cut)} short, but none of the policy's. "
            "So the lead depends on callbacks.eval.max_steps."
        )
    if "opponent" in test and "role" not in test:
        yield f"The opponent in all these games was {test['opponent']}."
    if "left_out" in test:
        yield f"These cases repeat validation, and are left out: {', '.join(test['left_out'])}."
    if share := test.get("share_in_validation"):
        yield f"The env has few episodes: validation had played {share:.0%} of these too."


def _beside(figures: Figures, name: str) -> Iterator[str]:
    if name != "score":
        yield f"reward {with_interval(figures['mean_reward'], figures, '')}"
    for tag, label in (("success_rate", "success"), ("win_rate", "won"), ("loss_rate", "lost")):
        if tag in figures and tag != name:
            yield f"{label} {figures[tag]:.0%}"
