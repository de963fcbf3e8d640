"""Readies a sweep to go on. Nothing is written until all is accepted."""

import logging
from contextlib import chdir
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlrun.config.changes import check_changes
from rlrun.config.compose import Composer
from rlrun.config.overrides import normalize
from rlrun.config.resolve import override_saved
from rlrun.config.schema import RunConfig
from rlrun.config.validate import validate
from rlrun.errors import ConfigError
from rlrun.runs.sweep import SUCCEEDED, Job, SweepDirectory
from rlrun.sweeps.code import copy_code, reading_the_copy
from rlrun.sweeps.plugins import Plugins, change_plugins
from rlrun.sweeps.search.space import keep_settings
from rlrun.sweeps.search.testing import check_test_seeds
from rlrun.system import shell
from rlrun.usercode.targets import MissingCode

log = logging.getLogger(__name__)


def reopen(sweep: SweepDirectory, arguments: list[str]) -> None:
    """Makes pending the jobs that have work left."""
    try:
        _reopen(sweep, arguments)
    except MissingCode:  # as when the sweep comes from another machine
        with reading_the_copy(sweep):
            _reopen(sweep, arguments)
        log.info("Your code is no longer where it was, so the jobs use the sweep's copy of it")


def _reopen(sweep: SweepDirectory, arguments: list[str]) -> None:
    manifest, jobs = sweep.read(), sweep.jobs()
    for_hydra = [each for each in arguments if each.lstrip("+~").startswith(("hydra.", "hydra/"))]
    changes = [each for each in arguments if each not in for_hydra]
    composer = Composer([folder for folder in manifest["config_dirs"] if Path(folder).is_dir()])
    plugins = change_plugins(composer, Plugins(**manifest["hydra"]), normalize(for_hydra, True))
    if search := manifest["search"]:
        if changes:
            raise ConfigError(
                f"{changes[0]} would make a search's trials differ from its earlier ones. Only "
                "the launcher's keys and hydra.sweeper.n_trials, n_jobs or test_seeds can change."
            )
        check_test_seeds(search, plugins.sweeper["test_seeds"])
        with chdir(manifest["cwd"] if Path(manifest["cwd"]).is_dir() else "."):
            keep_settings(Composer(manifest["config_dirs"], manifest["config_name"]), search)

    gone = {job.number for job in jobs if not search and job.run and not sweep.run_of(job)}
    settled: tuple[str, ...] = () if changes else SUCCEEDED
    if search:  # it has told Optuna of its failed trials, and itself decides on the paused ones
        settled = (*SUCCEEDED, "failed", "pruned", "paused")
    candidates = [job for job in jobs if job.status not in settled or job.number in gone]
    configs = {job.number: _changed(sweep, job, changes) for job in candidates}
    left = {job.number for job in candidates if not has_finished(sweep, job, configs[job.number])}
    if changes and not left:
        raise ConfigError(
            f"Every job has finished, so {' '.join(changes)} would change nothing. "
            "Raise total_steps."
        )

    copy_code(sweep, {path for config in configs.values() for path in config.python_path})
    for job in candidates:
        if job.number in gone:
            log.warning(f"The run {job.run} is gone, so job {job.number} starts again.")
            job.run = job.score = None
        if job.number in left and changes:
            job.config = configs[job.number].to_dict()
            job.changes += changes if job.run else []
            job.command += "" if job.run else f" {shell.join(changes)}"
        # One whose run was finished by hand goes through a worker too, which records it.
        if (job.number in left or job.status not in SUCCEEDED) and not sweep.is_alive(job):
            job.status = "pending"
            sweep.write_job(job)
    sweep.write(manifest | {"hydra": asdict(plugins)})


def config_of(sweep: SweepDirectory, job: Job) -> RunConfig:
    """A run's own config.yaml wins over the job's, so a run mended by hand stays so."""
    run = sweep.run_of(job)
    saved: Any = run.read_config() if run else job.config
    return validate(override_saved(saved, job.changes) if job.changes else saved)


def has_finished(sweep: SweepDirectory, job: Job, config: RunConfig) -> bool:
    """Whether a job's run has taken all the steps that `config` asks for."""
    manifest = run.read_manifest() if (run := sweep.run_of(job)) else {}
    return manifest.get("status") == "finished" and manifest["step"] >= config.total_steps


def _changed(sweep: SweepDirectory, job: Job, changes: list[str]) -> RunConfig:
    config = config_of(sweep, job)
    if not changes:
        return config
    before = config.to_dict()
    config = validate(override_saved(before, changes)).extended_from(before)
    for key in check_changes(before, config.to_dict()):
        if f" {key}=" in f" {job.label}":
            raise ConfigError(f"The sweep varies {key}, so a resume cannot set it for every job.")
    return config
