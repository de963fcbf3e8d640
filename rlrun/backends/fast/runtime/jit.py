"""Compiles kernels with numba, and caches them on disk.

A kernel's annotations are its one signature, so no size or option ever asks for another version.
It is compiled or loaded when its module is imported, and an instruction when a tape first needs it.
"""

import functools
import hashlib
import logging
import math
import os
import tempfile
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from rlrun.backends.fast.runtime.compat import loading_without_the_compiler
from rlrun.envs import episodes
from rlrun.experience import returns

log = logging.getLogger(__name__)

F32 = Annotated[np.ndarray, numba.float32[::1]]
F32x2 = Annotated[np.ndarray, numba.float32[:, ::1]]
F64 = Annotated[np.ndarray, numba.float64[::1]]
F64x2 = Annotated[np.ndarray, numba.float64[:, ::1]]
F64x3 = Annotated[np.ndarray, numba.float64[:, :, ::1]]
I64 = Annotated[np.ndarray, numba.int64[::1]]
I64x2 = Annotated[np.ndarray, numba.int64[:, ::1]]
I64x3 = Annotated[np.ndarray, numba.int64[:, :, ::1]]
Bool = Annotated[np.ndarray, numba.boolean[::1]]
Boolx2 = Annotated[np.ndarray, numba.boolean[:, ::1]]
Floats = Annotated[np.ndarray, numba.types.CPointer(numba.float32)]  # for instructions only
Bytes = Annotated[np.ndarray, numba.types.CPointer(numba.uint8)]
Doubles = Annotated[np.ndarray, numba.types.CPointer(numba.float64)]
Integers = Annotated[np.ndarray, numba.types.CPointer(numba.int64)]

_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
_REORDERING = {"reassoc", "contract", "nsz"}
_KEPT_ALIVE: list[Any] = []  # an entry point does not own its code
_DECLARED: list["Instruction"] = []

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Instruction:
    """A kernel that a tape calls by its address. It takes only pointers and whole numbers, and
    its outputs come first."""

    function: Callable[..., None]
    address: Callable[[], int]  # the first call compiles or loads it
    n_results: int = 1  # the step is kept if any of this many outputs is read


def load_all() -> None:
    """Loads each instruction that is declared by now, for a process that forks many runs."""
    for each in _DECLARED:
        each.address()


def kernel(function: Function, *hints: Any) -> Function:
    """Exact arithmetic, in the order written. `hints` stand in for the function's annotations."""
    return _compile(function, numba.njit, _argument_types(function, hints), False)


def vector_kernel(function: Function) -> Function:
    """May reorder sums and fuse multiplies, which lets reductions vectorise. NaN stays NaN."""
    return _compile(function, numba.njit, _argument_types(function), _REORDERING)


def instruction(function: Callable[..., None]) -> Instruction:
    """Keeps the order of the arithmetic, but may fuse a multiply with an add."""
    return _compile_instruction(function, {"contract"})


def exact_instruction(function: Callable[..., None]) -> Instruction:
    """Rounds after each operation, as NumPy does."""
    return _compile_instruction(function, False)


def guarded_instruction(function: Callable[..., None], is_ours: bool) -> Instruction:
    """An exact one for calling an env's code, which may allocate, and has its indices checked."""
    return _compile_instruction(function, False, is_ours, _nrt=True, boundscheck=True)


def vector_instruction(function: Callable[..., None]) -> Instruction:
    """May reorder sums too, as a `vector_kernel` does."""
    return _compile_instruction(function, _REORDERING)


def unchecked(compiled: Function) -> Function:
    """A kernel's entry from Python, past the matching of argument types, which can take as long
    as the work. Only item sizes are checked, so pass arrays of rlrun's own making and never a
    user's. NUMBA_BOUNDSCHECK=1 turns the matching back on."""
    if numba.config.BOUNDSCHECK:
        return compiled
    _KEPT_ALIVE.append(dispatcher := cast(Any, compiled))
    return dispatcher.overloads[dispatcher.signatures[0]].entry_point


def part(function: Function) -> Function:
    """Is compiled only as part of a kernel that calls it."""
    return register_jitable(error_model="numpy", _nrt=False)(function)


