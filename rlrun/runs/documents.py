"""Reads and writes the JSON and YAML of run and sweep directories."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from rlrun.core.yaml_checks import read_yaml_with
from rlrun.errors import ConfigError
from rlrun.runs.checkpoint import check_format
from rlrun.system.held import patiently


def read_versioned(path: Path) -> dict[str, Any]:
    """A JSON document of rlrun's, in a format that this release knows."""
    content = read_json(path)
    if not isinstance(content.get("format"), int):
        raise ConfigError(f"{path} was not written by rlrun.")
    check_format(content["format"], path)
    return content


def read_yaml(path: Path, safe_loader: type[yaml.SafeLoader]) -> dict[str, Any]:
    return _mapping(read_yaml_with(lambda text: yaml.load(text, safe_loader), path)[1], path)


def read_json(path: Path) -> dict[str, Any]:
    """A file's top-level mapping, or else a `ConfigError` that names the file."""
    try:
        # Windows refuses a file for the instant in which its writer replaces it.
        return _mapping(json.loads(patiently(path.read_bytes, 1)), path)
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"Cannot read {path}: {error}.") from None


def _mapping(content: Any, path: Path) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise ConfigError(f"Cannot read {path}: it is empty or damaged.")
    return content


class TagIgnoringLoader(yaml.SafeLoader):
    """The Zoo writes Python tags. Here they build nothing, and stand for the data beneath them."""


def _as_data(loader: TagIgnoringLoader, suffix: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    if isinstance(node, yaml.SequenceNode):
        items = loader.construct_sequence(node, deep=True)
        return dict(*items) if suffix.endswith("collections.OrderedDict") else items
    return node.value or suffix


TagIgnoringLoader.add_multi_constructor("tag:yaml.org,2002:python/", _as_data)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Hydra reads a bare 1e5 as a number, where PyYAML sees no need for quotes.
        style = "'" if re.match(r"[-+.]?[0-9]", data) else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def config_text(config: Any) -> str:
    return yaml.dump(config, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
