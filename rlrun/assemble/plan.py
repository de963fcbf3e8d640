"""All that can be found out about a run before anything big is allocated."""

import math
from dataclasses import dataclass, replace

from rlrun.algos.base import Algorithm, ReplayAlgorithm
from rlrun.algos.linear import LinearBandit
from rlrun.assemble.backend import Backend, choose_backend, weight_count, why_not_native
from rlrun.callbacks import Evaluate
from rlrun.config.schema import RunConfig
from rlrun.envs.inspection import EnvInfo, inspect_env, inspect_evaluation_env
from rlrun.envs.interference import check_independent
from rlrun.envs.recipe import Recipe
from rlrun.envs.spaces import Spaces
from rlrun.errors import ConfigError
from rlrun.experience.buffer import Buffer
from rlrun.memory import check_fits
from rlrun.seeding import derive_seed
from rlrun.targets import build, is_in_memory, locate
from rlrun.values import tagged_in

# Up to three networks, each with a target, a gradient and two Adam moments, in float32.
_BYTES_PER_WEIGHT = 3 * 5 * 4
_LONG_RETURN = 20  # a longer one is most likely a setting left over from PPO


@dataclass(frozen=True)
class Plan:
    config: RunConfig
    algorithm: Algorithm
    env: EnvInfo
    eval_env: EnvInfo | None  # None if the run is not evaluated
    backend: Backend
    buffer_length: int  # in vector steps
    memory: dict[str, int]  # bytes, by the config key that asks for them

    @property
    def native(self) -> bool:
        return self.backend.name == "fast" and not why_not_native(self.algorithm, self.env)

    def notices(self) -> list[str]:
        backend, lines = self.backend, []
        stepping = ""
        if backend.name == "fast":
            obstacle = why_not_native(self.algorithm, self.env)
            stepping = f"; the env runs in Python: {obstacle}" if obstacle else "; compiled env"
        lines.append(f"Backend: {backend.name} on {backend.device} ({backend.reason}{stepping})")
        lines += self.env.spaces.observations.notices()
        if self.env.spaces.mask:
            lines.append(f"Masking actions with {self.env.spaces.mask}")
        lines += [f"Leaving out {entry}, which a network cannot use" for entry in self.env.left_out]
        if self.config.normalize.obs and not self.env.spaces.observations.real_valued().any():
            lines.append("normalize.obs has no effect: the observation has no real-valued entry")
        if isinstance(self.algorithm, ReplayAlgorithm) and self.algorithm.n_steps > _LONG_RETURN:
            lines.append(
                f"For {self.algorithm.name}, algo.n_steps={self.algorithm.n_steps} is how many "
                "rewards a target sums, and not a rollout's length. 1 to 5 is usual"
            )
        if objects := list(tagged_in(self.config.to_dict(), "object")):
            lines.append(
                f"config.yaml cannot hold the {objects[0].partition(' ')[0]} that this run was "
                "given, so `rlrun eval` and `rlrun resume` will not open it. rlrun.load will"
            )
        return lines


def make_plan(config: RunConfig, here: bool = True, thorough: bool = False) -> Plan:
    """Unless the run is to be `here`, this machine's memory and GPUs have no say.

    A `thorough` plan plays a whole episode to see whether copies of the env interfere.
    """
    algorithm: Algorithm = build(config.algo)
    seed = derive_seed(config.seed, "inspection")
    env = inspect_env(config.env, seed, "float64" if algorithm.is_bandit else "float32")
    if refusal := algorithm.refusal(env.spaces):
        raise ConfigError(
            f"{algorithm.name} cannot train on {config.env.id}: {refusal}. "
            f"These would do: {_algorithms_for(env.spaces)}."
        )
    if env.replays_log and not algorithm.is_bandit:
        raise ConfigError(
            f"{algorithm.name} cannot learn from a log. Use algo=linucb or algo=lints."
        )
    if algorithm.is_bandit and (config.normalize.obs or config.normalize.reward):
        raise ConfigError(
            f"{algorithm.name} cannot use normalize: its regression needs a fixed scale. "
            "Scale the data with a wrapper in env.wrappers."
        )
    if config.env.workers > config.n_envs:
        raise ConfigError(
            f"env.workers={config.env.workers} needs as many envs. Set n_envs={config.env.workers}."
        )

    has_objects = any(tagged_in([config.env.kwargs, config.env.wrappers], "object"))
    if config.env.workers and (has_objects or any(map(is_in_memory, config.env.targets()))):
        raise ConfigError(
            "A worker process cannot be given this env, wrapper or argument. Make it in a module "
            "of its own, or set env.workers=0."
        )
    kinds = (locate(spec["_target_"]) for spec in config.callbacks.values())
    is_evaluated = any(issubclass(kind, Evaluate) for kind in kinds)
    eval_env = inspect_evaluation_env(env, config.n_envs, seed) if is_evaluated else None
    if not env.is_well_known and (neighbour := _neighbour(config, eval_env)):
        check_independent(env, neighbour, config.n_envs, thorough)

    cadence = algorithm.cadence(config.n_envs)
    length = -(-cadence.memory // config.n_envs)
    memory = {
        cadence.memory_key: Buffer.bytes_needed(env.spaces, length, config.n_envs),
        "algo.hidden": weight_count(algorithm, env.spaces) * _BYTES_PER_WEIGHT,
    }
    memory["algo.batch_size"] = memory.get("algo.batch_size", 0) + _batch_bytes(algorithm, env)
    if isinstance(algorithm, LinearBandit):
        models, size = algorithm.model_shape(env.spaces)
        memory["the observation's size"] = 3 * 8 * models * size**2  # with the saved copies
    if here:
        check_fits(memory)
    elif config.backend != "fast":
        config = replace(config, device="cpu")
    backend = choose_backend(config, algorithm, env.spaces)
    return Plan(config, algorithm, env, eval_env, backend, length, memory)


def _neighbour(config: RunConfig, eval_env: EnvInfo | None) -> Recipe | None:
    """An env that will share a process with the first training copy, if any will."""
    if config.n_envs > max(1, config.env.workers):
        return config.env.for_copy(1)
    return eval_env.recipe if eval_env and not config.env.workers else None


def _algorithms_for(spaces: Spaces) -> str:
    names = ["dqn"] if spaces.actions.kind == "Discrete" else []
    names += ["pg", "a2c", "ppo"] + (["maskable_ppo"] if spaces.mask else [])
    if spaces.actions.continuous and not spaces.actions.unbounded:
        names += ["sac", "td3"]
    return ", ".join(names + (["linucb", "lints"] if "dqn" in names else []))


def _batch_bytes(algorithm: Algorithm, env: EnvInfo) -> int:
    """A batch, and its activations and their gradients, in float32."""
    shapes = env.spaces.observations.shapes.values()
    per_row = sum(map(math.prod, shapes)) + sum(getattr(algorithm, "hidden", ()))
    return 4 * 4 * per_row * (getattr(algorithm, "batch_size", None) or 1)
