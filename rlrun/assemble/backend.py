"""Chooses the backend, its learner and the device, and says why."""

import math
import os
import sys
from dataclasses import dataclass, replace

from rlrun.algos.base.algorithm import Algorithm
from rlrun.algos.base.deep import DeepAlgorithm
from rlrun.backend import Backend
from rlrun.backends.fast.backend import FastBackend
from rlrun.bandits.policy import BanditPolicy
from rlrun.bandits.ridge import RidgeLearner
from rlrun.callbacks import Epsilon
from rlrun.cast import Cast
from rlrun.config.schema import RunConfig
from rlrun.core.seeding import derive_seed
from rlrun.errors import ConfigError, has_torch, require_torch
from rlrun.nn.cnn import encoder_size
from rlrun.policy import Learner, Policy
from rlrun.spaces.spaces import Spaces
from rlrun.system.limits import usable_cores
from rlrun.usercode.targets import build

# Beyond this many weights, torch's threaded or GPU products win.
_SMALL_NETWORK = 500_000
_LARGE_IMAGE = 32 * 32  # pixels; a convolution does much work with few weights
_OWN_NETWORK = "algo.network is a torch module"


@dataclass(frozen=True)
class Blueprint:
    """What a policy was made from. Calling it makes another, which shares nothing with the run."""

    config: RunConfig
    spaces: Spaces
    backend: Backend

    def __call__(self, spaces: Spaces | None = None) -> Policy:
        return make_policy(
            self.config, build(self.config.algo), spaces or self.spaces, self.backend
        )


def choose_backend(
    config: RunConfig, algorithm: Algorithm[Learner], spaces: Spaces, env_device: str | None = None
) -> Backend:
    """The backend, device and thread count that suit the config, the model and the env."""
    is_free = config.device == "auto" and config.backend != "fast"
    if is_free and env_device not in (None, "cpu"):
        config = replace(config, device=str(env_device))
    spaces = max(
        spaces.roles.values() or [spaces], key=lambda own: bool(_why_large(algorithm, own))
    )
    large = _why_large(algorithm, spaces)
    obstacle = _obstacle(config, algorithm)
    if config.backend == "fast" and obstacle:
        raise ConfigError(f"backend=fast cannot run this: {obstacle}. Use backend=auto.")
    if config.backend == "auto" and large and not (obstacle or has_torch()):
        return FastBackend("torch is not installed")
    if config.backend == "fast" or (config.backend == "auto" and not (obstacle or large)):
        asked = config.backend == "fast"
        reason = "backend=fast was asked for" if asked else "a small model on the CPU"
        return FastBackend(reason)
    if "torch" not in algorithm.backends:
        if config.device.startswith("cuda"):
            raise ConfigError(f"{algorithm.name} runs on the CPU only. Use device=auto.")
        return Backend(f"the reference learner of {algorithm.name}")

    require_torch("The torch backend")
    from rlrun.backends.torch.backend import TorchBackend, pick_device

    threads = config.threads
    if threads == "auto":
        threads = usable_threads() if large and _is_worth_threads(algorithm, spaces) else 1
    reason = "backend=torch was asked for" if config.backend == "torch" else str(obstacle or large)
    is_worth_a_gpu = bool(large or spaces.observations.images)
    return TorchBackend(reason, pick_device(config.device, is_worth_a_gpu), threads)


def make_policy(
    config: RunConfig, algorithm: Algorithm[Learner], spaces: Spaces, backend: Backend
) -> Policy:
    """A new policy, with the algorithm's learner on that backend."""
    with backend.working():
        if spaces.roles:
            learner: Learner = _make_cast(config, spaces, backend)
        else:
            learner = algorithm.make_learner(backend, spaces, config.seed)
    if isinstance(learner, RidgeLearner):
        policy: Policy = BanditPolicy(spaces, learner, config.seed)
    else:
        policy = Policy(spaces, learner, config.normalize.obs and not spaces.roles, config.seed)
    policy.blueprint = Blueprint(config, spaces, backend)
    if algorithm.epsilon_greedy:
        epsilon = config.callback_settings("epsilon", Epsilon)
        policy.epsilon = epsilon.over(config.horizon)(sys.maxsize)
    return policy


def _make_cast(config: RunConfig, spaces: Spaces, backend: Backend) -> Cast:
    policies = {}
    for name, own in spaces.roles.items():
        seeded = replace(config, seed=derive_seed(config.seed, f"role {name}"))
        policies[name] = make_policy(seeded, build(config.algo), own, backend)
    return Cast(spaces, policies)


def _obstacle(config: RunConfig, algorithm: Algorithm[Learner]) -> str | None:
    if config.device.startswith("cuda"):
        return f"device={config.device}"
    if "fast" not in algorithm.backends:
        return f"{algorithm.name} has no compiled learner"
    return _OWN_NETWORK if getattr(algorithm, "network", None) else None


def _why_large(algorithm: Algorithm[Learner], spaces: Spaces) -> str | None:
    if getattr(algorithm, "network", None):
        return _OWN_NETWORK
    if algorithm.is_bandit:
        return None
    if _has_a_large_image(spaces):
        return "the images are large"
    weights = _weight_count(algorithm, spaces)
    return f"the network has {weights:,} weights" if weights > _SMALL_NETWORK else None


def _has_a_large_image(spaces: Spaces) -> bool:
    images = spaces.observations.images.values()
    return any(math.prod(image.image_shape[1:]) >= _LARGE_IMAGE for image in images)


def _weight_count(algorithm: Algorithm[Learner], spaces: Spaces) -> int:
    """Of the encoder and the largest MLP."""
    if not isinstance(algorithm, DeepAlgorithm):
        return 0
    if algorithm.network:
        require_torch("algo.network")
        from rlrun.backends.torch.networks import custom_encoder_size

        weights, features = custom_encoder_size(spaces.observations.acting, algorithm.network)
    else:
        weights, features = encoder_size(spaces.observations)
    return weights + algorithm.weight_count(spaces, features)


def _is_worth_threads(algorithm: Algorithm[Learner], spaces: Spaces) -> bool:
    """On a small network, handing work to other threads takes longer than the work."""
    return _has_a_large_image(spaces) or _weight_count(algorithm, spaces) > _SMALL_NETWORK


def usable_threads() -> int:
    """joblib and Ray give a job its share of the cores in OMP_NUM_THREADS."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(usable_cores(), int(share) if share.isdecimal() else 10**6))
