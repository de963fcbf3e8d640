"""Makes a vector env from its recipe."""

import functools
import inspect
import random
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rlrun.envs.interface import VectorEnv, layers_of
from rlrun.envs.making import atari
from rlrun.envs.making.lookup import check_kwargs, find_env
from rlrun.envs.making.robots import with_auto_reset
from rlrun.envs.recipe import Recipe
from rlrun.envs.tensor import pool
from rlrun.envs.tensor.arrays import is_tensor, leaves, seed_gpus
from rlrun.envs.tensor.simulator import Simulator
from rlrun.envs.tensor.view import NumpyView
from rlrun.errors import ConfigError
from rlrun.usercode.targets import arguments_of, as_declared, decoded, locate, takes_argument

if TYPE_CHECKING:
    _VectorWrapper = gym.vector.VectorWrapper[Any, Any, Any, Any, Any]
else:  # Gymnasium 1.3's wrapper takes no type arguments
    _VectorWrapper = gym.vector.VectorWrapper

_STOCK = ("gymnasium.", "ale_py.")

# The copies of an evaluation, for each constructor that has been found to give tensors.
_EVALUATED_COPIES: dict[object, int] = {}


class _SeededPool(_VectorWrapper):
    """EnvPool takes its seed only when it is made, so a seeded reset makes it again."""

    def __init__(self, env: VectorEnv, remake: Callable[..., VectorEnv]) -> None:
        super().__init__(env)
        self._remake = remake

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self.env.close()
            self.env = self._remake(seed=seed)
        return self.env.reset(options=options)


def make_vector_env(recipe: Recipe, num_envs: int, render_mode: str | None = None) -> VectorEnv:
    """Call it inside the sandbox that the env is to live in. A simulator of tensors is borrowed."""
    if evaluated_copies(recipe):
        held = pool.borrow(simulator_maker(recipe, render_mode), num_envs)
        return NumpyView(held, num_envs, held.give_back)
    env = _construct(recipe, num_envs, render_mode)
    if not isinstance(env, gym.vector.VectorEnv):
        raise _no_vector_env(recipe, env)
    return env


def look_for_tensors(recipe: Recipe, n_envs: int, trains: bool) -> None:
    """Finds out whether the env gives tensors, by making one of the size that is needed first. If
    it does, that one is kept, since it may be the only one that can be made."""
    constructor, key = _constructor(recipe, find_env(recipe.id, vector=True)), _key(recipe)
    if _is_stock(recipe, constructor):
        return
    evaluated = min(n_envs, pool.MOST_EVALUATED_COPIES)
    if not pool.make_room(key, n_envs, trains):
        seed_gpus(random.getrandbits(31))
        env = _construct(recipe, n_envs if trains else evaluated)
        if not _gives_tensors(env):
            _EVALUATED_COPIES.pop(key[0], None)
            with suppress(Exception):
                env.close()
            return
        pool.hold(Simulator(env, recipe), key, trains)
    _EVALUATED_COPIES[key[0]] = evaluated


def evaluated_copies(recipe: Recipe) -> int:
    """How many episodes it plays at once, if `look_for_tensors` has found them, and else 0."""
    return _EVALUATED_COPIES.get(_key(recipe)[0], 0) if recipe.vector else 0


def simulator_maker(recipe: Recipe, render_mode: str | None = None) -> pool.Maker:
    def make(count: int) -> Simulator:
        return Simulator(_construct(recipe, count, render_mode), recipe)

    return pool.Maker(_key(recipe, render_mode), make)


def _key(recipe: Recipe, render_mode: str | None = None) -> tuple[Any, ...]:
    source = find_env(recipe.id, vector=True)
    is_by_name = isinstance(source, EnvSpec | functools.partial)
    arguments = recipe.kwargs, recipe.wrappers, recipe.max_episode_steps, recipe.action_limit
    return recipe.id if is_by_name else source, *arguments, render_mode


def _gives_tensors(env: Any) -> bool:
    if not isinstance(env, gym.vector.VectorEnv):
        return hasattr(getattr(env, "unwrapped", env), "num_envs")
    with suppress(Exception):  # the inspection explains it better
        return any(map(is_tensor, leaves(env.reset(seed=0)[0])))
    return False


