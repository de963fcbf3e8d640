"""One algorithm for each role of a cast."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from rlrun.algos.base.algorithm import Algorithm, Cadence, Metrics
from rlrun.cast import Cast
from rlrun.core.state import State
from rlrun.experience.buffer.roles import CastBuffer


@dataclass(kw_only=True)
class RoleAlgorithms(Algorithm[Cast]):
    """Each learns from its own buffer, and all go by the run's one clock."""

    algorithms: dict[str, Algorithm[Any]]
    _updated_time = 0  # the buffer's, at the latest update

    @property
    def _first(self) -> Algorithm[Any]:
        return next(iter(self.algorithms.values()))

    @property
    def epsilon_greedy(self) -> bool:  # type: ignore[override]
        return self._first.epsilon_greedy

    @property
    def rows_learned(self) -> int:
        return sum(each.rows_learned for each in self.algorithms.values())

    def cadence(self, n_envs: int) -> Cadence:
        return self._first.cadence(n_envs)

    def first_update_key(self, n_envs: int) -> str:
        return self._first.first_update_key(n_envs)

    def update(self, before: int, step: int) -> Metrics:
        cast, metrics = self.buffer, dict[str, float]()
        assert isinstance(cast, CastBuffer)
        for name, algorithm in self.algorithms.items():
            buffer = algorithm.buffer
            if buffer.memory and cast.memory:
                buffer.memory.acting[...] = cast.memory.acting[cast.roles[name].rows]
            is_scaled = buffer.obs_scaler or buffer.reward_scaler
            if not buffer.has_invalid_rows or buffer.columns.valid[: len(buffer)].any():
                new = cast.time - self._updated_time
                with buffer.updating_statistics(new) if is_scaled else nullcontext():
                    found = algorithm.update(before, step)
                metrics |= {t.replace("/", f"/role/{name}/", 1): v for t, v in found.items()}
        self._updated_time = cast.time
        self.n_updates = sum(each.n_updates for each in self.algorithms.values())
        return metrics

    def follow_new_weights(self) -> None:
        for each in self.algorithms.values():
            each.follow_new_weights()

    def state_dict(self) -> State:
        roles = {name: each.state_dict() for name, each in self.algorithms.items()}
        return super().state_dict() | {"roles": roles, "updated_time": self._updated_time}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._updated_time = state["updated_time"]
        for name, each in self.algorithms.items():
            each.load_state_dict(state["roles"][name])
