"""The parts of a run that the trainer and the built-in callbacks both work on."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlrun.callbacks.base import Callback
from rlrun.callbacks.stopwatch import Stopwatch
from rlrun.envs.inspection import EnvInfo
from rlrun.envs.vector import LocalEnvs
from rlrun.errors import Abandoned, ConfigError, Interrupted, RunError, located
from rlrun.exactness.guard import Guard
from rlrun.experience.buffer import Buffer
from rlrun.experience.collector import Collector
from rlrun.experience.evaluation import Player
from rlrun.experience.exploration import Exploration
from rlrun.loggers.recorder import Recorder
from rlrun.policy import Policy
from rlrun.runs.directory import RunDirectory
from rlrun.state import State, Unstorable, split

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Shared:
    seed: int
    total_steps: int
    horizon: int  # of the schedules: it does not move when a run is extended
    env: EnvInfo
    eval_env: EnvInfo
    policy: Policy
    buffer: Buffer
    exploration: Exploration
    epsilon_greedy: bool
    collector: Collector
    make_player: Callable[[str | None], Player]  # from a render mode
    callbacks: dict[str, Callback]
    guards: dict[str, Guard]  # of the callbacks that are the user's own
    recorder: Recorder
    clock: Stopwatch = field(default_factory=Stopwatch)
    directory: RunDirectory = field(init=False)

    eval_epsilon: float | None = None
    best: dict[str, Any] = field(default_factory=dict)  # for run.json
    checkpoint_wanted: bool = False
    checkpoints_kept: int = 1
    save_seconds: float = 0.0  # that the latest checkpoint took
    ending: bool = False
    evaluation_failed: bool = False
    cut_short: list[str] = field(default_factory=list)  # hooks that hung after a signal
    stop_reason: str | None = None
    signal: int | None = None
    _gaps_told: set[str] = field(default_factory=set)

    @property
    def step(self) -> int:
        return self.buffer.time * self.buffer.n_envs

    def poll(self) -> None:
        if self.signal:
            raise Interrupted

    def notify(self, name: str, hook: str, *arguments: Any) -> Any:
        """Calls a hook of one callback, in its sandbox if it has one."""
        method = getattr(self.callbacks[name], hook)
        inherited = getattr(method, "__func__", None) is getattr(Callback, hook)
        if inherited or name not in self.guards:
            return method(*arguments)
        try:
            with self.guards[name].sandbox:
                return method(*arguments)
        except Abandoned:
            self.cut_short.append(f"the callback {name} hung in {hook}, which was cut short")
            raise

    def notify_all(self, hook: str, *arguments: Any) -> None:
        for name in self.callbacks:
            self.notify(name, hook, *arguments)

    def start_guards(self) -> list[str]:
        """Call it when the callbacks have started. Returns what a resume has not brought back."""
        differences = [
            f"the callback {name} {problem}"
            for name, guard in self.guards.items()
            for problem in guard.start()
        ]
        if self.guards and isinstance(envs := self.collector.envs, LocalEnvs):
            changed = {
                name for env in envs.members.values() for name in env.changed_since_restored()
            }
            differences += [f"a callback's on_start changed {name}" for name in sorted(changed)]
        return differences

    def check_storable(self) -> None:
        """Before training, so that the first checkpoint is not what finds out."""
        faults = [state["lost"] for state in self.collector.states() if state.get("unstorable")]
        if faults:
            raise ConfigError(f"The env {self.env.recipe.id} cannot be saved: {faults[0]}.")
        for name in self.guards:
            with suppress(AttributeError):  # it may set its attributes in on_start
                try:
                    self._callback_state(name)
                except Unstorable as error:
                    raise ConfigError(str(error)) from None

    def metrics(self, learning: dict[str, float]) -> dict[str, float]:
        """A row of the log, around the algorithm's own metrics."""
        metrics = self.recorder.rollout_metrics() | learning
        if self.epsilon_greedy:
            metrics["train/eps"] = self.exploration.epsilon(self.step)
        if self.collector.envs and (regrets := self.collector.envs.regrets()):
            metrics["rollout/cumulative_regret"] = sum(regrets)
        if self.env.replays_log:
            metrics["rollout/rows_counted"] = self.recorder.n_episodes
        metrics["time/episodes"] = self.recorder.n_episodes
        metrics["time/fps"] = round(self.step / self.clock.train_seconds, 1)
        return metrics

    def policy_state(self) -> State:
        """For a checkpoint, which must not replace a good one with a diverged one."""
        state = self.policy.state_dict()
        for name, array in split(state["weights"])[1].items():
            if not np.isfinite(array).all():
                raise RunError(f"The weights {name} hold NaN or inf. Try a lower algo.lr.")
        return state

    def state_dict(self) -> State:
        """An env or a callback that cannot give its state costs exactness, and never the rest."""
        envs, callbacks, gaps = self.collector.states(), {}, list(self.cut_short)
        for name in self.callbacks:
            try:
                callbacks[name] = self._callback_state(name)
            except (Exception, Abandoned) as error:
                gaps.append(f"the state of the callback {name} was not saved: {located(error)}")
        lost = [f"the env was not saved, because {env['lost']}" for env in envs if "lost" in env]
        for gap in dict.fromkeys([*lost, *gaps]).keys() - self._gaps_told:
            self._gaps_told.add(gap)
            log.warning(f"A resume from this checkpoint will not be exact: {gap}.")
        return {
            "step": self.step,
            "policy": self.policy_state(),
            "learner": self.policy.learner.state_dict(),
            "buffer": self.buffer.state_dict(),
            "exploration": self.exploration.state_dict(),
            "envs": envs,
            "callbacks": callbacks,
            "guards": {name: guard.state_dict() for name, guard in self.guards.items()},
            "gaps": gaps,
            "recorder": self.recorder.state_dict(),
            "clock": self.clock.state_dict(),
        }

    def load_state_dict(self, state: State) -> list[str]:
        """Returns what could not be restored exactly."""
        self.policy.load_state_dict(state["policy"])
        self.policy.learner.load_state_dict(state["learner"])
        self.buffer.load_state_dict(state["buffer"])
        self.exploration.load_state_dict(state["exploration"])
        self.recorder.load_state_dict(state["recorder"])
        self.clock.load_state_dict(state["clock"])
        for name in self.callbacks:
            if name in state["callbacks"]:
                self.notify(name, "load_state_dict", state["callbacks"][name])
        for name, guard in self.guards.items():
            guard.load_state_dict(state.get("guards", {}).get(name))

        restarted, problems = zip(*self.collector.restore(state["envs"], self.step), strict=True)
        self.buffer.cut_episodes(np.flatnonzero(restarted))
        self.exploration.end_episodes(np.array(restarted))
        envs_with = {
            p: [str(n) for n, each in enumerate(problems) if each == p] for p in problems if p
        }
        of_envs = [f"env {', '.join(envs)} {problem}" for problem, envs in envs_with.items()]
        return of_envs + state.get("gaps", [])

    def _callback_state(self, name: str) -> State:
        state: State = self.notify(name, "state_dict")
        split({f"callbacks.{name}.state_dict()": state})
        return state
