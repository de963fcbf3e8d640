"""Sorts the values that an inventory meets: which can be looked into, and how."""

import functools
import io
import itertools
import random
import re
import sys
import types
from typing import Any

import numpy as np

from rlrun.errors import is_users_file
from rlrun.resuming.checksums import names_in

# Calling these leaves no state behind that bears on an episode, but for the global generators.
_STATELESS_PACKAGES = sys.stdlib_module_names | {
    *("numpy", "scipy", "pandas", "polars", "sklearn", "networkx", "shapely", "numba", "torch"),
    *("gymnasium", "rlrun", "mujoco", "ale_py", "Box2D", "omegaconf", "yaml", "typing_extensions"),
    *("matplotlib", "seaborn", "pygame", "PIL", "cv2", "imageio", "rich", "tqdm", "_pytest"),
}

# Their objects stand for something outside this process, whatever attributes they have.
_HANDLES = (
    *("multiprocessing.", "subprocess.", "threading.Thread", "asyncio.", "concurrent.", "socket."),
    *("ctypes.", "_ctypes.", "http.", "xmlrpc.", "requests.", "urllib3.", "zmq.", "grpc.", "ray."),
    "random.SystemRandom",
)
_HANDLES_WITHIN = (
    "ctypes.",
    "_ctypes.",
    "random.SystemRandom",
)  # using these changes nothing there
_CONNECTION = re.compile(r"(?i)(connection|cursor|client|session|socket|_csv\.writer)$")

# Their objects only report, draw or synchronise; or they are parts of the run that save themselves,
# or are frozen and hold only caches besides.
_IRRELEVANT = (
    *("logging.", "typing.", "types.GenericAlias", "types.UnionType", "_abc.", "_thread."),
    *("builtins.member_descriptor", "builtins.getset_descriptor", "_collections._tuplegetter"),
    *("matplotlib.", "rich.", "tqdm.", "torch.utils.tensorboard.", "pygame.time.", "pygame.font."),
    *("gymnasium.envs.registration.", "gymnasium.envs.mujoco.mujoco_rendering."),
    *("rlrun.api.", "rlrun.training.", "rlrun.experience.buffer.buffer.Buffer"),
    *("rlrun.backend.", "rlrun.backends.fast.backend.", "rlrun.backends.torch.backend."),
    *("rlrun.backends.fast.learner.", "rlrun.backends.fast.samplers.uniform."),
    *("rlrun.experience.samplers.hindsight.", "rlrun.experience.samplers.priorities."),
    *("rlrun.backends.fast.samplers.priorities.", "rlrun.nn.learner.ProgramCache"),
    "rlrun.envs.games.opponents.Snapshots",
    *("rlrun.spaces.actions.Actions", "rlrun.spaces.observations.Observations"),
    *("rlrun.spaces.structured.StructuredActions", "rlrun.backends.torch.device."),
    *("rlrun.experience.pool.", "rlrun.envs.games.opponents.PolicyOpponent", "rlrun.policy.Player"),
)

PRIMITIVES = frozenset({type(None), bool, int, float, complex, str, bytes})

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # bits of `type.__flags__`


