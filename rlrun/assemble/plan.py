"""All that can be found out about a run before anything big is allocated."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

from rich.filesize import decimal

from rlrun.algos.base.algorithm import Algorithm
from rlrun.algos.base.deep import DeepAlgorithm
from rlrun.algos.base.offline import OfflineAlgorithm
from rlrun.assemble.algorithm import (
    check_fit,
    refusal_of,
    with_fitting_algorithm,
    with_general_keys,
)
from rlrun.assemble.backend import choose_backend
from rlrun.assemble.constraints import check_constraints, try_costs, with_enough_episodes
from rlrun.assemble.curricula import calls_envs, check_curricula
from rlrun.assemble.data import check_use_of_data, data_notices, open_data
from rlrun.assemble.games import check_cast, check_game, game_notices, is_self_play, with_sides
from rlrun.assemble.sets import check_sets, with_picks
from rlrun.assemble.sources import (
    CompiledSource,
    EnvSource,
    TensorSource,
    WorkerSource,
    open_source,
    why_not_compiled,
)
from rlrun.assemble.testing import check_judging, inspect_cases, inspect_test_env, try_judging
from rlrun.assemble.workers import Staffing, asked_for, chosen
from rlrun.backend import Backend
from rlrun.callbacks import Callback, Evaluate
from rlrun.config.general import ComposedConfig, GeneralConfig
from rlrun.config.schema import RunConfig
from rlrun.core.seeding import derive_seed
from rlrun.core.values import tagged_in
from rlrun.envs.checks.goals import GoalEnvInfo, inspect_goals
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.checks.interference import why_not_to_copy
from rlrun.envs.checks.pace import Pace
from rlrun.envs.recipe import CannotCoexist
from rlrun.errors import ConfigError
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.buffer.columns import Column, source_fault
from rlrun.experience.buffer.goals import goal_columns
from rlrun.experience.buffer.prices import cost_columns
from rlrun.experience.data.encoding import RecordingEncoder
from rlrun.policy import Learner
from rlrun.spaces.packing import Packing
from rlrun.spaces.spaces import Spaces
from rlrun.system.limits import check_fits
from rlrun.usercode.targets import build, locate

Result = TypeVar("Result")

_SHARE_FOR_A_BUFFER = 0.7  # of a device's memory; the rest is for graphs and simulators

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """A run that has been checked, with its backend chosen."""

    config: RunConfig
    algorithm: Algorithm[Learner]
    source: EnvSource
    eval_env: EnvInfo | None  # None if the run is not evaluated
    test_env: EnvInfo | None  # None if it has no closing test
    backend: Backend
    staffing: Staffing
    n_rows: int  # actions that are chosen at once: one for each env, or each agent of a team
    buffer_length: int  # in vector steps
    bytes_needed: dict[str, int]  # by the config key that asks for them
    buffer_notice: str | None  # why it is not on the backend's device, if that has one
    why_in_python: str | None  # what keeps the env from being compiled
    curriculum_notices: list[str]
    goals: GoalEnvInfo | None  # None unless the algorithm relabels them
    extra_columns: dict[str, Column]
    data: RecordingEncoder | None

    @property
    def env(self) -> EnvInfo:
        return self.source.env

    @property
    def native(self) -> bool:
        return isinstance(self.source, CompiledSource)

    @property
    def steps_on_device(self) -> bool:
        return isinstance(self.source, TensorSource) and self.source.device is not None

    @property
    def is_offline(self) -> bool:
        return isinstance(self.algorithm, OfflineAlgorithm)

    def notices(self) -> list[str]:
        """What the user is told before training."""
        backend, stepping = self.backend, ""
        if backend.name == "fast":
            obstacle = self.why_in_python
            stepping = f"; the env runs in Python: {obstacle}" if obstacle else "; compiled env"
        lines = list(self.config.notices) if isinstance(self.config, ComposedConfig) else []
        lines.append(f"Backend: {backend.name} on {backend.device} ({backend.reason}{stepping})")
        lines += [self.staffing.notice] if self.staffing.notice else []
        if self.buffer_notice:
            lines.append(f"The buffer stays on the host, since {self.buffer_notice}")
        if self.env.tensor_device not in (None, "cpu") and not self.steps_on_device:
            why = self.env.why_read_each_step or "the buffer is not on its device"
            lines.append(f"The simulator's steps go through the host, since {why}")
        lines += data_notices(self.data, self.is_offline) if self.data else []
        lines += [] if self.is_offline else game_notices(self.env)
        lines += self.env.spaces.observations.notices()
        if self.env.spaces.mask:
            lines.append(f"Masking actions with {self.env.spaces.mask}")
        lines += [f"Leaving out {entry}, which a network cannot use" for entry in self.env.left_out]
        has_reals = self.env.spaces.observations.real_valued().any()
        if self.config.normalize.obs and not (has_reals or self.is_offline):
            lines.append("normalize.obs has no effect: the observation has no real-valued entry")
        lines += self.algorithm.config_notices() + self.curriculum_notices
        if self.goals and not self.goals.tells_success:
            lines.append(
                'The env has neither compute_terminated nor info["is_success"], so a step counts '
                "as a success if it earns as much as one that lands on its goal"
            )
        if objects := list(tagged_in(self.config.to_dict(), "object")):
            lines.append(
                f"config.yaml cannot hold the {objects[0].partition(' ')[0]} that this run was "
                "given, so another process must pass it again to rlrun.evaluate or rlrun.resume"
            )
        return lines


def giving_way(config: RunConfig, attempt: Callable[[RunConfig], Result]) -> Result:
    """The `attempt`, or a second one if the env cannot be copied as the general preset would."""
    try:
        return attempt(config)
    except CannotCoexist:
        if not (isinstance(config, GeneralConfig) and config.with_fewest_envs):
            raise
        config = config.with_fewest_envs()
    result = attempt(config)
    log.info(f"Copies of this env cannot share a process, so n_envs={config.n_envs}")
    return result


def make_plan(
    config: RunConfig,
    here: bool = True,
    thorough: bool = False,
    objects: Iterable[Callback] = (),
    has_begun: bool = False,
    pace: Pace | None = None,
) -> Plan:
    """Unless the run is to be `here`, this machine's memory and GPUs have no say.

    A `thorough` plan plays a whole episode to see whether copies of the env interfere. `objects`
    are callbacks that join the config's. A run that `has_begun` has any data in its replay buffer,
    and may know the `pace` of its env.
    """
    algorithm: Algorithm[Learner] = build(config.algo)
    if algorithm.is_bandit and config.env.vector:
        raise ConfigError(f"{algorithm.name} cannot train on a vector env. Drop env.vector=true.")
    source = open_source(config, "float64" if algorithm.is_bandit else "float32")
    spaces = source.env.spaces
    if fitted := with_fitting_algorithm(config, algorithm, source.env):
        return make_plan(fitted, here, thorough, objects)
    if algorithm.relabels_goals and source.env.tensor_device:
        raise ConfigError("algo.replay=hindsight cannot be used with a simulator of tensors.")
    if isinstance(config, GeneralConfig) and spaces.observations.images:
        log.info("The general preset is not for images, so preset=none")
        return make_plan(config.without_preset(), here, thorough, objects)
    with_fewest_envs = config.with_fewest_envs if isinstance(config, GeneralConfig) else None
    is_doubtful = not (source.env.is_well_known or config.env.vector)
    if with_fewest_envs and is_doubtful and (reason := why_not_to_copy(source.env)):
        config = with_fewest_envs()
        log.info(f"{reason}, so rlrun cannot be sure of its copies, and n_envs={config.n_envs}")
        return make_plan(config, here, thorough, objects)
    is_refused = refusal_of(algorithm, spaces) and spaces.actions.unbounded
    if is_refused and source.env.tensor_device and not config.env.action_limit:
        log.info(f"{algorithm.name} needs bounded actions, so env.action_limit=1")
        limited = replace(config, env=replace(config.env, action_limit=1.0))
        return make_plan(limited, here, thorough, objects)
    for fitting in () if has_begun else (with_sides, with_general_keys, with_picks):
        if fitted := fitting(config, source.env):
            return make_plan(fitted, here, thorough, objects)
    check_fit(config, algorithm, source.env)
    check_sets(config, algorithm, source.env)
    check_cast(config, algorithm, source.env)
    check_game(algorithm, source.env)
    check_constraints(config, algorithm, source.env)
    if not has_begun:
        config = with_enough_episodes(config, source.env)
    kinds = [locate(spec["_target_"]) for spec in config.callbacks.values()]
    check_use_of_data(config, algorithm, kinds)
    names = (
        n for n, kind in zip(config.callbacks, kinds, strict=True) if issubclass(kind, Evaluate)
    )
    options = next((config.callback_settings(name, Evaluate) for name in names), None)
    check_judging(source.env, options)
    staffing = Staffing()
    if config.env.asks_for_workers:
        staffing = asked_for(config, source.env, here)
    source = WorkerSource(config, source.env, staffing.crew) if staffing.crew else source
    eval_env = test_env = None
    if options:
        eval_env = source.inspect_evaluation_env()
        if options.test_episodes:
            test_env = inspect_cases(inspect_test_env(config, source.env, eval_env), config.seed)
        eval_env = inspect_cases(eval_env, config.seed)
    if not has_begun:  # these checks take steps, which a resume must not add
        for env in filter(None, (source.env, eval_env, test_env)):
            if env.refusal:
                raise ConfigError(env.refusal)
            try_costs(env, derive_seed(config.seed, "inspection"))
        source.check(eval_env, thorough)
        for env in filter(None, (eval_env, test_env)):
            try_judging(env, config.seed, tries_baseline=env is test_env)
    notices = check_curricula(config, source.env, eval_env)

    goals, columns = None, algorithm.extra_columns(spaces) | cost_columns(config.env.budgets)
    _check_columns(columns, algorithm, source.env)
    if algorithm.relabels_goals:
        goals = inspect_goals(source.env, derive_seed(config.seed, "inspection"), not has_begun)
        columns = columns | goal_columns(goals.methods)

    is_offline = isinstance(algorithm, OfflineAlgorithm)
    n_rows = config.n_envs * (source.env.n_agents if source.env.is_team and not is_offline else 1)
    cadence = algorithm.cadence(n_rows)
    needs_data = config.data and (is_offline or not has_begun)
    data = open_data(config, algorithm, source.env) if needs_data else None
    length = data.recording.n_rows if data and is_offline else -(-cadence.memory // n_rows)
    buffer = sum(
        Buffer.bytes_needed(each, length, n_rows, columns)
        for each in spaces.roles.values() or [spaces]
    )
    needs = algorithm.bytes_needed(spaces)
    if is_self_play(source.env) and isinstance(algorithm, DeepAlgorithm) and not is_offline:
        needs["env.pool_size"] = config.env.pool_size * algorithm.bytes_of_networks(spaces)
    needs[cadence.memory_key] = needs.get(cadence.memory_key, 0) + buffer
    if here:
        check_fits(needs)
    elif config.backend != "fast":
        config = replace(config, device="cpu")
    backend = choose_backend(config, algorithm, spaces, source.env.tensor_device)
    buffer_notice = None
    if here and (free := backend.free_bytes()) is not None:
        learning = {
            key: size
            for key, size in algorithm.bytes_needed(spaces).items()
            if key != cadence.memory_key
        }
        check_fits(learning, free, f"memory on {backend.device}")
        buffer_notice = _why_on_host(algorithm, spaces, buffer, free - sum(learning.values()))
        is_beside = source.env.tensor_device in (backend.device, f"{backend.device}:0")
        if is_beside and not (buffer_notice or source.env.why_read_each_step):
            source = TensorSource(config, source.env, backend)
    why_in_python = _why_not_compiled(algorithm, source.env, [*kinds, *map(type, objects)])
    if backend.name == "fast" and not why_in_python:
        source = CompiledSource(config, source.env)
    # Neither a table nor a classic-control env is worth timing.
    is_cheap = spaces.table or not why_not_compiled(
        replace(source.env, recipe=replace(config.env, native=True))
    )
    is_free = (
        type(source) is EnvSource and config.env.workers == "auto" and not (is_offline or is_cheap)
    )
    if is_free and here and (pace or not has_begun):
        extensions = [*kinds, *map(type, objects), type(algorithm)]
        staffing = chosen(config, source.env, extensions, cadence.period, pace)
        source = WorkerSource(config, source.env, staffing.crew) if staffing.crew else source
    return Plan(
        config=config,
        algorithm=algorithm,
        source=source,
        eval_env=eval_env,
        test_env=test_env,
        backend=backend,
        staffing=staffing,
        n_rows=n_rows,
        buffer_length=length,
        bytes_needed=needs,
        buffer_notice=buffer_notice,
        why_in_python=why_in_python,
        curriculum_notices=notices,
        goals=goals,
        extra_columns=columns,
        data=data,
    )


def _why_on_host(algorithm: Algorithm[Learner], spaces: Spaces, size: int, free: int) -> str | None:
    if not algorithm.is_traced:
        return f"{algorithm.name} has a learner of its own"
    if spaces.roles:
        return "each role has one"
    if algorithm.relabels_goals:
        return "hindsight replay asks the env for rewards"
    if spaces.observations.has_sets:
        return "it holds sets"
    if Packing(spaces.observations):
        return "it holds a large Discrete"
    if size > _SHARE_FOR_A_BUFFER * free:
        return f"it takes {decimal(size)}, and the device has {decimal(free)} to spare"
    return None


def _check_columns(columns: dict[str, Column], algorithm: Algorithm[Learner], env: EnvInfo) -> None:
    for name, column in columns.items():
        fault = source_fault(column)
        if isinstance(algorithm, OfflineAlgorithm):
            fault = "a run on recorded data takes no steps"
        elif column.names_in("policy") and not algorithm.is_traced:
            fault = "only a policy that is written with ops has outputs"
        elif column.names_in("info") and env.is_team:
            fault = "rlrun does not keep the `info` of each agent of a parallel env"
        if column.source and fault:
            raise ConfigError(f"The column {name} cannot come from {column.source}: {fault}.")


def _why_not_compiled(
    algorithm: Algorithm[Learner], env: EnvInfo, callbacks: list[type[Callback]]
) -> str | None:
    """The compiled collector acts by running a traced policy."""
    untraced = None if algorithm.is_traced else f"{algorithm.name} has no compiled collector"
    called = "a callback calls it" if any(map(calls_envs, callbacks)) else None
    called = "hindsight replay calls it" if algorithm.relabels_goals else called
    return why_not_compiled(env) or untraced or called
