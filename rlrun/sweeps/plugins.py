"""The settings of Hydra's launcher and sweeper, as plain values that a sweep keeps."""

from dataclasses import dataclass
from typing import Any, Literal, cast

from hydra.types import RunMode
from omegaconf import OmegaConf

from rlrun.config.compose import Composer
from rlrun.config.files import as_text
from rlrun.config.overrides import is_for_sweeps
from rlrun.core.arguments import Count, convert
from rlrun.errors import ConfigError

_Direction = Literal["maximize", "minimize"]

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
    "optuna": {"direction": ("minimize", "maximize"), "max_failure_rate": (0.0, 1.0)},
}


@dataclass(frozen=True)
class Plugins:
    """The settings of Hydra's launcher and sweeper."""

    launcher: dict[str, Any]
    sweeper: dict[str, Any]

    def __post_init__(self) -> None:
        if self.is_search:
            for key in ("n_trials", "n_jobs"):
                self.sweeper[key] = convert(self.sweeper[key], Count, f"hydra.sweeper.{key}")
            convert(self.sweeper["direction"], _Direction, "hydra.sweeper.direction")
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


def compose_plugins(composer: Composer, overrides: list[str]) -> Plugins:
    _check(overrides)
    hydra = composer.with_hydra(overrides, RunMode.MULTIRUN).hydra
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
        if "sweeper" in key and not (saved.is_search and key.endswith((".n_trials", ".n_jobs"))):
            raise ConfigError(f"A resumed sweep cannot change {key}.")
    launcher = saved.launcher
    if any("hydra/launcher" in override for override in overrides):
        chosen = [override for override in overrides if "launcher" in override.partition("=")[0]]
        launcher = compose_plugins(composer, chosen).launcher
        overrides = [override for override in overrides if override not in chosen]
    config = OmegaConf.create(as_text({"hydra": {"launcher": launcher, "sweeper": saved.sweeper}}))
    OmegaConf.set_struct(config, True)
    composer.apply(overrides, config)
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