def _construct(recipe: Recipe, num_envs: int, render_mode: str | None = None) -> Any:
    source = find_env(recipe.id, vector=True)
    constructor = _constructor(recipe, source)
    kwargs = _arguments(recipe, source, constructor) | {"num_envs": num_envs}
    kwargs |= {"render_mode": render_mode} if render_mode else {}
    check_kwargs(constructor, kwargs)
    construct = functools.partial(constructor, **as_declared(constructor, kwargs))
    try:
        env = with_auto_reset(construct())
    except Exception as error:
        if not _is_stock(recipe, constructor):
            raise  # the user's own code keeps its traceback
        raise ConfigError(f"Cannot make {recipe.id} with {kwargs}: {error!r:.300}") from None
    core = env if isinstance(env, gym.vector.VectorEnv) else getattr(env, "unwrapped", env)
    if not hasattr(core, "num_envs"):
        raise _no_vector_env(recipe, env)
    if core.num_envs != num_envs:
        raise ConfigError(
            f"{recipe.id} was given num_envs={num_envs}, and made {core.num_envs} envs. It must "
            "make as many as it is asked for: n_envs for training, and fewer for evaluation."
        )
    if _is_pool(env):
        if "seed" in kwargs or not takes_argument(constructor, "seed"):
            raise ConfigError(
                "EnvPool is seeded when it is made, so rlrun must pass it the seed. Let your "
                "function take `seed` and hand it on, and leave it out of env.kwargs."
            )
        env = _SeededPool(env, construct)
    return _wrapped(env, recipe)


def _is_stock(recipe: Recipe, constructor: Callable[..., Any]) -> bool:
    return recipe.id.startswith("envpool:") or getattr(constructor, "__module__", "").startswith(
        _STOCK
    )


def _no_vector_env(recipe: Recipe, env: object) -> ConfigError:
    return ConfigError(
        f"{recipe.id} gave a {type(env).__name__}, and env.vector=true needs a "
        "gymnasium.vector.VectorEnv, or a simulator of tensors that has `num_envs`."
    )


def step_limit(env: VectorEnv, recipe: Recipe) -> int | None:
    """The longest episode, if the env tells."""
    if isinstance(env, NumpyView):
        return env.held.simulator.step_limit
    core: Any = env.unwrapped
    if _is_pool(env):
        return int(core.config["max_episode_steps"])
    spec = getattr(core, "spec", None)
    told = getattr(core, "max_episode_steps", None) or getattr(spec, "max_episode_steps", None)
    return recipe.max_episode_steps or told


def _constructor(recipe: Recipe, source: Any) -> Callable[..., Any]:
    if isinstance(source, EnvSpec):
        source = source.vector_entry_point
        source = load_env_creator(source) if isinstance(source, str) else source
    is_single = isinstance(source, type) and issubclass(source, gym.Env)
    if is_single and "num_envs" in inspect.signature(source).parameters:
        return source  # as Isaac Lab's are
    if source is None or is_single or not takes_argument(source, "num_envs"):
        raise ConfigError(
            f"{recipe.id} has no vector form. Drop env.vector=true, and n_envs makes copies of "
            "it. Or name a VectorEnv class, or a function, that takes `num_envs`."
        )
    return source


def _arguments(recipe: Recipe, source: Any, constructor: Callable[..., Any]) -> dict[str, Any]:
    if "num_envs" in recipe.kwargs:
        raise ConfigError("Set n_envs in place of env.kwargs.num_envs.")
    kwargs, limit = {}, recipe.max_episode_steps
    if isinstance(source, EnvSpec):
        kwargs, limit = dict(source.kwargs), limit or source.max_episode_steps
    if atari.wants_preprocessing(recipe, source):
        kwargs |= atari.VECTOR_ARGUMENTS
    if limit and not takes_argument(constructor, "max_episode_steps"):
        raise ConfigError(
            f"rlrun cannot cut short the episodes of a vector env, and {recipe.id} takes no "
            "`max_episode_steps` argument. Give it one, or drop env.max_episode_steps."
        )
    return kwargs | ({"max_episode_steps": limit} if limit else {}) | decoded(recipe.kwargs)


def _wrapped(env: VectorEnv, recipe: Recipe) -> VectorEnv:
    for wrapper in recipe.wrappers:
        kind = locate(wrapper["_target_"])
        if (
            isinstance(kind, type)
            and issubclass(kind, gym.Wrapper)
            and not isinstance(env, gym.Env)
        ):
            raise ConfigError(
                f"{wrapper['_target_']} wraps a single env. With env.vector=true, use a vector "
                "wrapper, such as those in gymnasium.wrappers.vector."
            )
        env = kind(env, **as_declared(kind, decoded(arguments_of(wrapper))))
    return env


def _is_pool(env: VectorEnv) -> bool:
    return any(
        kind.__module__.startswith("envpool.")
        for kind in type(getattr(env, "unwrapped", env)).__mro__
    )


def attribute_reader(env: VectorEnv, name: str) -> Callable[[], Any] | None:
    """A function that gives an attribute, or a method's result, for all copies. None if the env
    has none of that name, and nor do the plain envs inside it."""
    holder = next((layer for layer in layers_of(env) if hasattr(layer, name)), None)
    if holder is not None:
        found = getattr(holder, name)
        read = found if callable(found) else lambda: getattr(holder, name)
        return (lambda: env.to_numpy(read())) if isinstance(env, NumpyView) else read
    core = env.unwrapped
    if not isinstance(core, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        return None
    return (lambda: core.call(name)) if core.call("has_wrapper_attr", name)[0] else None
