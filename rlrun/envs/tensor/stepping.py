"""Steps a simulator that resets in the same step, and never waits for its device.

Nothing here branches on a value. What the host must know, which is the episodes' totals and any
NaN, is kept as an array for each step, and many steps are read at once.
"""

import math
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from rlrun.core.handles import Handle
from rlrun.envs.batch import Step
from rlrun.envs.episodes import SUCCESS, Episode, EpisodeTracker
from rlrun.envs.info import as_number, entries_of, look_up
from rlrun.envs.tensor.arrays import is_tensor
from rlrun.envs.tensor.simulator import Result, Simulator
from rlrun.errors import Diverged, RunError
from rlrun.spaces.observations import Entry, Obs
from rlrun.spaces.spaces import Spaces, View

_MOST_UNREAD_STEPS = 32
_RUNNING, _TERMINATED, _TIMED_OUT = range(3)
_SOUND, _BAD_REWARD, _BAD_OBSERVATION, _BAD_ACTION = range(4)


class Device(Protocol):
    """Where the arrays are: a backend, or `Host`."""

    def keep(self, array: np.ndarray, rows: int | None = None) -> Any: ...

    def adopt(self, given: Any) -> Any: ...

    def release(self, array: Any) -> Any: ...


def why_read_each_step(simulator_mode: str, spaces: Spaces) -> str | None:
    """What only the general `Stepper` can do, which works on the host."""
    if simulator_mode != "SAME_STEP":
        return f"its reset mode is {simulator_mode}"
    if spaces.mask:
        return "it has action masks"
    if spaces.actions.kind in ("Dict", "Tuple"):
        return f"its actions are a {spaces.actions.kind}"
    has_choices = any(entry.kind == "one_hot" for entry in spaces.observations.entries)
    return "it has a Discrete observation" if has_choices else None


