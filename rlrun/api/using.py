"""Using a trained policy: filming it, recording it and exporting it."""

import logging
import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlrun.api.subjects import AnyEnv, RunOrPolicy, checked_counts, env_for, open_policy
from rlrun.assemble.loading import Saved
from rlrun.assemble.scoring import Score, cases_of, score
from rlrun.cast import policy_of
from rlrun.core.seeding import derive_seed
from rlrun.errors import ConfigError, require_extra
from rlrun.evaluation.env import EvaluationEnv
from rlrun.evaluation.recording import StepRecorder
from rlrun.evaluation.video import filming
from rlrun.runs.directory import RunDirectory, costs_at
from rlrun.system.files import output_file, replacing

log = logging.getLogger(__name__)


def record_video(
    run: RunOrPolicy,
    path: str | os.PathLike[str],
    env: AnyEnv = None,
    *,
    episodes: int = 1,
    seed: int | None = None,
    checkpoint: str | None = None,
    deterministic: bool | None = None,
    role: str | None = None,
    trust: bool = False,
    **keys: Any,
) -> Score:
    """Films episodes as an .mp4 or .gif file, and returns their scores. It needs no display.

    With a `role`, they are that one's, and otherwise each role's in turn.
    The other arguments are those of `evaluate`.
    """
    count, seed = checked_counts(episodes, seed)
    saved = open_policy(run, checkpoint, env, trust)
    file = output_file(path, "video", ".mp4", ".gif")
    info = env_for(saved, env, keys, trust)
    with filming(info.recipe, info.spaces, saved.config.seed, file) as camera:
        if role is not None:
            policy_of(saved.policy, role, "--role")
            assert camera.checked.seat
            camera.checked.seat.agents.keep_to(role)
        return score(saved, info, camera, cases_of(saved.config, count, seed), deterministic)


def record_data(
    run: RunOrPolicy,
    path: str | os.PathLike[str],
    env: AnyEnv = None,
    *,
    episodes: int = 100,
    seed: int | None = None,
    checkpoint: str | None = None,
    deterministic: bool | None = None,
    trust: bool = False,
    **keys: Any,
) -> Score:
    """Writes episodes as a .npz file for `data=`, and returns their scores.

    The other arguments are those of `evaluate`.
    """
    count, seed = checked_counts(episodes, seed)
    saved = open_policy(run, checkpoint, env, trust)
    file = output_file(path, "episodes", ".npz")
    info = env_for(saved, env, keys, trust)
    if info.spaces.roles:
        raise ConfigError("This run has a policy for each role, and data= holds the steps of one.")
    if info.spaces.observations.has_sets:
        raise ConfigError("This run's observation holds a set, which a data file cannot.")
    if info.is_log:
        raise ConfigError("This run's env is a log, so it has no new steps to record.")
    # Or else a clone would be scored on the very episodes that it has learned from.
    seed = derive_seed(saved.config.seed, "recorded episodes") if seed is None else seed
    with closing(EvaluationEnv(info.recipe, saved.policy.spaces, saved.config.seed)) as played:
        recorder = StepRecorder(played.checked)
        result = score(saved, info, played, cases_of(saved.config, count, seed), deterministic)
        recorder.write(file)
    return result


def export_onnx(
    run: RunOrPolicy,
    path: str | os.PathLike[str],
    env: AnyEnv = None,
    *,
    checkpoint: str | None = None,
    role: str | None = None,
    sample: bool = False,
    trust: bool = False,
    **keys: Any,
) -> Path:
    """Writes the policy as an ONNX file, once that has given its actions in the env.

    It takes the greedy action, unless it is to `sample`. A run with several roles needs a `role`.
    The other arguments are those of `evaluate`.
    """
    packages = ["onnx", "onnxruntime", "onnxscript"]
    require_extra("Exporting", "onnx", " ".join(packages), *packages)
    from rlrun.export.policy import to_onnx
    from rlrun.export.verify import verify

    saved = open_policy(run, checkpoint, env, trust)
    policy_of(saved.policy, role, "--role")  # before the env is made
    info = env_for(saved, env, keys, trust)
    saved = replace(saved, policy=saved.policy.sized(info.spaces.capacities))
    exported = replace(saved, policy=policy_of(saved.policy, role, "--role"))
    with replacing(file := output_file(path, "policy", ".onnx")) as draft:
        model = to_onnx(exported, "drawn" if sample else "none")
        checked = to_onnx(exported, "given") if sample else model
        verify(checked, saved, exported.policy, info.recipe)
        draft.write_bytes(model.SerializeToString())
    _warn_if_over_budget(saved)
    return file


def _warn_if_over_budget(saved: Saved) -> None:
    """By the closing test if that was of this checkpoint, and otherwise by its evaluation."""
    if not (budgets := saved.config.env.budgets):
        return
    costs = {}
    if saved.directory and saved.step is not None:
        costs = costs_at(saved.directory, saved.step, budgets)
        test = RunDirectory(saved.directory).read_manifest().get("test")
        if test and test["step"] == saved.step:
            costs = {key: each["mean"] for key, each in test["constraints"].items()}
    if not costs:
        log.warning("This policy's costs were never measured. See `rlrun eval` before you use it.")
    for key in (key for key in costs if costs[key] > budgets[key]):
        log.warning(f"This policy is over budget: {key} is {costs[key]:.4g}, for {budgets[key]:g}.")
