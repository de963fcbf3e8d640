"""Using a trained policy: scoring it, filming it, recording it and exporting it."""

import dataclasses
import os
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlrun.api.arguments import Env, plain
from rlrun.api.config import Config
from rlrun.api.supplied import borrowing, is_the_same, with_env
from rlrun.assemble.backend import Blueprint
from rlrun.assemble.loading import Saved, load_saved
from rlrun.assemble.scoring import Score, other_env, own_env, score, warn_of_repeats
from rlrun.backend import Backend
from rlrun.config.resolve import update_saved
from rlrun.config.trust import check_trust, code_of, trusted_folders, trusting
from rlrun.config.validate import validate_env
from rlrun.core.arguments import Count, CountOrZero, convert
from rlrun.core.seeding import derive_seed
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.games.opponents import PolicyOpponent
from rlrun.envs.recipe import SELF, Recipe, warn_of_mixing
from rlrun.errors import ConfigError, require_extra
from rlrun.evaluation.env import EvaluationEnv
from rlrun.evaluation.recording import StepRecorder
from rlrun.evaluation.video import filming, has_display
from rlrun.policy import Policy
from rlrun.system.files import output_file, replacing

RunOrPolicy = str | os.PathLike[str] | Policy
AnyEnv = Env | gym.Env[Any, Any] | None

_SB3_NAMES = {"n_eval_episodes": "episodes", "env_kwargs": "kwargs"}


def evaluate(
    run_or_policy: RunOrPolicy,
    env: AnyEnv = None,
    episodes: int | None = 10,
    seed: int | None = None,
    *,
    checkpoint: str | None = None,
    deterministic: bool | None = None,
    render: bool = False,
    trust: bool = False,
    **keys: Any,
) -> Score:
    """Plays new episodes, and changes nothing in the run.

    The env is the run's evaluation env, or else `env`. `keys` are those of `Config.environment`,
    such as `kwargs`. Where `episodes` or `deterministic` is None, the run's own setting holds,
    except that both sides sample their actions when `opponent` names a run. With `trust`, it runs
    the code that someone else's run names.
    """
    if render and not (has_display() or "SDL_VIDEODRIVER" in os.environ):
        raise ConfigError("Rendering needs a display. Without one, use `rlrun video`.")
    episodes, seed = _checked(episodes, seed)
    saved = _open(run_or_policy, checkpoint, env, trust)
    info = _env_for(saved, env, keys, trust)
    mode = "human" if render else None
    played = EvaluationEnv(info.recipe, saved.policy.spaces, saved.config.seed, mode)
    seat = played.checked.seat if "opponent" in keys else None
    if deterministic is None and seat and isinstance(seat.opponents, PolicyOpponent):
        deterministic = False  # the opponent samples, and greedy play would have an edge over it
    played.fingerprints = []
    with closing(played):
        result = score(saved, info, played, episodes, seed, deterministic)
    warn_of_repeats(saved, info, result, played.fingerprints)
    return result


def record_video(
    run: RunOrPolicy,
    path: str | os.PathLike[str],
    env: AnyEnv = None,
    *,
    episodes: int = 1,
    seed: int | None = None,
    checkpoint: str | None = None,
    deterministic: bool | None = None,
    trust: bool = False,
    **keys: Any,
) -> Score:
    """Films episodes as an .mp4 or .gif file, and returns their scores. It needs no display.

    The other arguments are those of `evaluate`.
    """
    count, seed = _checked(episodes, seed)
    saved = _open(run, checkpoint, env, trust)
    file = output_file(path, "video", ".mp4", ".gif")
    info = _env_for(saved, env, keys, trust)
    with filming(info.recipe, saved.policy.spaces, saved.config.seed, file) as camera:
        return score(saved, info, camera, count, seed, deterministic)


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
    count, seed = _checked(episodes, seed)
    saved = _open(run, checkpoint, env, trust)
    file = output_file(path, "episodes", ".npz")
    info = _env_for(saved, env, keys, trust)
    if info.is_log:
        raise ConfigError("This run's env is a log, so it has no new steps to record.")
    # Or else a clone would be scored on the very episodes that it has learned from.
    seed = derive_seed(saved.config.seed, "recorded episodes") if seed is None else seed
    with closing(EvaluationEnv(info.recipe, saved.policy.spaces, saved.config.seed)) as played:
        recorder = StepRecorder(played.checked)
        result = score(saved, info, played, count, seed, deterministic)
        recorder.write(file)
    return result


