"""Steps a vector env in any of its three reset modes, so that no transition crosses a reset."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rlrun.core.state import State
from rlrun.envs.batch import Step
from rlrun.envs.episodes import SUCCESS, Episode, EpisodeTracker
from rlrun.envs.interface import VectorEnv, reset_env, reset_mode, step_env
from rlrun.envs.making import atari
from rlrun.envs.vector.reading import BatchReader, batch_numbers
from rlrun.errors import RunError
from rlrun.spaces.observations import Obs
from rlrun.spaces.spaces import Spaces, View


@dataclass(eq=False)
class Stepper:
    """Writes what `env` returns into `view` and `latest`, and into the `tracker`.

    An env that resets on the next step spends that step on the reset. Its row is then not valid.
    """

    env: VectorEnv
    spaces: Spaces
    view: View
    latest: Step
    is_atari: bool
    tracker: EpisodeTracker

    def __post_init__(self) -> None:
        env, spaces, tracker = self.env, self.spaces, self.tracker
        self._mode = reset_mode(env)
        self._reader = BatchReader(env, spaces)
        self._all = np.ones(env.num_envs, bool)
        self._returns, self._lengths, self._successes = tracker.totals.T[: SUCCESS + 1]
        self._lives = np.zeros(env.num_envs, np.int64)
        self._awaits_reset = np.zeros(env.num_envs, bool)

    def reset(self, seed: int) -> None:
        self._awaits_reset[:] = False
        self.tracker.begin(self._all)
        observations, info = reset_env(self.env, seed)
        self._begin(self._all, self._reader.frames(observations), observations, info)

    def step(self, actions: np.ndarray) -> Step:
        return self.take(self.spaces.actions.decode_batch(actions))

    def take(self, actions: Any) -> Step:
        """As `step`, for actions in the env's own units."""
        reader, view, latest = self._reader, self.view, self.latest
        result = step_env(self.env, actions)
        observations, info = result[0], result[4]
        rewards = reader.rewards(result[1])
        terminated = reader.column(result[2], "a flag `terminated`", bool)
        ended = terminated | reader.column(result[3], "a flag `truncated`", bool)
        frames = reader.frames(observations)
        resetting = self._awaits_reset.copy()
        n_resetting = int(np.count_nonzero(resetting))
        if n_resetting:
            self._check_were_reset(resetting, rewards, ended)

        for name, stack in self.spaces.observations.next_stack(view.obs, frames, axis=1).items():
            latest.successor.obs[name][...] = stack
        if latest.successor.mask is not None:
            live = self._all if self._mode is AutoresetMode.SAME_STEP else ~ended
            latest.successor.mask[...] = reader.masks(observations, info, live)
        for source, target in zip(latest.successor.arrays(), view.arrays(), strict=True):
            target[...] = source

        self._returns += rewards
        self._lengths += 1
        self._note_successes(info, ~ended if self._mode is AutoresetMode.SAME_STEP else self._all)
        if self.is_atari:
            rewards, lost_life = atari.learning_signal(rewards, self._lives, info["lives"])
            self._lives[:] = info["lives"]
            terminated |= lost_life & ~ended
        latest.reward[:] = rewards
        latest.terminated[:] = terminated
        latest.ended[:] = ended | resetting

        final_infos = {}
        if self._mode is AutoresetMode.SAME_STEP:
            rows = np.flatnonzero(ended).tolist()
            final_infos = {row: self._restore_successor(row, info) for row in rows}
        if self.tracker.reader.keys:
            self._take_numbers(info, final_infos if "final_info" in info else {}, resetting)

        episodes = self._end_episodes(ended, frames, observations, info) if ended.any() else []
        self._awaits_reset[:] = ended if self._mode is AutoresetMode.NEXT_STEP else False
        if not n_resetting:
            return latest._replace(episodes=episodes) if episodes else latest
        if self.spaces.observations.stack > 1 or self.is_atari or view.mask is not None:
            self._begin(resetting, frames, observations, info)
        else:  # the view is right already
            self._clear_tallies(resetting, info)
        return latest._replace(episodes=episodes, valid=~resetting, n_resets=n_resetting)

    def read_masks_again(self) -> None:
        """If a method gives them. Those in an observation or an info wait for the next step."""
        source = self.spaces.mask
        if self.view.mask is not None and source and source.place == "method":
            self.view.mask[...] = self._reader.masks(None, {}, live=~self._awaits_reset)

    def state_dict(self) -> State:
        state: State = {name: array.copy() for name, array in self._arrays().items()}
        return state | {"episode": self.tracker.state_dict()}

    def load_state_dict(self, state: State) -> None:
        for name, array in self._arrays().items():
            array[...] = state[name]
        self.tracker.load_state_dict(state["episode"])

    def _arrays(self) -> dict[str, np.ndarray]:
        own = {"lives": self._lives, "awaits_reset": self._awaits_reset}
        return own | {f"view{index}": each for index, each in enumerate(self.view.arrays())}

    def _end_episodes(
        self, ended: np.ndarray, frames: Obs, observations: Any, info: Mapping[str, Any]
    ) -> list[Episode]:
        episodes = list(map(self.tracker.episode, self.tracker.totals[ended].tolist()))
        if self._mode is AutoresetMode.DISABLED:
            frames, observations, info = self._reset_some(ended)
        if self._mode is not AutoresetMode.NEXT_STEP:
            self._begin(ended, frames, observations, info)
        return episodes

    def _restore_successor(self, row: int, info: Mapping[str, Any]) -> Mapping[str, Any]:
        """The env has put the next episode's first observation there. Returns the last `info`."""
        successor = self.latest.successor
        frame, mask, final_info = self._reader.final(info, row, self.latest.terminated[row])
        for name, part in (frame or {}).items():
            successor.obs[name][row, -len(part) :] = part
        if successor.mask is not None:
            successor.mask[row] = mask
        if final_info.get("is_success") is not None:
            self._successes[row] = bool(final_info["is_success"])
        return final_info

    def _take_numbers(
        self, info: Mapping[str, Any], final_infos: dict[int, Mapping[str, Any]], idle: np.ndarray
    ) -> None:
        """Where a row has one of the `final_infos`, its share of `info` is that of its reset."""
        numbers = batch_numbers(self.tracker.reader, info, len(idle))
        numbers[idle] = np.nan
        for row, final_info in final_infos.items():
            numbers[row] = self.tracker.reader.numbers(final_info)
        self.tracker.add_numbers(numbers)
        if self.latest.info is not None:
            self.latest.info[...] = numbers[:, len(self.tracker.kinds) :]

    def _reset_some(self, ended: np.ndarray) -> tuple[Obs, Any, Mapping[str, Any]]:
        observations, info = self.env.reset(options={"reset_mask": ended.copy()})
        frames = self._reader.frames(observations)
        for name, frame in frames.items() if self.env is self.env.unwrapped else ():
            if not np.array_equal(frame[~ended], self.view.obs[name][~ended, -frame.shape[1] :]):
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
        for name, stack in self.spaces.observations.first_stack(firsts, axis=1).items():
            self.view.obs[name][rows] = stack
        if self.view.mask is not None:
            self.view.mask[rows] = self._reader.masks(observations, info, live=rows)[rows]
        if self.is_atari:
            self._lives[rows] = info["lives"][rows]
        self._clear_tallies(rows, info)

    def _clear_tallies(self, rows: np.ndarray, info: Mapping[str, Any]) -> None:
        reader = self.tracker.reader
        is_of_the_step = self._mode is AutoresetMode.SAME_STEP and "final_info" not in info
        if not reader.keys or (is_of_the_step and self._lengths.any()):
            self.tracker.begin(rows)
        else:
            self.tracker.begin(rows, batch_numbers(reader, info, len(rows))[rows])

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
