"""Composes the config groups with Hydra, without touching Hydra's global instance."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.config.changes import refusal
from rlrun.config.overrides import normalize
from rlrun.config.sources import (
    BUILT_IN,
    GROUPS,
    PRESET_KEY,
    FallbackSource,
    FolderSource,
    find_file,
)
from rlrun.errors import ConfigError, suggest
from rlrun.yaml_limits import check_interpolations


class Composer:
    """The user's folders come first, so their files win over built-in ones."""

    def __init__(self, folders: Sequence[str] = (), config_name: str = "config") -> None:
        self.folders = [Path(folder).expanduser().resolve() for folder in folders]
        self.config_name = config_name
        for folder in self.folders:
            if not folder.is_dir():
                raise ConfigError(f"The config directory {folder} does not exist.")
        if version.getbase() is version._UNSPECIFIED_:  # else a host application has set it
            version.setbase("1.3")
        setup_globals()
        JobRuntime().set("name", "rlrun")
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

    def compose(self, overrides: list[str]) -> DictConfig:
        """Includes the `hydra` node."""
        with self.explaining():
            config = self.loader.load_configuration(self.config_name, overrides, RunMode.RUN)
            choices = config.hydra.runtime.choices
            if self._preset_is_for_another_algo(choices):
                return self.compose([*overrides, "preset=none"])
        self._check_choices_took_effect(config, overrides)
        return config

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
            advice = suggest(choice, self.choices(prefix + group), f"{prefix}{group}=")
            raise ConfigError(f"Unknown {prefix}{group} {choice!r}. {advice}") from None
        except RecursionError:
            raise ConfigError(
                "The config's `defaults` lists include each other without end."
            ) from None
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            raise ConfigError(_one_line(error)) from None

    def _check_choices_took_effect(self, config: DictConfig, overrides: list[str]) -> None:
        choices, notes = config.hydra.runtime.choices, config.get(PRESET_KEY, {})
        for group in ("algo", "callbacks", "logger") if "complete" in notes else ():
            if any(override.startswith(f"{group}=") for override in overrides):
                raise ConfigError(
                    f"A run's config.yaml would hide {group}=. Set single keys, or drop it."
                )
        # Hydra passes over a missing optional choice in silence.
        preset, automatic = choices.get("preset"), f"{choices.get('algo')}/{choices.get('env')}"
        if preset not in (None, "none", automatic) and "name" not in notes:
            raise ConfigError(
                f"Unknown preset {preset!r}. {suggest(preset, self.choices('preset'))}"
            )

    def _preset_is_for_another_algo(self, choices: DictConfig) -> bool:
        """A built-in preset must not override the user's own file for that algorithm."""
        algo, preset = choices.get("algo"), choices.get("preset")

        def is_users(config_path: str) -> bool:
            return any(find_file(folder, config_path) for folder in self.folders)

        automatic = preset == f"{algo}/{choices.get('env')}"
        return automatic and is_users(f"algo/{algo}") and not is_users(f"preset/{preset}")


def to_plain(config: DictConfig) -> dict[str, Any]:
    """Without the `hydra` node, and with interpolations resolved."""
    job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    check_interpolations(cast(dict[str, Any], OmegaConf.to_container(job)))
    try:
        return cast(
            dict[str, Any], OmegaConf.to_container(job, resolve=True, throw_on_missing=True)
        )
    except OmegaConfBaseException as error:
        raise ConfigError(f"{error.full_key}: {_one_line(error)}") from None


def override_saved(saved: dict[str, Any], arguments: list[str]) -> dict[str, Any]:
    """A run's complete config, with `key=value` arguments applied."""
    composer, overrides = Composer(), []
    for override in normalize(arguments, multirun=False):
        key, _, value = override.partition("=")
        if key == "logger":
            saved = saved | {"logger": to_plain(composer.compose([override])).get("logger", {})}
        elif key in GROUPS and not (key == "env" and ".py:" in value):
            raise refusal(f"the group {key}")
        else:
            overrides.append(f"++env.id={value}" if key == "env" else override)
    with composer.explaining():
        config = OmegaConf.create(saved)
        parsed = OverridesParser.create().parse_overrides(overrides)
        ConfigLoaderImpl._apply_overrides_to_config(parsed, config)
    return to_plain(config)


def _one_line(error: BaseException) -> str:
    texts = [str(cause) for cause in (error, error.__cause__) if cause and str(cause)]
    text = ": ".join(re.split(r"\n\s+full_key|\nSee http", text)[0] for text in texts)
    return " ".join(text.split())
