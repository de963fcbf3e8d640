"""Env sources: each is one way to get a run's training steps and its evaluation episodes."""

import functools
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from rlrun.assemble.loading import load_opponents
from rlrun.backends.fast.envs.classic_control import ENVS, HOMES
from rlrun.config.schema import RunConfig
from rlrun.core.seeding import derive_seed
from rlrun.envs.batch import Copies, Envs
from rlrun.envs.checks.game_rewards import check_rewards
from rlrun.envs.checks.inspection import EnvInfo, inspect_env, inspect_evaluation_env
from rlrun.envs.checks.interference import check_independent
from rlrun.envs.checks.last_observations import check_last_observations
from rlrun.envs.checks.trial import try_batch
from rlrun.envs.games.team import TeamEnvs
from rlrun.envs.local.envs import LocalEnvs, env_seed
from rlrun.envs.recipe import EVERY_AGENT, Recipe
from rlrun.envs.tensor.stepping import Device
from rlrun.envs.vector.envs import VectorEnvs
from rlrun.envs.vector.tensor_envs import TensorEnvs
from rlrun.envs.workers.crew import Crew
from rlrun.envs.workers.envs import WorkerEnvs
from rlrun.envs.workers.parcel import pack_ingredients
from rlrun.errors import ConfigError
from rlrun.evaluation.env import EvaluationEnv
from rlrun.evaluation.episodes import PlayedEnv
from rlrun.spaces.packing import Packing


class EnvSource:
    """Where a run's envs come from. This base makes copies of a Gymnasium env in this process.

    `env` is what an inspection of one of them showed.
    """

    kind: Callable[[Copies], Envs] = LocalEnvs
    crew: Crew | None = None

    def __init__(self, config: RunConfig, env: EnvInfo) -> None:
        self.config = config
        self.env = env

    def inspect_evaluation_env(self) -> EnvInfo:
        return inspect_evaluation_env(self.env, self.config.n_envs, _inspection_seed(self.config))

    def check(self, eval_env: EnvInfo | None, thorough: bool) -> None:
        """Refuses envs that cannot run together in this way."""
        if self.env.n_agents and not self.env.is_parallel:
            check_rewards(self.env, _inspection_seed(self.config))
        if not self.env.is_well_known and (neighbour := self._neighbour(eval_env)):
            check_independent(self.env, neighbour, self.config.n_envs, thorough)

    def make_envs(self, stored_keys: Sequence[str] = ()) -> Envs:
        """The training envs, whose steps give the numbers under these keys of `info`."""
        env, config = self.env, self.config
        if not env.is_team:
            copies = Copies(env.recipe, env.spaces, config.seed, config.n_envs, stored_keys)
            return self.kind(copies)
        recipe = replace(self.config.env, opponent=EVERY_AGENT)
        joint = inspect_env(recipe, _inspection_seed(self.config), "float32")
        games = self.kind(Copies(recipe, joint.spaces, config.seed, config.n_envs))
        return TeamEnvs(games, env.spaces, env.n_agents)

    def make_evaluation_env(self, env: EnvInfo, render_mode: str | None) -> PlayedEnv:
        """A new one, of which `env` is the inspection."""
        return EvaluationEnv(env.recipe, env.spaces, self.config.seed, render_mode)

    def _neighbour(self, eval_env: EnvInfo | None) -> Recipe | None:
        """An env that will share a process with the first training copy, if any will."""
        if self.config.n_envs > 1:
            return self.config.env.for_copy(1)
        return eval_env.recipe if eval_env else None


class WorkerSource(EnvSource):
    """Copies of a Gymnasium env, shared out among a crew of workers."""

    crew: Crew

    def __init__(self, config: RunConfig, env: EnvInfo, crew: Crew) -> None:
        super().__init__(config, env)
        self.crew, self.kind = crew, functools.partial(WorkerEnvs, crew=crew)

    def check(self, eval_env: EnvInfo | None, thorough: bool) -> None:
        pack_ingredients(self.config.env)
        super().check(eval_env, thorough)

    def _neighbour(self, eval_env: EnvInfo | None) -> Recipe | None:
        is_alone = self.config.n_envs == self.crew.n_workers
        return None if is_alone else self.config.env.for_copy(1)


