"""Python objects as arguments in a config, which holds only what YAML can.

An object travels as a tagged text, such as `<python literal> (12, 12)`, and is made again just
before the user's code gets it. One that no text can describe stays in this process's memory.
"""

import ast
import datetime
import enum
import json
import re
import secrets
import types
from collections import Counter, OrderedDict, abc, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Union, get_args, get_origin

import numpy as np
import numpy.typing as npt

from rlrun.errors import ConfigError

REPLACE = "_replace_"  # marks a dict that takes the place of another, and is not merged into it

_TAG = re.compile(r"<python (literal|array|path|range|name|call|object)> (.*)", re.DOTALL)
_PLAIN = (bool, int, float, str, type(None))
_MOST_CHARACTERS = 200_000  # of one value; a YAML file may have five times that
_MOST_ITEMS = 1000  # of a list or dict that is written out as YAML

_OBJECTS: dict[str, Any] = {}


def to_text(value: Any, name_of: Callable[[Any], str | None]) -> Any:
    """`value` in YAML's types. `name_of` gives the import path of a class or function."""
    kind = type(value)
    if kind.__module__.startswith("omegaconf."):  # from the user's own Hydra app
        value = dict(value) if isinstance(value, abc.Mapping) else list(value)
        kind = type(value)
    if isinstance(value, abc.MappingView):
        value, kind = list(value), list  # type: ignore[call-overload]
    if isinstance(value, np.number | np.bool_ | np.str_):
        return to_text(value.item(), name_of)
    # In a config, these would stand for a missing value and for an environment variable.
    has_a_meaning = kind is str and (value == "???" or "${oc.env:" in value)
    if kind in _PLAIN and not is_tagged(value) and not has_a_meaning:
        return value
    if kind is list and len(value) <= _MOST_ITEMS:
        return [to_text(item, name_of) for item in value]
    if kind is dict and len(value) <= _MOST_ITEMS and all(type(k) in (str, int) for k in value):
        return {key: to_text(item, name_of) for key, item in value.items()}
    text = _describe(value, name_of)
    return text if text and len(text) <= _MOST_CHARACTERS else _keep(value)


def from_text(value: Any, locate: Callable[[str], Any]) -> Any:
    """The inverse of `to_text`. Lists, dicts and arrays are new ones on every call."""
    if isinstance(value, dict):
        return {key: from_text(item, locate) for key, item in value.items() if key != REPLACE}
    if isinstance(value, list):
        return [from_text(item, locate) for item in value]
    if not (isinstance(value, str) and (match := _TAG.fullmatch(value))):
        return value
    tag, text = match.groups()
    if tag == "name":
        return locate(text)
    if tag == "object":
        return kept(text)
    try:
        if tag == "array":
            dtype, shape, items = json.loads(text)
            return np.array(items, dtype).reshape(shape)
        if tag == "call":
            kind, *arguments = from_text(ast.literal_eval(text), locate)
            return kind(*arguments)
        if tag == "path":
            return Path(text)
        return range(*json.loads(text)) if tag == "range" else ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError):
        raise ConfigError(f"Cannot read the value {value:.80}.") from None


def as_yaml(text: str) -> Any:
    """A list for a tagged sequence, and plain text for a path or a name."""
    if text.startswith("<python call>"):
        return text
    value = from_text(text, locate=str)
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple | set | range):
        return [to_text(item, name_of=lambda _: None) for item in value]
    return str(value) if isinstance(value, Path) else value


def is_tagged(value: Any) -> bool:
    return isinstance(value, str) and bool(_TAG.fullmatch(value))


def map_texts(tree: Any, change: Callable[[str], Any]) -> Any:
    """A copy of a tree, with `change(text)` for each text in it."""
    if isinstance(tree, dict):
        return {name: map_texts(item, change) for name, item in tree.items()}
    if isinstance(tree, list):
        return [map_texts(item, change) for item in tree]
    return change(tree) if isinstance(tree, str) else tree


def nodes_in(tree: Any) -> Iterator[Any]:
    """The tree itself, and all that its dicts and lists hold, at any depth."""
    yield tree
    if isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from nodes_in(item)


def texts_in(tree: Any) -> list[str]:
    return [node for node in nodes_in(tree) if isinstance(node, str)]


def tagged_in(tree: Any, tag: str) -> list[str]:
    """The texts after each `tag`."""
    return [found[2] for found in map(_TAG.fullmatch, texts_in(tree)) if found and found[1] == tag]


def targets_in(tree: Any) -> list[str]:
    """The value of each `_target_`."""
    return texts_in([node.get("_target_") for node in nodes_in(tree) if isinstance(node, dict)])


def kept(name: str) -> Any:
    """The object that stays in memory under `name`."""
    if name not in _OBJECTS:
        raise only_in_its_process(f"a {name.partition(' ')[0]}")
    return _OBJECTS[name]


def keep_as(name: str, value: Any) -> None:
    """The inverse of `kept`, for a worker that has been sent the object."""
    _OBJECTS[name] = value


def only_in_its_process(what: str) -> ConfigError:
    """The error for an object that a run was given and could not store."""
    return ConfigError(
        f"This run was given {what} that only its own process had. In Python, pass it again to "
        "rlrun.evaluate, resume, record_video or export_onnx, as env=, eval_env= or in kwargs=."
    )


