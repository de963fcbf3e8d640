"""From a run directory to a run that goes on where its checkpoint left off."""

import dataclasses
import json
import logging
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlrun.assemble.backend import usable_threads
from rlrun.assemble.checksums import noting_state
from rlrun.assemble.plan import Plan, make_plan
from rlrun.assemble.training import build_run, facts_of, machine_of
from rlrun.callbacks import Callback
from rlrun.config.changes import check_changes
from rlrun.config.schema import RunConfig
from rlrun.config.trust import code_of, remember
from rlrun.core.arguments import check_arguments
from rlrun.core.state import State, flatten
from rlrun.envs.checks.pace import Pace
from rlrun.envs.making.data_files import explaining_missing_data
from rlrun.errors import ConfigError, is_users_file, on_failure
from rlrun.runs.checkpoint import read_checkpoint
from rlrun.runs.checksums import edited, of_learning, of_task
from rlrun.runs.directory import RunDirectory
from rlrun.runs.provenance import provenance
from rlrun.spaces.spaces import Spaces
from rlrun.system.files import refuse_links
from rlrun.system.lock import RunLock
from rlrun.training.run import Run
from rlrun.training.writer import RunHandle
from rlrun.usercode.targets import arguments_of, locate

log = logging.getLogger(__name__)

_ORIGIN = (
    "started",
    "command",
    "git_commit",
    "git_dirty",
    "sweep",
    "job",
    "trial",
    "callback_objects",
)


def ending_of(directory: RunDirectory) -> str | None:
    """`finished` or `stopped`, unless the run has not ended or was taken back to a checkpoint."""
    manifest = directory.read_manifest()
    if manifest.get("status") not in ("finished", "stopped"):
        return None
    step = read_checkpoint(directory.checkpoint("last"), "step")["step"]
    return manifest["status"] if step == manifest.get("step", 0) else None


def only_a_policy(directory: RunDirectory) -> ConfigError:
    """The error for resuming a run that has no training state, such as an imported one."""
    return ConfigError(
        f"{directory.checkpoint('last')} holds only a policy, which cannot be resumed. "
        f"Use init_from={directory.path}."
    )


def resume(
    directory: RunDirectory,
    lock: RunLock,
    config: RunConfig,
    objects: dict[str, Callback] | None = None,
    command: str | None = None,
) -> Run:
    """`config` is the run's own, with any overrides. Nothing is written until all is accepted.

    A Python program gives its `command`, and any callback `objects`.
    """
    objects = objects or {}
    manifest = directory.read_manifest()
    refuse_links(directory.path / name for name in ("checkpoints", "videos", "wandb"))
    path = directory.checkpoint("last")
    has_checkpoint = path.exists() or manifest.get("checkpoint_step") is not None
    state = read_checkpoint(path) if has_checkpoint else None
    if state is not None and "trainer" not in state:
        raise only_a_policy(directory)
    # The checkpoint's copy, because config.yaml may have been edited since.
    saved = state["config"] if state else directory.read_config()
    config = config.extended_from(saved)
    changes = check_changes(_with_new_defaults(saved, config), config.to_dict())
    step = state["step"] if state else 0
    if config.total_steps <= step - config.n_envs:
        raise ConfigError(f"The run is at step {step:,} already. Set total_steps above that.")

    if state:
        _note_new_settings(state, changes)
    planned = _as_it_began(config, state["machine"], changes) if state else config
    data_files = manifest.get("data_files", {})
    with noting_state(config.to_dict()), explaining_missing_data(data_files, config.env):
        pace = Pace(**manifest["pace"]) if state and manifest.get("pace") else None
        plan = make_plan(planned, objects=objects.values(), has_begun=bool(state), pace=pace)
    for notice in plan.notices():
        log.info(notice)
    if state and Spaces.from_dict(state["policy"]["spaces"]) != plan.env.spaces:
        raise ConfigError(
            f"The spaces or the data of {config.env.id} have changed since this run began."
        )
    run = build_run(plan, is_new=state is None, objects=objects)
    with on_failure(run.close):
        differences = _restore(run, plan, state, path) if state else []
        if any(key.startswith(("env.id", "env.eval_", "env.kwargs")) for key in changes):
            differences += _check_evaluation_env(run)
        log.info(
            f"Resuming at step {step:,}" if state else "Starting again: there is no checkpoint"
        )

        now = provenance() | ({"command": command} if command else {})
        earlier = manifest.get("resumes", [])
        was_exact = manifest.get("exact", True) and not any(r.get("differences") for r in earlier)
        if state:  # an inexact resume that saved nothing has left no trace in it
            was_exact = state["exact"]
        record: State = {"step": step, "changes": _for_json(changes), "differences": [], **now}
        facts = facts_of(plan) | now | {key: manifest[key] for key in _ORIGIN if key in manifest}
        facts["objects"] |= manifest.get("objects", {})
        facts |= {"exact": was_exact, "resumes": [*earlier, record]}
        facts["restarts"], facts["pace"] = (
            manifest.get("restarts", []),
            facts["pace"] or manifest.get("pace"),
        )
        if edits := _edits_since(manifest, facts) if state else []:
            record["edited"] = edits
            differences += [f"{name} has changed" for name in edits]
        if run.parts.evaluator:
            run.parts.evaluator.is_env_edited = bool(of_task(facts).keys() & edits)
        remember(code_of(config.to_dict()))
        directory.clear_after(step)
        handle = RunHandle(
            directory.path, lock, config.to_dict(), machine_of(plan), facts, step if state else None
        )
        has_more_to_do = any(key.startswith(("total_steps", "callbacks.")) for key in changes)
        if command and not has_more_to_do:
            handle = dataclasses.replace(handle, ended_as=ending_of(directory))
        run.open(handle, differences)
    return run


