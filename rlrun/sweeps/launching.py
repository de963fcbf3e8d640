"""Hands jobs to Hydra's launcher."""

import dataclasses
import functools
import importlib.util
import os
from collections.abc import Sequence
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
from rlrun.errors import ConfigError
from rlrun.runs.sweep import Job, SweepDirectory
from rlrun.sweeps.plugins import Plugins
from rlrun.sweeps.task import Task
from rlrun.system.limits import usable_cores


class Launcher:
    """A job's config is in the sweep's directory, so Hydra's config holds only its number, and
    a worker needs none of the user's YAML files."""

    def __init__(self, sweep: SweepDirectory, plugins: Plugins, task: Task) -> None:
        self._sweep, self._plugins, self._task = sweep, plugins, task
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
        self.config = config
        self._context = HydraContext(loader, Callbacks(config))
        with open_dict(config):
            config.hydra.launcher = OmegaConf.create(as_text(plugins.launcher))
        if "submitit_folder" in plugins.launcher:
            config.hydra.launcher.submitit_folder = as_text(f"{sweep.launcher}/%j")
        if plugins.launcher_kind == "ray":
            _check_ray_nodes(plugins.launcher["ray"]["init"] or {}, task)

    def run(self, jobs: Sequence[Job]) -> None:
        """Returns when all have ended."""
        kind = self._plugins.launcher_kind
        if kind == "basic" or not jobs:  # Hydra's would take longer than a small job
            for job in jobs:
                self._task.run(job.number)
            return
        if kind == "joblib" and self._plugins.launcher["n_jobs"] == -1:
            counts = [self.workers_for(job.config or {}) or 1 for job in jobs]
            self.config.hydra.launcher.n_jobs = min(*counts, len(jobs))
        if kind.startswith("submitit"):
            from rlrun.sweeps.submitit_queue import run_queued

            results = run_queued(self._sweep, jobs, functools.partial(self._launch, jobs))
        else:
            results = list(self._launch(jobs))
        for result in results:
            if result.status is JobStatus.FAILED:  # the task's own failure; a job's is in its file
                raise result._return_value

    def run_one(self, job: Job, n_workers: int | None) -> None:
        """As `run`, for threads that each hand over one job. Hydra's launchers take whole batches,
        and a task only watches its job's process, so a local one needs no launcher."""
        if self._plugins.launcher_kind == "ray":
            import ray

            options = self._plugins.launcher["ray"]["remote"]
            remote = (ray.remote(**options) if options else ray.remote)(_run_task)
            ray.get(remote.remote(self._task, job.number))
        elif n_workers is None:
            self.run([job])
        else:
            share = max(1, usable_cores() // n_workers) if n_workers > 1 else None
            dataclasses.replace(self._task, threads=share).run(job.number)

    def workers_for(self, config: dict[str, Any]) -> int | None:
        """How many jobs with this config run at once. None where a cluster decides that."""
        if self._plugins.launcher_kind != "joblib":
            return 1 if self._plugins.launcher_kind == "basic" else None
        if (count := self._plugins.launcher["n_jobs"]) != -1:
            return int(count if count > 0 else max(1, usable_cores() + 1 + count))
        threads = 1 if config["threads"] == "auto" else config["threads"]
        workers = 0 if config["env"]["workers"] == "auto" else config["env"]["workers"]
        return max(1, usable_cores() // int(max(threads, workers)))

    def _launch(self, jobs: Sequence[Job]) -> Sequence[Any]:
        launcher = hydra_plugins.Plugins.instance().instantiate_launcher(
            config=self.config, hydra_context=self._context, task_function=self._task
        )
        return launcher.launch([[f"+job={job.number}"] for job in jobs], 0)


def _run_task(task: Task, number: int) -> None:
    task.run(number)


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
