"""Scores a policy or a baseline on every held-out row of a table.

A log shows the reward of one arm alone. A row is then worth its doubly robust estimate (Dudik et
al., 2011): what a model expects of the chosen arm, and, if the log chose that arm too, the model's
error divided by the propensity. However poor the model is, the mean is unbiased, if the log could
have taken each of those arms.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np

from rlrun.envs.cases import Case
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.interface import RowEnv
from rlrun.envs.local.checked import CheckedEnv
from rlrun.evaluation.baselines import Baseline, Constant, RandomPlay
from rlrun.evaluation.episodes import Contestant, Learned, Poll
from rlrun.evaluation.results import Evaluation
from rlrun.evaluation.trace import Trace

LOGGED = "logged"  # the baseline that is the log's own policy

_CHUNK, _MOST_FITTED = 1024, 100_000  # rows
_SIGMAS, _LEAST_COVERAGE, _ROWS_FOR_COVERAGE = 3, 0.98, 10_000


def has_rows(env: EnvInfo) -> bool:
    """Whether the env is a table whose rows say all. A wrapper may change what they show or pay."""
    recipe = env.recipe
    is_plain = not (recipe.wrappers or recipe.frame_stack or recipe.info_keys)
    return bool(env.spaces.table and recipe.kwargs.get("held_out") and is_plain)


class HeldOutRows:
    """`env` is a table."""

    def __init__(self, env: CheckedEnv, seed: int, poll: Poll = lambda: None) -> None:
        self._env, self._seed, self._poll = env, seed, poll
        table = cast(RowEnv, env.env.unwrapped)
        self._rows, self._training = table.rows(held_out=True), table.rows(held_out=False)
        self._n_arms = len(table.encoding.arms)
        self._cases = tuple(Case(name=f"line {line}") for line in self._rows.lines.tolist())
        self._weights = self._fit_rewards() if table.is_log else None

    def score(self, contestant: Contestant, deterministic: bool = True) -> Evaluation:
        rows, values, weights, choices = self._rows, [], [], []
        for places, contexts in self._chunks():
            if isinstance(contestant, RandomPlay):
                chances = np.full((len(places), self._n_arms), 1 / self._n_arms)
            else:
                choices.append(arms := self._choose(contestant, places, contexts, deterministic))
                chances = 1.0 * (arms[:, None] == np.arange(self._n_arms))
            of_logged = np.arange(len(places)), rows.arm[places]
            if rows.reward is None or rows.propensity is None:
                values.append(chances[of_logged])
                continue
            expected = _with_ones(contexts) @ self._weights
            weights.append(chances[of_logged] / rows.propensity[places])
            error = rows.reward[places] - expected[of_logged]
            values.append((chances * expected).sum(axis=1) + weights[-1] * error)
        trace = Trace(choices=[row for arms in choices for row in arms[:, None]])
        effective = None
        if weights:
            weight = np.concatenate(weights)
            is_covered = self._is_covered(contestant, weight, deterministic)
            effective = (
                float(weight.sum() ** 2 / (weight**2).sum()) if is_covered else 0.0
            )  # Kish's
        return self._as_evaluation(np.concatenate(values), effective, trace)

    def logged(self) -> dict[str, Evaluation]:
        """For a log, what its own policy earned."""
        reward = self._rows.reward
        return {} if reward is None else {LOGGED: self._as_evaluation(reward, None, None)}

    def best_constant(self) -> Constant:
        """By the training rows."""
        _, _, arm, reward, propensity = self._training
        if reward is None or propensity is None:
            return Constant(np.array([np.bincount(arm).argmax()]))
        totals, weights = np.bincount(arm, reward / propensity), np.bincount(arm, 1 / propensity)
        means = np.divide(totals, weights, out=np.full(len(totals), -np.inf), where=weights > 0)
        return Constant(np.array([means.argmax()]))

    def _is_covered(self, contestant: Contestant, weights: np.ndarray, deterministic: bool) -> bool:
        """Whether the log could have taken each of its actions, so that the `weights` have a mean
        of 1. Otherwise no number of rows would do. Some training rows add to the evidence."""
        contexts, _, arm, _, propensity = self._training
        if propensity is not None and not isinstance(contestant, RandomPlay):
            places = np.arange(0, len(arm), 1 + len(arm) // _ROWS_FOR_COVERAGE)
            chosen = self._choose(contestant, places, contexts(places), deterministic)
            pooled = np.concatenate([weights, (chosen == arm[places]) / propensity[places]])
        else:
            pooled = weights
        highest_mean = pooled.mean() + _SIGMAS * pooled.std() / np.sqrt(len(pooled))
        return bool(weights.any() and highest_mean >= _LEAST_COVERAGE)

    def _chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, len(self._cases), _CHUNK):
            self._poll()
            places = np.arange(start, min(start + _CHUNK, len(self._cases)))
            yield places, self._rows.contexts(places)

    def _choose(
        self, contestant: Contestant, places: np.ndarray, contexts: np.ndarray, deterministic: bool
    ) -> np.ndarray:
        if isinstance(contestant, Learned):
            with self._env.sandbox:  # from whose generator a policy samples
                return contestant.policy.act_batch(contexts, deterministic=deterministic)
        start = cast(Baseline, contestant).start
        seeds = ((self._seed + places) % 2**31).tolist()
        return np.array(
            [start(self._env, s)(x, None) for s, x in zip(seeds, contexts, strict=True)]
        )

    def _fit_rewards(self) -> np.ndarray:
        """A ridge regression for each arm, on the training rows. Shape (features + 1, arms)."""
        contexts, _, arm, reward, _ = self._training
        assert reward is not None
        used, mean = np.arange(0, len(arm), 1 + len(arm) // _MOST_FITTED), reward.mean()
        weights = np.zeros((self._env.spaces.observations.width + 1, self._n_arms))
        for each in np.unique(arm[used]):
            self._poll()
            x = _with_ones(contexts(places := used[arm[used] == each]))
            gram = x.T @ x + np.eye(x.shape[1])
            weights[:, each] = np.linalg.solve(gram, x.T @ (reward[places] - mean))
        weights[-1] += mean
        return weights

    def _as_evaluation(
        self, values: np.ndarray, effective: float | None, trace: Trace | None
    ) -> Evaluation:
        lengths, cases = np.ones(len(values), int), self._cases
        return Evaluation(
            values, lengths, None, 0, cases=cases, trace=trace, effective_rows=effective
        )


def _with_ones(contexts: np.ndarray) -> np.ndarray:
    return np.column_stack([contexts, np.ones(len(contexts))])
