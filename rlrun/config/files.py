"""Reads one YAML file, and fits it to its group."""

import copy
import functools
import re
from pathlib import Path
from typing import Any

import yaml
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import GrammarParseError, OmegaConfBaseException

from rlrun.core.secrets import has_reference
from rlrun.core.values import is_tagged, map_texts, texts_in
from rlrun.core.yaml_checks import PICKED_AND_SET, read_yaml_with
from rlrun.envs.making.families import ENV_FAMILIES
from rlrun.errors import ConfigError, warn_once
from rlrun.runs.migration.configs import upgraded
from rlrun.runs.secrets import read_secrets

GROUPS = ("algo", "env", "callbacks", "logger", "preset", "experiment")
# The key that picks from a group, and the keys which, beside it, make it a mere value.
_PICKING_KEYS = {"env.id": {"env"}, "algo.name": {"algo", "algo._target_"}}
PRESET_KEY = "_preset_"  # where files leave notes for the steps after composition
UNASKED = "unasked"  # the note of a general preset that applies for want of another
NAMES_ALGO = "names_algo"  # the note of an experiment that picks the algorithm
WRITTEN = "written"  # the note of the keys that the user has written in an experiment
_DEFAULT_CALLBACKS = ("epsilon", "eval", "checkpoint")


def load_file(path: Path, config_path: str, source: ConfigSource) -> ConfigResult:
    """Reads one YAML file of a config group, for Hydra."""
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
        if group == "env" and content.keys() - {"env", "callbacks", "defaults", PRESET_KEY}:
            content[PRESET_KEY]["env_sets_more"] = True
    if group == "preset" and path.stem in ("general", "robot") and "n_envs" in content:
        algo = content.get("algo", {})
        content[PRESET_KEY]["rollout"] = [content["n_envs"], algo.get("n_steps")]
        counts = {"total_steps": content.get("total_steps"), "batch_size": algo.get("batch_size")}
        content[PRESET_KEY]["counts"] = {name: count for name, count in counts.items() if count}
    if group == "preset" and choice != "none":
        content[PRESET_KEY]["name"] = (
            f"{path.parent.name}/{path.stem}" if path.stem in ENV_FAMILIES else choice
        )
    if group == "experiment":
        if not content:
            raise ConfigError(f"The experiment {path} is empty.")
        _check_spelling(content, path)
        content = upgraded(content) if is_complete(content) else content
        if _is_stored(path):
            from rlrun.config.trust import check_trust, code_of_experiment  # slow to import

            read_secrets(path.parent)
            check_trust(code_of_experiment(content, path, is_complete(content)), path)
        has_judged_budgets = is_complete(content) and _has_run_with_budgets(content, path)
        if is_complete(content):
            content = _as_it_was_written(content, path)
        _lift_choices(content)
        if has_judged_budgets:  # so a repeat must not raise the episodes that the run settled on
            content[PRESET_KEY][WRITTEN] = ["callbacks.eval.episodes"]
        if "/algo" in str(content.get("defaults")) or "_target_" in str(content.get("algo")):
            content.setdefault(PRESET_KEY, {})[NAMES_ALGO] = True
    return ConfigResult(source.provider, source.full_path(), OmegaConf.create(content), header)


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        text, content = read_yaml_with(_parse, path)
    except (OmegaConfBaseException, AssertionError) as error:
        reason = str(error).partition("\n")[0] or "it must hold `key: value` lines"
        raise ConfigError(f"Cannot read {path}: {reason}.") from None
    if not isinstance(content, dict):
        raise ConfigError(f"Cannot read {path}: it must hold `key: value` lines, not a list.")
    return text, {str(key): value for key, value in copy.deepcopy(content).items()}


@functools.lru_cache  # each choice of groups reads the same few files again
def _parse(text: str) -> Any:
    try:
        return OmegaConf.to_container(OmegaConf.create(text))
    except GrammarParseError:  # a finished value may hold a `${` that is no interpolation
        if isinstance(content := yaml.safe_load(text), dict) and is_complete(content):
            return content
        raise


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


def as_text(value: Any) -> Any:
    """Keeps `${` in a finished value from being read as an interpolation."""
    return map_texts(value, lambda text: re.sub(r"(\\*)\$\{", r"\1\1\\${", text))


def picking_key(group: str, section: Any) -> str | None:
    """The key by which `section`, as in `algo: {name: ppo, lr: 0.001}`, picks from its group."""
    if not isinstance(section, dict):
        return None
    given = {f"{group}.{key}" for key, value in section.items() if isinstance(value, str)}
    return next((key.partition(".")[2] for key in given if picks(key, given)), None)


def picks(key: str, given: set[str]) -> bool:
    return key in _PICKING_KEYS and not given & _PICKING_KEYS[key]


def _as_it_was_written(config: dict[str, Any], path: Path) -> dict[str, Any]:
    """A complete config holds finished values."""
    if any(
        "${" in text and (is_tagged(text) or not has_reference(text)) for text in texts_in(config)
    ):
        warn_once(f"{path} is a run's complete config, so ${{...}} in it stays plain text.")
    return as_text(config)


def _is_stored(path: Path) -> bool:
    return any((path.parent / name).is_file() for name in ("run.json", "sweep.json"))


def _has_run_with_budgets(config: dict[str, Any], path: Path) -> bool:
    has_budgets = isinstance(env := config.get("env"), dict) and bool(env.get("constraints"))
    return has_budgets and (path.parent / "run.json").is_file()


def _check_spelling(content: dict[str, Any], path: Path) -> None:
    if dotted := next((key for key in content if "." in key), None):
        raise ConfigError(f"{path}: in a file, {dotted} must be nested, as in {PICKED_AND_SET}.")
    defaults = content.get("defaults")
    for entry in defaults if isinstance(defaults, list) else ():
        if isinstance(entry, dict) and (group := next(iter(entry), None)) in GROUPS[:-1]:
            raise ConfigError(f"{path}: write `{group}: {entry[group]}` outside `defaults`.")


def _lift_choices(content: dict[str, Any]) -> None:
    """Lets an experiment write `algo: ppo` and `env: {id: ...}` as the command line does, so
    that the right defaults and preset come with them."""
    choices: dict[str, Any] = {}
    if is_complete(content):
        choices = {"algo": None, "callbacks": "none"}
        choices |= {"logger": "none"} if "logger" in content else {}
        content[PRESET_KEY], choices["preset"] = {"complete": list(choices)}, "none"
    for group in GROUPS:
        key = picking_key(group, content.get(group))
        if key and f"/{group}" not in str(content.get("defaults")):
            choices[group] = content[group].pop(key)
    for group in GROUPS[:-1]:
        if isinstance(content.get(group), str | list):
            choices[group] = content.pop(group)
    if choices and isinstance(content.get("defaults", []), list):
        lifted = [{f"override /{group}": choice} for group, choice in choices.items()]
        content["defaults"] = [*content.get("defaults", []), *lifted]
