"""Checks config values against type annotations.

A component's signature is its schema, so a user's own class is validated like a built-in one.
"""

import dataclasses
import inspect
import math
import re
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from rlrun.core.secrets import has_reference, revealed
from rlrun.core.values import as_yaml, is_tagged
from rlrun.errors import ConfigError, UnknownKey, suggest


@dataclasses.dataclass(frozen=True)
class Range:
    """The numbers that a setting may take, for use in `Annotated`."""

    low: float
    high: float = math.inf
    exclude_low: bool = False

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high and not (self.exclude_low and value == self.low)

    def text(self) -> str:
        lower = f"{'above' if self.exclude_low else 'at least'} {self.low:,}"
        return lower if self.high == math.inf else f"{lower} and at most {self.high:,}"


_MOST_STEPS = 10**15  # exact as a float, and far from overflowing an int64

Count = Annotated[int, Range(1, _MOST_STEPS)]
CountOrZero = Annotated[int, Range(0, _MOST_STEPS)]
Fraction = Annotated[float, Range(0, 1)]
PositiveFraction = Annotated[float, Range(0, 1, exclude_low=True)]
Positive = Annotated[float, Range(0, exclude_low=True)]
NonNegative = Annotated[float, Range(0)]
FileName = Annotated[str, "made absolute, so that the run works from any folder"]

# What other tools call our keys, which no spelling match would find.
_OTHER_NAMES = {
    "learning_rate": "algo.lr",
    "net_arch": "algo.hidden",
    "policy_kwargs": "algo.hidden",
    "discount": "algo.gamma",
    "exploration_fraction": "callbacks.epsilon.decay_steps",
    "exploration_initial_eps": "callbacks.epsilon.start",
    "exploration_final_eps": "callbacks.epsilon.final",
    "eval_freq": "callbacks.eval.every",
    "n_eval_episodes": "callbacks.eval.episodes",
    "save_freq": "callbacks.checkpoint.every",
}

# And values that they take, where ours are spelled otherwise.
_OTHER_VALUES = {
    r"algo.gradient_steps=-1": "For one gradient step per env step, set it to algo.train_freq.",
    r"algo.(lr|clip_range)=lin_(.+)": r"Set algo.\1=\2 algo.\1_schedule=linear.",
    r"algo.ent_coef=auto_(.+)": r"Set algo.ent_coef=auto algo.ent_coef_init=\1.",
    r"normalize=True": "Set normalize.obs=true normalize.reward=true.",
}

_PLAIN = (bool, int, float, str, type(None))
_YAML_KINDS = (*_PLAIN, list, Sequence, Annotated, Literal)
_NOUNS = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    type(None): "null",
}


class _Mismatch(Exception):
    pass


def check_arguments(
    target: Callable[..., Any], given: Mapping[str, Any], key: str, supplied: int = 0
) -> dict[str, Any]:
    """`given`, converted to the types that `target` declares, with its plain defaults filled in.

    `key` is where `given` stands in the config. rlrun itself passes the first `supplied`
    arguments.
    """
    parameters = list(inspect.signature(target).parameters.values())
    takes_any_name = any(p.kind is p.VAR_KEYWORD for p in parameters)
    named = {
        p.name: p
        for p in parameters[supplied:]
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    }
    prefix = f"{key}." if key else ""
    for name in given:
        if name not in named and not takes_any_name:
            other = _OTHER_NAMES.get(name)
            advice = f"Did you mean {other}?" if other else suggest(str(name), named, prefix)
            error = UnknownKey(f"Unknown key {prefix}{name}. {advice}")
            error.key = f"{prefix}{name}"
            raise error

    hints = type_hints(target)
    checked = {}
    for name, parameter in named.items():
        if name in given:
            checked[name] = convert(given[name], hints.get(name, Any), prefix + name)
        elif parameter.default is parameter.empty:
            raise ConfigError(f"{prefix}{name} has no value. Set it with {prefix}{name}=...")
        elif type(parameter.default) in _PLAIN:
            checked[name] = parameter.default
    return checked | {name: value for name, value in given.items() if name not in named}


