import importlib
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.processes import ON_WINDOWS
from tests.support import assert_same_run, needs, quick, tiny, train
from tests.tiny_envs import Counter

ffmpeg = pytest.importorskip("imageio_ffmpeg")


class Fading(Counter):
    """Its picture has odd sides, and gets redder with each of its five steps."""

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None, blank=False):
        super().__init__(length=5)
        self.render_mode, self.blank = render_mode, blank

    def reset(self, **options):
        self.red = 0
        return super().reset(**options)

    def step(self, action):
        self.red += 50
        if self.render_mode == "human":
            Path("shown").touch()
        return super().step(action)

    def render(self):
        return None if self.blank else np.full((33, 35, 3), (self.red, 0, 0), np.uint8)


FADING = f"env={__file__}:Fading"


def frames(path):
    reader = ffmpeg.read_frames(str(Path(path).resolve()))
    width, height = next(reader)["size"]
    return [np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader]


@pytest.mark.parametrize("name", ["-a 100%d.mp4" if ON_WINDOWS else "-a: 100%d.mp4", "new/b.GIF"])
def test_the_file_holds_every_frame(cli, name):
    run = train(FADING, "total_steps=5").run_dir
    assert cli("video", run, f"--out={name}", "--episodes", 2)[0] == 0
    reds = [int(frame[9, 9, 0]) for frame in frames(name)]
    assert reds == pytest.approx([0, 50, 100, 150, 200, 250] * 2, abs=6)


def test_a_native_run_is_filmed_without_a_display(cli, monkeypatch):
    pytest.importorskip("pygame")
    monkeypatch.delenv("DISPLAY", raising=False)
    run = train("total_steps=5").run_dir
    length = json.loads(cli("eval", run, "--episodes", 1, "--json")[1])["mean_ep_length"]
    assert cli("video", run)[0] == 0 and len(frames(run / "video.mp4")) == length + 1


def test_render_uses_a_window_and_says_when_there_is_none(cli, monkeypatch):
    run = train(FADING, "total_steps=5").run_dir
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("rlrun.evaluation.video.sys", SimpleNamespace(platform="linux"))
    assert "rlrun video" in cli("eval", run, "--render")[2]
    monkeypatch.setenv("DISPLAY", ":99")
    assert cli("eval", run, "--render")[0] == 0 and Path("shown").exists()


@pytest.mark.parametrize(
    ("env", "message"),
    [(tiny("Counter"), "cannot render"), (f"{FADING} env.kwargs.blank=true", "no picture")],
)
def test_an_env_that_cannot_be_filmed(cli, env, message):
    code, _, err = cli(*env.split(), "callbacks.video=true")
    assert code == 2 and message in err and not Path("runs").exists()
    run = train(env, "total_steps=5").run_dir
    assert message in cli("video", run)[2] and not list(run.glob("*mp4*"))


def test_each_new_best_is_recorded_and_learning_is_unchanged():
    pytest.importorskip("pygame")
    settings = quick("a2c-fast"), "total_steps=300 env.max_episode_steps=30 algo.lr=0.05"
    run = train(*settings, "callbacks.eval={every:100,episodes:1} callbacks.video=true").run_dir
    history = np.load(run / "evaluations.npz")
    scores = history["results"][:, 0]
    records = {
        f"best_{step}.mp4": score + 1
        for index, (step, score) in enumerate(zip(history["timesteps"], scores, strict=True))
        if score > scores[:index].max(initial=0)
    }
    assert {path.name: len(frames(path)) for path in run.glob("videos/*")} == records
    assert_same_run(run, train(*settings).run_dir)


class Painted(Fading):
    """Its left half is as bright as `bright` says. Like highway-env, it skips the dummy driver."""

    def __init__(self, render_mode=None, bright=1.0, dtype="float64"):
        super().__init__(render_mode)
        self.bright, self.dtype = bright, dtype

    def render(self):
        frame = np.zeros((32, 32, 3), self.dtype)
        frame[:, :16] = 0 if os.environ.get("SDL_VIDEODRIVER") == "dummy" else self.bright
        return frame


@pytest.mark.parametrize(
    ("kwargs", "expected"),
    [
        ("{bright:0.5}", 128),
        ("{bright:200.0}", 200),
        ("{bright:1,dtype:bool}", 255),
        ("{bright:0}", 0),
    ],
)
def test_any_kind_of_frame_is_filmed_headless_and_a_blank_one_is_warned_of(
    cli, monkeypatch, kwargs, expected
):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    run = train(f"env={__file__}:Painted env.kwargs={kwargs} total_steps=5").run_dir
    code, _, err = cli("video", run)
    assert code == 0 and ("is blank" in err) == (expected == 0)
    assert frames(run / "video.mp4")[0][9, 4, 0] == pytest.approx(expected, abs=6)


@pytest.mark.ci
@needs("ale_py")
def test_atari_plays_at_the_speed_of_the_game(cli):
    run = train(
        "algo=a2c env=ALE/Pong-v5 total_steps=1 callbacks.eval={episodes:1,max_steps:9}"
    ).run_dir
    assert cli("video", run)[0] == 0
    assert next(ffmpeg.read_frames(str(run / "video.mp4")))["fps"] == 15


def test_a_video_that_fails_does_not_fail_the_run(cli):
    Path("e.py").write_text(
        "from tests.cli.test_video import Painted\nclass E(Painted):\n"
        "    def render(self): return 1 / 0 if self.t == 3 else super().render()"
    )
    code, _, err = cli("env=e.py:E", "total_steps=5", "callbacks.video=true")
    assert code == 0 and "There is no best_5.mp4: ZeroDivisionError" in err


@pytest.mark.skipif(sys.platform != "linux", reason="this system lacks a mode without a display")
def test_dm_control_is_moved_off_its_window_where_there_is_no_display(cli, monkeypatch):
    """A stand-in for its module that picks a renderer as it is imported."""
    Path("dm_control").mkdir()
    Path("dm_control/_render.py").write_text("import os\nBACKEND = os.getenv('MUJOCO_GL', 'glfw')")
    monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"]})
    monkeypatch.setattr("ctypes.util.find_library", lambda name: name == "EGL")
    monkeypatch.syspath_prepend(".")
    renderer = importlib.import_module("dm_control._render")
    try:
        assert cli("video", train(FADING, "total_steps=5").run_dir)[0] == 0
    finally:
        del sys.modules["dm_control"], sys.modules["dm_control._render"]
    assert renderer.BACKEND == "egl"
