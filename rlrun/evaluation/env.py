"""The evaluation env, when it runs in Python."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from rlrun.core.seeding import derive_seed
from rlrun.envs.batch import Envs, Step
from rlrun.envs.cases import Case
from rlrun.envs.episodes import Episode
from rlrun.envs.games.opponents import Opponents
from rlrun.envs.games.seat import EndedEarly
from rlrun.envs.local.checked import CheckedEnv, Row
from rlrun.envs.making.vector import evaluated_copies
from rlrun.envs.recipe import Recipe
from rlrun.envs.tensor.view import NumpyView
from rlrun.errors import RunError
from rlrun.evaluation.trace import Trace
from rlrun.spaces.spaces import Spaces
from rlrun.usercode.targets import decoded


class EvaluationEnv(Envs):
    """It is not reset when an episode ends. `recipe` is its own, and `seed` is the run's."""

    trace: Trace | None = None  # if there is one, it gets every step
    checked: CheckedEnv  # a case with other kwargs replaces it
    _case: Case
    _is_open: bool

    def __init__(
        self, recipe: Recipe, spaces: Spaces, seed: int, render_mode: str | None = None
    ) -> None:
        self.recipe, self.spaces, self._render_mode = recipe, spaces, render_mode
        self._seed = derive_seed(seed, "evaluation env")
        self._preparations: list[Callable[[CheckedEnv], object]] = []
        self._make(Case())
        self.latest = Step.zeros(spaces, 1)
        self.view = self.latest.successor
        self._id = recipe.id
        self.row = Row(*self.view, 0)  # where it puts what it sees
        self._decode_each = spaces.actions.decode_each

    @property
    def n_copies(self) -> int:
        """How many episodes can be played at once. A callback's calls reach only this env."""
        view = getattr(self.checked.env.unwrapped, "vector_env", None)
        if self._render_mode or not isinstance(view, NumpyView) or view.held.is_altered:
            return 1
        return evaluated_copies(self.recipe)

    def prepare(self, change: Callable[[CheckedEnv], object]) -> None:
        """Applies a change to the env, and again whenever a case has it made anew."""
        self._preparations.append(change)
        change(self.checked)

    def begin(self, case: Case, teammates: Opponents | None = None) -> None:
        """Raises `EndedEarly` with the episode, if a game is over before the policy's move.

        `teammates` play the other agents of its side.
        """
        if self.trace:
            self.trace.begin()
        try:
            if case.kwargs != self._case.kwargs:
                self.close()
                self._make(case)
            self._case = case
            if self.checked.seat:
                self.checked.seat.teammates = teammates
            self._reset()
        except EndedEarly as ending:
            episode = replace(self.checked.episode, reward=float(ending.args[0]))
            raise EndedEarly(replace(episode, info=dict.fromkeys(episode.info, math.nan))) from None
        except RunError as error:
            raise self._blame(error) from None

    def step(self, actions: np.ndarray) -> Step:
        if self.trace:
            self.trace.add_choice(actions[0], self.checked)
        has_ended = self.take(self._decode_each(actions)[0])
        return self.latest._replace(episodes=[self.checked.episode]) if has_ended else self.latest

    def take(self, action: Any) -> bool:
        """Steps with an action in the env's own units. Returns whether the episode has ended."""
        env = self.checked
        try:
            if self.trace:
                self.trace.add_view(env.obs)
            with env.running:
                reward, _, has_ended = env.step_into(action, self.row)
            if not env.is_valid:  # a logged row that does not count, so draw another
                env.reset()
                self.row.write(env)
                return False
        except RunError as error:
            raise self._blame(error) from None
        if self.trace:
            self.trace.rewards.append(reward)
        return has_ended

    def episode(self) -> Episode:
        """Its reward is NaN if no step has counted."""
        episode = self.checked.episode
        return episode if episode.length else replace(episode, reward=math.nan)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.checked.close()

    def _make(self, case: Case) -> None:
        recipe, self._case = self.recipe.for_case(case), case
        self.checked = CheckedEnv(recipe, self.spaces, self._seed, self._render_mode)
        self._is_open = True
        if self.checked.seat:
            self.checked.seat.reports_early_ends = True
        for change in self._preparations:
            change(self.checked)

    def _reset(self) -> None:
        options = self._case.options
        self.checked.reset(self._case.seed, options and decoded(options))
        self.row.write(self.checked)

    def _blame(self, error: RunError) -> RunError:
        where = f", in the case {self._case.name}" if self._case.name else ""
        return RunError(f"The evaluation env of {self._id}{where}: {error}.")


def traced_env(
    recipe: Recipe, spaces: Spaces, seed: int, render_mode: str | None = None
) -> closing[EvaluationEnv]:
    """A new one that keeps a trace."""
    env = EvaluationEnv(recipe, spaces, seed, render_mode)
    env.trace = Trace()
    return closing(env)
