"""Gives a checkpoint's parts the layout of today, so that each `load_state_dict` can be strict."""

import json
import re
from typing import Any

import numpy as np

from rlrun.core.state import State
from rlrun.runs.migration.configs import upgraded

_LEARNERS = ("TorchGraphLearner.", "FastLearner.")
_STATE_SIZES = {"CartPole|Acrobot": 4, "MountainCar|Pendulum": 2}  # 0.1 padded them


def has_checksums(version: int) -> bool:
    return version > 1


def upgrade_checkpoint(state: State, version: int) -> None:
    """`state` is all of a checkpoint, or some of the parts that hold no training state."""
    if version > 1:
        return
    if "config" in state:
        state["config"] = upgraded(state["config"])
    if "trainer" not in state:
        return
    if "evaluator" not in state:
        _upgrade_from_0_1(state)
    state["watch"] = None  # it begins where the run resumes
    state["envs"] = list(map(_upgraded_env, state["envs"]))
    state["buffer"]["has_invalid_rows"] = not state["buffer"]["columns"]["valid"].all()
    if guard := state["algorithm_guard"]:
        # The learner restores itself, and a slot that it no longer has would hold back the user's.
        slots = json.loads(guard["inventory"]["tree"].tobytes())
        slots["changed"] = [name for name in slots["changed"] if not name.startswith(_LEARNERS)]
        guard["inventory"]["tree"] = np.frombuffer(json.dumps(slots).encode(), np.uint8)
        guard["has_new_base"] = True


def _upgrade_from_0_1(state: State) -> None:
    from rlrun.spaces.packing import Packing  # slow to import, for `rlrun ls`
    from rlrun.spaces.spaces import Spaces

    config, columns = state["config"], state["buffer"]["columns"]
    state |= {"exact": False, "pool": None, "data_checksum": None, "algorithm_guard": None}
    state |= {"env_calls": [], "guards": {}, "gaps": []}
    later: State = {
        "is_best_outdated": False,
        "data_checksum": None,
        "changes": {"calls": [], "names": []},
    }
    evaluations = _evaluations_in(state["callbacks"])
    state["evaluator"] = evaluations and evaluations | later
    state["trainer"]["updated_time"] = state["trainer"]["updated_at"] // config["n_envs"]
    state["recorder"]["info"] = {"offered": {}, "n_episodes": 0}
    state["algorithm"].setdefault("sampler", {})
    random_steps = 0 if config["init_from"] else config["algo"].get("learning_starts", 0)
    state["exploration"] |= {"first_time": 0, "random_steps": random_steps}
    state["buffer"] |= {"n_resets": 0, "n_recorded": 0, "extra": {}}
    columns["valid"] = ~np.isnan(columns["reward"])
    columns["reward"] = np.where(columns["valid"], columns["reward"], 0)
    if packing := Packing(Spaces.from_dict(state["policy"]["spaces"]).observations):
        columns |= {name: packing.pack(columns[name]) for name in ("vector", "next_vector")}
    for env in state["envs"]:
        if "native" not in env:
            continue
        high, low, increment_high, increment_low = map(int, env["native"][1])
        words = {"state": high << 64 | low, "inc": increment_high << 64 | increment_low}
        size = next(n for ids, n in _STATE_SIZES.items() if re.search(ids, config["env"]["id"]))
        generator = {"bit_generator": "PCG64", "state": words, "has_uint32": 0, "uinteger": 0}
        env["native"][:2], env["made_from"] = [env["native"][0][:size], generator], {}


def _evaluations_in(state: Any) -> State | None:
    """They were in the state of the `Evaluate` callback, which a subclass may have nested."""
    if not isinstance(state, dict) or {"history", "best"} <= state.keys():
        return state if isinstance(state, dict) else None
    return next(filter(None, map(_evaluations_in, state.values())), None)


def _upgraded_env(old: State) -> State:
    if "lost" in old:
        return old
    if "native" in old:
        numbers, generator, total, length = old["native"]
        totals = _episode(total, length, np.nan, None)["totals"][0]
        return old | {"state": numbers, "generator": generator, "totals": totals}
    if stepper := old.get("stepper"):
        successes = np.where(stepper["successes"] < 0, np.nan, stepper["successes"])
        episode = _episode(stepper["returns"], stepper["lengths"], successes, stepper.get("info"))
        return old | {"seen": stepper | {"episode": episode}}
    total, length, success = old["seen"]["episode"]
    seen = old["seen"] | {
        "episode": _episode(total, length, np.float64(success), old["seen"].get("info")),
        "regret": old["regret"],
        "elapsed": old.get("elapsed", [length] * 9),  # for each time limit, however many there are
        "log": None,
    }
    if "actions" in old:
        origin = {"generators": {}} | old["origin"]
        seen["log"] = {"origin": origin, "actions": old["actions"], "returns": old.get("returns")}
    own = [*old.get("inner", []), old["own"]] if "own" in old else []
    for seat in (each for each in own if isinstance(each, dict) and "early_reward" in each):
        seat["players"] = [each and _upgraded_player(**each) for each in seat["players"]]
    return (
        {"globals": None, "was_shared": False, "inventory": None} | old | {"seen": seen, "own": own}
    )


def _episode(returns: Any, lengths: Any, successes: Any, info: State | None) -> State:
    """The state of an episode tracker, from numbers or from arrays of them."""
    columns = [returns, lengths, successes, 0 * lengths]
    info = info or {"counts": {}, "offered": {}}
    for key, count in info["counts"].items():
        columns += [info["values"].get(key, np.nan), count]
    return {"totals": np.column_stack(columns), "offered": info["offered"]}


def _upgraded_player(frames: list[State], memory: np.ndarray | None) -> State:
    stack = {name: np.concatenate([each[name] for each in frames]) for name in [*frames, {}][0]}
    return {"stack": stack or None, "memory": memory}
