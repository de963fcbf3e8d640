"""The files of a run directory."""

import json
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import yaml

from rlrun.core.secrets import masked
from rlrun.core.state import State
from rlrun.core.values import map_texts
from rlrun.errors import ConfigError, nearest
from rlrun.runs.checkpoint import write_checkpoint
from rlrun.runs.documents import config_text, read_json, read_versioned, read_yaml
from rlrun.runs.migration import FORMAT
from rlrun.runs.migration.configs import upgraded, with_moved_names
from rlrun.runs.secrets import read_secrets, write_secrets
from rlrun.system.files import replace_text, replacing, sync
from rlrun.system.held import newest, patiently, put_back
from rlrun.system.lock import is_locked

# The fields of run.json that are read back, and what they must be.
_FIELDS: dict[str, Any] = {
    "status": str,
    "step": int,
    "total_steps": int,
    "exact": bool,
    "resumes": list,
    "objects": dict,
    "eval_env_changes": list,
    "wall_seconds": int | float,
    "test": dict,
    "findings": list,
    "eval_baselines": dict,
}
_QUOTING = (
    "command",
    "error",
    "stop_reason",
    "resumes",
    "untested",
)  # what the user typed or raised
_OF_A_RESUME = {"step": int, "changes": dict}


@dataclass(frozen=True)
class RunDirectory:
    """The files of one run."""

    path: Path

    @classmethod
    def existing(cls, path: str | os.PathLike[str]) -> "RunDirectory":
        run = cls(run_path(path))
        if (run.path / "sweep.json").is_file():
            raise ConfigError(f"{run.path} is a sweep. Give one of its runs: rlrun ls {run.path}")
        if (run.path / "run.json").is_file() or (run.path / ".lock").is_file():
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

    def usual_checkpoint(self) -> str:
        found = (name for name in ("best", "last", "rescued") if self.checkpoint(name).is_file())
        return next(found, "last")

    def write_last(self, state: State, previous_step: int | None, keep: int) -> None:
        """With `keep` above 1, the checkpoints before it stay as `step_<N>`."""
        for file in self.path.iterdir():
            with suppress(OSError):  # a log that cannot be read must not cost the checkpoint
                if file.is_file():
                    sync(put_back(file))  # after a power cut, no log may be behind the checkpoint
        last = self.checkpoint("last")
        if keep > 1 and previous_step not in (None, state["step"]):
            (older := self.checkpoint(f"step_{previous_step}")).unlink(missing_ok=True)
            try:
                older.hardlink_to(last)
            except OSError:
                with replacing(older) as draft:
                    shutil.copyfile(last, draft)
        write_checkpoint(last, state)
        for step in self._older_steps()[keep - 1 :]:
            with suppress(PermissionError):  # it is held, and goes the next time
                self.checkpoint(f"step_{step}").unlink()

    def clear_after(self, step: int) -> None:
        """Removes checkpoints from `step` on, and the drafts that a kill left behind."""
        for draft in [*self.path.glob(".*.tmp"), *self.path.glob("checkpoints/.*tmp*")]:
            draft.unlink()
        for later in self._older_steps():
            if later >= step:
                patiently(self.checkpoint(f"step_{later}").unlink)

    def write_config(self, config: dict[str, Any]) -> None:
        write_secrets(self.path, config)
        replace_text(self.path / "config.yaml", config_text(config))

    def read_config(self) -> dict[str, Any]:
        read_secrets(self.path)
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        return upgraded(read_yaml(self.path / "config.yaml", loader))

    def write_manifest(self, fields: dict[str, Any]) -> None:
        fields = fields | {key: map_texts(fields[key], masked) for key in _QUOTING if key in fields}
        text = json.dumps(fields | {"format": FORMAT}, indent=2, allow_nan=False)
        replace_text(self.path / "run.json", text + "\n")

    def read_manifest(self) -> dict[str, Any]:
        """A run whose process has died is `interrupted`, whatever the file last said."""
        if not (self.path / "run.json").exists():  # killed as it was being set up
            return {"format": FORMAT, "status": "interrupted"}
        alive = is_locked(self.path)
        manifest = with_moved_names(read_versioned(self.path / "run.json"))
        manifest = {k: v for k, v in manifest.items() if v is not None or k not in _FIELDS}
        if field := next((key for key in manifest if not _fits(key, manifest[key])), None):
            raise ConfigError(f"Cannot read {self.path / 'run.json'}: its {field} is damaged.")
        if manifest.get("status") == "running" and not alive:
            manifest["status"] = "interrupted"
        return manifest

    def write_test(self, details: dict[str, Any] | None) -> None:
        """The closing test's episodes and actions. None removes those of an earlier one."""
        if details is None:
            (self.path / "test.json").unlink(missing_ok=True)
        else:
            replace_text(self.path / "test.json", json.dumps(map_texts(details, masked)) + "\n")

    def read_test(self) -> dict[str, Any]:
        path = self.path / "test.json"
        return read_json(path) if path.is_file() else {}

    def last_evaluated_step(self) -> int:
        return int(read_evaluations(self.path)[0].max(initial=0))

    def final_score(self) -> float | None:
        scores = read_evaluations(self.path)[1]
        return float(scores[-1]) if len(scores) and np.isfinite(scores[-1]) else None

    def _older_steps(self) -> list[int]:
        """Newest first."""
        names = (file.name for file in self.path.glob("checkpoints/step_*"))
        matches = (re.fullmatch(r"step_([0-9]+)\.safetensors", name) for name in names)
        return sorted((int(match[1]) for match in matches if match), reverse=True)


