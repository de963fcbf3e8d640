"""Plays episodes, to score a policy or a baseline."""

import functools
import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Annotated, Any, Protocol, cast

import numpy as np

from rlrun.backend import Backend
from rlrun.core.arguments import Count, Range
from rlrun.core.schedules import Schedule
from rlrun.core.seeding import derive_seed
from rlrun.envs.batch import Envs
from rlrun.envs.cases import MOST_EPISODES, Case
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.episodes import Episode
from rlrun.envs.games.opponents import Opponents, PolicyOpponent
from rlrun.envs.games.seat import EndedEarly
from rlrun.evaluation.env import EvaluationEnv
from rlrun.evaluation.results import Evaluation, Goal
from rlrun.evaluation.together import BatchChooser, Playing, play_together
from rlrun.evaluation.trace import Trace
from rlrun.experience.buffer.clock import Clock
from rlrun.experience.collector import Agent
from rlrun.experience.exploration import Exploration
from rlrun.nn.learner import GraphLearner
from rlrun.policy import Policy
from rlrun.spaces.spaces import Spaces, View
from rlrun.usercode.sandbox import Sandbox, lingering

_DEFAULT_STEP_CAP = 10_000
_STEPS_OF_A_START = 10  # what beginning an episode costs

RowChooser = Callable[[View, int], np.ndarray]  # from what a batch sees, and its step's number
Poll = Callable[[], None]  # it may raise, to abandon what is being played


@dataclass(kw_only=True)
class EvalOptions:
    """The keys of `callbacks.eval` that say how to play, and what counts."""

    episodes: Annotated[int, Range(1, MOST_EPISODES)] = 10
    deterministic: bool = True
    use_masking: bool = True
    render: bool = False
    max_steps: Count | None = None  # null: the env's own limit, or else 10,000
    metric: str = "mean_reward"  # what picks the best checkpoint
    lower_is_better: bool = False
    test_episodes: Annotated[int, Range(0, MOST_EPISODES)] = 1000  # at most; 0 is no closing test
    test_steps: Count | None = None  # null: by the run's length


def goal_of(options: EvalOptions, env: EnvInfo) -> Goal:
    return Goal(options.metric, options.lower_is_better, env.recipe.budgets)


@dataclass(frozen=True)
class EvalSettings:
    """How evaluation episodes are played."""

    max_steps: int
    deterministic: bool = True
    epsilon: float = 0.0
    use_masking: bool = True

    @staticmethod
    def of(
        options: EvalOptions, env: EnvInfo, eval_epsilon: float | None, training_epsilon: float
    ) -> "EvalSettings":
        """Fills in what the config left to default."""
        if eval_epsilon is None:
            eval_epsilon = 0.0 if options.deterministic else training_epsilon
        cap = options.max_steps or env.step_limit or _DEFAULT_STEP_CAP
        return EvalSettings(cap, options.deterministic, eval_epsilon, options.use_masking)


class PlayedEnv(Protocol):
    """`Envs` of one copy, whose episodes begin when it is told."""

    spaces: Spaces

    def begin(self, case: Case, teammates: Opponents | None = None) -> None: ...

    def episode(self) -> Episode:
        """The present one so far."""

    def close(self) -> None: ...


class Contestant(Protocol):
    """A policy or a baseline."""

    @property
    def plays_in_lockstep(self) -> bool: ...

    def start_in_lockstep(
        self, seeds: Sequence[int], settings: EvalSettings, spaces: Spaces
    ) -> RowChooser:
        """What acts in a row for each seed, just as `play` would in that case alone."""

    def play(self, env: Any, case: Case, settings: EvalSettings, poll: Poll) -> Episode | None:
        """One episode. None if it has not ended by the cap."""

    def start_together(
        self, env: EvaluationEnv, cases: Sequence[Case], settings: EvalSettings, copies: Playing
    ) -> BatchChooser:
        """What plays the cases at once."""


Played = tuple[Episode, bool]  # and whether it ended before the cap


class Relay:
    """An evaluation env that has its episodes played elsewhere."""

    spaces: Spaces
    trace: Trace | None
    n_wanted: float = math.inf  # how many more episodes are likely to be asked for

    def episodes(
        self, contestant: Contestant, cases: Sequence[Case], settings: EvalSettings, poll: Poll
    ) -> Generator[Played, None, None]:
        raise NotImplementedError


