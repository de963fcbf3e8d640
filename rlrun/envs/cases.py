"""Cases: what tells one evaluation episode from another."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from rlrun.core.arguments import Range
from rlrun.core.seeding import derive_seed

MOST_EPISODES = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Case:
    """One episode's set-up. `options` go to the env's `reset`, and `kwargs` to its constructor."""

    name: str | None = None
    seed: Annotated[int, Range(0, 2**31 - 1)] = 0
    options: dict[str, Any] | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)


def seeded_cases(seed: int, count: int, consecutive: bool = True) -> list[Case]:
    """With consecutive seeds, n episodes of an env that picks its level by `seed % n` play each
    level once."""
    if not consecutive:
        return [Case(seed=derive_seed(seed, "evaluation", index)) for index in range(count)]
    first = derive_seed(seed, "evaluation") % (2**31 - max(count, MOST_EPISODES))
    return [Case(seed=first + index) for index in range(count)]


def named_cases(listed: Iterable[Mapping[str, Any]], seed: int) -> list[Case]:
    """Those of a checked config. One that has no seed gets it from `seed` and its place."""
    listed = list(listed)
    return [
        replace(case, **{"name": f"case {number}", **given})
        for number, (case, given) in enumerate(
            zip(seeded_cases(seed, len(listed)), listed, strict=True), start=1
        )
    ]


def fresh_seed(run_seed: int) -> int:
    """For episodes that have had no say in a run."""
    return derive_seed(run_seed, "fresh episodes")
