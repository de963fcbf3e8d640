"""From overrides, Python values or a saved config to the config of a run."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from rlrun.config.changes import refusal
from rlrun.config.compose import Composer, to_plain
from rlrun.config.files import GROUPS, NAMES_ALGO, PRESET_KEY, WRITTEN, as_text, picking_key, picks
from rlrun.config.general import (
    ComposedConfig,
    GeneralConfig,
    fewest_envs,
    fit_rollout,
    fit_short_run,
    is_unasked,
    refits,
    suits,
    tuned_algorithm,
)
from rlrun.config.inheritance import inherit, left_behind
from rlrun.config.many_envs import fit_to_many_envs
from rlrun.config.overrides import keys_of, normalize, quoted
from rlrun.config.validate import validate
from rlrun.core.state import flatten, merged
from rlrun.errors import ConfigError


def resolve(composer: Composer, overrides: list[str]) -> ComposedConfig:
    """The checked config that the overrides of a command give."""
    composed, choices = composer.compose(overrides)
    values = to_plain(composed)
    given = {key for each in overrides for key in keys_of(each)}

    def again(key: str, value: Any) -> ComposedConfig:
        return resolve(composer, [*overrides, *normalize([f"{key}={value}"], False)])

    return _checked(composer, values, choices, given, inherit(values, given), again)


def resolve_values(
    composer: Composer, settings: Sequence[tuple[str, Any]], base: dict[str, Any] | None
) -> ComposedConfig:
    """`settings` are (key, value) in order. They go over `base`, a complete config, if given."""
    groups, values = {}, []
    for key, value in settings:
        if inner := picking_key(key, value):
            groups[key], value = value[inner], {k: v for k, v in value.items() if k != inner}
        if (key in GROUPS and not isinstance(value, dict)) or picks(key, set()):
            groups[key.partition(".")[0]] = value
        else:
            values.append((key, value))
    arguments = [f"{group}={_choice(value)}" for group, value in groups.items()]
    config, choices = composer.compose(normalize(arguments, multirun=False))
    if base is not None:
        if fixed := groups.keys() & {"algo", "preset", "experiment"}:
            raise ConfigError(
                f"A complete config has its {fixed.pop()}. Start from rlrun.Config()."
            )
        chosen = {group: to_plain(config).get(group, {}) for group in groups}
        renamed = {"name": None} if "env" in groups else {}
        config, choices = OmegaConf.create(as_text(base | chosen | renamed)), {}
    with composer.explaining():
        for key, value in values:
            if value != {}:
                OmegaConf.update(config, key, as_text(value), force_add=True)
    plain = to_plain(config)
    given = {name for key, value in values for name in flatten({key: value})}
    inherited = inherit(plain, given | (flatten(base or {}).keys() - {"algo.critic_warmup"}))

    def again(key: str, value: Any) -> ComposedConfig:
        return resolve_values(composer, [*settings, (key, value)], base)

    return _checked(composer, plain, choices, given | groups.keys(), inherited, again)


def _checked(
    composer: Composer,
    values: dict[str, Any],
    choices: dict[str, Any],
    given: set[str],
    inherited: dict[str, Any],
    again: Callable[[str, Any], ComposedConfig],
) -> ComposedConfig:
    """`again` resolves the same settings with one more."""
    notes = values.get(PRESET_KEY, {})
    is_named = given & {"algo", "algo._target_"} or NAMES_ALGO in notes
    is_open = choices.get("algo") == "dqn" and not (
        is_named or composer.is_users(composer.config_name)
    )
    if is_open and (name := tuned_algorithm(values, choices["env"])):
        return again("algo", name)
    if is_unasked(values) and not suits(choices["algo"], values, inherited):
        return again("preset", "none")
    unseen: dict[str, Any] = {
        "notices": _notices(values, given, inherited),
        "is_tuned": "name" in notes and not is_unasked(values),
        "with_algorithm": functools.partial(again, "algo") if is_open else None,
    }
    folders = [Path.cwd(), *composer.folders]
    given = given | {*notes.get(WRITTEN, ())}
    unseen["given"] = frozenset(given)
    fit_to_many_envs(values, given)
    if not is_unasked(values):
        config = validate(values, choices, folders)
        return ComposedConfig(**vars(config), **unseen, refits=refits(values, given))
    fewest = fewest_envs(values, given)
    fit_rollout(values, given)
    fit_short_run(values, given)
    config = validate(values, choices, folders)
    can_shrink = fewest and fewest < config.n_envs
    return GeneralConfig(
        **vars(config),
        **unseen,
        without_preset=functools.partial(again, "preset", "none"),
        with_fewest_envs=functools.partial(again, "n_envs", fewest) if can_shrink else None,
        refits=refits(values, given),
    )


def _notices(values: dict[str, Any], given: set[str], inherited: dict[str, Any]) -> list[str]:
    """Where the settings came from that the user has not given."""
    lines = []
    if left := left_behind(values, given):
        lines.append(
            f"Not taken from init_from: {as_overrides(left)}. To begin from all of that run's "
            "settings, add experiment=RUN/config.yaml."
        )
    if preset := values.get(PRESET_KEY, {}).get("name"):
        lines.append(f"Preset: {preset} (preset=none turns it off)")
    if inherited:
        lines.append(f"To suit init_from: {as_overrides(inherited)}")
    return lines


def as_overrides(values: dict[str, Any]) -> str:
    """Dotted keys and their values, as one would type them."""
    compact = functools.partial(json.dumps, separators=(",", ":"), ensure_ascii=False)
    texts = (each if isinstance(each, str) else compact(each) for each in values.values())
    return " ".join(f"{key}={text}" for key, text in zip(values, texts, strict=True))


def _choice(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(quoted, value))}]"
    return "none" if value in (None, "none") else quoted(str(value))


def override_saved(saved: dict[str, Any], arguments: list[str]) -> dict[str, Any]:
    """A run's complete config, with `key=value` arguments applied."""
    composer, overrides = Composer(), []
    for override in normalize(arguments, multirun=False):
        key, _, value = override.partition("=")
        if key == "logger":
            saved = saved | {"logger": to_plain(composer.compose([override])[0]).get("logger", {})}
        elif key in GROUPS and not (key == "env" and ".py:" in value):
            raise refusal(f"the group {key}")
        else:
            overrides.append(f"++env.id={value}" if key == "env" else override)
    with composer.explaining():
        config = OmegaConf.create(as_text(saved))
    composer.apply(overrides, config)
    return to_plain(config)