def convert(value: Any, hint: Any, key: str) -> Any:
    """The value of the setting `key` as the type `hint`, or else a `ConfigError`."""
    try:
        return _convert(value, hint, key)
    except _Mismatch:
        advice = ""
        choices = [
            c for h in (hint, *get_args(hint)) if get_origin(h) is Literal for c in get_args(h)
        ]
        if len(choices) > 1 and isinstance(value, str):
            advice = " " + suggest(value, map(str, choices))
        for theirs, ours in _OTHER_VALUES.items():
            if match := re.fullmatch(theirs, f"{key}={value}"):
                advice = " " + match.expand(ours)
        raise ConfigError(f"{key} must be {describe(hint)}, not {value!r}.{advice}") from None


def _convert(value: Any, hint: Any, key: str) -> Any:
    origin, members = get_origin(hint) or hint, get_args(hint)
    if has_reference(value) and (hint == FileName or origin in (bool, int, float, Literal)):
        value = revealed(value)
    if is_tagged(value) and origin is not Annotated:
        # An object from Python stays one, unless the annotation asks for what YAML has.
        options = members if origin in (Union, types.UnionType) else (hint,)
        if not all((get_origin(each) or each) in _YAML_KINDS for each in options):
            return value
        if is_tagged(value := as_yaml(value)):
            return value
    if hint == FileName:
        return str(Path(_convert(value, str, key)).expanduser().resolve())
    if origin is Annotated:
        value = _convert(value, members[0], key)
        _expect(all(limit.holds(value) for limit in members if isinstance(limit, Range)))
    elif origin in (Union, types.UnionType):
        # A value that already has one of the types is not converted to another.
        for member in sorted(members, key=lambda member: member is not type(value)):
            try:
                return _convert(value, member, key)
            except _Mismatch:
                continue
        raise _Mismatch
    elif origin is Literal:
        _expect(any(type(value) is type(choice) and value == choice for choice in members))
    elif origin in (int, float):
        return _number(value, whole=origin is int)
    elif origin is str:
        _expect(type(value) in (str, int))
        return str(value)
    elif origin in _PLAIN:
        _expect(type(value) is origin)
    elif origin in (list, Sequence):
        _expect(isinstance(value, list | tuple))
        return [_convert(item, members[0] if members else Any, key) for item in value]
    elif origin in (dict, Mapping):
        _expect(isinstance(value, dict))
    elif isinstance(hint, type) and dataclasses.is_dataclass(hint):
        _expect(isinstance(value, dict))
        return hint(**check_arguments(hint, value, key))
    return value


def _number(value: Any, whole: bool) -> float:
    _expect(type(value) in (int, float, str))
    if whole and isinstance(value, int):
        return value
    try:
        number = float(value)
    except (ValueError, OverflowError):
        raise _Mismatch from None
    _expect(math.isfinite(number) and (number.is_integer() or not whole))
    return int(number) if whole else number


def _expect(condition: bool) -> None:
    if not condition:
        raise _Mismatch


def describe(hint: Any) -> str:
    """What a key of this type takes, in words."""
    origin, members = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        limits = [limit.text() for limit in members if isinstance(limit, Range)]
        return " that is ".join([describe(members[0]), *limits])
    if origin in (Union, types.UnionType):
        return ", or ".join(describe(member) for member in members)
    if origin is Literal:
        return " or ".join(str(choice) for choice in members)
    if origin in (list, Sequence):
        typed = members and members[0] is not Any
        return "a list in [brackets]" + (f", each item {describe(members[0])}" if typed else "")
    return _NOUNS.get(origin, "a mapping of keys to values")


def type_hints(target: Callable[..., Any]) -> dict[str, Any]:
    """The annotation of each argument of a class or function."""
    plain_class = inspect.isclass(target) and not dataclasses.is_dataclass(target)
    annotated = target.__init__ if plain_class else target
    names = getattr(sys.modules.get(getattr(target, "__module__", "")), "__dict__", None)
    try:
        return get_type_hints(annotated, localns=names, include_extras=True)
    except (NameError, TypeError, AttributeError):  # such as a name imported for type checkers only
        written = getattr(annotated, "__annotations__", {}).items()
        return {name: tuple for name, hint in written if re.match(r"(?i)[\w.]*tuple\b", str(hint))}
