"""The checksums in run.json, of what a config names and does not hold: code, files and variables.

Those under `task` decide what a score means. Those under `learning` decide only how well it goes.
"""

from collections.abc import Mapping
from typing import Any

Checksums = dict[str, str]  # by the name that the config has for each thing


def of_task(manifest: Mapping[str, Any]) -> Checksums:
    files = {name: str(each["checksum"]) for name, each in manifest.get("data_files", {}).items()}
    return files | dict(manifest.get("checksums", {}).get("task", {}))


def of_learning(manifest: Mapping[str, Any]) -> Checksums:
    return dict(manifest.get("checksums", {}).get("learning", {}))


def may_be_one(first: str, second: str) -> bool:
    """A checksum may be empty, or of a large file's beginning alone."""
    return first.startswith(second) or second.startswith(first)


def edited(before: Checksums, now: Checksums) -> list[str]:
    return [name for name in now if not may_be_one(before.get(name, ""), now[name])]
