"""Builds a run's callbacks and loggers, and puts those of the user's in sandboxes."""

from typing import Any

from rlrun.algos.base.algorithm import Algorithm
from rlrun.callbacks import Callback
from rlrun.config.schema import RunConfig
from rlrun.core.seeding import derive_seed
from rlrun.loggers.recorder import Outlet
from rlrun.policy import Learner, Policy
from rlrun.resuming.guard import Guard
from rlrun.usercode.sandbox import Sandbox
from rlrun.usercode.targets import Spec, build, is_ours, locate


def make_callbacks(
    config: RunConfig, objects: dict[str, Callback]
) -> tuple[dict[str, Callback], dict[str, Guard]]:
    """`objects` join the config's."""
    callbacks, guards = {}, {}
    for name in config.callbacks | objects:
        sandbox = Sandbox(derive_seed(config.seed, f"callback {name}"))
        callback = objects[name] if name in objects else _built(config.callbacks[name], sandbox)
        callbacks[name] = callback
        if not is_ours(type(callback)):
            guards[name] = Guard(sandbox, [callback], vouch=_saves_itself(callback))
    return callbacks, guards


def make_outlets(config: RunConfig) -> list[Outlet]:
    """Builds the config's loggers. Each of the user's own gets a sandbox."""
    outlets = []
    for name, spec in config.logger.items():
        sandbox = Sandbox(derive_seed(config.seed, f"logger {name}"))
        logger = _built(spec, sandbox)
        outlets.append(
            Outlet(name, logger) if is_ours(type(logger)) else Outlet(name, logger, sandbox)
        )
    return outlets


def guard_of_algorithm(
    config: RunConfig, algorithm: Algorithm[Learner], policy: Policy
) -> Guard | None:
    """None if all of its code is rlrun's, which draws from no global generator."""
    if is_ours(type(algorithm)) and not policy.learner.has_users_code:
        return None
    learner = policy.learner
    sandbox = Sandbox(derive_seed(config.seed, "algorithm"), essential=True)
    vouch = _saves_itself(algorithm) or _saves_itself(learner)
    return Guard(sandbox, [algorithm, learner], vouch)


def _built(spec: Spec, sandbox: Sandbox) -> Any:
    if is_ours(locate(spec["_target_"])):
        return build(spec)
    with sandbox:
        return build(spec)


def _saves_itself(part: Any) -> bool:
    return not is_ours(part.state_dict)
