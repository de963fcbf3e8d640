"""A config-driven runner for reinforcement-learning experiments."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Imported on first use, which keeps `rlrun --help` quick.
_PUBLIC = {
    "Adam": "rlrun.backends.torch.adam",
    "Algorithm": "rlrun.algos.base",
    "Cadence": "rlrun.algos.base",
    "Callback": "rlrun.callbacks",
    "Config": "rlrun.api.config",
    "ConfigError": "rlrun.errors",
    "Logger": "rlrun.loggers.base",
    "ReplayAlgorithm": "rlrun.algos.base",
    "RunError": "rlrun.errors",
    "TorchLearner": "rlrun.backends.torch.learner",
    "Trainer": "rlrun.api.trainer",
    "load": "rlrun.assemble.loading",
}

if TYPE_CHECKING:
    from rlrun.algos.base import Algorithm as Algorithm
    from rlrun.algos.base import Cadence as Cadence
    from rlrun.algos.base import ReplayAlgorithm as ReplayAlgorithm
    from rlrun.api.config import Config as Config
    from rlrun.api.trainer import Trainer as Trainer
    from rlrun.assemble.loading import load as load
    from rlrun.backends.torch.adam import Adam as Adam
    from rlrun.backends.torch.learner import TorchLearner as TorchLearner
    from rlrun.callbacks import Callback as Callback
    from rlrun.errors import ConfigError as ConfigError
    from rlrun.errors import RunError as RunError
    from rlrun.loggers.base import Logger as Logger
else:
    __all__ = list(_PUBLIC)

    def __getattr__(name: str) -> Any:
        if name not in _PUBLIC:
            raise AttributeError(f"module 'rlrun' has no attribute {name!r}")
        return getattr(importlib.import_module(_PUBLIC[name]), name)

    def __dir__() -> list[str]:
        return sorted([*_PUBLIC, "__version__"])
