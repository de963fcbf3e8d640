"""Reads one YAML file, and fits it to its group."""

import json
from pathlib import Path
from typing import Any

import yaml
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.errors import ConfigError
from rlrun.yaml_limits import check_aliases

GROUPS = ("algo", "env", "callbacks", "logger", "preset", "experiment")
PRESET_KEY = "_preset_"  # where files leave notes for the steps after composition
_DEFAULT_CALLBACKS = ("epsilon", "eval", "checkpoint")
ENV_FAMILIES = {"atari": r"ALE/.+", "mujoco": r"(Ant|HalfCheetah|Hopper|Humanoid|Walker2d)-v5"}


def load_file(path: Path, config_path: str, source: ConfigSource) -> ConfigResult:
    text, content = _read(path)
    try:
        header = ConfigSource._get_header_dict(text)
    except ValueError as error:
        raise ConfigError(f"Cannot read {path}: {error}.") from None
    group, _, choice = config_path.partition("/")
    if group in ("preset", "experiment"):
        header["package"] = header.get("package") or "_global_"
    if group in ("algo", "env", "preset") and header.get("package") == "_global_":
        _set_callbacks_aside(content)
    if group == "preset" and choice != "none":
        content[PRESET_KEY]["name"] = (
            f"{path.parent.name}/{path.stem}" if path.stem in ENV_FAMILIES else choice
        )
    if group == "experiment":
        if not content:
            raise ConfigError(f"The experiment {path} is empty.")
        _lift_choices(content)
    return ConfigResult(source.provider, source.full_path(), OmegaConf.create(content), header)


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw))  # UTF-8, -16 or -32, with or without a mark
        check_aliases(text, path)
        content = OmegaConf.to_container(OmegaConf.create(text))
    except UnicodeError:
        raise ConfigError(f"Cannot read {path}: save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        advice += " It has no-break spaces; retype them." if "\xa0" in text else ""
        raise ConfigError(f"Cannot read {path}{line}: {error.problem}.{advice}") from None
    except (
        OSError,
        yaml.YAMLError,
        OmegaConfBaseException,
        AssertionError,
        RecursionError,
    ) as error:
        reason = str(error).partition("\n")[0] or "it must hold `key: value` lines"
        raise ConfigError(f"Cannot read {path}: {reason}.") from None
    if not isinstance(content, dict):
        raise ConfigError(f"Cannot read {path}: it must hold `key: value` lines, not a list.")
    return text, {str(key): value for key, value in content.items()}


def _set_callbacks_aside(content: dict[str, Any]) -> None:
    """These files tune the default callbacks. Merged as usual, they would undo `callbacks=none`."""
    given = content.get("callbacks")
    names = [
        name
        for name in _DEFAULT_CALLBACKS
        if isinstance(given, dict) and isinstance(given.get(name), dict)
    ]
    content[PRESET_KEY] = {"callbacks": {name: content["callbacks"].pop(name) for name in names}}


def is_complete(content: dict[str, Any]) -> bool:
    """Whether rlrun wrote this config, so that nothing may be added beneath it."""
    algo, keys = content.get("algo"), content.keys()
    has_classes = isinstance(algo, dict) and "_target_" in algo and "callbacks" in keys
    return has_classes and bool(keys & {"logger", "python_path"})


def _lift_choices(content: dict[str, Any]) -> None:
    """Lets an experiment write `algo: ppo` and `env: {id: ...}` as the command line does, so
    that the right defaults and preset come with them."""
    choices: dict[str, Any] = {}
    env = content.get("env")
    if is_complete(content):
        choices = {"algo": None, "callbacks": "none"}
        choices |= {"logger": "none"} if "logger" in content else {}
        content[PRESET_KEY], choices["preset"] = {"complete": list(choices)}, "none"
    if (
        isinstance(env, dict)
        and isinstance(env.get("id"), str)
        and "/env" not in str(content.get("defaults"))
    ):
        choices["env"] = env.pop("id")
    for group in GROUPS[:-1]:
        if isinstance(content.get(group), str | list):
            choices[group] = content.pop(group)
    if choices and isinstance(content.get("defaults", []), list):
        lifted = [{f"override /{group}": choice} for group, choice in choices.items()]
        content["defaults"] = [*content.get("defaults", []), *lifted]
