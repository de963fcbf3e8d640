"""From a run directory back to a policy."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrun.assemble.backend import choose_backend, make_policy
from rlrun.backend import Backend
from rlrun.bandits.policy import read_bandit
from rlrun.cast import policy_of
from rlrun.config.schema import RunConfig
from rlrun.config.trust import check_trust, code_of, trusting
from rlrun.envs.games.opponents import STORED, names_a_run
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError
from rlrun.policy import Policy
from rlrun.runs.checkpoint import read_checkpoint
from rlrun.runs.directory import RunDirectory, run_path
from rlrun.spaces.spaces import Spaces
from rlrun.usercode.targets import build, explaining_a_move, extend_path


@dataclass(frozen=True)
class Saved:
    """A policy and the config of its run. The rest is known if it was loaded from there."""

    config: RunConfig
    policy: Policy
    backend: Backend
    checkpoint: str | None = None
    step: int | None = None
    directory: Path | None = None


def load(
    run: str | os.PathLike[str],
    checkpoint: str | None = None,
    *,
    role: str | None = None,
    trust: bool = False,
) -> Policy:
    """The policy of a run's checkpoint: by default the best, or the last if there is no best.

    `run` may also be a file that a bandit policy's `save` wrote. A run with several roles needs a
    `role`. With `trust`, it runs the code that someone else's run names.
    """
    if (path := run_path(run)).is_file() and path.parent.name != "checkpoints":
        return read_bandit(path)
    with trusting(trust):
        return policy_of(load_saved(run, checkpoint).policy, role)


def load_saved(run: str | os.PathLike[str], checkpoint: str | None) -> Saved:
    """Loads a run's policy. With no `checkpoint` named, it is the best if there is one."""
    directory = RunDirectory.existing(run)
    if checkpoint == "best" and not directory.checkpoint("best").is_file():
        raise ConfigError(f"{run} has no best checkpoint, as it was never evaluated. Use the last.")
    checkpoint = checkpoint or directory.usual_checkpoint()
    path = directory.checkpoint(checkpoint)
    state = read_checkpoint(path, "step", "policy")

    # The run's callbacks and loggers are not needed, so their code is not imported.
    config = RunConfig.from_saved(directory.read_config())
    admit(config.to_dict(), "algo", directory.path)
    with explaining_a_move(f"Set its _target_ or python_path in {directory.path}/config.yaml."):
        algorithm = build(config.algo)
    spaces = Spaces.from_dict(state["policy"]["spaces"])
    # The backend that trained it repeats its scores exactly. One observation needs no GPU.
    trained_on = directory.read_manifest().get("backend")
    wanted = dataclasses.replace(
        config, backend="auto" if trained_on == "fast" else "torch", device="cpu"
    )
    backend = choose_backend(wanted, algorithm, spaces)
    policy = make_policy(config, algorithm, spaces, backend)
    try:
        policy.load_state_dict(state["policy"])
    except (KeyError, ValueError, TypeError, RuntimeError):
        raise ConfigError(f"{path} does not fit the network in that run's config.yaml.") from None
    return Saved(config, policy, backend, checkpoint, state["step"], directory.path)


def admit(config: dict[str, Any], section: str, run: Path | None) -> None:
    """Makes the code in one section of a run's config importable, if the user trusts it."""
    if not (code := code_of(config, section)):
        return
    if run:  # or else the policy was trained in this process
        check_trust(code, run)
    extend_path(config["python_path"])
    if not all(Path(folder).is_dir() for folder in config["python_path"]):
        extend_path([str(Path.cwd())])  # the project has moved, most likely to here


def load_opponents(recipe: Recipe) -> None:
    """Their code was vouched for with the config that names them."""
    for name in filter(names_a_run, recipe.others):
        try:
            with trusting(True):
                STORED[name] = load_saved(name, None).policy
        except ConfigError as error:
            raise ConfigError(
                f"Cannot load the opponent, which env.opponent or env.fixed names: {error}"
            ) from None
