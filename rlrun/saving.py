"""The state of a run's shared parts, on its way into a checkpoint and out of one."""

import functools
import logging

import numpy as np

from rlrun.callbacks.shared import Shared
from rlrun.envs.vector import LocalEnvs
from rlrun.errors import Abandoned, located
from rlrun.state import State, check_storable, split

log = logging.getLogger(__name__)


class Saver:
    """Gathers and restores the state of the policy, buffer, envs, callbacks and logs."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._gaps_told: set[str] = set()

    def start_guards(self) -> list[str]:
        """Call it when the callbacks have started. Returns what a resume has not brought back."""
        shared = self._shared
        differences = [
            f"the callback {name} {problem}"
            for name, guard in shared.guards.items()
            for problem in guard.start()
        ]
        if shared.guards and isinstance(envs := shared.collector.envs, LocalEnvs):
            changed = {
                name for env in envs.members.values() for name in env.changed_since_restored()
            }
            differences += [f"a callback's on_start changed {name}" for name in sorted(changed)]
        return differences

    def check_storable(self) -> None:
        """Before training, so that the first checkpoint is not what finds out."""
        shared = self._shared
        for name in shared.guards:
            check_storable(functools.partial(self._callback_state, name))

    def state_dict(self) -> State:
        """An env or a callback that cannot give its state costs exactness, and never the rest."""
        shared = self._shared
        envs, callbacks, gaps = shared.collector.states(), {}, list(shared.cut_short)
        for name in shared.callbacks:
            try:
                callbacks[name] = self._callback_state(name)
            except (Exception, Abandoned) as error:
                gaps.append(f"the state of the callback {name} was not saved: {located(error)}")
        lost = [f"the env was not saved, because {env['lost']}" for env in envs if "lost" in env]
        for gap in dict.fromkeys([*lost, *gaps]).keys() - self._gaps_told:
            self._gaps_told.add(gap)
            log.warning(f"A resume from this checkpoint will not be exact: {gap}.")
        return {
            "step": shared.step,
            "policy": shared.policy_state(),
            "learner": shared.policy.learner.state_dict(),
            "buffer": shared.buffer.state_dict(),
            "exploration": shared.exploration.state_dict(),
            "envs": envs,
            "callbacks": callbacks,
            "guards": {name: guard.state_dict() for name, guard in shared.guards.items()},
            "gaps": gaps,
            "recorder": shared.recorder.state_dict(),
            "clock": shared.clock.state_dict(),
        }

    def load_state_dict(self, state: State) -> list[str]:
        """Returns what could not be restored exactly."""
        shared = self._shared
        shared.policy.load_state_dict(state["policy"])
        shared.policy.learner.load_state_dict(state["learner"])
        shared.buffer.load_state_dict(state["buffer"])
        shared.exploration.load_state_dict(state["exploration"])
        shared.recorder.load_state_dict(state["recorder"])
        shared.clock.load_state_dict(state["clock"])
        for name in shared.callbacks:
            if name in state["callbacks"]:
                shared.notify(name, "load_state_dict", state["callbacks"][name])
        for name, guard in shared.guards.items():
            guard.load_state_dict(state.get("guards", {}).get(name))

        restarted, problems = zip(
            *shared.collector.restore(state["envs"], shared.step), strict=True
        )
        shared.buffer.cut_episodes(np.flatnonzero(restarted))
        shared.exploration.end_episodes(np.array(restarted))
        envs_with = {
            p: [str(n) for n, each in enumerate(problems) if each == p] for p in problems if p
        }
        of_envs = [f"env {', '.join(envs)} {problem}" for problem, envs in envs_with.items()]
        return of_envs + state.get("gaps", [])

    def _callback_state(self, name: str) -> State:
        state: State = self._shared.notify(name, "state_dict")
        split({f"callbacks.{name}.state_dict()": state})
        return state
