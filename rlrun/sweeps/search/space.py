"""What a search varies: the algorithm's shipped space, under the user's own overrides."""

import json
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from omegaconf import OmegaConf

from rlrun.analysis.records import compact
from rlrun.analysis.tasks import rules_of_scoring
from rlrun.config.compose import Composer
from rlrun.config.files import GROUPS, as_text
from rlrun.config.overrides import normalize
from rlrun.config.resolve import resolve
from rlrun.core.state import flatten
from rlrun.errors import ConfigError, suggest
from rlrun.runs.migration import FORMAT
from rlrun.runs.migration.configs import is_of_a_release
from rlrun.runs.sweep import Job
from rlrun.sweeps.jobs import JobMaker, key_of
from rlrun.sweeps.search.testing import check_test_seeds, starting_overrides
from rlrun.sweeps.search.trials import evaluation_period, rungs_of


def plan_search(
    maker: JobMaker, overrides: list[str], space_name: str | None
) -> tuple[dict[str, Any], list[Job]]:
    """The search, and jobs at the edges of its space, which have been checked."""
    given = maker.parse(overrides)
    # To search over seeds would only pick a lucky one, so a trial is the mean over them.
    seeds = [each for each in given if key_of(each) == "seed" and each.is_sweep_override()]
    given = [each for each in given if each not in seeds]
    if seeds and not seeds[0].is_discrete_sweep():
        raise ConfigError("List the seeds that a trial is averaged over, as in seed=0,1,2.")
    fixed = [str(each.input_line) for each in given if not each.is_sweep_override()]
    space = [each for each in given if each.is_sweep_override()]

    if space_name != "none" and (space_name or "algo" not in map(key_of, space)):
        start = fixed + [_edges(each)[0] for each in space]
        first = resolve(maker.composer, start)
        if first.with_algorithm:  # the env decides, and the space's keys are that algorithm's
            name = (maker.job(0, start, []).config or {})["algo"]["name"]
            first = resolve(maker.composer, [*start, f"algo={name}"])
            fixed.append(f"algo={name}")
        taken = {key for each in given for key in _keys_set(each)}
        names = [first.algo["name"], first.algo["_target_"].rpartition(".")[2].lower()]
        shipped = maker.parse(_read_space(maker, space_name, names))
        shipped = [each for each in shipped if key_of(each) not in taken]
        fixed += [str(each.input_line) for each in shipped if not each.is_sweep_override()]
        space += [each for each in shipped if each.is_sweep_override()]
    if not space:
        raise ConfigError("There is nothing to search. Add a range: 'algo.lr=interval(1e-4,1e-2)'")

    keys, usual = list(map(key_of, space)), [_edges(each)[0] for each in space]
    points = [usual] + [
        [*usual[:index], edge, *usual[index + 1 :]]
        for index, each in enumerate(space)
        for edge in _edges(each)[1:]
    ]
    jobs = [maker.job(0, fixed + point, keys) for point in points]
    _check_intervals(space, flatten(jobs[0].config or {}))
    _check_scores_are_alike([flatten(job.config or {}) for job in jobs])
    if not evaluation_period(jobs[0].config or {}):
        raise ConfigError("A search scores a trial by its final evaluation. Keep callbacks.eval.")
    search = {
        "space": {key_of(each): str(each.input_line).partition("=")[2] for each in space},
        "format": FORMAT,
        "fixed": fixed,
        "sample": {"overrides": fixed + usual, "config": jobs[0].config},
        "seeds": list(seeds[0].sweep_string_iterator()) if seeds else [],
    }
    return search | {"start": _starting_values(maker, search)}, jobs


def check_sweeper(maker: JobMaker, search: dict[str, Any], sweeper: dict[str, Any]) -> None:
    """Refuses keys of `hydra.sweeper` that would fail only once trials had been run."""
    from rlrun.sweeps.search import study

    config = search["sample"]["config"]
    if sweeper["pruner"] and not rungs_of(config):
        raise ConfigError(
            "A pruner judges trials by their evaluations, and these have none in their first "
            f"half. Set callbacks.eval.every={max(1, config['total_steps'] // 8)}."
        )
    check_test_seeds(search, sweeper["test_seeds"])
    if sweeper["test_seeds"]:
        maker.job(0, starting_overrides(search), [])
    study.size_sampler(sweeper)
    if study.is_grid(sweeper):
        study.grid_of(search["space"], sweeper)
    try:
        study.make_sampler(sweeper, trial=0)
        study.distributions_of(search["space"])
    except (TypeError, ValueError) as error:
        raise ConfigError(f"Optuna refuses this sampler or search space: {error}") from None


