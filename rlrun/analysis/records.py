"""What listing and comparing need to know of a run."""

import csv
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import MISSING, asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.config.sources import built_in_target
from rlrun.config.validate import is_default_name
from rlrun.core.secrets import comparable
from rlrun.core.state import flatten
from rlrun.core.values import map_texts
from rlrun.envs.recipe import Recipe
from rlrun.evaluation.results import Goal
from rlrun.loggers.base import STEP
from rlrun.runs.checksums import Checksums, of_learning, of_task
from rlrun.runs.directory import RunDirectory, costs_at, read_evaluations
from rlrun.system.held import newest
from rlrun.usercode.targets import is_process_only, locate

Curve = tuple[np.ndarray, np.ndarray]  # steps, rising, and a value at each

# Keys that change neither what is learned nor how it is scored.
_BOOKKEEPING = (
    *("seed", "root", "name", "log_every", "python_path", "logger.", "algo.name"),
    *("callbacks.checkpoint.", "callbacks.video.", "callbacks.eval.render", "env.worker"),
    *("env.restarts", "env.cluster", "env.split_roles"),
    *("env.info_keys", "env.repeat_side_effects", "env.drop_unusable"),
    *("env.baseline", "env.consecutive_seeds", "callbacks.eval.test_"),
)
_ENV_DEFAULTS = asdict(Recipe(id=""))


@dataclass(frozen=True, kw_only=True)
class Record:
    """What listing and comparing need to know of one run."""

    path: Path
    name: str
    algo: str
    env: str
    seed: int
    status: str
    step: int
    total_steps: int
    best: float | None
    test: dict[str, Any] | None = None
    eval_baselines: dict[str, dict[str, float]] = field(default_factory=dict)
    settings: dict[str, Any]  # flat; equal for runs that are seeds of one set-up
    wall_seconds: float = 0.0
    started: str = ""
    has_changed_eval_env: bool = False
    has_own_name: bool = False  # and not the one that rlrun gives
    is_trial: bool = False  # of a search
    task_sums: Checksums = field(default_factory=dict)
    learning_sums: Checksums = field(default_factory=dict)

    def evaluations(self) -> Curve:
        return read_evaluations(self.path)

    @property
    def budgets(self) -> dict[str, float]:
        given = ((key.partition("env.constraints."), v) for key, v in self.settings.items())
        return {
            key: float(v) for (before, _, key), v in given if key and not before and v is not None
        }

    def costs(self, step: int | None) -> dict[str, float]:
        """The mean of each that has a budget, in the evaluation at a step, or else in the test."""
        if step is not None:
            return costs_at(self.path, step, self.budgets)
        return {key: each["mean"] for key, each in (self.test or {}).get("constraints", {}).items()}

    def baseline_scores(self, figure: str) -> dict[str, float]:
        """On the evaluation episodes, for those that have the figure."""
        return {name: each[figure] for name, each in self.eval_baselines.items() if figure in each}

    def regret(self) -> Curve:
        return self.logged("rollout/cumulative_regret")

    def seconds(self, steps: np.ndarray) -> np.ndarray:
        """Wall time at `steps`, with evaluation and without any break before a resume."""
        logged, rate = self.logged("time/fps")
        logged, rate = logged[rate > 0], rate[rate > 0]
        if len(logged):
            steps = np.interp(steps, [0, *logged], [0, *(logged / rate)]) * rate[-1]
        return steps / max(self.step, 1) * self.wall_seconds

    def logged(self, tag: str) -> Curve:
        """Empty where no log has it, or none can be read."""
        for rows in self._logs():
            with suppress(ValueError, LookupError, TypeError):
                pairs = [[row[STEP], row[tag]] for row in rows if row.get(tag) not in (None, "")]
                steps, values = np.array(pairs, float).T
                return steps, values
        return np.zeros(0), np.zeros(0)

    def tags(self) -> list[str]:
        """All that the run has logged."""
        return list(
            dict.fromkeys(tag for rows in self._logs() for row in rows for tag in row if tag)
        )

    def _logs(self) -> Iterator[list[dict[str, Any]]]:
        for name, read in (("progress.csv", csv.DictReader), ("progress.jsonl", _json_rows)):
            try:
                with newest(self.path / name).open(encoding="utf-8-sig", newline="") as file:
                    rows = list(map(dict, read(file)))
            except (OSError, ValueError, TypeError, csv.Error):
                continue
            yield rows