def play(
    contestant: Contestant,
    env: PlayedEnv | Relay,
    cases: Sequence[Case],
    settings: EvalSettings,
    poll: Poll = lambda: None,
    budget: float = math.inf,
    fewest: int = 1,
) -> Evaluation:
    """Plays the cases in order. Once it has played the `fewest`, and spent a `budget` of steps, it
    begins no other. An episode's noise comes from its case's seed alone."""
    if isinstance(contestant, Learned) and contestant.policy.spaces.capacities:
        contestant = Learned(contestant.policy.sized(env.spaces.capacities), contestant.backend)
    played: list[Episode] = []
    capped = spent = 0
    at_once = env.n_copies if isinstance(env, EvaluationEnv) and not cases[0].name else 1
    if isinstance(env, Relay):
        env.n_wanted = fewest if budget < math.inf else math.inf
        episodes = env.episodes(contestant, cases, settings, poll)
    else:
        episodes = _episodes(contestant, env, cases, settings, poll, at_once)
    with closing(episodes):
        for episode, has_ended in episodes:
            played.append(episode)
            capped += not has_ended
            spent += max(episode.length, _STEPS_OF_A_START)
            if spent >= budget and len(played) >= fewest and not len(played) % at_once:
                break
            if isinstance(env, Relay):
                env.n_wanted = max(fewest, len(played) * budget / spent) - len(played)
    trace = env.trace if isinstance(env, EvaluationEnv | Relay) else None
    return replace(Evaluation.of(played, capped), cases=tuple(cases[: len(played)]), trace=trace)


def play_one(
    contestant: Contestant, env: PlayedEnv, case: Case, settings: EvalSettings, poll: Poll
) -> Played:
    try:
        with lingering():
            ended = contestant.play(env, case, settings, poll)
    except EndedEarly as ending:
        ended = ending.args[0]
    return ended or env.episode(), ended is not None


def _episodes(
    contestant: Contestant,
    env: Any,
    cases: Sequence[Case],
    settings: EvalSettings,
    poll: Poll,
    at_once: int,
) -> Generator[Played, None, None]:
    for first in range(0, len(cases), at_once):
        if at_once == 1:
            yield play_one(contestant, env, cases[first], settings, poll)
            continue
        some = cases[first : first + at_once]
        start = functools.partial(contestant.start_together, env, some, settings)
        with lingering():
            batch = play_together(start, env, some, settings.max_steps, poll)
        yield from batch


@dataclass(frozen=True)
class Learned:
    """A policy as a contestant. A collector plays for it, with no buffer to fill."""

    policy: Policy
    backend: Backend

    @property
    def plays_in_lockstep(self) -> bool:
        """A user's own learner may expect no more rows than it trains with."""
        return isinstance(self.policy.learner, GraphLearner)

    def play(
        self, env: PlayedEnv, case: Case, settings: EvalSettings, poll: Poll
    ) -> Episode | None:
        agent = self._agent(case.seed, settings, clock := Clock(n_envs=1))
        env.begin(case, PolicyOpponent(self.policy, settings.deterministic))
        collector = self.backend.collector(cast(Envs, env), agent)
        while clock.time < settings.max_steps:
            poll()
            if episodes := collector.collect(settings.max_steps - clock.time, until_episode=True):
                return episodes[0]
            if collector.failure:
                raise collector.failure
        return None

    def start_together(
        self, env: EvaluationEnv, cases: Sequence[Case], settings: EvalSettings, copies: Playing
    ) -> BatchChooser:
        exploration, _, sandbox = self._agent(cases[0].seed, settings, Clock(copies.count))

        def choose(time: int) -> tuple[Any, Any]:
            with sandbox:
                choices = exploration.choose(copies.view, time)
            return copies.spaces.actions.decode_batch(choices), choices

        return choose

    def start_in_lockstep(
        self, seeds: Sequence[int], settings: EvalSettings, spaces: Spaces
    ) -> RowChooser:
        exploration, _, sandbox = self._agent(seeds[0], settings, Clock(len(seeds)))
        if settings.epsilon or not settings.deterministic:
            exploration.rows = [self._agent(s, settings, Clock(1)).exploration for s in seeds]

        def choose(view: View, time: int) -> np.ndarray:
            with sandbox:
                return exploration.choose(view, time)

        return choose

    def _agent(self, seed: int, settings: EvalSettings, clock: Clock) -> Agent:
        exploration = Exploration(
            self.policy,
            clock.n_envs,
            seed,
            Schedule(settings.epsilon),
            greedy=settings.deterministic,
            uses_masks=settings.use_masking,
        )
        if not self.policy.learner.has_users_code:
            return Agent(exploration, clock)
        return Agent(exploration, clock, Sandbox(derive_seed(seed, "acting")))
