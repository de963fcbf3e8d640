"""Findings about an env's rewards, observations and actions, which random play can show."""

import math
from collections.abc import Iterator

import numpy as np

from rlrun.diagnosis.finding import Finding, Setup
from rlrun.diagnosis.survey import Survey
from rlrun.envs.checks.goals import goal_entries
from rlrun.envs.checks.trial import Trial
from rlrun.evaluation.contest import counted, number
from rlrun.spaces.observations import Observations

FEWEST_STEPS = 100  # from which anything is concluded

_FEWEST_EPISODES = 5
_HUGE_REWARD, _TINY_REWARD = 300, 2e-3
_HUGE_INPUT = 100  # saturates a new network's first layer
_TINY_INPUT, _TINY_TO_NORMALIZE = 2e-3, 2e-6  # the normaliser enlarges by 1e4 at most
_OFFSET = 100  # times the rewards' range
_FAINT = 0.02  # a reward's weight after discounting
_MYOPIC, _SHORT = 0.8, 0.95  # discounts


def of_trial(trial: Trial, setup: Setup, will_find_rewards: bool) -> list[Finding]:
    """All that a trial with random actions shows."""
    survey, steps = Survey(), trial.outcomes
    if trial.steps < FEWEST_STEPS or not steps:
        return []
    seen, reached = (
        {name: np.array([obs[name] for obs in each]) for name in each[0]}
        for each in zip(*trial.observations, strict=True)
    )
    survey.add_observations(setup.env.spaces.observations, seen, reached)
    survey.add_rewards(*map(np.array, zip(*steps, strict=True)))
    survey.add_episodes(trial.episodes)
    findings = [*of_scales(survey, setup)]
    if not will_find_rewards:
        findings += of_silence(survey, setup, "random")
    if not trial.actions_move_it and survey.has_varied and not trial.actions_pay:
        findings += [idle_actions(False, f"{trial.compared_steps:,} steps")]
    elif not trial.actions_pay and survey.returns[0] < survey.returns[1]:
        findings += [idle_actions(True, f"{trial.compared_steps:,} steps")]
    return [*findings, *of_discount(survey, setup, trial.actions_move_it)]


def idle_actions(do_they_move_it: bool, evidence: str) -> Finding:
    """For an env in which other actions, from the same seed, gave the same rewards."""
    same = "rewards" if do_they_move_it else "observations and rewards"
    where = (
        "the reward depends on what the action changes"
        if do_they_move_it
        else "step() uses its action"
    )
    return Finding(
        "actions_change_nothing",
        f"Other actions gave the very same {same} in {evidence}. Check that {where}.",
    )


def of_scales(survey: Survey, setup: Setup) -> Iterator[Finding]:
    """What a few steps are enough to show."""
    layout = setup.env.spaces.observations
    has_news = survey.has_varied if survey.lengths[1] == 1 else survey.has_moved
    # One constant number is how an env says that it has no state.
    if not has_news and (survey.has_varied or layout.images or layout.width > layout.stack):
        extent = " within an episode" * survey.has_varied
        yield Finding(
            "observation_constant",
            f"The observation never changed{extent}, so the policy is blind. Check that step() "
            "builds it from the present state.",
        )
    if not setup.algorithm.is_bandit:  # whose regression is exact at any scale
        yield from _of_inputs(survey, layout, setup.normalizes_obs)
        yield from _of_reward_scale(survey, setup)


def of_silence(survey: Survey, setup: Setup, kind: str) -> Iterator[Finding]:
    """Of rewards that tell nothing. `kind` is that of the episodes."""
    low, high = survey.returns if survey.n_episodes else survey.rewards
    if not math.isclose(low, high, rel_tol=1e-9) or 0 < survey.n_episodes < _FEWEST_EPISODES:
        return
    evidence = counted(
        survey.n_episodes or survey.n_steps, f"{kind} {'episode' if survey.n_episodes else 'step'}"
    )
    advice = "If only a goal pays, reward progress too, or begin nearer, with callbacks.curriculum."
    if len(goal_entries(setup.env.spaces)) == 2:
        if setup.algorithm.relabels_goals:
            return
        advice = (
            "Try algo.replay=hindsight"
            + " with algo=sac or algo=dqn" * (not setup.setting("replay"))
            + "."
        )
    if survey.rewards == (0, 0) and not low:
        yield Finding("reward_never_seen", f"There was no reward in {evidence}. {advice}")
    else:
        yield Finding(
            "reward_constant",
            f"The reward was a constant {number(low)} for each of {evidence}, so no action looks "
            f"better than another. {advice}",
        )


