"""The state of a run's parts, on its way into a checkpoint and out of one."""

import functools
import logging
from typing import Any

import numpy as np

from rlrun.core.secrets import masked
from rlrun.core.state import State, check_storable, split
from rlrun.errors import Abandoned, ConfigError, located
from rlrun.training.components import Components, RunState
from rlrun.training.dispatch import Dispatcher
from rlrun.training.env_calls import EnvCalls

log = logging.getLogger(__name__)


class Checkpointer:
    """Gathers and restores the state of the algorithm, buffer, envs, callbacks and logs."""

    def __init__(
        self, parts: Components, state: RunState, dispatcher: Dispatcher, env_calls: EnvCalls
    ) -> None:
        self._parts = parts
        self._state = state
        self._dispatcher = dispatcher
        self._env_calls = env_calls
        self._gaps_told: set[str] = set()

    def check_storable(self) -> None:
        """Refuses state that no checkpoint can hold, before the first save would find out."""
        parts = self._parts
        for name in self._dispatcher.guards:
            check_storable(functools.partial(self._callback_state, name))
        if parts.algorithm_guard:
            check_storable(lambda: {"algorithm": parts.algorithm.state_dict()})
            check_storable(lambda: {"learner": parts.policy.learner.state_dict()})

    def start_guards(self) -> list[str]:
        """Call it when the callbacks have started. Returns what a resume has not brought back."""
        parts = self._parts
        guards = {"the algorithm": parts.algorithm_guard} if parts.algorithm_guard else {}
        guards |= {f"the callback {name}": guard for name, guard in self._dispatcher.guards.items()}
        differences = [f"{name} {each}" for name, guard in guards.items() for each in guard.start()]
        if self._dispatcher.guards:
            changed = set(parts.envs.changed_since_restored())
            differences += [f"a callback's on_start changed {name}" for name in sorted(changed)]
        return differences

    def state_dict(self) -> State:
        """An env or a callback that cannot give its state costs exactness, and never the rest."""
        parts = self._parts
        envs = self._env_states()
        callbacks = {}
        gaps = self._state.cut_short + (parts.evaluator.changes.gaps() if parts.evaluator else [])
        for name in self._dispatcher.callbacks:
            try:
                callbacks[name] = self._callback_state(name)
            except (Exception, Abandoned) as error:
                gaps.append(f"the state of the callback {name} was not saved: {located(error)}")
        gaps = list(map(masked, gaps))  # an error's message may quote a secret
        envs = [env | {"lost": masked(env["lost"])} if "lost" in env else env for env in envs]
        lost = [f"the env was not saved, because {env['lost']}" for env in envs if "lost" in env]
        for gap in dict.fromkeys([*lost, *gaps]).keys() - self._gaps_told:
            self._gaps_told.add(gap)
            log.warning(f"A resume from this checkpoint will not be exact: {gap}.")
        owners = self._owners().items()
        return {
            "policy": parts.policy.finite_state(),
            **{name: None if part is None else part.state_dict() for name, part in owners},
            "envs": envs,
            "data_checksum": parts.data_checksum,
            "env_calls": self._env_calls.history(),
            "callbacks": callbacks,
            "guards": {name: guard.state_dict() for name, guard in self._dispatcher.guards.items()},
            "gaps": gaps,
        }

    def load_state_dict(self, saved: State) -> list[str]:
        """Returns what could not be restored exactly."""
        parts = self._parts
        if saved["data_checksum"] != parts.data_checksum:
            raise ConfigError(
                "The data has changed since this run began. Give the old file as data=FILE, or "
                "start a new run from this one's policy with init_from=RUN."
            )
        parts.policy.load_state_dict(saved["policy"])
        for name, part in self._owners().items():
            if part is not None and saved[name] is not None:
                part.load_state_dict(saved[name])
        for name in self._dispatcher.callbacks:
            if name in saved["callbacks"]:
                self._dispatcher.notify(name, "load_state_dict", saved["callbacks"][name])
        for name, guard in self._dispatcher.guards.items():
            guard.load_state_dict(saved["guards"].get(name))  # a callback may be new
        return self._restore_envs(saved) + saved["gaps"]

    def _owners(self) -> dict[str, Any]:
        """The parts that save themselves, by their names in a checkpoint. Some may be None."""
        parts = self._parts
        names = (
            "algorithm",
            "algorithm_guard",
            "buffer",
            "exploration",
            "pool",
            "recorder",
            "evaluator",
            "watch",
        )
        owners = {name: getattr(parts, name) for name in names}
        return owners | {"learner": parts.policy.learner, "clock": self._state.stopwatch}

    def _restore_envs(self, saved: State) -> list[str]:
        parts = self._parts
        self._env_calls.load_history(calls := saved["env_calls"])
        states = [state | {"calls": calls} for state in saved["envs"]]
        results = parts.envs.restore(states, saved["step"])
        restarted = np.array([has_restarted for has_restarted, _ in results])
        parts.buffer.cut_episodes(np.flatnonzero(restarted))
        parts.exploration.end_episodes(restarted)
        envs_with: dict[str, list[str]] = {}
        for index, (_, problem) in enumerate(results):
            if problem:
                envs_with.setdefault(problem, []).append(str(index))
        if parts.env.recipe.vector:  # whose many copies share one fate
            return [f"each copy of the vector env {problem}" for problem in envs_with]
        return [f"env {', '.join(envs)} {problem}" for problem, envs in envs_with.items()]

    def _env_states(self) -> list[State]:
        """A resume gives an env that has failed a new episode. What was learned is whole, since a
        step reaches the buffer only once it is complete."""
        collector = self._parts.collector
        if not collector.failure:
            try:
                return self._parts.envs.states()
            except (Exception, Abandoned) as error:
                collector.failure = error
        has_hung = isinstance(collector.failure, Abandoned)
        why = "hung after the signal" if has_hung else f"failed with {located(collector.failure)}"
        return [{"lost": f"it {why}"}] * self._parts.buffer.n_envs

    def _callback_state(self, name: str) -> State:
        state: State = self._dispatcher.notify(name, "state_dict")
        split({f"callbacks.{name}.state_dict()": state})
        return state
