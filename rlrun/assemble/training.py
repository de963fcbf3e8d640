"""The assembly function: a config in, a run in its directory out."""

import functools
import logging
import shutil
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from rlrun.assemble.backend import make_policy
from rlrun.assemble.checksums import checksums_of_objects, checksums_of_run, noting_state
from rlrun.assemble.compiled_check import compare_forms
from rlrun.assemble.data import load_data
from rlrun.assemble.extensions import guard_of_algorithm, make_callbacks, make_outlets
from rlrun.assemble.games import is_self_play
from rlrun.assemble.plan import Plan, giving_way, make_plan
from rlrun.assemble.roles import learning_of
from rlrun.assemble.testing import baselines_of
from rlrun.assemble.warm_start import take_policy
from rlrun.callbacks import Callback, Checkpoint, Epsilon, Evaluate
from rlrun.cast import Cast
from rlrun.config.schema import RunConfig
from rlrun.config.trust import code_of, remember
from rlrun.core.schedules import Schedule
from rlrun.diagnosis.finding import Setup
from rlrun.diagnosis.watch import Watch
from rlrun.envs.batch import Envs, NoEnvs
from rlrun.errors import ConfigError, on_failure
from rlrun.evaluation.closing import ClosingTest
from rlrun.evaluation.evaluator import Evaluator
from rlrun.evaluation.lockstep import Lockstep
from rlrun.evaluation.workers import EvaluationWorkers
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.buffer.columns import stored_keys
from rlrun.experience.buffer.goals import Goals
from rlrun.experience.buffer.prices import Prices
from rlrun.experience.collector import Agent, Collector
from rlrun.experience.exploration import Exploration
from rlrun.experience.pool import Pool
from rlrun.loggers.recorder import Recorder
from rlrun.nn.learner import GraphLearner
from rlrun.policy import Policy
from rlrun.runs.naming import claim_numbered
from rlrun.runs.provenance import cpu_features, provenance, versions
from rlrun.spaces.scalers import RewardScaler
from rlrun.system.cpu import cpu_name
from rlrun.system.lock import RunLock
from rlrun.training.components import Components, RunState
from rlrun.training.dispatch import Dispatcher
from rlrun.training.run import Run
from rlrun.training.writer import RunHandle

Kind = TypeVar("Kind", bound=Callback)

log = logging.getLogger(__name__)


def assemble(
    config: RunConfig,
    *,
    root: Path | None = None,
    origin: dict[str, Any] | None = None,
    callbacks: dict[str, Callback] | None = None,
) -> Run:
    """The directory is claimed last, so a set-up that is refused leaves nothing behind.

    `origin` goes into run.json, and `callbacks` are objects to add to the config's.
    """
    plan, run = giving_way(config, functools.partial(_planned_run, objects=callbacks or {}))
    config = plan.config
    with on_failure(run.close):
        for notice in plan.notices():
            log.info(notice)
        facts, machine = facts_of(plan) | provenance() | (origin or {}), machine_of(plan)
        remember(code_of(config.to_dict()))
        path = claim_numbered(root or Path(config.root).expanduser(), config.name)
        try:
            with on_failure(lambda: shutil.rmtree(path, ignore_errors=True)):
                lock = RunLock(path)
                with on_failure(lock.close):  # Windows deletes no open file
                    run.open(RunHandle(path, lock, config.to_dict(), machine, facts))
        except OSError as error:
            raise ConfigError(
                f"Cannot write in {path}: {error.strerror}. Choose another root=."
            ) from None
    return run


def _planned_run(config: RunConfig, objects: dict[str, Callback]) -> tuple[Plan, Run]:
    with noting_state(config.to_dict()):
        plan = make_plan(config, objects=objects.values())
    run = build_run(plan, objects=objects)
    with on_failure(run.close):
        agreement = compare_forms(plan, run.parts.policy)
    if not (agreement and agreement.notice):
        return plan, run
    run.close()
    log.info(agreement.notice)
    return _planned_run(replace(plan.config, env=replace(plan.config.env, native=False)), objects)


