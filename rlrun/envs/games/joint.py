"""All agents of a parallel PettingZoo env, as one Gymnasium env with a part for each."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlrun.envs.games.agents import Agents
from rlrun.envs.info import as_number, look_up, mean_of_given
from rlrun.envs.interface import Adapter
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError, RunError
from rlrun.spaces.masks import check_mask, find_mask
from rlrun.spaces.structured import describe_actions

# For each agent: its reward, and whether it acted, terminated, is done, and has joined by now.
SIGNALS = 5


class JointEnv(Adapter):
    """What differs between agents travels in the observation, so that workers and resuming need
    to know nothing of it. The reward adds up to the mean return of the agents that played.

    An agent that is not in the game shows its last observation, and its action is dropped.
    """

    def __init__(self, game: Any, recipe: Recipe) -> None:
        if recipe.mask not in (None, False, "none", "off") and hasattr(game, "action_masks"):
            raise ConfigError(
                "A parallel env's masks cannot come from a method. Put each agent's in its "
                'observation or info, as "action_mask", and rename action_masks().'
            )
        self.game, self._info_keys = game, list(recipe.reductions)
        self._agents = agents = Agents(game, recipe, is_parallel=True)
        self._actions = describe_actions(agents.action_space)
        self.action_space = spaces.Tuple([agents.action_space] * len(agents.names))
        observations, infos = self._reset_game(0)
        first = next(iter(observations))
        shown = agents.shown(first, observations[first], infos.get(first))
        self._mask = find_mask(recipe.mask, self, shown, infos.get(first, {}))
        own: Any = agents.observation_space
        if self._mask and self._mask.place == "obs":
            own = spaces.Dict([each for each in own.items() if each[0] != self._mask.name])
        signals = spaces.Box(-np.inf, np.inf, (SIGNALS * len(agents.names),))
        parts = [("agents", spaces.Tuple([own] * len(agents.names))), ("signals", signals)]
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, infos = self._reset_game(int(self.np_random.integers(2**31)))
        name = next(iter(observations))
        first = self._agents.shown(name, observations[name], infos.get(name))
        self._shown = [first] * len(self._agents.names)
        self._has_joined, self._total = np.zeros(len(self._shown), bool), 0.0
        return self._joined(observations, infos, np.zeros((len(self._shown), SIGNALS)))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        acting = {name: self._agents.index(name) for name in self.game.agents}
        sent = {name: self._agents.sent(name, action[index]) for name, index in acting.items()}
        result = self.game.step(sent)
        observations, rewards, terminations, truncations, infos = _dicts(result, 5, "step")
        signals = np.zeros((len(self._shown), SIGNALS))
        for name in [*acting, *self.game.agents]:
            if not all(name in each for each in result[1:]):
                raise RunError(f"step() must give a reward, both flags and an info for {name}")
            if name not in observations and not terminations[name]:
                raise RunError(f"step() must give an observation for {name}")
        for name, index in acting.items():
            is_done = bool(terminations[name] or truncations[name])
            if is_done == (name in self.game.agents):
                raise RunError(f"{name} must leave `agents` in just the step in which it is done")
            signals[index, :-1] = np.ravel(rewards[name])[0], 1, bool(terminations[name]), is_done
        mean_before = self._total / self._has_joined.sum()
        observation, info = self._joined(observations, infos, signals)
        self._total += signals[:, 0].sum()
        reward = float(self._total / self._has_joined.sum() - mean_before)
        return observation, reward, not self.game.agents, False, info

    def inner_layers(self) -> list[Any]:
        return [self.game, self.game.unwrapped]

    def close(self) -> None:
        self.game.close()

    def _reset_game(self, seed: int) -> tuple[Mapping[Any, Any], ...]:
        observations, infos = _dicts(self.game.reset(seed=seed), 2, "reset")
        if not self.game.agents or any(name not in observations for name in self.game.agents):
            raise RunError("reset() must fill `agents`, and give an observation for each")
        return observations, infos

    def _joined(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], signals: np.ndarray
    ) -> tuple[Any, dict[str, Any]]:
        """The `info` has the agents' mean of each of `env.info_keys`."""
        names, living = self._agents.names, self.game.agents
        for index, name in enumerate(names):
            if observations.get(name) is not None:
                is_live, seen = name in living, observations[name]
                self._shown[index] = self._agents.shown(name, seen, infos.get(name), is_live)
                self._has_joined[index] |= is_live
        signals[:, -1] = self._has_joined
        joint: dict[str, Any] = {
            "agents": tuple(self._shown),
            "signals": np.float32(signals).ravel(),
        }
        given_infos = [infos[name] for name in names if infos.get(name)]
        info = {key: value for each in given_infos for key, value in each.items()}
        for key in self._info_keys:
            numbers = [as_number(look_up(each, key))[0] for each in given_infos]
            if not math.isnan(mean := mean_of_given(numbers)):
                info[key] = mean
        if source := self._mask:
            masks = []
            for name, shown, (_, acted, terminated, *_) in zip(
                names, self._shown, signals, strict=True
            ):
                is_live = name in self.game.agents
                is_needed = is_live or (acted and not terminated)
                given = source.read(self, shown, infos.get(name, {})) if is_needed else None
                masks.append(check_mask(given, self._actions, is_live))
            (joint if source.place == "obs" else info)[source.name] = np.concatenate(masks)
        return joint, info


def _dicts(result: Any, count: int, method: str) -> tuple[Mapping[Any, Any], ...]:
    is_tuple = isinstance(result, tuple) and len(result) == count
    if not (is_tuple and all(isinstance(each, Mapping) for each in result)):
        raise RunError(f"{method}() of a parallel env must return {count} dicts, each by agent")
    return result
