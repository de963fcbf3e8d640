"""Runs a search's winner, and the settings that it began from, on seeds that picked nothing."""

from typing import Any

from rlrun.config.files import GROUPS
from rlrun.core.arguments import CountOrZero, convert
from rlrun.errors import ConfigError
from rlrun.runs.sweep import Job, SweepDirectory
from rlrun.sweeps.jobs import JobMaker
from rlrun.sweeps.search.trials import START, Trial
from rlrun.system import shell


def check_test_seeds(plan: dict[str, Any], test_seeds: list[int] | None) -> None:
    seeds = plan["seeds"] or [plan["sample"]["config"]["seed"]]
    used = [convert(seed, CountOrZero, "seed") for seed in seeds]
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
    jobs, seeds = sweep.jobs(), settings["test_seeds"] or []
    for role in ("winner", START) if seeds else ():
        model = maker.job(0, starting_overrides(plan), []) if role == START else winner.jobs[0]
        assert model.config
        tests = START if role == START else f"trial {winner.number}"
        done = [job.config["seed"] for job in jobs if job.tests == tests and job.config]
        for seed in (each for each in seeds if each not in done):
            own = {"seed": seed, "name": f"{model.config['name']}-{role}"}
            command = f"{model.command} {shell.join(f'{key}={own[key]}' for key in own)}"
            job = Job(jobs[-1].number + 1, f"{role} seed={seed}", command, model.config | own)
            job.tests, job.backend = tests, model.backend
            sweep.write_job(job)
            jobs.append(job)
    return [job for job in jobs if job.tests and job.status in ("pending", "running")]
