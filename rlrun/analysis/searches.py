"""Finds the runs whose settings a search has tried on their very seed."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlrun.analysis.records import Record, compact
from rlrun.core.state import flatten
from rlrun.errors import ConfigError
from rlrun.runs.sweep import SweepDirectory

_SEARCHED = ("algo.", "normalize.", "env.id", "env.kwargs.", "total_steps", "n_envs")


def mark_trials(records: list[Record]) -> list[Record]:
    """A trial's own run says that it is one. A repeat of it, as from best.yaml, is known by the
    searches in its root."""
    roots = {record.path.resolve().parent for record in records}
    tried = {trial for root in roots for trial in _trials_in(root)}
    return [
        replace(run, is_trial=True) if _identity(run.settings, run.seed) in tried else run
        for run in records
    ]


def _trials_in(root: Path) -> Iterator[str]:
    for path in root.glob(".sweeps/*/sweep.json"):
        with suppress(ConfigError):
            sweep = SweepDirectory(path.parent)
            for job in sweep.jobs() if sweep.read().get("search") else ():
                if job.trial is not None and job.config:
                    yield _identity(flatten(job.config), job.config["seed"])


def _identity(settings: Mapping[str, Any], seed: int) -> str:
    keys = sorted(key for key in settings if key.startswith(_SEARCHED) and key != "algo.name")
    return compact([seed, {key: settings[key] for key in keys if settings[key] is not None}])
