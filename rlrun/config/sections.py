"""Checks the `algo`, `callbacks` and `logger` sections against the classes that they name."""

from typing import Any

from rlrun.algos.base.algorithm import Algorithm
from rlrun.callbacks import Callback, Epsilon, Evaluate
from rlrun.config.algorithms import built_in_algorithms, built_in_target
from rlrun.config.user_code import UserCode
from rlrun.core.arguments import convert
from rlrun.errors import ConfigError, UnknownKey, nearest
from rlrun.loggers.base import Logger
from rlrun.usercode.targets import Spec, arguments_of, build, is_ours, locate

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
