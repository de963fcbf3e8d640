"""A CSV file as encoded contexts, arms and rewards, split into training and held-out rows."""

import functools
import logging
import re
import unicodedata
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rlrun.bandits.table.numbers import (
    decimal_mark,
    is_among,
    is_numeric,
    is_quantity,
    read_numbers,
)
from rlrun.bandits.table.propensities import estimated_acceptance
from rlrun.core.sheets import Sheet, read_sheet
from rlrun.core.text import fold, tidy
from rlrun.errors import ConfigError
from rlrun.spaces.table import NEVER_A_LABEL, TableEncoding, plain_number

log = logging.getLogger(__name__)

MOST_ARMS, MOST_CATEGORIES = 1000, 200

_TRUE, _FALSE = ("true", "yes"), ("false", "no")


@dataclass(frozen=True)
class Request:
    """Which file to read, and what its columns mean."""

    path: Path
    arm: str  # the column of labels, or of logged actions
    reward: str | None
    propensity: str | None
    drop: tuple[str, ...]
    categorical: tuple[str, ...]
    holdout: float
    decimal: str | None
    encoding: str | None
    merges_numbers: bool  # whether 1 and 1.0 are one label
    assume_uniform: bool  # whether a log without propensities is taken on trust


@dataclass(frozen=True)
class Dataset:
    """A table's rows, encoded for a bandit."""

    encoding: TableEncoding
    numbers: np.ndarray  # (rows, numeric columns), scaled
    hot: np.ndarray  # (rows, categorical columns): where each one's 1 is in the context
    arm: np.ndarray
    reward: np.ndarray | None
    acceptance: np.ndarray | None  # the chance that a matching row counts
    propensity: np.ndarray | None  # None unless the table is a log
    lines: np.ndarray  # in the file
    training: np.ndarray
    held_out: np.ndarray


