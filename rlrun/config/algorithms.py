"""The algorithms that rlrun ships, as their YAML files describe them."""

import functools
from typing import Any

from omegaconf import OmegaConf

from rlrun.config.sources import BUILT_IN
from rlrun.usercode.targets import Spec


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
