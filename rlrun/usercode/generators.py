"""Copies of the global generators of `random`, `numpy.random` and torch.

The copies of an env swap these at every step. The libraries' own `getstate` and `setstate` take
200 microseconds for that, so the two Mersenne Twisters are copied as raw memory, which takes two.
Checkpoints go through the public functions, which check what they are given.
"""

import ctypes
import platform
import random
import sys
from typing import Any, NamedTuple

import numpy as np

from rlrun.core.state import State

_numpy_random: Any = np.random  # its stubs lack get_bit_generator and set_bit_generator

_get_bit_generator = _numpy_random.get_bit_generator

_WORDS = 624  # of a Mersenne Twister. One more holds its position


def _memory(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_ubyte * size).from_address(address)).cast("B")


class _PublicState:
    """Stands in for the memory of Python's twister, where that is not laid out as expected."""

    def tobytes(self) -> bytes:
        return np.array(random.getstate()[1], np.uint32).tobytes()

    def __setitem__(self, _: slice, words: bytes) -> None:
        random.setstate((_PYTHON.VERSION, tuple(memoryview(words).cast("I")), _PYTHON.gauss_next))


def _bytes_of_python(offset: int = object.__basicsize__) -> memoryview | _PublicState:
    """CPython keeps the position and then the words right after the object's header."""
    size, (*words, position) = 4 * (_WORDS + 1), random.getstate()[1]
    if platform.python_implementation() != "CPython" or offset + size > type(_PYTHON).__basicsize__:
        return _PublicState()
    memory = _memory(id(_PYTHON) + offset, size)
    return memory if memory.cast("I").tolist() == [position, *words] else _PublicState()


_PYTHON: Any = random.random.__self__  # type: ignore[attr-defined]
_PYTHON_MEMORY = _bytes_of_python()
_IS_MEMORY = isinstance(_PYTHON_MEMORY, memoryview)

_NUMPY: Any = _numpy_random.get_bit_generator()
if type(_NUMPY) is not np.random.MT19937:
    _NUMPY = np.random.MT19937()
_NUMPY_MEMORY = _memory(_NUMPY.ctypes.state_address, 4 * (_WORDS + 1))


class Generators(NamedTuple):
    """The three generators at one instant. Both twisters make normal deviates in pairs, and keep
    the second as a spare."""

    python: bytes
    python_spare: float | None
    numpy: bytes | tuple[Any, State]  # the pair is for a generator that a program has put in place
    numpy_spare: float | None
    torch: Any  # None if torch had not been imported
    is_as_seeded: bool = False  # the two twisters, which then have no spare


def seed_globals(seed: int) -> Generators:
    """`seed` has 31 bits. NumPy gets a 32nd, or it would repeat torch's stream."""
    random.seed(seed)
    _numpy_random.set_bit_generator(_NUMPY)
    np.random.seed(seed + 2**31)
    if torch := _torch_generator():
        torch.manual_seed(seed)
    twisters = _PYTHON_MEMORY.tobytes(), None, _NUMPY_MEMORY.tobytes(), None
    return Generators(*twisters, torch and torch.get_state(), is_as_seeded=True)


def read_globals(written: Generators | None = None) -> Generators:
    """`written` is what was last put in place. It saves work where nothing has drawn since."""
    python, twister = _PYTHON_MEMORY.tobytes(), _NUMPY_MEMORY.tobytes()
    torch = _torch_generator()
    of_torch = torch and torch.get_state()
    if (current := _numpy_random.get_bit_generator()) is not _NUMPY:
        foreign = current, dict(np.random.get_state(legacy=False))
        return Generators(python, _PYTHON.gauss_next, foreign, None, of_torch)
    if written and written.is_as_seeded and python == written.python and twister == written.numpy:
        return Generators(python, None, twister, None, of_torch, True) if torch else written

    spare: float | None = np.random.standard_normal()
    if _NUMPY_MEMORY.tobytes() != twister:  # that was no spare, but the first of a new pair
        spare = None
        np.random.standard_normal()
    _write_numpy(twister, spare)
    return Generators(python, _PYTHON.gauss_next, twister, spare, of_torch)


def write_globals(generators: Generators, replaced: Generators, seed: int | None) -> None:
    """`replaced` is what has just been read. `seed` serves if torch is newer than `generators`."""
    python, _PYTHON.gauss_next, numpy, spare, of_torch, _ = generators
    _PYTHON_MEMORY[:] = python
    if replaced.numpy_spare is not None or type(replaced.numpy) is tuple:
        _numpy_random.set_bit_generator(_NUMPY)  # this also drops the spare
    _write_numpy(numpy, spare)
    if of_torch is not None:
        _torch_generator().set_state(of_torch)
    elif replaced.torch is not None and seed is not None:
        _torch_generator().manual_seed(seed)


def swap_if_untouched(written: Any, new: Any) -> bool:
    """Puts the `new` generators in place of those `written` last, if nothing has drawn from either
    since they were seeded. `startswith` is the quickest way to compare bytes with memory."""
    if (
        written.is_as_seeded
        and new.is_as_seeded
        and _IS_MEMORY
        and written.python.startswith(_PYTHON_MEMORY)
        and written.numpy.startswith(_NUMPY_MEMORY)
        and _get_bit_generator() is _NUMPY
        and "torch" not in sys.modules
    ):
        _PYTHON_MEMORY[:] = new.python
        _NUMPY_MEMORY[:] = new.numpy
        return True
    return False


def export_globals(seed: int) -> State:
    """Those generators that have moved since `seed_globals(seed)`, for a checkpoint."""
    now = read_globals()
    seeded = seed_globals(seed)
    write_globals(now, seeded, seed)

    state: State = {}
    if (now.python, now.python_spare) != (seeded.python, None):
        state["python"] = [np.array(random.getstate()[1], np.uint32), now.python_spare]
    if (now.numpy, now.numpy_spare) != (seeded.numpy, None):
        state["numpy"] = np.random.get_state(legacy=False)
    if now.torch is not None and not now.torch.equal(seeded.torch):
        state["torch"] = now.torch.numpy()
    return state


def import_globals(state: State) -> None:
    """Goes over generators that have just been seeded as they were for `export_globals`."""
    if "python" in state:
        words, spare = state["python"]
        random.setstate((_PYTHON.VERSION, tuple(words.tolist()), spare))
    if "numpy" in state:
        kind = getattr(np.random, state["numpy"]["bit_generator"])
        if kind is not np.random.MT19937 and issubclass(kind, np.random.BitGenerator):
            _numpy_random.set_bit_generator(kind())
        np.random.set_state(state["numpy"])
    if "torch" in state and (torch := _torch_generator()):
        torch.set_state(sys.modules["torch"].tensor(state["torch"]))


def _write_numpy(numpy: bytes | tuple[Any, State], spare: float | None) -> None:
    if isinstance(numpy, tuple):
        _numpy_random.set_bit_generator(numpy[0])
        np.random.set_state(numpy[1])
    elif spare is None:
        _NUMPY_MEMORY[:] = numpy
    else:
        *words, position = memoryview(numpy).cast("I").tolist()
        np.random.set_state(("MT19937", words, position, 1, spare))  # type: ignore[arg-type]


def _torch_generator() -> Any:
    """None unless something else has imported torch: a run on `fast` never does."""
    return getattr(sys.modules.get("torch"), "default_generator", None)
