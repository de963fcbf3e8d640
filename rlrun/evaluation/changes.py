"""What callbacks have done to the evaluation env, which is made anew for each evaluation."""

from typing import Any

from rlrun.core.state import State
from rlrun.envs.calls import Call
from rlrun.envs.interface import wrappers_of
from rlrun.envs.local.checked import CheckedEnv
from rlrun.resuming.inventory import Inventory


class EnvChanges:
    """The calls to repeat on each new env. Those of `setup` are not saved: a resume makes them."""

    def __init__(self) -> None:
        self._of_setup: list[Call] = []
        self._later: list[Call] = []
        self.names: list[str] = []  # of the calls that were seen to change the env

    def repeat(self, env: CheckedEnv) -> None:
        for call in [*self._of_setup, *self._later]:
            env.call(call)

    def add(self, env: CheckedEnv, call: Call, is_setup: bool) -> tuple[list[Any], bool]:
        """Makes a call on an env that has had the others. Returns its results, and whether it was
        seen to change the env."""
        layers = [env.env.unwrapped, *wrappers_of(env.env)]
        before = Inventory(layers)
        results = env.call(call)
        after = Inventory(layers)
        has_changed = before.checksums != after.checksums
        if has_changed or after.hidden:
            calls = self._of_setup if is_setup else self._later
            if call.is_assignment:
                calls[:] = [c for c in calls if not (c.is_assignment and c.name == call.name)]
            calls.append(call)
        if has_changed and call.name not in self.names:
            self.names.append(call.name)
        return results, has_changed

    def gaps(self) -> list[str]:
        """What a checkpoint cannot hold."""
        return [
            f"the evaluation env's {name} was given an object that no checkpoint holds"
            for name in dict.fromkeys(call.name for call in self._later if not call.is_storable)
        ]

    def state_dict(self) -> State:
        calls = [call.to_state() for call in self._later if call.is_storable]
        return {"calls": calls, "names": self.names}

    def load_state_dict(self, state: State) -> None:
        self._later = [Call(**call) for call in state["calls"]]
        self.names = state["names"]