class _Globals:
    """Stands in for the module of a function that cloudpickle has brought with its own globals."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.__dict__ = namespace


_STAND_INS: dict[int, _Globals] = {}  # each holds its namespace, so that the key stays its address


def home_of(function: types.FunctionType) -> Any:
    """The module whose variables a function sees, if it has one."""
    namespace = function.__globals__
    module = sys.modules.get(namespace.get("__name__", ""))
    is_sent = "__package__" in namespace and "__spec__" not in namespace
    if not is_sent or (module and vars(module) is namespace):
        return module
    return _STAND_INS.setdefault(id(namespace), _Globals(namespace))


def package_of(thing: Any) -> str:
    is_module = isinstance(thing, types.ModuleType | _Globals)
    module = thing.__name__ if is_module else getattr(thing, "__module__", "")
    return str(module or "builtins").partition(".")[0]


def is_stateless_library(thing: Any) -> bool:
    """For a module, class or function."""
    return package_of(thing) in _STATELESS_PACKAGES


def is_installed_module(value: Any) -> bool:
    is_module = isinstance(value, types.ModuleType)
    return is_module and not is_users_file(vars(value).get("__file__") or "<frozen>")


def is_flat_table(container: Any) -> bool:
    """Whether it holds only rows of one type, whose cells are primitives."""
    is_dict = isinstance(container, dict)
    rows = container.values() if is_dict else container
    row_types = set(map(type, rows))
    if row_types not in ({dict}, {list}, {tuple}):
        return False
    parts = [container if is_dict else (), itertools.chain.from_iterable(rows)]
    if row_types == {dict}:
        parts.append(itertools.chain.from_iterable(map(dict.values, rows)))
    return all(PRIMITIVES.issuperset(map(type, part)) for part in parts)


def draws_random_numbers(function: types.FunctionType) -> bool:
    """Whether it names `random`, or anything that was imported from such a module."""
    names = names_in(function.__code__)
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    homes = [f"{getattr(each, '__module__', '')} {getattr(each, '__name__', '')}" for each in used]
    owners = (getattr(each, "__self__", None) for each in used)
    return "random" in " ".join([*names, *homes]) or any(map(is_generator, owners))


def full_name(kind: type) -> str:
    return f"{getattr(kind, '__module__', 'builtins')}.{kind.__qualname__}"  # SWIG's have none


@functools.lru_cache(maxsize=4096)
def is_handle(kind: Any) -> bool:
    """Whether its instances stand for something outside this process."""
    return any(full_name(base).startswith(_HANDLES) for base in kind.__mro__)


def reaches_outside(value: Any) -> bool:
    """Whether it is an open file that can be written, a connection, or a helper process."""
    if isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO):
        is_terminal = any(value is each for each in (sys.stdout, sys.stderr, sys.__stdout__))
        return not (is_terminal or value.closed) and value.writable()
    kind: Any = type(value)
    if is_handle(kind):
        return not any(full_name(base).startswith(_HANDLES_WITHIN) for base in kind.__mro__)
    return bool(_CONNECTION.search(full_name(kind))) and has_native_state(kind)


def is_irrelevant(value: Any) -> bool:
    """Whether an inventory leaves it out, as it holds no state that needs checking."""
    if isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO):
        return value.closed or not value.readable() or "a" in str(getattr(value, "mode", ""))
    if isinstance(value, types.GeneratorType):  # Gymnasium 1.3's vector envs keep a spent one
        return value.gi_frame is None
    return full_name(type(value)).startswith(_IRRELEVANT)


@functools.lru_cache(maxsize=4096)
def has_native_state(kind: Any) -> bool:
    """Whether its instances hold more than their attributes show."""

    def is_native(base: type) -> bool:
        is_mutable = base.__flags__ & _HEAP_TYPE and not base.__flags__ & _IMMUTABLE_TYPE
        return not is_mutable or isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)

    return any(
        is_native(base) and base.__basicsize__ > object.__basicsize__
        for base in kind.__mro__
        if base is not types.SimpleNamespace
    )


def attributes_of(thing: Any) -> dict[str, Any]:
    """Those in its `__dict__` and its slots. No property is run."""
    found = dict(vars(thing)) if type(thing).__dictoffset__ else {}
    for base in type(thing).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(slot, types.MemberDescriptorType) and hasattr(thing, name):
                found[name] = getattr(thing, name)
    return found


def contents_of_library_object(value: Any) -> Any:
    """What an object of rlrun, torch, pandas or MuJoCo holds, without its caches. Else None."""
    names = {full_name(base) for base in type(value).__mro__}
    if "rlrun.policy.Policy" in names:
        return [value.get_weights(), value._rng]
    if "torch.Tensor" in names:
        return value.detach().cpu().double().numpy()
    if "pandas.core.generic.NDFrame" in names:
        columns = value.items() if value.ndim == 2 else [(value.name, value)]
        return [value.index, *((name, column.to_numpy()) for name, column in columns)]
    if "pandas.core.base.IndexOpsMixin" in names:
        return value.to_numpy()
    if "mujoco._structs.MjData" in names:
        fields = "time qpos qvel act ctrl qacc_warmstart qfrc_applied xfrc_applied mocap_pos"
        return [np.array(getattr(value, name)) for name in f"{fields} mocap_quat".split()]
    return None


def is_generator(value: Any) -> bool:
    """A random one."""
    kinds = np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random
    return isinstance(value, kinds) or full_name(type(value)) == "torch._C.Generator"


def is_global_generator(value: Any) -> bool:
    """A sandbox looks after these."""
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    known = random.random.__self__, np.random.rand.__self__, torch  # type: ignore[attr-defined]
    return any(value is each for each in known)


def generator_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        version, words, spare = generator.getstate()
        return [version, np.array(words, np.uint32), spare]
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    if isinstance(bits := getattr(generator, "bit_generator", generator), np.random.BitGenerator):
        return bits.state
    return generator.get_state().numpy()


def children_spawned(generator: Any) -> int:
    """It decides what `spawn` gives next, and is no part of the generator's state."""
    seeds = getattr(getattr(generator, "bit_generator", generator), "seed_seq", None)
    return getattr(seeds, "n_children_spawned", 0)


def set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate((state[0], tuple(state[1].tolist()), state[2]))
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    elif isinstance(bits := getattr(generator, "bit_generator", generator), np.random.BitGenerator):
        bits.state = state
    else:
        generator.set_state(sys.modules["torch"].tensor(state))
