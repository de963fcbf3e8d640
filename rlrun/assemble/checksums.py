"""The checksums of what a config names and does not hold: code, files, variables and objects."""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rlrun.config.schema import RunConfig
from rlrun.core.secrets import VARIABLE, is_secret_name, map_arguments, without_passwords
from rlrun.core.state import checksum
from rlrun.core.values import from_text, is_tagged, texts_in
from rlrun.envs.games.opponents import names_a_run
from rlrun.envs.making.code import code_named, code_of_env, names_of_code
from rlrun.envs.making.data_files import checksum_of_file, find_data_files
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError
from rlrun.resuming.checksums import of_primitives
from rlrun.resuming.inventory import Inventory
from rlrun.runs.checkpoint import read_checkpoint
from rlrun.runs.checksums import Checksums
from rlrun.runs.directory import RunDirectory
from rlrun.usercode.targets import is_process_only, locate

# For each object, the slots that change when it is used, such as a class's count of its instances.
_STATE_SLOTS: dict[str, set[str]] = defaultdict(set)


def checksums_of_run(config: RunConfig, opened: Iterable[str]) -> dict[str, Any]:
    """The entries `data_files` and `checksums` of run.json. The env has read `opened`."""
    sections = {"algo": config.algo, "callbacks": config.callbacks}
    learning = {name: each.checksum for name, each in code_named(names_of_code(sections)).items()}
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
    for name in recipe.fixed.values():
        task |= _of_opponent(name)
    task |= _of_variables({"env": vars(recipe)})
    return {"data_files": find_data_files(recipe, opened), "checksums": {"task": task}}


def _of_opponent(name: str) -> Checksums:
    if not names_a_run(name):
        code = code_named([name] if ":" in name else [])
        return {target: reach.checksum for target, reach in code.items()}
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


def checksums_of_objects(tree: Any) -> dict[str, str]:
    """By these, `compare` can tell that runs had equal code and data under other names."""
    checksums = {}
    for name, slots in _slots_of_objects(tree).items():
        lasting = [checksum for slot, checksum in slots.items() if slot not in _STATE_SLOTS[name]]
        checksums[name] = f"{of_primitives(lasting):08x}"
    return checksums


@contextmanager
def noting_state(tree: Any) -> Iterator[None]:
    """Whatever the block changes in the objects is their state, which the checksums leave out."""
    before = _slots_of_objects(tree)
    yield
    for name, slots in _slots_of_objects(tree).items():
        _STATE_SLOTS[name] |= {slot for slot, _ in slots.items() ^ before.get(name, slots).items()}


def _slots_of_objects(tree: Any) -> dict[str, dict[str, int]]:
    """Of those that this process has, and can see into."""
    found = {}
    for name in dict.fromkeys(filter(is_process_only, texts_in(tree))):
        with suppress(ConfigError):
            thing = from_text(name, locate) if is_tagged(name) else locate(name)
            if not (inventory := Inventory([SimpleNamespace(thing=thing)])).hidden:
                found[name] = inventory.checksums
    return found
