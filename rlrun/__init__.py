"""A config-driven runner for reinforcement-learning experiments."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Imported on first use, which keeps `rlrun --help` quick.
_PUBLIC = {
    "Adam": "rlrun.backends.torch.adam",
    "Algorithm": "rlrun.algos.base",
    "Cadence": "rlrun.algos.base",
    "Callback": "rlrun.callbacks",
    "ConfigError": "rlrun.errors",
    "Logger": "rlrun.loggers.base",
    "ReplayAlgorithm": "rlrun.algos.base",
    "TorchLearner": "rlrun.backends.torch.learner",
    "load": "rlrun.assemble.loading",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'rlrun' has no attribute {name!r}")
    return getattr(importlib.import_module(_PUBLIC[name]), name)
