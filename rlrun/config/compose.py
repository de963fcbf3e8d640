"""Composes the config groups with Hydra, without touching Hydra's global instance."""

import copy
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.config.files import PRESET_KEY, UNASKED, WRITTEN, as_text
from rlrun.config.overrides import parse
from rlrun.config.sources import BUILT_IN, FallbackSource, FolderSource, find_file
from rlrun.core.secrets import map_arguments
from rlrun.core.state import flatten
from rlrun.core.yaml_checks import check_interpolations
from rlrun.errors import ConfigError, missing_extra, suggest

_PLUGINS = {  # Hydra's choice: our extra, and its packages
    "joblib": ("joblib", "hydra-joblib-launcher"),
    "ray": ("ray", "hydra-ray-launcher"),
    "submitit_local": ("slurm", "hydra-submitit-launcher"),
    "submitit_slurm": ("slurm", "hydra-submitit-launcher"),
}

# By what they do. Spelling alone would offer pg for ddpg.
_NEAREST_ALGORITHM = {
    other: ours
    for ours, others in {
        "sac": "droq redq",
        "dqn": "ddqn doubledqn duelingdqn",
        "qr_dqn": "qrdqn c51 iqn rainbow",
        "ppo": "trpo ppg appo mappo",
        "recurrent_ppo": "recurrentppo ppolstm ppogru drqn r2d2",
        "a2c": "a3c acer acktr impala",
        "pg": "reinforce vpg",
    }.items()
    for other in others.split()
}

_Merged = tuple[DictConfig, dict[str, Any]]  # the groups' files, and the choice for each group
_BUILT_IN_MERGES: dict[tuple[str, ...], _Merged] = {}
_HYDRA = threading.RLock()  # its singletons are not made for threads