def facts_of(plan: Plan) -> dict[str, Any]:
    """The entries of run.json that are known before training."""
    opened = [
        name for env in (plan.env, plan.eval_env, plan.test_env) if env for name in env.files_read
    ]
    return {
        "algo": plan.config.algo["name"],
        "env": plan.config.env.id,
        "seed": plan.config.seed,
        "backend_reason": plan.backend.reason,
        "native_env": plan.native,
        "workers": plan.source.crew.n_workers if plan.source.crew else 0,
        "pace": plan.staffing.pace and plan.staffing.pace._asdict(),
        "restarts": [],
        "objects": checksums_of_objects(plan.config.to_dict()),
        **checksums_of_run(plan.config, opened),
        "exact": True,
        "resumes": [],
    }


def machine_of(plan: Plan, libraries: Iterable[str] = ()) -> dict[str, Any]:
    """`libraries` are to be listed even if this process has not imported them."""
    backend = plan.backend
    chosen = {"backend": backend.name, "device": backend.device, "threads": backend.threads}
    hardware = {"cpu": cpu_name(), "cpu_features": cpu_features(), "gpu": backend.gpu()}
    return chosen | hardware | {"versions": versions(libraries)}


def build_run(plan: Plan, is_new: bool = True, objects: dict[str, Callback] | None = None) -> Run:
    """Makes every part of a run. `objects` are callbacks to add to the config's."""
    config, algorithm = plan.config, plan.algorithm
    callbacks, guards = make_callbacks(config, objects or {})
    recorder = Recorder(
        make_outlets(config),
        config.env.reductions,
        stored_keys(algorithm.extra_columns(plan.env.spaces)),
    )
    policy = make_policy(config, algorithm, plan.env.spaces, plan.backend)
    _check_critics(plan, policy)
    if config.init_from and is_new:
        take_policy(policy, algorithm, config.init_from)
    if policy.scaler and config.init_from and config.algo.get("critic_warmup"):
        policy.scaler.is_frozen = True  # other statistics would make it another policy
    if isinstance(policy.learner, Cast):
        algorithm, buffer = cast(tuple[Any, Buffer], learning_of(plan, policy.learner))
    else:
        buffer = _make_buffer(plan, policy)
    checksum = load_data(buffer, plan.data, plan.env, is_new) if plan.data else None
    buffer.gets_handles = plan.steps_on_device
    algorithm.attach(policy.learner, plan.backend, buffer, config.seed, config.horizon)
    if not (plan.buffer_notice or plan.env.spaces.roles):
        buffer.move(plan.backend.keep)
    policy.after_set_weights = algorithm.follow_new_weights
    if plan.is_offline:  # the data stays in its file, so the run's own buffer is only its clock
        buffer = Buffer(plan.env.spaces, length=1, n_envs=1)
    exploration = _make_exploration(plan, policy, buffer, _find(callbacks, Epsilon))
    if plan.steps_on_device:
        exploration.move(plan.backend.keep)
    buffer.memory = exploration.memory
    guard = guard_of_algorithm(config, algorithm, policy)
    agent = Agent(exploration, buffer, guard.sandbox if guard else nullcontext())
    if crew := plan.source.crew:
        crew.clock = lambda: buffer.n_steps
    envs = NoEnvs() if plan.is_offline else plan.source.make_envs(stored_keys(plan.extra_columns))
    plays_itself = is_self_play(plan.env) and not plan.is_offline
    with on_failure(envs.close):
        if plan.goals and buffer.goals:
            buffer.goals.judge = functools.partial(envs.judge, plan.goals.methods)
        pool = Pool(policy, config.env, config.horizon) if plays_itself else None
        if pool:
            envs.set_opponents(pool)  # the first games have begun against a random player
        evaluator = _make_evaluator(plan, exploration, envs, callbacks)
        parts = Components(
            env=plan.env,
            horizon=config.horizon,
            algorithm=algorithm,
            policy=policy,
            buffer=buffer,
            exploration=exploration,
            envs=envs,
            collector=Collector(agent) if plan.is_offline else plan.backend.collector(envs, agent),
            evaluator=evaluator,
            closing_test=_make_closing_test(plan, evaluator),
            watch=Watch(_setup_of(plan), config.horizon, may_run_networks=not guard),
            pool=pool,
            crew=crew,
            data_checksum=checksum if plan.is_offline else None,
            recorder=recorder,
            algorithm_guard=guard,
            backend=plan.backend,
        )
        state = RunState(config.total_steps)
        saving = _find(callbacks, Checkpoint) or Checkpoint(every_seconds=None)
        return Run(parts, state, Dispatcher(callbacks, guards, state), config.log_every, saving)


