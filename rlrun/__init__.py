"""A config-driven runner for reinforcement-learning experiments."""

import importlib
from typing import TYPE_CHECKING, Any

from rlrun.core.version import __version__ as __version__

# Imported on first use, which keeps `rlrun --help` quick.
_HOMES = {
    "rlrun.algos.base.algorithm": ["Algorithm", "Cadence"],
    "rlrun.algos.base.deep": ["DeepAlgorithm"],
    "rlrun.algos.base.off_policy": ["ReplayAlgorithm"],
    "rlrun.algos.base.on_policy": ["OnPolicyAlgorithm"],
    "rlrun.algos.dqn": ["DQN"],
    "rlrun.api.comparing": ["compare"],
    "rlrun.api.config": ["Config"],
    "rlrun.api.importing": ["import_sb3"],
    "rlrun.api.resuming": ["resume"],
    "rlrun.api.trainer": ["Trainer"],
    "rlrun.api.evaluating": ["evaluate"],
    "rlrun.api.reporting": ["report"],
    "rlrun.api.using": ["export_onnx", "record_data", "record_video"],
    "rlrun.assemble.loading": ["load"],
    "rlrun.backends.torch.adam": ["Adam"],
    "rlrun.backends.torch.learner": ["TorchLearner"],
    "rlrun.bandits.policy": ["BanditPolicy"],
    "rlrun.callbacks": ["Callback", "Context", "Evaluate"],
    "rlrun.envs.compiled": ["CompiledEnv"],
    "rlrun.envs.episodes": ["Episode"],
    "rlrun.errors": ["ConfigError", "RunError"],
    "rlrun.evaluation.results": ["Evaluation"],
    "rlrun.experience.buffer.columns": ["Column"],
    "rlrun.experience.samplers.uniform": ["Sampler"],
    "rlrun.loggers.base": ["Logger"],
    "rlrun.policy": ["Player", "Policy"],
}
_PUBLIC = {name: home for home, names in _HOMES.items() for name in names}

if TYPE_CHECKING:
    from rlrun.algos.base.algorithm import Algorithm as Algorithm
    from rlrun.algos.base.algorithm import Cadence as Cadence
    from rlrun.algos.base.deep import DeepAlgorithm as DeepAlgorithm
    from rlrun.algos.base.off_policy import ReplayAlgorithm as ReplayAlgorithm
    from rlrun.algos.base.on_policy import OnPolicyAlgorithm as OnPolicyAlgorithm
    from rlrun.algos.dqn import DQN as DQN
    from rlrun.api.comparing import compare as compare
    from rlrun.api.config import Config as Config
    from rlrun.api.evaluating import evaluate as evaluate
    from rlrun.api.importing import import_sb3 as import_sb3
    from rlrun.api.reporting import report as report
    from rlrun.api.resuming import resume as resume
    from rlrun.api.trainer import Trainer as Trainer
    from rlrun.api.using import export_onnx as export_onnx
    from rlrun.api.using import record_data as record_data
    from rlrun.api.using import record_video as record_video
    from rlrun.assemble.loading import load as load
    from rlrun.backends.torch.adam import Adam as Adam
    from rlrun.backends.torch.learner import TorchLearner as TorchLearner
    from rlrun.bandits.policy import BanditPolicy as BanditPolicy
    from rlrun.callbacks import Callback as Callback
    from rlrun.callbacks import Context as Context
    from rlrun.callbacks import Evaluate as Evaluate
    from rlrun.envs.compiled import CompiledEnv as CompiledEnv
    from rlrun.envs.episodes import Episode as Episode
    from rlrun.errors import ConfigError as ConfigError
    from rlrun.errors import RunError as RunError
    from rlrun.evaluation.results import Evaluation as Evaluation
    from rlrun.experience.buffer.columns import Column as Column
    from rlrun.experience.samplers.uniform import Sampler as Sampler
    from rlrun.loggers.base import Logger as Logger
    from rlrun.policy import Player as Player
    from rlrun.policy import Policy as Policy
else:
    __all__ = list(_PUBLIC)

    def __getattr__(name: str) -> Any:
        if name not in _PUBLIC:
            raise AttributeError(f"module 'rlrun' has no attribute {name!r}")
        return getattr(importlib.import_module(_PUBLIC[name]), name)

    def __dir__() -> list[str]:
        return sorted([*_PUBLIC, "__version__"])
