"""A callback that disturbs its own process at chosen steps, once each."""

import json
import os
import signal
from pathlib import Path

import rlrun

TRIPWIRE = f"callbacks.tripwire._target_={__file__}:Tripwire"


def arm(step, what, hook="step"):
    Path("tripwire.json").write_text(json.dumps([step, what, hook]))


class Tripwire(rlrun.Callback):
    every = 1

    def on_step(self, run):
        self.trip(run, "step")

    def before_eval(self, run):
        self.trip(run, "eval")

    def trip(self, run, hook):
        if not (file := Path("tripwire.json")).exists():
            return
        step, what, wanted = json.loads(file.read_text())
        if run.step >= step and hook == wanted:
            file.unlink()
            if what == "raise":
                raise ZeroDivisionError("the callback's own bug")
            for name in what.split():
                os.kill(os.getpid(), getattr(signal, name))