def of_discount(survey: Survey, setup: Setup, actions_move_it: bool) -> Iterator[Finding]:
    """Where rewards come at once and no action changes what follows, any discount will do."""
    gamma, length = setup.setting("gamma"), survey.lengths[1]
    if gamma is None or gamma == 1 or setup.algorithm.is_bandit:
        return
    horizon = counted(round(1 / (1 - gamma)), "step")
    reach = f"The discount algo.gamma={gamma:g} looks about {horizon} ahead"
    # A short discount suits holding something steady, but not paying now to gain later.
    low, high = survey.rewards
    highest = _SHORT if min(-low, high) > 0.1 * max(-low, high) else _MYOPIC
    if 2 < survey.wait < math.inf and gamma ** (survey.wait - 1) < _FAINT:
        wanted = 1 - 10.0 ** -max(2, math.ceil(math.log10(survey.wait)))
        yield Finding(
            "discount_too_short",
            f"{reach}, but the reward that tells takes about {survey.wait:,.0f} steps to come. "
            f"Try algo.gamma={wanted:g}.",
        )
    elif actions_move_it and gamma <= highest and length >= 10 / (1 - gamma) - 1e-6:
        yield Finding(
            "discount_too_short",
            f"{reach}, and episodes last up to {length:,.0f}. Try algo.gamma=0.99.",
        )


def _of_inputs(survey: Survey, layout: Observations, is_normalized: bool) -> Iterator[Finding]:
    def label(place: int) -> str:
        column = np.flatnonzero(layout.real_valued())[place] % (layout.width // layout.stack)
        for entry in layout.flat:
            if column < entry.width:
                break
            column -= entry.width
        return entry.label + f"[{column}]" * (entry.width > 1)

    if not is_normalized and survey.sizes.max() > _HUGE_INPUT:
        yield Finding(
            "observation_huge",
            f"The {label(int(survey.sizes.argmax()))} is huge, typically "
            f"{number(survey.sizes.max())}, and a network learns poorly from numbers of that "
            "scale. Try normalize.obs=true.",
        )
    spreads = survey.spreads[survey.spreads > 0]
    if len(spreads) and (usual := np.median(spreads)) < (
        _TINY_TO_NORMALIZE if is_normalized else _TINY_INPUT
    ):
        is_beyond = usual < _TINY_TO_NORMALIZE
        advice = "Scale them up in the env" if is_beyond else "Try normalize.obs=true"
        yield Finding(
            "observation_tiny",
            f"The observation's numbers vary by a tiny {usual:.2g}, a scale that a network hardly "
            f"sees. {advice}.",
        )


def _of_reward_scale(survey: Survey, setup: Setup) -> Iterator[Finding]:
    (low, high), size = survey.rewards, survey.reward_size
    largest, spread = max(-low, high), high - low
    if survey.n_episodes:  # whose returns show a rare reward that the sampled steps have missed
        (worst, best), longest = survey.returns, survey.lengths[1]
        largest, spread = (
            max(largest, max(-worst, best) / longest),
            max(spread, (best - worst) / longest),
        )
    if size > _OFFSET * spread > 0 and survey.lengths[0] == survey.lengths[1]:
        yield Finding(
            "reward_constant",
            f"The reward is almost constant: it stays within {spread:.2g} of {number(low)}. "
            "Subtract that in the env, so that its differences show.",
        )
    elif not setup.normalizes_reward and (size > _HUGE_REWARD or (size and largest < _TINY_REWARD)):
        extreme = "huge" if size > _HUGE_REWARD else "tiny"
        yield Finding(
            f"reward_{extreme}",
            f"The rewards are {extreme}, typically {size:.2g}, and a network learns values best at "
            "a scale near 1. Try normalize.reward=true.",
        )
