"""What the agents of a PettingZoo env have in common."""

from collections.abc import Mapping
from typing import Any

from gymnasium import spaces

from rlrun.errors import ConfigError, RunError

AGENT, OBSERVATION = "agent", "observation"  # the keys that `env.agent_id` adds


class Agents:
    """Refuses an env whose agents one policy cannot play. With `tells_id`, each is told which it
    is."""

    def __init__(self, game: Any, tells_id: bool) -> None:
        self.names = list(getattr(game, "possible_agents", None) or ())
        if not self.names:
            raise ConfigError("A PettingZoo env must list its agents in possible_agents.")
        self._tells_id = tells_id
        self.action_space = self._shared(game, "action_space")
        self.observation_space = own = self._shared(game, "observation_space")
        if tells_id:
            parts = dict(own.spaces) if isinstance(own, spaces.Dict) else {OBSERVATION: own}
            if AGENT in parts:
                raise ConfigError(
                    f"The observation has a key {AGENT!r} already. Drop env.agent_id."
                )
            parts[AGENT] = spaces.Discrete(len(self.names))
            self.observation_space = spaces.Dict(list(parts.items()))
        self._is_dict = isinstance(own, spaces.Dict)

    def index(self, name: Any) -> int:
        try:
            return self.names.index(name)
        except ValueError:
            raise RunError(f"the agent {name!r} is not one of its possible_agents") from None

    def shown(self, name: Any, observation: Any) -> Any:
        """An agent's observation as the policy gets it."""
        if not self._tells_id or observation is None:
            return observation
        is_dict = self._is_dict and isinstance(observation, Mapping)
        return {**(observation if is_dict else {OBSERVATION: observation}), AGENT: self.index(name)}

    def _shared(self, game: Any, method: str) -> spaces.Space[Any]:
        try:
            first, *others = map(getattr(game, method), self.names)
        except (AttributeError, TypeError, LookupError):
            raise ConfigError(f"A PettingZoo env needs a method {method}(agent).") from None
        for name, space in zip(self.names[1:], others, strict=True):
            if space != first:
                raise ConfigError(
                    f"One policy plays all agents, but the {method} of {self.names[0]} is {first}, "
                    f"and that of {name} is {space}. Make them equal with a wrapper in "
                    "env.wrappers, such as SuperSuit's pad_observations_v0 or pad_action_space_v0."
                )
        return first
