"""The closing test plays new episodes, beside baselines, or says that there are none."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlrun
from rlrun.evaluation.closing import ClosingTest
from tests.judged_envs import LEARNS, RESETS, Coin, Quiz, quiz, right, rule
from tests.support import QUICK, as_vector, manifest, needs, quick, tiny, train

RUN = Path("runs/x_1")


def run(cli, *settings):
    RESETS.clear()
    code, out, err = cli(*" ".join([LEARNS, *settings]).split())
    assert code == 0, err
    return manifest(RUN), out, err


def rows():
    return json.loads((RUN / "test.json").read_text())["episodes"]


def test_the_figures_are_those_of_the_best_policy_on_new_seeds(cli):
    found, out, _ = run(cli, quiz(), f"env.baseline={rule('RightOnce')}")
    test, policy, env, returns = found["test"], rlrun.load(RUN), Quiz(), []
    for row in rows():
        obs, total = env.reset(seed=row["seed"])[0], 0
        for _ in range(4):
            obs, reward, *_ = env.step(policy.act(obs))
            total += reward
        returns.append(total)
    assert (
        test["mean_reward"] == pytest.approx(np.mean(returns)) and len(returns) == test["episodes"]
    )
    assert 3.5 < test["low"] <= test["mean_reward"] <= test["high"] and found["findings"] == []
    once, random = test["against"][rule("RightOnce")], test["against"]["random"]
    assert once["mean_reward"] == 1 and once["difference"] == pytest.approx(np.mean(returns) - 1)
    assert once["wins"] == len(returns) and abs(random["mean_reward"] - 2) < 0.5
    assert found["eval_baselines"][rule("RightOnce")] == {"mean_reward": 1}
    picking = rlrun.evaluate(RUN, seed=0).cases
    assert not {case.seed for case in picking} & {row["seed"] for row in rows()}
    assert out.splitlines()[-5].startswith(f"Test score: {test['mean_reward']:.2f}"[:15])
    assert json.loads(cli("ls", "--json")[1])[0]["test"] == test and " to " in cli("ls")[1]
    again = rlrun.evaluate(RUN, episodes=test["episodes"])
    assert (again.mean_reward, again.low) == (test["mean_reward"], test["low"])


def test_a_lucky_evaluation_does_not_reach_the_test(cli):
    found, *_ = run(cli, quiz("Coin"), "callbacks.eval.episodes=2 callbacks.eval.test_steps=10000")
    assert found["best_mean_reward"] in (0.5, 1.0) and found["test"]["episodes"] == 1000
    assert found["test"]["low"] < 0.7 < found["test"]["high"] < 0.76 and found["findings"] == []


def test_it_is_the_best_checkpoint_that_plays_and_a_fall_is_named(cli):
    Path("spoil.py").write_text(
        "import rlrun\nclass Spoil(rlrun.Callback):\n"
        "    def before_eval(self, run):\n"
        "        weights = run.policy.get_weights().items()\n"
        "        if run.step == run.total_steps:\n"
        "            run.policy.set_weights({k: 0 * w for k, w in weights})\n"
    )
    found, *_ = run(cli, quiz(), "callbacks.spoil._target_=spoil.py:Spoil")
    assert found["test"]["step"] == found["best_step"] < 2048 and found["test"]["mean_reward"] > 3.5
    assert [each["code"] for each in found["findings"]] == ["fell_after_peak"]


@pytest.mark.sampled
@pytest.mark.parametrize(
    "settings",
    [
        quiz(data=1),
        quiz(data=1) + " callbacks.eval.deterministic=false",
        quiz(levels=3),
        quiz(levels=3, in_turn=True),
        quiz(data=1) + " env.eval_kwargs.data=2 env.test_kwargs.data=2",
    ],
)
def test_without_new_episodes_there_is_no_figure(cli, settings):
    found, out, _ = run(cli, settings)
    assert found["test"] is None and "env.test_kwargs" in found["untested"]
    assert (
        "No test: " in out and "Test score" not in out and "interval" not in out.split("Finding")[0]
    )


def test_fixed_test_data_counts_once_and_has_no_interval(cli):
    found, *_ = run(cli, quiz(data=1), "env.eval_kwargs={data:2,prize:5} env.test_kwargs.data=3")
    test = found["test"]
    assert (test["episodes"], test["low"], test["against"]["random"]["low"]) == (1, None, None)
    assert (3, 1.0) in {each[1:] for each in RESETS} and (3, 5) not in {each[1:] for each in RESETS}
    assert rlrun.evaluate(RUN).mean_reward == test["mean_reward"]
    assert rlrun.evaluate(RUN, seed=0).mean_reward == found["best_mean_reward"]


@pytest.mark.parametrize("in_turn", [False, True])
def test_levels_that_picked_the_checkpoint_are_left_out(cli, in_turn):
    found, *_ = run(cli, quiz(levels=14, in_turn=in_turn))
    assert found["test"]["episodes"] == len(rows()) == 4


def test_its_cost_is_bounded_in_steps(cli):
    found, *_ = run(cli, quiz(length=50), "callbacks.eval.test_steps=400")
    assert found["test"]["episodes"] == 8
    assert len([each for each in RESETS if each[0] in {row["seed"] for row in rows()}]) <= 4 * 8


def test_a_sampling_policy_that_does_better_is_told_of(cli):
    found, out, _ = run(cli, quiz("Corridor"), "algo.lr=1e-4")
    assert found["test"]["mean_reward"] <= 2 and "--sample" in out
    assert "sampling_is_better" in [each["code"] for each in found["findings"]]


def test_a_baseline_that_fails_late_costs_only_itself(cli):
    found, _, err = run(cli, quiz(), f"env.baseline={rule('fails_late')}")
    assert list(found["test"]["against"]) == ["random"] and "ZeroDivisionError" in err
    assert "ZeroDivisionError" in found["test"]["failed"][rule("fails_late")]


def test_a_test_that_fails_leaves_the_run_finished(cli, monkeypatch):
    monkeypatch.setattr(ClosingTest, "run", lambda *_: 1 / 0)
    found, out, _ = run(cli, quiz())
    assert found["status"] == "finished" and found["test"] is None and "ZeroDivisionError" in out


def test_a_signal_during_the_test_leaves_it_for_the_resume(cli, monkeypatch):
    expected = run(cli, quiz())[0]
    usual = ClosingTest.run

    def interrupted(self, step, trained, poll):
        poll.__self__.signal = 2
        return usual(self, step, trained, poll)

    with monkeypatch.context() as patch:
        patch.setattr(ClosingTest, "run", interrupted)
        cli(*f"{LEARNS} {quiz()}".split())
    assert (manifest("runs/x_2")["status"], manifest("runs/x_2")["test"]) == ("interrupted", None)
    assert cli("resume", "runs/x_2")[0] == 0 and manifest("runs/x_2")["test"] == expected["test"]


def test_an_extended_run_drops_its_old_test():
    with rlrun.Config("a2c").set(total_steps=100).build() as trainer:
        assert (
            trainer.learn()["test/mean_reward"] == manifest(trainer.run_dir)["test"]["mean_reward"]
        )
    with rlrun.resume(trainer.run_dir, total_steps=5000) as trainer:
        assert "test/mean_reward" not in trainer.train()
        assert manifest(trainer.run_dir)["test"] is None
        assert not (trainer.run_dir / "test.json").exists()


@pytest.mark.sampled
@pytest.mark.parametrize(
    "settings",
    [
        *(quick(case) for case in QUICK),
        f"{quick('ppo-fast')} algo.recurrent=lstm",
        f"{quick('ppo-fast')} env.frame_stack=3 n_envs=2 env.workers=2",
        f"{QUICK['ppo-fast']} {as_vector('Series')} n_envs=2",
        f"{QUICK['ppo-fast']} {tiny('Masked')}",
    ],
)
def test_every_kind_of_run_has_a_verdict(settings):
    found = train(settings, "total_steps=120").manifest
    assert "random" in found["eval_baselines"] and "failed" not in (found["untested"] or "")


@needs("pettingzoo")
def test_a_baseline_plays_every_agent_of_a_team_and_each_seat_of_a_game():
    from tests.game_envs import Relay, game

    seen = []
    spy = lambda obs, mask: seen.append(1) or 0  # noqa: E731
    result = rlrun.evaluate(spy, Relay, episodes=1)
    assert len(seen) > result.lengths[0]
    played = train(
        QUICK["ppo-fast"], game("Nim"), "total_steps=200", f"env.baseline={rule('first_legal')}"
    )
    assert rlrun.evaluate(played.run_dir, episodes=4).baselines[
        rule("first_legal")
    ].summary().keys() >= {
        f"as/{seat}/win_rate"
        for seat in {each.seat for each in rlrun.evaluate(played.run_dir).games}
    }


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (f"env.baseline={rule('illegal')}", "chose 7, which is not in Discrete(2)"),
        (f"env.baseline={rule('rule')}", "must take (obs, mask)"),
        ("env.baseline=random", "as file.py:name"),
        (f"env.baseline={rule('right')} callbacks.eval=null", "needs evaluations"),
        ("env.test_kwargs.data=1 callbacks.eval.test_episodes=0", "needs a closing test"),
        ("env.test_kwargs.nope=1", "env.test_kwargs"),
        ("callbacks.eval.metric=info/ones", "env.info_keys.ones=sum"),
        ("callbacks.eval.metric=success", "Did you mean success_rate?"),
    ],
)
def test_mistakes_show_before_training(cli, settings, expected):
    code, _, err = cli(*f"{LEARNS} {quiz()} {settings}".split())
    assert code == 2 and expected in err and not Path("runs").exists()


def test_eval_keeps_the_tests_set_up_under_a_key_or_a_new_place(cli):
    run(cli, quiz(), "total_steps=8 env.test_kwargs={prize:3,length:2}")
    result = rlrun.evaluate(RUN, against=right, test_kwargs={"length": 5})
    assert result.against["right"]["mean_reward"] == 15
    assert rlrun.evaluate(RUN, Quiz, against=right).against["right"]["mean_reward"] == 6


def test_a_lead_over_a_baseline_that_was_cut_short_is_qualified(cli):
    Path("rules.py").write_text("def stay(obs, mask): return 1")
    ledge = "env=tests.evaluation.test_findings:Ledge env.kwargs.price=0 algo.gamma=0.99"
    found, out, _ = run(cli, ledge, "env.baseline=rules.py:stay callbacks.eval.max_steps=15")
    assert "capped" not in found["test"] and "rules.py:stay short, but none of the policy's" in out


def test_a_games_verdict_names_the_opponent(cli):
    pytest.importorskip("pettingzoo")
    out = run(cli, "env=pettingzoo.classic.tictactoe_v3:env total_steps=8")[1]
    assert "The opponent in all these games was random." in out


def test_what_qualifies_a_verdict_is_said(cli):
    cases = (
        "env.eval_cases=[{options:{level:1}}] env.test_cases=[{name:old,options:{level:1}},{},{}]"
    )
    found, out, _ = run(cli, quiz(), cases, "callbacks.eval.max_steps=3")
    assert found["test"]["episodes"] == 2 and "left out: old." in out and "step cap cut" in out


def test_a_metric_that_never_comes_gives_no_figure(cli):
    found, _, err = run(cli, quiz("Coin"), "callbacks.eval.metric=success_rate")
    assert "metric" not in found["test"] and "never gave success_rate" in err


def test_a_policy_that_hides_the_envs_chance_does_not_make_it_fixed_data():
    class Shop(Coin):
        def step(self, action):
            return 0, action * self.np_random.random(), True, False, {}

        action_space = gym.spaces.Discrete(9)

    result = rlrun.evaluate(lambda obs, mask: 0, Shop, against={"one": lambda obs, mask: 1})
    assert result.against["one"]["losses"] == 100 and result.against["one"]["high"] < -0.4
