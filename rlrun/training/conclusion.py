"""What a run concludes: its findings on the way, and its closing test at the end."""

import copy
import logging
from typing import Any

from rlrun.diagnosis.finding import Finding
from rlrun.diagnosis.of_training import diverged
from rlrun.errors import located
from rlrun.evaluation.actions import action_shares
from rlrun.evaluation.closing import Outcome
from rlrun.runs.directory import RunDirectory
from rlrun.training.components import Components, RunState

log = logging.getLogger(__name__)

WORTH_A_WARNING = 1000  # steps; a shorter run is a mere try, of which nobody expects much
_MOST_ROWS = 2000


class Conclusion:
    """No checkpoint holds it, since a resumed run concludes afresh."""

    def __init__(self, parts: Components, state: RunState) -> None:
        self._parts, self._state = parts, state
        self._findings: list[Finding] = []
        self._told: set[str] = set()
        self._outcome: Outcome | None = None
        self._why_untested: str | None = None
        self._concluded_at = 0

    def entries(self) -> dict[str, Any]:
        """Its part of run.json."""
        outcome, why = self._outcome, self._why_untested
        return {
            "test": outcome.figures if outcome and not why else None,
            "untested": why,
            "findings": [each._asdict() for each in self._findings],
            "eval_baselines": outcome.on_validation if outcome else {},
        }

    def reopen(self, directory: RunDirectory) -> None:
        """Training goes on, so an earlier test no longer holds."""
        self._outcome = self._why_untested = None
        directory.write_test(None)

    def look(self, step: int) -> None:
        """Samples the run if that is due, and tells of any new finding."""
        watch, recorder, state = self._parts.watch, self._parts.recorder, self._state
        if step < watch.due_step:
            return
        watch.sample(step, recorder.recent, recorder.n_episodes)
        if WORTH_A_WARNING <= step < state.total_steps:
            self._findings = watch.findings_so_far(is_late=2 * step >= state.total_steps)
            for finding in self._findings:
                if finding.code not in self._told:
                    self._told.add(finding.code)
                    log.warning(finding.message)

    def conclude(self, step: int, directory: RunDirectory) -> None:
        """Raises `Interrupted` on a signal. A test that fails leaves the run finished."""
        parts, state = self._parts, self._state
        if parts.closing_test:
            try:
                with state.stopwatch.evaluating():
                    outcome = parts.closing_test.run(step, step - self._concluded_at, state.poll)
            except Exception as error:
                state.poll()  # the signal may be what broke it
                outcome, self._why_untested = None, f"it failed with {located(error)}"
                log.warning(f"The closing test failed: {located(error)}.")
            if outcome:
                self._outcome, self._why_untested = outcome, outcome.why_untested
                contest = outcome.contest
                rows = contest.rows()[: contest.result.n_distinct()]
                shares = action_shares(contest.result.trace, parts.closing_test.env.spaces)
                directory.write_test({"episodes": rows[:_MOST_ROWS], "actions": shares})
        self._concluded_at = step
        # On a copy, since a run that is extended must sample as if it had never ended.
        watch = copy.copy(parts.watch)
        watch.load_state_dict(parts.watch.state_dict())
        watch.sample(step, parts.recorder.recent, parts.recorder.n_episodes)
        self._findings = watch.final_findings(step, parts.evaluator, self._outcome)

    def explain(self) -> list[str]:
        """For a run that has diverged. Returns the messages of the findings that may say why."""
        watch = self._parts.watch
        causes = watch.findings_so_far(is_late=False)
        self._findings = [*causes, diverged("a loss or a weight became infinite", watch.setup)]
        return [each.message for each in causes]