def _fits(field: str, value: Any) -> bool:
    if not isinstance(value, _FIELDS.get(field, object)):
        return False
    return field != "resumes" or all(
        isinstance(resume, dict) and isinstance(resume.get(key), kind)
        for resume in value
        for key, kind in _OF_A_RESUME.items()
    )


def read_evaluations(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The step and the mean reward of each, or nothing if the run was never evaluated."""
    if not (path := newest(folder / "evaluations.npz")).exists():
        return np.zeros(0, np.int64), np.zeros(0)
    try:
        with np.load(path, allow_pickle=False) as file:
            steps, results = file["timesteps"].astype(np.int64), file["results"].astype(float)
            if "scored" in file:  # the episodes of one role, among opposed ones
                results = np.where(file["scored"], results, np.nan)
        results = results.reshape(len(steps), -1)
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise ConfigError(f"Cannot read {path}: it is damaged ({error!r:.80}).") from None
    counted = ~np.isnan(results)  # an episode of a log may have no row that counts
    with np.errstate(invalid="ignore"):
        return steps, np.where(counted, results, 0).sum(axis=1) / counted.sum(axis=1)


def episodes_at(folder: Path, step: int) -> tuple[np.ndarray, np.ndarray]:
    """The rewards and lengths of the evaluation at `step`, or nothing if they cannot be read."""
    try:
        with np.load(newest(folder / "evaluations.npz"), allow_pickle=False) as file:
            row = file["timesteps"].tolist().index(step)
            return file["results"][row], file["ep_lengths"][row]
    except (OSError, ValueError, LookupError, EOFError, BadZipFile):
        return np.zeros(0), np.zeros(0)


def costs_at(folder: Path, step: int, keys: Iterable[str]) -> dict[str, float]:
    """The mean of each of these keys of `info`, if there was an evaluation at `step`."""
    if not keys or step not in (steps := read_evaluations(folder)[0].tolist()):
        return {}
    with np.load(newest(folder / "evaluations.npz"), allow_pickle=False) as file:
        return {key: float(file[f"info/{key}"][steps.index(step)].mean()) for key in keys}


def run_path(given: object) -> Path:
    """The path that a program gives for a run."""
    if not isinstance(given, str | os.PathLike):
        raise ConfigError(
            f"Give a run's directory, such as trainer.run_dir, and not a {type(given).__name__}."
        )
    return Path(given).expanduser()
