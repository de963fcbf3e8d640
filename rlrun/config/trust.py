"""Keeps a run that someone sent from running code unasked.

A stored config names code. rlrun's own parts and registered envs run freely. Anything else runs if
this user has trained with it, or has passed `--trust` for it. Each such thing leaves an empty file,
named by its hash, in the user's state folder.
"""

import hashlib
import importlib.util
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlrun.algos.base.algorithm import Algorithm
from rlrun.callbacks import Callback
from rlrun.core.secrets import VARIABLE, unmasked
from rlrun.core.values import from_text, is_tagged, nodes_in, targets_in, texts_in
from rlrun.envs.games.opponents import names_a_function
from rlrun.envs.recipe import RANDOM, SELF
from rlrun.errors import ConfigError
from rlrun.loggers.base import Logger
from rlrun.loggers.remote import RemoteLogger
from rlrun.runs.directory import RunDirectory
from rlrun.system.paths import absolute
from rlrun.usercode.targets import is_in_memory, locate, split_target

_OPPONENTS = ("opponent", "eval_opponent")
_PARTS = (Algorithm, Callback, Logger, gym.Env, gym.vector.VectorEnv)
_HOME_OF_PARTS = re.compile(r"(rlrun|gymnasium\.(wrappers|envs))(\.[a-z]\w*)*")
_GAME = re.compile(r"(pettingzoo|mpe2)(\.[a-z]\w*)+:(raw_|parallel_)?env")
_REGISTERED = re.compile(r"\w+:[\w/.-]+-v\d+")
_PLAIN_TYPES = {  # those that `core.values` writes a call of
    *("builtins:tuple", "builtins:set", "builtins:frozenset", "builtins:float", "datetime:date"),
    *(f"collections:{name}" for name in ("OrderedDict", "Counter", "defaultdict", "deque")),
}

_is_trusting = ContextVar("is_trusting", default=False)
_unwritten: set[Path] = set()  # what only this process remembers, as the folder is read-only


@contextmanager
def trusting(wanted: bool = True) -> Iterator[None]:
    """Inside it, whatever a stored run names is run, and remembered."""
    token = _is_trusting.set(wanted or _is_trusting.get())
    try:
        yield
    finally:
        _is_trusting.reset(token)


def check_trust(code: Iterable[str], source: str | os.PathLike[str]) -> None:
    """Refuses what this user has not vouched for. `source` is the run or the file that names it."""
    files = {each: re.match(r"((?:[A-Za-z]:)?[/\\].*\.py):", each) for each in code}
    present = [each for each, file in files.items() if not file or Path(file[1]).exists()]
    unknown = [each for each in present if not _is_known(each)]
    if unknown and not _is_trusting.get():
        raise ConfigError(
            f"{source} would run or use what you have not used with rlrun here:\n"
            + "".join(f"  {each:.300}\n" for each in unknown)
            + "If you trust it, add --trust, or trust=True in Python. rlrun then remembers that."
        )
    remember(unknown)


def remember(code: Iterable[str]) -> None:
    """For what the user has named themselves."""
    for mark in map(_mark, code):
        try:
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        except OSError:
            _unwritten.add(mark)


def code_of(config: dict[str, Any], *sections: str) -> list[str]:
    """What a config, or its named `sections`, would run or use besides the built-in parts.

    For a section alone, the folders of `python_path` count only if it has code to import.
    """
    code = []
    for name in sections or ("algo", "env", "callbacks", "logger"):
        targets, section = targets_in(config.get(name)), config.get(name)
        if name == "algo" and isinstance(section, dict) and isinstance(section.get("network"), str):
            targets.append(section["network"])
        if name == "env" and isinstance(section, dict):
            targets += _targets_of_env(section)
            code += [each for run in _opposing_runs(section) for each in code_of_opponent(run)]
        code += [_absolute(target) for target in targets if not _is_built_in(target)]
        code += [*_code_in_values(section), *_senders_in(section)]
    folders = _folders(config.get("python_path") or ()) if code or not sections else []
    return list(dict.fromkeys(code + folders))


def trusted_folders(config: dict[str, Any]) -> list[Path]:
    return [Path(each) for each in config["python_path"] if all(map(_is_known, _folders([each])))]


