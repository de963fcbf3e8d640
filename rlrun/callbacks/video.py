"""A video of each new best policy."""

import logging
import re
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from rlrun.arguments import Count
from rlrun.callbacks.base import Callback, Context
from rlrun.callbacks.evaluate import required_evaluation, rules_now
from rlrun.errors import Abandoned, located
from rlrun.experience.encoder import ffmpeg
from rlrun.experience.evaluation import Evaluation, Rules, evaluate
from rlrun.experience.video import Camera, filming

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class RecordBest(Callback):
    format: Literal["mp4", "gif"] = "mp4"
    episodes: Count = 1  # the first of those that the evaluation played

    def setup(self, run: Context) -> None:
        shared = run._shared
        self._evaluate = required_evaluation(run, "video")
        ffmpeg()
        with (
            shared.shielding_training(),
            closing(
                Camera(shared.eval_env.recipe, shared.policy, shared.seed, lambda *_: None)
            ) as camera,
        ):
            evaluate(camera, seed=0, episodes=1, rules=Rules(max_steps=1))

    def on_start(self, run: Context) -> None:
        """Takes the folder back to what the checkpoint knew, if the run is resumed."""
        for file in run.directory.glob("videos/best_*"):
            if (step := re.fullmatch(r"best_([0-9]+)", file.stem)) and int(step[1]) > run.step:
                file.unlink()

    def on_new_best(self, run: Context, result: Evaluation) -> None:
        """A signal waits for the film: the evaluation is on record, and will not come again."""
        shared, path = run._shared, run.directory / f"videos/best_{run.step}.{self.format}"
        recipe, rules = shared.eval_env.recipe, rules_now(self._evaluate, shared)
        try:
            path.parent.mkdir(exist_ok=True)
            with (
                shared.clock.evaluating(),
                shared.shielding_training(),
                filming(recipe, shared.policy, shared.seed, path) as camera,
            ):
                evaluate(camera, shared.seed, self.episodes, rules)
        except Abandoned:
            log.warning(f"There is no {path.name}: the env hangs.")
        except Exception as error:  # a video is not worth a run
            log.warning(f"There is no {path.name}: {located(error)}.")
