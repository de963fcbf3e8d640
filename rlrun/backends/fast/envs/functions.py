"""Compiles the static methods of a `CompiledEnv` into instructions."""

import re
import textwrap
import types
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import carray

from rlrun.backends.fast.envs.instructions import ADVANCE, MASK, REWARD, START, TERMINATED
from rlrun.backends.fast.envs.user_functions import UserFunction
from rlrun.backends.fast.runtime.compat import generator_at, read_only
from rlrun.backends.fast.runtime.jit import (
    Bytes,
    Doubles,
    Instruction,
    Integers,
    guarded_instruction,
)
from rlrun.envs.compiled import CompiledEnv
from rlrun.errors import ConfigError, at_line
from rlrun.usercode.targets import is_ours

user: Any = None  # each copy of the functions below has the user's function under this name

_COMPILED: dict[str, Instruction] = {}
_NUMBAS_PREAMBLE = re.compile(r"Failed in nopython mode|During:|Internal error at|\s*$")
_USUAL_FIX = "Write it with simpler operations, or set env.native=false."
_FIXES = {
    r">>> [gs]etitem\((readonly )?array\([^)]*\), float64": "Wrap the index in int(...).",
    r">>> setitem\(.*Tuple\(": "Assign each entry by itself.",
    r">>> float\(bool": "Write 1.0 * (condition).",
    r">>> clip\(": "For one number, use min and max.",
    r"attribute 'choice'": "Index an array with rng.integers(0, n).",
    r"reflected list|<class '(list|dict)'>": "Make that constant a tuple or a NumPy array.",
}


class EnvFunctions(NamedTuple):
    """The instructions of one env class, and a digest of all their code."""

    digest: str
    start: Instruction
    advance: Instruction
    observe: Instruction
    mask: Instruction | None = None
    inform: Instruction | None = None


def compile_functions(kind: type[CompiledEnv], continuous: bool, masked: bool) -> EnvFunctions:
    """Refuses code that numba cannot compile, at the user's own line."""
    callers: dict[str, Callable[..., None]] = {
        "start": _start,
        "advance": _advance_by_reals if continuous else _advance_by_choices,
        "observe": _observe,
        **({"mask": _mask} if masked else {}),
        **({"inform": _observe} if kind.inform else {}),
    }
    functions = {name: UserFunction(getattr(kind, name)) for name in callers}
    found = {name: _compile(callers[name], each, kind) for name, each in functions.items()}
    digest = " ".join(each.digest for each in functions.values())
    return EnvFunctions(digest, **found)


# An instruction's exception goes no further, so each of these sets its fault until it returns.


def _start(
    fault: Integers, state: Doubles, size: int, params: Doubles, count: int, rng: Integers
) -> None:
    for index in range(size):
        state[index] = 0
    fault[0] = START
    user(carray(state, size), read_only(carray(params, count)), generator_at(rng))
    fault[0] = 0


def _advance_by_choices(
    fault: Integers,
    state: Doubles,
    size: int,
    params: Doubles,
    count: int,
    rng: Integers,
    action: Integers,
    width: int,
    outcome: Doubles,
) -> None:
    given, fixed = read_only(carray(action, width)), read_only(carray(params, count))
    fault[0] = ADVANCE
    reward, terminated = user(carray(state, size), given, fixed, generator_at(rng))
    fault[0] = 0
    outcome[REWARD] = reward
    outcome[TERMINATED] = 1 if terminated else 0


_advance_by_reals = types.FunctionType(_advance_by_choices.__code__, globals(), "_advance_by_reals")
_advance_by_reals.__annotations__ = _advance_by_choices.__annotations__ | {"action": Doubles}


def _observe(
    fault: Integers,
    state: Doubles,
    size: int,
    params: Doubles,
    count: int,
    obs: Doubles,
    n: int,
    code: int,
) -> None:
    """Also calls `inform`. `code` is the fault that stands for the function."""
    for index in range(n):
        obs[index] = 0
    if not fault[0]:
        fault[0] = code
        user(read_only(carray(state, size)), read_only(carray(params, count)), carray(obs, n))
        fault[0] = 0


def _mask(
    fault: Integers,
    state: Doubles,
    size: int,
    params: Doubles,
    count: int,
    legal: Bytes,
    n: int,
    terminated: Bytes,
) -> None:
    for index in range(n):
        legal[index] = 0
    if not (fault[0] or terminated[0]):
        flags = carray(legal, n).view(np.bool_)
        fault[0] = MASK
        user(read_only(carray(state, size)), read_only(carray(params, count)), flags)
        fault[0] = 0


def _compile(caller: Any, function: UserFunction, kind: type[CompiledEnv]) -> Instruction:
    # The name picks the file in the cache, so that an edit to any of the code is noticed.
    name = f"{re.sub(r'[^A-Za-z0-9]', '', kind.__name__)[:40]}{caller.__name__}_{function.digest}"
    if name not in _COMPILED:
        copy = types.FunctionType(caller.__code__, globals() | {"user": function.compiled}, name)
        copy.__qualname__ = name
        copy.__annotations__ = caller.__annotations__
        try:
            with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
                instruction = guarded_instruction(copy, is_ours(kind))
                instruction.address()
            _COMPILED[name] = instruction
        except Exception as error:
            raise _refusal(error, function) from None
    return _COMPILED[name]


def _refusal(error: Exception, function: UserFunction) -> ConfigError:
    """numba's report runs to pages. The first cause and the first line of the user's tell most."""
    original = function.compiled.py_func
    report = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    places = re.findall(r'File "(.+)", line (\d+)', report)
    own = [(file, int(line)) for file, line in places if not _is_ours_or_numbas(file)]
    cause = next((line for line in report.splitlines() if not _NUMBAS_PREAMBLE.match(line)), "")
    if "readonly array" in report and "setitem" in report.lower():
        cause = "It writes to an array that it may only read"
    elif not own and original.__name__ == "advance" and function.compiled.signatures:
        cause = "It must return (reward, terminated)"
    file, line = (
        own[0] if own else (original.__code__.co_filename, original.__code__.co_firstlineno)
    )
    cause = textwrap.shorten(cause, 160, placeholder=" ...").rstrip(".:")
    if call := re.search(r">>> (.+)", report) if cause.endswith("for signature") else None:
        cause = f"It has no {textwrap.shorten(call[1], 160, placeholder=' ...')}"
    fix = next((fix for sign, fix in _FIXES.items() if re.search(sign, report)), _USUAL_FIX)
    return at_line(file, line, f"numba cannot compile this: {cause}. {fix}")


def _is_ours_or_numbas(file: str) -> bool:
    return Path(file).resolve() == Path(__file__).resolve() or "numba" in Path(file).parts[:-1]
