"""Hindsight experience replay (Andrychowicz et al., 2017)."""

import math
from typing import Literal

import numpy as np

from rlrun.core.state import State
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.buffer.goals import INFO_COLUMN, OUTCOME_COLUMN
from rlrun.experience.samplers.uniform import Batch, Sampler

Strategy = Literal["future", "final", "episode"]


class HindsightSampler(Sampler):
    """Draws uniformly, and gives a `share` of each batch a goal that its own episode achieved."""

    def __init__(
        self, buffer: Buffer, rng: np.random.Generator, strategy: Strategy, share: float
    ) -> None:
        super().__init__(buffer, rng)
        assert buffer.goals
        self._goals, self._strategy, self._share = buffer.goals, strategy, share
        self._episodes = EpisodeSpans(buffer)
        self._success = SuccessRule()

    def sample(self, count: int, gamma: float, n_steps: int) -> Batch[np.ndarray]:
        buffer, (rows, _) = self.buffer, self.pick(count)
        seen, reached = (buffer.raw_observations(rows, successor) for successor in (False, True))
        reward, terminated = buffer.columns.reward[rows], buffer.columns.terminated[rows]

        some = slice(max(1, round(self._share * count)))
        sources = buffer.raw_vectors(self._goal_rows(rows[some]), successor=True)
        goals = self._goals.achieved(sources)
        reward[some], terminated[some] = self._outcomes(rows[some], reached["vector"][some], goals)
        for obs in (seen, reached):
            self._goals.aim(obs["vector"][some], goals)

        return Batch(
            obs=buffer.scaled(seen),
            action=buffer.actions(rows),
            reward=buffer.reward_scaler(reward) if buffer.reward_scaler else reward,
            discount=~terminated * np.float32(gamma),
            next_obs=buffer.scaled(reached),
            next_mask=buffer.masks(rows, successor=True),
            mask=buffer.masks(rows),
            weight=None,
            rows=rows,
            extra={n: column[rows] for n, column in buffer.extra.items()},
        )

    def state_dict(self) -> State:
        return dict(vars(self._success))

    def load_state_dict(self, state: State) -> None:
        vars(self._success).update(state)
        self._episodes = EpisodeSpans(self.buffer)

    def _goal_rows(self, rows: np.ndarray) -> np.ndarray:
        """For each row, one of its episode, whose successor gives the new goal."""
        first, now, last = self._episodes.around(rows)
        start = {"future": now, "final": last, "episode": first}[self._strategy]
        times = start + (self.rng.random(len(rows)) * (last - start + 1)).astype(np.int64)
        return times % self.buffer.length * self.buffer.n_envs + rows % self.buffer.n_envs

    def _outcomes(
        self, rows: np.ndarray, reached: np.ndarray, goals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The reward and the termination under the new goals.

        Whatever the real goal left unexplained, such as the penalty and the termination of a
        crash, has nothing to do with the goal, and stays.
        """
        columns, info = self.buffer.columns, self.buffer.extra[INFO_COLUMN][rows]
        old, ended = self.buffer.extra[OUTCOME_COLUMN][rows].T
        new, *ends = self._goals.outcomes(self._goals.achieved(reached), goals, info)
        terminated = columns.terminated[rows]
        is_explained = ended != 0 if ends else np.zeros_like(terminated)
        succeeded = self._successes(reached, info, old, terminated & ~is_explained) & ~is_explained
        self._success.observe(old, succeeded, terminated)
        ended_by_goal, ends_by_goal = self._success.ends(succeeded, new)
        ended_by_goal |= is_explained
        ends_by_goal |= ends[0] != 0 if ends else False
        return columns.reward[rows] - old + new, (terminated & ~ended_by_goal) | ends_by_goal

    def _successes(
        self, reached: np.ndarray, info: np.ndarray, rewards: np.ndarray, has_ended: np.ndarray
    ) -> np.ndarray:
        """By `info["is_success"]`, or else by earning as much as a step that lands on its goal."""
        if not np.isnan(info[:, -1]).all():
            return info[:, -1] > 0
        succeeded = rewards >= self._success.lowest
        if (unsure := has_ended & ~succeeded).any():
            achieved = self._goals.achieved(reached[unsure])
            elsewhere = self._goals.achieved(np.roll(reached, 1, axis=0)[unsure])
            on_goal, off_goal = (
                self._goals.outcomes(achieved, goals, info[unsure])[0]
                for goals in (achieved, elsewhere)
            )
            # A crash may earn the same whatever the goal.
            succeeded[unsure] = (rewards[unsure] >= on_goal) & (on_goal > off_goal)
        return succeeded


class SuccessRule:
    """For the successes that `compute_terminated` does not end, if the env has it at all. If all so
    far have ended their episodes, so does a step that `compute_reward` rates as high as any."""

    def __init__(self) -> None:
        self.lowest = math.inf
        self.has_gone_on = False

    def observe(self, rewards: np.ndarray, succeeded: np.ndarray, terminated: np.ndarray) -> None:
        if succeeded.any():
            self.lowest = min(self.lowest, float(rewards[succeeded].min()))
            self.has_gone_on |= not terminated[succeeded].all()

    def ends(self, succeeded: np.ndarray, new_rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the real goal ended the episode, and where the new one does."""
        applies = not self.has_gone_on
        return succeeded & applies, (new_rewards >= self.lowest) & applies


class EpisodeSpans:
    """The times at which each row's episode began and ended, as far as the buffer still has it.
    They follow from its column `ended`, so none is saved."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self._first, self._last = np.zeros((2, buffer.length * buffer.n_envs), np.int64)
        self._open_since = np.zeros(buffer.n_envs, np.int64)  # each env's present episode
        self._time = 0

    def around(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first time, the row's own, and the last, which for an open episode is the newest."""
        buffer = self._buffer
        oldest, newest = max(0, buffer.time - buffer.length), buffer.time - 1
        self._catch_up(oldest)
        slots, envs = np.divmod(rows, buffer.n_envs)
        now = newest - (newest - slots) % buffer.length
        is_open = now >= (open_since := self._open_since[envs])
        first = np.maximum(np.where(is_open, open_since, self._first[rows]), oldest)
        return first, now, np.where(is_open, newest, self._last[rows])

    def _catch_up(self, oldest: int) -> None:
        buffer, since = self._buffer, max(self._time, oldest)
        if since == buffer.time:
            return
        ended = buffer.columns.ended[buffer.latest(buffer.time - since)]
        for offset, env in zip(*np.nonzero(ended), strict=True):
            times = np.arange(max(self._open_since[env], oldest), since + offset + 1)
            rows = times % buffer.length * buffer.n_envs + env
            self._first[rows], self._last[rows] = times[0], times[-1]
            self._open_since[env] = times[-1] + 1
        self._time = buffer.time
