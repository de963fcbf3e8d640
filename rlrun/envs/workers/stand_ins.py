"""Policies stay with the trainer. A worker gets stand-ins, which ask it for each move.

So no worker loads a backend or holds stale weights, and a move is the same wherever the env is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rlrun.core.state import State
from rlrun.errors import RunError
from rlrun.policy import Learner, Outputs, Policy
from rlrun.spaces.observations import Obs


@dataclass(frozen=True)
class Question:
    """In a worker, calls a function of the trainer's."""

    ask: ClassVar[Callable[..., Any]]  # the worker's program sets it

    number: int

    def __call__(self, *arguments: Any) -> Any:
        is_answered, answer = Question.ask(self.number, *arguments)
        if not is_answered:
            raise RunError("the trainer no longer wants this episode")
        return answer


class Desk:
    """The trainer's functions that its workers may call."""

    def __init__(self) -> None:
        self._functions: list[Callable[..., Any]] = []
        self.has_closed = self.runs_users_code = False

    def offer(self, function: Callable[..., Any]) -> Question:
        self._functions.append(function)
        return Question(len(self._functions) - 1)

    def answer(self, number: int, *arguments: Any) -> tuple[bool, Any]:
        return (False, None) if self.has_closed else (True, self._functions[number](*arguments))

    def stand_in(self, policy: Policy) -> Policy:
        def choose(obs: Obs, mask: Any, noise: Any, memory: Any) -> tuple[np.ndarray, Any]:
            return policy.choose(obs, mask, noise, memory), memory

        self.runs_users_code |= policy.learner.has_users_code
        twin = Policy(policy.spaces, _Asking(self.offer(choose), policy.learner), normalize=False)
        twin.epsilon = policy.epsilon
        return twin


class _Asking(Learner):
    def __init__(self, choose: Question, original: Learner) -> None:
        self._choose = choose
        self.memory_size, self.extra_normals = original.memory_size, original.extra_normals

    def act(
        self,
        obs: Obs,
        mask: np.ndarray | None,
        noise: np.ndarray | None,
        memory: np.ndarray | None = None,
        outputs: Outputs = (),
    ) -> np.ndarray:
        actions, remembered = self._choose(obs, mask, noise, memory)
        if memory is not None:
            memory[...] = remembered
        return actions

    def weights(self) -> State:
        return {}

    def load_weights(self, weights: State) -> None:
        raise TypeError("A stand-in has no weights.")