def keep_settings(composer: Composer, search: dict[str, Any]) -> None:
    """Each trial is composed anew, from YAML files that may have changed since the search began.

    Where only rlrun's own can have, the old values are pinned. An edit of the user's is refused.
    """
    sample = search["sample"]
    before = flatten(sample["config"])
    now = flatten(
        JobMaker(composer, False, search["format"]).job(0, sample["overrides"], []).config or {}
    )
    edited = [key for key in before if json.dumps(before[key]) != json.dumps(now.get(key))]
    has_files = composer.folders or any("experiment=" in each for each in sample["overrides"])
    can_pin = not (has_files or search["space"].keys() & set(GROUPS))
    for key in edited:
        if not (can_pin or is_of_a_release(key, before[key])):
            raise ConfigError(
                f"{key} was {before[key]} when this search began, and its files now give "
                f"{now.get(key)}. Put that back, or start a new search."
            )
    pins = [f"++{key}={json.dumps(as_text(before[key]), ensure_ascii=False)}" for key in edited]
    search["fixed"] += pins
    sample["overrides"] += pins


def as_arguments(params: dict[str, Any] | None) -> list[str]:
    """A YAML mapping of keys to sweeps, as it would be typed."""
    return [f"{key}={'null' if v is None else v}" for key, v in flatten(params or {}).items()]


def _starting_values(maker: JobMaker, search: dict[str, Any]) -> dict[str, Any] | None:
    """Those that the searched keys have without the search. None if the run needs one of them."""
    overrides = starting_overrides(search)
    try:
        values = flatten(maker.job(0, overrides, []).config or {})
    except ConfigError:
        return None
    values |= {
        key_of(each): each.value() for each in maker.parse(overrides) if key_of(each) in GROUPS
    }
    found = {key: values[key] for key in search["space"] if key in values}
    return {key: compact(v) if isinstance(v, list) else v for key, v in found.items()}


def _check_scores_are_alike(configs: list[dict[str, Any]]) -> None:
    first, *others = (
        rules_of_scoring(each) | {"env.eval_id": each["env.eval_id"] or each["env.id"]}
        for each in configs
    )
    for rules in others:
        for key in (key for key in first | rules if first.get(key) != rules.get(key)):
            fix = f"Set {key}, so that all are scored alike" if "eval_" in key else f"Fix {key}"
            raise ConfigError(f"This search would crown the trial with the easiest task. {fix}.")


def _read_space(maker: JobMaker, chosen: str | None, usual: list[str]) -> list[str]:
    known = maker.composer.choices("search")
    if chosen and chosen not in known:
        raise ConfigError(f"Unknown search {chosen!r}. {suggest(chosen, known, 'search=')}")
    name = chosen or next((name for name in usual if name in known), None)
    found = maker.composer.loader.repository.load_config(f"search/{name}") if name else None
    params: Any = OmegaConf.to_container(found.config) if found else None
    return normalize(as_arguments(params), multirun=True)


def _check_intervals(space: list[Override], config: dict[str, Any]) -> None:
    """Whole bounds pass for a count, though Hydra's interval between them has fractions."""
    for override in space:
        sweep, key = override.value(), key_of(override)
        has_fractions = isinstance(sweep, IntervalSweep) and isinstance(sweep.start, float)
        if has_fractions and type(config.get(key)) is int:
            bounds = ",".join(
                edge.partition("=")[2].removesuffix(".0") for edge in _edges(override)
            )
            raise ConfigError(f"{key} takes whole numbers. Write int(interval({bounds})).")


def _keys_set(override: Override) -> list[str]:
    value = override.value()
    return list(flatten({key_of(override): value if isinstance(value, dict) else None}))


def _edges(override: Override) -> list[str]:
    """Every choice, or the ends of a range."""
    value = override.value()
    if isinstance(value, IntervalSweep):
        values = [str(value.start), str(value.end)]
    else:
        values = list(override.sweep_string_iterator())
        values = values[:1] + values[-1:] if isinstance(value, RangeSweep) else values
    if not values:
        raise ConfigError(f"{key_of(override)} has no values to choose from.")
    return [f"{override.get_key_element()}={each}" for each in values]
