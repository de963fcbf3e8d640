"""From a run directory back to a policy, and to its score."""

import dataclasses
import logging
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrun.assemble.backend import Backend, choose_backend, make_policy
from rlrun.backends.numpy.policy import read_bandit
from rlrun.callbacks import Epsilon, Evaluate
from rlrun.config.schema import RunConfig
from rlrun.core.seeding import derive_seed
from rlrun.envs.inspection import EnvInfo, inspect_env
from rlrun.envs.spaces import Spaces
from rlrun.errors import ConfigError, RunError
from rlrun.evaluation.episodes import EpisodeRunner, EvalSettings, evaluate
from rlrun.experience.evaluation import Evaluation
from rlrun.isolation.targets import arguments_of, build, explaining_a_move, extend_path
from rlrun.policy import Policy
from rlrun.runs.checkpoint import read_checkpoint
from rlrun.runs.directory import RunDirectory

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Saved:
    """A policy that was loaded from a run, and where it came from."""

    config: RunConfig
    policy: Policy
    backend: Backend
    checkpoint: str
    step: int
    directory: Path


def load(run: str | os.PathLike[str], checkpoint: str | None = None) -> Policy:
    """The policy of a run's checkpoint: by default the best, or the last if there is no best.

    `run` may also be a file that a bandit policy's `save` wrote.
    """
    if (path := Path(run).expanduser()).is_file() and path.parent.name != "checkpoints":
        return read_bandit(path)
    return load_saved(run, checkpoint).policy


def load_saved(run: str | os.PathLike[str], checkpoint: str | None) -> Saved:
    """Loads a run's policy. With no `checkpoint` named, it is the best if there is one."""
    directory = RunDirectory.existing(run)
    if checkpoint == "best" != directory.usual_checkpoint():
        raise ConfigError(f"{run} has no best checkpoint, as it was never evaluated. Use the last.")
    checkpoint = checkpoint or directory.usual_checkpoint()
    path = directory.checkpoint(checkpoint)
    state = read_checkpoint(path, "step", "policy")

    # The run's callbacks and loggers are not needed, so their code is not imported.
    config = RunConfig.from_saved(directory.read_config())
    extend_path(config.python_path)
    if not all(Path(folder).is_dir() for folder in config.python_path):
        extend_path([str(Path.cwd())])  # the project has moved, most likely to here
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


def same_env(saved: Saved) -> EnvInfo:
    """The run's evaluation env, if it still fits the policy."""
    config, spaces = saved.config, saved.policy.spaces
    recipe = config.env.for_evaluation(config.n_envs)
    inspected = config.env if config.env.revision == 1 else recipe
    with explaining_a_move(f"Set env.id or python_path in {saved.directory}/config.yaml."):
        env = inspect_env(
            inspected, derive_seed(config.seed, "inspection"), spaces.observations.dtype
        )
    if env.spaces != spaces:
        cause = ", or env.eval_kwargs changes them" if inspected.eval_kwargs else ""
        raise ConfigError(
            f"The spaces or the data of {config.env.id} have changed since this run was trained"
            f"{cause}."
        )
    return dataclasses.replace(env, recipe=recipe)


def score(
    saved: Saved, env: EnvInfo, runner: EpisodeRunner, episodes: int | None, seed: int | None
) -> Evaluation:
    """Plays by the run's evaluation settings.

    The default episodes are new ones: those that picked the best checkpoint would flatter it.
    """
    config = saved.config
    options = Evaluate(**_settings(config, "eval", Evaluate))
    epsilon = Epsilon(**_settings(config, "epsilon", Epsilon))
    explores = build(config.algo).epsilon_greedy
    in_training = epsilon.over(config.horizon)(saved.step) if explores else 0.0
    settings = EvalSettings.of(options, env, epsilon.eval, in_training)
    seed = derive_seed(config.seed, "fresh episodes") if seed is None else seed

    with saved.backend.working():
        result = evaluate(runner, seed, episodes or options.episodes, settings)
    if math.isnan(result.mean_reward):
        raise RunError(result.cap_notice(settings.max_steps))
    if result.capped:
        log.warning(result.cap_notice(settings.max_steps))
    return result


def _settings(config: RunConfig, name: str, kind: type) -> dict[str, Any]:
    known = {field.name for field in dataclasses.fields(kind)}
    return {k: v for k, v in arguments_of(config.callbacks.get(name, {})).items() if k in known}
