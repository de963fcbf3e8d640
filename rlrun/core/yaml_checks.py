"""Reads YAML, and refuses any that is wrong, would be misread, or expands without end."""

import json
import re
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import yaml

from rlrun.errors import ConfigError

MOST_CHARACTERS, MOST_VALUES = 1_000_000, 10_000
_TOO_SHORT_TO_HARM = 4000  # characters, without an alias
_ODD_NUMBER = r"(?<![\w.])[-+]?(0[0_]*[1-7][0-7_]*[0-7]|[1-9][\d_]*(:[0-5]?\d)+(\.[\d_]*)?)(?!\w)"

PICKED_AND_SET = "`algo: {name: ppo, lr: 0.001}` or `env: {id: Taxi-v4, frame_stack: 2}`"

Node = TypeVar("Node", bound=Hashable)
Key = tuple[str, ...]


def read_yaml_with(parse: Callable[[str], Any], path: Path) -> tuple[str, Any]:
    """A file's text, and what `parse` makes of that once it has passed the checks."""
    try:
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw))  # UTF-8, -16 or -32, with or without a mark
        _check_aliases(text, path)
        _check_numbers(text, path)
        return text, parse(text)
    except UnicodeError:
        raise ConfigError(f"Cannot read {path}: save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_syntax_message(error, text, path)) from None
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise ConfigError(f"Cannot read {path}: {str(error).splitlines()[0]}.") from None


def _check_aliases(text: str, where: object) -> None:
    """Refuses YAML that is too long, or would be once its aliases are expanded."""

    def children(node: yaml.Node | None) -> list[yaml.Node]:
        if isinstance(node, yaml.MappingNode):
            return [part for pair in node.value for part in pair]
        return node.value if isinstance(node, yaml.SequenceNode) else []

    if len(text) > MOST_CHARACTERS:
        raise ConfigError(f"{where} is over the limit of {MOST_CHARACTERS:,} characters.")
    if "*" in text or len(text) > _TOO_SHORT_TO_HARM or "[" * 20 in text:
        _check_size(lambda: yaml.compose(text, yaml.SafeLoader), children, where)


def _check_numbers(text: str, where: object) -> None:
    """YAML reads 010 as the octal 8, and 1:30 as 90."""
    for token in yaml.scan(text, yaml.SafeLoader) if re.search(_ODD_NUMBER, text) else ():
        if (
            isinstance(token, yaml.ScalarToken)
            and token.plain
            and re.fullmatch(_ODD_NUMBER, token.value)
        ):
            assert token.start_mark
            raise ConfigError(
                f"{where}, line {token.start_mark.line + 1}: YAML would read {token.value} as "
                f"{yaml.safe_load(token.value)}. Write a plain number, or put it in quotes as text."
            )


def check_interpolations(config: dict[str, Any]) -> None:
    """Refuses a config that would be too large once its interpolations are expanded."""
    links: dict[Key, list[Key]] = {}

    def index(key: Key, value: Any) -> Key:
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            links[key] = [index((*key, str(name)), item) for name, item in items]
        elif isinstance(value, str):
            found = re.findall(r"\$\{\s*(?:oc\.select:)?(\.*)([\w.\[\]-]+)", value)
            links[key] = [
                (*(key[: -len(dots)] if dots else ()), *re.findall(r"[\w-]+", path))
                for dots, path in found
            ]
        return key

    _check_size(lambda: index((), config), lambda key: links.get(key, []), "The config")


def _check_size(
    root: Callable[[], Node], children: Callable[[Node], Iterable[Node]], where: object
) -> None:
    try:
        waiting = [root()]
    except RecursionError:
        raise ConfigError(f"{where} is nested too deeply.") from None
    for _ in range(MOST_VALUES):
        waiting += children(waiting.pop())
        if not waiting:
            return
    raise ConfigError(
        f"{where} expands to over {MOST_VALUES:,} values. Look for aliases or ${{...}} that "
        "repeat or refer to themselves."
    )


def _syntax_message(error: yaml.MarkedYAMLError, text: str, path: Path) -> str:
    """An error message that names the file and the line."""
    line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
    message = f"Cannot read {path}{line}: {error.problem}."
    if "\\t" in str(error.problem):
        message += " Indent with spaces, not tabs."
    if "\xa0" in text:
        message += " It has no-break spaces; retype them."
    if str(error.problem).endswith(("duplicate key algo", "duplicate key env")):
        message += f" Pick it and set its keys in one place, as in {PICKED_AND_SET}."
    return message
