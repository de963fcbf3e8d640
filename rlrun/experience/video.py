"""Films evaluation episodes, with no display."""

import ctypes.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from rlrun.envs.checked import Episode
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError, RunError
from rlrun.experience.encoder import Encoder
from rlrun.experience.evaluation import PythonPlayer, Rules
from rlrun.experience.exploration import Exploration
from rlrun.policy import Policy
from rlrun.runs.files import replacing

_USUAL_FPS = 30


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


class Camera(PythonPlayer):
    """Plays as evaluation does, and hands every frame to `keep`, with the frame rate."""

    def __init__(
        self, recipe: Recipe, policy: Policy, keep: Callable[[np.ndarray, float], None]
    ) -> None:
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # or pygame complains of the sound card
        if not has_display():
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        super().__init__(recipe, policy, render_mode="rgb_array")
        self._keep = keep
        self._shape: tuple[int, ...] | None = None
        self._fps = float(self._env.env.metadata.get("render_fps") or _USUAL_FPS)
        if hasattr(self._env.env.unwrapped, "mujoco_renderer") and not has_display():
            _choose_offscreen_gl()

    def play(
        self, seed: int, exploration: Exploration, rules: Rules, poll: Callable[[], None]
    ) -> tuple[Episode, bool]:
        def before_each_step() -> None:
            poll()
            self._shoot()

        result = super().play(seed, exploration, rules, before_each_step)
        self._shoot()
        return result

    def _shoot(self) -> None:
        frame = self._env.render()
        if not (isinstance(frame, np.ndarray) and frame.ndim == 3 and frame.shape[2] in (3, 4)):
            raise ConfigError(
                f"{self._id} gives no picture. With render_mode='rgb_array', its render() must "
                "return a uint8 array of shape (height, width, 3)."
            )
        if frame.dtype != np.uint8:
            raise ConfigError(f"{self._id} renders {frame.dtype}. A frame must be uint8.")
        self._shape = self._shape or frame.shape
        if frame.shape != self._shape:
            raise ConfigError(f"{self._id} changed its frames from {self._shape} to {frame.shape}.")
        self._keep(frame[..., :3], self._fps)


@contextmanager
def filming(recipe: Recipe, policy: Policy, path: Path) -> Iterator[Camera]:
    """The file appears only when it is whole."""
    with replacing(path) as draft:
        encoder = Encoder(draft, path.suffix.lower())
        try:
            with closing(Camera(recipe, policy, encoder.add)) as camera:
                yield camera
        finally:
            failure = encoder.finish()
        if failure:
            raise RunError(f"Cannot write {path}: {failure}")


def _choose_offscreen_gl() -> None:
    """Left alone, Gymnasium tries a window first, which can end the process."""
    if "MUJOCO_GL" in os.environ:
        return
    for library in ("OSMesa", "EGL"):
        if ctypes.util.find_library(library):
            os.environ["MUJOCO_GL"] = library.lower()
            return
    raise ConfigError("With no display, MuJoCo needs OSMesa or EGL. Run: apt install libosmesa6")
