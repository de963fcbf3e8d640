"""Fits the defaults that count steps to a vector env with very many copies."""

import re
from collections.abc import Collection
from typing import Any

from rlrun.config.files import PRESET_KEY
from rlrun.config.general import is_unasked
from rlrun.envs.making.families import ENV_FAMILIES

_MANY = 256  # copies; up to here, the usual defaults serve
_USUAL_LOG_EVERY, _STEPS_A_ROW, _EVALUATIONS = 1000, 24, 10
_GENERAL_STEPS = 32  # the most of each copy, in a rollout


def fit_to_many_envs(values: dict[str, Any], given: Collection[str]) -> None:
    """Changes `values`, but for the keys that the user has `given`. What is malformed is left for
    validation to name."""
    env, algo, n_envs = values.get("env"), values.get("algo"), values.get("n_envs")
    if not (
        isinstance(env, dict) and isinstance(algo, dict) and type(n_envs) is int and n_envs > 0
    ):
        return
    if re.fullmatch(ENV_FAMILIES["robot"], str(env.get("id"))):
        env["vector"] = True
    notes = values.get(PRESET_KEY, {})
    is_many = env.get("vector") and n_envs > _MANY
    usual_envs, usual_steps = notes.get("rollout", (None, None))
    if usual_steps and (notes.get("name") == "ppo/robot" or (is_many and is_unasked(values))):
        if (
            is_unasked(values)
            and "algo.n_steps" not in given
            and algo.get("n_steps") == usual_steps
        ):
            algo["n_steps"] = min(usual_steps, _GENERAL_STEPS)
        if type(n_steps := algo.get("n_steps")) is int:  # as many rollouts and batches as before
            for key, holder in (("total_steps", values), ("algo.batch_size", algo)):
                name = key.removeprefix("algo.")
                if key not in given and holder.get(name) == notes["counts"].get(name, 0):
                    holder[name] = max(
                        1, holder[name] * n_envs * n_steps // (usual_envs * usual_steps)
                    )
    if not is_many:
        return
    if "log_every" not in given and values.get("log_every") == _USUAL_LOG_EVERY:
        values["log_every"] = _STEPS_A_ROW * n_envs
    if type(total := values.get("total_steps")) is int:
        beneath = (
            values.setdefault(PRESET_KEY, {}).setdefault("callbacks", {}).setdefault("eval", {})
        )
        beneath.setdefault("every", max(10_000, total // _EVALUATIONS))
