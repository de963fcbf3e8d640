"""An env that lets a test catch its job half-way."""

import os
import sys
import time
from pathlib import Path

from gymnasium.envs.classic_control import CartPoleEnv


class Gated(CartPoleEnv):
    """From its 100th step it meets its `fate`, or else crawls while the file `shut` exists."""

    def __init__(self, fate="wait"):
        super().__init__()
        self.fate, self.steps = fate, 0

    def step(self, action):
        self.steps += 1
        if self.steps >= 100 and not Path("mended").exists():
            if self.fate == "raise":
                raise ZeroDivisionError("the env's own bug")
            if self.fate == "exit":
                sys.exit(0)
            if self.fate == "die":
                os.kill(os.getpid(), 9)
            if self.fate == "wait" and Path("shut").exists():
                Path(f"waiting.{os.getpid()}").touch()
                time.sleep(0.5)
        return super().step(action)
