"""Runs a search's winner, and the settings that it began from, on seeds that picked nothing."""

from typing import Any

from rlrun.config.files import GROUPS
from rlrun.config.overrides import normalize, quoted
from rlrun.errors import ConfigError
from rlrun.runs.sweep import Job, SweepDirectory
from rlrun.sweeps.jobs import JobMaker
from rlrun.sweeps.search.trials import START, Trial


def check_test_seeds(plan: dict[str, Any], test_seeds: list[int] | None) -> None:
    used = [int(seed) for seed in plan["seeds"]] or [plan["sample"]["config"]["seed"]]
    if shared := sorted(set(used) & set(test_seeds or ())):
        raise ConfigError(
            f"Seed {shared[0]} helps to pick the winner, so it cannot test it. Give "
            "hydra.sweeper.test_seeds others, as in [101,102,103]."
        )


def starting_overrides(plan: dict[str, Any]) -> list[str]:
    """Those of the command without its ranges. A group that is searched takes its first choice."""
    groups = plan["space"].keys() & set(GROUPS)
    return plan["fixed"] + [o for o in plan["sample"]["overrides"] if o.split("=")[0] in groups]


def add_test_jobs(
    sweep: SweepDirectory,
    maker: JobMaker,
    plan: dict[str, Any],
    settings: dict[str, Any],
    winner: Trial,
) -> list[Job]:
    """Writes those that the sweep lacks. Returns all that have yet to run."""
    jobs = sweep.jobs()
    chosen = normalize([f"{key}={value}" for key, value in winner.settings.items()], False)
    for role, tests, overrides in (
        ("winner", f"trial {winner.number}", plan["fixed"] + chosen),
        (START, START, starting_overrides(plan)),
    ):
        done = [job.config["seed"] for job in jobs if job.tests == tests and job.config]
        name = f"{plan['sample']['config']['name']}-{role}"
        for seed in (each for each in settings["test_seeds"] or () if each not in done):
            own = [f"++seed={seed}", f"++name={quoted(name)}"]
            job = maker.job(jobs[-1].number + 1, overrides + own, ["seed"])
            job.tests, job.label = tests, f"{role} {job.label}"
            sweep.write_job(job)
            jobs.append(job)
    return [job for job in jobs if job.tests and job.status == "pending"]
