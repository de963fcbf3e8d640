"""Each fault gets its finding, and a healthy run gets none."""

import gymnasium as gym
import numpy as np
import pytest

import rlrun
from rlrun.diagnosis.watch import Watch
from tests.judged_envs import LEARNS, Quiz, quiz
from tests.support import QUICK, assert_same_run, manifest, quick, train


class Broken(gym.Wrapper):
    def __init__(self, fault):
        super().__init__(Quiz(length=60 if fault == "late" else 4))
        self.fault = fault

    def reset(self, **arguments):
        self.first, self.owed = self.env.reset(**arguments)[0], 0.0
        return self.seen(self.first), {}

    def seen(self, obs):
        times = {"huge_obs": 1e4, "tiny_obs": 1e-4, "zero_obs": 0}.get(self.fault, 1)
        return np.float32(times * (self.first if self.fault == "frozen" else obs))

    def step(self, action):
        obs, reward, ended, *_ = self.env.step(0 if self.fault == "deaf" else action)
        self.owed += reward
        changed = {"huge": 1e6 * reward, "tiny": 1e-6 * reward, "never": 0.0, "constant": -1.0}
        changed |= {
            "offset": 1e3 + reward,
            "late": ended * self.owed,
            "costly": reward - 3 * action,
        }
        return self.seen(obs), changed.get(self.fault, reward), ended, False, {}


class Throttle(Quiz):
    action_space = gym.spaces.Box(-1, 1, (1,))

    def step(self, action):
        obs, _, ended, *_ = super().step(0)
        return obs, float(action[0]), ended, False, {}


class Ledge(Quiz):
    """Each step costs about 1. One action of ten ends the episode, at a further `price`."""

    action_space = gym.spaces.Discrete(10)

    def __init__(self, price):
        super().__init__(length=20)
        self.price = price

    def step(self, action):
        obs, _, ended, *_ = super().step(0)
        leaves = action == 0
        return (
            obs,
            -1 - self.np_random.random() / 9 - self.price * leaves,
            ended or leaves,
            False,
            {},
        )


def broken(fault):
    return f"env={__name__}:Broken env.kwargs.fault={fault}"


def codes(*settings):
    return [each["code"] for each in train(LEARNS, *settings).manifest["findings"]]


KNOWN_EARLY = {
    "huge": ("reward_huge", "normalize.reward=true"),
    "tiny": ("reward_tiny", "normalize.reward=true"),
    "never": ("reward_never_seen", "no reward"),
    "constant": ("reward_constant", "constant -4"),
    "offset": ("reward_constant", "almost constant"),
    "huge_obs": ("observation_huge", "normalize.obs=true"),
    "tiny_obs": ("observation_tiny", "normalize.obs=true"),
    "zero_obs": ("observation_constant", "never changed,"),
    "frozen": ("observation_constant", "within an episode"),
    "deaf": ("actions_change_nothing", "uses its action"),
    "late": ("discount_too_short", "algo.gamma=0.99"),
}


@pytest.mark.sampled
@pytest.mark.parametrize("fault", KNOWN_EARLY)
def test_a_fault_of_the_env_is_named_by_check_and_by_the_run(cli, fault):
    code, text = KNOWN_EARLY[fault]
    out = cli("check", *f"{LEARNS} {broken(fault)}".split())[1]
    assert text in out and "Ready to train" not in out and code in codes(broken(fault))


def test_a_healthy_env_gets_none(cli):
    assert "Finding" not in cli("check", *f"{LEARNS} {broken('none')}".split())[1]
    assert codes(broken("none")) == codes(quiz("Coin")) == []


@pytest.mark.sampled
@pytest.mark.parametrize("fault", ["huge", "tiny", "huge_obs", "tiny_obs"])
def test_the_advised_key_mends_a_scale(fault):
    found = train(LEARNS, broken(fault), KNOWN_EARLY[fault][1]).manifest
    unit = {"huge": 1e6, "tiny": 1e-6}.get(fault, 1)
    assert found["findings"] == [] and found["test"]["mean_reward"] > 3.6 * unit


@pytest.mark.ci
@pytest.mark.parametrize(("price", "is_a_failure"), [(8, True), (0, False)])
def test_giving_up_is_told_from_reaching_a_goal(price, is_a_failure):
    found = codes(f"env={__name__}:Ledge env.kwargs.price={price} algo.gamma=0.99")
    assert ("gives_up" in found) == is_a_failure


def test_a_fault_is_told_of_during_training(cli):
    err = cli(*f"{LEARNS} {broken('huge')}".split())[2]
    assert err.count("Warning: The rewards are huge") == 1


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("settings", "code"),
    [
        (broken("costly"), "policy_collapsed"),
        (f"env={__name__}:Throttle", "actions_saturated"),
        (f"{broken('none')} algo.lr=1e-9", "no_better_than_random"),
        (
            f"{broken('none')} env.eval_id=tests.judged_envs:Quiz env.eval_kwargs.flips=true",
            "training_above_validation",
        ),
        (
            "env=CartPole-v1 algo.lr=3e-4 algo.gamma=0.99 algo.hidden=[64] "
            "total_steps=10000 callbacks.eval.every=10000",
            "still_rising",
        ),
        ("env=CartPole-v1 algo.gamma=0.5", "discount_too_short"),
    ],
)
def test_a_fault_of_the_outcome_is_named(settings, code):
    assert code in codes(settings)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "case", [case for case in QUICK if not case.startswith(("pg", "a2c", "ppo"))]
)
def test_values_that_no_reward_could_explain_are_named(case):
    run = train(quick(case), "total_steps=200")
    watch = run.parts.watch
    assert "values_diverge" not in dict(watch.findings_so_far(is_late=True))
    usual = run.parts.algorithm.estimated_values
    run.parts.algorithm.estimated_values = lambda rows: 1e9 * usual(rows)
    assert "values_diverge" in dict(watch.findings_so_far(is_late=True))


def test_a_run_that_diverges_says_what_may_be_why(cli):
    settings = f"{LEARNS} {broken('huge')} env.wrappers=[{{_target_:{__name__}:times}}]"
    code, _, err = cli(*settings.split())
    assert code == 1 and "Finding: The rewards are huge" in err
    assert [each["code"] for each in manifest("runs/x_1")["findings"]] == [
        "reward_huge",
        "values_diverge",
    ]


def times(env):
    return gym.wrappers.TransformReward(env, lambda reward: 1e25 * reward)


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
def test_neither_the_diagnosis_nor_the_test_changes_a_weight(case, monkeypatch):
    def run():
        first = train(quick(case), "total_steps=1300 schedule_steps=1400 normalize.obs=true")
        with rlrun.resume(first.run_dir, total_steps=1400) as trainer:
            trainer.learn()
        return first.run_dir

    watched = run()
    monkeypatch.setattr(Watch, "due_step", 10**9)
    monkeypatch.setattr("rlrun.training.conclusion.Conclusion.conclude", lambda *_: None)
    assert_same_run(watched, run())
