"""The typed config. Its defaults are in conf/config.yaml."""

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Annotated, Any, Literal, TypeVar

from rlrun.core.arguments import Count, FileName, Range, check_arguments
from rlrun.envs.recipe import Recipe
from rlrun.usercode.targets import Spec

Settings = TypeVar("Settings")


@dataclass(frozen=True, kw_only=True)
class Normalize:
    """Which of the env's outputs are scaled by running statistics."""

    obs: bool
    reward: bool


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The checked settings of one run. Its fields are the top-level config keys."""

    seed: Annotated[int, Range(0, 2**63 - 1)]
    total_steps: Count
    schedule_steps: Count | None = None
    n_envs: Annotated[int, Range(1, 2**20)]
    log_every: Count
    backend: Literal["auto", "torch", "fast"]
    device: str
    threads: Literal["auto"] | Annotated[int, Range(1, 1024)]
    root: str
    name: str
    init_from: FileName | None = None
    data: str | None = None
    normalize: Normalize
    algo: Spec
    env: Recipe
    callbacks: dict[str, Spec] = field(default_factory=dict)
    logger: dict[str, Spec] = field(default_factory=dict)
    python_path: list[str] = field(default_factory=list)

    @property
    def horizon(self) -> int:
        return self.schedule_steps or self.total_steps

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "RunConfig":
        """Of a config that has been validated before. Imports none of the code that it names."""
        return cls(**check_arguments(cls, saved, ""))

    def extended_from(self, saved: dict[str, Any]) -> "RunConfig":
        """More steps do not stretch the schedules that `saved` set out with."""
        if self.total_steps == saved["total_steps"] or self.schedule_steps:
            return self
        return replace(self, schedule_steps=saved["total_steps"])

    def callback_settings(self, name: str, kind: type[Settings]) -> Settings:
        """A built-in callback with this run's keys, even if the run had a subclass of it."""
        known = {each.name for each in fields(kind)}  # type: ignore[arg-type]
        return kind(**{k: v for k, v in self.callbacks.get(name, {}).items() if k in known})

    def to_dict(self) -> dict[str, Any]:
        values = asdict(self)
        return {each.name: values[each.name] for each in fields(RunConfig)}
