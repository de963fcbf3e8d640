"""Makes a vector env from its recipe."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AutoresetMode

from rlrun.envs.interface import layers_of
from rlrun.envs.making import atari
from rlrun.envs.making.lookup import check_kwargs, find_env
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError
from rlrun.usercode.targets import arguments_of, as_declared, decoded, locate, takes_argument

if TYPE_CHECKING:
    VectorEnv = gym.vector.VectorEnv[Any, Any, Any]
    _VectorWrapper = gym.vector.VectorWrapper[Any, Any, Any, Any, Any]
else:  # Gymnasium 1.3's wrapper takes no type arguments
    VectorEnv, _VectorWrapper = gym.vector.VectorEnv, gym.vector.VectorWrapper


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
    """Call it inside the sandbox that the env is to live in."""
    source = find_env(recipe.id, vector=True)
    constructor = _constructor(recipe, source)
    kwargs = _arguments(recipe, source, constructor) | {"num_envs": num_envs}
    kwargs |= {"render_mode": render_mode} if render_mode else {}
    check_kwargs(constructor, kwargs)
    construct = functools.partial(constructor, **as_declared(constructor, kwargs))
    try:
        env = construct()
    except Exception as error:
        is_stock = getattr(constructor, "__module__", "").startswith(("gymnasium.", "ale_py."))
        if not (is_stock or recipe.id.startswith("envpool:")):
            raise  # the user's own code keeps its traceback
        raise ConfigError(f"Cannot make {recipe.id} with {kwargs}: {error!r:.300}") from None
    if not isinstance(env, gym.vector.VectorEnv):
        raise ConfigError(
            f"{recipe.id} gave a {type(env).__name__}, and env.vector=true needs a "
            "gymnasium.vector.VectorEnv."
        )
    if env.num_envs != num_envs:
        raise ConfigError(
            f"{recipe.id} was given num_envs={num_envs}, and made {env.num_envs} envs. It must "
            "make as many as it is asked for: n_envs for training, and one for evaluation."
        )
    if _is_pool(env):
        if "seed" in kwargs or not takes_argument(constructor, "seed"):
            raise ConfigError(
                "EnvPool is seeded when it is made, so rlrun must pass it the seed. Let your "
                "function take `seed` and hand it on, and leave it out of env.kwargs."
            )
        env = _SeededPool(env, construct)
    return _wrapped(env, recipe)


def reset_mode(env: VectorEnv) -> AutoresetMode:
    """When the env resets a copy whose episode has ended. A wrong guess would learn in silence."""
    # ALE writes its mode into the metadata that all vector envs inherit, so that cannot be trusted.
    is_inherited = env.metadata is gym.vector.VectorEnv.metadata
    declared = None if is_inherited else env.metadata.get("autoreset_mode")
    try:
        return AutoresetMode(declared or getattr(env.unwrapped, "autoreset_mode", None))
    except ValueError:
        raise ConfigError(
            f"{type(env.unwrapped).__name__} must say when it resets an env whose episode has "
            'ended. Give its class `metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}`, or '
            "SAME_STEP or DISABLED, from gymnasium.vector."
        ) from None


def step_limit(env: VectorEnv, recipe: Recipe) -> int | None:
    """The longest episode, if the env tells."""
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
    is_single = isinstance(source, type) and not issubclass(source, gym.vector.VectorEnv)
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
        if isinstance(kind, type) and issubclass(kind, gym.Wrapper):
            raise ConfigError(
                f"{wrapper['_target_']} wraps a single env. With env.vector=true, use a vector "
                "wrapper, such as those in gymnasium.wrappers.vector."
            )
        env = kind(env, **as_declared(kind, decoded(arguments_of(wrapper))))
    return env


def _is_pool(env: VectorEnv) -> bool:
    return any(kind.__module__.startswith("envpool.") for kind in type(env.unwrapped).__mro__)


def attribute_reader(env: VectorEnv, name: str) -> Callable[[], Any] | None:
    """A function that gives an attribute, or a method's result, for all copies. None if the env
    has none of that name, and nor do the plain envs inside it."""
    holder = next((layer for layer in layers_of(env) if hasattr(layer, name)), None)
    if holder is not None:
        found = getattr(holder, name)
        return found if callable(found) else lambda: getattr(holder, name)
    core = env.unwrapped
    if not isinstance(core, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        return None
    return (lambda: core.call(name)) if core.call("has_wrapper_attr", name)[0] else None
