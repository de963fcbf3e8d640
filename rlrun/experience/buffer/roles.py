"""Hands the steps of a cast on to a buffer for each role."""

from collections import deque
from collections.abc import Mapping
from statistics import fmean

import numpy as np

from rlrun.core.state import State
from rlrun.envs.batch import Step
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.memory import Memory
from rlrun.policy import Outputs
from rlrun.spaces.roles import Part
from rlrun.spaces.spaces import Spaces, View

_WINDOW = 100  # episodes in a mean


class RoleBuffer:
    """`rows` are those of the cast that may be this role's. One that is another's is not valid."""

    def __init__(self, buffer: Buffer, part: Part, rows: np.ndarray, memory_size: int) -> None:
        self.buffer, self.rows, self._part = buffer, rows, part
        buffer.memory = Memory(len(rows), memory_size) if memory_size else None
        self._returns, self.recent = np.zeros(len(rows)), deque[float](maxlen=_WINDOW)

    def add(self, view: View, action: np.ndarray, step: Step) -> None:
        rows, part = self.rows, self._part
        valid = part.has(view.obs)[rows] & (True if step.valid is None else step.valid[rows])
        reward, ended = step.reward[rows], step.ended[rows]
        own = Step(part.view(step.successor, rows), reward, step.terminated[rows], ended, [])
        own = own if valid.all() else own._replace(valid=valid)
        self.buffer.add(part.view(view, rows), action[rows].take(part.actions, 1), own)
        self._returns += reward * valid
        if ended.any():
            self.recent.extend(self._returns[ended & valid].tolist())
            self._returns[ended] = 0

    def cut_episodes(self, envs: np.ndarray) -> None:
        own = np.flatnonzero(np.isin(self.rows, envs))
        self.buffer.cut_episodes(own)
        self._returns[own] = 0

    def state_dict(self) -> State:
        memory = self.buffer.memory and self.buffer.memory.state_dict()
        own = {"returns": self._returns.copy(), "recent": np.array(self.recent), "memory": memory}
        return own | {"buffer": self.buffer.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self.buffer.load_state_dict(state["buffer"])
        self._returns[:] = state["returns"]
        self.recent.extend(state["recent"].tolist())
        if self.buffer.memory:
            self.buffer.memory.load_state_dict(state["memory"])


class CastBuffer(Buffer):
    """It is the run's clock, and keeps no steps itself."""

    def __init__(self, spaces: Spaces, n_envs: int, roles: Mapping[str, RoleBuffer]) -> None:
        super().__init__(spaces, length=1, n_envs=n_envs)
        self.roles = roles

    def add(self, view: View, action: np.ndarray, step: Step, outputs: Outputs = ()) -> None:
        for role in self.roles.values():
            role.add(view, action, step)
        self.time += 1
        self.n_resets += step.n_resets

    def cut_episodes(self, envs: np.ndarray) -> None:
        super().cut_episodes(envs)
        for role in self.roles.values():
            role.cut_episodes(envs)

    def metrics(self) -> dict[str, float]:
        roles = self.roles.items()
        return {f"rollout/role/{n}/ep_rew_mean": fmean(r.recent) for n, r in roles if r.recent}

    def state_dict(self) -> State:
        roles = {name: role.state_dict() for name, role in self.roles.items()}
        return {"time": self.time, "n_resets": self.n_resets, "roles": roles}

    def load_state_dict(self, state: State) -> None:
        self.time, self.n_resets = state["time"], state["n_resets"]
        for name, role in self.roles.items():
            role.load_state_dict(state["roles"][name])
