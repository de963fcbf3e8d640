"""Hands jobs to Hydra's launcher."""

import functools
import importlib.util
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core import plugins as hydra_plugins
from hydra.core.utils import JobStatus
from hydra.types import HydraContext, RunMode
from omegaconf import OmegaConf, open_dict

from rlrun.config.files import as_text
from rlrun.config.overrides import quoted
from rlrun.core.limits import usable_cores
from rlrun.errors import ConfigError
from rlrun.runs.sweep import Job, SweepDirectory
from rlrun.sweeps.plugins import Plugins
from rlrun.sweeps.task import Task


class Launcher:
    """A job's config is in the sweep's directory, so Hydra's config holds only its number, and
    a worker needs none of the user's YAML files."""

    def __init__(self, sweep: SweepDirectory, plugins: Plugins, task: Task) -> None:
        self._sweep, self._plugins = sweep, plugins
        path = ConfigSearchPathImpl()
        path.append("hydra", "pkg://hydra.conf")
        path.append("schema", "structured://")
        loader = ConfigLoaderImpl(path)
        settings = [
            f"hydra.sweep.dir={quoted(as_text(str(sweep.launcher)))}",
            "hydra.sweep.subdir=.",
            "hydra.output_subdir=null",
            "hydra.job.name=rlrun",
            "hydra.job.chdir=false",
            "hydra/job_logging=none",
        ]
        config = loader.load_configuration(None, settings, RunMode.MULTIRUN)
        self.setup: dict[str, Any] = {
            "config": config,
            "hydra_context": HydraContext(loader, Callbacks(config)),
            "task_function": task,
        }
        with open_dict(config):
            config.hydra.launcher = OmegaConf.create(as_text(plugins.launcher))
        if "submitit_folder" in plugins.launcher:
            config.hydra.launcher.submitit_folder = as_text(f"{sweep.launcher}/%j")
        if plugins.launcher_kind == "ray":
            _check_ray_nodes(plugins.launcher["ray"]["init"] or {}, task)

    def run(self, jobs: Sequence[Job]) -> None:
        if not jobs:
            return
        if self._plugins.launcher_kind == "basic":  # Hydra's would take longer than a small job
            for job in jobs:
                self.setup["task_function"].run(job.number)
            return
        if self._plugins.launcher_kind == "joblib" and self._plugins.launcher["n_jobs"] == -1:
            at_once = usable_cores() // max(map(_cores_wanted, jobs))
            self.setup["config"].hydra.launcher.n_jobs = max(1, min(at_once, len(jobs)))
        launcher = hydra_plugins.Plugins.instance().instantiate_launcher(**self.setup)
        launch: Callable[[], Sequence[Any]] = functools.partial(
            launcher.launch, [[f"+job={job.number}"] for job in jobs], 0
        )
        if self._plugins.launcher_kind.startswith("submitit"):
            from rlrun.sweeps.submitit_queue import run_queued

            launch = functools.partial(run_queued, self._sweep, jobs, launch)
        for result in launch():
            if result.status is JobStatus.FAILED:  # the task's own failure; a job's is in its file
                raise result._return_value


def _cores_wanted(job: Job) -> int:
    assert job.config
    threads = job.config["threads"]
    return int(max(1 if threads == "auto" else threads, job.config["env"]["workers"]))


def _check_ray_nodes(settings: dict[str, Any], task: Task) -> None:
    """Before any job starts, since a node that cannot work would swallow one job after another."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(**{"include_dashboard": False} | settings)
    mark = str(task.mark)

    def look() -> tuple[bool, bool]:
        return bool(importlib.util.find_spec("rlrun")), Path(mark).exists()

    for node in ray.nodes():
        if node["Alive"] and node["Resources"].get("CPU"):
            place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            probe = ray.remote(num_cpus=0, scheduling_strategy=place)(look)
            has_rlrun, shares_root = ray.get(probe.remote())
            if not has_rlrun:
                raise ConfigError(f"Install rlrun on the Ray node {node['NodeManagerAddress']}.")
            if not shares_root:
                raise task.unshared(node["NodeManagerAddress"])
