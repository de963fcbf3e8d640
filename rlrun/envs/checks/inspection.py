"""Makes one trial env, and finds out what it is like."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlrun.envs.checks.running_statistics import refusal_of_statistics
from rlrun.envs.compiled import CompiledEnv, overridden_method
from rlrun.envs.games.joint import JointEnv
from rlrun.envs.games.seat import SeatEnv
from rlrun.envs.interface import RowEnv, close_env, reset_env, wrappers_of
from rlrun.envs.local.checked import CheckedEnv
from rlrun.envs.making import atari
from rlrun.envs.making.lookup import find_env
from rlrun.envs.making.single import ONLY_LIMITING, is_forgetful, is_well_known, make_env
from rlrun.envs.making.vector import look_for_tensors
from rlrun.envs.recipe import Recipe, warn_of_mixing
from rlrun.envs.tensor.stepping import why_read_each_step
from rlrun.envs.tensor.view import NumpyView
from rlrun.errors import ConfigError, RunError, located
from rlrun.resuming.checksums import of_primitives
from rlrun.resuming.inventory import Inventory
from rlrun.spaces.actions import Actions
from rlrun.spaces.describing import SetKeys, describe_observations
from rlrun.spaces.masks import ITEMS, MaskSource, check_mask, find_mask
from rlrun.spaces.observations import Observations
from rlrun.spaces.roles import with_roles
from rlrun.spaces.spaces import Spaces
from rlrun.spaces.structured import describe_actions
from rlrun.usercode.effects import noting_reads
from rlrun.usercode.sandbox import Sandbox

_TEXTS_COMPARED = 8


@dataclass(frozen=True)
class EnvInfo:
    """What one trial env showed."""

    recipe: Recipe
    spaces: Spaces
    reward_threshold: float | None
    step_limit: int | None
    left_out: list[str]
    stock_class: type | None  # the env's class, if nothing but a time limit alters it
    is_log: bool
    is_well_known: bool  # none of the user's code is part of it
    spaces_shown: str
    is_forgetful: bool = False  # it is known to keep nothing from one episode to the next
    is_compiled_env: bool = False  # a `CompiledEnv`
    alteration: str | None = None  # what of such an env its compiled functions would bypass
    compiled_info_keys: Sequence[str] = ()
    n_agents: int = 0  # of a PettingZoo env
    roles: Sequence[str] = ()  # of each agent
    n_sides: int = 0  # on which some agent learns
    are_opposed: bool = False
    is_parallel: bool = False
    is_team: bool = False  # a parallel one whose agents all learn, on one side
    could_be_team: bool = False  # an AEC env that has a parallel form
    data_checksum: int | None = None  # of its attributes, where it is an evaluation env of its own
    files_read: Sequence[str] = ()  # as it was made and reset
    tensor_device: str | None = None  # None unless it is a simulator of tensors
    why_read_each_step: str | None = None  # such a one cannot keep to its device
    refusal: str | None = None  # why no new run or score may use it

    def trial_env(self, seed: int) -> closing[CheckedEnv]:
        """A copy like the first of training, for a check to play with."""
        return closing(CheckedEnv(self.recipe.for_copy(0), self.spaces, seed))


def inspect_env(
    recipe: Recipe,
    seed: int,
    dtype: str,
    with_checksum: bool = False,
    *,
    n_envs: int | None = None,
    trains: bool = False,
) -> EnvInfo:
    """Makes and resets one env, so that mistakes show before a run starts. The first inspection of
    a vector env needs the run's `n_envs`, and whether it `trains` in them."""
    find_env(recipe.id, recipe.vector)  # what an import reads would show in a new process alone
    with noting_reads(":" in recipe.id or bool(recipe.wrappers)) as files_read:
        if recipe.vector and n_envs:
            with _explaining(recipe), Sandbox(seed):
                look_for_tensors(recipe.for_copy(0), n_envs, trains)
        info = _make_and_inspect(recipe, seed, dtype, with_checksum)
    if recipe.action_limit and not info.tensor_device:
        raise ConfigError("env.action_limit is for simulators of tensors. Bound the action space.")
    return replace(info, files_read=files_read)


@contextmanager
def _explaining(recipe: Recipe) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        raise ConfigError(f"Cannot make {recipe.id}: {error}.") from None


def _make_and_inspect(recipe: Recipe, seed: int, dtype: str, with_checksum: bool) -> EnvInfo:
    sandbox = Sandbox(seed)
    with _explaining(recipe), sandbox:
        env = make_env(recipe.for_copy(0))
    try:
        with sandbox:
            info = _inspect(env, recipe, seed, dtype)
        is_summed = with_checksum and not info.tensor_device
        return replace(info, data_checksum=_data_checksum(env)) if is_summed else info
    except RunError as error:
        raise ConfigError(f"{recipe.id}, at its first reset (step 0): {error}.") from None
    finally:
        close_env(env, sandbox)


