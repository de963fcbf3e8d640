"""Scores a policy on seeded episodes, which a collector plays with no buffer to fill."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Protocol, cast

from rlrun.backend import Backend
from rlrun.core.arguments import Count, Range
from rlrun.core.schedules import Schedule
from rlrun.core.seeding import derive_seed
from rlrun.envs.batch import Envs
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.episodes import Episode
from rlrun.envs.games.opponents import PolicyOpponent
from rlrun.envs.games.seat import EndedEarly
from rlrun.evaluation.env import EvaluationEnv
from rlrun.evaluation.results import Evaluation
from rlrun.experience.buffer.clock import Clock
from rlrun.experience.collector import Agent
from rlrun.experience.exploration import Exploration
from rlrun.policy import Policy
from rlrun.usercode.sandbox import Sandbox, lingering

_DEFAULT_STEP_CAP = 10_000


@dataclass(kw_only=True)
class EvalOptions:
    """The keys of `callbacks.eval` that say how to play."""

    episodes: Annotated[int, Range(1, 1_000_000)] = 10
    deterministic: bool = True
    use_masking: bool = True
    render: bool = False
    max_steps: Count | None = None  # null: the env's own limit, or else 10,000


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

    def reset(self, seed: int) -> None: ...

    def episode(self) -> Episode:
        """The present one so far."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Runner:
    """An evaluation env, and the policy that plays in it."""

    env: PlayedEnv
    policy: Policy
    backend: Backend

    def evaluate(
        self,
        seed: int,
        episodes: int,
        settings: EvalSettings,
        poll: Callable[[], None] = lambda: None,
    ) -> Evaluation:
        """Episode i gets its env seed and its noise from (seed, i) alone. `poll` may raise to
        abandon it all."""
        if isinstance(self.env, EvaluationEnv) and (seat := self.env.checked.seat) and seat.is_team:
            seat.opponents = PolicyOpponent(self.policy, settings.deterministic)
        played, capped = [], 0
        for index in range(episodes):
            with lingering():
                ended = self._play(derive_seed(seed, "evaluation", index), settings, poll)
            played.append(ended or self.env.episode())
            capped += not ended
        return Evaluation.of(played, capped)

    def _play(self, seed: int, settings: EvalSettings, poll: Callable[[], None]) -> Episode | None:
        """None if it has not ended by the cap."""
        exploration = Exploration(
            self.policy,
            1,
            seed,
            Schedule(settings.epsilon),
            greedy=settings.deterministic,
            uses_masks=settings.use_masking,
        )
        agent = Agent(exploration, clock := Clock(n_envs=1))
        if self.policy.learner.has_users_code:
            agent = agent._replace(sandbox=Sandbox(derive_seed(seed, "acting")))
        try:
            self.env.reset(seed)
        except EndedEarly as ending:
            return ending.args[0]
        collector = self.backend.collector(cast(Envs, self.env), agent)
        while clock.time < settings.max_steps:
            poll()
            if episodes := collector.collect(settings.max_steps - clock.time, until_episode=True):
                return episodes[0]
            if collector.failure:
                raise collector.failure
        return None
