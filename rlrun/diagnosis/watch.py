"""Samples a run about ten times, and puts all the findings together."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from rlrun.core.state import State
from rlrun.diagnosis import of_env, of_policy, of_training
from rlrun.diagnosis.finding import Finding, Setup
from rlrun.diagnosis.of_training import Window
from rlrun.diagnosis.survey import Survey
from rlrun.envs.episodes import Episode
from rlrun.evaluation.closing import Outcome
from rlrun.evaluation.evaluator import Evaluator

_MOST_STEPS, _MOST_NUMBERS, _MOST_OBSERVATIONS = 4096, 200_000, 256  # in one sample


class Watch:
    """When it samples depends on the step alone, so a resumed run finds the same."""

    def __init__(self, setup: Setup, horizon: int, may_run_networks: bool) -> None:
        self.setup, self._horizon, self._may_run_networks = setup, horizon, may_run_networks
        self._survey, self._windows = Survey(), list[Window]()
        self._step = self._time = self._n_episodes = 0  # at the latest sample

    @property
    def due_step(self) -> int:
        """The first sample is early, while the policy is still close to random play."""
        if not self._step:
            return max(self._horizon // 50, of_env.FEWEST_STEPS)
        return self._step + max(max(self._horizon, self._step) // 10, of_env.FEWEST_STEPS)

    def sample(self, step: int, recent: Sequence[Episode], n_episodes: int) -> None:
        """`recent` are the latest of the run's `n_episodes`."""
        if self.setup.env.spaces.roles:  # whose steps are in a buffer for each
            self._step = step
            return
        buffer = self.setup.algorithm.buffer
        vector_steps = min(buffer.time - self._time, -(-_MOST_STEPS // buffer.n_envs))
        rows = buffer.latest(vector_steps).ravel()
        if len(rows := rows[buffer.columns.valid[rows]]):
            self._sample_steps(rows)
        if new := list(recent)[max(0, len(recent) - (n_episodes - self._n_episodes)) :]:
            self._survey.add_episodes(new)
        if len(new) > 1 or (new and not self._windows):
            self._windows.append(Window.of(step, new))
        self._step, self._time, self._n_episodes = step, buffer.time, n_episodes

    def findings_so_far(self, is_late: bool, actions_move_it: bool = False) -> list[Finding]:
        """Until it `is_late`, a reward that has not come may yet do so."""
        survey, setup = self._survey, self.setup
        if self._step < of_env.FEWEST_STEPS or not survey.n_steps:
            return []
        findings = [*of_env.of_scales(survey, setup)]
        if is_late and not setup.starts_trained:
            findings += of_env.of_silence(survey, setup, "training")
        if is_late:
            findings += of_env.of_discount(survey, setup, actions_move_it)
        if is_late and self._may_run_networks:
            findings += of_training.of_values(setup, survey.lengths[1])
        return findings

    def final_findings(
        self, step: int, evaluator: Evaluator | None, outcome: Outcome | None
    ) -> list[Finding]:
        """Causes come before their symptoms. A policy that has solved its env needs no advice."""
        if not (evaluator and outcome):
            return [
                *self.findings_so_far(True),
                *of_training.of_rise(self._windows, evaluator, step),
            ]
        if self.setup.env.spaces.roles:
            return [*of_policy.of_roles(outcome, self.setup, step)]
        if evaluator.changes.names:  # its evaluations are of unlike tasks
            evaluator = None
        if of_policy.is_solved(outcome, self.setup):
            return [*of_policy.of_other_ways(outcome, self.setup)]
        causes = [*self._causes(outcome), *of_policy.of_other_ways(outcome, self.setup)]
        if self.setup.env.recipe.budgets:  # under which a score may well fall as training goes on
            causes = [each for each in causes if each.code != "fell_after_peak"]
            causes += of_policy.of_budgets(outcome, step)
            return [*causes, *of_policy.of_score(outcome, self.setup, step, bool(causes))]
        if evaluator and not self.setup.env.spaces.table:
            causes += of_training.of_gap(self._windows, evaluator, outcome, self.setup)
        causes += of_policy.of_giving_up(outcome)
        rewards = outcome.contest.result.rewards
        is_at_its_top = outcome.figures["episodes"] > 1 and not np.ptp(rewards)
        is_at_its_top = is_at_its_top and of_policy.beats_random(outcome)
        if not is_at_its_top and all(each.code == "sampling_is_better" for each in causes):
            # The scores of a policy that has not got off the ground say nothing.
            curve = evaluator if of_policy.beats_random(outcome) else None
            causes += of_training.of_rise(self._windows, curve, step)
        symptoms = [
            *of_policy.of_actions(outcome, self.setup, bool(causes))
        ] * self._survey.has_varied
        return (
            causes
            + symptoms
            + [*of_policy.of_score(outcome, self.setup, step, bool(causes + symptoms))]
        )

    def state_dict(self) -> State:
        return {
            "survey": self._survey.state_dict(),
            "windows": [[*each] for each in self._windows],
            "latest": [self._step, self._time, self._n_episodes],
        }

    def load_state_dict(self, state: State) -> None:
        self._survey = Survey(**state["survey"])
        self._windows = [Window(*each) for each in state["windows"]]
        self._step, self._time, self._n_episodes = state["latest"]

    def _sample_steps(self, rows: np.ndarray) -> None:
        buffer, layout = self.setup.algorithm.buffer, self.setup.env.spaces.observations
        columns = buffer.columns.reward, buffer.columns.terminated, buffer.columns.ended
        self._survey.add_rewards(*(np.asarray(column[rows]) for column in columns))
        size = sum(map(math.prod, layout.shapes.values()))
        count = min(_MOST_OBSERVATIONS, 8 + _MOST_NUMBERS // size)
        if len(rows) > count:  # at uneven strides, which no env's rhythm can match
            rows = rows[(np.arange(count) * 0.618034 % 1 * len(rows)).astype(int)]
        seen, reached = (
            {name: np.asarray(part) for name, part in buffer.raw_observations(rows, later).items()}
            for later in (False, True)
        )
        self._survey.add_observations(layout, seen, reached)

    def _causes(self, outcome: Outcome) -> Iterator[Finding]:
        """Without those that the test has shown to be harmless."""
        yield from of_policy.of_idle_actions(outcome)
        harmless = ["reward_never_seen", "reward_constant"] * of_policy.beats_random(outcome)
        findings = self.findings_so_far(True, of_policy.actions_move_it(outcome))
        yield from (each for each in findings if each.code not in harmless)
