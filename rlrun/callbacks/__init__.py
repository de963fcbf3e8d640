"""The built-in callbacks, and what a callback is given."""

from rlrun.callbacks.checkpoint import Checkpoint
from rlrun.callbacks.curriculum import Curriculum
from rlrun.callbacks.epsilon import Epsilon
from rlrun.callbacks.evaluate import Evaluate
from rlrun.callbacks.stopping import StopOnEpisodes, StopOnPlateau, StopOnReward, StopOnTime
from rlrun.callbacks.video import RecordBest
from rlrun.training.callback import Callback
from rlrun.training.context import Context

__all__ = [
    "Callback",
    "Checkpoint",
    "Context",
    "Curriculum",
    "Epsilon",
    "Evaluate",
    "RecordBest",
    "StopOnEpisodes",
    "StopOnPlateau",
    "StopOnReward",
    "StopOnTime",
]
