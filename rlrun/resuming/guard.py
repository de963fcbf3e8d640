"""A callback or an algorithm of the user's, with the state that its `state_dict` does not give."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from rlrun.core.state import State
from rlrun.resuming.keeper import Keeper
from rlrun.usercode.sandbox import Sandbox


class Guard:
    """`parts` run inside `sandbox`. If they have a `state_dict` of their own, they `vouch` for
    what cannot be looked into."""

    def __init__(self, sandbox: Sandbox, parts: Sequence[Any], vouch: bool) -> None:
        self.sandbox, self._parts, self._vouch = sandbox, parts, vouch
        self._keeper: Keeper | None = None
        self._saved: State | None = None

    def start(self) -> list[str]:
        """Call it when the parts are ready. Returns how they differ from the saved ones."""
        if self._keeper:
            return []
        self._keeper = Keeper(lambda: self._parts)
        if not (saved := self._saved):
            return []
        self.sandbox.load_state_dict(saved["globals"])
        self._keeper.put_back(saved["inventory"])
        verdict = self._keeper.compare(saved["inventory"])
        if self._vouch:
            verdict = dataclasses.replace(verdict, hidden={})
        if saved.get("has_new_settings"):  # they are meant to differ
            verdict = dataclasses.replace(verdict, altered=verdict.edited_code)
        if saved.get("has_new_base"):  # the classes of ours that they build on have been rewritten
            verdict = dataclasses.replace(verdict, altered=[])
        return verdict.problems()

    def state_dict(self) -> State | None:
        if not self._keeper:
            return self._saved
        return {"globals": self.sandbox.state_dict(), "inventory": self._keeper.state_dict()}

    def load_state_dict(self, state: State | None) -> None:
        self._saved = state
