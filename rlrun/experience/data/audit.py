"""Looks in a recording for the marks that common mistakes in logging leave."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rlrun.errors import ConfigError
from rlrun.experience.data.encoding import RecordingEncoder, Rows
from rlrun.spaces.scalers import Moments
from rlrun.spaces.spaces import View

log = logging.getLogger(__name__)

_FEWEST_ROWS, _MOST_ENVS, _ROWS_FOR_ORDER = 100, 64, 4096


class LiveEnv(NamedTuple):
    """What the env itself does, against which a suspicion is checked."""

    first_vectors: np.ndarray  # of some resets
    low: np.ndarray  # of the vector, by its space
    high: np.ndarray
    share_of_changes: float  # of some random steps, those that changed the observation


class Audit:
    """It is shown each chunk of a recording, and then concludes."""

    def __init__(self, encoder: RecordingEncoder) -> None:
        self._encoder, self._label = encoder, encoder.recording.label
        self._is_real = replace(encoder.spaces.observations, stack=1).real_valued()
        self._moments = Moments(self._is_real.shape)
        self._head = np.zeros((0, len(self._is_real)))  # the first vectors
        self._n_rows = self._n_breaks = self._n_steps = self._n_changes = 0
        self._largest_action = 0.0  # in the env's units

    def add(self, chunk: Rows, successor: View, ended: np.ndarray) -> None:
        """`ended` also has the breaks, where the next row does not follow from this one."""
        obs, actions = chunk.view.obs, self._encoder.spaces.actions
        differs = [(obs[n] != successor.obs[n]).reshape(len(ended), -1).any(axis=1) for n in obs]
        is_step = np.ones_like(ended) if chunk.successor.obs else ~ended
        is_step = is_step & ~chunk.terminated  # whose successor may be any filler
        self._n_rows += len(ended)
        self._n_breaks += int((ended & ~chunk.ended).sum())
        self._n_steps += int(is_step.sum())
        self._n_changes += int(np.any(differs, axis=0)[is_step].sum())
        if "vector" in obs:
            self._moments.add(obs["vector"])
            self._head = np.vstack([self._head, obs["vector"][: _ROWS_FOR_ORDER - len(self._head)]])
        if actions.continuous:
            _, _, centre, radius = actions.bounds
            largest = float(np.abs(chunk.action * radius + centre).max())
            self._largest_action = max(self._largest_action, largest)

    def conclude(self, live_env: Callable[[], LiveEnv]) -> None:
        """Refuses what is certainly wrong, and warns of what may be."""
        if self._n_rows < _FEWEST_ROWS:
            return
        self._check_changes(live_env)
        self._check_normalisation(live_env)
        self._check_order()
        actions = self._encoder.spaces.actions
        is_wider = actions.continuous and np.abs(actions.bounds[:2]).max() > 1.001
        if is_wider and not actions.unbounded and abs(self._largest_action - 1) < 1e-6:
            log.warning(
                f"{self._label}: the actions reach 1 and no further, though the env's do. If they "
                "are scaled, as in Stable-Baselines3's buffer, put them in the env's own units."
            )

    def _check_changes(self, live_env: Callable[[], LiveEnv]) -> None:
        if self._n_changes >= self._n_steps / 20 or live_env().share_of_changes < 0.5:
            return
        message = (
            f"{self._label}: the observation changes in {self._n_changes:,} of {self._n_steps:,} "
            "steps, and the env's in most. An env may reuse its array, so record copies of it."
        )
        if not self._n_changes:
            raise ConfigError(message)
        log.warning(message)

    def _check_normalisation(self, live_env: Callable[[], LiveEnv]) -> None:
        mean, std = self._moments.mean, np.sqrt(self._moments.variance)
        varies = self._is_real & (std > 0)
        if not varies.any() or np.abs([mean, std - 1])[:, varies].max() > 0.25:
            return
        env = live_env()

        def is_outside(vectors: np.ndarray) -> np.ndarray:
            return ((vectors < env.low - 1e-3) | (vectors > env.high + 1e-3)).any(axis=1)

        message = (
            f"{self._label}: the observations look normalised, with a mean of 0 and a deviation of "
            "1, and the env's do not. Record them as the env gives them, inside any VecNormalize."
        )
        if is_outside(self._head).mean() > 0.02 and not is_outside(env.first_vectors).any():
            raise ConfigError(message)
        if np.abs(env.first_vectors[:, varies].std(axis=0) - 1).max() > 0.6:
            log.warning(message)

    def _check_order(self) -> None:
        encoder = self._encoder
        is_stacked = encoder.spaces.observations.stack > 1
        fix = "Put each episode's rows together: swap the axes of a (time, envs) log to flatten it."
        if is_stacked and self._n_breaks > self._n_rows / 2:
            raise ConfigError(
                f"{self._label}: {self._n_breaks:,} of {self._n_rows:,} rows do not lead to the "
                f"next row, so no frames can be stacked. {fix}"
            )
        uses_order = is_stacked or (encoder.with_rewards and not encoder.has_successors)
        if not uses_order or len(head := self._head) < 4 * _MOST_ENVS:
            return
        head = head / np.where(std := head.std(axis=0), std, 1)
        gaps = [np.abs(head[lag:] - head[:-lag]).mean() for lag in range(1, _MOST_ENVS + 1)]
        if 0 < min(gaps) < gaps[0] / 2:
            log.warning(
                f"{self._label}: a row is more like the one {np.argmin(gaps) + 1} rows on than the "
                f"next, as if that many envs took turns. {fix}"
            )
