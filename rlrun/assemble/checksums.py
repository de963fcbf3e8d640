"""Works out the checksums that `runs.checksums` describes."""

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlrun.config.schema import RunConfig
from rlrun.core.secrets import VARIABLE, is_secret_name, map_arguments, without_passwords
from rlrun.core.state import checksum
from rlrun.envs.games.opponents import names_a_run
from rlrun.envs.making.code import code_named, code_of_env, targets_in
from rlrun.envs.making.data_files import checksum_of_file, find_data_files
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError
from rlrun.runs.checkpoint import read_checkpoint
from rlrun.runs.checksums import Checksums
from rlrun.runs.directory import RunDirectory


def checksums_of_run(config: RunConfig, opened: Iterable[str]) -> dict[str, Any]:
    """The entries `data_files` and `checksums` of run.json. The env has read `opened`."""
    sections = {"algo": config.algo, "callbacks": config.callbacks}
    learning = {name: each.checksum for name, each in code_named([*targets_in(sections)]).items()}
    learning |= _of_opponent(config.env.opponent) | _of_variables(sections)
    if config.data and (data := Path(config.data).expanduser()).is_file():
        learning[config.data] = checksum_of_file(data)
    entries = checksums_of_env(config.env, opened)
    entries["checksums"]["learning"] = learning
    return entries


def checksums_of_env(recipe: Recipe, opened: Iterable[str]) -> dict[str, Any]:
    """The same, for the task alone."""
    task = {name: each.checksum for name, each in code_of_env(recipe).items()}
    task |= _of_opponent(recipe.eval_opponent or recipe.opponent)
    task |= _of_variables({"env": vars(recipe)})
    return {"data_files": find_data_files(recipe, opened), "checksums": {"task": task}}


def _of_opponent(name: str) -> Checksums:
    if not names_a_run(name):
        return {
            target: reach.checksum
            for target, reach in code_named([name] if ":" in name else []).items()
        }
    with suppress(ConfigError):  # a run may name one that it never loads
        run = RunDirectory.existing(name)
        policy = read_checkpoint(run.checkpoint(run.usual_checkpoint()), "policy")
        return {name: f"{checksum(policy):08x}"}
    return {}


def _of_variables(sections: dict[str, Any]) -> Checksums:
    """Too short to give a value away. A credential has none, so that it can be renewed."""
    found = {}

    def note(key: str, value: Any) -> None:
        for name in VARIABLE.findall(value) if isinstance(value, str) else ():
            if not any(map(is_secret_name, [name, *key.split(".")])):
                text = os.fsencode(without_passwords(os.environ.get(name, "")))
                found[f"${{oc.env:{name}}}"] = f"{zlib.crc32(text) & 0xFFFF:04x}"

    map_arguments(sections, note)
    return found