def with_tuples(value: Any, hint: Any, default: Any = None) -> Any:
    """YAML has no tuples or arrays, so a list becomes one where the annotation or default is."""
    options = get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)
    by_kind = {get_origin(option) or option: get_args(option) for option in options}
    is_tuple = isinstance(default, tuple) or (tuple in by_kind and list not in by_kind)
    if is_tuple and isinstance(value, str) and str not in by_kind and value.startswith("("):
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(value)
    if type(value) is dict:
        item_hint = next(iter(by_kind.get(dict, ())[1:]), Any)
        defaults = default if isinstance(default, dict) else {}
        return {key: with_tuples(v, item_hint, defaults.get(key)) for key, v in value.items()}
    if type(value) is not list:
        return value
    arrays = [each for each in options if _is_an_array(each)]
    takes_lists = by_kind.keys() & {list, tuple, abc.Sequence}
    if isinstance(default, np.ndarray) or (arrays and not takes_lists):
        with suppress(ValueError):  # rows of unlike lengths stay lists
            return np.array(value, _item_type(arrays[0]) if arrays else None)
    sequences = (by_kind[kind] for kind in (tuple, list, abc.Sequence) if kind in by_kind)
    hints = [each for each in next(sequences, ()) if each is not ...] or [Any]
    samples = default if isinstance(default, list | tuple) and default else [None]
    items = [
        with_tuples(item, hints[min(at, len(hints) - 1)], samples[min(at, len(samples) - 1)])
        for at, item in enumerate(value)
    ]
    return tuple(items) if is_tuple else items


def _is_an_array(hint: Any) -> bool:
    return (get_origin(hint) or hint) in (np.ndarray, npt.NDArray)


def _item_type(array_hint: Any) -> Any:
    """float32 for `NDArray[np.float32]`, and None where it names no one type."""
    last = (get_args(array_hint) or [None])[-1]
    named = get_args(last)[0] if get_origin(last) is np.dtype else last
    return named if named in np.sctypeDict.values() else None


def _describe(value: Any, name_of: Callable[[Any], str | None]) -> str | None:
    if type(value) is np.ndarray and value.dtype.kind in "biufU" and value.size <= 10_000:
        parts = [value.dtype.str, value.shape, value.ravel().tolist()]
        return f"<python array> {json.dumps(parts)}" if value.dtype != np.longdouble else None
    if isinstance(value, Path):
        return f"<python path> {value}"
    if type(value) is range:
        return f"<python range> {json.dumps([value.start, value.stop, value.step])}"
    if callable(value):
        return (name := name_of(value)) and f"<python name> {name}"
    if text := _literal(value):
        return f"<python literal> {text}"
    if (arguments := _arguments_that_make(value)) is None:
        return None
    call = _spelling_nan(to_text([type(value), *arguments], name_of))
    text = None if any(tagged_in(call, "object")) else _literal(call)
    return text and f"<python call> {text}"


def _spelling_nan(tree: Any) -> Any:
    """Python has no literal for it."""
    if isinstance(tree, list):
        return [_spelling_nan(item) for item in tree]
    return "<python call> ['<python name> builtins:float', 'nan']" if tree != tree else tree


def _arguments_that_make(value: Any) -> list[Any] | None:
    """For the types whose constructor is known to give an equal value."""
    kind = type(value)
    if isinstance(value, enum.Enum):
        return [value.value]
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return list(value)
    if kind in (tuple, set, frozenset):
        return [list(value) if kind is tuple else sorted(value, key=repr)]
    if kind in (OrderedDict, Counter, defaultdict):
        return [value.default_factory, dict(value)] if kind is defaultdict else [dict(value)]
    if kind is deque:
        return [list(value), value.maxlen]
    return [value.year, value.month, value.day] if kind is datetime.date else None


def _literal(value: Any) -> str | None:
    """Text that `ast.literal_eval` reads back as `value`, if there is any."""
    kind = type(value)
    if isinstance(value, np.number | np.bool_ | np.str_):
        return _literal(value.item())
    if kind is float:
        return None if np.isnan(value) else repr(value).replace("inf", "1e999")
    if kind in (*_PLAIN, bytes):
        return repr(value)
    if kind not in (tuple, list, set, dict) or len(value) > _MOST_CHARACTERS:
        return None
    found = [_literal(item) for item in ([*value, *value.values()] if kind is dict else value)]
    if None in found:
        return None
    items = list(map(str, found))
    if kind is dict:
        items = [f"{key}: {item}" for key, item in zip(items, items[len(value) :], strict=False)]
    if kind is set:
        return f"{{{', '.join(sorted(items))}}}" if items else "set()"
    if kind is tuple:
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    return f"[{', '.join(items)}]" if kind is list else f"{{{', '.join(items)}}}"


def _keep(value: Any) -> str:
    """One object keeps one name, so that `rlrun compare` groups the seeds that share it."""
    known = (name for name, each in _OBJECTS.items() if each is value)
    name = next(known, f"{type(value).__name__} {secrets.token_hex(4)}")
    _OBJECTS[name] = value
    return f"<python object> {name}"
