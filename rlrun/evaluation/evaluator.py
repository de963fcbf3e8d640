"""A run's evaluations: it plays them, and keeps their history and the best policy."""

import functools
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from operator import methodcaller
from pathlib import Path
from statistics import fmean
from typing import Any

from rlrun.backend import Backend
from rlrun.core.schedules import Schedule
from rlrun.core.seeding import derive_seed
from rlrun.core.state import State
from rlrun.envs.calls import COMPILED, Call
from rlrun.envs.cases import seeded_cases
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.games.opponents import PolicyOpponent
from rlrun.envs.local.checked import CheckedEnv
from rlrun.envs.recipe import second_copy_failed
from rlrun.errors import ConfigError
from rlrun.evaluation.changes import EnvChanges
from rlrun.evaluation.env import EvaluationEnv, traced_env
from rlrun.evaluation.episodes import EvalOptions, EvalSettings, Learned, PlayedEnv, goal_of, play
from rlrun.evaluation.history import History
from rlrun.evaluation.lockstep import Lockstep, LockstepEnv
from rlrun.evaluation.results import Evaluation
from rlrun.evaluation.video import Camera, filming
from rlrun.evaluation.video_writer import ffmpeg
from rlrun.evaluation.workers import EvaluationWorkers, RemoteEnv
from rlrun.policy import Policy
from rlrun.runs.checkpoint import read_checkpoint, write_checkpoint
from rlrun.runs.directory import RunDirectory

log = logging.getLogger(__name__)

_ONE_STEP = EvalSettings(max_steps=1)
_TRAINING_PER_EVALUATING = 7  # in steps
_ROWS_IN_A_STEP = 25  # a small network learns from so many in the time of an env's step
_WIDEST_GAP = 0.24  # of a run, so that a curve keeps five points


