"""The interface of a callback, and its view of the run."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from rlrun.envs.checked import Episode
from rlrun.envs.vector import LocalEnvs
from rlrun.errors import ConfigError
from rlrun.experience.evaluation import Evaluation
from rlrun.policy import Policy
from rlrun.state import State

if TYPE_CHECKING:
    from rlrun.callbacks.shared import Shared


class Context:
    """What a callback may read and do."""

    def __init__(self, shared: "Shared") -> None:
        self._shared = shared

    @property
    def step(self) -> int:
        return self._shared.step

    @property
    def total_steps(self) -> int:
        return self._shared.total_steps

    @property
    def episodes(self) -> int:
        """Training episodes that have ended."""
        return self._shared.recorder.n_episodes

    @property
    def seconds(self) -> float:
        """Wall-clock time since training began, evaluations included."""
        return self._shared.clock.wall_seconds

    @property
    def directory(self) -> Path:
        return self._shared.directory.path

    @property
    def policy(self) -> Policy:
        return self._shared.policy

    @property
    def envs(self) -> list[gym.Env[Any, Any]]:
        """The Gymnasium envs that are being trained on."""
        envs = self._shared.collector.envs
        if not isinstance(envs, LocalEnvs):
            raise ConfigError(
                "A callback asked for the envs, which are compiled or in workers. "
                "Set env.native=false and env.workers=0."
            )
        for member in envs.members.values():
            member.watch()  # the callback may change even an env that is well known
        return [member.env for member in envs.members.values()]

    def log(self, metrics: Mapping[str, float]) -> None:
        """Sends numbers to every logger, at the current step."""
        self._shared.recorder.add(metrics)

    def stop(self, reason: str = "a callback stopped the run") -> None:
        """Ends the run at this step, after a final evaluation and checkpoint."""
        self._shared.stop_reason = self._shared.stop_reason or str(reason)


class Callback:
    """Subclass this, and name the class in `callbacks.<name>._target_`."""

    every: int | None = None
    """`on_step` is called whenever the step crosses a multiple of this."""

    every_seconds: float | None = None
    """`on_step` is also called when this long has passed since its last call."""

    def setup(self, run: Context) -> None:
        """Before the run directory exists: the place to refuse a set-up."""

    def on_start(self, run: Context) -> None: ...

    def on_step(self, run: Context) -> None: ...

    def on_episode(self, run: Context, episode: Episode) -> None: ...

    def before_eval(self, run: Context) -> None: ...

    def after_eval(self, run: Context, result: Evaluation) -> None: ...

    def on_new_best(self, run: Context, result: Evaluation) -> None: ...

    def on_end(self, run: Context) -> None:
        """After the final evaluation of a run that finished or was stopped."""

    def close(self) -> None:
        """However the run ended: the place to release resources."""

    def state_dict(self) -> State:
        """What to keep in a checkpoint: NumPy arrays and plain values."""
        return {}

    def load_state_dict(self, state: State) -> None: ...