def export_onnx(
    run: RunOrPolicy,
    path: str | os.PathLike[str],
    env: AnyEnv = None,
    *,
    checkpoint: str | None = None,
    trust: bool = False,
    **keys: Any,
) -> Path:
    """Writes the greedy policy as an ONNX file, once that has given its actions in the env.

    The other arguments are those of `evaluate`.
    """
    packages = ["onnx", "onnxruntime", "onnxscript"]
    require_extra("Exporting", "onnx", " ".join(packages), *packages)
    from rlrun.export.policy import to_onnx
    from rlrun.export.verify import verify

    saved = _open(run, checkpoint, env, trust)
    with replacing(file := output_file(path, "policy", ".onnx")) as draft:
        draft.write_bytes(to_onnx(saved).SerializeToString())
        verify(draft, saved, _env_for(saved, env, keys, trust).recipe)
    return file


def _checked(episodes: Any, seed: Any) -> tuple[int | None, int | None]:
    return (
        convert(plain(episodes, "episodes"), Count | None, "episodes"),
        convert(plain(seed, "seed"), CountOrZero | None, "seed"),
    )


def _open(source: RunOrPolicy, checkpoint: str | None, env: AnyEnv, trust: bool) -> Saved:
    if isinstance(source, str | os.PathLike):
        with trusting(trust):
            return load_saved(source, checkpoint)
    if not isinstance(source, Policy):
        raise ConfigError(
            f"Give a run's directory or a policy, and not a {type(source).__name__}. A trainer "
            "has both: trainer.run_dir and trainer.policy."
        )
    if checkpoint:
        raise ConfigError("A policy has no checkpoints. Give its run's directory instead.")
    if isinstance(blueprint := source.blueprint, Blueprint):
        return Saved(blueprint.config, source, blueprint.backend)
    if env is None:
        raise ConfigError("A bandit's own file does not say which env it is for. Pass env=.")
    config = Config("linucb").set(preset="none")._resolve()
    return Saved(config, source, Backend("a bandit's own file"))


def _env_for(saved: Saved, env: AnyEnv, keys: dict[str, Any], trust: bool) -> EnvInfo:
    if isinstance(env, dict):  # as in `Config.set`
        env, keys = None, env | keys
    for name in keys.keys() & _SB3_NAMES:
        raise ConfigError(f"There is no argument {name}. Write {_SB3_NAMES[name]}=.")
    with trusting(trust):
        return own_env(saved) if env is None and not keys else _changed_env(saved, env, keys)


def _changed_env(saved: Saved, env: AnyEnv, keys: dict[str, Any]) -> EnvInfo:
    # The keys go over `eval_kwargs`, which would otherwise hide them.
    section = dataclasses.asdict(_starting_point(saved.config.env, env, keys))
    if env is not None:
        section = with_env(section, borrowing(env))
    settings = [(f"env.{key}", plain(value, f"env.{key}")) for key, value in keys.items()]
    for name in ("kwargs", "eval_kwargs"):
        if isinstance(given := dict(settings).get(f"env.{name}"), dict):
            warn_of_mixing(section["kwargs"], given, f"env.{name}")
        for key, value in settings:
            if key.startswith(f"env.{name}.") and key.count(".") == 2:
                warn_of_mixing(section["kwargs"], {key.rpartition(".")[2]: value}, f"env.{name}")
    section = update_saved({"env": section}, settings)["env"]
    stored = saved.config.to_dict()
    named = code_of(stored, "env")  # the rest of the section is the caller's own
    kept = [each for each in code_of(stored | {"env": section}, "env") if each in named]
    check_trust(kept if saved.directory else [], saved.directory or "")
    recipe = validate_env(section, [*trusted_folders(stored), Path.cwd()])
    info = other_env(saved, recipe)
    if keys.get("opponent") == SELF:
        raise ConfigError("To play a policy against itself, give its run as the opponent.")
    if "opponent" in keys and (info.is_team or not info.n_agents):
        raise ConfigError("Only a turn-based PettingZoo game has an opponent.")
    own = gym.registry.get(saved.config.env.id.rpartition(":")[2])
    is_an_object = env is not None and not isinstance(env, str)
    if is_an_object and info.step_limit is None and own and own.max_episode_steps:
        limited = dataclasses.replace(info.recipe, max_episode_steps=own.max_episode_steps)
        return dataclasses.replace(info, recipe=limited, step_limit=own.max_episode_steps)
    return info


def _starting_point(own: Recipe, env: AnyEnv, keys: dict[str, Any]) -> Recipe:
    """The run's evaluation env, unless the caller asks for the one that it trained on."""
    drops_evaluation = keys.get("eval_kwargs") == {} or keys.get("eval_id", "") is None
    names_training = own.eval_id and is_the_same(own.id, env) and not is_the_same(own.eval_id, env)
    if drops_evaluation or names_training:
        return dataclasses.replace(own, eval_id=None, eval_kwargs={})
    return own.as_evaluated()
