"""Prints docs/reference.md, from the schema and the YAML files. A test compares the two."""

import dataclasses
import json
from typing import Any, get_type_hints

import rlrun
from rlrun.config.compose import Composer
from rlrun.config.schema import Normalize, RunConfig
from rlrun.config.sections import BUILT_IN_CALLBACKS, BUILT_IN_LOGGERS
from rlrun.core.arguments import describe
from rlrun.envs.recipe import Recipe
from rlrun.usercode.targets import locate

HEAD = """\
# Config reference

This page lists every key, with what it takes and its default before any preset.
`scripts/reference.py` writes it from the schema. Each heading leads to the page that explains its
keys. `algo.name` and `env.id` pick from their groups, as `algo=` and `env=` do."""

_SECTIONS = ("normalize", "algo", "env", "callbacks", "logger")


def keys_of(kind: Any, prefix: str, values: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Each key, what it takes, and its default."""
    hints, rows = get_type_hints(kind, include_extras=True), []
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        value = values.get(field.name, field.default)
        default = "required" if value is dataclasses.MISSING else f"`{json.dumps(value)}`"
        rows.append(
            (
                prefix + field.name,
                describe(hints[field.name], exact=False),
                default.replace('"', ""),
            )
        )
    return rows


def section(title: str, rows: list[tuple[str, str, str]]) -> str:
    lines = [f"| `{key}` | {takes} | {default} |" for key, takes, default in rows]
    return "\n".join([f"## {title}", "", "| Key | Takes | Default |", "|---|---|---|", *lines])


def algorithm_keys() -> list[tuple[str, str, str]]:
    defaults: dict[tuple[str, str], dict[str, list[str]]] = {}
    for name in Composer().choices("algo"):
        algo = rlrun.Config(name).set(preset="none").to_dict()["algo"]
        for key, takes, default in keys_of(locate(algo["_target_"]), "algo.", algo):
            if key != "algo.name":
                defaults.setdefault((key, takes), {}).setdefault(default, []).append(name)
    return [
        (key, takes, "; ".join(f"{value} ({', '.join(names)})" for value, names in found.items()))
        for (key, takes), found in sorted(defaults.items())
    ]


def page() -> str:
    usual = rlrun.Config().set(preset="none").to_dict()
    top = [r for r in keys_of(RunConfig, "", usual | {"name": None}) if r[0] not in _SECTIONS]
    top += keys_of(Normalize, "normalize.", usual["normalize"])
    callbacks, loggers = (
        [
            row
            for name, kind in known.items()
            for row in keys_of(locate(kind), f"{group}.{name}.", {})
        ]
        for group, known in (("callbacks", BUILT_IN_CALLBACKS), ("logger", BUILT_IN_LOGGERS))
    )
    sections = [
        section("[Top level](configuration.md#top-level-keys)", top),
        section("[`env`](environments.md)", keys_of(Recipe, "env.", usual["env"])),
        section("[`algo`](algorithms.md)", algorithm_keys()),
        section("[`callbacks`](callbacks.md)", callbacks),
        section("[`logger`](tracking.md)", loggers),
    ]
    return "\n\n".join([HEAD, *sections])


if __name__ == "__main__":
    print(page())
