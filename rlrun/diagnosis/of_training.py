"""Findings about how training went: its values, and its scores over time."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import numpy as np

from rlrun.core.intervals import mean_interval
from rlrun.diagnosis.finding import Finding, Setup
from rlrun.envs.episodes import Episode
from rlrun.envs.recipe import RANDOM
from rlrun.evaluation.closing import Outcome
from rlrun.evaluation.contest import number
from rlrun.evaluation.evaluator import Evaluator

_VALUED_ROWS, _MOST_REWARDS = 64, 100_000
_IMPOSSIBLE = 3  # times the largest return that the rewards allow
_LATE = 0.72  # of the run


class Window(NamedTuple):
    """The latest training episodes before a step."""

    step: int
    mean: float
    error: float  # the mean's standard error, or infinity
    length: int  # that they all had, or else 0

    @staticmethod
    def of(step: int, episodes: list[Episode]) -> "Window":
        rewards, count = np.array([each.reward for each in episodes]), len(episodes)
        error = float(rewards.std(ddof=1)) / math.sqrt(count) if count > 1 else math.inf
        length, *others = {each.length for each in episodes}
        return Window(step, float(rewards.mean()), error, 0 if others else length)


def diverged(evidence: str, setup: Setup) -> Finding:
    if setup.setting("gamma") == 1:
        advice = "algo.gamma=0.99"
    elif setup.setting("layer_norm") is False and not setup.setting("network"):
        advice = f"algo.layer_norm=true algo.lr={min(setup.setting('lr'), 1e-3):g}"
    else:
        advice = f"algo.lr={min((setup.setting('lr') or 1) / 3, 1e-3):.1g}"
    return Finding("values_diverge", f"The values have diverged: {evidence}. Try {advice}.")


def of_values(setup: Setup, longest_episode: float) -> Iterator[Finding]:
    """It runs the networks, so it is not for an algorithm with any of the user's code."""
    algorithm, buffer = setup.algorithm, setup.algorithm.buffer
    if not algorithm.n_updates:
        return
    rows = np.linspace(0, len(buffer) - 1, _VALUED_ROWS).astype(np.int64)
    if (values := algorithm.estimated_values(rows)) is None:
        return
    rewards = buffer.rewards(np.arange(0, len(buffer), 1 + len(buffer) // _MOST_REWARDS))
    rewards, gamma = np.asarray(rewards, float), setup.setting("gamma")
    steps = 1 / (1 - gamma) if gamma < 1 else longest_episode if longest_episode > 0 else math.inf
    # A reward counts as 1 at least, for a new network's noise and for any entropy bonus.
    possible = np.abs(rewards).max() + steps * max(1, math.sqrt((rewards**2).mean()))
    if (typical := float(np.median(np.abs(values)))) > _IMPOSSIBLE * possible:
        evidence = f"they are about {number(typical)}, and the rewards allow {number(possible)}"
        yield diverged(evidence, setup)


def of_rise(windows: list[Window], evaluator: Evaluator | None, step: int) -> Iterator[Finding]:
    """The training reward must have risen late. So must the `evaluator`'s scores, if it is given,
    since less exploring alone can lift that reward."""
    steps = np.array(evaluator.history.steps if evaluator else [])
    is_late = steps > _LATE * step
    has_curve = is_late.any() and not is_late.all()
    # A falling learning rate flattens the very end, so with a curve the second half will do.
    until = (0.55 if has_curve else _LATE) * step
    earlier = [each for each in windows[1:] if each.step <= until][-2:]
    if not earlier or windows[-2].step <= until:
        return
    first, before, last = windows[0], _pooled(earlier), _pooled(windows[-2:])
    noise = math.hypot(last.error, before.error) * (1 if has_curve else 2)
    if last.mean - before.mean <= max(0.2 * abs(last.mean - first.mean), noise):
        return
    if evaluator and has_curve:
        rewards = evaluator.history.values("mean_reward")
        late, early = (
            part[part.mean(axis=1).argmax()] for part in (rewards[is_late], rewards[~is_late])
        )
        gains = late - early  # on the same episodes
        luck = gains.std() / math.sqrt(len(gains))
        if not gains.mean() > max(0.1 * abs(late.mean() - first.mean), luck):
            return
    yield Finding(
        "still_rising",
        f"The score was still rising at the end: in training, from {number(before.mean)} by step "
        f"{before.step:,} to {number(last.mean)}. Try total_steps={3 * step}, in a new run or with "
        "`rlrun resume`.",
    )


def _pooled(windows: list[Window]) -> Window:
    steps, means, errors, _ = zip(*windows, strict=True)
    return Window(max(steps), fmean(means), math.hypot(*errors) / len(errors), 0)


def of_gap(
    windows: list[Window], evaluator: Evaluator, outcome: Outcome, setup: Setup
) -> Iterator[Finding]:
    """Only where validation has a set-up of its own. On the same one, sampling is the cause."""
    recipe, history = setup.env.recipe, evaluator.history
    floor = outcome.on_validation.get(RANDOM, {}).get("mean_reward")
    if (
        floor is None
        or not windows
        or not (recipe.eval_kwargs or recipe.eval_id or recipe.eval_cases)
    ):
        return
    rewards, lengths = history.values("mean_reward"), history.values("mean_ep_length")
    best, last = rewards[rewards.mean(axis=1).argmax()], windows[-1]
    # Two stretches of fixed data have unlike lengths.
    scale = lengths[0, 0] / last.length if last.length and not np.ptp(lengths) else 1
    trained, validated = scale * last.mean, float(best.mean())
    margin = 2 * scale * last.error + (mean_interval(best) or (0, validated))[1] - validated
    if trained - validated > max(0.5 * abs(trained - floor), margin) and trained > floor:
        adjusted = ", for episodes as long as validation's" * bool(scale != 1)
        yield Finding(
            "training_above_validation",
            f"Training scores {number(trained)}{adjusted}, far above the best validation score of "
            f"{number(validated)}. The policy overfits, or validation is another task. Train on "
            "more instances, and on ones like validation's, through env.kwargs.",
        )
