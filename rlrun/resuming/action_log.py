"""The record from which an env's recent past can be played again."""

from dataclasses import dataclass, field

import numpy as np

from rlrun.core.state import State
from rlrun.spaces.actions import Actions
from rlrun.usercode.effects import SideEffect
from rlrun.usercode.sandbox import export

MOST_REPEATED = 2_000_000  # steps; this bounds the memory of an episode that never ends

# Reading an env's generators takes as long as several steps, so short episodes share an origin.
_SHORTEST_STRETCH = 32


def not_repeated(effect: SideEffect) -> str:
    """Why an env begins a new episode on resume."""
    return (
        f"it {effect}, and repeating its steps would act there again. Give it state_dict() "
        "and load_state_dict(), or resume with env.repeat_side_effects=true"
    )


@dataclass
class _Stretch:
    origin: State  # the seed of its first reset, or else the generators just before that
    actions: bytearray = field(default_factory=bytearray)
    returns: list[float] = field(default_factory=list)  # of the episodes that have ended in it


class ActionLog:
    """The actions since a reset, and what that reset started from.

    With `overlap`, a young stretch is saved together with the one before it. Repeating no steps
    would pass for any env, however unrepeatable.
    """

    def __init__(self, actions: Actions, overlap: bool) -> None:
        self._type = actions.exact_type
        self._step_bytes, self._overlap = 8 * actions.size, overlap
        self._stretches: list[_Stretch] = []  # empty if there has been too much to keep

    @property
    def wants_an_origin(self) -> bool:
        return not self._stretches or self._steps(self._stretches[-1]) >= _SHORTEST_STRETCH

    @property
    def seed(self) -> int | None:
        return self._stretches[0].origin["seed"] if self._stretches else None

    def clear(self) -> None:
        self._stretches = []

    def begin(self, origin: State) -> None:
        continues = self._overlap and origin["seed"] is None
        self._stretches = [*(self._stretches[-1:] if continues else ()), _Stretch(origin)]

    def add(self, action: bytes) -> None:
        """Takes the bytes of an array of the actions' `exact_type`."""
        if self._stretches:
            recorded = self._stretches[-1].actions
            recorded += action
            if len(recorded) > MOST_REPEATED * self._step_bytes:
                self.clear()

    def end_episode(self, total_reward: float) -> None:
        if self._stretches:
            self._stretches[-1].returns.append(total_reward)

    def state_dict(self) -> State:
        if not self._stretches:
            return {"origin": {}, "actions": None, "returns": None}
        stretches = self._stretches[-1:] if self.wants_an_origin else self._stretches
        origin = dict(stretches[0].origin)
        if isinstance(origin.get("globals"), tuple):
            origin["globals"] = export(origin["globals"])
        actions = b"".join(stretch.actions for stretch in stretches)
        returns = [each for stretch in stretches for each in stretch.returns]
        return {"origin": origin, "actions": np.frombuffer(actions, self._type), "returns": returns}

    def load_state_dict(self, state: State) -> None:
        self.clear()
        if state["actions"] is not None:
            actions = bytearray(state["actions"].tobytes())
            self._stretches = [_Stretch(state["origin"], actions, list(state["returns"] or ()))]

    def _steps(self, stretch: _Stretch) -> int:
        return len(stretch.actions) // self._step_bytes
