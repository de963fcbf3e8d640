import json
import os
import subprocess
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from tests.processes import windows_lacks
from tests.support import RLRUN, logged, train


def test_csv_json_and_tensorboard_hold_the_same_values():
    run = train("logger=[csv,json,tensorboard] total_steps=3000 callbacks.eval.every=1300").run_dir
    rows = [json.loads(line) for line in (run / "progress.jsonl").read_text().splitlines()]
    events = EventAccumulator(str(run)).Reload()
    tags = {tag for row in rows for tag in row}
    assert {"train/loss", "train/eps", "rollout/ep_len_mean", "eval/mean_reward"} <= tags
    assert set(events.Tags()["scalars"]) == tags
    for tag in tags:
        expected = {row["time/total_timesteps"]: row[tag] for row in rows if tag in row}
        assert logged(run, tag) == expected
        assert {e.step: e.value for e in events.Scalars(tag)} == pytest.approx(expected)
    assert (run / "progress.csv").read_text().count("time/total_timesteps") == 1


def test_hparams_name_the_run_and_its_settings():
    run = train("logger=tensorboard total_steps=5 algo.lr=0.25").run_dir
    content = EventAccumulator(str(run)).Reload().PluginTagToContent("hparams")
    info = metadata.parse_session_start_info_plugin_data(content[metadata.SESSION_START_INFO_TAG])
    assert info.group_name == run.name
    assert info.hparams["algo.lr"].number_value == 0.25
    assert info.hparams["algo.hidden"].string_value == "[64, 64]"


def test_plain_lines_when_the_output_is_not_a_terminal(cli):
    code, out, _ = cli("total_steps=2000", "name=two words")
    assert code == 0 and "\x1b" not in out and "\r" not in out
    assert "step 2,000/2,000" in out and "steps/s" in out and "Test score: " in out
    folder = r'"runs\two words_1"' if os.name == "nt" else "'runs/two words_1'"
    assert f"rlrun report {folder}" in out and "tensorboard --logdir runs" in out


@pytest.mark.ci
@windows_lacks("pseudo-terminals")
def test_a_progress_bar_on_a_terminal():
    ours, theirs = os.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*RLRUN, "total_steps=3000"], stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        screen = b""
        try:
            while chunk := os.read(ours, 4096):
                screen += chunk
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(ours)
    assert all(part in screen.decode() for part in ("━", "3,000/3,000", "ETA", "steps/s", "eval "))


def test_a_tag_stays_text(cli):
    tags = ["a\rb", "=1+1", "\x1b[2J", 'q,"\n', "\ud800", "time/total_timesteps"]
    Path("c.py").write_text(
        "import rlrun\nclass C(rlrun.Callback):\n    every = 10\n"
        f"    def on_step(self, run): run.log(dict.fromkeys({tags!a}, -1))"
    )
    settings = "callbacks.c._target_=c.py:C logger=[console,csv,json,tensorboard] total_steps=10"
    first, second = cli(*settings.split(), "name=x"), cli("resume", "runs/x_1", "total_steps=20")
    assert first[0] == second[0] == 0 and "logger" not in first[2] + second[2]
    for column in (r"a\rb", "'=1+1", r"\x1b[2J", r'q,"\n', r"\ud800"):
        assert logged("runs/x_1", column) == {10: -1, 20: -1}


def test_an_hparams_column_has_one_type_whatever_its_runs_hold():
    kinds = {}
    for settings in ("algo.target_kl=0.1 threads=1 env.mask=false", "algo.target_kl=null"):
        run = train("algo=ppo logger=tensorboard total_steps=5 callbacks=none", settings).run_dir
        content = EventAccumulator(str(run)).Reload().PluginTagToContent("hparams")
        info = metadata.parse_session_start_info_plugin_data(
            content[metadata.SESSION_START_INFO_TAG]
        )
        for key, value in info.hparams.items():
            kinds.setdefault(key, set()).add(value.WhichOneof("kind"))
    assert kinds["algo.target_kl"] == {"number_value"} and {*map(len, kinds.values())} == {1}
