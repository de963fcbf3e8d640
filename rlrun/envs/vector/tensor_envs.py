"""The training envs as one simulator of tensors. A resume begins new episodes in it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from rlrun.core.seeding import derive_seed, stream
from rlrun.core.state import State
from rlrun.envs.batch import Copies, Envs, Step
from rlrun.envs.calls import Call, apply
from rlrun.envs.episodes import Episode, EpisodeTracker
from rlrun.envs.making.vector import simulator_maker
from rlrun.envs.tensor import pool
from rlrun.envs.tensor.arrays import Host, keeping_gpu_generator
from rlrun.envs.tensor.stepping import Device, TensorStepper, why_read_each_step
from rlrun.envs.tensor.view import NumpyView
from rlrun.envs.vector.stepping import Stepper
from rlrun.errors import Diverged, RunError, on_failure
from rlrun.resuming.restorable import Restored
from rlrun.spaces.spaces import View
from rlrun.usercode.sandbox import Sandbox

_COUNTER = "common_step_counter"  # which the curricula of Isaac Lab and mjlab go by


class TensorEnvs(Envs):
    """With a `device`, its arrays are handles, and its episodes come some steps late."""

    def __init__(self, copies: Copies, device: Device | None = None) -> None:
        recipe, spaces, self._seed, n_envs, stored_keys = copies
        self._id, self._sandbox = recipe.id, Sandbox(derive_seed(self._seed, "env"))
        with self._sandbox:
            self._held = pool.take(simulator_maker(recipe.for_copy(0)), n_envs)
        self._simulator, self._numpy = self._held.simulator, NumpyView(self._held, n_envs)
        self.view, self.latest = (
            View.zeros(spaces, n_envs),
            Step.zeros(spaces, n_envs, len(stored_keys)),
        )
        if device:
            latest, keep = self.latest, device.keep
            self.view, successor = (
                View({name: keep(part) for name, part in each.obs.items()}, None)
                for each in (self.view, latest.successor)
            )
            columns = keep(latest.reward), keep(latest.terminated), keep(latest.ended)
            self.latest = Step(successor, *columns, episodes=[], info=latest.info)
        tracker = EpisodeTracker(n_envs, recipe.reductions, stored_keys)
        self._stepper: Stepper | TensorStepper
        if why_read_each_step(self._simulator.mode.name, spaces):
            self._stepper = Stepper(self._numpy, spaces, self.view, self.latest, False, tracker)
        else:
            self._stepper = TensorStepper(
                self._simulator, spaces, self.view, self.latest, tracker, device or Host()
            )
        self._is_open = True
        with on_failure(self.close):
            self._begin(step=0)

    def step(self, actions: np.ndarray) -> Step:
        with self._running():
            return self._stepper.step(actions)

    def catch_up(self) -> list[Episode]:
        with self._running():
            return self._stepper.catch_up() if isinstance(self._stepper, TensorStepper) else []

    def reclaim(self, step: int) -> bool:
        if was_lent := self._held.n_loans != self._n_loans:
            self._begin(step)
        return was_lent

    def call(self, call: Call, restart: bool) -> list[Any]:
        with self._running():
            results = apply(call, self._numpy)
        if restart:
            self._begin(step=0)
        return results

    def shielding_generators(self) -> AbstractContextManager[None]:
        return keeping_gpu_generator(self._simulator.device)

    def states(self) -> list[State]:
        return [{"counter": int(getattr(self._simulator.core, _COUNTER, 0))}]

    def restore(self, states: list[State], step: int) -> list[Restored]:
        self._set_counter(states[0].get("counter", 0))
        for _, call in states[0]["calls"]:
            self.call(Call(**call), restart=False)
        self._begin(step)
        problem = "begins a new episode, because rlrun cannot save a simulator's tensors"
        return [Restored(True, problem)] * self._simulator.num_envs

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            pool.let_go(self._held)

    def _begin(self, step: int) -> None:
        seed = derive_seed(self._seed, "env", step) // 2  # copy n may get seed + n
        with self._running():
            self._sandbox.seed(seed)
            self._stepper.reset(seed)
            if isinstance(self._stepper, TensorStepper):
                self._stepper.is_aged = self._simulator.stagger(stream(seed, "ages")) > 0
        self._n_loans = self._held.n_loans

    def _set_counter(self, count: int) -> None:
        if hasattr(self._simulator.core, _COUNTER):
            setattr(self._simulator.core, _COUNTER, count)

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with self._sandbox:
                yield
        except Diverged:
            raise
        except RunError as error:
            raise RunError(f"The vector env {self._id}: {error}.") from None
