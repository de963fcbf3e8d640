"""Makes a sweep's directory, or readies it to go on. Nothing is written until all is accepted."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlrun.config.changes import check_changes
from rlrun.config.compose import Composer, override_saved
from rlrun.config.overrides import is_for_sweeps, normalize
from rlrun.config.schema import RunConfig
from rlrun.config.validate import validate
from rlrun.errors import ConfigError
from rlrun.runs.directory import RunDirectory
from rlrun.runs.provenance import provenance
from rlrun.runs.sweep import SUCCEEDED, Job, SweepDirectory
from rlrun.sweeps.code import copy_code
from rlrun.sweeps.jobs import JobMaker
from rlrun.sweeps.plugins import Plugins, change_plugins, compose_plugins
from rlrun.sweeps.space import as_arguments, plan_search
from rlrun.targets import locate


def create(composer: Composer, arguments: list[str]) -> SweepDirectory:
    spaces = [each.removeprefix("search=") for each in arguments if each.startswith("search=")]
    overrides = normalize([each for each in arguments if not each.startswith("search=")], True)
    plugins = compose_plugins(composer, overrides)
    overrides = [each for each in overrides if not is_for_sweeps(each)]
    overrides = normalize(as_arguments(plugins.sweeper["params"]), multirun=True) + overrides

    maker, search = JobMaker(composer, here=not plugins.is_remote), None
    if plugins.is_search:
        search, jobs = plan_search(maker, overrides, spaces[-1] if spaces else None)
    elif spaces:
        raise ConfigError("search= picks a search space. Add hydra/sweeper=optuna.")
    else:
        jobs = maker.grid(overrides)
    configs = [job.config for job in jobs if job.config]
    if len({config["root"] for config in configs}) > 1:
        raise ConfigError("A sweep has one root. To keep its runs apart, sweep over name instead.")

    sweep = SweepDirectory.claim(Path(configs[0]["root"]).expanduser())
    copy_code(sweep, {folder for config in configs for folder in config["python_path"]})
    for job in () if search else jobs:
        sweep.write_job(job)
    sweep.write(
        {"status": "running"}
        | provenance()
        | {
            "cwd": str(Path.cwd()),
            "config_dirs": list(map(str, composer.folders)),
            "config_name": composer.config_name,
            "hydra": asdict(plugins),
            "search": search,
            "changes": [],
        }
    )
    return sweep


def reopen(sweep: SweepDirectory, arguments: list[str]) -> None:
    """Makes pending the jobs that have work left."""
    manifest, jobs = sweep.read(), sweep.jobs()
    for_hydra = [each for each in arguments if each.lstrip("+~").startswith(("hydra.", "hydra/"))]
    changes = [each for each in arguments if each not in for_hydra]
    if changes and manifest["search"]:
        raise ConfigError(
            f"{changes[0]} would make a search's trials differ from its earlier ones. Only the "
            "launcher's keys and the sweeper's, such as hydra.sweeper.n_trials, can change."
        )
    composer = Composer([folder for folder in manifest["config_dirs"] if Path(folder).is_dir()])
    plugins = change_plugins(composer, Plugins(**manifest["hydra"]), normalize(for_hydra, True))
    manifest |= {"hydra": asdict(plugins), "changes": manifest["changes"] + changes}

    # A search has told Optuna of its failed trials, and does not try them again.
    settled = (*SUCCEEDED, "failed") if manifest["search"] else () if changes else SUCCEEDED
    open_jobs = {
        job.number: (job, config)
        for job in jobs
        if job.status not in settled
        and not has_finished(sweep, job, config := config_of(sweep, job, manifest["changes"]))
    }
    if changes and not open_jobs:
        raise ConfigError(
            f"Every job has finished, so {' '.join(changes)} would change nothing. "
            "Raise total_steps."
        )
    copy_code(sweep, {path for _, config in open_jobs.values() for path in config.python_path})
    for job in jobs:
        # One whose run was finished by hand goes through a worker too, which records it.
        is_open = job.number in open_jobs or job.status not in (*SUCCEEDED, *settled)
        if is_open and not sweep.is_alive(job):
            job.status = "pending"
            sweep.write_job(job)
    sweep.write(manifest)


def run_of(sweep: SweepDirectory, job: Job) -> RunDirectory | None:
    exists = job.run and (sweep.root / job.run / "config.yaml").is_file()
    return RunDirectory(sweep.root / str(job.run)) if exists else None


def config_of(sweep: SweepDirectory, job: Job, changes: list[str]) -> RunConfig:
    """A run's own config.yaml wins over the job's, so a run mended by hand stays so."""
    run = run_of(sweep, job)
    saved: Any = run.read_config() if run else job.config
    config = validate(override_saved(saved, changes) if changes else saved).extended_from(saved)
    if changes:
        check_changes(saved, config.to_dict(), locate(config.algo["_target_"]).is_bandit)
    return config


def has_finished(sweep: SweepDirectory, job: Job, config: RunConfig) -> bool:
    manifest = run.read_manifest() if (run := run_of(sweep, job)) else {}
    return manifest.get("status") == "finished" and manifest["step"] >= config.total_steps
