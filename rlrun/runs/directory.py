"""A run directory: claiming a new one, and the files in it."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rlrun.errors import ConfigError, nearest
from rlrun.runs.checkpoint import check_format
from rlrun.runs.files import replace_text

FORMAT = 1

_LONGEST_NAME = 200  # bytes; file systems allow 255, and the number needs some


def folder_name(name: str) -> str:
    """`name` as one visible folder: no separators, control characters or leading dots."""
    safe = re.sub(r"[/\\:\x00-\x1f\x7f-\x9f]", "-", name)
    safe = re.sub(r"^\.+", lambda dots: "_" * len(dots[0]), safe)
    try:
        size = len(os.fsencode(safe))
    except UnicodeError:
        raise ConfigError(
            f"This locale cannot spell the name {name!r}. Set LANG=C.UTF-8."
        ) from None
    if not 0 < size <= _LONGEST_NAME:
        raise ConfigError(f"name must have between 1 and {_LONGEST_NAME} bytes.")
    return safe


def claim_numbered(root: Path, name: str) -> Path:
    """Makes `<root>/<name>_<N>`, with N above every number in use. `mkdir` settles races."""
    name = folder_name(name)
    pattern = re.compile(re.escape(name) + r"_([0-9]+)")
    try:
        root.mkdir(parents=True, exist_ok=True)
        matches = (pattern.fullmatch(entry.name) for entry in root.iterdir())
        number = max((int(match[1]) for match in matches if match), default=0)
        while True:
            number += 1
            try:
                (path := root / f"{name}_{number}").mkdir()
            except FileExistsError:
                continue
            return path
    except OSError as error:
        raise ConfigError(
            f"Cannot make a run directory in {root}: {error.strerror}. Choose another root=."
        ) from None


@dataclass(frozen=True)
class RunDirectory:
    path: Path

    @classmethod
    def existing(cls, path: str | os.PathLike[str]) -> "RunDirectory":
        run = cls(Path(path).expanduser())
        if (run.path / "run.json").is_file():
            run.read_manifest()
            return run
        if run.path.is_dir():
            inside = sorted(run.path.glob("*/run.json"), key=lambda file: file.stat().st_mtime)
            match = inside[-1].parent if inside else None
        else:
            name = nearest(
                run.path.name, (f.parent.name for f in run.path.parent.glob("*/run.json"))
            )
            match = run.path.parent / name if name else None
        advice = f"Did you mean {match}?" if match else "Give a folder that holds run.json."
        raise ConfigError(f"{run.path} is not a run directory. {advice}")

    def checkpoint(self, name: str) -> Path:
        return self.path / "checkpoints" / f"{name}.safetensors"

    def write_config(self, config: dict[str, Any]) -> None:
        replace_text(self.path / "config.yaml", config_text(config))

    def read_config(self) -> dict[str, Any]:
        return self._read("config.yaml", yaml.safe_load)

    def write_manifest(self, fields: dict[str, Any]) -> None:
        text = json.dumps({"format": FORMAT} | fields, indent=2, allow_nan=False)
        replace_text(self.path / "run.json", text + "\n")

    def read_manifest(self) -> dict[str, Any]:
        manifest = self._read("run.json", json.loads)
        if not isinstance(manifest.get("format"), int):
            raise ConfigError(f"{self.path / 'run.json'} was not written by rlrun.")
        check_format(manifest["format"], FORMAT, self.path / "run.json")
        return manifest

    def _read(self, name: str, parse: Any) -> dict[str, Any]:
        try:
            content = parse((self.path / name).read_bytes())
        except (OSError, ValueError, yaml.YAMLError) as error:
            reason = str(error).splitlines()[0]
            raise ConfigError(f"Cannot read {self.path / name}: {reason}.") from None
        if not isinstance(content, dict):
            raise ConfigError(f"Cannot read {self.path / name}: it is empty or damaged.")
        return content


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