def inspect_evaluation_env(training: EnvInfo, n_envs: int, seed: int) -> EnvInfo:
    """Refuses one that the policy would misread, or send actions that it does not have."""
    recipe = training.recipe.for_evaluation(n_envs)
    if training.recipe.eval_opponent:
        inspect_env(recipe, seed, training.spaces.observations.dtype)
    if not training.recipe.eval_id and not (recipe.eval_kwargs and recipe.compare_eval_spaces):
        return replace(training, recipe=recipe)
    key = "env.eval_id" if training.recipe.eval_id else "env.eval_kwargs"
    if training.recipe.eval_id in (None, training.recipe.id):
        warn_of_mixing(training.recipe.kwargs, recipe.eval_kwargs, key)
    try:
        copies = n_envs if recipe.id != training.recipe.id else None
        dtype = training.spaces.observations.dtype
        env = inspect_env(recipe, seed, dtype, with_checksum=True, n_envs=copies)
    except ConfigError as error:
        raise ConfigError(
            f"With {key}: {error}".replace("env.kwargs.", "env.eval_kwargs.")
        ) from None
    if not training.spaces.fits(env.spaces):
        found = f"has {env.spaces_shown}, and training has {training.spaces_shown}"
        if env.spaces_shown == training.spaces_shown:
            found = "has another mask, or encodes its data otherwise"
        raise ConfigError(
            f"With {key} the env {found}. One policy must fit both, so change only "
            "what leaves the spaces as they are."
        )
    return env


def _inspect(env: gym.Env[Any, Any], recipe: Recipe, seed: int, dtype: str) -> EnvInfo:
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gym.Space):
            raise ConfigError(f"{recipe.id} must set self.{name} to a Gymnasium space.")
    actions = describe_actions(env.action_space)
    observation, info = _first_reset(env, recipe, seed)
    mask = find_mask(recipe.mask, env, observation, info)
    if mask and actions.continuous:
        raise ConfigError(f"Box actions cannot be masked by {mask}. Set env.mask=none.")
    if mask:
        check_mask(mask.read(env, observation, info), actions)

    source = find_env(recipe.id, recipe.vector)
    is_atari = atari.wants_preprocessing(recipe, source)
    observations, left_out = describe_observations(
        env.observation_space,
        stack=recipe.frame_stack or (atari.FRAME_STACK if is_atari else 1),
        skip=mask.name if mask and mask.place == "obs" else None,
        dtype=dtype,
        image=recipe.image,
        sees_edges=recipe.cnn_sees_edges,
        drop=recipe.drop,
        critic_only=_critic_only(env, recipe),
        sets=_set_keys(recipe, actions),
        cnn_layers=recipe.cnn_layers,
    )
    if not mask and recipe.picks:
        mask = MaskSource(ITEMS, recipe.picks)
    observations = _padded(observations, recipe)
    observations.encode(observation)
    if not recipe.drop_unusable:
        _refuse_blindness(env, left_out, seed)

    spec = source if isinstance(source, EnvSpec) else env.unwrapped.spec
    table = env.unwrapped if isinstance(env.unwrapped, RowEnv) else None
    seat = env.unwrapped if isinstance(env.unwrapped, SeatEnv) else None
    if seat and observations.has_sets:
        raise ConfigError(
            "A PettingZoo env cannot have sets: no Sequence, Graph or env.entities. Pad them into "
            "a plain Box, or leave them out with env.drop."
        )
    if seat and observations.padding is not None:
        raise ConfigError("A PettingZoo env cannot use env.frame_padding. Drop it.")
    if recipe.raw_scores and (seat or recipe.vector):
        raise ConfigError("Neither a vector env nor a game can use env.raw_scores. Drop it.")
    is_stock = (
        isinstance(source, EnvSpec)
        and isinstance(source.entry_point, str)
        and not (source.kwargs or source.additional_wrappers or recipe.kwargs or recipe.wrappers)
        and not (recipe.index_kwarg or recipe.vector)
    )
    compiled = env.unwrapped if isinstance(env.unwrapped, CompiledEnv) else None
    spaces = Spaces(observations, actions, mask, table.encoding if table else None)
    if (agents := seat and seat.agents) and agents.is_cast:
        spaces = with_roles(spaces, {role: agents.masks[role] for role in agents.parts})
    view = getattr(env.unwrapped, "vector_env", None)
    simulator = view.held.simulator if isinstance(view, NumpyView) else None
    return EnvInfo(
        recipe=recipe,
        spaces=spaces,
        tensor_device=simulator.device if simulator else None,
        why_read_each_step=why_read_each_step(simulator.mode.name, spaces) if simulator else None,
        reward_threshold=spec.reward_threshold if spec else None,
        step_limit=_step_limit(env) or (atari.EPISODE_STEPS if is_atari else None),
        left_out=[f"{name} ({type(space).__name__})" for name, space in left_out.items()],
        stock_class=type(env.unwrapped) if is_stock else None,
        is_log=bool(table and table.is_log),
        is_well_known=is_well_known(recipe, env),
        spaces_shown=f"{env.observation_space} observations and {env.action_space} actions",
        is_forgetful=is_forgetful(recipe, env),
        is_compiled_env=compiled is not None,
        alteration=_alteration(env, mask),
        compiled_info_keys=compiled.info_keys if compiled else (),
        n_agents=seat.n_agents if seat else 0,
        roles=[*agents.roles.values()] if agents else (),
        n_sides=len({agents.sides[name] for name in agents.learners}) if agents else 0,
        are_opposed=bool(agents and agents.are_opposed),
        is_parallel=bool(seat and seat.is_parallel),
        is_team=bool(seat and seat.is_team),
        could_be_team=bool(seat and seat.metadata.get("is_parallelizable")),
        refusal=refusal_of_statistics(env, lambda: reset_env(env, seed + 1)),
    )


