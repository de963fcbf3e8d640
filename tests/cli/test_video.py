import json
from pathlib import Path

import numpy as np
import pytest

from tests.support import assert_same_run, quick, tiny, train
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


@pytest.mark.parametrize("name", ["-a: 100%d.mp4", "new/b.GIF"])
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
    monkeypatch.setattr("sys.platform", "linux")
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
