"""The parts of a run that the trainer and the built-in callbacks both work on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlrun.callbacks.base import Callback
from rlrun.callbacks.stopwatch import Stopwatch
from rlrun.envs.inspection import EnvInfo
from rlrun.errors import Interrupted, RunError
from rlrun.experience.buffer import Buffer
from rlrun.experience.collector import Collector
from rlrun.experience.evaluation import Player
from rlrun.experience.exploration import Exploration
from rlrun.loggers.recorder import Recorder
from rlrun.policy import Policy
from rlrun.runs.directory import RunDirectory
from rlrun.state import State, split


@dataclass(kw_only=True)
class Shared:
    seed: int
    total_steps: int
    horizon: int  # of the schedules: it does not move when a run is extended
    env: EnvInfo
    policy: Policy
    buffer: Buffer
    exploration: Exploration
    epsilon_greedy: bool
    collector: Collector
    make_player: Callable[[str | None], Player]  # from a render mode
    callbacks: dict[str, Callback]
    recorder: Recorder
    clock: Stopwatch = field(default_factory=Stopwatch)
    directory: RunDirectory = field(init=False)

    eval_epsilon: float | None = None
    best: dict[str, Any] = field(default_factory=dict)  # for run.json
    checkpoint_wanted: bool = False
    checkpoints_kept: int = 1
    save_seconds: float = 0.0  # that the latest checkpoint took
    ending: bool = False
    stop_reason: str | None = None
    signal: int | None = None

    @property
    def step(self) -> int:
        return self.buffer.time * self.buffer.n_envs

    def poll(self) -> None:
        if self.signal:
            raise Interrupted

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
        return {
            "step": self.step,
            "policy": self.policy_state(),
            "learner": self.policy.learner.state_dict(),
            "buffer": self.buffer.state_dict(),
            "exploration": self.exploration.state_dict(),
            "envs": self.collector.states(),
            "callbacks": {name: each.state_dict() for name, each in self.callbacks.items()},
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
        for name, callback in self.callbacks.items():
            if name in state["callbacks"]:
                callback.load_state_dict(state["callbacks"][name])

        restarted, problems = zip(*self.collector.restore(state["envs"], self.step), strict=True)
        self.buffer.cut_episodes(np.flatnonzero(restarted))
        self.exploration.end_episodes(np.array(restarted))
        envs_with = {
            p: [str(n) for n, each in enumerate(problems) if each == p] for p in problems if p
        }
        return [f"env {', '.join(envs)} {problem}" for problem, envs in envs_with.items()]
