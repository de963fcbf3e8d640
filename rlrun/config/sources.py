"""Where Hydra finds config files, and how rlrun reads them."""

import json
import re
from pathlib import Path
from typing import Any

import yaml
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.errors import ConfigError
from rlrun.yaml_limits import check_aliases

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package when installed from a wheel, and beside it in a checkout.
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

GROUPS = ("algo", "env", "callbacks", "logger", "preset", "experiment")
PRESET_KEY = "_preset_"  # where files leave notes for the steps after composition

_DEFAULT_CALLBACKS = ("epsilon", "eval", "checkpoint")
_ENDINGS = (".yaml", ".yml")
_FAMILIES = {"atari": r"ALE/.+", "mujoco": r"(Ant|HalfCheetah|Hopper|Humanoid|Walker2d)-v5"}


class FolderSource(ConfigSource):
    """A folder of YAML files. It takes `.yml` and byte-order marks, which Hydra's own does not."""

    @staticmethod
    def scheme() -> str:
        return "rlrun-folder"

    def available(self) -> bool:
        return Path(self.path).is_dir()

    def is_group(self, config_path: str) -> bool:
        folder = Path(self.path, config_path)
        # A folder that happens to be called `seed` or `root` must not swallow that key.
        known = config_path.partition("/")[0] in ("", "hydra", "search", *GROUPS)
        return known and folder.is_dir()

    def is_config(self, config_path: str) -> bool:
        return find_file(Path(self.path), config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        path = find_file(Path(self.path), config_path)
        assert path is not None
        return _load(path, config_path, self)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names = set()
        for entry in Path(self.path, config_path).iterdir():
            if results_filter != ObjectType.CONFIG and self.is_group(
                f"{config_path}/{entry.name}".lstrip("/")
            ):
                names.add(entry.name)
            elif results_filter != ObjectType.GROUP and entry.suffix in _ENDINGS:
                names.add(entry.stem)
        return sorted(names)


class FallbackSource(ConfigSource):
    """Comes last, and answers `env=<any id>` and `experiment=<path to a file>`."""

    @staticmethod
    def scheme() -> str:
        return "rlrun-fallback"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return False

    def is_config(self, config_path: str) -> bool:
        group, _, choice = config_path.partition("/")
        is_file = choice.lower().endswith(_ENDINGS) and Path(choice).expanduser().is_file()
        return bool(choice) and (group == "env" or (group == "experiment" and is_file))

    def load_config(self, config_path: str) -> ConfigResult:
        group, _, choice = config_path.partition("/")
        if group == "experiment":
            return _load(Path(choice).expanduser(), config_path, self)
        config = OmegaConf.create({"id": choice})
        return ConfigResult(self.provider, self.full_path(), config, {"package": "env"})

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return []


def find_file(folder: Path, config_path: str) -> Path | None:
    """An env without a preset of its own gets its family's."""
    for ending in ("",) if config_path.endswith(_ENDINGS) else _ENDINGS:
        try:
            if (path := folder / f"{config_path}{ending}").is_file():
                return path
        except OSError:  # such as a name that is too long
            break
    for family, envs in _FAMILIES.items():
        if found := re.fullmatch(rf"(preset/[^/]+)/({envs})", config_path):
            return find_file(folder, f"{found[1]}/{family}")
    return None


def _load(path: Path, config_path: str, source: ConfigSource) -> ConfigResult:
    text, content = _read(path)
    try:
        header = ConfigSource._get_header_dict(text)
    except ValueError as error:
        raise ConfigError(f"Cannot read {path}: {error}.") from None
    group, _, choice = config_path.partition("/")
    if group in ("preset", "experiment"):
        header["package"] = header.get("package") or "_global_"
    if group in ("algo", "env", "preset") and header.get("package") == "_global_":
        _set_callbacks_aside(content)
    if group == "preset" and choice != "none":
        content[PRESET_KEY]["name"] = (
            f"{path.parent.name}/{path.stem}" if path.stem in _FAMILIES else choice
        )
    if group == "experiment":
        if not content:
            raise ConfigError(f"The experiment {path} is empty.")
        _lift_choices(content)
    return ConfigResult(source.provider, source.full_path(), OmegaConf.create(content), header)


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw))  # UTF-8, -16 or -32, with or without a mark
        check_aliases(text, path)
        content = OmegaConf.to_container(OmegaConf.create(text))
    except UnicodeError:
        raise ConfigError(f"Cannot read {path}: save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        advice += " It has no-break spaces; retype them." if "\xa0" in text else ""
        raise ConfigError(f"Cannot read {path}{line}: {error.problem}.{advice}") from None
    except (
        OSError,
        yaml.YAMLError,
        OmegaConfBaseException,
        AssertionError,
        RecursionError,
    ) as error:
        reason = str(error).partition("\n")[0] or "it must hold `key: value` lines"
        raise ConfigError(f"Cannot read {path}: {reason}.") from None
    if not isinstance(content, dict):
        raise ConfigError(f"Cannot read {path}: it must hold `key: value` lines, not a list.")
    return text, {str(key): value for key, value in content.items()}


def _set_callbacks_aside(content: dict[str, Any]) -> None:
    """These files tune the default callbacks. Merged as usual, they would undo `callbacks=none`."""
    given = content.get("callbacks")
    names = [
        name
        for name in _DEFAULT_CALLBACKS
        if isinstance(given, dict) and isinstance(given.get(name), dict)
    ]
    content[PRESET_KEY] = {"callbacks": {name: content["callbacks"].pop(name) for name in names}}


def is_complete(content: dict[str, Any]) -> bool:
    """Whether rlrun wrote this config, so that nothing may be added beneath it."""
    algo, keys = content.get("algo"), content.keys()
    has_classes = isinstance(algo, dict) and "_target_" in algo and "callbacks" in keys
    return has_classes and bool(keys & {"logger", "python_path"})


def _lift_choices(content: dict[str, Any]) -> None:
    """Lets an experiment write `algo: ppo` and `env: {id: ...}` as the command line does, so
    that the right defaults and preset come with them."""
    choices: dict[str, Any] = {}
    env = content.get("env")
    if is_complete(content):
        choices = {"algo": None, "callbacks": "none"}
        choices |= {"logger": "none"} if "logger" in content else {}
        content[PRESET_KEY], choices["preset"] = {"complete": list(choices)}, "none"
    if (
        isinstance(env, dict)
        and isinstance(env.get("id"), str)
        and "/env" not in str(content.get("defaults"))
    ):
        choices["env"] = env.pop("id")
    for group in GROUPS[:-1]:
        if isinstance(content.get(group), str | list):
            choices[group] = content.pop(group)
    if choices and isinstance(content.get("defaults", []), list):
        lifted = [{f"override /{group}": choice} for group, choice in choices.items()]
        content["defaults"] = [*content.get("defaults", []), *lifted]
