"""What a policy is measured against: random play, a constant action, a rule, or another policy."""

import functools
import inspect
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from rlrun.core.seeding import derive_seed, stream
from rlrun.envs.cases import Case, seeded_cases
from rlrun.envs.episodes import Episode
from rlrun.envs.games.agents import Shown
from rlrun.envs.games.opponents import FunctionOpponent, Opponents
from rlrun.envs.interface import Adapter
from rlrun.envs.local.checked import CheckedEnv
from rlrun.errors import ConfigError, RunError
from rlrun.evaluation.env import EvaluationEnv
from rlrun.evaluation.episodes import EvalSettings, Poll, RowChooser, play
from rlrun.evaluation.results import Evaluation, Goal
from rlrun.evaluation.together import BatchChooser, Playing
from rlrun.policy import Policy
from rlrun.spaces.actions import Actions
from rlrun.spaces.rows import observation_row
from rlrun.spaces.spaces import Spaces
from rlrun.usercode.sandbox import Sandbox

CONSTANT = "constant"

Chooser = Callable[[Any, np.ndarray | None], Any]
"""From an observation and a mask to an action, all as the env has them."""

_MOST_CONSTANTS, _MOST_LEVELS, _LEVELS_OF_A_REAL = 256, 256, 21
_STEPS_A_ROUND, _MOST_EPISODES_A_ROUND = 20_000, 200


class Baseline(ABC):
    """A contestant that acts on the env's own observations."""

    plays_in_lockstep = False

    def start_in_lockstep(
        self, seeds: Sequence[int], settings: EvalSettings, spaces: Spaces
    ) -> RowChooser:
        raise NotImplementedError

    @abstractmethod
    def start(self, env: CheckedEnv, seed: int) -> Chooser:
        """What plays one agent for one episode."""

    def play(
        self, env: EvaluationEnv, case: Case, settings: EvalSettings, poll: Poll
    ) -> Episode | None:
        env.begin(case, _Teammates(self, env, case.seed))
        checked = env.checked
        choose = self.start(checked, case.seed)
        for _ in range(settings.max_steps):
            poll()
            if env.take(choose(checked.given, checked.mask)):
                return checked.episode
        return None

    def start_together(
        self, env: EvaluationEnv, cases: Sequence[Case], settings: EvalSettings, copies: Playing
    ) -> BatchChooser:
        choosers = [self.start(env.checked, case.seed) for case in cases]
        idle, vector_env = RandomPlay().start(env.checked, 0), copies.vector_env
        seen, space = vector_env.single_observation_space, vector_env.single_action_space

        def choose(_: int) -> tuple[Any, None]:
            actions, masks = [], copies.view.mask
            for row, is_playing in enumerate(copies.playing):
                observation = observation_row(seen, vector_env.observations, row)
                chooser = choosers[row] if is_playing else idle
                actions.append(chooser(observation, None if masks is None else masks[row]))
            batch: Any = create_empty_array(space, copies.count)
            return concatenate(space, actions, batch), None

        return choose


class _Teammates(Opponents):
    def __init__(self, baseline: Baseline, env: EvaluationEnv, seed: int) -> None:
        self._baseline, self._env = baseline, env
        self._seeds = (derive_seed(seed, "teammate", number) for number in itertools.count())

    def start(self, number: int) -> FunctionOpponent:
        return FunctionOpponent(self._baseline.start(self._env.checked, next(self._seeds)))


@dataclass(frozen=True)
class RandomPlay(Baseline):
    """Takes any legal action with the same chance. If it `repeats`, every episode has the same
    draws."""

    plays_in_lockstep = True

    repeats: bool = False

    def start_in_lockstep(
        self, seeds: Sequence[int], settings: EvalSettings, spaces: Spaces
    ) -> RowChooser:
        rngs, actions = list(map(self._stream, seeds)), spaces.actions
        return lambda view, _: actions.random(
            np.array([rng.random(actions.size) for rng in rngs]), view.mask
        )

    def _stream(self, seed: int) -> np.random.Generator:
        return stream(0 if self.repeats else seed, "random play")

    def start(self, env: CheckedEnv, seed: int) -> Chooser:
        actions, rng = env.spaces.actions, self._stream(seed)

        def choose(_: Any, mask: np.ndarray | None) -> Any:
            uniform = rng.random((1, actions.size))
            return actions.decode(actions.random(uniform, None if mask is None else mask[None])[0])

        return choose


