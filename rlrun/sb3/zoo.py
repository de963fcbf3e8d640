"""A section of one of the Zoo's YAML files, as an experiment file."""

import logging
import re
from pathlib import Path
from typing import Any

import yaml

from rlrun.config.compose import Composer
from rlrun.config.files import as_text
from rlrun.config.resolve import resolve_values
from rlrun.core.text import visible
from rlrun.envs.making.families import ENV_FAMILIES
from rlrun.envs.making.lookup import find_env
from rlrun.errors import ConfigError, suggest
from rlrun.runs.documents import TagIgnoringLoader, config_text, read_yaml
from rlrun.sb3.defaults import DEFAULTS
from rlrun.sb3.settings import Translation

log = logging.getLogger(__name__)

_ZOOS_NAMES = {"ppo_lstm": "recurrent_ppo", "qrdqn": "qr_dqn", "ppo_mask": "maskable_ppo"}


def algorithm_of(path: Path, given: str | None) -> str:
    """rlrun's name for the algorithm that was given, or else for the one that names the file."""
    name = (given or path.stem).lower()
    if (name := _ZOOS_NAMES.get(name, name)) in DEFAULTS:
        return name
    if given:
        raise ConfigError(f"Cannot import settings for {given}. {suggest(name, DEFAULTS, 'algo=')}")
    raise ConfigError(f"Say what {path} is for, with algo=NAME: one of {', '.join(DEFAULTS)}.")


def read_sections(path: Path) -> dict[str, Any]:
    return {str(name): each for name, each in read_yaml(path, TagIgnoringLoader).items()}


def translate(section: Any, algo: str) -> Translation:
    """Refuses values that the algorithm would."""
    if not isinstance(section, dict):
        raise ConfigError("The section must hold `key: value` lines.")
    translation = Translation(algo, section)
    values = translation.values
    # Its env and its wrappers need not be installed yet.
    resolve_values(Composer(), [each for each in values.items() if each[0] != "env"], None)
    return translation


def experiment_of(path: Path, algo: str, env: str) -> tuple[str, list[str]]:
    """The text of the experiment file, and a line for each setting that it lacks."""
    sections = read_sections(path)
    if "n_timesteps" in sections:  # the config.yml in a log folder, which is one section
        sections = {env: sections}
    name = _pick_section(sections, env, path)
    tree: Any = yaml.compose(path.read_text("utf-8-sig"), yaml.SafeLoader)
    if len(places := [key.start_mark.line + 1 for key, _ in tree.value if key.value == name]) > 1:
        raise ConfigError(f"{path} has the section {name} on lines {places}. Keep one of them.")
    try:
        translation = translate(sections[name], algo)
    except ConfigError as error:
        raise ConfigError(f"{path}, section {name}: {error}") from None
    translation.values["env"] = {"id": env} | translation.values["env"]
    lines = [f"The section {name} of {path.name}, with SB3's defaults where it is silent."]
    if translation.left_out:
        lines += ["Not carried over:", *(f"- {line}" for line in translation.left_out)]
    comments = "".join(f"# {visible(' '.join(line.split()))}\n" for line in lines)
    return comments + config_text(as_text(translation.values)), translation.left_out


def _pick_section(sections: dict[str, Any], env: str, path: Path) -> str:
    """As the Zoo does, except that the env's section for another version comes before `default`."""
    env_id = env.rpartition(":")[2]
    try:
        find_env(env, False)
    except ConfigError as error:
        if env_id not in sections:
            advice = suggest(env_id, sections, "env=")
            raise ConfigError(f"{path} has no section for {env}. {advice} ({error})") from None
        log.warning(f"The experiment cannot run here yet. {error}")
    if env_id in sections:
        return env_id
    stem = re.sub(r"-v\d+$", "", env_id)
    names = [name for name in sections if re.fullmatch(rf"{re.escape(stem)}-v\d+", name)]
    names += ["atari"] if re.fullmatch(ENV_FAMILIES["atari"], env_id) else ["default"]
    if (name := next((each for each in names if each in sections), None)) is None:
        raise ConfigError(f"{path} has no section for {env}. {suggest(env_id, sections, 'env=')}")
    log.info(f"{path} has no section for {env_id}, so its section {name} is used")
    return name
