"""Upgrades a sweep's files, and lets an old search go on as it began."""

import json
import re
from collections.abc import Iterable
from typing import Any

from rlrun.core.state import State
from rlrun.errors import warn_once
from rlrun.runs.migration.configs import STANDARDIZING, upgraded, with_moved_names

_ALPHAS = {"LinUCB": (1.0, 1.5), "LinTS": (0.25, 0.4)}  # the defaults then, and now
_GONE_FROM_SAMPLERS = (
    *("consider_prior", "prior_weight", "consider_magic_clip", "consider_endpoints"),
    *("warn_independent_sampling", "n_ehvi_candidates", "restart_strategy", "inc_popsize"),
)


def upgraded_sweep(manifest: State) -> State:
    """What sweep.json holds."""
    if manifest["format"] > 1 or not manifest.get("search"):
        return manifest
    manifest = with_moved_names(manifest)
    search, sweeper = manifest["search"], manifest["hydra"]["sweeper"]
    sweeper |= {"pruner": None, "test_seeds": None} | sweeper
    sample, search["start"] = search["sample"], None
    search["format"], sample["config"] = 1, upgraded(sample["config"])
    for overrides in (search["fixed"], sample["overrides"]):
        overrides[:] = [each for each in overrides if "env.revision=" not in each]
        # Without a name it was DQN, also on an env that has a preset for another algorithm.
        is_named = any(re.match(r"algo=|experiment=.*config\.yaml", each) for each in overrides)
        if sample["config"]["algo"]["name"] == "dqn" and not (
            is_named or "algo" in search["space"]
        ):
            overrides.insert(0, "algo=dqn")
    sampler = {k: v for k, v in sweeper["sampler"].items() if k not in _GONE_FROM_SAMPLERS}
    sweeper["sampler"] = sampler | {"_target_": sampler["_target_"].replace("MOTPE", "TPE")}
    described = sweeper.pop("search_space", None) or {}
    search["space"] = {key: _values(**each) for key, each in described.items()} | search["space"]
    if function := sweeper.pop("custom_search_space", None):
        warn_once(f"New trials of this search do not vary the keys that {function} chose.")
    return manifest


def upgraded_job(fields: State) -> State:
    """What a job.json holds, which has no format of its own."""
    words = (word for word in re.split(r" (?=[\w./]+=)", fields["label"]) if "=" in word)
    settings = fields.get("settings") or dict(word.split("=", 1) for word in words)
    return fields | {
        "settings": settings,
        "config": fields["config"] and upgraded(fields["config"]),
    }


def former_defaults(version: int, algo: State, is_general: bool, overrides: list[str]) -> list[str]:
    """The overrides under which a new trial of a search is composed as its others were."""
    if version > 1:
        return []
    added = ["preset=none"] if is_general else []
    if algo["_target_"].startswith(STANDARDIZING):
        added.append("++algo.standardize_rewards=false")
        old, new = _ALPHAS.get(algo["_target_"].rpartition(".")[2], (None, None))
        if old and algo["alpha"] == new and not any("algo.alpha=" in o for o in overrides):
            added.append(f"++algo.alpha={old}")
    return added


def reopen_trials(engine: Any, study: str, unfinished: Iterable[int]) -> None:
    """0.1 told Optuna that an interrupted trial had failed, and Optuna cannot take that back."""
    from sqlalchemy import text

    update = text(
        "UPDATE trials SET state = 'RUNNING' WHERE state = 'FAIL' AND number = :number "
        "AND study_id IN (SELECT study_id FROM studies WHERE study_name = :study)"
    )
    with engine.begin() as connection:
        for number in unfinished:
            connection.execute(update, {"number": number, "study": study})


def _values(
    type: str, choices: Any = None, log: bool = False, step: Any = None, **ends: Any
) -> str:
    """An entry of `hydra.sweeper.search_space`, in Hydra's own syntax."""
    if type == "categorical":
        return f"choice({','.join(map(json.dumps, choices))})"
    if step and not log:
        return f"range({ends['low']},{ends['high']},{step})"
    interval = f"{type}(interval({ends['low']},{ends['high']}))"
    return f"tag(log,{interval})" if log else interval
