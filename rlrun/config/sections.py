"""Checks the config's sections against the classes that they name, and notes where those are."""

import inspect
import sys
from pathlib import Path
from typing import Any

from rlrun.algos.base.algorithm import Algorithm
from rlrun.callbacks import Callback, Epsilon, Evaluate
from rlrun.config.sources import built_in_algorithms, built_in_target
from rlrun.core.arguments import check_arguments, convert
from rlrun.errors import ConfigError, UnknownKey, nearest
from rlrun.loggers.base import Logger
from rlrun.system.paths import absolute, is_foreign, resolved
from rlrun.usercode.targets import (
    Spec,
    arguments_of,
    build,
    copy_of,
    extend_path,
    is_in_memory,
    is_ours,
    locate,
    split_target,
)

# Naming one of these, as in callbacks.stop_on_time.seconds=60, is enough to turn it on.
BUILT_IN_CALLBACKS = {
    "epsilon": "rlrun.callbacks.Epsilon",
    "eval": "rlrun.callbacks.Evaluate",
    "checkpoint": "rlrun.callbacks.Checkpoint",
    "video": "rlrun.callbacks.RecordBest",
    "curriculum": "rlrun.callbacks.Curriculum",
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
    "wandb": "rlrun.loggers.wandb.WandbLogger",
}


class UserCode:
    """Finds the classes that a config names, in these folders too, and checks their arguments."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = [resolved(folder.expanduser()) for folder in folders]
        self._modules: set[str] = set()
        extend_path(map(str, self._folders))

    def remember(self, target: str) -> str:
        where, name = split_target(target)
        if where.endswith(".py"):
            return f"{absolute(where)}:{name}"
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
        used = (each for each in dict.fromkeys(self._folders) if {each, copy_of(each)} & homes)
        return [each.as_posix() if is_foreign(each) else str(each) for each in used]


def check_algorithm(spec: Spec, code: UserCode) -> Spec:
    """The `algo` section, with its arguments checked."""
    if spec.get("network") is not None:
        spec = spec | {"network": code.check(spec["network"], "algo.network", supplied=1)}
    try:
        spec = code.check(spec, "algo", base=Algorithm)
    except UnknownKey as error:
        if not error.key.startswith("algo.recurrent"):
            _note_keys_of_others(error, spec)
            raise
        able = [name for name, keys in built_in_algorithms().items() if "recurrent" in keys]
        if spec["name"] in able:
            raise
        raise ConfigError(
            f"{spec['name']} cannot have memory. These can: {', '.join(able)}. For a short one, "
            "any algorithm takes env.frame_stack."
        ) from None
    algorithm = build(spec)  # for the checks that span several keys
    if algorithm.learners.keys() - {"torch"}:
        raise ConfigError("`learners` takes only a torch learner. For the fast backend, use ops.")
    if not (algorithm.learners or algorithm.is_traced or algorithm.is_bandit):
        raise ConfigError(
            f"{type(algorithm).__name__} has no `learners`. Give it one, or subclass "
            "rlrun.DeepAlgorithm and write `build` and `policy`."
        )
    name, kind = spec["name"].lower(), locate(spec["_target_"])
    expected = built_in_target(name)
    if expected and is_ours(kind) and kind is not locate(expected):
        raise ConfigError(f"This would train {kind.__name__} and call it {name}. Use algo={name}.")
    return spec


def _note_keys_of_others(error: ConfigError, spec: Spec) -> None:
    """An experiment file that was written for one algorithm may be used with another."""
    known = built_in_algorithms()
    if spec["name"] in known:
        of_others = {key for keys in known.values() for key in keys} - known[spec["name"]].keys()
        if removals := [f"'~algo.{key}'" for key in spec if key in of_others]:
            error.add_note(
                "If your experiment file was written for another algorithm, remove that one's "
                f"keys with {' '.join(removals)}."
            )


def check_loggers(section: dict[str, Any], code: UserCode) -> dict[str, Spec]:
    """The loggers that are switched on, by name, with their arguments checked."""
    return {
        name: code.check(spec, f"logger.{name}", base=Logger)
        for name, spec in _switched_on(section, "logger", BUILT_IN_LOGGERS).items()
    }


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


def check_callbacks(
    section: dict[str, Any], tuned: dict[str, Any], algo: Spec, code: UserCode
) -> dict[str, Spec]:
    """The callbacks that are switched on, by name, with their arguments checked."""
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
