"""From a run directory to a trainer that goes on where its checkpoint left off."""

import dataclasses
import logging
import traceback
from contextlib import ExitStack
from pathlib import Path

from rlrun.arguments import check_arguments
from rlrun.assemble.plan import Plan, make_plan
from rlrun.assemble.training import build_trainer, facts_of, machine_of
from rlrun.bookkeeping import Home
from rlrun.config.changes import check_changes
from rlrun.config.schema import RunConfig
from rlrun.envs.spaces import Spaces
from rlrun.errors import ConfigError
from rlrun.runs.checkpoint import read_checkpoint
from rlrun.runs.directory import RunDirectory
from rlrun.runs.lock import RunLock
from rlrun.runs.provenance import provenance
from rlrun.state import State, flatten
from rlrun.targets import arguments_of, locate
from rlrun.trainer import Trainer

log = logging.getLogger(__name__)

_ORIGIN = ("started", "command", "git_commit", "git_dirty", "sweep", "job", "callback_objects")


def resume(directory: RunDirectory, lock: RunLock, config: RunConfig) -> Trainer:
    """`config` is the run's own, with any overrides. Nothing is written until all is accepted."""
    manifest = directory.read_manifest()
    path = directory.checkpoint("last")
    has_checkpoint = path.exists() or manifest.get("checkpoint_step") is not None
    state = read_checkpoint(path) if has_checkpoint else None
    if state is not None and "trainer" not in state:
        raise ConfigError(
            f"{path} holds only a policy, which cannot be resumed. Use init_from={directory.path}."
        )
    # The checkpoint's copy, because config.yaml may have been edited since.
    saved = state["config"] if state else directory.read_config()
    config = config.extended_from(saved)
    is_bandit = locate(config.algo["_target_"]).is_bandit
    changes = check_changes(_with_new_defaults(saved, config), config.to_dict(), is_bandit)
    step = state["step"] if state else 0
    if config.total_steps <= step - config.n_envs:
        raise ConfigError(f"The run is at step {step:,} already. Set total_steps above that.")

    if state and any(key.startswith("callbacks.") for key in changes):
        state["trainer"]["stop_reason"] = None  # the callbacks decide afresh

    # `auto` may choose otherwise by now, and the run should go on as it began.
    stays_on_torch = state and state["machine"]["backend"] == "torch" and "backend" not in changes
    plan = make_plan(dataclasses.replace(config, backend="torch") if stays_on_torch else config)
    for notice in plan.notices():
        log.info(notice)
    if state and Spaces.from_dict(state["policy"]["spaces"]) != plan.env.spaces:
        raise ConfigError(
            f"The spaces or the data of {config.env.id} have changed since this run began."
        )
    trainer = build_trainer(plan, warm_start=state is None)
    with ExitStack() as on_failure:
        on_failure.callback(trainer.close)
        differences = _restore(trainer, plan, state, path) if state else []
        for difference in differences:
            log.warning(f"This resume is not exact: {difference}.")
        log.info(
            f"Resuming at step {step:,}" if state else "Starting again: there is no checkpoint"
        )

        now = provenance()
        record = {"step": step, "changes": changes, "differences": differences, **now}
        resumes = [*manifest.get("resumes", []), record]
        facts = facts_of(plan) | now | {key: manifest[key] for key in _ORIGIN if key in manifest}
        facts |= {"exact": not any(each["differences"] for each in resumes), "resumes": resumes}
        directory.clear_after(step)
        home = Home(
            directory, lock, config.to_dict(), machine_of(plan), facts, step if state else None
        )
        trainer.open(home)
        on_failure.pop_all()
    return trainer


def _with_new_defaults(saved: State, config: RunConfig) -> State:
    """Keys that rlrun has gained since the run began stand at their defaults."""
    old = RunConfig.from_saved(saved).to_dict()
    if old["algo"]["_target_"] == config.algo["_target_"]:
        algorithm = locate(config.algo["_target_"])
        old["algo"] |= check_arguments(algorithm, arguments_of(old["algo"]), "algo")
    return old


def _restore(trainer: Trainer, plan: Plan, state: State, path: Path) -> list[str]:
    before, now = flatten(state["machine"]), flatten(machine_of(plan))
    differences = [
        f"{key} was {before[key]}, and is {now.get(key)}"
        for key in before
        if before[key] != now.get(key)
    ]
    for name in state["callbacks"].keys() - state["config"]["callbacks"].keys():
        differences.append(f"it goes on without the callback {name}, which was a Python object")
    if plan.backend.device != "cpu":
        differences.append("a GPU does not promise the same rounding twice")
    try:
        return differences + trainer.load_state_dict(state)
    except (KeyError, ValueError, TypeError, RuntimeError) as error:
        if any(_is_users(frame.filename) for frame in traceback.extract_tb(error.__traceback__)):
            raise
        raise ConfigError(f"{path} does not fit this run ({error!r:.150}).") from None


def _is_users(file: str) -> bool:
    return not (Path(file).is_relative_to(Path(__file__).parents[1]) or "site-packages" in file)
