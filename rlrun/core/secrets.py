"""Keeps passwords, tokens and the values of environment variables out of what is stored or shown.

A config holds a reference in their place, which is looked up just before the user's code gets it.
`${oc.env:NAME}` stands for an environment variable, and `${secret:ID}` for a value that was typed.
This process knows the latter, and `runs.secrets` stores them.
"""

import os
import re
import secrets
from collections.abc import Callable, Mapping
from typing import Any

from rlrun.core.values import is_tagged, map_texts, texts_in
from rlrun.errors import ConfigError

ARGUMENT = re.compile(
    r"(env\.(eval_|test_)?kwargs|env\.(eval|test)_cases\.\d+\.(kwargs|options)|env\.wrappers\.\d+"
    r"|algo\.network|(callbacks|logger)\.[^.]+)"
    r"\.(?!_target_$).+"
)
"""The keys whose values go to the user's own code, and so may be any object."""

VARIABLE = re.compile(r"\$\{oc\.env:([A-Za-z_]\w*)\}")
_TYPED = re.compile(r"\$\{secret:([\w-]+)\}")

_PASSWORD = "password|passwd|passphrase|pwd"
_SECRET_NAME = re.compile(
    rf"(^|_)({_PASSWORD}|pass|secret|token|credentials?|auth|authorization|cookie"
    r"|(api|access|private|secret|auth|licen[cs]e)_?key)_?\d*$"
)
_HARMLESS_NAME = re.compile(
    r"(^|_)((pad|eos|bos|unk|sep|cls|mask|start|end|stop)_token"
    r"|(low|high|band|first|second|single|multi|one|two|n|num|forward|backward)_pass)$"
)
_TICKER = re.compile("[A-Z]{2,5}")  # as the value of a `token`
_IN_A_URL = re.compile(
    rf"(?P<before>://[^/:@\s]*:|(?:^|[?&;\s])(?:{_PASSWORD}|(?:access_)?token|api_?key)="
    r"|[?&]key=)"
    r"(?P<password>(?<=:)[^/\s]+(?=@)|(?<==)[^&;\s'\"]+)",
    re.IGNORECASE,
)
_DISTINCTIVE = 8  # characters; a shorter value is masked only where it stands as a value
_SHORTEST = 4  # a shorter one is masked only after its name, or it would hide other settings

_VALUES: dict[str, Any] = {}  # of the typed secrets, by their ids
_REFERENCES: dict[str, str] = {}  # of every value that is to be masked


