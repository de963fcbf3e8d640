"""Checks recorded arrays against an env's spaces, and encodes them as its live steps would be."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rlrun.errors import ConfigError, RunError, nearest
from rlrun.experience.data.reading import Arrays, Recording
from rlrun.spaces.observations import Entry, Path
from rlrun.spaces.spaces import Spaces, View
from rlrun.spaces.structured import Leaf, leaves_of_actions

_NUMBERS_AT_ONCE = 2**17
_ROUNDING = 1e-4  # of half its range, by which an action may lie outside its bounds
_ENDINGS = ("terminations", "truncations", "dones")


class Rows(NamedTuple):
    """Some steps in their order. Observations are single frames, not yet stacked."""

    view: View
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    successor: View  # without an observation or a mask, if the recording has none


class RecordingEncoder:
    """Unless it is `with_rewards`, observations and actions are all that a recording needs."""

    def __init__(self, recording: Recording, spaces: Spaces, with_rewards: bool) -> None:
        self.recording, self.spaces, self.with_rewards = recording, spaces, with_rewards
        self._first_row = 0  # of the chunk in hand
        if not recording.n_rows:
            raise ConfigError(f"{recording.label} has no rows.")
        seen = [_name("observations", entry.path) for entry in spaces.observations.entries]
        following = [f"next_{name}" for name in seen]
        self.has_successors = any(name in recording.names for name in following)
        needed = [
            *seen,
            *(_name("actions", leaf.path) for leaf in leaves_of_actions(spaces.actions)),
        ]
        needed += following * self.has_successors + ["rewards"] * with_rewards
        for name in needed:
            self._require(name)
        self._check_endings()
        self._masks = self._name_of_masks("")
        self._next_masks = self._name_of_masks("next_") if self._masks else None
        self._wanted = {*needed, *_ENDINGS, *filter(None, [self._masks, self._next_masks])}

    @property
    def lacks_masks(self) -> bool:
        return bool(self.spaces.mask and not self._masks)

    @property
    def unused(self) -> list[str]:
        """The arrays that it leaves out, in case one is misspelt."""
        known = {*self._wanted, "rewards"}
        return [given for name, given in self.recording.names.items() if name not in known]

    def __iter__(self) -> Iterator[Rows]:
        width = sum(map(math.prod, self.spaces.observations.shapes.values()))
        self._first_row = 0
        for arrays in self.recording.chunks(max(1, _NUMBERS_AT_ONCE // width), self._wanted):
            with np.errstate(over="ignore", invalid="ignore"):
                rows = self._encode(arrays)
            self._first_row += len(rows.action)
            yield rows

    def _require(self, name: str) -> None:
        names = self.recording.names
        if name not in names:
            match = nearest(name, names.keys() - {f"next_{name}", name.removeprefix("next_")})
            advice = f"Is it {names[match]}? Rename that." if match else "Add it."
            if (whole := name.partition(".")[0]) in names:
                advice = f"In place of {names[whole]}, save one array for each of its keys."
            raise ConfigError(
                f"{self.recording.label} has no array named {name}, which this env and algorithm "
                f"need. It has {', '.join(names.values())}. {advice}"
            )

    def _check_endings(self) -> None:
        names, label = self.recording.names.keys(), self.recording.label
        if self.with_rewards and not {"dones", "truncations"} <= names:
            if "dones" in names and "terminations" not in names:
                raise ConfigError(
                    f"{label}: {self.recording.names['dones']} does not tell a time limit from a "
                    "real end. Add truncations, or save terminations and truncations instead."
                )
            self._require("terminations")
        tells_limits = self.has_successors or names & {"truncations", "dones"}
        if (self.with_rewards or self.spaces.observations.stack > 1) and not tells_limits:
            raise ConfigError(
                f"{label} does not say where its episodes end by a time limit. Add "
                "next_observations, or truncations, which is all zeros if there is no limit."
            )

    def _name_of_masks(self, prefix: str) -> str | None:
        if not (source := self.spaces.mask):
            return None
        candidates = f"{prefix}masks", f"{prefix}observations.{source.name}"
        return next((name for name in candidates if name in self.recording.names), None)

    def _encode(self, arrays: Arrays) -> Rows:
        action = self._actions(arrays)
        never = np.zeros(len(action), bool)
        flags = {name: self._flags(arrays, name, 1)[:, 0] for name in _ENDINGS if name in arrays}
        truncated, done = flags.get("truncations", never), flags.get("dones", never)
        terminated = flags.get("terminations", done & ~truncated)
        reward = np.zeros(len(action), np.float32)
        if self.with_rewards:
            reward = self._finite(arrays, "rewards", [1])[:, 0].astype(np.float32)

        mask, next_mask = (self._mask(arrays, name) for name in (self._masks, self._next_masks))
        if mask is not None and self._masks:
            offsets = [head.start for head in self.spaces.actions.heads]
            chosen = action[:, : len(offsets)].astype(np.int64) + offsets
            is_legal = np.take_along_axis(mask, chosen, axis=1)
            self._check(self._masks, is_legal, "forbids the action that was taken there")
        view = View(self._observations(arrays, "observations"), mask)
        following = self._observations(arrays, "next_observations") if self.has_successors else {}
        ended = terminated | truncated | done
        return Rows(view, action, reward, terminated, ended, View(following, next_mask))

    def _observations(self, arrays: Arrays, prefix: str) -> Arrays:
        observations = self.spaces.observations
        obs = {name: self._entry(arrays, prefix, e) for name, e in observations.images.items()}
        if parts := [self._entry(arrays, prefix, entry) for entry in observations.flat]:
            obs["vector"] = np.concatenate(parts, axis=1, dtype=observations.dtype)
        return obs

    def _entry(self, arrays: Arrays, prefix: str, entry: Entry) -> np.ndarray:
        name, alone = _name(prefix, entry.path), replace(entry, path=[])
        values = self._shaped(arrays, name, entry.shape)
        if (encoded := alone.encode_batch(values, len(values))) is not None:
            return encoded
        rows = []
        for row, value in enumerate(values):
            try:
                rows.append(alone.encode(value))
            except RunError as error:
                raise self._error(name, row, f"cannot be used: {error}") from None
        return np.array(rows)

    def _actions(self, arrays: Arrays) -> np.ndarray:
        leaves = sorted(leaves_of_actions(self.spaces.actions), key=lambda leaf: leaf.columns.start)
        return np.concatenate([self._leaf(arrays, leaf) for leaf in leaves], axis=1)

    def _leaf(self, arrays: Arrays, leaf: Leaf) -> np.ndarray:
        name, actions = _name("actions", leaf.path), leaf.actions
        values = self._finite(arrays, name, actions.shape).reshape(-1, actions.size)
        low, high, centre, radius = actions.bounds
        bounds = " to ".join(f"{e[0]:g}" if actions.size == 1 else str(e) for e in (low, high))
        if not actions.continuous:
            fits = (values % 1 == 0) & (values >= low) & (values <= high)
            self._check(name, fits, f"is not a whole number from {bounds}", values)
            return values - low
        slack = _ROUNDING * radius
        fits = (values >= low - slack) & (values <= high + slack)
        self._check(name, fits, f"lies outside {bounds}. If the env clips it, clip it too", values)
        return (np.clip(values, low, high) - centre) / np.where(radius, radius, 1)

    def _mask(self, arrays: Arrays, name: str | None) -> np.ndarray | None:
        if name is None:
            return None
        masks = arrays[name]  # as from a live env, each head may have a row of its own
        flat = {name: masks.reshape(len(masks), -1)}
        return self._flags(flat, name, sum(self.spaces.actions.counts))

    def _flags(self, arrays: Arrays, name: str, width: int) -> np.ndarray:
        values = self._shaped(arrays, name, [width])
        self._check(name, (values == 0) | (values == 1), "must be 0 or 1", values)
        return values.astype(bool)

    def _finite(self, arrays: Arrays, name: str, shape: list[int]) -> np.ndarray:
        values = self._shaped(arrays, name, shape).astype(np.float64)
        self._check(name, np.isfinite(values.astype(np.float32)), "must be finite", values)
        return values

    def _shaped(self, arrays: Arrays, name: str, shape: list[int]) -> np.ndarray:
        """Axes of length 1 may come and go."""
        values = arrays[name]
        if [n for n in values.shape[1:] if n != 1] != [n for n in shape if n != 1]:
            wanted = tuple(shape) if math.prod(shape) > 1 else "one number"
            raise ConfigError(
                f"{self.recording.label}: each row of {self.recording.names[name]} has shape "
                f"{values.shape[1:]}, and the env needs {wanted}."
            )
        return values.reshape(len(values), *shape)

    def _check(
        self, name: str, is_right: np.ndarray, fault: str, values: np.ndarray | None = None
    ) -> None:
        if not is_right.all():
            place = tuple(np.argwhere(~is_right)[0])
            found = "" if values is None else f"holds {values[place]:g}, which "
            raise self._error(name, place[0], found + fault)

    def _error(self, name: str, row: int, text: str) -> ConfigError:
        recording = self.recording
        where = f"row {self._first_row + row} of {recording.names[name]}"
        return ConfigError(f"{recording.label}: {where} {text}.")


def _name(prefix: str, path: Path) -> str:
    return ".".join(itertools.chain([prefix], map(str, path)))
