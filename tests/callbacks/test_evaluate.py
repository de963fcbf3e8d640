import importlib.util

import numpy as np
import pytest

from rlrun.runs.checkpoint import read_checkpoint
from tests.support import QUICK, build, logged, manifest, quick, tiny, train


def history(run_dir):
    return dict(np.load(run_dir / "evaluations.npz"))


def test_history_logs_manifest_and_best_checkpoint_agree():
    run = train(quick("dqn-fast"), "total_steps=950 callbacks.eval={every:200,episodes:3}").run_dir
    saved = history(run)
    assert set(saved) == {"timesteps", "results", "ep_lengths"}
    assert saved["timesteps"].tolist() == [200, 400, 600, 800, 950]
    assert saved["results"].shape == saved["ep_lengths"].shape == (5, 3)
    means = saved["results"].mean(axis=1)
    assert list(logged(run, "eval/mean_reward").values()) == pytest.approx(means)
    assert list(logged(run, "eval/std_ep_length").values()) == pytest.approx(
        saved["ep_lengths"].std(1)
    )
    best = read_checkpoint(run / "checkpoints/best.safetensors")
    assert (
        best["step"] == manifest(run)["best_step"] == saved["timesteps"][means == means.max()][-1]
    )
    assert best["mean_reward"] == manifest(run)["best_mean_reward"] == means.max()


def test_the_same_k_episodes_are_played_however_many_envs_train():
    def lengths(settings):
        run = train(tiny("RandomLength"), "total_steps=12", settings).run_dir
        return history(run)["ep_lengths"][0].tolist()

    seven = lengths("callbacks.eval.episodes=7")
    assert len(seven) == 7 and len(set(seven)) > 4
    assert lengths("callbacks.eval.episodes=7 n_envs=4") == seven
    assert lengths("callbacks.eval.episodes=3") == seven[:3]
    assert lengths("callbacks.eval.episodes=7 seed=1") != seven


@pytest.mark.parametrize(
    ("report", "rate"), [("always", 0.25), ("on_success", 0.25), ("never", None)]
)
def test_success_rate(report, rate):
    settings = f"env.kwargs.report={report} total_steps=40 callbacks.eval.episodes=8"
    run = train(tiny("Success"), settings).run_dir
    assert logged(run, "eval/success_rate").get(40) == rate
    assert logged(run, "rollout/success_rate").get(40) == rate
    assert history(run).get("successes", np.zeros(0)).sum() == (2 if rate else 0)
    assert ("successes" in history(run)) == (rate is not None)


def test_an_episode_that_never_ends_is_capped_with_a_notice(cli):
    settings = "env.kwargs.ending=never total_steps=5 callbacks.eval.episodes=1 name=x"
    code, _, err = cli(tiny("Counter"), *settings.split())
    assert code == 0 and "cut at the cap of 10,000 steps" in err
    assert logged("runs/x_1", "eval/mean_ep_length") == {5: 10_000}


def test_the_evaluation_env_has_the_kwargs_wrappers_and_limit():
    run = train(
        tiny("Counter"),
        "total_steps=9 env.kwargs={reward:7,length:50} env.max_episode_steps=3",
        "env.wrappers=[{_target_:gymnasium.wrappers.ClipReward,max_reward:2}]",
    ).run_dir
    assert logged(run, "eval/mean_reward") == logged(run, "rollout/ep_rew_mean") == {9: 6}


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
def test_sampling_gives_other_scores_than_the_greedy_policy(case):
    common = quick(case), "total_steps=3 callbacks.eval.episodes=8"
    noisy = "callbacks.epsilon.final=0.5" if case.startswith("dqn") else ""
    runs = [train(*common, noisy, f"callbacks.eval.deterministic={flag}") for flag in (True, False)]
    greedy, sampled = (history(run.run_dir)["results"] for run in runs)
    assert (greedy != sampled).any()


@pytest.mark.skipif(not importlib.util.find_spec("pygame"), reason="needs the render extra")
def test_rendering_draws_every_evaluation_step_and_no_training_step(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    frames = []
    monkeypatch.setattr("pygame.display.flip", lambda: frames.append(1))
    trainer = build("total_steps=50 callbacks.eval={episodes:1,render:true}")
    frames.clear()
    trainer.learn()
    assert len(frames) == logged(trainer.run_dir, "eval/mean_ep_length")[50] + 1
