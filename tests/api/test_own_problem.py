"""A run that was given Python objects can be scored, resumed, filmed, exported and compared."""

import functools
import json
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv

import rlrun
from tests.applied_envs import Series
from tests.support import assert_same_run, episodes, files_of, logged, manifest, needs, records

SMALL = rlrun.Config("a2c").set(preset="none", logger="csv", name="x", total_steps=60, log_every=20)
SMALL = SMALL.set(callbacks={"eval": {"every": 20, "episodes": 2}})
TRAIN, VALIDATION, TEST = (np.full(5, price, np.longdouble) for price in (1, 2, 3))  # not storable
SPLIT = SMALL.environment(Series, kwargs={"prices": TRAIN}, eval_kwargs={"prices": VALIDATION})
RUN = "runs/x_1"


def learned(config, steps=None, **arguments):
    with config.build(**arguments) as trainer:
        trainer.learn(steps)
    return trainer.run_dir


@pytest.fixture
def forget(monkeypatch):
    """Does to the objects of earlier runs what a new process would."""

    def run():
        monkeypatch.setattr("rlrun.core.values._OBJECTS", {})
        monkeypatch.setattr("rlrun.usercode.targets._OBJECTS", {})

    return run


@pytest.mark.sampled
@pytest.mark.parametrize(
    "given",
    [
        {"kwargs": {"prices": TEST}},
        {"eval_kwargs": {"prices": TEST}},
        {"env": Series, "kwargs": {"prices": TEST}},
        {"env": {"kwargs": {"prices": TEST}}},
        {"env": lambda: Series(TEST)},
        {"env": lambda prices=TEST: Series(prices)},
        {"env": functools.partial(Series, prices=TEST)},
        {"env": Series(TEST)},
    ],
)
def test_test_data_is_never_hidden_by_the_runs_own(forget, warned, given):
    learned(SPLIT)
    assert set(logged(RUN, "eval/mean_reward").values()) == {10}
    before = files_of(RUN)
    forget()
    score = rlrun.evaluate(RUN, episodes=3, **given)
    assert score.rewards.tolist() == [15] * 3 and (score.checkpoint, score.step) == ("best", 60)
    assert files_of(RUN) == before and warned == []
    assert not getattr(given.get("env"), "is_closed", False)


def test_a_policy_is_scored_with_the_runs_wrappers_and_frames():
    wrapper = {"_target_": gym.wrappers.TransformReward, "func": lambda reward: -reward}
    with SPLIT.environment(wrappers=[wrapper], frame_stack=2).build() as trainer:
        assert rlrun.evaluate(trainer.policy).rewards.tolist() == [-10] * 10
        assert rlrun.evaluate(trainer.policy, Series(TEST), 1).mean_reward == -15
        with pytest.raises(rlrun.ConfigError, match=r"trainer\.run_dir and trainer\.policy"):
            rlrun.evaluate(trainer)
        with pytest.raises(rlrun.ConfigError, match=r"does not fit.*shape \(1,\)"):
            rlrun.evaluate(trainer.policy, "CartPole-v1")


def test_eval_env_validates_and_must_fit():
    learned(SMALL.environment(Series, kwargs={"prices": TRAIN}), eval_env=lambda: Series([4, 4]))
    assert set(episodes(RUN)) == {(5, 5)} and rlrun.evaluate(RUN).mean_reward == 8
    assert set(logged(RUN, "eval/mean_reward").values()) == {8}
    with pytest.raises(rlrun.ConfigError, match=r"With env\.eval_id the env has"):
        SMALL.build(Series, eval_env="CartPole-v1")


def test_a_stock_env_stays_compiled_beside_an_evaluation_env_in_python():
    run = learned(SMALL, eval_env=lambda: gym.make("CartPole-v1", max_episode_steps=3))
    assert manifest(run)["native_env"] and set(logged(run, "eval/mean_reward").values()) == {3}


class Counts(rlrun.Callback):
    every, turns = 10, 0

    def on_step(self, run):
        self.turns += 1
        run.log({"turns": self.turns})


FORMS = {
    "kwargs": lambda: (
        SPLIT.environment(kwargs={"prices": TRAIN, "bonus": 1}, eval_kwargs={"prices": VALIDATION}),
        {},
        {"kwargs": {"prices": TRAIN.copy()}, "eval_kwargs": {"prices": VALIDATION.copy()}},
    ),
    "factories": lambda: (
        SMALL,
        {"env": lambda: Series(TRAIN, 1), "eval_env": lambda: Series(VALIDATION)},
        {"env": lambda: Series(TRAIN, 1), "eval_env": lambda: Series(VALIDATION)},
    ),
    "kwargs-then-factories": lambda: (
        SPLIT,
        {},
        {"env": lambda: Series(TRAIN), "eval_env": lambda: Series(VALIDATION)},
    ),
}


