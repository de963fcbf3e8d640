"""The process that sends a run's rows to W&B. Offline, W&B keeps them under the run's `wandb/`."""

import json
import secrets
from pathlib import Path
from typing import Any

import wandb

from rlrun.loggers.remote import Row
from rlrun.loggers.sending import SUPERSEDED, Sender, serve
from rlrun.loggers.wandb import WANDB
from rlrun.system.files import refuse_links, replace_text

_EXIT_CODES = {"finished": 0, "stopped": 0, "failed": 1}
_KILLED = 255
_SECONDS_TO_CONNECT = 20.0
# Left alone, W&B sends the git remote and diff, code, packages, output and facts of the machine.
_NO_CAPTURE = {
    **{"console": "off", "host": "rlrun", "save_code": False, "x_save_requirements": False},
    **dict.fromkeys(["disable_git", "disable_code", "disable_job_creation"], True),
    **dict.fromkeys(["x_disable_meta", "x_disable_stats", "x_disable_machine_info"], True),
}


class WandbSender(Sender):
    """`wandb_run.json` holds the id of the W&B run, and the latest step that it was given."""

    service = WANDB

    def turn_folder(self) -> Path:
        refuse_links([folder := self.directory / "wandb"])
        folder.mkdir(exist_ok=True)
        return folder

    def connect(self) -> int:
        self._file = self.directory / "wandb_run.json"
        try:
            self._record = json.loads(self._file.read_bytes())
        except FileNotFoundError:
            self._record = {"id": secrets.token_hex(8), "step": -1}
            self._write_record()  # first, so that an outage cannot lead to a second run
        try:
            self._run = wandb.init(
                **self.settings,
                id=self._record["id"],
                resume="allow",
                name=self.directory.name,
                dir=self.directory,
                allow_val_change=True,  # a resume may change total_steps
                settings=wandb.Settings(init_timeout=_SECONDS_TO_CONNECT, **_NO_CAPTURE),
            )
        except Exception:
            wandb.teardown()  # or the next attempt finds the id in use
            raise
        return int(self._record["step"] if self._run.offline else self._run.step - 1)

    def abandon(self) -> None:
        self._run.tags += (SUPERSEDED,)
        self._run.finish(_KILLED)
        self._file.unlink()

    def send_rows(self, rows: list[Row]) -> None:
        for step, _, values in rows:
            is_video = any(isinstance(value, str) for value in values.values())
            # A video comes just before the metrics of its step, and joins their row.
            self._run.log(self._videos(values) if is_video else values, step, commit=not is_video)
            self._record["step"] = self._record["step"] if is_video else step
        self._write_record()

    def end(self, status: str) -> None:
        self._run.finish(_EXIT_CODES.get(status, _KILLED))

    def _videos(self, names: dict[str, str]) -> dict[str, Any]:
        """Only those in the run's directory: a stranger's queue must not upload other files."""
        paths = {tag: (self.directory / name).resolve() for tag, name in names.items()}
        return {
            tag: wandb.Video(str(path), format=path.suffix[1:].lower())
            for tag, path in paths.items()
            if path.is_file() and path.is_relative_to(self.directory)
        }

    def _write_record(self) -> None:
        replace_text(self._file, json.dumps(self._record) + "\n")


if __name__ == "__main__":
    serve(WandbSender)
