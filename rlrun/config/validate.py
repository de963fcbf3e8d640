"""Checks every value of a composed config, and fills in what was left to default."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.bandits.table.env import Table
from rlrun.config.cases import check_cases
from rlrun.config.files import GROUPS, PRESET_KEY
from rlrun.config.schema import RunConfig
from rlrun.config.sections import UserCode, check_algorithm, check_callbacks, check_loggers
from rlrun.config.sources import BUILT_IN
from rlrun.config.trust import check_trust, code_of_opponent
from rlrun.core.arguments import check_arguments, convert
from rlrun.core.secrets import concealed, map_arguments, revealed
from rlrun.core.state import Unstorable, split
from rlrun.core.values import from_text
from rlrun.envs.games.opponents import names_a_function
from rlrun.envs.making.lookup import find_env
from rlrun.envs.recipe import RANDOM, SELF, Recipe
from rlrun.errors import ConfigError, nearest
from rlrun.evaluation.baselines import Rule
from rlrun.experience.data.reading import MINARI
from rlrun.runs.naming import folder_name
from rlrun.usercode.targets import has_colon, locate

_OTHER_NAMES = {"total_timesteps": "total_steps", "n_timesteps": "total_steps", "algorithm": "algo"}


_MOST_SINGLE_ENVS = 4096


def validate(
    values: dict[str, Any], choices: Mapping[str, Any] | None = None, folders: Sequence[Path] = ()
) -> RunConfig:
    """`choices` are Hydra's for each group. The user's modules are looked for in `folders`."""
    values, choices = dict(values), choices or {}
    preset = values.pop(PRESET_KEY, {})
    _check_top_level_keys(values)
    concealed(values)  # from here on, an error that quotes a secret is masked
    if values.get("name") is None:
        values["name"] = _default_name(values, choices)
    config = RunConfig(**check_arguments(RunConfig, values, ""))
    if config.device == "mps":
        raise ConfigError(
            "device=mps lacks float64, in which rlrun keeps its sums on a GPU. Use device=auto."
        )
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", config.device):
        raise ConfigError(f"device must be auto, cpu, cuda or cuda:N, not {config.device!r}.")
    if not config.root or "\0" in config.root:
        raise ConfigError("root must name a folder, as in root=runs.")
    if config.n_envs > _MOST_SINGLE_ENVS and not config.env.vector:
        raise ConfigError(
            f"n_envs must be at most {_MOST_SINGLE_ENVS}, unless the env is batched and "
            "env.vector=true."
        )
    folder_name(config.name)

    code = UserCode([*map(Path, config.python_path), *folders])
    algo = check_algorithm({"name": choices.get("algo") or "custom"} | config.algo, code)
    if config.env.kwargs.get("held_out") and find_env(config.env.id, config.env.vector) is Table:
        raise ConfigError(
            "env.kwargs.held_out would train on the rows kept for evaluation. Drop it."
        )
    config = dataclasses.replace(
        config,
        algo=algo,
        data=_absolute(config.data) if config.data else None,
        env=_check_env(config.env, code),
        callbacks=check_callbacks(config.callbacks, preset.get("callbacks", {}), algo, code),
        logger=check_loggers(config.logger, code),
    )
    values = concealed(config.to_dict())
    map_arguments(values, lambda _, value: revealed(value))  # an unset variable shows now
    from_text(values, lambda name: locate(code.remember(name)))  # so that its folder is recorded
    try:
        split(values)
    except Unstorable as error:
        raise ConfigError(str(error)) from None
    sections = {key: values[key] for key in ("algo", "callbacks", "logger")}
    env = Recipe(**values["env"])
    return dataclasses.replace(config, **sections, env=env, python_path=code.folders_used())


def validate_env(section: dict[str, Any], folders: Sequence[Path]) -> Recipe:
    """Checks an `env` section alone."""
    section = concealed({"env": section})["env"]
    return _check_env(Recipe(**check_arguments(Recipe, section, "env")), UserCode(list(folders)))


def _check_env(env: Recipe, code: UserCode) -> Recipe:
    def remembered(env_id: str) -> str:
        return code.remember(env_id) if has_colon(env_id) else env_id

    env = dataclasses.replace(
        env,
        id=remembered(env.id),
        eval_id=env.eval_id and remembered(env.eval_id),
        opponent=_check_opponent(env.opponent, code),
        eval_opponent=env.eval_opponent and _check_opponent(env.eval_opponent, code),
        fixed={role: _check_fixed(role, who, code) for role, who in env.fixed.items()},
        baseline=env.baseline and check_rule(env.baseline, code),
        eval_cases=check_cases(env.eval_cases, "env.eval_cases"),
        test_cases=check_cases(env.test_cases, "env.test_cases"),
        info_keys=env.reductions,
        wrappers=[
            code.check(wrapper, f"env.wrappers.{index}", supplied=1)
            for index, wrapper in enumerate(env.wrappers)
        ],
    )
    source = find_env(env.id, env.vector)
    if env.eval_id:
        find_env(env.eval_id, env.vector)
    if env.index_kwarg in env.kwargs | env.eval_kwargs | env.test_kwargs:
        raise ConfigError(f"env.index_kwarg sets {env.index_kwarg}, so drop it from the kwargs.")
    if env.id.startswith("rlrun.") and callable(source):
        env = dataclasses.replace(env, kwargs=check_arguments(source, env.kwargs, "env.kwargs"))
    return env


def check_rule(name: str, code: UserCode) -> str:
    """The name of a baseline's function or class, which holds from any folder."""
    if not names_a_function(name):
        raise ConfigError("env.baseline must name a function or a class, as file.py:name.")
    Rule(locate(name := code.remember(name)))
    return name