def update_saved(saved: dict[str, Any], settings: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """As `override_saved`, for dotted keys with values that are plain already."""
    for key, value in settings:
        if key == "logger" and not isinstance(value, dict):
            saved = override_saved(saved, [f"logger={_choice(value)}"])
        elif key in GROUPS and not isinstance(value, dict):
            raise refusal(f"the group {key}")
        else:
            saved = _updated(saved, key.split("."), value, key)
    return saved


def _updated(node: Any, path: list[str], value: Any, key: str) -> Any:
    if not path:
        return merged(node, value)
    first, *rest = path
    if not isinstance(node, list):
        node = node if isinstance(node, dict) else {}
        return node | {first: _updated(node.get(first), rest, value, key)}
    if not (first.isdecimal() and (at := int(first)) < len(node)):
        raise ConfigError(f"{key}: that list has {len(node)} items, which are counted from 0.")
    return [*node[:at], _updated(node[at], rest, value, key), *node[at + 1 :]]


def values_of(arguments: list[str]) -> dict[str, Any]:
    """The value that each `key=value` argument gives, under its dotted key."""
    composer, values = Composer(), {}
    for override in normalize(arguments, multirun=False):
        key, _, text = override.lstrip("+").partition("=")
        composer.apply([f"++value={text}"], holder := OmegaConf.create({}))
        values[key] = to_plain(holder)["value"]
    return values