def code_of_opponent(run: str) -> list[str]:
    with suppress(ConfigError):  # loading it will say what is wrong
        return code_of(RunDirectory.existing(run).read_config(), "algo")
    return []


def code_of_experiment(content: dict[str, Any], path: Path, is_complete: bool) -> list[str]:
    """For a file in a run or a sweep. Unless it is a plain config, it could bring in anything."""
    is_plain = all(isinstance(content.get(key, {}), dict) for key in ("env", "callbacks", "logger"))
    if is_complete and is_plain and not content.keys() & {"defaults", "hydra"}:
        return code_of(content)
    return [described_file(path)]


def described_file(path: Path) -> str:
    return f"the file {path.name} (SHA-256 {hashlib.sha256(path.read_bytes()).hexdigest()})"


def _targets_of_env(env: dict[str, Any]) -> list[str]:
    ids = [str(env.get(key)) for key in ("id", "eval_id")]
    opponents = [*_others(env), str(env.get("baseline"))]
    wrappers = env["wrappers"] if isinstance(env.get("wrappers"), list) else []
    named = [each for each in wrappers if isinstance(each, str)]
    return [*(each for each in ids if ":" in each), *filter(names_a_function, opponents), *named]


def _others(env: dict[str, Any]) -> list[str]:
    """The functions and the runs that play beside the policy."""
    fixed = env["fixed"].values() if isinstance(env.get("fixed"), dict) else ()
    named = *map(env.get, _OPPONENTS), *fixed
    return [str(each) for each in named if each not in (None, SELF, RANDOM)]


def _opposing_runs(env: dict[str, Any]) -> list[str]:
    return [name for name in _others(env) if not names_a_function(name)]


def _code_in_values(tree: Any) -> Iterator[str]:
    for text in [*texts_in(tree), *map(unmasked, texts_in(tree))]:
        if is_tagged(text):
            yield from (_absolute(name) for name in _names_in(text) if name not in _PLAIN_TYPES)
        else:
            yield from (f"the environment variable {name}" for name in VARIABLE.findall(text))


def _senders_in(tree: Any) -> Iterator[str]:
    for section in nodes_in(tree):
        found = _part(str(section.get("_target_"))) if isinstance(section, dict) else None
        if isinstance(found, type) and issubclass(found, RemoteLogger):
            place = section.get("tracking_uri") or section.get("entity") or "your own store"
            yield f"the {found.service.name} logger, which sends the run to {place}"


def _names_in(text: str) -> list[str]:
    """The classes and functions that decoding a Python object's text would look up."""
    names: list[str] = []

    def note(name: str) -> Any:
        names.append(name)
        return lambda *_: None

    with suppress(ConfigError):  # the real decoding stops there too
        from_text(text, note)
    return names


def _is_built_in(target: str) -> bool:
    where = split_target(target)[0]
    if is_in_memory(where):
        return True  # only this process can have supplied it
    if where.endswith(".py"):
        return False
    if _GAME.fullmatch(target) or _REGISTERED.fullmatch(target):
        spec = importlib.util.find_spec(where.partition(".")[0])
        return bool(spec and spec.origin and "-packages" in spec.origin)
    return isinstance(found := _part(target), type) and issubclass(found, _PARTS)


def _part(target: str) -> Any:
    """Only from modules that are safe to import."""
    where = split_target(target)[0]
    with suppress(ConfigError):
        return locate(target) if _HOME_OF_PARTS.fullmatch(where) and where[-3:] != ".py" else None
    return None


def _absolute(target: str) -> str:
    where, name = split_target(target)
    return f"{absolute(where)}:{name}" if where.endswith(".py") else target


def _folders(python_path: Iterable[str]) -> list[str]:
    folders = (Path(str(each)).expanduser().resolve() for each in python_path)
    return [f"the modules in {folder}" for folder in folders if folder.exists()]


def _is_known(code: str) -> bool:
    return (mark := _mark(code)) in _unwritten or os.access(mark, os.F_OK)


def _mark(code: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
    return state / "rlrun/trusted" / hashlib.sha256(os.fsencode(code)).hexdigest()
