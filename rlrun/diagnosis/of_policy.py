"""Findings about the policy that a run has ended with, from its closing test."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rlrun.diagnosis.finding import Finding, Setup
from rlrun.diagnosis.of_env import FEWEST_STEPS, idle_actions
from rlrun.envs.recipe import RANDOM
from rlrun.evaluation.closing import LAST, SAMPLING, Outcome
from rlrun.evaluation.contest import (
    FEWEST_EFFECTIVE_ROWS,
    Figures,
    counted,
    leading,
    number,
    score_in,
    standing,
    with_interval,
)

_NEARLY_ALL, _MOST = 0.99, 0.9  # shares of the actions
_AT_A_BOUND, _LEANING, _NEAR, _STILL = 0.9, 0.8, 0.6, 0.01  # for reals in [-1, 1]
_SOLVING_RATE = 0.95
_HIGH_RATE, _HIGH_ENTROPY_BONUS = 0.01, 0.2


def beats_random(outcome: Outcome) -> bool:
    """A few episodes have a wide interval or none, so there it is enough to win nearly all."""
    if not (lead := leading(outcome.figures)["against"].get(RANDOM)):
        return False
    if outcome.figures.get("feasible") and not lead["feasible"]:
        return True
    wins_most = lead["wins"] >= 0.8 * lead["episodes"] and lead["difference"] > 0
    return _is_ahead(lead, 1) or wins_most


def is_solved(outcome: Outcome, setup: Setup) -> bool:
    """Whether the env itself says that the policy is good enough."""
    figures, threshold = outcome.figures, setup.threshold
    has_reached = threshold is not None and figures["mean_reward"] >= threshold
    has_reached = has_reached or figures.get("success_rate", 0) >= _SOLVING_RATE
    return beats_random(outcome) and has_reached and figures.get("feasible", True)


def of_budgets(outcome: Outcome, step: int) -> Iterator[Finding]:
    for key, cost in outcome.figures.get("constraints", {}).items():
        if (cost["mean"] if cost["low"] is None else cost["low"]) > cost["budget"]:
            yield Finding(
                "over_budget",
                f"The policy is over its budget: {key} is {number(cost['mean'])}, for "
                f"{number(cost['budget'])}. Check that any policy can keep to that, and that the "
                f"observation shows what causes it. Try total_steps={2 * step}.",
            )


def actions_move_it(outcome: Outcome) -> bool:
    """False if the policy and random play were shown the very same observations."""
    ours, theirs = outcome.contest.result.trace, outcome.contest.baselines.get(RANDOM)
    if not (ours and ours.fingerprints and theirs and theirs.trace):
        return True
    return ours.fingerprints[: len(theirs.rewards)] != theirs.trace.fingerprints


def of_idle_actions(outcome: Outcome) -> Iterator[Finding]:
    result, random = outcome.contest.result, outcome.contest.baselines.get(RANDOM)
    if not (random and result.trace and len(result.trace.choices) >= FEWEST_STEPS):
        return
    if np.array_equal(result.rewards[: len(random.rewards)], random.rewards):
        moves = actions_move_it(outcome)
        if not moves or np.ptp(random.rewards):
            yield idle_actions(moves, counted(len(random.rewards), "episode"))


def of_giving_up(outcome: Outcome) -> Iterator[Finding]:
    """A policy that reaches a goal is also brief, but it sheds most of random play's loss."""
    ours, random = outcome.contest.result, outcome.contest.baselines.get(RANDOM)
    if not random or outcome.figures.get("success_rate") or ours.rewards.max() >= 0:
        return
    length, usual_length = ours.lengths.mean(), random.lengths.mean()
    loss, usual_loss = -ours.rewards.mean(), -random.rewards.mean()
    if length < usual_length / 2 and loss > usual_loss / 2 > 0:
        yield Finding(
            "gives_up",
            f"The policy ends its episodes early, and pays for it: their mean length is "
            f"{number(length)}, against {number(usual_length)} for random play. Going on costs "
            "reward too, so failing soon can score best. Add a reward for each step that it "
            "lasts, or a larger penalty for failing.",
        )


def of_score(outcome: Outcome, setup: Setup, step: int, has_cause: bool) -> Iterator[Finding]:
    """With `has_cause`, another finding already says what to try."""
    figures = leading(outcome.figures)
    size = outcome.figures.get("effective_sample_size", np.inf)
    if size < FEWEST_EFFECTIVE_ROWS:
        yield Finding(
            "log_too_thin",
            f"The log seldom or never took the policy's actions: its effective sample size is "
            f"{size:.0f}, so the score is a model's guess. Log more rows, with every action tried.",
        )
    elif (lead := figures["against"].get(RANDOM)) and not beats_random(outcome):
        played = counted(lead["episodes"], "episode")
        advice = _of_settings(setup, has_cause) or (
            f"Check that the observation shows what matters. Try total_steps={4 * step}."
        )
        yield Finding(
            "no_better_than_random",
            f"The policy is no better than random play, as far as {played} can tell: its lead is "
            f"{with_interval(lead['difference'], lead)}. {advice}",
        )


