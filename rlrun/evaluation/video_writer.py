"""Streams frames to ffmpeg."""

import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from rlrun.errors import missing_extra
from rlrun.system.children import APART

_FORMATS = {
    # H.264 in this pixel format plays everywhere, and needs even sides.
    ".mp4": "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -pix_fmt yuv420p -f mp4",
    # A palette for each frame, so that no frame waits in memory for the last. Frames are then
    # stored whole: their differences would compare the indices of unlike palettes.
    ".gif": "-vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1 "
    "-gifflags 0 -f gif",
}
_FASTEST_GIF = 50  # browsers slow down a GIF that asks for more


def ffmpeg() -> str:
    """The path of the ffmpeg program."""
    try:
        import imageio_ffmpeg
    except ImportError:
        raise missing_extra("A video", "video", "imageio-ffmpeg pygame-ce") from None
    return str(imageio_ffmpeg.get_ffmpeg_exe())


class VideoWriter:
    """Writes one video, in the format of `ending`. The first frame sets its size."""

    def __init__(self, file: Path, ending: str) -> None:
        self._program, self._file, self._ending = ffmpeg(), file, ending
        self._process: subprocess.Popen[bytes] | None = None
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115

    def add(self, frame: np.ndarray, fps: float) -> None:
        self._process = self._process or self._start(frame.shape[0], frame.shape[1], fps)
        assert self._process.stdin
        with suppress(OSError):  # its exit code tells
            self._process.stdin.write(frame.tobytes())

    def finish(self) -> str | None:
        """What went wrong, if anything did."""
        with self._errors:
            if not self._process:
                return "there was no frame"
            self._process.communicate()
            self._errors.seek(0)
            reason = self._errors.readline().strip() or "ffmpeg died"
            return reason if self._process.returncode else None

    def _start(self, height: int, width: int, fps: float) -> subprocess.Popen[bytes]:
        source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i -"
        limit = f"-r {min(fps, _FASTEST_GIF)}" if self._ending == ".gif" else ""
        options = f"-y -v error {source} {limit} {_FORMATS[self._ending]}".split()
        return subprocess.Popen(
            [self._program, *options, f"file:{self._file}"],
            stdin=subprocess.PIPE,
            stderr=self._errors,
            **APART,  # so that Ctrl-C is rlrun's to handle
        )