def read_run(path: Path) -> Record:
    """The record of a run directory."""
    run = RunDirectory(path)
    manifest = run.read_manifest()
    config = map_texts(
        run.read_config(), lambda text: _by_content(text, manifest.get("objects", {}))
    )
    config |= {"env": _ENV_DEFAULTS | config["env"], "algo": _with_defaults(config["algo"])}
    if "eval" in config["callbacks"]:
        config["callbacks"]["eval"] = Goal().keys | config["callbacks"]["eval"]
    config = map_texts(config, comparable)
    settings = {key: value for key, value in flatten(config).items() if _matters(key)}
    settings |= {
        key: manifest.get(key) for key in ("backend", "device", "threads", "callback_objects")
    }
    for key in (key for key in ("env.eval_cases", "env.test_cases") if settings[key]):
        settings[key] = (
            f"{len(settings[key])} cases {zlib.crc32(compact(settings[key]).encode()):08x}"
        )
    if changed_by := manifest.get("eval_env_changes"):
        settings["env.changed_by"] = changed_by
    if settings.get("schedule_steps") == config["total_steps"]:
        settings["schedule_steps"] = None
    # config.yaml shows only how a run ended, which is not how it all ran.
    resumes = manifest.get("resumes", [])
    edits = [f"an edit at {resume['step']}" for resume in resumes if resume.get("edited")]
    if changes := edits + [
        f"{key}={value} at {resume['step']}"
        for resume in resumes
        for key, value in resume["changes"].items()
        if resume["step"] and _matters(key) and key not in ("total_steps", "schedule_steps")
        if not is_process_only(value)  # the same object, passed again
    ]:
        settings["resumed_with"] = ", ".join(changes)
    best = manifest.get("best_mean_reward")
    return Record(
        path=path,
        name=str(config["name"]),
        algo=str(config["algo"]["name"]),
        env=str(config["env"]["id"]),
        seed=int(config["seed"]),
        status=str(manifest["status"]),
        step=int(manifest.get("step", 0)),
        total_steps=int(config["total_steps"]),
        best=None if best is None or not np.isfinite(best) else float(best),
        test=_checked_test(manifest.get("test")),
        eval_baselines={
            name: {figure: float(score) for figure, score in scores.items()}
            for name, scores in manifest.get("eval_baselines", {}).items()
        },
        settings=settings,
        started=str(manifest.get("started")),
        has_changed_eval_env=bool(manifest.get("eval_env_changes")),
        has_own_name=not is_default_name(config),
        is_trial=manifest.get("trial") is not None,
        task_sums=of_task(manifest),
        learning_sums=of_learning(manifest),
        wall_seconds=float(manifest.get("wall_seconds", 0)),
    )


def grouped(records: Iterable[Record], key: Callable[[Record], Any]) -> dict[Any, list[Record]]:
    """The records by their `key`, in the order of first appearance."""
    found: dict[Any, list[Record]] = {}
    for record in records:
        found.setdefault(key(record), []).append(record)
    return found


def compact(value: Any) -> str:
    """A value as JSON with no spaces."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def differing(records: Sequence[Record]) -> list[dict[str, Any]]:
    """For each, the settings that tell it from the others of its algorithm and env."""
    kin = grouped(records, lambda record: (record.algo, record.env))
    keys = {pair: _varying([record.settings for record in group]) for pair, group in kin.items()}
    return [
        {key: each.settings[key] for key in keys[each.algo, each.env] if key in each.settings}
        for each in records
    ]


def as_text(settings: dict[str, Any]) -> str:
    """As on the command line. Of a callback or network that others lack, its class says enough."""
    classes = [key.removesuffix("_target_") for key in settings if key.endswith("._target_")]
    whole = tuple(prefix for prefix in classes if prefix != "algo.")
    words = []
    for key, value in settings.items():
        if key in (f"{prefix}_target_" for prefix in whole):
            key, value = key.removesuffix("._target_"), str(value).replace(":", ".").split(".")[-1]
        elif key.startswith(whole) and value is None:
            continue
        text = f"{value:.6g}" if isinstance(value, float) else compact(value)
        words.append(f"{key}={value if isinstance(value, str) else text}")
    return " ".join(words)


def _checked_test(test: dict[str, Any] | None) -> dict[str, Any] | None:
    return test and test | {"mean_reward": float(test["mean_reward"])}


def _with_defaults(algo: dict[str, Any]) -> dict[str, Any]:
    """A built-in algorithm may have gained keys since the run. The user's is never imported."""
    if algo["_target_"] != built_in_target(algo["name"]):
        return algo
    own = fields(locate(algo["_target_"]))
    return {each.name: each.default for each in own if each.default is not MISSING} | algo


def _by_content(text: str, checksums: dict[str, str]) -> str:
    """Has a Python object go by its checksum, and not by a random name."""
    if is_process_only(text) and text in checksums:
        return re.sub(r"(?<= )[0-9a-f]{8}\b", lambda _: str(checksums[text]), text, count=1)
    return text


def _varying(settings: list[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for each in settings for key in each)
    return [key for key in keys if any(s.get(key) != settings[0].get(key) for s in settings)]


def _matters(key: str) -> bool:
    return not key.startswith(_BOOKKEEPING)


def _json_rows(lines: Iterable[str]) -> Iterable[dict[str, Any]]:
    return map(json.loads, lines)
