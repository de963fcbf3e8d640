"""Makes a sweep's directory. Nothing is written until all is accepted."""

import secrets
import shutil
from dataclasses import asdict
from pathlib import Path

from rlrun.config.compose import Composer
from rlrun.config.overrides import is_for_sweeps, normalize
from rlrun.config.trust import remember
from rlrun.errors import ConfigError, on_failure
from rlrun.runs.provenance import provenance
from rlrun.runs.sweep import SweepDirectory
from rlrun.sweeps.code import copy_code
from rlrun.sweeps.jobs import JobMaker
from rlrun.sweeps.plugins import compose_plugins
from rlrun.sweeps.search.space import as_arguments, check_sweeper, plan_search
from rlrun.sweeps.trust import own_code_of_sweep


def create(composer: Composer, arguments: list[str]) -> SweepDirectory:
    """Plans the sweep that a command asks for, and makes its directory."""
    spaces = [each.removeprefix("search=") for each in arguments if each.startswith("search=")]
    overrides = normalize([each for each in arguments if not each.startswith("search=")], True)
    plugins = compose_plugins(composer, overrides)
    overrides = [each for each in overrides if not is_for_sweeps(each)]
    overrides = normalize(as_arguments(plugins.sweeper["params"]), multirun=True) + overrides

    maker, search = JobMaker(composer, here=not plugins.is_remote), None
    if plugins.is_search:
        search, jobs = plan_search(maker, overrides, spaces[-1] if spaces else None)
        check_sweeper(maker, search, plugins.sweeper)
    elif spaces:
        raise ConfigError("search= picks a search space. Add hydra/sweeper=optuna.")
    else:
        jobs = maker.grid(overrides)
    configs = [job.config for job in jobs if job.config]
    if len({config["root"] for config in configs}) > 1:
        raise ConfigError("A sweep has one root. To keep its runs apart, sweep over name instead.")

    if search and plugins.sweeper["storage"] and not plugins.sweeper["study_name"]:
        # Other searches may use that storage too.
        plugins.sweeper["study_name"] = f"rlrun-{secrets.token_hex(4)}"

    sweep = SweepDirectory.claim(Path(configs[0]["root"]).expanduser())
    with on_failure(lambda: shutil.rmtree(sweep.path, ignore_errors=True)):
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
            }
        )
    remember(own_code_of_sweep(sweep))
    return sweep
