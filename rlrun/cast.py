"""A policy for each role, which act together as one."""

from collections.abc import Mapping

import numpy as np

from rlrun.core.state import State
from rlrun.errors import ConfigError, suggest
from rlrun.policy import Learner, Outputs, Policy
from rlrun.spaces.observations import Obs
from rlrun.spaces.roles import Part
from rlrun.spaces.spaces import Spaces, View


class Cast(Learner):
    """Gives each row of a batch the action of its own role's policy."""

    def __init__(self, spaces: Spaces, policies: Mapping[str, Policy]) -> None:
        self._actions, self.policies = spaces.actions, dict(policies)
        self.parts = {name: Part(spaces, name) for name in policies}
        learners = [policy.learner for policy in policies.values()]
        self.memory_size = max(learner.memory_size for learner in learners)
        self.rows_stand_alone = all(learner.rows_stand_alone for learner in learners)
        self.has_users_code = any(learner.has_users_code for learner in learners)

    def act(
        self,
        obs: Obs,
        mask: np.ndarray | None,
        noise: np.ndarray | None,
        memory: np.ndarray | None = None,
        outputs: Outputs = (),
    ) -> np.ndarray:
        """Each policy sees all rows, so that its batch keeps one size."""
        actions = np.zeros((len(obs["vector"]), self._actions.size), self._actions.exact_type)
        for name, part in self.parts.items():
            if not (rows := part.has(obs)).any():
                continue
            its_noise = None if noise is None else noise.take(part.actions, 1)
            its_memory = None if memory is None else memory.copy()
            chosen = self.policies[name].choose(*part.view(View(obs, mask)), its_noise, its_memory)
            actions[np.ix_(rows, part.actions)] = chosen[rows]
            if memory is not None and its_memory is not None:
                memory[rows] = its_memory[rows]
        return actions

    def weights(self) -> State:
        states = {name: policy.state_dict() for name, policy in self.policies.items()}
        return {
            name: {"weights": state["weights"], **_given(normalizer=state["normalizer"])}
            for name, state in states.items()
        }

    def load_weights(self, weights: State) -> None:
        for name, policy in self.policies.items():
            policy.load_state_dict(weights[name])

    def state_dict(self) -> State:
        return {name: policy.learner.state_dict() for name, policy in self.policies.items()}

    def load_state_dict(self, state: State) -> None:
        for name, policy in self.policies.items():
            policy.learner.load_state_dict(state[name])


def policy_of(policy: Policy, role: str | None, how: str = "role=NAME") -> Policy:
    """One role's. A run with only one needs no `role`, and `how` is the way to give it."""
    if not isinstance(cast := policy.learner, Cast):
        if role is not None:
            raise ConfigError(f"This run has one policy, and no roles. Drop {how}.")
        return policy
    if role is None and len(cast.policies) > 1:
        raise ConfigError(
            f"This run has a policy for each of {', '.join(cast.policies)}. Give {how}."
        )
    if role is not None and role not in cast.policies:
        raise ConfigError(f"This run has learned no role {role}. {suggest(role, cast.policies)}")
    return cast.policies[role or next(iter(cast.policies))]


def _given(**parts: State | None) -> State:
    return {name: part for name, part in parts.items() if part}
