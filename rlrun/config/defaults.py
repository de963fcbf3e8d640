"""How a stored config differs from the one that its algorithm and its env get unasked."""

from contextlib import suppress
from typing import Any

from rlrun.config.compose import Composer, to_plain
from rlrun.config.overrides import normalize
from rlrun.config.sources import built_in_algorithms
from rlrun.config.validate import validate
from rlrun.core.state import flatten
from rlrun.errors import ConfigError

_NO_SETTINGS = (
    "name",
    "root",
    "python_path",
    "env.id",
    "algo.name",
    "env.drop_unusable",
    "env.consecutive_seeds",
)
_ANY_ENV = "CartPole-v1"


def changed_settings(config: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The value and the default of each. A preset's values count as defaults. It imports none of
    the code that the config names."""
    name = config["algo"]["name"]
    is_built_in = name in built_in_algorithms()
    choices = [f"algo={name}"] if is_built_in else ["algo=a2c", "preset=none"]
    usual = _defaults([*choices, f"env={_ANY_ENV}", "preset=none"])
    with suppress(ConfigError):  # the env's name may be one that only its own process had
        usual = _defaults([*choices, f"env={config['env']['id']}"])
    given, usual = flatten(config), flatten(usual | ({} if is_built_in else {"algo": {}}))
    changed = {
        key: (value, usual.get(key)) for key, value in given.items() if value != usual.get(key)
    }
    for section in ("callbacks", "logger"):
        names = {key.split(".")[1] for key in usual if key.startswith(f"{section}.")}
        changed |= {
            f"{section}.{each}": ("off", "on") for each in sorted(names - {*config[section]})
        }
    return {key: pair for key, pair in changed.items() if key not in _NO_SETTINGS}


def _defaults(choices: list[str]) -> dict[str, Any]:
    composed, chosen = Composer().compose(normalize(choices, multirun=False))
    return validate(to_plain(composed) | {"env": {"id": _ANY_ENV}}, chosen).to_dict()
