"""Films evaluation episodes, with no display."""

import ctypes.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from rlrun.envs.checked import Episode
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError, RunError, missing_extra
from rlrun.experience.evaluation import PythonPlayer, Rules
from rlrun.experience.exploration import Exploration
from rlrun.policy import Policy
from rlrun.runs.files import replacing

_FORMATS = {
    # H.264 in this pixel format plays everywhere, and needs even sides.
    ".mp4": "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -pix_fmt yuv420p -f mp4",
    # A palette for each frame, so that no frame waits in memory for the last. Frames are then
    # stored whole: their differences would compare the indices of unlike palettes.
    ".gif": "-vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1 "
    "-gifflags 0 -f gif",
}
_USUAL_FPS, _FASTEST_GIF = 30, 50  # browsers slow down a GIF that asks for more


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


class Camera(PythonPlayer):
    """Plays as evaluation does, and hands every frame to `keep`."""

    def __init__(self, recipe: Recipe, policy: Policy, keep: Callable[[np.ndarray], None]) -> None:
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # or pygame complains of the sound card
        if not has_display():
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        super().__init__(recipe, policy, render_mode="rgb_array")
        self._keep = keep
        self.fps = float(self._env.env.metadata.get("render_fps") or _USUAL_FPS)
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
        self._keep(frame[..., :3])


@contextmanager
def filming(recipe: Recipe, policy: Policy, path: Path) -> Iterator[Camera]:
    """Frames stream to ffmpeg, and the file appears only when it is whole."""
    ending, program = path.suffix.lower(), ffmpeg()
    encoder: subprocess.Popen[bytes] | None = None
    shape: tuple[int, ...] = ()

    def keep(frame: np.ndarray) -> None:
        nonlocal encoder, shape
        if not encoder:
            shape, rate = frame.shape, camera.fps
            source = f"-f rawvideo -pix_fmt rgb24 -s {shape[1]}x{shape[0]} -r {rate} -i -"
            limit = f"-r {min(rate, _FASTEST_GIF)}" if ending == ".gif" else ""
            options = f"-y -v error {source} {limit} {_FORMATS[ending]}".split()
            # In a session of its own, so that Ctrl-C is rlrun's to handle.
            command = [program, *options, f"file:{draft}"]
            encoder = subprocess.Popen(
                command, stdin=subprocess.PIPE, stderr=errors, start_new_session=True
            )
        if frame.shape != shape:
            raise ConfigError(f"{recipe.id} changed its frames from {shape} to {frame.shape}.")
        assert encoder.stdin
        with suppress(BrokenPipeError):  # its exit code tells
            encoder.stdin.write(frame.tobytes())

    with replacing(path) as draft, tempfile.TemporaryFile("w+", errors="replace") as errors:
        camera = Camera(recipe, policy, keep)
        try:
            yield camera
        finally:
            camera.close()
            if encoder:
                encoder.communicate()
        if not encoder or encoder.returncode:
            errors.seek(0)
            raise RunError(f"Cannot write {path}: {errors.readline().strip()}")


def ffmpeg() -> str:
    try:
        import imageio_ffmpeg
    except ImportError:
        raise missing_extra("A video", "video", "imageio-ffmpeg pygame-ce") from None
    return str(imageio_ffmpeg.get_ffmpeg_exe())


def _choose_offscreen_gl() -> None:
    """Left alone, Gymnasium tries a window first, which can end the process."""
    if "MUJOCO_GL" in os.environ:
        return
    for library in ("OSMesa", "EGL"):
        if ctypes.util.find_library(library):
            os.environ["MUJOCO_GL"] = library.lower()
            return
    raise ConfigError("With no display, MuJoCo needs OSMesa or EGL. Run: apt install libosmesa6")
