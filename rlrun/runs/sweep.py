"""The files of a sweep directory, through which its processes also talk to each other."""

import functools
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rlrun.core.secrets import concealed, masked, unmasked
from rlrun.core.state import join, split
from rlrun.core.values import map_texts
from rlrun.errors import ConfigError
from rlrun.runs.directory import RunDirectory
from rlrun.runs.documents import read_json, read_versioned
from rlrun.runs.migration import FORMAT
from rlrun.runs.migration.sweeps import upgraded_job, upgraded_sweep
from rlrun.runs.naming import claim_numbered
from rlrun.runs.secrets import read_secrets, write_secrets
from rlrun.system.files import replace_text
from rlrun.system.lock import is_locked

SUCCEEDED = ("finished", "stopped")

_WITH_SECRETS = ("hydra", "search")  # of sweep.json
# Of a job.json, the fields that quote what the user typed or raised.
_QUOTING = ("label", "settings", "command", "error", "warnings", "changes")


@dataclass
class Job:
    """One run of a sweep, as it is planned and as far as it has come."""

    number: int
    label: str  # the swept settings
    command: str  # that would run it alone
    config: dict[str, Any] | None  # None for a trial whose settings were refused
    settings: dict[str, str] = field(default_factory=dict, kw_only=True)  # the label's, by key
    trial: int | None = None
    status: str = "pending"  # or one of a run's, or `paused` at a rung
    run: str | None = None  # its folder in the root
    # Its latest mean evaluation reward, once it has ended or paused. Under budgets it is that of
    # its best checkpoint, and `excess` is the share by which that is over them.
    score: float | None = None
    excess: float = 0.0
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)  # overrides that its run has yet to take
    attempts: int = 0
    host: str | None = None
    backend: str | None = None  # that it is expected to run on, whose imports a worker does ahead
    rung: int | None = None  # of a pruned search, at which it next pauses
    pause_at: int | None = None  # the step of that rung
    tests: str | None = None  # what it runs on a test seed: `trial N`, or `start`


@dataclass(frozen=True)
class SweepDirectory:
    """The files of one sweep: its manifest and its jobs."""

    path: Path

    @classmethod
    def claim(cls, root: Path) -> "SweepDirectory":
        return cls(claim_numbered(root / ".sweeps", "sweep"))

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "SweepDirectory | None":
        folder = Path(path).expanduser()
        return cls(folder) if (folder / "sweep.json").is_file() else None

    @property
    def root(self) -> Path:
        is_plain = self.path.parent.name == ".sweeps" and not self.path.is_symlink()
        return (self.path if is_plain else self.path.resolve()).parent.parent

    @property
    def launcher(self) -> Path:
        """The folder of the launcher's lock, output and error."""
        return self.path / "launcher"

    def folder(self, number: int) -> Path:
        """Of a job's record, lock and output."""
        return self.path / "jobs" / str(number)

    def files(self) -> list[Path]:
        """All that a resume may write, and so not what submitit kept of its earlier jobs."""
        others = (path for path in self.path.rglob("*") if self.launcher not in path.parents)
        return [*others, *self.launcher.glob("[!.]*")]

    def read(self) -> dict[str, Any]:
        """With its secrets, which the launcher and a search's overrides need."""
        read_secrets(self.path)
        manifest = upgraded_sweep(read_versioned(self.path / "sweep.json"))
        return manifest | {key: map_texts(manifest.get(key), unmasked) for key in _WITH_SECRETS}

    def write(self, manifest: dict[str, Any]) -> None:
        concealed({"hydra": manifest.get("hydra")})  # to learn of a password in a storage's URL
        mask = functools.partial(masked, only_typed=True)
        quoting = manifest.keys() & {*_WITH_SECRETS, "command", "jobs"}
        manifest = manifest | {key: map_texts(manifest[key], mask) for key in quoting}
        write_secrets(self.path, manifest)
        text = json.dumps(manifest | {"format": FORMAT}, indent=2)
        replace_text(self.path / "sweep.json", text + "\n")

    def numbers(self) -> list[int]:
        names = (file.parent.name for file in self.path.glob("jobs/*/job.json"))
        return sorted(int(name) for name in names if name.isdecimal())

    def jobs(self) -> list[Job]:
        return [self.job(number) for number in self.numbers()]

    def job(self, number: int) -> Job:
        path = self.folder(number) / "job.json"
        read_secrets(self.path)
        try:
            job = Job(**upgraded_job(join(read_json(path), dict[str, Any]().__getitem__)))
            job.changes = list(map(unmasked, job.changes))
            return job
        except (TypeError, KeyError, AttributeError):
            raise ConfigError(f"Cannot read {path}: it is damaged.") from None

    def write_job(self, job: Job) -> None:
        self.folder(job.number).mkdir(parents=True, exist_ok=True)
        fields = asdict(job)
        fields |= {key: map_texts(fields[key], masked) for key in _QUOTING}
        write_secrets(self.path, fields)
        text = json.dumps(split(fields)[0], indent=2)  # JSON alone makes every key text
        replace_text(self.folder(job.number) / "job.json", text + "\n")

    def origin(self, job: Job) -> dict[str, Any]:
        """For the run.json of its run."""
        return {"sweep": self.path.resolve().name, "job": job.number}

    def run_of(self, job: Job) -> RunDirectory | None:
        """None if it has none yet, or that is gone. Another run may have taken its name since."""
        if not (job.run and (self.root / job.run / "run.json").is_file()):
            return None
        run = RunDirectory(self.root / job.run)
        with suppress(ConfigError):  # a damaged one is for its reader to report
            return run if self.origin(job).items() <= run.read_manifest().items() else None
        return run

    def is_alive(self, job: Job) -> bool:
        return job.status == "running" and is_locked(self.folder(job.number))

    @property
    def stopping(self) -> bool:
        """Running jobs save and end, and no other starts."""
        return (self.path / "stop").exists()

    def set_stopping(self, wanted: bool) -> None:
        flag = self.path / "stop"
        flag.touch() if wanted else flag.unlink(missing_ok=True)