@pytest.mark.sampled
@pytest.mark.parametrize("form", FORMS)
def test_a_resume_with_the_objects_passed_again_is_exact(forget, form):
    config, first, again = FORMS[form]()
    learned(config, callbacks=[Counts()], **first)
    learned(config, 33, callbacks=[Counts()], **first)
    forget()
    with pytest.raises(rlrun.ConfigError, match="pass it again"):
        rlrun.resume("runs/x_2")
    with rlrun.resume("runs/x_2", callbacks=[Counts()], **again) as trainer:
        assert trainer.step == 33 and not trainer.done
        trainer.learn()
    assert_same_run(RUN, "runs/x_2")
    np.testing.assert_equal(records("runs/x_2"), records(RUN))
    assert manifest("runs/x_2")["exact"] is True


@pytest.mark.parametrize(
    ("train", "validation", "difference"),
    [(TEST, VALIDATION, "env 0"), (TRAIN, TRAIN, "evaluation env has other data")],
)
def test_a_resume_with_other_data_is_not_called_exact(train, validation, difference):
    learned(SPLIT, 33)
    with rlrun.resume(
        RUN, kwargs={"prices": +train}, eval_kwargs={"prices": +validation}
    ) as trainer:
        trainer.learn()
    facts = manifest(RUN)
    assert facts["exact"] is False and difference in facts["resumes"][0]["differences"][0]
    assert facts["best_mean_reward"] == validation.sum()


def test_a_resume_never_validates_on_the_training_data_in_silence():
    learned(SPLIT, 33)
    with pytest.raises(rlrun.ConfigError, match="pass eval_env= too"):
        rlrun.resume(RUN, env=lambda: Series(TRAIN))


def test_a_finished_run_is_left_alone_until_it_trains_again():
    (first := SMALL.build()).learn()
    before = files_of(RUN)
    with rlrun.resume(first.run_dir) as trainer:  # which closes the first
        assert trainer.done and trainer.learn()["time/total_timesteps"] == 60
    assert files_of(RUN) == before
    with rlrun.resume(RUN) as trainer:
        trainer.learn(20)
    with rlrun.resume(RUN, total_steps=100, algo={"lr": 0.5}, logger="json") as trainer:
        assert trainer.learn()["train/learning_rate"] == 0.5
    assert (manifest(RUN)["status"], manifest(RUN)["step"]) == ("finished", 100)
    for keys in ({"seed": 1}, {"env": "Acrobot-v1"}, {"algo": "ppo"}):
        with pytest.raises(rlrun.ConfigError, match="cannot change"):
            rlrun.resume(RUN, total_steps=200, **keys)


@pytest.mark.ci
def test_workers_take_closures_local_classes_and_registered_ids(monkeypatch):
    class Doubled(gym.RewardWrapper):
        def reward(self, reward):
            return 2 * reward

    prices, config = TEST.copy(), SMALL.set(n_envs=2).environment(wrappers=[Doubled])
    monkeypatch.setitem(gym.registry, "Own-v0", gym.envs.registration.EnvSpec("Own-v0", Series))
    learned(config, env=lambda: Series(prices, 1))
    learned(config.environment(workers=2), env=lambda: Series(prices, 1))
    learned(config.environment("Own-v0", kwargs={"prices": prices, "bonus": 1}, workers=1))
    assert_same_run(RUN, "runs/x_2")
    assert_same_run(RUN, "runs/x_3")
    lock = threading.Lock()
    with pytest.raises(rlrun.ConfigError, match="cannot be sent between processes"):
        config.environment(workers=1).build(lambda: lock and Series())


@needs("imageio_ffmpeg")
@needs("onnxruntime")
def test_a_video_and_an_export_from_a_supplied_env(forget):
    import imageio_ffmpeg
    import onnxruntime

    learned(SPLIT)
    forget()
    before, env = files_of(RUN), Series(TEST)
    for given in (env, lambda: Series(TEST)):
        assert rlrun.record_video(RUN, "out/test.mp4", given).mean_reward == 15
        assert imageio_ffmpeg.count_frames_and_secs("out/test.mp4")[0] == 6
    session = onnxruntime.InferenceSession(rlrun.export_onnx(RUN, "policy.onnx", env))
    prices = np.linspace(-9, 9, 20, dtype=np.float32)[:, None]
    assert (
        session.run(None, {"obs": prices})[0].tolist() == rlrun.load(RUN).act_batch(prices).tolist()
    )
    assert files_of(RUN) == before and env.render_mode is None


