"""The settings of Hydra's launcher and sweeper, as plain values that a sweep keeps."""

import importlib.metadata
import importlib.util
import itertools
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, cast

from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf

from rlrun.config.compose import Composer
from rlrun.config.files import as_text
from rlrun.config.overrides import is_for_sweeps, parse, quoted
from rlrun.core.arguments import Count, CountOrZero, Fraction, convert
from rlrun.errors import ConfigError, missing_extra, require_extra

_OLDEST_OPTUNA = 4
_SEARCH_KEYS: dict[str, Any] = {
    "n_trials": Count,
    "n_jobs": Count | None,
    "direction": Literal["maximize", "minimize"],
    "pruner": Literal["median", "hyperband"] | None,
    "test_seeds": list[CountOrZero] | None,
    "max_failure_rate": Fraction,
}
_CHANGEABLE = (".n_trials", ".n_jobs", ".test_seeds", ".max_failure_rate")

_KINDS = {
    "BasicLauncher": "basic",
    "JoblibLauncher": "joblib",
    "LocalLauncher": "submitit_local",
    "SlurmLauncher": "submitit_slurm",
    "RayLauncher": "ray",
    "BasicSweeper": "basic",
    "OptunaSweeper": "optuna",
}

# For keys that the user left alone: the plugin's default, and a better one.
_DEFAULTS: dict[str, dict[str, tuple[Any, Any]]] = {
    "joblib": {"batch_size": ("auto", "1")},
    "submitit_local": {"timeout_min": (60, 1_000_000)},
    "submitit_slurm": {"max_num_timeout": (0, 20)},
}


@dataclass(frozen=True)
class Plugins:
    """The settings of Hydra's launcher and sweeper."""

    launcher: dict[str, Any]
    sweeper: dict[str, Any]

    def __post_init__(self) -> None:
        if self.is_search:
            _check_search(self.sweeper)
        if (workers := self.launcher.get("n_jobs", -1)) not in range(-1024, 0):
            self.launcher["n_jobs"] = convert(workers, Count, "hydra.launcher.n_jobs")

    @property
    def launcher_kind(self) -> str:
        return _kind(self.launcher)

    @property
    def is_search(self) -> bool:
        return _kind(self.sweeper) == "optuna"

    @property
    def is_remote(self) -> bool:
        return self.launcher_kind in ("ray", "submitit_slurm")


def _check_search(sweeper: dict[str, Any]) -> None:
    require_extra("hydra/sweeper=optuna", "optuna", "optuna cmaes", "optuna")
    if int(importlib.metadata.version("optuna").partition(".")[0]) < _OLDEST_OPTUNA:
        raise missing_extra("This Optuna is too old: a search", "optuna", "--upgrade optuna cmaes")
    seeds = sweeper["test_seeds"]
    if isinstance(seeds, int) or (isinstance(seeds, list) and len(set(map(str, seeds))) == 1):
        raise ConfigError(
            "hydra.sweeper.test_seeds lists the seeds, and an interval takes several. For ten, "
            "write 'hydra.sweeper.test_seeds=range(100,110)'."
        )
    if isinstance(seeds, str):
        sweeper["test_seeds"] = _listed_seeds(seeds)
    for key, kind in _SEARCH_KEYS.items():
        given = None if sweeper[key] == "none" else sweeper[key]
        sweeper[key] = convert(given, kind, f"hydra.sweeper.{key}")
    sweeper["test_seeds"] = list(dict.fromkeys(sweeper["test_seeds"] or ())) or None


def _listed_seeds(text: str) -> Any:
    """`1,2,3` or `range(3)` as a list. Other text is left for the check of its type."""
    with suppress(HydraException):
        if (override := parse(f"key={text}")).is_discrete_sweep():
            return list(itertools.islice(override.sweep_iterator(), 1000))
    return text


def _quoting_seeds(overrides: list[str]) -> list[str]:
    """Hydra would take a range of test seeds for a sweep over its own settings."""
    pattern = r"^\+*(hydra\.sweeper\.test_seeds=)(range\(.*|[^\['\"]*,.*)"
    return [re.sub(pattern, lambda found: found[1] + quoted(found[2]), each) for each in overrides]


def compose_plugins(composer: Composer, overrides: list[str]) -> Plugins:
    _check(overrides)
    hydra = composer.with_hydra(_quoting_seeds(overrides), RunMode.MULTIRUN).hydra
    if "submitit_folder" in hydra.launcher:
        hydra.launcher.submitit_folder = ""  # it goes in the sweep's directory, wherever that moves
    sections = []
    for name in ("launcher", "sweeper"):
        with composer.explaining():
            plain = OmegaConf.to_container(hydra[name], resolve=True, enum_to_str=True)
        section = cast(dict[str, Any], plain)
        for key, (theirs, ours) in _DEFAULTS.get(_kind(section), {}).items():
            if section[key] == theirs and not any(f"{name}.{key}=" in each for each in overrides):
                section[key] = ours
        sections.append(section)
    return Plugins(*sections)


def change_plugins(composer: Composer, saved: Plugins, overrides: list[str]) -> Plugins:
    """For a resumed sweep, which may take another launcher but keeps its sweeper."""
    _check(overrides)
    for override in overrides:
        key = override.partition("=")[0].lstrip("+")
        if "sweeper" in key and not (saved.is_search and key.endswith(_CHANGEABLE)):
            raise ConfigError(f"A resumed sweep cannot change {key}.")
    launcher = saved.launcher
    if any("hydra/launcher" in override for override in overrides):
        chosen = [override for override in overrides if "launcher" in override.partition("=")[0]]
        launcher = compose_plugins(composer, chosen).launcher
        overrides = [override for override in overrides if override not in chosen]
    config = OmegaConf.create(as_text({"hydra": {"launcher": launcher, "sweeper": saved.sweeper}}))
    OmegaConf.set_struct(config, True)
    composer.apply(_quoting_seeds(overrides), config)
    return Plugins(**cast(dict[str, Any], OmegaConf.to_container(config.hydra, resolve=True)))


def _check(overrides: list[str]) -> None:
    for override in overrides:
        key = override.partition("=")[0].lstrip("+~")
        if key.startswith(("hydra.", "hydra/")) and not is_for_sweeps(override):
            raise ConfigError(
                f"{key} has no effect here. Of Hydra's keys a sweep takes those of the launcher "
                "and the sweeper, and root= says where it writes."
            )
        if key == "hydra.launcher.submitit_folder":
            raise ConfigError(f"{key} is inside the sweep's directory. Set root= instead.")


def _kind(section: dict[str, Any]) -> str:
    name = str(section.get("_target_")).rpartition(".")[2]
    if name not in _KINDS:
        raise ConfigError(
            f"rlrun cannot use Hydra's {name}. Its launchers are basic, joblib, ray, "
            "submitit_local and submitit_slurm, and its sweepers basic and optuna."
        )
    return _KINDS[name]
