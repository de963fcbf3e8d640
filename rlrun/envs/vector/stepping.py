"""Steps a vector env in any of its three reset modes, so that no transition crosses a reset."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rlrun.core.state import State
from rlrun.envs.batch import Step
from rlrun.envs.episodes import Episode
from rlrun.envs.interface import reset_env, step_env
from rlrun.envs.making import atari
from rlrun.envs.making.vector import VectorEnv, reset_mode
from rlrun.envs.vector.info import BatchTally
from rlrun.envs.vector.reading import BatchReader
from rlrun.errors import RunError
from rlrun.spaces.observations import Obs
from rlrun.spaces.spaces import Spaces
from rlrun.spaces.view import View

_UNTOLD = -1  # in place of a success flag


class Stepper:
    """Writes what `env` returns into `view` and `latest`, and keeps count of the episodes.

    An env that resets on the next step spends that step on the reset. Its row is then not valid.
    """

    def __init__(
        self,
        env: VectorEnv,
        spaces: Spaces,
        view: View,
        latest: Step,
        is_atari: bool,
        reductions: Mapping[str, str],
    ) -> None:
        self.env = env
        self._spaces = spaces
        self._view = view
        self._latest = latest
        self._is_atari = is_atari
        self._mode = reset_mode(env)
        self._reader = BatchReader(env, spaces)
        self._all = np.ones(env.num_envs, bool)
        self._returns = np.zeros(env.num_envs)
        self._lengths = np.zeros(env.num_envs, np.int64)
        self._successes = np.full(env.num_envs, _UNTOLD)
        self._lives = np.zeros(env.num_envs, np.int64)
        self._awaits_reset = np.zeros(env.num_envs, bool)
        self._tally = BatchTally(reductions, env.num_envs) if reductions else None

    def reset(self, seed: int) -> None:
        self._awaits_reset[:] = False
        observations, info = reset_env(self.env, seed)
        self._begin(self._all, self._reader.frames(observations), observations, info)

    def step(self, actions: np.ndarray) -> Step:
        reader, view, latest = self._reader, self._view, self._latest
        result = step_env(self.env, self._spaces.actions.decode_batch(actions))
        observations, info = result[0], result[4]
        rewards = reader.rewards(result[1])
        terminated = reader.column(result[2], "a flag `terminated`", bool)
        ended = terminated | reader.column(result[3], "a flag `truncated`", bool)
        frames = reader.frames(observations)
        resetting = self._awaits_reset.copy()
        n_resetting = int(np.count_nonzero(resetting))
        if n_resetting:
            self._check_were_reset(resetting, rewards, ended)

        _push(latest.successor.obs, view.obs, frames)
        if latest.successor.mask is not None:
            live = self._all if self._mode is AutoresetMode.SAME_STEP else ~ended
            latest.successor.mask[...] = reader.masks(observations, info, live)
        for source, target in zip(latest.successor.arrays(), view.arrays(), strict=True):
            target[...] = source

        self._returns += rewards
        self._lengths += 1
        self._note_successes(info, ~ended if self._mode is AutoresetMode.SAME_STEP else self._all)
        if self._tally:  # with a `final_info`, the rest is of the reset in the rows that ended
            self._tally.add(info, ~ended if self._has_final_info(info) else ~resetting)
        if self._is_atari:
            rewards, lost_life = atari.learning_signal(rewards, self._lives, info["lives"])
            self._lives[:] = info["lives"]
            terminated |= lost_life & ~ended
        latest.reward[:] = rewards
        latest.terminated[:] = terminated
        latest.ended[:] = ended | resetting

        episodes = self._end_episodes(ended, frames, observations, info) if ended.any() else []
        self._awaits_reset[:] = ended if self._mode is AutoresetMode.NEXT_STEP else False
        if not n_resetting:
            return Step(*latest[:4], episodes)
        if self._spaces.observations.stack > 1 or self._is_atari or view.mask is not None:
            self._begin(resetting, frames, observations, info)
        else:  # the view is right already
            self._clear_tallies(resetting, info)
        return Step(*latest[:4], episodes, ~resetting, n_resetting)

    def read_masks_again(self) -> None:
        """If a method gives them. Those in an observation or an info wait for the next step."""
        source = self._spaces.mask
        if self._view.mask is not None and source and source.place == "method":
            self._view.mask[...] = self._reader.masks(None, {}, live=~self._awaits_reset)

    def state_dict(self) -> State:
        state: State = {name: array.copy() for name, array in self._arrays().items()}
        return state | {"info": self._tally.state_dict()} if self._tally else state

    def load_state_dict(self, state: State) -> None:
        for name, array in self._arrays().items():
            array[...] = state[name]
        if self._tally:
            self._tally.load_state_dict(state["info"])

    def _arrays(self) -> dict[str, np.ndarray]:
        own = {
            "returns": self._returns,
            "lengths": self._lengths,
            "successes": self._successes,
            "lives": self._lives,
            "awaits_reset": self._awaits_reset,
        }
        return own | {f"view{index}": each for index, each in enumerate(self._view.arrays())}

    def _end_episodes(
        self, ended: np.ndarray, frames: Obs, observations: Any, info: Mapping[str, Any]
    ) -> list[Episode]:
        if self._mode is AutoresetMode.SAME_STEP:
            for row in np.flatnonzero(ended).tolist():
                self._restore_successor(row, info)
        columns = (each[ended].tolist() for each in (self._returns, self._lengths, self._successes))
        episodes = [
            Episode(reward, length, None if success == _UNTOLD else bool(success))
            for reward, length, success in zip(*columns, strict=True)
        ]
        if self._tally:
            episodes = list(map(self._tally.complete, episodes, np.flatnonzero(ended).tolist()))
        if self._mode is AutoresetMode.DISABLED:
            frames, observations, info = self._reset_some(ended)
        if self._mode is not AutoresetMode.NEXT_STEP:
            self._begin(ended, frames, observations, info)
        return episodes

    def _restore_successor(self, row: int, info: Mapping[str, Any]) -> None:
        """The env has returned the first observation of the next episode in its place."""
        successor = self._latest.successor
        frame, mask, final_info = self._reader.final(info, row, self._latest.terminated[row])
        for name, part in (frame or {}).items():
            successor.obs[name][row, -len(part) :] = part
        if successor.mask is not None:
            successor.mask[row] = mask
        if final_info.get("is_success") is not None:
            self._successes[row] = bool(final_info["is_success"])
        if self._tally and self._has_final_info(info):
            self._tally.add_row(final_info, row)

    def _has_final_info(self, info: Mapping[str, Any]) -> bool:
        return self._mode is AutoresetMode.SAME_STEP and "final_info" in info

    def _reset_some(self, ended: np.ndarray) -> tuple[Obs, Any, Mapping[str, Any]]:
        observations, info = self.env.reset(options={"reset_mask": ended.copy()})
        frames = self._reader.frames(observations)
        for name, frame in frames.items() if self.env is self.env.unwrapped else ():
            if not np.array_equal(frame[~ended], self._view.obs[name][~ended, -frame.shape[1] :]):
                raise RunError(
                    'reset(options={"reset_mask": mask}) must reset only the copies in the mask, '
                    "and return the observations of all"
                )
        return frames, observations, info

    def _begin(
        self, rows: np.ndarray, frames: Obs, observations: Any, info: Mapping[str, Any]
    ) -> None:
        """Starts an episode in each of `rows`."""
        firsts = {name: frame[rows] for name, frame in frames.items()}
        stack = self._spaces.observations.first_frames(firsts)
        for name in frames:
            self._view.obs[name][rows] = np.concatenate([frame[name] for frame in stack], axis=1)
        if self._view.mask is not None:
            self._view.mask[rows] = self._reader.masks(observations, info, live=rows)[rows]
        if self._is_atari:
            self._lives[rows] = info["lives"][rows]
        self._clear_tallies(rows, info)

    def _clear_tallies(self, rows: np.ndarray, info: Mapping[str, Any]) -> None:
        if self._tally:
            is_of_the_step = self._mode is AutoresetMode.SAME_STEP and "final_info" not in info
            self._tally.begin({} if is_of_the_step and self._lengths.any() else info, rows)
        self._returns[rows] = 0
        self._lengths[rows] = 0
        self._successes[rows] = _UNTOLD

    def _note_successes(self, info: Mapping[str, Any], rows: np.ndarray) -> None:
        if info.get("is_success") is not None:
            is_told, flags = self._reader.successes(info)
            np.copyto(self._successes, flags, where=is_told & rows)

    def _check_were_reset(
        self, resetting: np.ndarray, rewards: np.ndarray, ended: np.ndarray
    ) -> None:
        """If the env had reset already, each episode would lose its first step."""
        is_bare = self.env is self.env.unwrapped  # a wrapper may change any reward
        if ended[resetting].any() or (is_bare and rewards[resetting].any()):
            raise RunError(
                "it declares AutoresetMode.NEXT_STEP, so the step after an episode's end must "
                "only reset that copy, with no reward and no flags. If it resets at once, declare "
                "SAME_STEP"
            )
        rewards[resetting] = 0


def _push(stacks: Obs, earlier: Obs, frames: Obs) -> None:
    """Fills `stacks` with the `earlier` ones, less their oldest frames, and then `frames`."""
    for name, frame in frames.items():
        size = frame.shape[1]
        stacks[name][:, :-size] = earlier[name][:, size:]
        stacks[name][:, -size:] = frame