def _set_keys(recipe: Recipe, actions: Actions) -> SetKeys | None:
    if recipe.drop_unusable and not (recipe.entities or recipe.picks or recipe.max_entities):
        return None
    choices = actions.counts[0] if actions.kind == "Discrete" else None
    return SetKeys(recipe.entities, recipe.picks or None, recipe.max_entities, choices)


def _critic_only(env: gym.Env[Any, Any], recipe: Recipe) -> list[str]:
    """Isaac Lab and mjlab keep the critic's inputs under `critic`, beside `policy` or `actor`."""
    if isinstance(env.unwrapped, JointEnv):  # whose rows are split up before any policy sees them
        return []
    names = {*getattr(env.observation_space, "keys", tuple)()}
    is_usual = recipe.vector and "critic" in names and names & {"policy", "actor"}
    return ["critic"] * bool(is_usual) if recipe.critic_only is None else recipe.critic_only


def _padded(observations: Observations, recipe: Recipe) -> Observations:
    if recipe.frame_padding == "first" or observations.stack == 1:
        return observations
    width = observations.width // observations.stack
    padding = [0.0] * width if recipe.frame_padding == "zeros" else list(recipe.frame_padding)
    if any(entry.kind == "one_hot" for entry in observations.flat):
        raise ConfigError("A Discrete observation has no blank frame. Drop env.frame_padding.")
    if len(padding) != width:
        raise ConfigError(f"env.frame_padding needs {width} numbers, one for each in a frame.")
    return replace(observations, padding=padding)


def _refuse_blindness(
    env: gym.Env[Any, Any], left_out: dict[str, gym.Space[Any]], seed: int
) -> None:
    """An entry that no network takes is left out only if it is a text that is always the same."""
    for name, space in left_out.items():
        seen = [
            _entry_of(reset_env(env, seed + offset)[0], name) for offset in range(_TEXTS_COMPARED)
        ]
        if not all(isinstance(each, str) and each == seen[0] for each in seen):
            raise ConfigError(
                f"No network takes the observation's {name}, a {type(space).__name__}, and a "
                "policy would be blind without it. Turn it into numbers with a wrapper in "
                f"env.wrappers, or leave it out with 'env.drop=[{name}]'."
            )


def _entry_of(observation: Any, name: str) -> Any:
    if isinstance(observation, dict | tuple):
        items = observation.items() if isinstance(observation, dict) else enumerate(observation)
        for key, item in items:
            if f"{name}.".startswith(f"{key}."):
                return item if name == str(key) else _entry_of(item, name[len(f"{key}.") :])
    return None


def _data_checksum(env: gym.Env[Any, Any]) -> int:
    """Of the instance alone, since classes and modules are the training env's as well."""
    inventory = Inventory([env.unwrapped])
    own = (
        name
        for name, slot in inventory.slots.items()
        if not isinstance(slot.holder, type | ModuleType) and ".spec" not in name
    )
    return of_primitives([inventory.checksums[name] for name in own])


def _alteration(env: gym.Env[Any, Any], mask: MaskSource | None) -> str | None:
    if not isinstance(core := env.unwrapped, CompiledEnv):
        return None
    if method := overridden_method(core):
        return f"it has a {method}() of its own"
    if "regret" in core.info_keys:
        return "its info has a regret"
    if mask and str(mask) != "action_masks()":
        return f"its mask is in {mask}"
    for layer in wrappers_of(env):
        if type(layer) not in ONLY_LIMITING:
            return f"it is wrapped in {type(layer).__name__}"
    return None


def _first_reset(env: gym.Env[Any, Any], recipe: Recipe, seed: int) -> tuple[Any, dict[str, Any]]:
    try:
        return reset_env(env, seed)
    except (ConfigError, RunError):
        raise
    except Exception as error:
        if not (_takes_seed(env, 0) or _takes_seed(env, 1)) or _takes_seed(env, seed):
            raise
        raise ConfigError(
            f"{recipe.id} takes a small seed, but reset(seed={seed}) failed with {located(error)}. "
            "Each copy and each evaluation episode gets a seed of its own, below 2**31. Pick a "
            "level with `seed % n`, or draw it from self.np_random."
        ) from None


def _takes_seed(env: gym.Env[Any, Any], seed: int) -> bool:
    try:
        env.reset(seed=seed)
    except Exception:
        return False
    return True


def _step_limit(env: gym.Env[Any, Any]) -> int | None:
    limits = (layer for layer in wrappers_of(env) if isinstance(layer, gym.wrappers.TimeLimit))
    return min((layer._max_episode_steps for layer in limits), default=None)
