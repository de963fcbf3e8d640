"""The parts of a run that the trainer and the built-in callbacks both work on."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlrun.callbacks.base import Callback
from rlrun.callbacks.stopwatch import Stopwatch
from rlrun.envs.inspection import EnvInfo
from rlrun.envs.vector import LocalEnvs
from rlrun.errors import Abandoned, Interrupted, RunError
from rlrun.exactness.guard import Guard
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
    cut_short: list[str] = field(default_factory=list)  # work that a resume will do a second time
    stop_reason: str | None = None
    signal: int | None = None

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

    @contextmanager
    def shielding_training(self) -> Iterator[None]:
        """Around an evaluation env, which may share a class's or a module's generator."""
        envs = self.collector.envs
        with ExitStack() as stack:
            for env in envs.members.values() if isinstance(envs, LocalEnvs) else ():
                stack.enter_context(env.shielding_generators())
            yield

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