def _absolute(data: str) -> str:
    return data if data.startswith(MINARI) else str(Path(data).expanduser().absolute())


def _check_fixed(role: str, who: str, code: UserCode) -> str:
    if who == SELF:
        raise ConfigError(f"To have the role {role} learn, leave it out of env.fixed.")
    return _check_opponent(who, code)


def _check_opponent(opponent: str, code: UserCode) -> str:
    if opponent in (SELF, RANDOM):
        return opponent
    if names_a_function(opponent):
        locate(opponent := code.remember(opponent))
        return opponent
    if not Path(opponent).expanduser().exists():
        raise ConfigError(
            f"Unknown opponent {opponent!r}. Give self, random, a run's directory, or a function "
            "as file.py:name."
        )
    check_trust(code_of_opponent(opponent), opponent)
    return str(Path(opponent).expanduser().absolute())


def _check_top_level_keys(values: dict[str, Any]) -> None:
    """Offers a nested key too, for someone who wrote `lr` for `algo.lr`."""
    known = [*(field.name for field in dataclasses.fields(RunConfig))]
    for key in values:
        if key in known:
            continue
        sections = [name for name in ("algo", "env") if key in (values.get(name) or ())]
        match = f"{sections[0]}.{key}" if sections else _OTHER_NAMES.get(key)
        match = match or nearest(key, {*known, *GROUPS} - {key}, cutoff=0.5)
        if match and key != "learning_rate":
            raise ConfigError(f"Unknown key {key}. Did you mean {match}?")


def is_default_name(config: dict[str, Any]) -> bool:
    """Whether a stored config has the name that it would get if none were given."""
    choices = [None, *(file.stem for file in (BUILT_IN / "env").glob("*.yaml"))]
    return config["name"] in (_default_name(config, {"env": choice}) for choice in choices)


def _default_name(values: dict[str, Any], choices: Mapping[str, Any]) -> str:
    algo, env = (convert(values.get(key, {}), dict, key) for key in ("algo", "env"))
    module, _, env_name = str(choices.get("env") or env.get("id")).rpartition(":")
    if module.startswith(("pettingzoo.", "mpe2.")):  # whose factories are all called the same
        env_name = module.rpartition(".")[2]
    return folder_name(f"{algo.get('name') or choices.get('algo')}_{env_name}"[:100])
