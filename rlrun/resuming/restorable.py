"""The one protocol by which a single or a vector env is saved in mid-episode, and brought back.

Envs cannot be copied: a pickled MuJoCo, Box2D or ALE env silently comes back as a new one. So a
new env repeats its recent steps, or takes its own `load_state_dict`. A keeper then puts back what
outlives an episode, and compares all that the env holds with what it held. If the steps could not
be repeated, its values alone must be shown to decide its future, or else a new episode begins.
"""

import copy
import dataclasses
from abc import ABC, abstractmethod
from collections import deque
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple

from rlrun.core.state import State, checksum, split
from rlrun.errors import located
from rlrun.resuming import kinds
from rlrun.resuming.action_log import not_repeated
from rlrun.resuming.inventory import BulkChecksums
from rlrun.resuming.keeper import Keeper
from rlrun.usercode.effects import SideEffect, forbidding_effects
from rlrun.usercode.sandbox import Sandbox

Calls = deque[tuple[int, State]]  # those of the callbacks, each after the steps since it was made

STEPS_AHEAD = 20
NO_STEPS_KEPT = "its steps cannot be repeated"


class Restored(NamedTuple):
    """How a resume left one env."""

    has_restarted: bool  # a new episode had to begin
    problem: str | None  # what is not as it was


