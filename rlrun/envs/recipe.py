"""The `env` section of the config."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from rlrun.core.arguments import Count, CountOrZero, Fraction, Positive, Range, convert
from rlrun.core.state import flatten, merged
from rlrun.core.values import REPLACE, is_tagged
from rlrun.envs.cases import Case, named_cases, seeded_cases
from rlrun.envs.info import check_info_keys
from rlrun.errors import ConfigError, located, warn_once

SELF, RANDOM = "self", "random"  # two values of `opponent`
EVERY_AGENT = "<every agent>"  # the one with which rlrun makes a parallel env for training


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How an env is made, for training and evaluation alike."""

    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    eval_kwargs: dict[str, Any] = field(default_factory=dict)
    test_kwargs: dict[str, Any] = field(default_factory=dict)  # for the closing test
    # Named instances, or a file of them. Once checked, each is a list of `Case`'s fields.
    eval_cases: list[Any] | str | None = None
    test_cases: list[Any] | str | None = None
    baseline: str | None = None  # the rule to beat, as file.py:name
    wrappers: list[Any] = field(default_factory=list)
    max_episode_steps: Count | None = None
    frame_stack: Annotated[int, Range(1, 256)] | None = None
    # What fills an episode's first stacks: its first frame, zeros, or a vector with these values.
    frame_padding: Literal["first", "zeros"] | list[float] = "first"
    raw_scores: bool = False  # whether a score sums the rewards from beneath `wrappers`
    mask: str | bool | None = "auto"
    atari: bool = True
    native: bool = True
    vector: bool = False
    action_limit: Positive | None = None  # bounds a tensor env's actions, as SAC and TD3 need
    workers: Literal["auto"] | Annotated[int, Range(0, 1024)] = "auto"
    worker_timeout: Positive = 60.0
    restarts: CountOrZero = 3  # how many dead or hung simulators in a row are replaced
    cluster: Literal["ray"] | None = None
    index_kwarg: str | None = None
    image: bool | None = None  # null: decided by the observation space
    cnn_layers: list[list[Count]] | None = None  # each [filters, kernel, stride]
    eval_id: str | None = None  # another env to evaluate on, whose arguments are `eval_kwargs`
    drop: list[str] = field(default_factory=list)  # entries of the observation to leave out
    critic_only: list[str] | None = None  # null: `critic`, in a simulator that has that entry
    drop_unusable: bool = False  # also leave out all texts, Sequences and Graphs
    entities: list[str] = field(default_factory=list)  # padded Boxes to read as sets
    max_entities: Annotated[int, Range(1, 65_536)] | None = None  # of a Sequence or a Graph
    picks: str | Literal[False] | None = None  # the set that the action picks from; null: found out
    repeat_side_effects: bool = False  # whether a resume may repeat steps that act on the world
    info_keys: dict[str, Any] | list[str] | str | None = field(default_factory=dict)
    constraints: dict[str, Any] = field(default_factory=dict)  # a budget for each key of `info`
    # For PettingZoo envs.
    opponent: str = SELF  # or random, a run's directory, or a function
    eval_opponent: str | None = None  # null: `opponent`, or random in self-play
    pool_size: Annotated[int, Range(0, 1000)] = 10
    pool_every: Count | None = None  # null: so that the pool spans the run
    pool_share: Fraction = 0.5  # of the opponents; the rest are the present policy
    agent_id: bool = False
    roles: dict[str, Any] = field(default_factory=dict)  # the agents that share each policy
    fixed: dict[str, str] = field(default_factory=dict)  # who plays the roles that do not learn
    sides: list[Any] = field(default_factory=list)  # the agents of each; empty: as the rewards show
    # Rules that are rarely worth turning off.
    atari_fire: bool = True  # FIRE is pressed after a reset and after a lost life
    cnn_sees_edges: bool = True  # the small CNN covers the last cells of an odd side
    convert_lists: bool = True  # into tuples or arrays, where an argument is declared as one
    announce_limit: bool = True  # wrappers are told `max_episode_steps`
    compare_eval_spaces: bool = True  # the evaluation env must have those of training
    split_roles: bool = True  # agents with unlike names or opposed rewards are told apart unasked
    consecutive_seeds: bool = True  # for the episodes of the run's evaluations

    @property
    def asks_for_workers(self) -> bool:
        return self.workers not in (0, "auto") or bool(self.cluster)

    @property
    def reductions(self) -> dict[str, str]:
        """How the values of each of `info_keys` become one for an episode."""
        given = check_info_keys(self.info_keys)
        for key in (key for key in self.budgets if given.get(key, "sum") != "sum"):
            raise ConfigError(f"A budget is for a sum, so drop {key} from env.info_keys.")
        return given | dict.fromkeys(self.budgets, "sum")

    @property
    def budgets(self) -> dict[str, float]:
        """What the mean over episodes of each summed key of `info` must not exceed."""
        given = flatten(self.constraints).items()
        return {k: convert(v, float, f"env.constraints.{k}") for k, v in given if v is not None}

    @property
    def others(self) -> list[str]:
        """All who may play the agents that the policy does not."""
        return [*dict.fromkeys([self.opponent, self.eval_opponent or SELF, *self.fixed.values()])]

    @property
    def arguments(self) -> list[Any]:
        """All that the env's constructor, its wrappers and its `reset` are ever given."""
        kwargs = [self.kwargs, self.eval_kwargs, self.test_kwargs]
        return [*kwargs, self.wrappers, self.eval_cases, self.test_cases]

    def for_copy(self, index: int) -> "Recipe":
        """With the copy's own number among its kwargs, if the env asks for that."""
        if not self.index_kwarg:
            return self
        return replace(self, kwargs=self.kwargs | {self.index_kwarg: index}, index_kwarg=None)

    def for_evaluation(self, n_envs: int) -> "Recipe":
        """The evaluation env is the copy after the last one that trains."""
        recipe = replace(self.as_evaluated(), eval_kwargs=self.eval_kwargs)
        return recipe.for_copy(n_envs)

    def for_test(self) -> "Recipe":
        """With the closing test's kwargs and cases in place of the evaluation's."""
        kwargs = self.test_kwargs or self.eval_kwargs
        if self.eval_id not in (None, self.id):  # whose own arguments are `eval_kwargs`
            kwargs = merged(self.eval_kwargs, self.test_kwargs)
        return replace(self, eval_kwargs=kwargs, eval_cases=self.test_cases)

    def for_case(self, case: Case) -> "Recipe":
        return replace(self, kwargs=merged(self.kwargs, case.kwargs))

    def evaluation_cases(self, seed: int, episodes: int) -> list[Case]:
        """What each of a run's evaluations plays."""
        if isinstance(self.eval_cases, list):
            return named_cases(self.eval_cases, seed)
        return seeded_cases(seed, episodes, self.consecutive_seeds)

    def as_evaluated(self) -> "Recipe":
        """With the evaluation's id and kwargs in place of the training's."""
        if self.eval_id not in (None, self.id):
            kwargs = self.eval_kwargs
        else:
            kwargs = merged(self.kwargs, self.eval_kwargs)
        own_id = self.eval_id or self.id
        recipe = replace(self, id=own_id, kwargs=kwargs, eval_id=None, eval_kwargs={})
        return replace(recipe, opponent=self.eval_opponent or self.opponent, eval_opponent=None)