def _edits_since(manifest: State, facts: State) -> list[str]:
    """The code and the files that are not what the run had. One that it writes stays unknown."""
    for name, file in facts["data_files"].items():
        if of_task(manifest).get(name) == "":
            file["checksum"] = ""
    return edited(of_task(manifest) | of_learning(manifest), of_task(facts) | of_learning(facts))


def _with_new_defaults(saved: State, config: RunConfig) -> State:
    """Keys that rlrun has gained since the run began stand at their defaults."""
    old = RunConfig.from_saved(saved).to_dict()
    pairs = [(old["algo"], config.algo)]
    pairs += [(spec, config.callbacks.get(name, {})) for name, spec in old["callbacks"].items()]
    for before, now in pairs:
        if before["_target_"] == now.get("_target_"):
            known = {key: value for key, value in arguments_of(before).items() if key in now}
            with suppress(ConfigError):  # a new key without a default counts as a change
                before |= check_arguments(locate(now["_target_"]), known, "") | before
    return old


def _note_new_settings(state: State, changes: dict[str, Any]) -> None:
    guards = {f"callbacks.{name}.": guard for name, guard in state["guards"].items()}
    for prefix, guard in (guards | {"algo.": state["algorithm_guard"]}).items():
        if guard and any(
            key.startswith((prefix, "total_steps", "schedule_steps")) for key in changes
        ):
            guard["has_new_settings"] = True
    if any(key.startswith("callbacks.") for key in changes):
        state["trainer"]["stop_reason"] = None  # the callbacks decide afresh


def _as_it_began(config: RunConfig, machine: State, changes: dict[str, Any]) -> RunConfig:
    """`auto` may choose otherwise by now. The run keeps its backend and, if it can, its threads."""
    if machine["backend"] != "torch" or "backend" in changes:
        return config
    can_keep_threads = "threads" not in changes and machine["threads"] <= usable_threads()
    threads = machine["threads"] if can_keep_threads else config.threads
    return dataclasses.replace(config, backend="torch", threads=threads)


def _for_json(changes: dict[str, Any]) -> dict[str, Any]:
    """run.json is strict JSON, which has no infinity."""
    return json.loads(json.dumps(changes), parse_constant=str)


def _restore(run: Run, plan: Plan, state: State, path: Path) -> list[str]:
    before = flatten(state["machine"])
    now = flatten(machine_of(plan, libraries=state["machine"]["versions"]))
    if before["backend"] == now["backend"] == "fast":
        del before["threads"]  # any number gives the same bits
    differences = [
        _difference(key, before[key], now.get(key)) for key in before if before[key] != now.get(key)
    ]
    for name in state["callbacks"].keys() - state["config"]["callbacks"].keys():
        if name not in run.dispatcher.callbacks:
            differences.append(f"it goes on without the callback {name}, which was a Python object")
    if plan.backend.device != "cpu":
        differences.append("a GPU does not promise the same rounding twice")
    try:
        return differences + run.load_state_dict(state)
    except (KeyError, ValueError, TypeError, RuntimeError) as error:
        if any(
            is_users_file(frame.filename) for frame in traceback.extract_tb(error.__traceback__)
        ):
            raise
        raise ConfigError(f"{path} does not fit this run ({error!r:.150}).") from None


def _check_evaluation_env(run: Run) -> list[str]:
    """No checkpoint holds it, so one that is supplied again is known by its data and its scores."""
    with run.parts.backend.working():
        change = run.parts.evaluator and run.parts.evaluator.find_change_of_env()
    return [f"the evaluation env {change}, so `best` begins again"] if change else []


def _difference(key: str, before: Any, now: Any) -> str:
    if key == "cpu_features":
        return (
            f"the CPU's features differ in {', '.join(sorted({*before.split()} ^ {*now.split()}))}"
        )
    return f"{key} was {before}, and is {now}"