@dataclass(kw_only=True, eq=False)
class Evaluator:
    """Every evaluation plays the same seeds on a new env, so no score depends on those before it.

    `make_env` makes that env from a render mode, and `shield` keeps it from disturbing the
    training envs. `best` has the step, the mean reward, any other metric and the policy of the best
    evaluation. If it `picks_nothing`, the latest counts as the best.
    """

    options: EvalOptions
    env: EnvInfo
    policy: Policy
    backend: Backend
    seed: int
    eval_epsilon: float | None
    training_epsilon: Schedule
    make_env: Callable[[str | None], PlayedEnv]
    shield: Callable[[], AbstractContextManager[None]]
    is_self_play: bool
    is_watched: bool  # a callback acts on each evaluation
    in_python: bool  # or else `make_env` gives a compiled env
    workers: EvaluationWorkers | None = None  # where it plays, unless it must see the env
    lockstep: Lockstep  # where it plays, if the env allows that
    picks_nothing: bool = False

    def __post_init__(self) -> None:
        self.cases = self.env.recipe.evaluation_cases(self.seed, self.options.episodes)
        self._learned = Learned(self.policy, self.backend)
        self.goal = goal_of(self.options, self.env)
        self._champion = self.policy.blueprint() if self.is_self_play else None  # plays as `best`
        self._has_warned_of_cap = False
        self.history = History()
        self.changes = EnvChanges()
        self.best: State | None = None
        self.is_env_edited = False  # since the checkpoint from which the run is resumed
        self._is_best_outdated = False  # it was scored on an env that has changed since
        self._saved_data_checksum: int | None = None
        self._has_new_env = False  # a resume has supplied another, so no old score counts
        self._held: State | None = None  # a best that was found after the resumed checkpoint

    @property
    def saved_best(self) -> State | None:
        """What the file `best` holds."""
        return self._held or self.best

    def is_affordable(self, step: int, rows_learned: int, horizon: int) -> bool:
        """It goes by counts and not by the clock, so that a seed repeats."""
        if self.is_watched or not (self.in_python and self.history.steps):
            return True
        gap, cost = step - self.history.steps[-1], self.history.latest_steps()
        work = gap * (1 + rows_learned / max(step, 1) / _ROWS_IN_A_STEP)
        return work >= _TRAINING_PER_EVALUATING * cost or gap >= horizon * _WIDEST_GAP

    def check_env(self) -> None:
        """Refuses an evaluation env that cannot be made beside the training envs."""
        with ExitStack() as stack:
            try:
                env = stack.enter_context(self.opened(here=True))
            except ConfigError:
                raise
            except Exception as error:  # alone, the inspection could make it
                raise second_copy_failed(self.env.recipe, error) from None
            if self.options.render:  # a window that cannot open shows only once there is a frame
                play(self._learned, env, self.cases[:1], _ONE_STEP)

    def start(self, directory: RunDirectory) -> None:
        """Takes the history back to what the checkpoint knew, if the run is resumed. A `best` from
        after that stays in its file until the run has one as good."""
        self._best_path = directory.checkpoint("best")
        self.history.open(directory.path)
        with suppress(ConfigError):  # there is none, or it is damaged
            found = read_checkpoint(self._best_path)
            if "mean_reward" in found and found["step"] > (self.best["step"] if self.best else -1):
                self._held = found
        for best in filter(None, (self.best, self._held)) if self.is_env_edited else ():
            best |= self._scores_of(best)  # its old ones say nothing of the new env
        self.is_env_edited = False
        if self.saved_best:
            write_checkpoint(self._best_path, self.saved_best)
        else:
            self._best_path.unlink(missing_ok=True)

    def call(self, call: Call, is_setup: bool) -> list[Any]:
        """Makes a call on a new evaluation env, and on every later one."""
        with self.opened(here=True) as env:
            results, has_changed = self.changes.add(_in_python(env).checked, call, is_setup)
        self._is_best_outdated |= has_changed
        return results

    def play(self, step: int, poll: Callable[[], None], calls: Iterable[Call] = ()) -> Evaluation:
        """Scores the policy, and changes nothing. `poll` may raise to abandon that, and `calls`
        are for this one env."""
        settings = self.settings(step)
        calls = list(calls)
        with self.opened(here=bool(calls) and self.env.is_forgetful) as env:
            for call in calls:
                _changeable(env).prepare(methodcaller("call", call))
            result = play(self._learned, env, self.cases, settings, poll)
        if result.capped and not self._has_warned_of_cap:
            self._has_warned_of_cap = True
            log.warning(result.cap_notice(settings.max_steps))
        return result

    def challenge(self, step: int, poll: Callable[[], None]) -> Evaluation | None:
        """In self-play, a match of the policy against the best one so far.

        Both sample their actions, or else all games from one seat would be the same.
        """
        if not (self._champion and self.best) or self._is_best_outdated:
            return None
        self._champion.load_state_dict(self.best["policy"])
        sampling = replace(self.settings(step), deterministic=False, epsilon=self.policy.epsilon)
        seed = derive_seed(self.seed, "challenge", step)
        cases = seeded_cases(seed, self.options.episodes, self.env.recipe.consecutive_seeds)
        with self.opened() as env:
            is_remote = isinstance(env, RemoteEnv)
            champion = env.desk.stand_in(self._champion) if is_remote else self._champion
            _changeable(env).prepare(functools.partial(_seat, PolicyOpponent(champion)))
            return play(self._learned, env, cases, sampling, poll)

    def record(self, step: int, result: Evaluation, challenge: Evaluation | None = None) -> bool:
        """Adds a result to the history. Returns whether it beats all earlier ones.

        With a `challenge`, it must do better over both matches together. Once the
        fixed opponent is always beaten, the challenge alone decides.
        """
        self.history.add(step, result)
        lead, scores = math.inf, self.goal.scores(result)
        if self.best and not (self._is_best_outdated or self.picks_nothing):
            ranks = zip(self.goal.rank(scores), self.goal.rank(self.best), strict=True)
            lead = next((ours - theirs for ours, theirs in ranks if ours != theirs), 0)
            if challenge:
                has_roles = challenge.leading_role
                margin = (
                    challenge.margin() if has_roles else fmean(g.margin for g in challenge.games)
                )
                lead = round(lead + margin / 2, 9) or lead  # what one side wins, the other loses
        # Of two policies with a perfect score, the longer trained fails less on new episodes.
        if lead >= 0 and not math.isnan(result.mean_reward):
            best = {"step": step, **scores, "policy": self.policy.finite_state()}
            if self._outdoes_held(best):
                write_checkpoint(self._best_path, best)
                self._held = None
            self.best = best
            self._is_best_outdated = False
            return lead > 0
        return False

    def find_change_of_env(self) -> str | None:
        """How the env differs from the checkpoint's. If so, the next evaluation replaces `best`."""
        checksums = self.env.data_checksum, self._saved_data_checksum
        if None not in checksums and checksums[0] != checksums[1]:
            self._is_best_outdated = self._has_new_env = True
            return "has other data"
        if not self.best or self._is_best_outdated:
            return None
        score = self._scores_of(self.best)["mean_reward"]
        self._has_new_env = not math.isclose(score, self.best["mean_reward"], rel_tol=1e-6)
        self._is_best_outdated = self._has_new_env
        return "gives other scores" if self._is_best_outdated else None

    def check_video(self) -> None:
        """Refuses a machine without ffmpeg, or an env that gives no picture."""
        ffmpeg()
        camera = functools.partial(Camera, keep=lambda *_: None)
        with self.opened(lambda *env: closing(camera(*env))) as env:
            play(self._learned, env, self.cases[:1], _ONE_STEP)

    def record_video(self, step: int, path: Path, episodes: int) -> None:
        """Films the first `episodes` of those that an evaluation at this step plays."""
        cases = self.env.recipe.evaluation_cases(self.seed, episodes)[:episodes]
        with self.opened(functools.partial(filming, path=path)) as env:
            play(self._learned, env, cases, self.settings(step))

    def settings(
        self, step: int, env: EnvInfo | None = None, deterministic: bool | None = None
    ) -> EvalSettings:
        """By the run's keys, unless `deterministic` says otherwise."""
        epsilon = self.training_epsilon(step)
        settings = EvalSettings.of(self.options, env or self.env, self.eval_epsilon, epsilon)
        if deterministic is None:
            return settings
        return replace(
            settings, deterministic=deterministic, epsilon=0 if deterministic else epsilon
        )

    @contextmanager
    def opened(
        self,
        opener: Callable[..., Any] | None = None,
        env: EnvInfo | None = None,
        here: bool = False,
    ) -> Iterator[Any]:
        """A new evaluation env, or the one that `opener` makes from its recipe or from `env`'s."""
        info, is_traced = env or self.env, opener is traced_env
        recipe = info.recipe
        is_free = (is_traced or not opener) and not (here or self.options.render)
        is_stock = info.is_forgetful and not self.changes.names
        if is_free and is_stock and (is_traced or self.in_python):
            yield LockstepEnv(self.lockstep, recipe, info.spaces, self.seed, is_traced)
            return
        if self.workers and is_free:
            remote = RemoteEnv(self.workers, recipe, info.spaces, self.seed, is_traced)
            remote.prepare(self.changes.repeat)
            yield remote
            return
        with self.shield():
            if opener:
                opened = opener(recipe, info.spaces, self.seed)
            else:
                opened = closing(self.make_env("human" if self.options.render else None))
            with opened as played:
                if isinstance(played, EvaluationEnv):
                    played.prepare(self.changes.repeat)
                yield played

    def close(self) -> None:
        self.lockstep.close()
        if self.workers:
            self.workers.close()

    def state_dict(self) -> State:
        return {
            "history": self.history.arrays(),
            "best": self.best,
            "is_best_outdated": self._is_best_outdated,
            "data_checksum": self.env.data_checksum,
            "changes": self.changes.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        self.history.load(state["history"])
        self.best = state["best"]
        self._is_best_outdated = state["is_best_outdated"]
        self._saved_data_checksum = state["data_checksum"]
        self.changes.load_state_dict(state["changes"])

    def _scores_of(self, best: State) -> dict[str, float]:
        present = self.policy.state_dict()
        self.policy.load_state_dict(best["policy"])
        try:
            return self.goal.scores(self.play(best["step"], lambda: None))
        finally:
            self.policy.load_state_dict(present)

    def _outdoes_held(self, best: State) -> bool:
        if not (held := self._held):
            return True
        if self.picks_nothing:
            return bool(best["step"] >= held["step"])
        is_as_good = self.goal.rank(best) >= self.goal.rank(held)
        if self._champion or self.changes.names:  # a later best may have a lower score
            return best["step"] >= held["step"] and (is_as_good or self._is_best_outdated)
        return is_as_good or self._has_new_env


def _seat(opponents: PolicyOpponent, env: CheckedEnv) -> None:
    assert env.seat
    env.seat.opponents = opponents


def _changeable(env: Any) -> EvaluationEnv | RemoteEnv:
    return env if isinstance(env, RemoteEnv) else _in_python(env)


def _in_python(env: PlayedEnv) -> EvaluationEnv:
    if not isinstance(env, EvaluationEnv):
        raise ConfigError(COMPILED)
    return env
