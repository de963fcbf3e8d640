"""Reads the statistics out of a pickled VecNormalize, without making any of its objects."""

import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.errors import ConfigError


@dataclass(frozen=True)
class Statistics:
    """`moments` has the mean and the deviation under each normalised key, which is None for a
    plain observation. It is empty if observations were not normalised."""

    moments: dict[str | None, tuple[np.ndarray, np.ndarray]]
    count: int
    clip: float
    normalizes_reward: bool


class _Inert(dict[Any, Any]):
    """Stands for every class and function that a pickle names, and only keeps what it is given."""

    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any, **_: Any) -> "_Inert":
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __call__(self, *arguments: Any) -> "_Inert":
        return _Inert(*arguments)

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def extend(self, items: Any) -> None:
        pass


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        # A new class each time, since a pickle can set a class's attributes.
        return type("Inert", (_Inert,), {})


def find_statistics(model: Path) -> Path | None:
    """The file that the Zoo, SB3's checkpoint callback or its docs would save with a model."""
    of_a_checkpoint = re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", model.stem)
    if (
        of_a_checkpoint != model.stem
        and (path := model.with_name(f"{of_a_checkpoint}.pkl")).exists()
    ):
        return path
    found = [path for path in model.parent.glob("*.pkl") if "norm" in path.name.lower()]
    found += [each.parent / "vecnormalize.pkl" for each in model.parent.glob("*/args.yml")]
    found = sorted(path for path in found if path.is_file())
    own = [path for path in found if model.stem in (path.parent.name, _owner(path))]
    nameless = [path for path in found if not _owner(path)]
    if len(own or nameless) == 1:
        return (own or nameless)[0]
    if found:
        raise ConfigError(
            f"Which statistics belong to {model}? Give --vecnormalize with one of "
            f"{', '.join(map(str, found))}, or set normalize.obs=false."
        )
    return None


def _owner(statistics: Path) -> str:
    """What its name has besides the usual words, as `ppo` in ppo_vec_normalize.pkl."""
    return re.sub(r"(?i)(vec)?_?norm[a-z]*(_stats)?", "", statistics.stem).strip("_-. ")


def read_statistics(path: Path) -> Statistics:
    try:
        with path.open("rb") as file:
            state = _InertUnpickler(file).load().state
        running = state.get("obs_rms") if state["norm_obs"] else {}
        by_key: dict[Any, Any] = running if type(running) is dict else {None: running}
        moments, count = {}, 1
        for key, each in by_key.items():
            deviation = np.sqrt(_array(each.state["var"]) + _array(state["epsilon"]))
            moments[key] = _array(each.state["mean"]), deviation
            count = max(count, round(float(_array(each.state["count"]))))
        return Statistics(
            moments, count, float(_array(state["clip_obs"])), bool(state["norm_reward"])
        )
    except Exception as error:  # a damaged pickle can raise almost anything
        raise ConfigError(
            f"Cannot read {path} as a VecNormalize ({error!r:.100}). Give the file that its "
            "`save` wrote."
        ) from None


def _array(pickled: Any) -> np.ndarray:
    """A number, or any of the three forms in which NumPy pickles floats."""
    if isinstance(pickled, int | float):
        return np.array(float(pickled))
    if pickled.state:
        _, shape, dtype, is_by_column, raw = pickled.state
        order = "F" if is_by_column else "C"
    elif len(pickled.arguments) == 2:
        (dtype, raw), shape, order = pickled.arguments, (), "C"
    else:
        raw, dtype, shape, order = pickled.arguments
    kind = {"f4": "f4", "f8": "f8"}[dtype.arguments[0]]
    values = np.frombuffer(raw, dtype.state[1] + kind).astype(np.float64)
    return values.reshape(shape[::-1]).T if order == "F" else values.reshape(shape)
