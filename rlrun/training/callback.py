"""The interface of a callback."""

from rlrun.core.state import State
from rlrun.envs.episodes import Episode
from rlrun.evaluation.results import Evaluation
from rlrun.training.context import Context


class Callback:
    """Subclass this, and name the class in `callbacks.<name>._target_`."""

    every: int | None = None
    """`on_step` is called whenever the step crosses a multiple of this."""

    every_seconds: float | None = None
    """`on_step` is also called when this long has passed since its last call."""

    _ends_first = False  # its `on_end` comes before the others'

    def setup(self, run: Context) -> None:
        """Before the run directory exists: the place to refuse a set-up."""

    def on_start(self, run: Context) -> None:
        """Before the first step, and again after each resume."""

    def on_step(self, run: Context) -> None:
        """As often as `every` and `every_seconds` say, and never if neither is set."""

    def on_episode(self, run: Context, episode: Episode) -> None:
        """When a training episode has ended."""

    def before_eval(self, run: Context) -> None:
        """Before each evaluation."""

    def after_eval(self, run: Context, result: Evaluation) -> None:
        """After each evaluation."""

    def on_new_best(self, run: Context, result: Evaluation) -> None:
        """When an evaluation has beaten all earlier ones, and its checkpoint is written."""

    def on_end(self, run: Context) -> None:
        """After the final evaluation of a run that finished or was stopped."""

    def close(self) -> None:
        """However the run ended: the place to release resources."""

    def state_dict(self) -> State:
        """What to keep in a checkpoint: NumPy arrays and plain values."""
        return {}

    def load_state_dict(self, state: State) -> None:
        """The inverse of `state_dict`, which a resume calls."""