def is_secret_name(name: str) -> bool:
    """Whether a key or a variable has the name of a credential, as `api_key` or `dbPassword`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _HARMLESS_NAME.search(words)


def takes_references(key: str) -> bool:
    """Whether a key of the config is an argument of a class or function."""
    is_of_algo = key.startswith("algo.") and not key.endswith((".name", "._target_"))
    return bool(ARGUMENT.fullmatch(key)) or is_of_algo or key.startswith("hydra.")


def map_arguments(tree: Any, change: Callable[[str, Any], Any], key: str = "") -> Any:
    """A copy of a config, with `change(key, value)` for each value that `takes_references`."""
    prefix = f"{key}." if key else ""
    if isinstance(tree, dict):
        return {name: map_arguments(v, change, f"{prefix}{name}") for name, v in tree.items()}
    if isinstance(tree, list):
        return [map_arguments(v, change, f"{prefix}{at}") for at, v in enumerate(tree)]
    return change(key, tree) if takes_references(key) else tree


def concealed(config: Any) -> Any:
    """A config with a reference in place of each secret that was typed."""
    exported = [
        value
        for name, value in os.environ.items()
        if is_secret_name(name) and name != "PWD" and _is_distinctive(value)
    ]

    def conceal(key: str, value: Any) -> Any:
        names = key.split(".")[2 if key.startswith(("callbacks.", "logger.")) else 1 :]
        if type(value) is int and re.search(_PASSWORD, names[-1].lower()):
            return reference_for(value, names[-1]) if is_secret_name(names[-1]) else value
        if not isinstance(value, str) or not value:
            return value
        if names[-1].lower().endswith("token") and _TICKER.fullmatch(value):
            return value
        is_referred_to = has_reference(value) and not is_tagged(value)
        if (name := next(filter(is_secret_name, names), None)) and not is_referred_to:
            return reference_for(value, name)
        shown = _IN_A_URL.sub(_conceal_password, value)
        for each in exported:  # the shell, or the program, has put it there
            shown = shown.replace(each, reference_for(each, "token")) if each in shown else shown
        return reference_for(value, names[-1]) if is_tagged(value) and shown != value else shown

    return map_arguments(config, conceal)


def reference_for(value: Any, name: str) -> str:
    """Keeps a typed secret. One value has one reference, whose id says nothing of the value."""
    known = (each for each, kept in _VALUES.items() if kept == value)
    identifier = next(known, f"{re.sub(r'[^A-Za-z0-9]', '_', name)}-{secrets.token_hex(4)}")
    learn({identifier: value})
    return f"${{secret:{identifier}}}"


def learn(values: Mapping[str, Any]) -> None:
    """Takes typed secrets by their ids, as `typed_in` gives them."""
    for identifier, value in values.items():
        if identifier not in _VALUES:
            _VALUES[identifier] = value
            _REFERENCES.setdefault(str(value), f"${{secret:{identifier}}}")


def typed_in(tree: Any) -> dict[str, Any]:
    """The typed secrets that a tree refers to and this process knows, by their ids."""
    found = (each for text in texts_in(tree) for each in _TYPED.findall(text))
    return {each: _VALUES[each] for each in found if each in _VALUES}


def has_reference(value: Any) -> bool:
    return isinstance(value, str) and bool(VARIABLE.search(value) or _TYPED.search(value))


def revealed(tree: Any) -> Any:
    """With the value of each reference. The text of a Python object is left as it is."""

    def reveal(text: str) -> Any:
        if is_tagged(text):
            return text
        if whole := _TYPED.fullmatch(text):
            return _typed(whole[1])
        text = VARIABLE.sub(lambda found: _variable(found[1]), text)
        return _TYPED.sub(lambda found: str(_typed(found[1])), text)

    return map_texts(tree, reveal)


def masked(text: str, only_typed: bool = False) -> str:
    """With its reference in place of each secret that this process has met."""
    known = {v: r for v, r in _REFERENCES.items() if v in text and v}
    known = {v: r for v, r in known.items() if _TYPED.match(r)} if only_typed else known
    if not known:
        return text
    patterns = (_pattern(value, known[value]) for value in sorted(known, key=len, reverse=True))
    pattern = "|".join([r"\$\{(?:secret|oc\.env):[\w-]+\}", *patterns])  # a reference stays whole
    return re.sub(pattern, lambda found: known.get(found[0], found[0]), text)


def _pattern(value: str, reference: str) -> str:
    if _is_distinctive(value):
        return re.escape(value)
    name = reference.partition(":")[2].rpartition("-")[0]
    before = "[=:'\"]" if len(value) >= _SHORTEST else f"{re.escape(name)}[=:]"
    return rf"(?<={before}){re.escape(value)}(?![\w./])"


def holds_a_secret(value: Any) -> bool:
    return bool(_REFERENCES) and masked(text := repr(value)) != text


def unmasked(text: str) -> str:
    """The inverse of `masked` for typed secrets. One that this process lacks stays masked."""
    return _TYPED.sub(lambda found: str(_VALUES.get(found[1], found[0])), text)


def comparable(text: str) -> str:
    """Equal for two references of one name, so that a credential can be renewed. A `token` may be
    something else, so there the values count, if they are known."""

    def canonical(found: re.Match[str]) -> str:
        if found[1] in _VALUES and "token" in found[1].lower():
            return reference_for(_VALUES[found[1]], "")
        return f"${{secret:{found[1].rpartition('-')[0]}}}"

    return _TYPED.sub(canonical, text)


def without_passwords(text: str) -> str:
    return _IN_A_URL.sub(r"\g<before>", text)


def _conceal_password(found: re.Match[str]) -> str:
    if "${" in found["password"]:
        return found[0]
    return found["before"] + reference_for(found["password"], "password")


def _is_distinctive(value: str) -> bool:
    return len(value) >= _DISTINCTIVE


def _typed(identifier: str) -> Any:
    if identifier not in _VALUES:
        raise ConfigError(
            f"The {identifier.rpartition('-')[0]} of this run is in its secrets.json, which is "
            f"missing or not yours to read. In its config.yaml, find the key that holds "
            f"${{secret:{identifier}}}, and give that key again."
        )
    return _VALUES[identifier]


def _variable(name: str) -> str:
    if (value := os.environ.get(name)) is None:
        raise ConfigError(
            f"The config refers to the environment variable {name}, which is not set. Export it."
        )
    # A path is no secret, and the commands that rlrun prints may need it.
    is_worth_hiding = len(value) >= (_SHORTEST if is_secret_name(name) else _DISTINCTIVE)
    if is_worth_hiding and not os.path.exists(value):  # noqa: PTH110
        _REFERENCES.setdefault(value, f"${{oc.env:{name}}}")
    return value
