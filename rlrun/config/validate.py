"""Checks every value of a composed config, and fills in what was left to default."""

import dataclasses
import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.algos.base import Algorithm
from rlrun.arguments import check_arguments, convert
from rlrun.callbacks import Callback, Epsilon, Evaluate
from rlrun.config.schema import RunConfig
from rlrun.config.sources import GROUPS, PRESET_KEY
from rlrun.envs.lookup import find_env
from rlrun.envs.table.env import Table
from rlrun.errors import ConfigError, nearest
from rlrun.loggers.base import Logger
from rlrun.runs.naming import folder_name
from rlrun.targets import Spec, arguments_of, build, extend_path, is_in_memory, locate, split_target

# Naming one of these, as in callbacks.stop_on_time.seconds=60, is enough to turn it on.
BUILT_IN_CALLBACKS = {
    "epsilon": "rlrun.callbacks.Epsilon",
    "eval": "rlrun.callbacks.Evaluate",
    "checkpoint": "rlrun.callbacks.Checkpoint",
    "video": "rlrun.callbacks.RecordBest",
    "stop_on_reward": "rlrun.callbacks.StopOnReward",
    "stop_on_plateau": "rlrun.callbacks.StopOnPlateau",
    "stop_on_episodes": "rlrun.callbacks.StopOnEpisodes",
    "stop_on_time": "rlrun.callbacks.StopOnTime",
}
BUILT_IN_LOGGERS = {
    "console": "rlrun.loggers.console.ConsoleLogger",
    "csv": "rlrun.loggers.csv.CsvLogger",
    "json": "rlrun.loggers.json.JsonLogger",
    "mlflow": "rlrun.loggers.mlflow.MlflowLogger",
    "tensorboard": "rlrun.loggers.tensorboard.TensorBoardLogger",
}

_OTHER_NAMES = {"total_timesteps": "total_steps", "n_timesteps": "total_steps", "algorithm": "algo"}


def validate(
    values: dict[str, Any], choices: Mapping[str, Any] | None = None, folders: Sequence[Path] = ()
) -> RunConfig:
    """`choices` are Hydra's for each group. The user's modules are looked for in `folders`."""
    values, choices = dict(values), choices or {}
    preset = values.pop(PRESET_KEY, {})
    _check_top_level_keys(values)
    if values.get("name") is None:
        values["name"] = _default_name(values, choices)
    config = RunConfig(**check_arguments(RunConfig, values, ""))
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", config.device):
        raise ConfigError(f"device must be auto, cpu, cuda or cuda:N, not {config.device!r}.")
    if not config.root or "\0" in config.root:
        raise ConfigError("root must name a folder, as in root=runs.")
    folder_name(config.name)

    code = _UserCode([*map(Path, config.python_path), *folders])
    algo = _algorithm({"name": choices.get("algo") or "custom"} | config.algo, code)
    env = dataclasses.replace(
        config.env,
        id=code.remember(config.env.id) if ":" in config.env.id else config.env.id,
        wrappers=[
            code.check(wrapper, f"env.wrappers.{index}", supplied=1)
            for index, wrapper in enumerate(config.env.wrappers)
        ],
    )
    source = find_env(env.id)
    if source is Table and env.kwargs.get("held_out"):
        raise ConfigError(
            "env.kwargs.held_out would train on the rows kept for evaluation. Drop it."
        )
    if env.id.startswith("rlrun.") and callable(source):
        env = dataclasses.replace(env, kwargs=check_arguments(source, env.kwargs, "env.kwargs"))
    return dataclasses.replace(
        config,
        algo=algo,
        env=env,
        callbacks=_callbacks(config.callbacks, preset.get("callbacks", {}), algo, code),
        logger={
            name: code.check(spec, f"logger.{name}", base=Logger)
            for name, spec in _switched_on(config.logger, "logger", BUILT_IN_LOGGERS).items()
        },
        python_path=code.folders_used(),
    )