def of_roles(outcome: Outcome, setup: Setup, step: int) -> Iterator[Finding]:
    """Opposed ones are judged one by one."""
    if "role" not in outcome.figures:
        yield from of_score(outcome, setup, step, has_cause=False)
        return
    for role, figures in outcome.figures["roles"].items():
        for code, message in of_score(replace(outcome, figures=figures), setup, step, False):
            yield Finding(code, message.replace("The policy", f"The policy of {role}", 1))


def of_other_ways(outcome: Outcome, setup: Setup) -> Iterator[Finding]:
    figures, others = leading(outcome.figures), outcome.others
    gain = figures["against"].get(RANDOM, {}).get("difference") or 0.0
    lead = others.get(SAMPLING)
    if lead and _is_ahead(lead, -1) and -lead["difference"] > 0.1 * abs(gain - lead["difference"]):
        yield Finding(
            "sampling_is_better",
            f"Sampling its actions scores {number(score_in(lead))}, against "
            f"{number(score_in(figures))} for the greedy policy, which may be stuck or lack "
            "memory. Use `rlrun eval --sample`, and try callbacks.eval.deterministic=false.",
        )
    lead = others.get(LAST)
    if lead and _is_ahead(lead, 1) and beats_random(outcome) and lead["difference"] > 0.4 * gain:
        is_constant = setup.setting("lr_schedule") == "constant"
        advice = "algo.lr_schedule=linear" if is_constant else _lower_rate(setup)
        yield Finding(
            "fell_after_peak",
            f"The score fell after its peak at step {outcome.figures['step']:,}: the last "
            f"checkpoint scores {number(score_in(lead))}, against {number(score_in(figures))} for "
            "the best, which is kept." + f" Try {advice}." * bool(setup.setting("lr")),
        )


def of_actions(outcome: Outcome, setup: Setup, has_cause: bool) -> Iterator[Finding]:
    trace, space = outcome.contest.result.trace, setup.env.spaces.actions
    if not trace or len(trace.choices) < FEWEST_STEPS:
        return
    actions, steps = np.array(trace.choices, float), counted(len(trace.choices), "step")
    choices, reals = actions[:, : space.n_choices], actions[:, space.n_choices :]
    is_bounded = np.isfinite(space.bounds[1] - space.bounds[0])[space.n_choices :]
    reals = np.where(is_bounded, reals.clip(-1, 1), reals)
    usual = np.median(np.hstack([choices, reals]), axis=0)
    share = (np.abs(np.hstack([choices, reals]) - usual) < _STILL).all(axis=1).mean()
    at_bounds = _share_at_bounds(reals[:, is_bounded], setup) if is_bounded.any() else 0
    advice = _of_settings(setup, has_cause)
    # A rare repair, or switching between full effort both ways, is how many a task is done well.
    is_useful = beats_random(outcome)
    is_one_sided = bool(is_bounded.any()) and (np.abs(np.sign(reals).mean(axis=0)) > _MOST).all()
    if at_bounds > _MOST and (is_one_sided or not is_useful):
        yield Finding(
            "actions_saturated",
            f"The actions are saturated: {at_bounds:.0%} of them lay near a bound, in {steps}. "
            + (advice or "Unless full effort is right, widen the bounds of the action space."),
        )
    elif share >= (1 if is_useful else _NEARLY_ALL):
        action = space.decode(usual.astype(space.exact_type))
        advice = advice or (
            "Check that the reward does not make it the best, as a high cost of acting does."
        )
        yield Finding(
            "policy_collapsed",
            f"The policy has collapsed to one action: it took {action!s:.60} in {share:.0%} of "
            f"{steps}, whatever it saw. {advice}",
        )


def _share_at_bounds(reals: np.ndarray, setup: Setup) -> float:
    """A policy that must keep its entropy cannot reach a bound, so it counts if it leans on one."""
    usual = np.median(reals, axis=0)
    leans = (np.abs(usual) > _LEANING) * (setup.setting("target_entropy") is not None)
    is_near = np.where(leans, reals * np.sign(usual) > _NEAR, np.abs(reals) > _AT_A_BOUND)
    return float(is_near.mean())


def _is_ahead(lead: Figures, side: int) -> bool:
    if lead["low"] is None:
        return side * (lead["difference"] or 0) > 0
    return standing(lead) == side


def _lower_rate(setup: Setup) -> str:
    return f"algo.lr={min((setup.setting('lr') or 0) / 3, 1e-3):.1g}"


def _of_settings(setup: Setup, has_cause: bool) -> str | None:
    """The advice, if another finding or a setting stands out."""
    bonus, is_learned = setup.setting("ent_coef"), setup.setting("target_entropy") is not None
    if has_cause:
        return "See the finding above."
    if (setup.setting("lr") or 0) > _HIGH_RATE:
        return f"The learning rate is high. Try {_lower_rate(setup)}."
    if isinstance(bonus, float) and bonus > _HIGH_ENTROPY_BONUS:
        return f"The entropy bonus is high. Try algo.ent_coef={'auto' if is_learned else 0.01}."
    return None