def warn_of_mixing(kwargs: dict[str, Any], above: dict[str, Any], key: str) -> None:
    """A dict of settings is meant to be merged, but one of data, such as tickers, is not."""
    for name, new in above.items():
        old = kwargs.get(name)
        if not (isinstance(old, dict) and isinstance(new, dict)) or new.get(REPLACE):
            continue
        added = [str(entry) for entry in new if entry not in old]
        kept = [str(entry) for entry in old if entry not in (*new, REPLACE)]
        are_tables = all(isinstance(v, list | dict) or is_tagged(v) for v in (old | new).values())
        if added and kept and (are_tables or not all(map(_is_an_argument, added))):
            warn_once(
                f"{key}.{name} adds {', '.join(added):.60} to the run's own entries, so the env "
                f"gets {', '.join(kept):.60} too. To leave those out, put `{REPLACE}: true` in it."
            )
        warn_of_mixing(old, new, f"{key}.{name}")


def _is_an_argument(name: str) -> bool:
    return name.isidentifier() and name.islower()


class CannotCoexist(ConfigError):
    """Copies of an env cannot share a process."""


def second_copy_failed(recipe: Recipe, error: Exception) -> CannotCoexist:
    """The error for a copy that could not be made, although one had been."""
    return CannotCoexist(
        f"A second copy of {recipe.id} failed to start: {located(error)}. If only one can "
        "exist at a time, set callbacks.eval=null and n_envs=1, and have close() release it. "
        "If each needs a port or a slot of its own, set env.index_kwarg."
    )
