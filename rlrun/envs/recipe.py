"""The `env` section of the config."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from rlrun.arguments import Count, Positive, Range


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How an env is made, for training and evaluation alike."""

    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    eval_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[Any] = field(default_factory=list)
    max_episode_steps: Count | None = None
    frame_stack: Annotated[int, Range(1, 256)] | None = None
    mask: str | bool | None = "auto"
    atari: bool = True
    native: bool = True
    workers: Annotated[int, Range(0, 1024)] = 0
    worker_timeout: Positive = 60.0

    def targets(self) -> list[str]:
        return [self.id, *(wrapper["_target_"] for wrapper in self.wrappers)]

    def for_evaluation(self) -> "Recipe":
        return replace(self, kwargs=self.kwargs | self.eval_kwargs)
