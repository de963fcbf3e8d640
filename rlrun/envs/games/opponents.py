"""Whoever plays the seats that the learner does not have."""

import inspect
from collections.abc import Callable
from typing import Any, Self

import gymnasium as gym
import numpy as np

from rlrun.cast import Cast, policy_of
from rlrun.core.state import State, checksum
from rlrun.envs.recipe import RANDOM, SELF
from rlrun.errors import ConfigError
from rlrun.policy import Player, Policy
from rlrun.spaces.actions import Actions
from rlrun.spaces.describing import describe_observations
from rlrun.usercode.targets import locate

STORED: dict[str, Policy] = {}
"""The policy of each run that is named as an opponent. Whoever makes the env loads it first."""


class Opponents:
    """Some numbered opponents, of which one is picked for each seat of each game."""

    is_deterministic = False
    fingerprint = 0  # a resumed run must meet the same one

    def pick(self, rng: np.random.Generator) -> int:
        return 0

    def start(self, number: int) -> "Player | FunctionOpponent":
        """What plays one seat of one game."""
        raise NotImplementedError


class FunctionOpponent(Opponents):
    """A function of an observation and a mask. It is its own player, since it keeps nothing."""

    def __init__(self, function: Callable[[Any, np.ndarray | None], Any]) -> None:
        self.function = function

    def start(self, number: int) -> Self:
        return self

    def act(self, obs: Any, mask: Any, deterministic: bool) -> Any:
        return self.function(obs, mask)

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> None:
        pass


class PolicyOpponent(Opponents):
    """One policy, in every other seat."""

    def __init__(self, policy: Policy, is_deterministic: bool = False) -> None:
        self._policy, self.is_deterministic = policy, is_deterministic

    def start(self, number: int) -> Player:
        return self._policy.start()


class Snapshots(Opponents):
    """Opponent 0 is the policy that is learning, and the others are its past selves. `count` gives
    how many of those there are by now, and they are picked with the chance `share`."""

    def __init__(self, policies: list[Policy], share: float, count: Callable[[], int]) -> None:
        self.policies, self.share, self.count = policies, share, count

    def pick(self, rng: np.random.Generator) -> int:
        if len(self.policies) > 1 and rng.random() < self.share:
            return 1 + int(rng.integers(self.count()))
        return 0

    def start(self, number: int) -> Player:
        return self.policies[number].start()


class InOwnTerms(Opponents):
    """In a cast's game, one that takes an agent's own observation, and gives its own action."""

    def __init__(self, inner: Opponents) -> None:
        self._inner, self.fingerprint = inner, inner.fingerprint

    def start(self, number: int) -> "OwnPlayer":  # type: ignore[override]
        return OwnPlayer(self._inner.start(number))


class OwnPlayer:
    """It is asked through `inner`."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        self.state_dict, self.load_state_dict = inner.state_dict, inner.load_state_dict


def find_fixed(name: str, env: gym.Env[Any, Any], role: str, actions: Actions) -> Opponents:
    """What `env.fixed` names for a role. `actions` are the role's own."""
    if not names_a_run(name):
        return InOwnTerms(find_opponents(name, env, actions))
    stored = STORED[name]
    policy = policy_of(stored, role if isinstance(stored.learner, Cast) else None)
    if policy.spaces.actions != actions:
        raise ConfigError(f"env.fixed: {name} was trained on other actions than those of {role}.")
    opponent = PolicyOpponent(policy)
    opponent.fingerprint = checksum(policy.state_dict())
    return InOwnTerms(opponent)


def find_opponents(name: str, env: gym.Env[Any, Any], actions: Actions) -> Opponents:
    """Those that `env.opponent` names. In self-play, the run then puts its own in their place."""
    if name in (SELF, RANDOM):

        def random(_: Any, mask: np.ndarray | None) -> Any:
            uniform = env.np_random.random((1, actions.size))
            return actions.decode(actions.random(uniform, None if mask is None else mask[None])[0])

        return FunctionOpponent(random)
    if names_a_function(name):
        try:
            inspect.signature(function := locate(name)).bind(None, None)
        except TypeError:
            raise ConfigError(f"The opponent {name} must take (observation, mask).") from None
        return FunctionOpponent(function)
    policy = STORED[name]
    own, mask = policy.spaces.observations, policy.spaces.mask
    skipped = mask.name if mask and mask.place == "obs" else None
    entries = describe_observations(env.observation_space, skip=skipped)[0].entries
    shown = [(each.path, each.shape) for each in entries]  # it may have dropped some
    is_fed = all((each.path, each.shape) in shown for each in own.entries)
    if policy.spaces.actions != actions or not is_fed:
        raise ConfigError(f"The opponent {name} was trained on other observations or actions.")
    opponent = PolicyOpponent(policy)
    opponent.fingerprint = checksum(policy.state_dict())
    return opponent


def names_a_function(opponent: str) -> bool:
    """As opposed to a run's directory."""
    return ":" in opponent and opponent.rpartition(":")[2].isidentifier()


def names_a_run(opponent: str) -> bool:
    return opponent not in (SELF, RANDOM) and not names_a_function(opponent)
