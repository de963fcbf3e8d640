"""The evaluation env, when it runs in Python."""

import math
import zlib
from dataclasses import replace

import numpy as np

from rlrun.core.seeding import derive_seed
from rlrun.envs.batch import Envs, Step
from rlrun.envs.episodes import Episode
from rlrun.envs.games.seat import EndedEarly
from rlrun.envs.local.checked import CheckedEnv, Row
from rlrun.envs.recipe import Recipe
from rlrun.errors import RunError
from rlrun.spaces.spaces import Spaces


class EvaluationEnv(Envs):
    """It is not reset when an episode ends. `recipe` is its own, and `seed` is the run's."""

    fingerprints: list[int] | None = None  # if a list, it gets a checksum of each episode's views

    def __init__(
        self, recipe: Recipe, spaces: Spaces, seed: int, render_mode: str | None = None
    ) -> None:
        self.checked = CheckedEnv(recipe, spaces, derive_seed(seed, "evaluation env"), render_mode)
        self.latest = Step.zeros(spaces, 1)
        self.view = self.latest.successor
        self._id, self._row = recipe.id, Row(*self.view, 0)
        self._decode_each = spaces.actions.decode_each
        if self.checked.seat:
            self.checked.seat.reports_early_ends = True

    def reset(self, seed: int) -> None:
        """Raises `EndedEarly` with the episode, if a game is over before the policy's move."""
        if self.fingerprints is not None:
            self.fingerprints.append(0)
        try:
            self.checked.reset(seed)
        except EndedEarly as ending:
            episode = replace(self.checked.episode, reward=float(ending.args[0]))
            raise EndedEarly(replace(episode, info=dict.fromkeys(episode.info, math.nan))) from None
        except RunError as error:
            raise self._blame(error) from None
        self._row.write(self.checked)

    def step(self, actions: np.ndarray) -> Step:
        env = self.checked
        if self.fingerprints:
            for part in env.obs.values():
                self.fingerprints[-1] = zlib.crc32(part.tobytes(), self.fingerprints[-1])
        try:
            has_ended = env.step_into(self._decode_each(actions)[0], self._row)[2]
            if not env.is_valid:  # a logged row that does not count, so draw another
                env.reset()
                self._row.write(env)
                return self.latest
        except RunError as error:
            raise self._blame(error) from None
        return self.latest._replace(episodes=[env.episode]) if has_ended else self.latest

    def episode(self) -> Episode:
        """Its reward is NaN if no step has counted."""
        episode = self.checked.episode
        return episode if episode.length else replace(episode, reward=math.nan)

    def close(self) -> None:
        self.checked.close()

    def _blame(self, error: RunError) -> RunError:
        return RunError(f"The evaluation env of {self._id}: {error}.")
