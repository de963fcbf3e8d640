"""The run or checkpoint that `init_from` names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrun.core.state import State, flatten
from rlrun.errors import ConfigError
from rlrun.runs.checkpoint import read_checkpoint
from rlrun.runs.directory import RunDirectory
from rlrun.spaces.spaces import Spaces


@dataclass(frozen=True)
class ParentRun:
    """A stored policy, and its run's config, which is empty for a checkpoint on its own."""

    path: Path
    policy: State
    config: dict[str, Any]

    @classmethod
    def read(cls, init_from: str) -> "ParentRun":
        """A run gives its best checkpoint, or else its last."""
        path = Path(init_from).expanduser()
        if path.suffix == ".zip":
            raise ConfigError(
                f"init_from takes a run. To make one of an SB3 model: rlrun import {path} env=ID"
            )
        if not path.is_file():
            try:
                run = RunDirectory.existing(path)
            except ConfigError as error:
                raise ConfigError(f"init_from: {error}") from None
            path = run.checkpoint(run.usual_checkpoint())
        policy, run = read_checkpoint(path, "policy")["policy"], RunDirectory(path.parent.parent)
        is_in_a_run = path.parent.name == "checkpoints" and (run.path / "config.yaml").is_file()
        return cls(path, policy, run.read_config() if is_in_a_run else {})

    def has(self, part: str) -> bool:
        """Whether the policy's network has a part of that name."""
        return any(name.split(".")[0] == part for name in flatten(self.policy["weights"]))

    @property
    def squashes_mean(self) -> bool | None:
        """Whether its real actions pass through tanh. None if that is unknown or has no meaning."""
        algo = self.config.get("algo", {})
        if self.has("log_std"):
            return algo.get("squash_mean", False) if algo else None
        is_all_real = Spaces.from_dict(self.policy["spaces"]).actions.continuous
        return True if self.has("actor") and is_all_real else None