def load_dataset(request: Request) -> Dataset:
    """Every copy of the env shares one reading of the file."""
    status = request.path.stat() if request.path.is_file() else None
    return _load(request, status and (status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=1)
def _load(request: Request, file_version: object) -> Dataset:
    required = list(filter(None, (request.arm, request.reward, request.propensity)))
    sheet = read_sheet(request.path, required, request.encoding)
    outcomes = [sheet.name(name) for name in required]
    sheet = _complete_rows(sheet, outcomes)
    numeric, categorical = _feature_columns(sheet, request, outcomes)
    mark = request.decimal or decimal_mark(sheet, numeric + outcomes[1:])
    label_mark = mark if request.merges_numbers else None
    arms, arm = _codes(sheet, outcomes[0], label_mark, MOST_ARMS, "Choose a column of choices")
    if len(arms) < 2:
        raise ConfigError(
            f"{sheet.path}: column {outcomes[0]!r} needs two or more different values."
        )

    # The split does not depend on the run's seed, so all runs are scored on the same rows.
    order = np.random.default_rng(0).permutation(len(arm))
    held_out, training = np.split(
        order, [min(max(1, round(request.holdout * len(arm))), len(arm) - 1)]
    )
    numbers, scales = _scaled(sheet, numeric, mark, training)
    values, hot, offset = {}, np.empty((len(arm), len(categorical)), np.int32), len(numeric)
    for index, name in enumerate(categorical):
        if name not in map(sheet.name, request.categorical):
            _warn_of_quantities(sheet, name)
        advice = f"If it is an id or free text, add it to env.kwargs.drop=[{name}]"
        values[name], codes = _codes(sheet, name, label_mark, MOST_CATEGORIES, advice)
        hot[:, index], offset = offset + codes, offset + len(values[name])

    reward = _outcome(sheet, outcomes[1], mark) if request.reward else None
    propensity = _propensity(sheet, outcomes[2], mark) if request.propensity else None
    # This thins the logged actions until each is as likely as any other (Dudik et al., 2012).
    acceptance = None if propensity is None else propensity.min() / propensity
    log.info(
        f"{sheet.path.name}: {len(training):,} training and {len(held_out):,} held-out rows; "
        f"{len(arms)} arms; {len(numeric)} numeric and {len(categorical)} categorical columns"
    )
    checksum = 0
    for array in (numbers, hot, arm, reward, acceptance):
        checksum = checksum if array is None else zlib.crc32(array.ravel().data, checksum)
    if request.reward and not (request.propensity or request.assume_uniform):
        columns = dict(zip(numeric + categorical, [*numbers.T, *hot.T], strict=True))
        acceptance = estimated_acceptance(sheet.path, arm, columns, categorical)
    if request.reward and propensity is None:
        counts = np.ones(len(arms)) if acceptance is None else np.bincount(arm)
        propensity = (counts / counts.sum())[arm]
    encoding = TableEncoding(scales, values, mark, arms, checksum)
    return Dataset(
        encoding=encoding,
        numbers=numbers,
        hot=hot,
        arm=arm,
        reward=reward,
        acceptance=acceptance,
        propensity=propensity,
        lines=sheet.lines,
        training=training,
        held_out=held_out,
    )


def _complete_rows(sheet: Sheet, outcomes: list[str]) -> Sheet:
    for name in outcomes:
        if (empty := is_among(sheet.columns[name], NEVER_A_LABEL)).any():
            _warn_of_gaps(sheet, name, empty, "leaving those rows out")
            sheet = sheet.rows(~empty)
    return sheet


def _feature_columns(
    sheet: Sheet, request: Request, outcomes: list[str]
) -> tuple[list[str], list[str]]:
    """In the order of their names, so that the file's order of columns does not matter."""
    unused = {*outcomes, *map(sheet.name, request.drop)}
    forced = set(map(sheet.name, request.categorical))
    names = sorted(
        (n for n, c in sheet.columns.items() if n not in unused and (c != "").any()), key=fold
    )
    numeric = [name for name in names if name not in forced and is_numeric(sheet.columns[name])]
    if not (names or request.reward):
        raise ConfigError(f"{sheet.path} has no filled column left to use as the context.")
    if not names:
        log.info(f"{sheet.path.name} has no context column, so the policy will learn one best arm")
    return numeric, [name for name in names if name not in numeric]


def _codes(
    sheet: Sheet, name: str, mark: str | None, most: int, advice: str
) -> tuple[list[str], np.ndarray]:
    """With a decimal `mark`, spellings of one whole number are one value, under the shortest."""
    cells = sheet.columns[name].tolist()
    tidied = {cell: tidy(cell) for cell in set(cells)}
    if mark:
        shortest: dict[str, str] = {}
        for text in sorted(set(tidied.values()), key=len):
            if (kept := shortest.setdefault(plain_number(text, mark), text)) != text:
                log.info(f"{sheet.path.name}: in column {name!r}, {text} counts as {kept}")
        tidied = {cell: shortest[plain_number(text, mark)] for cell, text in tidied.items()}
    values = sorted(set(tidied.values()), key=lambda v: (len(v) if v.isdigit() else np.inf, v))
    if len(values) > most:
        raise ConfigError(
            f"{sheet.path}: column {name!r} has {len(values):,} different values, "
            f"and the limit is {most:,}. {advice}."
        )
    if len({unicodedata.normalize("NFKC", fold(value)).strip(" .,") for value in values}) < len(
        values
    ):
        log.warning(
            f"{sheet.path.name}: column {name!r} has values that differ only in case or "
            f"punctuation. They are kept apart."
        )
    decimals = [value for value in values if re.fullmatch(r"[-+]?\d*[.,]\d+", value)]
    if len({float(value.replace(",", ".")) for value in decimals}) < len(decimals):
        log.warning(
            f"{sheet.path.name}: column {name!r} spells one number in several ways, as with 2.5 "
            "and 2.50. They are kept apart."
        )
    position = {value: code for code, value in enumerate(values)}
    code_of = {cell: position[value] for cell, value in tidied.items()}
    return values, np.array(list(map(code_of.__getitem__, cells)))


def _scaled(
    sheet: Sheet, names: list[str], mark: str, training: np.ndarray
) -> tuple[np.ndarray, dict[str, list[float]]]:
    """Centred on the training rows' mean, and divided by their range."""
    numbers, scales = np.empty((len(sheet.lines), len(names))), {}
    for index, name in enumerate(names):
        values = read_numbers(
            sheet,
            name,
            mark,
            ". Correct it, or name the column in env.kwargs.drop or .categorical",
        )
        if (gaps := np.isnan(values)).any():
            _warn_of_gaps(sheet, name, gaps, "using the column's mean there")
        known = values[training][~gaps[training]]
        centre, scale = (known.mean(), np.ptp(known) or 1.0) if len(known) else (0.0, 1.0)
        numbers[:, index] = np.where(gaps, 0, (values - centre) / scale)
        scales[name] = [float(centre), float(scale)]
    return numbers, scales


def _outcome(sheet: Sheet, name: str, mark: str) -> np.ndarray:
    cells = sheet.columns[name].copy()
    flags = np.strings.lower(cells)
    cells[is_among(flags, _TRUE)], cells[is_among(flags, _FALSE)] = "1", "0"
    values = read_numbers(replace(sheet, columns={name: cells}), name, mark)
    if (gaps := np.isnan(values)).any():
        raise sheet.fault(
            name, int(gaps.argmax()), "is not a number. Correct it, or empty the cell"
        )
    return values


def _propensity(sheet: Sheet, name: str, mark: str) -> np.ndarray:
    propensity = _outcome(sheet, name, mark)
    if (wrong := (propensity <= 0) | (propensity > 1)).any():
        raise sheet.fault(name, int(wrong.argmax()), "is not a probability above 0")
    return propensity


def _warn_of_quantities(sheet: Sheet, name: str) -> None:
    if is_quantity(cells := sheet.columns[name]):
        log.warning(
            f"{sheet.path.name}: column {name!r} holds numbers with units, such as "
            f"{str(cells[cells != ''][0])[:40]!r}, so each value is a category of its own. Remove "
            f"the units to use them as numbers, or name the column in env.kwargs.categorical."
        )


def _warn_of_gaps(sheet: Sheet, name: str, gaps: np.ndarray, remedy: str) -> None:
    where = f"{gaps.sum():,} of {len(gaps):,} rows, from line {sheet.lines[gaps.argmax()]}"
    log.warning(f"{sheet.path.name}: column {name!r} is empty in {where}; {remedy}.")