class _UserCode:
    """Checks `_target_` entries, and notes where their code was, for use from any folder."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = [folder.expanduser().resolve() for folder in folders]
        self._modules: set[str] = set()
        extend_path(map(str, self._folders))

    def remember(self, target: str) -> str:
        where, name = split_target(target)
        if where.endswith(".py"):
            return f"{Path(where).expanduser().resolve()}:{name}"
        if not is_in_memory(where):
            self._modules.add(where.partition(".")[0])
        return target

    def check(self, spec: Any, key: str, base: type = object, supplied: int = 0) -> Spec:
        spec = {"_target_": spec} if isinstance(spec, str) else convert(spec, dict, key)
        if not isinstance(spec.get("_target_"), str):
            raise ConfigError(f"{key} must name its class, as in {key}._target_=my_file.py:MyClass")
        target = self.remember(spec["_target_"])
        found = locate(target)
        if base is not object and not (inspect.isclass(found) and issubclass(found, base)):
            raise ConfigError(f"{key}: {target} must subclass rlrun.{base.__name__}.")
        return {"_target_": target} | check_arguments(found, arguments_of(spec), key, supplied)

    def folders_used(self) -> list[str]:
        homes = set()
        for name in self._modules - {"rlrun"}:
            module = sys.modules[name]
            places = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""]
            homes |= {Path(place).resolve().parent for place in places if place}
        return [str(folder) for folder in dict.fromkeys(self._folders) if folder in homes]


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


def _default_name(values: dict[str, Any], choices: Mapping[str, Any]) -> str:
    algo, env = (convert(values.get(key, {}), dict, key) for key in ("algo", "env"))
    env_name = str(choices.get("env") or env.get("id")).rpartition(":")[2]
    return folder_name(f"{algo.get('name') or choices.get('algo')}_{env_name}"[:100])


def _algorithm(spec: Spec, code: _UserCode) -> Spec:
    if spec.get("network") is not None:
        spec = spec | {"network": code.check(spec["network"], "algo.network", supplied=1)}
    spec = code.check(spec, "algo", base=Algorithm)
    build(spec)  # for the checks that span several keys
    return spec


def _switched_on(section: dict[str, Any], key: str, built_in: dict[str, str]) -> dict[str, Any]:
    specs = {}
    for name, spec in section.items():
        if spec is None or spec is False:
            continue
        spec = {} if spec is True else convert(spec, dict, f"{key}.{name}")
        if name in built_in:
            spec = {"_target_": built_in[name]} | spec
        elif "_target_" not in spec and (match := nearest(str(name), built_in, cutoff=0.5)):
            raise ConfigError(f"Unknown key {key}.{name}. Did you mean {key}.{match}?")
        specs[str(name)] = spec
    return specs


def _callbacks(
    section: dict[str, Any], tuned: dict[str, Any], algo: Spec, code: _UserCode
) -> dict[str, Spec]:
    checked = {}
    for name, given in _switched_on(section, "callbacks", BUILT_IN_CALLBACKS).items():
        beneath = (
            tuned.get(name, {}) if given.get("_target_") == BUILT_IN_CALLBACKS.get(name) else {}
        )
        spec = code.check(beneath | given, f"callbacks.{name}", base=Callback)
        kind = locate(spec["_target_"])
        if issubclass(kind, Epsilon) and not locate(algo["_target_"]).epsilon_greedy:
            if arguments_of(given):
                raise ConfigError(
                    f"{algo['name']} does not explore by epsilon. Drop callbacks.{name}."
                )
            continue
        if kind is Epsilon:
            if spec["schedule"] == "constant" and "final" in given and "start" not in given:
                raise ConfigError(
                    f"A constant epsilon stays at its start. Set callbacks.{name}.start."
                )
            build(spec)
        checked[name] = spec
    for kind in (Evaluate, Epsilon):
        names = [
            name for name, spec in checked.items() if issubclass(locate(spec["_target_"]), kind)
        ]
        if len(names) > 1:
            raise ConfigError(
                f"A run has one {kind.__name__} callback. Turn one off: callbacks.{names[0]}=null"
            )
    return checked
