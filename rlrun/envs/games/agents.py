"""The agents of a PettingZoo env, as one policy sees them.

With several roles, or a critic that sees the state, that policy is a *cast*: it has a policy for
each role. Its observation then has a part for each role, and its action one for each, of which
only the agent's own counts.
"""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlrun.envs.games.roles import roles_of, sides_of
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError, RunError
from rlrun.spaces.masks import MaskSource, check_mask, key_in_info
from rlrun.spaces.roles import ROLE, ROLES, STATE
from rlrun.spaces.structured import describe_actions

AGENT, OBSERVATION = "agent", "observation"  # the keys that `env.agent_id` adds


class Shown(dict[str, Any]):
    """A cast's observation. It also keeps the agent's own, and its own mask."""

    role: str
    own: Any
    mask: np.ndarray | None


class Agents:
    """`learners` are those whose roles are not fixed, and `parts` are their roles."""

    def __init__(self, game: Any, recipe: Recipe, is_parallel: bool) -> None:
        self.names = list(getattr(game, "possible_agents", None) or ())
        if not self.names:
            raise ConfigError("A PettingZoo env must list its agents in possible_agents.")
        self._game, self._mask_setting, self._shows_id = game, recipe.mask, recipe.agent_id
        self.roles = roles = roles_of(game, self.names, recipe)
        self.sides = sides_of(roles, recipe, is_parallel)
        self.learners = [name for name in self.names if roles[name] not in recipe.fixed]
        self.parts = list(dict.fromkeys(roles[name] for name in self.learners))
        self._first = {roles[name]: name for name in reversed(self.names)}
        self._own_spaces = {role: game.observation_space(n) for role, n in self._first.items()}
        self.own_action_spaces = {role: game.action_space(n) for role, n in self._first.items()}
        self.own_actions = {r: describe_actions(s) for r, s in self.own_action_spaces.items()}
        own = self._own_spaces[self.parts[0]]
        has_its_own = isinstance(own, spaces.Dict) and STATE in own.spaces
        self._shows_state = STATE in (recipe.critic_only or ()) and not has_its_own
        self.is_cast = len(self._first) > 1 or self._shows_state
        if self.is_cast:
            self._make_cast_spaces()
        else:
            self.observation_space = self._with_id(own)
            self.action_space = self.own_action_spaces[self.parts[0]]

    @property
    def are_opposed(self) -> bool:
        return len({*self.sides.values()}) > 1

    def keep_to(self, role: str) -> None:
        """Only this role's agents get the learner's seat from now on."""
        self.learners = [name for name in self.learners if self.roles[name] == role]

    def index(self, name: Any) -> int:
        try:
            return self.names.index(name)
        except ValueError:
            raise RunError(f"the agent {name!r} is not one of its possible_agents") from None

    def shown(self, name: Any, observation: Any, info: Any, is_live: bool = True) -> Any:
        """An agent's observation as the policy gets it."""
        if observation is None or not self.is_cast:
            return self._told(name, observation)
        role = self.roles[name]
        shown = Shown({ROLE: 0, ROLES: self._blanks})
        shown.role, shown.own, shown.mask = role, self._told(name, observation), None
        if source := self.masks[role]:
            given = source.read(self._game, observation, info or {})
            shown.mask = check_mask(given, self.own_actions[role], is_live)
        if role in self.parts:
            shown[ROLE], shown[ROLES] = self.parts.index(role), self._blanks | {role: shown.own}
        if self._shows_state:
            shown[STATE] = self._game.state() if self._game.agents else self._latest_state
            self._latest_state: Any = shown[STATE]
        if self._mask_key:
            masks = self._all_legal | ({} if shown.mask is None else {role: shown.mask})
            shown[self._mask_key] = np.concatenate([masks[part] for part in self.parts])
        return shown

    def sent(self, name: Any, action: Any) -> Any:
        """The policy's action as the agent takes it."""
        if not self.is_cast or action is None:
            return action
        return action[self.parts.index(self.roles[name])]

    def lifted(self, role: str, action: Any) -> Any:
        """The cast's action in which a role takes this one."""
        return tuple(action if part == role else None for part in self.parts)

    def _make_cast_spaces(self) -> None:
        self.masks = self._find_masks()
        own = {}
        for role in self.parts:
            own[role] = self._with_id(self._own_spaces[role])
            if (source := self.masks[role]) and source.place == "obs":
                own[role] = spaces.Dict([e for e in own[role].items() if e[0] != source.name])
        whole: list[tuple[str, Any]] = [(ROLE, spaces.Discrete(len(own)))]
        whole.append((ROLES, spaces.Dict([*own.items()])))
        if self._shows_state:
            whole.append((STATE, self._state_space()))
        self._blanks = {role: _blank(space) for role, space in own.items()}
        self._all_legal = {r: np.ones(sum(self.own_actions[r].counts), bool) for r in self.parts}
        is_masked = any(self.masks[role] for role in self.parts)
        self._mask_key = key_in_info(self._mask_setting) if is_masked else None
        if self._mask_key:
            size = sum(map(len, self._all_legal.values()))
            whole.append((self._mask_key, spaces.MultiBinary(size)))
        self.observation_space = spaces.Dict(whole)
        self.action_space = spaces.Tuple([self.own_action_spaces[role] for role in self.parts])

    def _find_masks(self) -> dict[str, MaskSource | None]:
        """A role that is not in the game at its start can only show a mask in its space."""
        game, setting, masks = self._game, self._mask_setting, {}
        is_off = not setting or setting in ("none", "off")
        if not is_off and (":" in str(setting) or hasattr(game, "action_masks")):
            raise ConfigError(
                "With several roles, each agent's mask must be in its observation or its info. "
                "Give env.mask as the bare key, and rename any method action_masks()."
            )
        started = game.reset(seed=0)
        infos = started[1] if isinstance(started, tuple) else game.infos
        for role, name in self._first.items():
            keys, key = getattr(self._own_spaces[role], "spaces", ()), key_in_info(setting)
            places = {"obs": key in keys, "info": key in (infos.get(name) or ())}
            found = (MaskSource(place, key) for place, has_it in places.items() if has_it)
            masks[role] = None if is_off else next(found, None)
        return masks

    def _state_space(self) -> spaces.Space[Any]:
        try:
            self._latest_state = state = np.asarray(self._game.state(), np.float32)
        except (AttributeError, NotImplementedError, TypeError, ValueError):
            raise ConfigError(
                "env.critic_only=[state] needs a method state() that returns an array."
            ) from None
        return spaces.Box(-np.inf, np.inf, state.shape)

    def _with_id(self, own: spaces.Space[Any]) -> Any:
        if not self._shows_id:
            return own
        parts = dict(own.spaces) if isinstance(own, spaces.Dict) else {OBSERVATION: own}
        if AGENT in parts:
            raise ConfigError(f"The observation has a key {AGENT!r} already. Drop env.agent_id.")
        return spaces.Dict([*parts.items(), (AGENT, spaces.Discrete(len(self.names)))])

    def _told(self, name: Any, observation: Any) -> Any:
        """With `env.agent_id`, which agent it is."""
        if not self._shows_id or observation is None:
            return observation
        is_dict = isinstance(self._own_spaces[self.roles[name]], spaces.Dict)
        is_dict = is_dict and isinstance(observation, Mapping)
        return {**(observation if is_dict else {OBSERVATION: observation}), AGENT: self.index(name)}


def _blank(space: spaces.Space[Any]) -> Any:
    """Any member will do, since no policy reads it."""
    space = copy.deepcopy(space)
    space.seed(0)
    return space.sample()
