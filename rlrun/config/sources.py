"""Where Hydra finds config files, and what those of the built-in algorithms hold."""

import functools
import re
from pathlib import Path
from typing import Any

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf

from rlrun.config.files import GROUPS, PRESET_KEY, UNASKED, load_file
from rlrun.envs.making.families import ENV_FAMILIES
from rlrun.usercode.targets import Spec

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package when installed from a wheel, and beside it in a checkout.
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


_ENDINGS = (".yaml", ".yml")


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
        return load_file(path, config_path, self)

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
    """Comes last, and answers `env=<any id>`, `experiment=<path to a file>`, and the preset of an
    env that has none."""

    @staticmethod
    def scheme() -> str:
        return "rlrun-fallback"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return False

    def is_config(self, config_path: str) -> bool:
        group, _, choice = config_path.partition("/")
        if group == "preset":
            algo, _, env = choice.partition("/")
            return bool(env and find_file(BUILT_IN, f"preset/{algo}/general"))
        is_file = choice.lower().endswith(_ENDINGS) and Path(choice).expanduser().is_file()
        return bool(choice) and (group == "env" or (group == "experiment" and is_file))

    def load_config(self, config_path: str) -> ConfigResult:
        group, _, choice = config_path.partition("/")
        if group == "experiment":
            return load_file(Path(choice).expanduser(), config_path, self)
        content: dict[str, Any] = {"id": choice}
        if group == "preset":
            general = f"/preset/{choice.partition('/')[0]}/general@_global_"
            content = {"defaults": [general, "_self_"], PRESET_KEY: {UNASKED: True}}
        header = {"package": "env" if group == "env" else "_global_"}
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(content), {**header})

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
    for family, envs in ENV_FAMILIES.items():
        if found := re.fullmatch(rf"(preset/[^/]+)/({envs})", config_path):
            return find_file(folder, f"{found[1]}/{family}")
    return None


def built_in_algorithms() -> dict[str, Spec]:
    """The `algo` section that each `algo=NAME` gives, by name."""
    return {name: {"name": name} | _section(name) for name in _names()}


def built_in_target(name: str) -> str | None:
    """The `_target_` of `algo=NAME`, or None if rlrun has no algorithm of that name."""
    return _section(name)["_target_"] if name in _names() else None


def _names() -> list[str]:
    return sorted(file.stem for file in (BUILT_IN / "algo").glob("*.yaml"))


@functools.cache
def _section(name: str) -> Spec:
    content: Any = OmegaConf.to_container(OmegaConf.load(BUILT_IN / f"algo/{name}.yaml"))
    section: Spec = {}
    for base in content.pop("defaults", []):
        section |= {} if base == "_self_" else _section(base)
    return section | content.get("algo", content)  # a file may set top-level keys too
