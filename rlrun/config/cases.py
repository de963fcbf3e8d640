"""Checks a list of cases, or reads one from a YAML or CSV file."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.core.arguments import check_arguments
from rlrun.core.sheets import NoHeader, Sheet, read_sheet
from rlrun.core.text import fold
from rlrun.core.yaml_checks import read_yaml_with
from rlrun.envs.cases import Case
from rlrun.errors import ConfigError
from rlrun.spaces.table import NUMBER, parse

_COLUMN = re.compile(r"(?i)(name|seed)|(options|kwargs)\.(.+)")
_COLUMNS = "The columns of cases are name, seed, options.KEY and kwargs.KEY."
_FORM = "a list such as [{name: small, seed: 1, options: {...}, kwargs: {...}}]"


def check_cases(given: Any, key: str) -> list[dict[str, Any]] | None:
    """The cases as a config stores them: in full, so that a run needs no file of them."""
    if given is None:
        return None
    if isinstance(given, str):
        key, given = f"{given}, case", _read(Path(given).expanduser())
    if not (isinstance(given, list) and given and all(isinstance(each, dict) for each in given)):
        where = key.removesuffix(", case")
        raise ConfigError(f"{where} must hold cases: {_FORM}, or a YAML or CSV file of them.")
    cases = []
    for number, case in enumerate(given, start=1):
        case = {name: value for name, value in case.items() if value is not None}
        if isinstance(case.get("name"), float):
            raise ConfigError(f"{key} {number}: put the name {case['name']} in quotes.")
        try:
            checked = check_arguments(Case, case, "")
        except ConfigError as error:
            raise ConfigError(f"{key} {number}: {error}") from None
        cases.append({name: checked[name] for name in case})
    for name, count in Counter(case["name"] for case in cases if "name" in case).items():
        if count > 1:
            raise ConfigError(f"{key.removesuffix(', case')} has {count} cases named {name!r}.")
    return cases


def _read(path: Path) -> Any:
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        return read_yaml_with(_parse, path)[1]
    try:
        sheet = read_sheet(path, [], None, lambda names: any(map(_COLUMN.fullmatch, names)))
    except NoHeader as error:
        raise ConfigError(f"{error} {_COLUMNS}") from None
    cases: list[dict[str, Any]] = [{} for _ in sheet.lines]
    for column, cells in sheet.columns.items():
        if not (found := _COLUMN.fullmatch(column)):
            raise ConfigError(f"{path} has a column {column!r}. {_COLUMNS}")
        rows = [row for row in range(len(cases)) if cells[row]]
        is_name = fold(column) == "name"
        values = {row: str(cells[row]) if is_name else _value(sheet, column, row) for row in rows}
        texts = [row for row in rows if isinstance(values[row], str)]
        if texts and any(type(value) in (int, float) for value in values.values()):
            raise sheet.fault(
                column, texts[0], "is no number, as others are. To mix them, use YAML"
            )
        if is_name and fold(cells[-1]) in ("total", "sum", "average"):
            raise sheet.fault(column, -1, "looks like a sum, and no case. Remove or rename it")
        for row, value in values.items():
            if found[1]:
                cases[row][fold(column)] = value
            else:
                cases[row].setdefault(fold(found[2]), {})[found[3]] = value
    return cases


def _parse(text: str) -> Any:
    """As Hydra reads a config, for which 1e-3 is a number."""
    try:
        return OmegaConf.to_container(OmegaConf.create(text))
    except (OmegaConfBaseException, AssertionError) as error:
        raise ValueError(str(error) or f"it must hold {_FORM}") from None


def _value(sheet: Sheet, column: str, row: int) -> Any:
    """A number, true or false, a list or a mapping in brackets, or else text."""
    cell = str(sheet.columns[column][row])
    if fold(cell) in ("true", "false"):
        return fold(cell) == "true"
    if cell.startswith(("[", "{")):
        try:
            return _parse(cell)
        except (ValueError, yaml.YAMLError):
            raise sheet.fault(column, row, "is no list or mapping. Check its brackets") from None
    digits = cell.replace("\u2212", "-")
    if not re.search(r"\d", cell) or re.fullmatch(r"0\d+", cell):  # a code, such as 007
        return cell
    readings = {mark: parse(cell, mark) for mark in ".," if NUMBER[mark].fullmatch(digits)}
    if len({*readings.values()}) > 1 and ("," in cell or sheet.delimiter == ";"):
        raise sheet.fault(column, row, "could be two numbers. Write it as 1234, or as 1.2340")
    if not readings:
        return cell
    mark, number = next(iter(readings.items()))
    return number if re.search(f"[{mark}eE]", cell) else int(re.sub(r"[^-\d]", "", digits))