class VectorSource(EnvSource):
    """One Gymnasium vector env. Evaluation plays in another, which has a single copy."""

    kind = VectorEnvs

    def check(self, eval_env: EnvInfo | None, thorough: bool) -> None:
        check_last_observations(self.env, _inspection_seed(self.config))
        if eval_env:
            check_independent(self.env, eval_env.recipe, self.config.n_envs, thorough)
        if thorough:
            with closing(self.make_envs()) as envs:
                try_batch(envs, self.env.spaces.actions, self.config.seed)


class TensorSource(EnvSource):
    """One simulator of tensors. With a `device`, they stay there."""

    def __init__(self, config: RunConfig, env: EnvInfo, device: Device | None = None) -> None:
        super().__init__(config, env)
        self.device = device
        self.kind = functools.partial(TensorEnvs, device=device)

    def check(self, eval_env: EnvInfo | None, thorough: bool) -> None:
        if thorough:
            with closing(self.make_envs()) as envs:
                try_batch(envs, self.env.spaces.actions, self.config.seed)


class CompiledSource(EnvSource):
    """A `CompiledEnv`, or the compiled version of a classic-control env. Rendering is in Python."""

    def make_evaluation_env(self, env: EnvInfo, render_mode: str | None) -> PlayedEnv:
        from rlrun.backends.fast.envs.copies import CompiledEnvs, make_copy

        cases = env.recipe.evaluation_cases(self.config.seed, episodes=1)
        if render_mode or why_not_compiled(env) or any(c.options or c.kwargs for c in cases):
            return super().make_evaluation_env(env, render_mode)
        copy = make_copy(env, env.recipe, derive_seed(self.config.seed, "evaluation env"))
        return CompiledEnvs(env, [copy], "The evaluation env")

    def make_envs(self, stored_keys: Sequence[str] = ()) -> Envs:
        from rlrun.backends.fast.envs.copies import CompiledEnvs, make_copy

        seeds = [env_seed(self.config.seed, index) for index in range(self.config.n_envs)]
        copies = [make_copy(self.env, self.config.env.for_copy(n), s) for n, s in enumerate(seeds)]
        envs = CompiledEnvs(self.env, copies, "Env {}", stored_keys)
        for index, seed in enumerate(seeds):
            envs.reset(seed, index)
        return envs


def open_source(config: RunConfig, dtype: str) -> EnvSource:
    """Inspects the env that the config names, for observations of type `dtype`."""
    if config.env.vector and config.env.asks_for_workers:
        raise ConfigError(
            "env.workers cannot share out a vector env, which steps all its copies itself. "
            "Drop env.workers or env.vector."
        )
    load_opponents(config.env)
    env = inspect_env(
        config.env, _inspection_seed(config), dtype, n_envs=config.n_envs, trains=True
    )
    if env.tensor_device:
        return TensorSource(config, env)
    if config.env.vector:
        return VectorSource(config, env)
    return EnvSource(config, env)


def why_not_compiled(env: EnvInfo) -> str | None:
    """Returns the reason why an env must run in Python, or None if it can be compiled."""
    recipe = env.recipe
    if not recipe.native:
        return "env.native=false"
    if recipe.vector:
        return "it is a vector env"
    if not (env.is_compiled_env or _is_unaltered_classic_control(env)):
        return "it is neither an rlrun.CompiledEnv nor an unaltered classic-control env"
    if env.spaces.observations.images:
        return "its observation is an image"
    if env.spaces.observations.has_sets:
        return "its observation holds a set"
    if Packing(env.spaces.observations):
        return "its observation has a large Discrete"
    if env.spaces.observations.stack > 1:
        return "env.frame_stack is set"
    return "env.workers is set" if recipe.asks_for_workers else env.alteration


def _is_unaltered_classic_control(env: EnvInfo) -> bool:
    """A subclass, wrapper or kwarg must never get the stock env's compiled version."""
    if not (stock := env.stock_class) or env.recipe.eval_kwargs or env.spaces.mask:
        return False
    return stock.__module__.startswith(HOMES) and stock.__name__ in ENVS


def _inspection_seed(config: RunConfig) -> int:
    return derive_seed(config.seed, "inspection")
