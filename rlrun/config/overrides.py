"""Rewrites `key=value` arguments so that Hydra reads them as their writer meant them."""

import functools
import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from rlrun.config.files import GROUPS, picks
from rlrun.core.secrets import is_secret_name, reference_for
from rlrun.core.state import flatten
from rlrun.errors import ConfigError
from rlrun.system.paths import is_windows_path

_TEXT_KEYS = ("name", "root", "init_from", "data", "env.id", "env.eval_id", *GROUPS)


def normalize(arguments: list[str], multirun: bool, shown_only: bool = False) -> list[str]:
    """A key needs no `+`: whether it exists is for validation to say, with a better message."""
    given = {argument.partition("=")[0].lstrip("+") for argument in arguments}
    overrides = []
    for argument in arguments:
        written, equals, value = argument.partition("=")
        key = written.lstrip("+")
        if key.startswith(("~", "hydra.", "hydra/")):
            if not (multirun or shown_only) and is_for_sweeps(argument):
                raise ConfigError(f"{argument} is for sweeps. Add -m.")
            is_open = key.startswith(("hydra.launcher.ray.", "hydra.launcher.additional_"))
            overrides.append(f"++{key}={value}" if is_open else argument)
            continue
        if not equals or not re.fullmatch(r"[\w.\-]+", key, re.ASCII):
            is_file = argument.lower().endswith((".yaml", ".yml"))
            advice = f"Did you mean experiment={argument}?" if is_file else "See `rlrun --help`."
            raise ConfigError(f"{argument!r} is not of the form key=value. {advice}")
        if picks(key, given):
            key = key.partition(".")[0]  # or else the default's class or preset would apply
        if key in GROUPS and not value.startswith("{"):
            if choice := _choice(key, value, multirun):
                overrides.append(f"{key}={choice}")
        else:
            overrides.append(f"++{key}={(parsable := _value(key, value, multirun))}")
            if is_secret_name(key) and re.search(r"[\\'\"]", value) and "${" not in value:
                for spelling in (value, parsable):  # with escapes, neither holds the secret itself
                    reference_for(spelling, key.rpartition(".")[2])
    return overrides


def keys_of(override: str) -> list[str]:
    """The key that an override sets, and the dotted keys in its value, as in `algo={lr:0.1}`."""
    key, _, value = override.lstrip("+").partition("=")
    return [key, *flatten({key: parse(override).value()})] if value.startswith("{") else [key]


def is_for_sweeps(override: str) -> bool:
    """Whether an override is about Hydra's launcher or sweeper."""
    return bool(re.match(r"[+~]*hydra[./](launcher|sweeper)", override))


def quoted(text: str) -> str:
    """Text as one value in Hydra's grammar of overrides."""
    return QuotedString(text, Quote.single).with_quotes()


def parse(override: str) -> Override:
    return _parser().parse_override(override)


_parser = functools.cache(OverridesParser.create)


def _choice(group: str, value: str, multirun: bool) -> str | None:
    if value in ("null", "none", "None", ""):
        if group in ("algo", "env"):
            raise ConfigError(f"{group} needs a value, as in algo=dqn env=CartPole-v1.")
        return None if group == "experiment" else "none"
    if group in ("callbacks", "logger") and value.startswith("["):
        return value
    if "," in value and not multirun:
        raise _needs_multirun(group, value)
    return value if multirun and re.match(r"(glob|choice)\(", value) else _text(value, multirun)


def _value(key: str, value: str, multirun: bool) -> str:
    is_text = key in _TEXT_KEYS and value != "null" and not value.startswith("{")
    if is_text or is_windows_path(value):  # Hydra would read `\\` and `\(` as escapes
        return _text(value, multirun)
    try:
        parsed = parse(f"key={value}")
    except HydraException:
        if re.match(r"[\[{'\"]|\w+\(", value):
            raise ConfigError(
                f"Cannot read {key}={value}. Check its brackets, and put text that has spaces, "
                "accents or punctuation in quotes."
            ) from None
        return _text(value, multirun)
    if parsed.is_sweep_override() and not multirun:
        raise _needs_multirun(key, value)
    return value


def _text(value: str, multirun: bool) -> str:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return value
    # In a sweep, commas outside brackets separate the choices.
    pieces = re.split(r",(?![^\[(]*[\])])", value) if multirun else [value]
    return ",".join(map(quoted, pieces))


def _needs_multirun(key: str, value: str) -> ConfigError:
    return ConfigError(
        f"{key}={value} has several values. Write [a,b] for a list, and numbers without commas. "
        "A new sweep takes several: rlrun -m ..."
    )
