"""Makes a run of a model that Stable-Baselines3 saved."""

import logging
import os
import shutil
from contextlib import closing
from pathlib import Path
from typing import Any

from rlrun.api.arguments import Env
from rlrun.api.config import Config
from rlrun.assemble.backend import make_policy
from rlrun.assemble.plan import Plan, make_plan
from rlrun.assemble.training import facts_of, machine_of
from rlrun.config.trust import code_of, remember
from rlrun.core.state import flatten
from rlrun.errors import ConfigError, on_failure
from rlrun.policy import Policy
from rlrun.runs.checkpoint import write_checkpoint
from rlrun.runs.directory import RunDirectory
from rlrun.runs.naming import claim_numbered
from rlrun.runs.provenance import provenance
from rlrun.sb3.archive import Model, read_model
from rlrun.sb3.inputs import padding_of
from rlrun.sb3.statistics import Statistics, find_statistics, read_statistics
from rlrun.sb3.training import settings_of
from rlrun.sb3.weights import give_weights, mlps_of
from rlrun.sb3.zoo import translate
from rlrun.system.lock import RunLock

log = logging.getLogger(__name__)

_FROM_THE_MODEL = ("name", "hidden", "critic_hidden", "activation", "layer_norm", "squash_mean")


def import_sb3(
    model: str | os.PathLike[str],
    env: Env,
    *,
    vecnormalize: str | os.PathLike[str] | None = None,
    **keys: Any,
) -> Path:
    """Writes a run whose policy acts as the model does, and returns its directory.

    `vecnormalize` is the pickle with its statistics, which by default is looked for beside the
    model. `keys` are those of `Config.set`.
    """
    read = read_model(Path(model).expanduser())
    statistics = _statistics(read, vecnormalize, flatten(keys).get("normalize.obs"))
    plan = _plan(read, statistics, env, keys)
    policy = make_policy(plan.config, plan.algorithm, plan.env.spaces, plan.backend)
    give_weights(policy, read, statistics)
    return _write_run(plan, policy, read)


def _statistics(
    model: Model, given: str | os.PathLike[str] | None, is_wanted: bool | None
) -> Statistics | None:
    # Only an on-policy model shows whether it was trained under VecNormalize.
    had_one = bool(model.attributes.get("_last_original_obs")) and model.is_on_policy
    had_none = model.is_on_policy and model.step > 0 and not had_one
    if is_wanted is False or (had_none and not (given or is_wanted)):
        return None
    path = Path(given).expanduser() if given else find_statistics(model)
    if path is None:
        if had_one or is_wanted:
            raise ConfigError(
                f"{model.path} needs the statistics of its VecNormalize. Give their file with "
                "--vecnormalize FILE, or normalize.obs=false if it normalised only rewards."
            )
        if not model.is_on_policy:
            log.warning(
                "No VecNormalize file was found. If the model was trained with one, it will act "
                "wrongly without --vecnormalize FILE."
            )
        return None
    log.info(f"Taking VecNormalize's statistics from {path}")
    return read_statistics(path)


def _values(model: Model) -> dict[str, Any]:
    """The config of its training. What is not carried over bears on further training alone."""
    section, left_out = settings_of(model)
    try:
        translation = translate(section | model.layout(), model.algo)
    except ConfigError as error:
        left_out = [f"All of them: SB3's defaults are used, as rlrun would not train so. {error}"]
        translation = translate(model.layout(), model.algo)
    if left_out := left_out + translation.left_out:
        title = "The policy is whole, but these settings of its training were not carried over:"
        log.warning("\n  ".join([title, *left_out]))
    return translation.values


def _plan(model: Model, statistics: Statistics | None, env: Env, keys: dict[str, Any]) -> Plan:
    values = _values(model)
    for part, layers in mlps_of(model).items():
        widths = [len(bias) for _, bias in layers[:-1]]
        values["algo"]["critic_hidden" if part == "critic" else "hidden"] = widths
    if statistics:
        values["normalize"] = {
            "obs": bool(statistics.moments),
            "reward": statistics.normalizes_reward,
        }
    # SB3 masks only in MaskablePPO, and its network sees a mask that is in the observation.
    values["env"] |= {} if model.algo == "maskable_ppo" else {"mask": "none"}
    given = flatten(keys)
    if isinstance(given.get("algo"), str):
        given["algo.name"] = given.pop("algo")
    for key in _FROM_THE_MODEL:
        theirs = values["algo"].get(key)
        if given.get(f"algo.{key}", theirs) != theirs:
            raise ConfigError(f"{model.path} has algo.{key}={theirs}. Leave that key out.")
    own = Config().set(**values).environment(env)
    config = own.set(**keys)
    plan = make_plan(config._resolve(), here=False)
    if bool(plan.env.spaces.observations.images) != model.has_cnn:
        config = config.environment(image=model.has_cnn)
        plan = make_plan(config._resolve(), here=False)
    observations = plan.env.spaces.observations
    if observations.stack > 1 and "env.frame_padding" not in given:
        if plan.algorithm.relabels_goals:
            config = config.set(**{"algo.replay": "uniform"})
            log.warning("config.yaml has uniform replay: hindsight cannot pad stacks as SB3 does.")
        config = config.environment(frame_padding=padding_of(statistics, observations))
        plan = make_plan(config._resolve(), here=False)
    if (mask := plan.env.spaces.mask) and mask.place == "obs":
        raise ConfigError(
            f"SB3's network sees {mask}, and rlrun's would not. Have the env's action_masks() "
            "give the mask, and set env.mask=method:action_masks."
        )
    return plan


def _write_run(plan: Plan, policy: Policy, model: Model) -> Path:
    config = plan.config
    path = claim_numbered(Path(config.root).expanduser(), config.name)
    progress = {
        "step": model.step,
        "total_steps": config.total_steps,
        "checkpoint_step": model.step,
    }
    origin = provenance() | {"imported_from": str(model.path.absolute())}
    with on_failure(lambda: shutil.rmtree(path, ignore_errors=True)), closing(RunLock(path)):
        run = RunDirectory(path)
        run.write_config(config.to_dict())
        remember(code_of(config.to_dict()))
        write_checkpoint(
            run.checkpoint("last"), {"step": model.step, "policy": policy.state_dict()}
        )
        run.write_manifest(
            {"status": "finished"} | progress | machine_of(plan) | facts_of(plan) | origin
        )
    return path