def _check_critics(plan: Plan, policy: Policy) -> None:
    learner, layout = policy.learner, plan.env.spaces.observations
    if isinstance(learner, Cast):
        learner = next(iter(learner.policies.values())).learner
    is_traced = isinstance(learner, GraphLearner)
    if layout.acting is layout or (isinstance(learner, GraphLearner) and learner.has_critics):
        return
    if plan.config.env.critic_only or not is_traced:  # a simulator's own may go unused
        raise ConfigError(
            f"{plan.algorithm.name} has no critic that could see env.critic_only. Leave those "
            'entries out with env.drop. In your own algorithm, use self.mlp(..., sees="all").'
        )


def _find(callbacks: dict[str, Callback], kind: type[Kind]) -> Kind | None:
    return next((each for each in reversed(callbacks.values()) if isinstance(each, kind)), None)


def _make_buffer(plan: Plan, policy: Policy) -> Buffer:
    config, spaces = plan.config, plan.env.spaces
    gamma = getattr(plan.algorithm, "gamma", 0.0)
    reward_scaler = RewardScaler(plan.n_rows, gamma) if config.normalize.reward else None
    scalers = policy.scaler, reward_scaler
    buffer = Buffer(spaces, plan.buffer_length, plan.n_rows, *scalers, plan.extra_columns)
    buffer.goals = Goals(spaces, plan.goals) if plan.goals else None
    if budgets := config.env.budgets:
        buffer.prices = Prices(budgets, plan.n_rows, config.horizon)
    return buffer


def _make_exploration(
    plan: Plan, policy: Policy, buffer: Buffer, epsilon: Epsilon | None
) -> Exploration:
    config, algorithm = plan.config, plan.algorithm
    schedule = Schedule(0.0)
    if algorithm.epsilon_greedy:
        schedule = (epsilon or Epsilon()).over(config.horizon)
    # Random actions only serve to fill the buffer while there is no better way.
    random_steps = algorithm.cadence(plan.n_rows).random_steps - buffer.n_recorded
    random_steps = 0 if config.init_from else max(0, random_steps)
    process = algorithm.noise_process((plan.n_rows, plan.env.spaces.actions.size))
    exploration = Exploration(
        policy,
        plan.n_rows,
        config.seed,
        schedule,
        random_steps,
        process,
        buffer.from_policy.values(),
    )
    exploration.first_time = buffer.time
    return exploration


def _make_evaluator(
    plan: Plan, exploration: Exploration, envs: Envs, callbacks: dict[str, Callback]
) -> Evaluator | None:
    options, epsilon = _find(callbacks, Evaluate), _find(callbacks, Epsilon)
    if options is None or plan.eval_env is None:
        return None
    return Evaluator(
        options=options,
        env=plan.eval_env,
        policy=exploration.policy,
        backend=plan.backend,
        seed=plan.config.seed,
        eval_epsilon=epsilon.eval if epsilon else None,
        training_epsilon=exploration.epsilon,
        make_env=functools.partial(plan.source.make_evaluation_env, plan.eval_env),
        workers=EvaluationWorkers(crew) if (crew := plan.source.crew) and crew.evaluates else None,
        lockstep=Lockstep(crew),
        is_watched=any(
            getattr(type(each), hook) is not getattr(Callback, hook)
            for each in callbacks.values()
            for hook in ("before_eval", "after_eval", "on_new_best")
        ),
        in_python=not plan.native,
        shield=envs.shielding_generators,
        is_self_play=is_self_play(plan.env) and plan.env.n_sides > 1,
        # A regression only gains from more rows, so the held-out ones can be kept for the test.
        picks_nothing=plan.algorithm.is_bandit and bool(plan.env.spaces.table),
    )


def _make_closing_test(plan: Plan, evaluator: Evaluator | None) -> ClosingTest | None:
    if not (evaluator and plan.test_env):
        return None
    baselines, tries_sampling = baselines_of(plan.config.env), not plan.algorithm.is_bandit
    return ClosingTest(evaluator, plan.test_env, baselines, tries_sampling)


def _setup_of(plan: Plan) -> Setup:
    config = plan.config
    return Setup(
        algorithm=plan.algorithm,
        env=plan.env,
        normalizes_obs=config.normalize.obs,
        normalizes_reward=config.normalize.reward,
        starts_trained=bool(config.init_from or config.data),
    )