@dataclass(frozen=True, eq=False)
class Constant(Baseline):
    """Takes one `action`, as an algorithm has it. Where that is illegal, it takes the nearest."""

    action: np.ndarray

    def start(self, env: CheckedEnv, seed: int) -> Chooser:
        actions = env.spaces.actions

        def choose(_: Any, mask: np.ndarray | None) -> Any:
            action = self.action.copy()
            for index, head in enumerate(actions.heads if mask is not None else ()):
                legal = np.flatnonzero(mask[head])  # type: ignore[index]
                action[index] = legal[np.abs(legal - action[index]).argmin()]
            return actions.decode(action)

        return choose


@dataclass(frozen=True, eq=False)
class OtherPolicy(Baseline):
    """It keeps its own frame stack, statistics and memory."""

    policy: Policy
    deterministic: bool

    def start(self, env: CheckedEnv, seed: int) -> Chooser:
        player, sandbox = self.policy.start(), Sandbox(derive_seed(seed, "acting"))

        def choose(obs: Any, mask: np.ndarray | None) -> Any:
            with sandbox:
                return player.act(
                    obs, mask if self.policy.spaces.mask else None, self.deterministic
                )

        return choose


class Rule(Baseline):
    """The user's function of `(obs, mask)`, or a class whose instances are called so or have such
    a method `act`. The function and the constructor also get `env`, if they name it."""

    def __init__(self, source: Callable[..., Any]) -> None:
        self._source = source
        self.name = getattr(source, "__name__", type(source).__name__)
        function, placeholders = source, [None, None]
        if inspect.isclass(source):
            self._check(source, [], "must be made without arguments, or with `env` alone")
            self._method = "__call__" if "__call__" in dir(source) else "act"
            function = getattr(source, self._method, lambda: None)
            is_bound = not inspect.isfunction(inspect.getattr_static(source, self._method, None))
            placeholders += [] if is_bound else [None]
        takes = "must take (obs, mask), or (obs, mask, env). A class needs `__call__` or `act`"
        self._takes_env = self._check(function, placeholders, takes)

    def start(self, env: CheckedEnv, seed: int) -> Chooser:
        sandbox = Sandbox(derive_seed(seed, "acting"))
        core: Any = env.env.unwrapped
        if isinstance(core, Adapter):  # for a game or a vector env
            core = core.inner_layers()[-1]
        table = env.spaces.table
        given = {"env": core} if self._takes_env else {}
        if given and isinstance(getattr(core, "action_space", None), gym.Space):
            core.action_space.seed(seed)

        @functools.cache  # at the first move, when the env has its instance
        def function() -> Callable[..., Any]:
            if not inspect.isclass(source := self._source):
                return source
            return getattr(source(**({"env": core} if _names_env(source) else {})), self._method)

        def choose(obs: Any, mask: np.ndarray | None) -> Any:
            if not (env.seat and isinstance(obs, Shown)):
                return choose_in(obs, mask, env.env.action_space, env.spaces.actions)
            agents, role = env.seat.agents, obs.role
            own = agents.own_action_spaces[role], agents.own_actions[role]
            return agents.lifted(role, choose_in(obs.own, obs.mask, *own))

        def choose_in(obs: Any, mask: Any, space: gym.Space[Any], actions: Actions) -> Any:
            with sandbox:
                seen = table.decode(obs) if table and np.shape(obs) == (table.width,) else obs
                action = function()(seen, None if mask is None else mask.copy(), **given)
            if table and isinstance(action, str) and action in table.arms:
                action = table.arms.index(action)
            if (member := _as_member(action, space)) is None:
                raise RunError(
                    f"The rule {self.name} chose {action!r:.60}, which is not in {space}."
                )
            if mask is not None and not _is_legal(member, mask, actions):
                raise RunError(f"The rule {self.name} chose {action!r:.60}, which is not legal.")
            return member

        return choose

    def _check(self, function: Callable[..., Any], placeholders: list[Any], demand: str) -> bool:
        """Returns whether it names `env`."""
        named = {"env": None} if _names_env(function) else {}
        try:
            inspect.signature(function).bind(*placeholders, **named)
        except TypeError:
            raise ConfigError(f"The rule {self.name} {demand}.") from None
        return bool(named)


def label_of(target: str) -> str:
    """The name of a rule, without its folder."""
    where, _, name = target.rpartition(":")
    return name if where.startswith("<") else f"{PurePath(where).name}:{name}"


