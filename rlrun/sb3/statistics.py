"""Finds and reads the statistics of a model's VecNormalize."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.errors import ConfigError
from rlrun.sb3.archive import Model
from rlrun.sb3.pickles import as_array, read_attribute, read_inertly

_MOST_RESETS = 3  # each adds to the statistics, and to no count of steps
_COMPARED = 256  # numbers of an observation


@dataclass(frozen=True)
class Statistics:
    """`moments` has the mean and the deviation under each normalised key, which is None for a
    plain observation. It is empty if observations were not normalised."""

    moments: dict[str | None, tuple[np.ndarray, np.ndarray]]
    count: int
    clip: float
    normalizes_reward: bool
    last_observation: dict[str | None, np.ndarray]  # of each env, as the env gave it


def find_statistics(model: Model) -> Path | None:
    """The file beside a model that shows itself to be of that model, at that very step.

    It is None if there is no candidate. Where there are only doubtful ones, the user must choose.
    """
    folder, stem = model.path.parent, model.path.stem
    of_a_checkpoint = folder / (re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", stem) + ".pkl")
    found = [path for path in folder.glob("*.pkl") if "norm" in path.name.lower()]
    found += [each.parent / "vecnormalize.pkl" for each in folder.glob("*/args.yml")]
    found = sorted(path for path in found if path.is_file())
    if of_a_checkpoint in found:
        return of_a_checkpoint
    faults = []
    for path in found:
        try:
            statistics = read_statistics(path)
        except ConfigError as error:
            faults.append(error)
            continue
        is_named = stem in (path.parent.name, _owner(path))
        n_more = (statistics.count - model.step) / (model.attributes.get("n_envs") or 1)
        if _made_last_observation(statistics, model) or (is_named and 0 <= n_more <= _MOST_RESETS):
            return path
    if faults:
        raise faults[0]
    if found:
        raise ConfigError(
            f"Which statistics belong to {model.path}? Nothing shows that "
            f"{' or '.join(map(str, found))} was saved with it, and others would make it act "
            "wrongly. Give its own with --vecnormalize FILE, or normalize.obs=false if it had none."
        )
    return None


def _made_last_observation(statistics: Statistics, model: Model) -> bool:
    """Whether the model's last observation is the file's, normalised. A stack may hold more."""
    try:
        theirs = _by_key(read_attribute(model.attributes["_last_obs"]))
        for key, raw in statistics.last_observation.items():
            mean, deviation = statistics.moments.get(key, (0.0, 1.0))
            clip = statistics.clip if key in statistics.moments else np.inf
            ours = ((raw - mean) / deviation).clip(-clip, clip)[0].reshape(-1, 1)[:_COMPARED]
            if not np.isclose(ours, theirs[key][0].ravel(), 1e-5, 1e-7).any(axis=1).all():
                return False
    except Exception:  # it was never trained, or its pickle is of another kind
        return False
    return bool(statistics.last_observation)


def _by_key(observation: Any) -> dict[str | None, np.ndarray]:
    """Its entries that hold floats."""
    found = {}
    is_dict = isinstance(observation, dict) and len(observation)
    for key, each in observation.items() if is_dict else [(None, observation)]:
        with suppress(KeyError, AttributeError, ValueError):
            found[key] = as_array(each)
    return found


def _owner(statistics: Path) -> str:
    """What its name has besides the usual words, as `ppo` in ppo_vec_normalize.pkl."""
    return re.sub(r"(?i)(vec)?_?norm[a-z]*(_stats)?", "", statistics.stem).strip("_-. ")


def read_statistics(path: Path) -> Statistics:
    try:
        state = read_inertly(path.read_bytes()).state
        running = state.get("obs_rms") if state["norm_obs"] else {}
        by_key: dict[Any, Any] = running if type(running) is dict else {None: running}
        moments, count = {}, 1
        for key, each in by_key.items():
            deviation = np.sqrt(as_array(each.state["var"]) + as_array(state["epsilon"]))
            moments[key] = as_array(each.state["mean"]), deviation
            count = max(count, round(float(as_array(each.state["count"]))))
        clip, last = float(as_array(state["clip_obs"])), _by_key(state.get("old_obs"))
        return Statistics(moments, count, clip, bool(state["norm_reward"]), last)
    except Exception as error:  # a damaged pickle can raise almost anything
        raise ConfigError(
            f"Cannot read {path} as a VecNormalize ({error!r:.100}). Give the file that its "
            "`save` wrote."
        ) from None
