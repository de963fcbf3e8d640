"""The assembly function: a config in, a trainer in its run directory out."""

import logging
import shutil
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any

from rlrun.assemble.backend import make_policy
from rlrun.assemble.components import guard_of_algorithm, make_callbacks, make_outlets
from rlrun.assemble.plan import Plan, make_plan
from rlrun.assemble.warm_start import take_policy
from rlrun.bookkeeping import Home
from rlrun.callbacks import Callback, Epsilon
from rlrun.callbacks.shared import Shared
from rlrun.config.schema import RunConfig
from rlrun.envs.vector import Envs, LocalEnvs, env_seed
from rlrun.envs.workers import WorkerEnvs
from rlrun.errors import ConfigError
from rlrun.experience.buffer import Buffer
from rlrun.experience.collector import Collector, PythonCollector
from rlrun.experience.evaluation import Player, PythonPlayer
from rlrun.experience.exploration import Exploration
from rlrun.loggers.recorder import Recorder
from rlrun.normalization import RewardScaler
from rlrun.policy import Policy
from rlrun.runs.lock import RunLock
from rlrun.runs.naming import claim_numbered
from rlrun.runs.provenance import cpu_features, cpu_name, provenance, versions
from rlrun.schedules import Schedule
from rlrun.trainer import Trainer

log = logging.getLogger(__name__)


def assemble(
    config: RunConfig,
    *,
    root: Path | None = None,
    origin: dict[str, Any] | None = None,
    callbacks: dict[str, Callback] | None = None,
) -> Trainer:
    """The directory is claimed last, so a set-up that is refused leaves nothing behind.

    `origin` goes into run.json, and `callbacks` are objects to add to the config's.
    """
    plan = make_plan(config)
    for notice in plan.notices():
        log.info(notice)
    trainer = build_trainer(plan, objects=callbacks)
    with ExitStack() as on_failure:
        on_failure.callback(trainer.close)
        facts, machine = facts_of(plan) | provenance() | (origin or {}), machine_of(plan)
        path = claim_numbered(root or Path(config.root).expanduser(), config.name)
        on_failure.callback(shutil.rmtree, path, ignore_errors=True)
        try:
            trainer.open(Home(path, RunLock(path), config.to_dict(), machine, facts))
        except OSError as error:
            raise ConfigError(
                f"Cannot write in {path}: {error.strerror}. Choose another root=."
            ) from None
        on_failure.pop_all()
    return trainer


def facts_of(plan: Plan) -> dict[str, Any]:
    return {
        "algo": plan.config.algo["name"],
        "env": plan.config.env.id,
        "seed": plan.config.seed,
        "backend_reason": plan.backend.reason,
        "native_env": plan.native,
        "exact": True,
        "resumes": [],
    }


def machine_of(plan: Plan, libraries: Iterable[str] = ()) -> dict[str, Any]:
    """`libraries` are to be listed even if this process has not imported them."""
    backend = plan.backend
    chosen = {"backend": backend.name, "device": backend.device, "threads": backend.threads}
    hardware = {"cpu": cpu_name(), "cpu_features": cpu_features(), "gpu": backend.gpu()}
    return chosen | hardware | {"versions": versions(libraries)}


def build_trainer(
    plan: Plan, warm_start: bool = True, objects: dict[str, Callback] | None = None
) -> Trainer:
    horizon = plan.config.horizon
    config, algorithm, spaces = plan.config, plan.algorithm, plan.env.spaces
    callbacks, guards = make_callbacks(config, objects or {})
    recorder = Recorder(make_outlets(config))
    policy = make_policy(config, algorithm, spaces, plan.backend)
    if config.init_from and warm_start:
        take_policy(policy, config.init_from)

    gamma = getattr(algorithm, "gamma", 0.0)
    reward_scaler = RewardScaler(config.n_envs, gamma) if config.normalize.reward else None
    buffer = Buffer(spaces, plan.buffer_length, config.n_envs, policy.scaler, reward_scaler)
    algorithm.attach(policy.learner, buffer, config.seed, horizon)
    epsilon = Epsilon().over(horizon) if algorithm.epsilon_greedy else Schedule(0.0)
    random_steps = algorithm.cadence(config.n_envs).random_steps
    process = algorithm.noise_process((config.n_envs, spaces.actions.size))
    exploration = Exploration(policy, config.n_envs, config.seed, epsilon, random_steps, process)

    guard = guard_of_algorithm(config, algorithm, policy)
    acting = guard.sandbox if guard else nullcontext()
    collector = _make_collector(
        plan, policy, exploration, buffer, acting, is_stopping=lambda: bool(shared.signal)
    )
    shared: Shared = Shared(
        seed=config.seed,
        total_steps=config.total_steps,
        horizon=horizon,
        env=plan.env,
        eval_env=plan.eval_env or plan.env,
        policy=policy,
        buffer=buffer,
        exploration=exploration,
        epsilon_greedy=algorithm.epsilon_greedy,
        collector=collector,
        make_player=lambda render_mode: _make_player(plan, policy, render_mode),
        callbacks=callbacks,
        guards=guards,
        recorder=recorder,
    )
    try:
        return Trainer(algorithm, shared, config.log_every, plan.backend.working, guard)
    except BaseException:
        collector.close()
        raise


def _make_collector(
    plan: Plan,
    policy: Policy,
    exploration: Exploration,
    buffer: Buffer,
    acting: AbstractContextManager[None],
    is_stopping: Callable[[], bool],
) -> Collector:
    config = plan.config
    if plan.native:
        from rlrun.backends.fast.collector import NativeCollector

        seeds = [env_seed(config.seed, index) for index in range(config.n_envs)]
        return NativeCollector(plan.env, seeds, policy, exploration, buffer)
    envs: Envs
    if config.env.workers:
        envs = WorkerEnvs(config.env, plan.env.spaces, config.seed, config.n_envs)
    else:
        envs = LocalEnvs(config.env, plan.env.spaces, config.seed, range(config.n_envs))
    return PythonCollector(envs, exploration, buffer, acting, is_stopping)


def _make_player(plan: Plan, policy: Policy, render_mode: str | None) -> Player:
    if plan.native and not render_mode:
        from rlrun.backends.fast.collector import NativePlayer

        return NativePlayer(plan.env, policy)
    assert plan.eval_env
    return PythonPlayer(plan.eval_env.recipe, policy, plan.config.seed, render_mode)
