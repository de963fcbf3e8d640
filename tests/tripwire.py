"""A callback and a wrapper that disturb their own process at a chosen step, once."""

import json
import os
import signal
from pathlib import Path

import gymnasium as gym

import rlrun
from rlrun.system.children import kill

TRIPWIRE = f"callbacks.tripwire._target_={__file__}:Tripwire"
SNARE = f"env.wrappers=[{__file__}:Snare]"


def arm(step, what, hook="step"):
    Path("tripwire.json").write_text(json.dumps([step, what, hook]))


class Tripwire(rlrun.Callback):
    every = 1

    def on_step(self, run):
        trip(run.step, "step")

    def before_eval(self, run):
        trip(run.step, "eval")


class Snare(gym.Wrapper):
    """Its hook is `env`, and counts the steps of its own copy."""

    steps = 0

    def step(self, action):
        self.steps += 1
        trip(self.steps, "env")
        return self.env.step(action)


def trip(now, hook):
    if not (file := Path("tripwire.json")).exists():
        return
    step, what, wanted = json.loads(file.read_text())
    if now >= step and hook == wanted:
        file.unlink(missing_ok=True)
        if what == "raise":
            raise ZeroDivisionError(f"the {'env' if hook == 'env' else 'callback'}'s own bug")
        for name in what.split():
            kill(os.getpid()) if name == "SIGKILL" else signal.raise_signal(getattr(signal, name))
