"""Plays many episodes at once, in the copies of a simulator of tensors.

The first case's seed begins them all, and the n-th case is the n-th copy. So contestants that are
given the same cases meet the same first states.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, cast

import numpy as np

from rlrun.envs.batch import Step
from rlrun.envs.cases import Case
from rlrun.envs.episodes import Episode, EpisodeTracker
from rlrun.envs.interface import VectorEnv
from rlrun.envs.making.vector import make_vector_env
from rlrun.envs.tensor.view import NumpyView
from rlrun.envs.vector.stepping import Stepper
from rlrun.errors import RunError
from rlrun.evaluation.env import EvaluationEnv
from rlrun.evaluation.trace import Trace
from rlrun.spaces.spaces import View
from rlrun.usercode.sandbox import Sandbox


class Playing:
    """One episode in each. Those that are not `playing` take legal actions that nobody scores."""

    def __init__(self, env: EvaluationEnv, vector_env: VectorEnv, n_cases: int) -> None:
        self.spaces, self.vector_env = env.checked.spaces, cast(NumpyView, vector_env)
        self.count = count = vector_env.num_envs
        self.view, self.playing = View.zeros(self.spaces, count), np.arange(count) < n_cases
        self.tracker = EpisodeTracker(count, env.recipe.reductions, ())
        latest = Step.zeros(self.spaces, count)
        self.stepper = Stepper(vector_env, self.spaces, self.view, latest, False, self.tracker)


BatchChooser = Callable[[int], tuple[Any, np.ndarray | None]]
"""From a step's number to the actions in the env's own units, and any in an algorithm's."""


def play_together(
    start: Callable[[Playing], BatchChooser],
    env: EvaluationEnv,
    cases: Sequence[Case],
    max_steps: int,
    poll: Callable[[], None],
) -> list[tuple[Episode, bool]]:
    """Each case's episode, and whether it ended by `max_steps`. They fit in `env.n_copies`."""
    sandbox, ended = Sandbox(cases[0].seed), dict[int, Episode]()
    traces = [Trace(fingerprints=[0]) for _ in cases]
    with sandbox:
        vector_env = make_vector_env(env.recipe, env.n_copies)
    try:
        with closing(vector_env):
            copies = Playing(env, vector_env, len(cases))
            with sandbox:
                sandbox.seed(cases[0].seed)
                copies.stepper.reset(cases[0].seed)
            choose = start(copies)
            for time in range(max_steps):
                poll()
                actions, choices = choose(time)
                rows = np.flatnonzero(copies.playing).tolist() if env.trace else []
                for row in rows:
                    traces[row].add_view(
                        {name: part[row] for name, part in copies.view.obs.items()}
                    )
                    traces[row].choices += [] if choices is None else [choices[row]]
                with sandbox:
                    step = copies.stepper.take(actions)
                for row in rows:
                    traces[row].rewards.append(float(step.reward[row]))
                is_over = step.ended if step.valid is None else step.ended & step.valid
                ended = (
                    dict(zip(np.flatnonzero(is_over).tolist(), step.episodes, strict=True)) | ended
                )
                copies.playing &= ~is_over
                if not copies.playing.any():
                    break
    except RunError as error:
        raise RunError(f"The evaluation env of {env.recipe.id}: {error}.") from None
    for trace in traces if env.trace else ():
        env.trace.extend(trace)  # type: ignore[union-attr]
    unfinished = map(copies.tracker.episode, copies.tracker.totals[: len(cases)].tolist())
    return [(ended.get(row, so_far), row in ended) for row, so_far in enumerate(unfinished)]
