"""A callback of the user's can do all that the built-in ones do."""

import ast
from pathlib import Path

import numpy as np
import pytest

import rlrun
from tests.support import REPOSITORY, logged, manifest, needs


def trained(callback, **settings):
    config = rlrun.Config("a2c").set(preset="none", total_steps=100, logger="csv", **settings)
    with config.build(callbacks=[callback]) as trainer:
        trainer.learn()
    return trainer.run_dir


def test_the_built_in_callbacks_use_only_the_public_members_of_run():
    used = {
        node.attr
        for file in (REPOSITORY / "rlrun/callbacks").glob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "run"
    }
    promised = (REPOSITORY / "tests/fixtures/public.txt").read_text()
    assert len(used) > 10 and [name for name in used if f"Context.{name}" not in promised] == []


class OnDemand(rlrun.Callback):
    every = 40

    def __init__(self):
        self.seen, self.saved = [], []

    def on_step(self, run):
        self.saved.append(manifest(run.directory)["checkpoint_step"])
        run.log({"mine": run.evaluate().mean_reward})
        run.save_checkpoint()

    def after_eval(self, run, result):
        self.seen.append((run.last_evaluation_step, run.is_ending))


def test_a_callback_evaluates_and_saves_when_it_likes():
    run = trained(callback := OnDemand())
    assert callback.seen == [(40, False), (80, False), (100, True)] and callback.saved == [None, 40]
    assert logged(run, "mine").items() < logged(run, "eval/mean_reward").items()
    assert np.load(run / "evaluations.npz")["timesteps"].tolist() == [40, 80, 100]


@pytest.mark.parametrize(
    ("hook", "settings", "said"),
    [
        ("after_eval", {}, "in a hook that an evaluation calls"),
        ("setup", {}, "cannot be called in setup"),
        ("on_start", {"callbacks": "none"}, "callbacks.eval=true"),
    ],
)
def test_an_evaluation_that_cannot_work_says_why(hook, settings, said):
    callback = type("Eager", (rlrun.Callback,), {hook: lambda _, run, *__: run.evaluate()})()
    with pytest.raises((rlrun.ConfigError, rlrun.RunError), match=said):
        trained(callback, **settings)


@needs("imageio_ffmpeg")
def test_a_callback_films_into_the_run_directory():
    class Final(rlrun.Callback):
        def on_end(self, run):
            run.record_video("clips/final.gif")

    assert Path(trained(Final()), "clips/final.gif").read_bytes().startswith(b"GIF")
