"""Films evaluation episodes, with no display."""

import ctypes.util
import importlib
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from rlrun.envs.batch import Step
from rlrun.envs.cases import Case
from rlrun.envs.games.opponents import Opponents
from rlrun.envs.games.seat import EndedEarly
from rlrun.envs.making.atari import steps_a_second
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError, RunError
from rlrun.evaluation.env import EvaluationEnv
from rlrun.evaluation.video_writer import VideoWriter
from rlrun.spaces.spaces import Spaces
from rlrun.system.files import replacing

log = logging.getLogger(__name__)

_USUAL_FPS = 30
_SMALLEST_SIDE, _LEAST_ZOOM = 320, 4  # pixels; a frame that is many times smaller is enlarged


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


class Camera(EvaluationEnv):
    """An evaluation env that hands every frame to `keep`, with the frame rate."""

    def __init__(
        self, recipe: Recipe, spaces: Spaces, seed: int, keep: Callable[[np.ndarray, float], None]
    ) -> None:
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # or pygame complains of the sound card
        if not has_display():
            # Not `dummy`: highway-env, for one, draws nothing when it sees that.
            os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")
        super().__init__(recipe, spaces, seed, render_mode="rgb_array")
        self._keep = keep
        self._shape: tuple[int, ...] | None = None
        self._scale = 255
        self.is_blank = True  # whether each frame so far has been of one colour
        declared = self.checked.env.metadata.get("render_fps")
        self._fps = float(steps_a_second(self.checked.env) or declared or _USUAL_FPS)
        if hasattr(self.checked.env.unwrapped, "mujoco_renderer") and not has_display():
            _choose_offscreen_gl()
        renderer = sys.modules.get("dm_control._render")
        if renderer and renderer.BACKEND == "glfw" and not has_display():
            _choose_offscreen_gl()
            importlib.reload(renderer)  # it chose a window when it was imported

    def begin(self, case: Case, teammates: Opponents | None = None) -> None:
        try:
            super().begin(case, teammates)
        except EndedEarly:
            self._shoot()
            raise
        self._shoot()

    def step(self, actions: np.ndarray) -> Step:
        step = super().step(actions)
        self._shoot()
        return step

    def _shoot(self) -> None:
        frame = self.checked.render()
        if not (isinstance(frame, np.ndarray) and frame.ndim == 3 and frame.shape[2] in (3, 4)):
            raise ConfigError(
                f"{self._id} gives no picture. With render_mode='rgb_array', its render() must "
                "return an array of shape (height, width, 3)."
            )
        frame = self._as_bytes(frame[..., :3])
        self.is_blank = self.is_blank and bool((frame == frame[0, 0]).all())
        self._shape = self._shape or frame.shape
        if frame.shape != self._shape:
            raise ConfigError(f"{self._id} changed its frames from {self._shape} to {frame.shape}.")
        if (zoom := _SMALLEST_SIDE // max(frame.shape[:2])) > _LEAST_ZOOM:
            frame = frame.repeat(zoom, axis=0).repeat(zoom, axis=1)
        self._keep(frame, self._fps)

    def _as_bytes(self, frame: np.ndarray) -> np.ndarray:
        """Floats and flags run from 0 to 1, unless a frame has shown that they run to 255."""
        if frame.dtype == np.uint8:
            return frame
        if frame.dtype.kind not in "biuf" or not 0 <= frame.min() <= frame.max() <= 255:
            raise ConfigError(
                f"{self._id} renders {frame.dtype} values that are no colours. They must run from "
                "0 to 1, or from 0 to 255."
            )
        if frame.dtype.kind in "iu" or frame.max() > 1.5:
            self._scale = 1
        return np.rint(np.minimum(frame * float(self._scale), 255)).astype(np.uint8)


@contextmanager
def filming(recipe: Recipe, spaces: Spaces, seed: int, path: Path) -> Iterator[Camera]:
    """The file appears only when it is whole."""
    with replacing(path) as draft:
        writer = VideoWriter(draft, path.suffix.lower())
        try:
            with closing(Camera(recipe, spaces, seed, writer.add)) as camera:
                yield camera
        finally:
            failure = writer.finish()
        if failure:
            raise RunError(f"Cannot write {path}: {failure}")
    if camera.is_blank:
        is_dummy = os.environ.get("SDL_VIDEODRIVER") == "dummy"
        advice = "Set SDL_VIDEODRIVER=offscreen." if is_dummy else "Look at the env's render()."
        log.warning(f"{path} is blank: each of its frames is of one colour. {advice}")


def _choose_offscreen_gl() -> None:
    """Left alone, Gymnasium tries a window first, which can end the process."""
    if "MUJOCO_GL" in os.environ:
        return
    for library in ("OSMesa", "EGL"):
        if ctypes.util.find_library(library):
            os.environ["MUJOCO_GL"] = library.lower()
            return
    raise ConfigError("With no display, MuJoCo needs OSMesa or EGL. Run: apt install libosmesa6")
