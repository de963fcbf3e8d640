"""A search's Optuna study: its storage, its sampler and pruner, and its distributions."""

import itertools
import shutil
from types import SimpleNamespace
from typing import Any

import optuna
from hydra.core.override_parser.types import IntervalSweep, RangeSweep, Transformer
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from rlrun.config.overrides import parse
from rlrun.core.seeding import derive_seed, stream
from rlrun.errors import ConfigError, summary
from rlrun.runs.migration.sweeps import reopen_trials
from rlrun.runs.sweep import SweepDirectory
from rlrun.sweeps.search.trials import RUNGS
from rlrun.system.files import sqlite_url
from rlrun.usercode.targets import locate

Settings = dict[str, Any]  # the keys under `hydra.sweeper`


def open_study(sweep: SweepDirectory, settings: Settings) -> optuna.Study:
    """Makes the study, or loads it. The sweep's own file is upgraded to this Optuna."""
    url = settings["storage"] or sqlite_url(path := sweep.path / "study.db")
    try:
        storage = optuna.storages.RDBStorage(url, skip_compatibility_check=True)
    except Exception as error:
        raise ConfigError(f"Cannot open the study's storage: {summary(error):.200}") from None
    if storage.get_current_version() != storage.get_head_version():
        if settings["storage"]:  # others may use it, with their own Optuna
            raise ConfigError(
                "Another version of Optuna wrote hydra.sweeper.storage. Back it up, and run: "
                "optuna storage upgrade --storage URL"
            )
        if not (backup := path.with_name("study-before-upgrade.db")).exists():
            shutil.copyfile(path, backup)
        storage.upgrade()
    name = settings["study_name"] or "rlrun"
    unfinished = (job for job in sweep.jobs() if job.status in ("pending", "interrupted"))
    reopen_trials(storage.engine, name, {job.trial for job in unfinished if job.trial is not None})
    return optuna.create_study(
        storage=storage,
        study_name=name,
        direction=settings["direction"],
        pruner=_pruner(settings["pruner"]),
        load_if_exists=True,
    )


def make_sampler(settings: Settings, trial: int) -> optuna.samplers.BaseSampler:
    """Each trial has a seed of its own, so an interruption does not change what is suggested."""
    given = {key: value for key, value in settings["sampler"].items() if value is not None}
    if is_grid(settings):
        return optuna.samplers.RandomSampler(0)  # it is never asked, since each point is queued
    kind = locate(given.pop("_target_"))
    given["seed"] = derive_seed(given.get("seed", 0), "sampler", trial)
    if kind is optuna.samplers.CmaEsSampler:  # which cannot choose among listed values
        given.setdefault("independent_sampler", optuna.samplers.TPESampler(seed=given["seed"]))
        given.setdefault("warn_independent_sampling", False)
    return kind(**given)


def size_sampler(settings: Settings) -> None:
    """Fills in how many trials are random. Optuna's own numbers are for hundreds of trials."""
    sampler, n_trials = settings["sampler"], settings["n_trials"]
    sizes = {
        "n_startup_trials": min(10, n_trials // 2),
        "population_size": min(50, n_trials // 4),
        "popsize": min(12, max(4, n_trials // 5)),
    }
    sampler |= {key: max(2, size) for key, size in sizes.items() if sampler.get(key, 0) is None}


def ask_for(
    study: optuna.Study, values: dict[str, Any], distributions: dict[str, Any]
) -> optuna.Trial:
    """A trial with these values. Its parameters are those that the distributions hold."""
    held = {key: each for key, each in distributions.items() if key in values}
    held = {key: each for key, each in held.items() if _holds(each, values[key])}
    study.enqueue_trial({key: values[key] for key in held})
    return study.ask(held)


def lies_outside(trial: optuna.Trial, space: dict[str, str]) -> bool:
    """Optuna must not count such a trial as complete, or CMA-ES would give up the keys that it
    lacks."""
    return not trial.params.keys() >= space.keys()


def is_grid(settings: Settings) -> bool:
    return bool(settings["sampler"]["_target_"].endswith(".GridSampler"))


def distributions_of(space: dict[str, str]) -> dict[str, Any]:
    """`space` has each key's values in Hydra's syntax."""
    return {key: _distribution(values) for key, values in space.items()}


def grid_of(space: dict[str, str], settings: Settings) -> list[dict[str, Any]]:
    """Every combination, shuffled if not all will be tried. A range stops before its end."""
    axes = []
    for key, values in space.items():
        if not (override := parse(f"key={values}")).is_discrete_sweep():
            raise ConfigError(f"The grid sampler needs listed values, and {key} has an interval.")
        axes.append(dict.fromkeys(override.sweep_iterator(Transformer.encode)))
    points = [dict(zip(space, point, strict=True)) for point in itertools.product(*axes)]
    if len(points) > settings["n_trials"]:
        points = [points[at] for at in stream(0, "grid").permutation(len(points))]
    return points


def _holds(distribution: Any, value: Any) -> bool:
    try:
        optuna.trial.create_trial(params={"": value}, distributions={"": distribution}, value=0)
    except (ValueError, TypeError):
        return False
    return True


def _distribution(values: str) -> Any:
    """A range includes its end."""
    override = parse(f"key={values}")
    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        is_whole = isinstance(sweep.start, int) and isinstance(sweep.end, int)
        kind = IntDistribution if is_whole else FloatDistribution
        return kind(sweep.start, sweep.end, log="log" in sweep.tags)
    if isinstance(sweep, RangeSweep) and not sweep.shuffle:
        is_whole = all(isinstance(each, int) for each in (sweep.start, sweep.stop, sweep.step))
        kind = IntDistribution if is_whole else FloatDistribution
        return kind(sweep.start, sweep.stop, step=sweep.step)
    return CategoricalDistribution(list(override.sweep_iterator(Transformer.encode)))


class _Hyperband(optuna.pruners.HyperbandPruner):  # type: ignore[misc]
    """Optuna picks a trial's bracket by the study's name, which in a shared storage is random."""

    def _get_bracket_id(self, study: optuna.Study, trial: Any) -> int:
        return super()._get_bracket_id(SimpleNamespace(study_name="rlrun"), trial)


def _pruner(name: str | None) -> optuna.pruners.BasePruner:
    if name == "median":
        return optuna.pruners.MedianPruner(n_startup_trials=5)
    if name == "hyperband":
        return _Hyperband(RUNGS[0], RUNGS[-1], reduction_factor=2)
    return optuna.pruners.NopPruner()
