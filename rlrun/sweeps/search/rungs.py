"""The rungs of a pruned search: the steps at which all seeds of a trial pause to be judged."""

from typing import Any

from rlrun.callbacks import Evaluate
from rlrun.runs.sweep import Job
from rlrun.usercode.targets import locate

RUNGS, WHOLE_RUN = (1, 2, 4), 8  # in eighths of a run


def evaluation_period(config: dict[str, Any]) -> int | None:
    """None if the run is not evaluated."""
    specs = config["callbacks"].values()
    evaluations = (each for each in specs if issubclass(locate(each["_target_"]), Evaluate))
    return next((each.get("every", Evaluate.every) for each in evaluations), None)


def rungs_of(config: dict[str, Any]) -> dict[int, int]:
    """The step of each rung that a run has. That is its last evaluation up to there."""
    every, total = evaluation_period(config) or config["total_steps"], config["total_steps"]
    latest = {total * rung // WHOLE_RUN // every * every: rung for rung in RUNGS}
    return {rung: step for step, rung in latest.items() if step}


def aim_at_next_rung(job: Job) -> None:
    """Sets where the job pauses next. After the last rung it runs to its end."""
    assert job.config
    later = [each for each in rungs_of(job.config).items() if each[0] > (job.rung or 0)]
    job.rung, job.pause_at = later[0] if later else (None, None)
