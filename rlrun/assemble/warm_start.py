"""`init_from=RUN`: a new run that begins with another's policy."""

import dataclasses
import logging
from pathlib import Path

from rlrun.core.state import split
from rlrun.envs.spaces import Spaces
from rlrun.errors import ConfigError
from rlrun.policy import Policy
from rlrun.runs.checkpoint import read_checkpoint
from rlrun.runs.directory import RunDirectory

log = logging.getLogger(__name__)


def take_policy(policy: Policy, source: str) -> None:
    """`source` is a checkpoint, or a run, which gives its best one or else its last."""
    path = Path(source)
    if not path.is_file():
        run = RunDirectory.existing(path)
        path = run.checkpoint(run.usual_checkpoint())
    saved = read_checkpoint(path, "policy")["policy"]

    spaces = dataclasses.replace(Spaces.from_dict(saved["spaces"]), mask=policy.spaces.mask)
    if spaces != policy.spaces:
        raise ConfigError(f"init_from: {path} was trained on other observations or actions.")
    if bool(saved["normalizer"]) != bool(policy.scaler):
        raise ConfigError(
            f"init_from: {path} needs normalize.obs={str(not policy.scaler).lower()}."
        )
    theirs, ours = (
        {name: array.shape for name, array in split(weights)[1].items()}
        for weights in (saved["weights"], policy.learner.weights())
    )
    for name in theirs | ours:
        if theirs.get(name) != ours.get(name):
            raise ConfigError(
                f"init_from: {name} is {theirs.get(name, 'absent')} in {path}, and "
                f"{ours.get(name, 'absent')} here. Use that run's algo and algo.hidden."
            )
    policy.load_state_dict(saved)
    policy.sync_targets()
    log.info(f"Starting from the policy in {path}")
