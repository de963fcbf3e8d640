"""The `env` section of the config."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from rlrun.core.arguments import Count, Positive, Range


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
    vector: bool = False
    workers: Annotated[int, Range(0, 1024)] = 0
    worker_timeout: Positive = 60.0
    index_kwarg: str | None = None
    image: bool | None = None  # null: decided by the observation space
    # The rules by which these keys are read. A run that rlrun 0.1 stored has 1, and so keeps its
    # meaning; docs/environments.md lists the differences.
    revision: Literal[1, 2] = 2

    def targets(self) -> list[str]:
        return [self.id, *(wrapper["_target_"] for wrapper in self.wrappers)]

    def for_copy(self, index: int) -> "Recipe":
        """With the copy's own number among its kwargs, if the env asks for that."""
        if not self.index_kwarg:
            return self
        return replace(self, kwargs=self.kwargs | {self.index_kwarg: index}, index_kwarg=None)

    def for_evaluation(self, n_envs: int) -> "Recipe":
        """The evaluation env is the copy after the last one that trains."""
        if self.revision == 1:
            kwargs = self.kwargs | self.eval_kwargs
        else:
            kwargs = _merged(self.kwargs, self.eval_kwargs)
        return replace(self, kwargs=kwargs).for_copy(n_envs)


def _merged(beneath: Any, above: Any) -> Any:
    if isinstance(beneath, dict) and isinstance(above, dict):
        return beneath | {key: _merged(beneath.get(key), value) for key, value in above.items()}
    return above
