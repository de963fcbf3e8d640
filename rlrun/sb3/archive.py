"""Reads SB3's .zip file: its weights, and the plain attributes that lie beside its pickles."""

import json
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.errors import ConfigError, require_torch
from rlrun.sb3.defaults import DEFAULTS
from rlrun.sb3.settings import ACTIVATIONS

_ALGORITHMS = {
    "stable_baselines3.common.policies": "ppo",
    "sb3_contrib.common.maskable.policies": "maskable_ppo",
    **{f"stable_baselines3.{name}.policies": name for name in ("dqn", "sac", "td3")},
}
_OTHERS = {"recurrent": "RecurrentPPO", "qrdqn": "QR-DQN", "tqc": "TQC", "crossq": "CrossQ"}
_COVERED = "PPO, MaskablePPO, A2C, DQN, SAC, TD3 and DDPG"
_EXTRACTORS = ("FlattenExtractor", "NatureCNN", "CombinedExtractor")
_UNREADABLE = (
    *(OSError, ValueError, KeyError, TypeError, RecursionError),
    *(zipfile.BadZipFile, zlib.error),
)


@dataclass(frozen=True)
class Model:
    """What a saved model holds. `algo` is rlrun's name for its algorithm."""

    path: Path
    algo: str
    attributes: dict[str, Any]
    weights: dict[str, np.ndarray]

    @property
    def policy_kwargs(self) -> dict[str, Any]:
        return self.attributes.get("policy_kwargs") or {}

    @property
    def is_on_policy(self) -> bool:
        return "vf_coef" in self.attributes

    @property
    def has_cnn(self) -> bool:
        return any(".cnn." in name for name in self.weights)

    @property
    def activation(self) -> str:
        """SB3's name for it."""
        given = self.policy_kwargs.get("activation_fn")
        if given is None:
            return DEFAULTS[self.algo]["activation_fn"]
        return str(given).removeprefix("<class 'torch.nn.modules.activation.").removesuffix("'>")

    def layout(self) -> dict[str, Any]:
        """What a section of the Zoo's would say of its network and its length."""
        steps = self.attributes.get("_total_timesteps") or 0
        return {
            "n_timesteps": max(1, self.step, int(min(steps, 10**12))),
            "n_envs": self.attributes.get("n_envs") or 1,
            "seed": self.attributes.get("seed"),
            "activation_fn": self.activation,
            "policy": "MultiInputPolicy",
        }

    @property
    def step(self) -> int:
        return int(self.attributes.get("num_timesteps") or 0)


def read_model(path: Path) -> Model:
    """Refuses a model that rlrun's networks cannot stand for."""
    require_torch("Reading a model of SB3's")
    from rlrun.backends.torch.modules import read_torch_weights

    try:
        with zipfile.ZipFile(path) as archive:
            if not {"data", "policy.pth"} <= set(archive.namelist()):
                raise ValueError("it lacks the files data and policy.pth")
            attributes = json.loads(archive.read("data"))
            module = attributes["policy_class"]["__module__"]
            weights = read_torch_weights(archive.read("policy.pth"))
    except _UNREADABLE as error:
        raise ConfigError(
            f"Cannot read {path} as a model of Stable-Baselines3: {error}. Give the file that "
            "model.save wrote."
        ) from None
    model = Model(path, _algorithm(module, attributes, path), attributes, weights)
    if faults := _faults(model):
        raise ConfigError(
            f"rlrun cannot represent {path}, which has {' and '.join(faults)}. To clone it "
            "instead, save its episodes as a .npz file, and train algo=bc on that."
        )
    return model


def _algorithm(module: str, attributes: dict[str, Any], path: Path) -> str:
    algo = _ALGORITHMS.get(module)
    if algo is None or "cg_max_steps" in attributes:
        known = (name for part, name in _OTHERS.items() if f".{part}." in module)
        what = "TRPO" if algo else next(known, f"a policy class from {module}")
        raise ConfigError(
            f"{path} holds {what}. rlrun imports the built-in policies of {_COVERED}."
        )
    if algo == "ppo" and "clip_range" not in attributes:
        return "a2c"
    is_ddpg = attributes.get("policy_delay") == 1 and not attributes.get("target_noise_clip")
    return "ddpg" if algo == "td3" and is_ddpg else algo


def _faults(model: Model) -> list[str]:
    faults = ["gSDE (use_sde=True)"] if model.attributes.get("use_sde") else []
    if model.activation not in ACTIVATIONS:
        faults.append(f"the activation {model.activation}")
    extractor = model.policy_kwargs.get("features_extractor_class")
    if extractor and not re.search(rf"torch_layers\.({'|'.join(_EXTRACTORS)})'", str(extractor)):
        faults.append(f"the features extractor {extractor}")
    return faults