def test_compare_pools_equal_closures_and_data_and_nothing_else(cli):
    for price in (1, 2):
        for seed in range(3):
            prices = np.full(5, price, np.longdouble)
            learned(SMALL.set(seed=seed, total_steps=5), env=lambda p=prices: Series(p))
    report = rlrun.compare("runs")
    assert [(group["seeds"], group["iqm"]) for group in report.groups] == [(3, 5), (3, 10)]
    assert report.to_dict() == json.loads(cli("compare", "runs", "--json")[1])
    assert "IQM" in repr(report) and "&lt;python" in report._repr_html_()
    assert sorted(path.name for path in Path().iterdir()) == ["runs"]


class Basket(Series):
    def __init__(self, prices):
        super().__init__(np.concatenate(list(prices.values())))


def test_a_dict_of_data_is_not_mixed_with_the_runs_own_in_silence(warned):
    train = {"prices": {"A": [1]}}
    learned(SMALL.environment(Basket, kwargs=train, eval_kwargs={"prices": {"B": [10]}}))
    assert "eval_kwargs.prices adds B to the run's own entries" in warned[0]
    assert rlrun.evaluate(RUN, kwargs={"prices": {"C": [100]}}).mean_reward == 111
    assert "gets A, B too" in warned[1]
    assert rlrun.evaluate(RUN, **{"kwargs.prices": {"D": [200]}}).mean_reward == 211
    assert "adds D" in warned[2]
    alone = {"prices": {"C": [100], "_replace_": True}}
    assert rlrun.evaluate(RUN, kwargs=alone).mean_reward == 100 and len(warned) == 3
    other = learned(SMALL.environment(Basket, kwargs=train, eval_kwargs=alone))
    assert set(logged(other, "eval/mean_reward").values()) == {100} and len(warned) == 3


@pytest.mark.parametrize(("data", "is_exact"), [(VALIDATION.copy(), True), (TEST, False)])
def test_other_validation_data_shows_before_any_score_does(forget, data, is_exact):
    learned(SPLIT, 10)
    forget()
    with rlrun.resume(RUN, kwargs={"prices": TRAIN}, eval_kwargs={"prices": data}) as trainer:
        trainer.learn()
    assert manifest(RUN)["exact"] == is_exact


def test_a_mistaken_resume_that_took_no_step_does_not_spoil_the_next():
    learned(SPLIT, 30)
    rlrun.resume(RUN, kwargs={"prices": TEST}).close()
    assert not manifest(RUN)["exact"]
    with rlrun.resume(RUN, kwargs={"prices": TRAIN}) as trainer:
        with pytest.raises(rlrun.ConfigError, match="total_steps"):
            rlrun.resume(RUN, totl_steps=3)
        trainer.learn()
    assert manifest(RUN)["exact"]


def test_data_that_changes_under_one_factory_is_noticed(warned):
    data = TRAIN.copy()

    def make():
        return Series(data)

    for price in (1, 9):
        data[:] = price
        for seed in (0, 1):
            learned(SMALL.set(seed=seed), env=make)
    assert len(rlrun.compare("runs").groups) == 2
    del warned[:]
    assert rlrun.evaluate(RUN).mean_reward == 45 and "have changed since the run began" in warned[0]


def test_the_training_env_can_be_scored():
    learned(SMALL.environment(Series, kwargs={"prices": TRAIN}), eval_env=lambda: Series(TEST))
    for given in ({"env": Series}, {"eval_kwargs": {}}, {"eval_id": None}):
        assert rlrun.evaluate(RUN, **given).mean_reward == 5


def test_a_bare_env_gets_the_runs_registered_step_limit():
    learned(SMALL.environment("Pendulum-v1"))
    assert rlrun.evaluate(RUN, lambda: PendulumEnv(g=5), 1).lengths.tolist() == [200]


@pytest.mark.parametrize("function", [rlrun.load, rlrun.resume, rlrun.compare])
def test_a_trainer_is_not_taken_for_its_directory(function):
    with SPLIT.build() as trainer, pytest.raises(rlrun.ConfigError, match=r"trainer\.run_dir"):
        function(trainer)


def test_an_evaluation_env_with_the_same_attributes_is_known_by_its_scores():
    class Tipped(Series):
        def step(self, action):
            obs, reward, *rest = super().step(action)
            return obs, reward + float(Path("tip").read_text()), *rest

    Path("tip").write_text("0")
    learned(SMALL, 30, env=Series, eval_env=lambda: Tipped())
    Path("tip").write_text("1")
    rlrun.resume(RUN, eval_env=lambda: Tipped()).close()
    assert "gives other scores" in manifest(RUN)["resumes"][0]["differences"][0]