class Restorable(ABC):
    """Call `rebuild` and then `settle` with what `state_dict` gave."""

    sandbox: Sandbox
    spares_the_world: bool  # its steps must be stopped before they have a side effect
    _keeper: Keeper | None = None
    _restored: State | None = None  # the inventory that it was found to match
    _acts_on_the_world = False  # as repeating its steps has shown
    _failure: str | None = None  # why it is not at the saved state

    @abstractmethod
    def _layers(self) -> list[Any]:
        """The env, and then its wrappers from the innermost outwards."""

    @abstractmethod
    def _seen(self) -> State:
        """What rlrun itself keeps of the episode."""

    @abstractmethod
    def _set_seen(self, seen: State) -> None: ...

    @abstractmethod
    def _repeat_call(self, call: State) -> None: ...

    @abstractmethod
    def _repeat_steps(self, state: State, calls: Calls) -> str | None:
        """Returns why that does not lead to the saved state, if it does not."""

    @abstractmethod
    def _look_ahead(self) -> int:
        """Takes `STEPS_AHEAD` steps, by the same actions each time. Returns their checksum."""

    @abstractmethod
    def _restart(self, state: State, seed: int) -> None: ...

    def _holders(self) -> list[Any]:
        """The objects whose attributes a keeper can put back."""
        return self._layers()

    def _is_trusted(self, kind: str, state: State) -> bool:
        """Whether repeating the steps is known to restore objects of this hidden kind."""
        return False

    def watch(self, bulk: BulkChecksums | None = None) -> None:
        """From now on a checkpoint records all that the env holds."""
        self._keeper = self._keeper or Keeper(self._holders, bulk)

    def shielding_generators(self) -> AbstractContextManager[None]:
        return self._keeper.shielding_generators() if self._keeper else nullcontext()

    def own_states(self) -> State:
        """What the `state_dict` methods of the env and its wrappers give."""
        with self.sandbox if (savers := self._savers()) else nullcontext():
            states = [layer.state_dict() for layer in savers]
        split({"state_dict()": states})
        return {"own": states}

    def state_dict(self, bulk: BulkChecksums | None = None) -> State:
        """An env that fails to give its state costs its episode, and never the checkpoint."""
        try:
            return self.own_states() | {
                "seen": self._seen(),
                "globals": self.sandbox.state_dict(),
                "was_shared": self.sandbox.was_shared,
                "inventory": self._keeper and self._keeper.state_dict(bulk),
            }
        except Exception as error:
            return {"lost": f"reading its state failed: {located(error)}"}

    def rebuild(self, state: State) -> None:
        """All copies do this before any does `settle`, since their code may share variables."""
        self._failure = state.get("lost", "it was saved as a compiled env")
        calls, is_whole = deque(state["calls"]), "seen" in state
        if calls or (is_whole and state["inventory"]):
            self.watch()
        if self._keeper:
            self._keeper.remember_start()
        try:
            if is_whole:
                self._failure = self._repeat_steps(state, calls)
            self._repeat_calls(calls, steps_ago=0)
            if is_whole and state["own"]:
                self._failure = self._load_own(state) or self._failure
        except Exception as error:  # an env in another state may well refuse the old actions
            self._failure = f"restoring it raised {located(error)}"
            with suppress(Exception):  # its new episode should still be at the right level
                self._repeat_calls(calls, steps_ago=0)

    def settle(self, state: State, spare_seed: int) -> Restored:
        problems = []
        if "seen" in state:
            if state["globals"]:
                self.sandbox.load_state_dict(state["globals"])
            if self._keeper and state["inventory"]:
                problems = self._put_back(self._keeper, state)
                self._restored = None if problems or self._failure else state["inventory"]
            elif self._keeper:
                problems = ["was saved without the record that would let it be checked"]
            if state["was_shared"]:
                problems.append("had to share the global generators with another thread")
        if self._failure:
            self._restart(state, spare_seed)
            problems.insert(0, f"begins a new episode, because {self._failure}")
        return Restored(bool(self._failure), ". It ".join(problems) or None)

    def changed_since_restored(self) -> list[str]:
        """Call it once, when the callbacks have started. They may have set the env up afresh."""
        saved, self._restored = self._restored, None
        return self._keeper.compare(saved).lost if self._keeper and saved else []

    def _savers(self) -> list[Any]:
        methods = "state_dict", "load_state_dict"
        return [each for each in self._layers() if all(hasattr(each, name) for name in methods)]

    def _repeat_calls(self, calls: Calls, steps_ago: int) -> None:
        """Makes, and removes, those that are at least that old."""
        while calls and calls[0][0] >= steps_ago:
            with forbidding_effects(False):  # they set the env up, as its constructor does
                self._repeat_call(calls.popleft()[1])

    def _load_own(self, state: State) -> str | None:
        states = copy.deepcopy(state["own"])  # the env may change what it is handed
        with self.sandbox:
            for layer, own in zip(self._savers()[-len(states) :], states, strict=True):
                layer.load_state_dict(own)
        self._set_seen(state["seen"])
        now = self.own_states()["own"][-len(states) :]
        if checksum({"own": now}) != checksum({"own": state["own"]}):
            return "its load_state_dict() did not bring back what its state_dict() gave"
        return None

    def _put_back(self, keeper: Keeper, state: State) -> list[str]:
        saved, has_written = state["inventory"], False
        if not self._failure or self._acts_on_the_world:  # its counters should still go on
            has_written = keeper.put_back(saved)
        elif not (obstacle := self._why_values_fall_short(keeper, state)):
            self._failure = None
        elif self._failure == NO_STEPS_KEPT:
            self._failure = obstacle
            return []
        verdict = keeper.compare(saved)
        # Steps that began from other values than the episode did may have misled a simulator.
        hidden = {
            name: kind
            for name, kind in verdict.hidden.items()
            if not self._is_vouched_for(name) and (has_written or not self._is_trusted(kind, state))
        }
        return dataclasses.replace(verdict, hidden=hidden).problems()

    def _is_vouched_for(self, slot: str) -> bool:
        """A layer's `state_dict` speaks for that layer, and the env's also for all the rest."""
        holder, layers = slot.partition(".")[0].rstrip("'"), self._layers()
        named = [layer for layer in layers if type(layer).__name__ == holder]
        return all(layer in self._savers() for layer in named or layers[:1])

    def _why_values_fall_short(self, keeper: Keeper, state: State) -> str | None:
        """They must all be back, and decide its future: it may also read a file or the clock."""
        verdict = keeper.compare(state["inventory"])
        core: Any = type(self._layers()[0])
        if hidden := [core.__name__] if kinds.has_native_state(core) else list(verdict.hidden):
            return f"rlrun cannot look into {hidden[0]}. Save that in state_dict(), if you can"
        if verdict.altered and self._failure != NO_STEPS_KEPT:
            return f"it {verdict.problems()[0]}"
        futures: list[int] = []
        try:
            if self.spares_the_world:
                keeper.refuse_open_connections()
            if self._failure == NO_STEPS_KEPT:
                self._look_ahead()  # a new env may share arrays that a running one keeps apart
            while not (problem := self._adopt(keeper, state)) and len(futures) < 2:
                futures.append(self._look_ahead())
        except SideEffect as effect:
            return not_repeated(effect)
        except Exception as error:  # an env with a mix of old and new values may well fail
            return f"restoring it raised {located(error)}"
        return problem or (None if futures[0] == futures[1] else "one state led to different steps")

    def _adopt(self, keeper: Keeper, state: State) -> str | None:
        if state["own"] and (problem := self._load_own(state)):
            return problem
        keeper.put_back(state["inventory"])
        self.sandbox.load_state_dict(state["globals"])
        self._set_seen(state["seen"])
        verdict = dataclasses.replace(keeper.compare(state["inventory"]), hidden={})
        return " and ".join(f"it {each}" for each in verdict.problems()) or None
