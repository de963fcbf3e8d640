"""The closing test: the best policy and its baselines play episodes that picked nothing."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from rlrun.core.secrets import masked
from rlrun.envs.cases import Case, fresh_seed, named_cases, seeded_cases
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.recipe import RANDOM, SELF
from rlrun.errors import located
from rlrun.evaluation.baselines import Baseline, hides_variety
from rlrun.evaluation.contest import Contest, Figures, leading
from rlrun.evaluation.env import traced_env
from rlrun.evaluation.episodes import Contestant, Learned, Poll, play
from rlrun.evaluation.evaluator import Evaluator
from rlrun.evaluation.held_out import HeldOutRows, has_rows
from rlrun.evaluation.results import Evaluation, Goal

log = logging.getLogger(__name__)

SAMPLING, LAST = "sampling", "last"  # two other ways to play, which are tried if they look telling

_FEWEST = 5  # episodes, however long they are
_ENOUGH = 100  # episodes; the policy keeps so many, even if a baseline ran out of steps sooner
_NOT_NEW = (
    "the env gave only the episodes that picked this checkpoint. If it plays fixed data, keep "
    "some for env.test_kwargs or env.test_cases"
)
_ROWS_NOT_NEW = (
    "the held-out rows picked this checkpoint, or a wrapper stands before them. A plain table "
    "is tested with algo=linucb or algo=lints"
)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """`contest` and its `figures` are no test if there is a reason `why_untested`."""

    contest: Contest
    figures: Figures
    why_untested: str | None = None
    others: Figures = field(default_factory=dict)  # the lead over `SAMPLING` and `LAST`, if tried
    on_validation: dict[str, Figures] = field(default_factory=dict)  # each baseline's scores


def default_budget(steps: int) -> int:
    """The steps for the policy's episodes, after so many of training."""
    return min(max(steps // 20, min(steps // 4, 10_000)), 50_000)


@dataclass(frozen=True)
class ClosingTest:
    """`env` is the test's own. Each contestant gets a new one, which always runs in Python."""

    evaluator: Evaluator
    env: EnvInfo
    baselines: dict[str, Baseline]
    tries_sampling: bool

    def run(self, step: int, steps_trained: int, poll: Poll) -> Outcome | None:
        """None if no evaluation had a score. The run is at `step`."""
        evaluator = self.evaluator
        if not (best := evaluator.saved_best):
            return None
        policy = evaluator.policy
        if best["step"] != step:
            policy = policy.blueprint()
            policy.load_state_dict(best["policy"])
        budget = evaluator.options.test_steps or default_budget(steps_trained)
        sitting = _Sitting(self, Learned(policy, evaluator.backend), best["step"], budget, poll)
        outcome = sitting.on_rows() if has_rows(self.env) else sitting.on_episodes()
        if self.env.spaces.table and not (has_rows(self.env) and evaluator.picks_nothing):
            outcome = replace(outcome, why_untested=_ROWS_NOT_NEW)
        return replace(outcome, figures=outcome.figures | {"step": best["step"]})


class _Sitting:
    """One test of the policy of one step."""

    def __init__(
        self, test: ClosingTest, learned: Learned, step: int, budget: int, poll: Poll
    ) -> None:
        self._test, self._evaluator, self._learned = test, test.evaluator, learned
        self._step, self._budget, self._poll = step, budget, poll
        self._goal = test.evaluator.goal
        self._settings = test.evaluator.settings(step, test.env)
        self._seed = fresh_seed(test.evaluator.seed)
        self._remarks: Figures = {}  # what qualifies the figures

    def on_rows(self) -> Outcome:
        with self._evaluator.opened(traced_env, self._test.env) as env:
            rows = HeldOutRows(env.checked, self._seed, self._poll)
            result = rows.score(self._learned, self._settings.deterministic)
            contest = Contest(result, rows.logged() | self._of_each_baseline(rows.score))
        lines = {name: self._scores(each) for name, each in contest.baselines.items()}
        return Outcome(
            contest=contest,
            figures=contest.figures(self._goal) | self._remarks,
            on_validation=lines,
        )

    def on_episodes(self) -> Outcome:
        named = self._test.env.recipe.eval_cases
        if isinstance(named, list):
            cases = named_cases(named, self._seed)
        else:
            cases = seeded_cases(self._seed, self._evaluator.options.test_episodes)
        result = self._play(self._learned, cases, self._budget)
        if result.capped:
            log.warning(f"In the closing test, {result.cap_notice(self._settings.max_steps)}")
        if result.games:
            opponent = self._test.env.recipe.as_evaluated().opponent
            self._remarks["opponent"] = RANDOM if opponent == SELF else opponent
        if self._goal.metric not in result.summary():
            log.warning(f"The env never gave {self._goal.metric}, so the test goes by the reward.")
            self._goal = Goal(budgets=self._goal.budgets)
        baselines = self._of_each_baseline(
            lambda each: self._play(each, result.cases, 2 * self._budget)
        )
        shortest = min(len(each.rewards) for each in (result, *baselines.values()))
        count = min(len(result.rewards), max(shortest, _ENOUGH))
        whole = Contest(result, baselines).only(range(count))
        opened = functools.partial(self._evaluator.opened, traced_env, self._test.env)
        if hides_variety(whole.result, opened, self._settings):
            whole, new = replace(whole, result=whole.result.without_levels()), [*range(count)]
        else:
            new = self._new_places(whole.result)
        contest = whole.only(new) if new else whole
        lines = self._on_validation(contest)
        # Repeats of a level count singly, since here the noise of sampling matters.
        others = Contest(whole.result.without_levels(), dict(self._other_ways(whole, lines)))
        figures = others.figures(self._goal)
        return Outcome(
            contest=contest,
            figures=contest.figures(self._goal) | self._remarks,
            why_untested=None if new else _NOT_NEW,
            others=leading(figures)["against"],
            on_validation=lines,
        )

    def _play(
        self,
        contestant: Contestant,
        cases: Sequence[Case],
        budget: float,
        env: EnvInfo | None = None,
        deterministic: bool | None = None,
    ) -> Evaluation:
        """Named cases are all played, whatever the budget."""
        env, evaluator = env or self._test.env, self._evaluator
        settings = evaluator.settings(self._step, env, deterministic)
        fewest = len(cases) if cases[0].name else min(_FEWEST, evaluator.options.episodes)
        with evaluator.opened(traced_env, env) as played:
            return play(contestant, played, cases, settings, self._poll, budget, fewest)

    def _of_each_baseline(self, score: Callable[[Baseline], Evaluation]) -> dict[str, Evaluation]:
        results = {}
        for name, baseline in self._test.baselines.items():
            with self._tolerating(name):
                results[name] = score(baseline)
        return results

    @contextmanager
    def _tolerating(self, name: str) -> Iterator[None]:
        """A baseline that fails must not cost the policy its test."""
        try:
            yield
        except Exception as error:
            self._poll()  # a signal may be what broke it
            self._remarks.setdefault("failed", {})[name] = masked(located(error))
            log.warning(f"The baseline {name} failed: {located(error)}.")

    def _scores(self, result: Evaluation) -> Figures:
        scores = {"mean_reward": result.mean_reward, self._goal.metric: self._goal.of(result)}
        return {name: value for name, value in scores.items() if np.isfinite(value)}

    def _on_validation(self, contest: Contest) -> dict[str, Figures]:
        """For the lines beside a curve. Random play is not tried twice on one set-up."""
        evaluator, lines = self._evaluator, {}
        is_alike = self._test.env.recipe == evaluator.env.recipe
        for name, result in contest.baselines.items():
            with self._tolerating(name):
                if name != RANDOM or not is_alike:
                    baseline = self._test.baselines[name]
                    result = self._play(baseline, evaluator.cases, 2 * self._budget, evaluator.env)
                lines[name] = self._scores(result)
        return lines

    def _new_places(self, result: Evaluation) -> list[int]:
        """Of the episodes that did not pick the policy. A repeat by mere chance counts as new, for
        to leave it out would bend the mean."""
        count = len(result.rewards)
        if self._evaluator.picks_nothing:
            return [*range(count)]
        if self._settings.epsilon or not self._settings.deterministic:
            # Other noise on the same data is nothing new.
            result = self._play(self._learned, result.cases, self._budget, deterministic=True)
        elif not self._evaluator.history.episodes_at(self._step) & {*_outlines(result)}:
            levels = result.n_distinct()
            return [*range(count - count % levels)]
        episodes, levels = result.identities(), result.n_distinct()
        picking = self._play(
            self._learned, self._evaluator.cases, np.inf, self._evaluator.env, True
        )
        known = picking.identities()
        if levels < len(episodes):  # it goes round its levels
            is_new = [each not in known for each in episodes[:levels]]
            return [at for at in range(count - count % levels) if is_new[at % levels]]
        is_fixed = len({*episodes}) == len({view for view, _ in episodes})
        if is_fixed and {*episodes} <= {*known}:
            return []
        repeats = [at for at, each in enumerate(episodes) if each in {*known}]
        if result.cases[0].name and is_fixed and repeats:
            self._remarks["left_out"] = [result.cases[at].name for at in repeats]
            return [at for at in range(count) if at not in repeats]
        if is_fixed and len(repeats) > len(episodes) / 4:
            self._remarks["share_in_validation"] = len(repeats) / len(episodes)
        # An env that takes its instances in turn, whatever the seed, begins with the same ones.
        skips = len(known) > 1 and episodes[: len(known)] == known
        return [*range(len(known) if skips else 0, count)]

    def _other_ways(
        self, contest: Contest, lines: dict[str, Figures]
    ) -> Iterator[tuple[str, Evaluation]]:
        goal, result, evaluator = self._goal, contest.result, self._evaluator
        if self._test.tries_sampling and self._settings.deterministic:
            sample = functools.partial(self._play, self._learned, deterministic=False)
            tried = sample(result.cases[: max(_FEWEST, len(result.cases) // 4)], self._budget / 4)
            greedy = result.only(range(len(tried.rewards)))
            is_better = goal.sign * (goal.of(tried) - goal.of(greedy)) > 0
            if is_better and not goal.excess(tried):
                is_whole = len(tried.rewards) == len(result.rewards)
                yield SAMPLING, tried if is_whole else sample(result.cases, self._budget)
        scores = goal.sign * evaluator.history.values(goal.metric).mean(axis=1)
        floor = goal.sign * lines.get(RANDOM, {}).get(goal.metric, np.nan)
        if scores.max() - scores[-1] > max(0, (scores.max() - floor) / 4):
            latest = Learned(evaluator.policy, evaluator.backend)
            yield LAST, self._play(latest, result.cases, self._budget)


def _outlines(result: Evaluation) -> Iterator[tuple[float, int]]:
    return zip(result.rewards.tolist(), result.lengths.tolist(), strict=True)
