"""Chooses how a run's envs are shared out among processes, and says why."""

import inspect
import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

from rlrun.assemble.backend import usable_threads
from rlrun.assemble.games import is_self_play
from rlrun.config.schema import RunConfig
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.checks.interference import shared_state
from rlrun.envs.checks.pace import Pace, measure_pace
from rlrun.envs.making.lookup import constructor_of, find_env
from rlrun.envs.workers.crew import Crew
from rlrun.envs.workers.ray_link import Cluster
from rlrun.errors import ConfigError, is_users_file
from rlrun.resuming.checksums import names_in
from rlrun.system.limits import available_bytes
from rlrun.system.process import owns_process
from rlrun.usercode.targets import is_ours, locate

# In seconds. What handing out a vector step costs if all wait by spinning, and for each worker.
_TO_HAND_OUT, _FOR_EACH_WORKER, _TO_WAKE = 25e-6, 10e-6, 80e-6
_SLOW_SHARE = 2e-3  # beside which a trainer that only waits loses little
_WORTH_STARTING, _WORTH_GUARDING = 2.0, 10.0  # to save, and of all steps in a run
_MOST_WORKERS, _BYTES_OF_A_WORKER = 64, 500e6
_REACHING_ENVS = {"envs", "call_envs", "set_env_attr", "evaluate_with"}


class Staffing(NamedTuple):
    """`crew` is None if the envs stay in the trainer's process."""

    crew: Crew | None = None
    notice: str | None = None
    pace: Pace | None = None  # which a resume goes by, since it must take no trial steps


def asked_for(config: RunConfig, env: EnvInfo, here: bool) -> Staffing:
    """For a number in `env.workers`, or a cluster."""
    recipe, cores = config.env, usable_threads()
    if recipe.workers == 0:
        raise ConfigError("env.cluster needs workers. Drop env.workers=0.")
    cluster = Cluster(env.files_read) if recipe.cluster and here else None
    count = recipe.workers
    if count == "auto":
        count = max(1, min(config.n_envs, cluster.free_cores() if cluster else 1))
    if count > config.n_envs:
        raise ConfigError(f"env.workers={count} needs as many envs. Set n_envs={count}.")
    # The user's own code may crash, or need a process to itself, so all of it goes to workers.
    has_a_core = count < cores and not recipe.cluster
    takes_a_share = has_a_core and count < config.n_envs and env.is_well_known
    crew = Crew(
        n_workers=count,
        recipe=recipe,
        trainer_steps=takes_a_share,
        spins=has_a_core,
        evaluates=bool(recipe.cluster or not env.is_well_known) and not env.spaces.table,
        cluster=cluster,
    )
    return Staffing(crew, f"Env workers: {_described(crew)}")


def chosen(
    config: RunConfig, env: EnvInfo, extensions: Sequence[type], period: int, pace: Pace | None
) -> Staffing:
    """For `env.workers=auto`. `extensions` are the classes of the callbacks and the algorithm, and
    `period` the steps between updates. A resumed run gives the `pace` that it had."""
    is_known = pace is not None
    pace = pace or measure_pace(env, may_act=config.n_envs > 1)
    crew = _quickest(config, env, pace, period)
    has_neighbours = config.n_envs > 1 or "eval" in config.callbacks
    if (
        crew
        and has_neighbours
        and not (is_known or env.is_well_known)
        and (shared := shared_state(env))
    ):
        pace = pace._replace(obstacle=f"its copies share {shared}")
    cost = f"a step takes {pace.seconds * 1e3:.2g} ms"
    if obstacle := pace.obstacle or (crew and _why_needed_here(config, env, extensions)):
        advice = "To use some all the same, set env.workers to their number"
        return Staffing(None, f"Env workers: none, since {obstacle}. {advice}", pace)
    if not crew:
        return Staffing(None, f"Env workers: none, since {cost}, and they would not pay", pace)
    return Staffing(crew, f"Env workers: {_described(crew)}, since {cost}", pace)


def _quickest(config: RunConfig, env: EnvInfo, pace: Pace, period: int) -> Crew | None:
    n_envs, cores, seconds = config.n_envs, usable_threads(), pace.seconds
    is_waiting = pace.cores < 0.5
    most = (
        cores / max(pace.cores, 1 / _MOST_WORKERS)
        if is_waiting
        else cores // max(1, round(pace.cores))
    )
    most = max(1, int(min(most, n_envs, _MOST_WORKERS, available_bytes() / _BYTES_OF_A_WORKER)))
    each = math.ceil(n_envs / most)
    count = math.ceil(n_envs / each)  # more would only wait for these
    is_slow = each * seconds >= _SLOW_SHARE or is_waiting
    cost = (
        _TO_HAND_OUT
        + _FOR_EACH_WORKER * count
        + _TO_WAKE * (1 if is_slow else min(1, n_envs / period))
    )
    saved = ((n_envs - each) * seconds - cost) * config.total_steps / n_envs
    total = seconds * config.total_steps
    pays = saved > max(_WORTH_STARTING, total / 10)
    is_worth_guarding = not env.is_well_known and total > _WORTH_GUARDING and -saved < total / 20
    if is_self_play(env) and seconds < _SLOW_SHARE / 2:  # each of its moves is a message
        return None
    if (is_slow or is_self_play(env)) and (pays or is_worth_guarding):
        evaluates = seconds >= _SLOW_SHARE / 4 and not env.spaces.table
        return Crew(n_workers=count, recipe=config.env, evaluates=evaluates)
    if pays and not is_slow:
        return Crew(
            n_workers=count - 1, recipe=config.env, trainer_steps=True, spins=True, evaluates=False
        )
    return None


def _why_needed_here(config: RunConfig, env: EnvInfo, extensions: Sequence[type]) -> str | None:
    if "render_mode" in config.env.kwargs:
        return "the env renders"
    if not (env.is_well_known or owns_process()):
        return "your program may share objects with the env"
    makers = [constructor_of(find_env(config.env.id))]
    makers += [locate(wrapper["_target_"]) for wrapper in config.env.wrappers]
    own_files = {file for file in map(_file_of, makers) if file and is_users_file(file)}
    for kind in (each for each in extensions if not is_ours(each)):
        bases = [base for base in kind.__mro__[:-1] if not is_ours(base)]
        modules = [sys.modules.get(base.__module__) for base in bases]
        members = [
            each for home in (*bases, *filter(None, modules)) for each in vars(home).values()
        ]
        codes = (each.__code__ for each in members if inspect.isfunction(each))
        homes = {_file_of(each) for each in (kind, *members)}
        if any(_REACHING_ENVS & {*names_in(code)} for code in codes) or homes & own_files:
            return f"{kind.__name__} may reach into the envs"
    return None


def _file_of(thing: object) -> str | None:
    return getattr(inspect.getmodule(thing), "__file__", None)


def _described(crew: Crew) -> str:
    where = " on Ray" * bool(crew.recipe.cluster)
    return f"{crew.n_workers}{where}{' beside this process' * crew.trainer_steps}"
