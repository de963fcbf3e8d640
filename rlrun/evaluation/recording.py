"""Plays episodes, and keeps every step of them as the arrays of a data file."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.envs.interface import one_number
from rlrun.envs.local.checked import CheckedEnv
from rlrun.experience.data.reading import flattened
from rlrun.system.files import replacing


class StepRecorder(gym.Wrapper[Any, Any, Any, Any]):
    """Notes the steps that `checked` takes from now on, in the env's own units. It lies inside
    that, which has read a step's mask by the time of the next call."""

    def __init__(self, checked: CheckedEnv) -> None:
        super().__init__(checked.env)
        self._checked, checked.env = checked, self
        self._columns: dict[str, list[Any]] = defaultdict(list)
        self._seen: dict[str, np.ndarray] = {}
        self._is_under_way = False

    def write(self, path: Path) -> None:
        self.end_episode()
        arrays: dict[str, Any] = {name: np.array(rows) for name, rows in self._columns.items()}
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez_compressed(file, **arrays)

    def reset(self, **arguments: Any) -> Any:
        self.end_episode()
        observation, info = self.env.reset(**arguments)
        self._seen = dict(self._parts_of(observation))
        return observation, info

    def step(self, action: Any) -> Any:
        if self._is_under_way:
            self._note_mask("next_masks")
        self._note_mask("masks")
        row: dict[str, Any] = dict(self._seen)
        row |= {name: np.array(part) for name, part in flattened(action, "actions")}
        observation, reward, terminated, truncated, _ = result = self.env.step(action)
        if observation is not None:  # which a terminated step may leave out
            self._seen = dict(self._parts_of(observation))
        row |= {f"next_{name}": part for name, part in self._seen.items()}
        outcome = one_number(reward, "reward"), bool(terminated), bool(truncated)
        row |= zip(("rewards", "terminations", "truncations"), outcome, strict=True)
        for name, value in row.items():
            self._columns[name].append(value)
        self._is_under_way = True
        return result

    def end_episode(self) -> None:
        """One that the step cap has cut counts as truncated."""
        if self._is_under_way:
            self._note_mask("next_masks")
            self._columns["truncations"][-1] |= not self._columns["terminations"][-1]
        self._is_under_way = False

    def _note_mask(self, name: str) -> None:
        if self._checked.mask is not None:
            self._columns[name].append(self._checked.mask.copy())

    def _parts_of(self, observation: Any) -> Iterator[tuple[str, np.ndarray]]:
        """Copies of those that a network can use."""
        for entry in self._checked.spaces.observations.entries:
            name = ".".join(["observations", *map(str, entry.path)])
            yield name, np.array(entry.part_of(observation)).reshape(entry.shape)
