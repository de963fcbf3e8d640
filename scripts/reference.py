"""Prints docs/reference.md, from the schema, conf/ and key_meanings.yaml. A test compares them."""

import dataclasses
import json
import types
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import yaml

import rlrun
from rlrun.config.compose import Composer
from rlrun.config.schema import Normalize, RunConfig
from rlrun.config.sections import BUILT_IN_CALLBACKS, BUILT_IN_LOGGERS
from rlrun.envs.recipe import Recipe
from rlrun.usercode.targets import locate

HEAD = """\
# Config reference

This page, which `scripts/reference.py` writes, lists every key with its default before any
[preset](configuration.md#presets). "Or else" says what `null` stands for. A run's `config.yaml` has
the values that it used."""

MEANINGS = yaml.safe_load(Path(__file__).with_name("key_meanings.yaml").read_text())
_SECTIONS = ("normalize", "algo", "env", "callbacks", "logger")
_SAME_AS_PPO = "maskable_ppo"


@dataclasses.dataclass
class Key:
    name: str
    takes: list[str]
    default: str

    def row(self) -> str:
        takes = ", ".join(self.takes)
        return f"| `{self.name}` | {takes} | {self.default} | {MEANINGS[self.name]} |"


def kinds_of(hint: Any) -> list[str]:
    """The types and the literal choices that a key takes, but for null."""
    origin, members = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        return kinds_of(members[0])
    if origin in (Union, types.UnionType):
        return [kind for member in members for kind in kinds_of(member)]
    if origin is Literal:
        return [f"`{str(choice).lower()}`" for choice in members]
    return [] if origin is types.NoneType else [origin.__name__.replace("Sequence", "list")]


def keys_of(kind: Any, prefix: str, values: dict[str, Any]) -> list[Key]:
    hints, keys = get_type_hints(kind, include_extras=True), []
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        value = values.get(field.name, field.default)
        default = "required"
        if value is not dataclasses.MISSING:
            default = f"`{json.dumps(value, separators=(',', ':'))}`".replace('"', "")
        keys.append(Key(prefix + field.name, kinds_of(hints[field.name]), default))
    return keys


def table(keys: list[Key]) -> str:
    return "\n".join(
        ["| Key | Takes | Default | Meaning |", "|---|---|---|---|", *map(Key.row, keys)]
    )


def as_one(name: str, by_algorithm: dict[str, Key]) -> Key:
    """A key of several algorithms, with the commonest default first."""
    users = defaultdict(list)
    for algorithm, key in by_algorithm.items():
        users[key.default].append(algorithm)
    usual, *others = sorted(users, key=lambda default: -len(users[default]))
    defaults = [usual, *(f"{each} ({', '.join(users[each])})" for each in others)]
    takes = dict.fromkeys(kind for key in by_algorithm.values() for kind in key.takes)
    return Key(name, list(takes), "; ".join(defaults))


def plain_configs() -> dict[str, dict[str, Any]]:
    names = (each for each in Composer().choices("algo") if each != _SAME_AS_PPO)
    return {name: rlrun.Config(name).set(preset="none").to_dict() for name in names}


def top_table() -> str:
    found: dict[str, dict[str, Key]] = defaultdict(dict)
    for name, config in plain_configs().items():
        top = keys_of(RunConfig, "", config | {"name": None})
        for key in top + keys_of(Normalize, "normalize.", config["normalize"]):
            found[key.name][name] = key
    return table([as_one(name, keys) for name, keys in found.items() if name not in _SECTIONS])


def algorithm_table() -> str:
    """The keys stand in groups, each under the algorithms that have them."""
    found: dict[str, dict[str, Key]] = defaultdict(dict)
    for name, config in plain_configs().items():
        algo = config["algo"]
        for key in keys_of(locate(algo["_target_"]), "algo.", algo):
            found[key.name][name] = key
    del found["algo.name"]
    groups = defaultdict(list)
    for name in sorted(found, key=list(MEANINGS).index):
        groups[*found[name]].append(as_one(name, found[name]))
    lines = [table([])]
    for algorithms, keys in sorted(groups.items(), key=lambda group: -len(group[0])):
        is_deep = algorithms == tuple(found["algo.lr"])
        lines.append(f"| **{'All but bandits' if is_deep else ', '.join(algorithms)}** |")
        lines += map(Key.row, keys)
    return "\n".join(lines)


def built_in_keys(group: str, kinds: dict[str, str]) -> list[Key]:
    return [
        key for name, kind in kinds.items() for key in keys_of(locate(kind), f"{group}.{name}.", {})
    ]


def page() -> str:
    usual = rlrun.Config().set(preset="none").to_dict()
    sections = {
        "Top level": top_table(),
        "`env`": table(keys_of(Recipe, "env.", usual["env"])),
        "`algo`": "Each bold row names the algorithms that have the keys below it. "
        f"`{_SAME_AS_PPO}` is `ppo` with `require_mask`.\n\n{algorithm_table()}",
        "`callbacks`": table(built_in_keys("callbacks", BUILT_IN_CALLBACKS)),
        "`logger`": table(built_in_keys("logger", BUILT_IN_LOGGERS)),
    }
    return "\n\n".join([HEAD, *(f"## {title}\n\n{text}" for title, text in sections.items())])


if __name__ == "__main__":
    print(page())