class Composer:
    """The user's folders come first, so their files win over built-in ones."""

    def __init__(self, folders: Sequence[str] = (), config_name: str = "config") -> None:
        self.folders = [Path(folder).expanduser().resolve() for folder in folders]
        self.config_name = config_name
        self._merges: dict[tuple[str, ...], _Merged] = {}
        for folder in self.folders:
            if not folder.is_dir():
                raise ConfigError(f"The config directory {folder} does not exist.")
        with _HYDRA:
            if version.getbase() is version._UNSPECIFIED_:  # else a host application has set it
                version.setbase("1.3")
            setup_globals()
            Plugins.instance().register(FolderSource)
            Plugins.instance().register(FallbackSource)

        path = ConfigSearchPathImpl()
        path.append("hydra", "pkg://hydra.conf")
        for folder in self.folders:
            path.append("command-line", f"{FolderSource.scheme()}://{folder}")
        path.append("main", f"{FolderSource.scheme()}://{BUILT_IN}")
        path.append("rlrun", f"{FallbackSource.scheme()}://")
        path.append("schema", "structured://")
        self.loader = ConfigLoaderImpl(path)

    def compose(self, overrides: list[str]) -> _Merged:
        """The job's config. Merging files is slow, so it is done once for a choice of groups."""
        is_value = re.compile(r"\+\+|~\w+\.").match
        groups = [override for override in overrides if not is_value(override)]
        is_built_in = not self.folders and not any("experiment=" in group for group in groups)
        merges, key = _BUILT_IN_MERGES if is_built_in else self._merges, (self.config_name, *groups)
        if key not in merges:
            whole = self.with_hydra(groups)
            job = OmegaConf.masked_copy(whole, [str(key) for key in whole if key != "hydra"])
            # A complete config has every key, whether or not the user chose its value.
            is_complete = "complete" in job.get(PRESET_KEY, {})
            if whole.hydra.runtime.choices.get("experiment") and not is_complete:
                written = as_text(self._keys_of_experiment(groups))
                OmegaConf.update(job, f"{PRESET_KEY}.{WRITTEN}", written, force_add=True)
            merges[key] = job, dict(whole.hydra.runtime.choices)
        config, choices = copy.deepcopy(merges[key][0]), merges[key][1]
        OmegaConf.set_struct(config, True)
        self.apply(list(filter(is_value, overrides)), config)
        return config, choices

    def with_hydra(self, overrides: list[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """Includes the `hydra` node."""
        with _HYDRA, self.explaining():
            named = ["hydra.job.name=rlrun", *overrides]
            config = self.loader.load_configuration(self.config_name, named, mode)
            if self._preset_would_hide_users_file(config):
                return self.with_hydra([*overrides, "preset=none"], mode)
            if general := self._general_preset(config):
                return self.with_hydra([*overrides, f"preset={general}"], mode)
        self._check_choices_took_effect(config, overrides)
        return config

    def apply(self, overrides: list[str], config: DictConfig) -> None:
        with self.explaining():
            ConfigLoaderImpl._apply_overrides_to_config(list(map(parse, overrides)), config)

    def is_users(self, config_path: str) -> bool:
        return any(find_file(folder, config_path) for folder in self.folders)

    def choices(self, group: str) -> list[str]:
        found = self.loader.get_group_options(group, ObjectType.CONFIG)
        for child in self.loader.get_group_options(group, ObjectType.GROUP):
            found += [f"{child}/{choice}" for choice in self.choices(f"{group}/{child}")]
        return found

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns Hydra's errors into ours."""
        try:
            yield
        except MissingConfigException as error:
            missing = error.missing_cfg_file or self.config_name
            prefix = "hydra/" if missing.startswith("hydra/") else ""
            group, _, choice = missing.removeprefix(prefix).partition("/")
            if not choice:
                raise ConfigError(f"No config file named {missing!r}.") from None
            if group == "experiment" and "." in choice:
                raise ConfigError(f"There is no YAML file {choice}.") from None
            if group == "experiment" and Path(f"{choice}.yaml").is_file():
                raise ConfigError(f"For a file, write experiment={choice}.yaml.") from None
            if prefix and (plugin := _PLUGINS.get(name := choice.rpartition("/")[2])):
                raise missing_extra(f"hydra/{group}={name}", *plugin) from None
            advice = suggest(choice, self.choices(prefix + group), f"{prefix}{group}=")
            if group == "algo" and (
                kin := _NEAREST_ALGORITHM.get(re.sub("[-_]", "", choice.lower()))
            ):
                advice = f"rlrun does not have it. The nearest is algo={kin}."
            raise ConfigError(f"Unknown {prefix}{group} {choice!r}. {advice}") from None
        except RecursionError:
            raise ConfigError(
                "The config's `defaults` lists include each other without end."
            ) from None
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            raise ConfigError(_one_line(error)) from None

    def _keys_of_experiment(self, groups: list[str]) -> list[str]:
        """The dotted keys that the experiment sets, with those of the experiments it includes."""
        keys: list[str] = []
        with _HYDRA:
            files = self.loader.compute_defaults_list(self.config_name, groups, RunMode.RUN)
            for file in files.defaults:
                if (path := str(file.config_path)).startswith("experiment/"):
                    content: Any = self.loader.repository.load_config(path)
                    prefix = f"{file.package}." if file.package else ""
                    keys += flatten(cast(Any, OmegaConf.to_container(content.config)), prefix)
        return keys

    def _check_choices_took_effect(self, config: DictConfig, overrides: list[str]) -> None:
        choices, notes = config.hydra.runtime.choices, config.get(PRESET_KEY, {})
        for group in notes.get("complete", ()):
            if any(override.startswith(f"{group}=") for override in overrides):
                raise ConfigError(
                    f"A run's config.yaml would hide {group}=. Set single keys, or drop it."
                )
        # Hydra passes over a missing optional choice in silence.
        preset, automatic = choices.get("preset"), f"{choices.get('algo')}/{choices.get('env')}"
        if preset not in (None, "none", automatic) and ("name" not in notes or UNASKED in notes):
            raise ConfigError(
                f"Unknown preset {preset!r}. {suggest(preset, self.choices('preset'))}"
            )

    def _general_preset(self, config: DictConfig) -> str | None:
        """What `preset=general` stands for, unless the user has a file of that name."""
        choices = config.hydra.runtime.choices
        if choices.get("preset") != "general" or "name" in config.get(PRESET_KEY, {}):
            return None
        if "general" not in self.loader.get_group_options(f"preset/{choices.get('algo')}"):
            presets = (choice.partition("/") for choice in self.choices("preset"))
            algos = [algo for algo, _, name in presets if name == "general"]
            raise ConfigError(
                f"algo={choices.get('algo')} has no general preset. Leave out preset=general, "
                f"or use one of {', '.join(algos)}."
            )
        return f"{choices.algo}/general"

    def _preset_would_hide_users_file(self, config: DictConfig) -> bool:
        """A built-in preset must not override the user's own file for that algorithm. The general
        one also yields to their own `config.yaml`, and to an env's file that sets other keys."""
        choices, notes = config.hydra.runtime.choices, config.get(PRESET_KEY, {})
        algo, preset = choices.get("algo"), choices.get("preset")
        if preset != f"{algo}/{choices.get('env')}" or self.is_users(f"preset/{preset}"):
            return False
        if UNASKED in notes and (self.is_users("config") or notes.get("env_sets_more")):
            return True
        return self.is_users(f"algo/{algo}") and not (
            UNASKED in notes and self.is_users(f"preset/{algo}/general")
        )


def to_plain(job: DictConfig) -> dict[str, Any]:
    """With interpolations resolved, but for environment variables in the arguments of a class."""
    check_interpolations(written := cast(dict[str, Any], OmegaConf.to_container(job)))
    if (kept := map_arguments(written, _keeping_variables)) != written:
        job = OmegaConf.create(kept)
    try:
        return cast(
            dict[str, Any], OmegaConf.to_container(job, resolve=True, throw_on_missing=True)
        )
    except OmegaConfBaseException as error:
        raise ConfigError(f"{error.full_key}: {_one_line(error)}") from None


def _keeping_variables(key: str, value: Any) -> Any:
    def keep(found: re.Match[str]) -> str:
        before = value[: found.start()]
        is_nested = before.count("${") > before.count("}")  # as in `oc.decode`, which needs it now
        return found[0] if is_nested or found[1] not in os.environ else rf"\${{oc.env:{found[1]}}}"

    pattern = r"(?<!\\)\$\{oc\.env: *([A-Za-z_]\w*) *(?:,[^{}]*)?\}"
    return re.sub(pattern, keep, value) if isinstance(value, str) else value


def _one_line(error: BaseException) -> str:
    texts = [str(cause) for cause in (error, error.__cause__) if cause and str(cause)]
    text = ": ".join(re.split(r"\n\s+full_key|\nSee http", text)[0] for text in texts)
    return " ".join(text.split())