def inlined(function: Function) -> Function:
    """A `part` whose code is copied into its caller, and so has that one's rules of rounding."""
    return numba.njit(inline="always", error_model="numpy", _nrt=False)(function)


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float32 zeros that start on a cache line."""
    size = math.prod(shape)
    spare = np.zeros(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)


class _Announcer(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, _: Any) -> None:
        if not _Announcer.said:
            _Announcer.said = True
            kept = "later runs reuse them" if _cache_folder() else "no cache folder is writable"
            log.info(f"Compiling the fast backend's kernels ({kept}) ...")

    def on_end(self, _: Any) -> None:
        pass


def _argument_types(function: Callable[..., Any], hints: tuple[Any, ...] = ()) -> tuple[Any, ...]:
    annotated = get_type_hints(function, include_extras=True)
    hints = hints or tuple(hint for name, hint in annotated.items() if name != "return")
    return tuple(map(_numba_type, hints))


def _compile_instruction(
    function: Callable[..., None], fastmath: bool | set[str], is_ours: bool = True, **options: bool
) -> Instruction:
    @functools.cache
    def address() -> int:
        signature = numba.void(*_argument_types(function))
        compiled = _compile(function, numba.cfunc, signature, fastmath, is_ours, **options)
        _KEPT_ALIVE.append(compiled)
        return int(compiled.address)

    declared = Instruction(function, address)
    _DECLARED.extend([declared] * is_ours)
    return declared


def _compile(
    function: Callable[..., Any],
    decorator: Any,
    signature: Any,
    fastmath: bool | set[str],
    is_ours: bool = True,
    **options: bool,
) -> Any:
    # Without numba's runtime a kernel cannot allocate, and counts no references.
    options = {"_nrt": False} | options
    jit = functools.partial(decorator, signature, fastmath=fastmath, error_model="numpy", **options)
    # The user's code may call routines that only numba's whole compiler provides.
    loading = loading_without_the_compiler(options["_nrt"]) if is_ours else nullcontext()
    with global_compiler_lock, loading:
        return _through_the_cache(jit, function)


def _through_the_cache(jit: Callable[..., Any], function: Callable[..., Any]) -> Any:
    folder = _cache_folder()
    # numba reads the folder when a function is decorated; other users of numba keep theirs.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    try:
        with event.install_listener("numba:compile", _Announcer()):
            for _ in range(2 if folder else 0):
                try:
                    return jit(cache=True)(function)
                except OSError as error:
                    if error.errno:  # the disk's fault, and no damaged file's
                        _warn_of_cache(folder, error.strerror)
                        break
                    _forget(function, folder)
                except Exception:  # a damaged file raises all sorts; a real fault comes again below
                    _forget(function, folder)
            return jit(cache=False)(function)
    finally:
        numba.config.CACHE_DIR = theirs


def _forget(function: Callable[..., Any], folder: str) -> None:
    name = function.__qualname__.rpartition(".")[2]
    for file in Path(folder).glob(f"*/*.{name}-*.nb[ic]"):
        with suppress(OSError):
            file.unlink()


@functools.cache
def _warn_of_cache(folder: str, reason: str | None) -> None:
    log.warning(f"Cannot keep kernels in {folder}: {reason}. Each run compiles them again.")


def _numba_type(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        return get_args(hint)[1]
    if hint in _SCALARS:
        return _SCALARS[hint]
    fields = get_type_hints(hint, include_extras=True).values()  # of a NamedTuple
    return numba.types.BaseTuple.from_types([_numba_type(field) for field in fields], hint)


@functools.cache
def _cache_folder() -> str:
    """Named after all the kernels' source, because numba misses an edit to a callee in another
    file. And after the CPU, because the tiles' shape depends on it, and because machines that
    share a folder would mix up its entries. Empty if nothing can be written."""
    cpu = cpu_target.target_context.codegen().magic_tuple()
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK} {cpu}".encode())
    shared = [Path(module.__file__ or "") for module in (episodes, returns)]  # compiled here too
    for source in [*sorted(Path(__file__).parents[1].rglob("*.py")), *shared]:
        digest.update(source.read_bytes())
    try:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rlrun"
        folder = Path(os.environ.get("RLRUN_CACHE_DIR") or usual) / digest.hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return ""
    return str(folder.resolve())
