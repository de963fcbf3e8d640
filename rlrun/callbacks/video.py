"""A video of each new best policy."""

import logging
import re
from dataclasses import dataclass
from typing import Literal

from rlrun.callbacks.evaluate import require_evaluation
from rlrun.core.arguments import Count
from rlrun.errors import Abandoned, located
from rlrun.evaluation.results import Evaluation
from rlrun.training.callback import Callback
from rlrun.training.context import Context

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class RecordBest(Callback):
    """Films each new best policy, as `videos/best_<step>.mp4`."""

    format: Literal["mp4", "gif"] = "mp4"
    episodes: Count = 1  # the first of those that the evaluation played

    def setup(self, run: Context) -> None:
        require_evaluation(run, "video")
        run.check_video()

    def on_start(self, run: Context) -> None:
        """Takes the folder back to what the checkpoint knew, if the run is resumed."""
        for file in run.directory.glob("videos/best_*"):
            if (step := re.fullmatch(r"best_([0-9]+)", file.stem)) and int(step[1]) > run.step:
                file.unlink()

    def on_new_best(self, run: Context, result: Evaluation) -> None:
        """A signal waits for the film: the evaluation is on record, and will not come again."""
        name = f"best_{run.step}.{self.format}"
        try:
            run.record_video(f"videos/{name}", self.episodes)
        except Abandoned:
            log.warning(f"There is no {name}: the env hangs.")
        except Exception as error:  # a video is not worth a run
            log.warning(f"There is no {name}: {located(error)}.")