class TensorStepper:
    """Writes what the simulator gives into `view` and `latest`, and in time into the `tracker`."""

    def __init__(
        self,
        simulator: Simulator,
        spaces: Spaces,
        view: View,
        latest: Step,
        tracker: EpisodeTracker,
        device: Device,
    ) -> None:
        self._simulator, self._spaces, self._device = simulator, spaces, device
        self._view, self._latest, self._tracker = view, latest, tracker
        self._count = simulator.num_envs
        self._unread: list[Any] = []
        self.is_aged = np.zeros(self._count, bool)  # its episode began part of the way through

    def reset(self, seed: int) -> None:
        self._unread.clear()
        self._tracker.begin(np.ones(self._count, bool))
        frames, is_sound = _mended(self._frames(self._simulator.reset(seed)[0]))
        _raise_first(np.where(np.asarray(is_sound), _SOUND, _BAD_OBSERVATION))
        for name, stack in self._spaces.observations.first_stack(frames, axis=1).items():
            self._view.obs[name][...] = stack

    def step(self, actions: np.ndarray) -> Step:
        layout, view, latest = self._spaces.observations, self._view, self._latest
        chosen, has_action = _mended({"action": actions})
        decoded = self._spaces.actions.decode_batch(chosen["action"])
        result = self._simulator.step(self._device.release(decoded))
        reward = self._column(result.reward, "a reward", np.float32)
        terminated = self._column(result.terminated, "a flag `terminated`", bool)
        ended = terminated | self._column(result.truncated, "a flag `truncated`", bool)
        frames, is_sound = _mended(self._frames(result.observations))

        last = view.obs  # the state before the step is near the lost one, unlike the reset one
        if result.final is not None:
            final, has_final = _mended(self._frames(result.final))
            last = layout.next_stack(view.obs, final, axis=1)
            is_sound = is_sound & (has_final | terminated | ~ended)
        following = layout.next_stack(view.obs, frames, axis=1)
        for name, stack in _where(ended, last, following).items():
            latest.successor.obs[name][...] = stack
        if layout.stack > 1:
            following = _where(ended, layout.first_stack(frames, axis=1), following)
        for name, stack in following.items():
            view.obs[name][...] = stack

        has_reward = np.isfinite(reward)
        latest.reward[...] = np.where(has_reward, reward, 0)
        latest.terminated[...], latest.ended[...] = terminated, ended
        fault = np.where(is_sound, np.where(has_reward, _SOUND, _BAD_REWARD), _BAD_OBSERVATION)
        ending = np.where(terminated, _TERMINATED, np.where(ended, _TIMED_OUT, _RUNNING))
        numbers = self._numbers(result, ended)
        columns = [np.where(has_action, fault, _BAD_ACTION), ending, reward, *numbers]
        self._unread.append(np.stack([each.astype(np.float32) for each in columns]))
        if latest.info is not None:
            latest.info[...] = np.stack(numbers[1 + len(self._tracker.kinds) :], axis=1)
        if isinstance(reward, Handle) and len(self._unread) < _MOST_UNREAD_STEPS:
            return latest
        return latest._replace(episodes=self.catch_up())

    def catch_up(self) -> list[Episode]:
        """Reads the steps that have not been read. Returns the episodes that ended in them."""
        steps, self._unread, tracker, episodes = self._unread, [], self._tracker, list[Episode]()
        for fault, ending, reward, success, *numbers in (
            np.asarray(np.stack(steps)) if steps else ()
        ):
            _raise_first(fault)
            returns, lengths, successes = tracker.totals.T[: SUCCESS + 1]
            returns += reward
            lengths += 1
            np.copyto(successes, success, where=~np.isnan(success))
            if numbers:
                tracker.add_numbers(np.stack(numbers, axis=1))
            if (ended := ending != _RUNNING).any():
                is_whole = ended & ~(self.is_aged & (ending == _TIMED_OUT))
                episodes += map(tracker.episode, tracker.totals[is_whole].tolist())
                tracker.begin(ended)
                self.is_aged &= ~ended
        return episodes

    def _frames(self, batch: Any) -> Obs:
        layout = self._spaces.observations
        frames = {name: self._entry(entry, batch) for name, entry in layout.images.items()}
        if flat := [self._entry(entry, batch) for entry in layout.flat]:
            frames["vector"] = flat[0] if len(flat) == 1 else np.concatenate(flat, axis=1)
        return frames

    def _entry(self, entry: Entry, batch: Any) -> Any:
        try:
            given = self._adopt(entry.part_of(batch))
        except (LookupError, TypeError):
            raise RunError(f"the {entry.label} is missing") from None
        is_spoilt = entry.dtype == "uint8" and given.dtype.kind == "f"
        if is_spoilt or given.shape != (self._count, *entry.shape):
            raise RunError(
                f"the {entry.label} is {given.dtype} of shape {given.shape}, and its space says "
                f"{entry.dtype} of shape {tuple(entry.shape)} for each of {self._count} envs"
            )
        given = given.astype(entry.dtype, copy=False)
        if entry.kind != "image":
            return given.reshape(self._count, -1)
        *others, height, width, channels = range(given.ndim)
        given = given.transpose(*others, channels, height, width) if entry.channels_last else given
        return given.reshape(self._count, *entry.image_shape)

    def _column(self, given: Any, field: str, dtype: type) -> Any:
        if (column := self._adopt(given)).size != self._count:
            raise RunError(f"step() must give {field} for each of {self._count} envs")
        return column.astype(dtype, copy=False).reshape(self._count)

    def _adopt(self, given: Any) -> Any:
        return self._device.adopt(given) if is_tensor(given) else np.asarray(given)

    def _numbers(self, result: Result, ended: Any) -> list[Any]:
        """The success flag, and then each key that is read. NaN stands for none."""
        reader = self._tracker.reader
        if reader.keys:
            found = {key: self._fault_of(value) for key, value in entries_of(result.info)}
            reader.offered.add({k: v for k, v in found.items() if "._" not in f".{k}"})
        numbers = []
        for key in ("is_success", *reader.keys):
            number = self._number(result.info, key)
            if result.final_info is not None:
                number = np.where(ended, self._number(result.final_info, key), number)
            numbers.append(np.zeros_like(ended, np.float32) + number)
        return numbers

    def _number(self, info: Mapping[str, Any], key: str) -> Any:
        if (given := look_up(info, key)) is None or self._fault_of(given):
            return np.float32(math.nan)
        number = self._adopt(given).astype(np.float32).ravel()
        flags = info.get(f"_{key}")
        return number if flags is None else np.where(self._adopt(flags), number, math.nan)

    def _fault_of(self, value: Any) -> str:
        if not (is_tensor(value) or isinstance(value, np.ndarray)):
            return as_number(value)[1]
        return "" if math.prod(value.shape) in (1, self._count) else "an array"


def _mended(parts: Obs) -> tuple[Obs, Any]:
    """With zeros for NaN and inf, so that the weights stay finite until the fault is read, and
    whether each row was sound."""
    is_sound: Any = np.True_
    mended = dict(parts)
    for name, part in parts.items():
        if part.dtype.kind == "f":
            is_finite = np.isfinite(part)
            if isinstance(part, Handle) or not is_finite.all():
                mended[name] = np.where(is_finite, part, 0)
                is_sound = is_sound & is_finite.reshape(len(part), -1).all(axis=1)
    return mended, is_sound


def _where(rows: Any, chosen: Obs, others: Obs) -> Obs:
    return {
        name: np.where(rows.reshape(-1, *[1] * (part.ndim - 1)), chosen[name], part)
        for name, part in others.items()
    }


def _raise_first(faults: np.ndarray) -> None:
    for row in np.flatnonzero(faults)[:1]:
        if faults[row] == _BAD_ACTION:
            raise Diverged("The policy's actions hold NaN or inf. Try a lower algo.lr.")
        what = "reward is" if faults[row] == _BAD_REWARD else "observation holds"
        raise RunError(f"in copy {row}, the {what} NaN or inf")
