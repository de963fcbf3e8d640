"""`rlrun.resume`: a trainer for a run that has been stored."""

import dataclasses
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rlrun.api.arguments import Env, plain, sort_callbacks
from rlrun.api.supplied import with_env
from rlrun.api.trainer import Trainer, close_idle_trainer
from rlrun.assemble import resuming
from rlrun.callbacks import Callback
from rlrun.config.resolve import update_saved
from rlrun.config.trust import check_trust, code_of, trusting
from rlrun.config.validate import validate
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError, on_failure
from rlrun.runs.directory import RunDirectory
from rlrun.system import shell
from rlrun.system.lock import RunLock
from rlrun.usercode.targets import explaining_a_move

_ENV_KEYS = {field.name for field in dataclasses.fields(Recipe)}


def resume(
    run: str | os.PathLike[str],
    env: Env | None = None,
    eval_env: Env | None = None,
    callbacks: Iterable[Callback] = (),
    *,
    trust: bool = False,
    **keys: Any,
) -> Trainer:
    """A trainer at the run's last checkpoint. Call its `learn` to go on.

    `env`, `eval_env` and `callbacks` are the objects that `Config.build` was given, and `keys` are
    as for `Config.set` and `Config.environment`, such as `total_steps` or `kwargs`. With `trust`,
    it runs the code that someone else's run names.
    """
    directory = RunDirectory(RunDirectory.existing(run).path.absolute())
    if isinstance(env, dict):  # as in `Config.set`
        env, keys = None, {"env": env} | keys
    if isinstance(callbacks, dict):
        callbacks, keys = (), {"callbacks": callbacks} | keys
    sections, objects = sort_callbacks(callbacks)
    keys = {f"env.{k}" if k.partition(".")[0] in _ENV_KEYS else k: v for k, v in keys.items()}
    keys |= {f"callbacks.{name}": section for name, section in sections.items()}
    if eval_env is not None:
        keys["env.eval_id"] = eval_env

    values = directory.read_config()
    named = code_of(values)
    values["env"] = _env_section(values["env"], env, eval_env)
    values = update_saved(values, [(key, plain(value, key)) for key, value in keys.items()])
    with trusting(trust), explaining_a_move("Pass it as env=, or run from the project's folder."):
        check_trust([each for each in code_of(values) if each in named], directory.path)
        config = validate(values, folders=[Path.cwd()])

    close_idle_trainer(directory.path)
    lock, command = RunLock(directory.path), shell.join(sys.orig_argv)
    with on_failure(lock.close):
        return Trainer(resuming.resume(directory, lock, config, objects, command))


def _env_section(section: dict[str, Any], env: Env | None, eval_env: Env | None) -> dict[str, Any]:
    new = section if env is None else with_env(section, env)
    has_other_arguments = new["kwargs"].keys() != section["kwargs"].keys()
    if eval_env is not None and not section.get("eval_id"):
        return new | {"eval_kwargs": {}}  # it takes their place
    if has_other_arguments and section["eval_kwargs"] and not section.get("eval_id"):
        raise ConfigError(
            "This run is evaluated with env.eval_kwargs, which are for its own env. Pass that "
            "class as env=, or else pass eval_env= too."
        )
    return new