def best_constant(
    opened: Callable[[], AbstractContextManager[EvaluationEnv]],
    actions: Actions,
    named: Sequence[Case],
    seed: int,
    settings: EvalSettings,
    goal: Goal,
) -> Constant:
    """Each round drops the worse half of the candidates. They play episodes of their own, so that
    the winner's later score is no lucky one, or else the `named` cases."""
    candidates, count = list(map(Constant, _constant_actions(actions))), 1
    totals = dict.fromkeys(candidates, 0.0)
    for number in itertools.count():
        cases, steps = named or seeded_cases(derive_seed(seed, "constant", number), count), 0
        for candidate in candidates:
            with opened() as env:
                result = play(candidate, env, cases, settings)
            score = goal.sign * goal.of(result) * len(cases)
            totals[candidate] += -math.inf if math.isnan(score) else score
            steps += int(np.maximum(result.lengths, 10).sum())
        candidates.sort(key=lambda each: -totals[each])
        # One short episode says too little to drop any.
        if number or steps > _STEPS_A_ROUND:
            steps, candidates = steps // 2, candidates[: (len(candidates) + 1) // 2]
        if named or len(candidates) == 1:
            break
        count = min(max(1, count * _STEPS_A_ROUND // steps), _MOST_EPISODES_A_ROUND)
    return candidates[0]


def hides_variety(
    result: Evaluation,
    opened: Callable[[], AbstractContextManager[EvaluationEnv]],
    settings: EvalSettings,
) -> bool:
    """Whether its episodes repeat only because of how they were played. A shop that never orders
    sees the same empty shelf, whatever the demand."""
    if (period := result.n_distinct()) == len(result.rewards):
        return False
    with opened() as env:
        episodes = play(
            RandomPlay(repeats=True), env, result.cases[: period + 1], settings
        ).identities()
    return episodes[0] != episodes[-1]


def _constant_actions(actions: Actions) -> list[np.ndarray]:
    """All of them, or a grid. With too many dimensions for one, those with all parts alike, and a
    sample."""
    counts = [min(count, _MOST_LEVELS) for count in actions.counts]
    n_reals = actions.size - actions.n_choices
    counts += [{1: _LEVELS_OF_A_REAL, 2: 7}.get(n_reals, 3)] * n_reals
    if math.prod(counts) <= _MOST_CONSTANTS:
        places = np.array([*itertools.product(*(np.linspace(0, 1, count) for count in counts))])
    else:
        alike = np.linspace(0, 1, _LEVELS_OF_A_REAL)[:, None].repeat(actions.size, axis=1)
        places = np.concatenate([alike, stream(0, "constants").random((43, actions.size))])
    highest = np.array([*(count - 1 for count in actions.counts), *[2] * n_reals])
    rows = places * highest
    rows[:, : actions.n_choices] = rows[:, : actions.n_choices].round()
    rows[:, actions.n_choices :] -= 1
    return list(np.unique(rows.astype(actions.exact_type), axis=0))


def _names_env(function: Callable[..., Any]) -> bool:
    return "env" in inspect.signature(function).parameters


def _as_member(action: Any, space: gym.Space[Any]) -> Any:
    """In the types of the space, or None if it is no member. Reals are clipped, as a policy's."""
    try:
        if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
            keys = space.keys() if isinstance(space, gym.spaces.Dict) else range(len(space))
            parts = {key: _as_member(action[key], space[key]) for key in keys}  # type: ignore[index]
            if any(part is None for part in parts.values()):
                return None
            return parts if isinstance(space, gym.spaces.Dict) else tuple(parts.values())
        numbers = np.asarray(action).astype(float, casting="same_kind").reshape(space.shape or ())
    except (LookupError, TypeError, ValueError):
        return None
    if isinstance(space, gym.spaces.Box):
        numbers = numbers.clip(space.low, space.high)
    is_whole = not np.issubdtype(space.dtype, np.floating)
    if not np.isfinite(numbers).all() or (is_whole and (numbers % 1).any()):
        return None
    member = numbers.astype(space.dtype)
    if not space.contains(member):
        return None
    return int(member) if isinstance(space, gym.spaces.Discrete) else member


def _is_legal(action: Any, mask: np.ndarray, actions: Actions) -> bool:
    if actions.kind in ("Dict", "Tuple"):
        return True  # the env is left to judge these
    choices = (np.ravel(action) - actions.low).astype(int)
    return all(mask[head][choice] for head, choice in zip(actions.heads, choices, strict=True))
