"""A policy for each role, and opposed sides."""

from pathlib import Path

import numpy as np
import pytest

import rlrun
from rlrun.envs.games.roles import roles_of
from rlrun.envs.recipe import Recipe
from tests.support import logged, manifest, needs, train

pytest.importorskip("pettingzoo")

SMALL = "algo.hidden=[16] algo.lr=0.02 callbacks.eval={every:1000,episodes:30,test_steps:900}"
PPO = f"algo=ppo {SMALL} n_envs=4 algo.n_steps=32 algo.batch_size=128 algo.n_epochs=5"
SIGNAL, HUNT = "env=tests.role_envs:Signal normalize.obs=true", "env=tests.role_envs:Hunt"
SPOKEN = "env.fixed.speaker=tests.role_envs:says_the_card"
ci = pytest.mark.ci


def heard(word):
    return np.float32(1000 + (np.arange(4) == word))


@pytest.mark.parametrize(
    ("names", "roles"),
    [
        ("adversary_0 agent_0 agent_1", "adversary agent agent"),
        ("first second", "player player"),
        ("a b", "player player"),
        ("Red1 Red2 blue-a", "red red blue"),
        ("wide_0 wide_1", "wide_0 wide_1"),
    ],
)
def test_agents_share_a_role_if_only_their_numbers_differ(names, roles):
    class Game:
        observation_space = action_space = staticmethod(lambda name: name == "wide_1")

    assert [*roles_of(Game(), names.split(), Recipe(id="")).values()] == roles.split()


@pytest.mark.parametrize(
    "more", ["", *(pytest.param(s, marks=ci) for s in ("backend=torch", "env.critic_only=[state]"))]
)
def test_a_speaker_and_a_listener_agree_on_words(more):
    run = train(PPO, SIGNAL, "total_steps=12000 algo.ent_coef=0.02", more).run_dir
    speaker, listener = (rlrun.load(run, role=role) for role in ("speaker", "listener"))
    words = [speaker.act({"card": card, "action_mask": [1, 1, 1, 0]}) for card in range(3)]
    assert sorted(words) == [0, 1, 2]
    assert [listener.act(heard(word))[0] for word in words] == pytest.approx([-1, 0, 1], abs=0.2)
    assert max(logged(run, "rollout/role/speaker/ep_rew_mean").values()) > 0.7
    assert ("critic.0.weight" in (weights := listener.get_weights())) and (
        weights["critic.0.weight"].shape[1] - weights["actor.0.weight"].shape[1]
        == 2 * ("state" in more)
    )


@pytest.mark.parametrize(
    "settings",
    [
        f"{PPO} {HUNT}",
        pytest.param(f"{PPO} env=tests.role_envs:hunt_in_turns", marks=ci),
        pytest.param(f"{PPO} {HUNT} algo.recurrent=gru algo.recurrent_size=8", marks=ci),
        pytest.param(f"algo=dqn {SMALL} {HUNT} algo.learning_starts=99", marks=ci),
    ],
)
def test_opposed_roles_are_scored_apart_against_random_play(settings):
    """Against random play, the hunter expects 1 - 1/2, and the runners 1 - 1/3."""
    run = train(settings, "total_steps=3000").run_dir
    assert "- - hunter_0\n  - - runner_0\n    - runner_1" in (run / "config.yaml").read_text()
    figures = rlrun.evaluate(run, episodes=900).figures
    roles = figures["roles"]
    assert roles["hunter"]["mean_reward"] == pytest.approx(1 / 2, abs=0.06)
    assert roles["runner"]["mean_reward"] == pytest.approx(2 / 3, abs=0.06)
    assert (figures["role"], figures["mean_reward"]) == ("hunter", roles["hunter"]["mean_reward"])
    assert logged(run, "eval/mean_reward") == logged(run, "eval/role/hunter/mean_reward")
    assert logged(run, "eval/score_against_best") and not logged(run, "rollout/ep_rew_mean")


def test_a_role_can_be_a_rule_or_an_earlier_run():
    taught = train(PPO, SIGNAL, SPOKEN, "total_steps=3000").run_dir
    pointed = [rlrun.load(taught).act(heard(word))[0] for word in range(3)]
    assert pointed == pytest.approx([-1, 0, 1], abs=0.25)
    run = train(PPO, SIGNAL, f"env.fixed.listener={taught} total_steps=2000").run_dir
    assert [rlrun.load(run).act({"card": card}, [1, 1, 1, 0]) for card in range(3)] == [0, 1, 2]


def test_a_rule_is_a_baseline_in_each_roles_own_terms():
    run = train(PPO, HUNT, "total_steps=8").run_dir
    rows = rlrun.evaluate(
        run, episodes=3, against="tests.role_envs:plays_zero", opponent="tests.role_envs:plays_zero"
    ).rows()
    assert [row["role"] for row in rows] == ["hunter", "runner", "runner"]
    assert {row["tests.role_envs:plays_zero/reward"] for row in rows[1:]} <= {0, 1}


@needs("onnxruntime")
def test_matching_pennies_is_a_game_and_exports_its_mixed_strategy(cli):
    import onnxruntime

    settings = "env=tests.role_envs:Pennies total_steps=2000 algo.lr=3e-3 algo.ent_coef=0.5"
    run = train(PPO, settings).run_dir
    assert logged(run, "eval/score_against_best") and cli("export", run, "--sample")[0] == 0
    session = onnxruntime.InferenceSession(run / "policy.onnx")
    actions, chances = session.run(["action", "probabilities"], {"obs": np.zeros(4000, np.int64)})
    assert chances[0] == pytest.approx([0.5, 0.5], abs=0.15)
    assert actions.mean() == pytest.approx(chances[0, 1], abs=0.04)


@pytest.mark.ci
@needs("onnxruntime")
@needs("imageio_ffmpeg")
def test_check_video_report_and_export_by_role(cli):
    import onnxruntime

    settings = f"{PPO} {SIGNAL} env.critic_only=[state] total_steps=600 name=x".split()
    assert "speaker (1 agent), listener (1 agent)" in cli("check", *settings)[1]
    assert " as listener" in cli(*settings)[1]
    assert "Give --role" in cli("export", "runs/x_1")[2]
    for more in (["--role", "speaker"], ["--role", "listener", "--sample"], ["--role", "listener"]):
        assert cli("export", "runs/x_1", *more)[0] == 0
    (action,) = onnxruntime.InferenceSession("runs/x_1/listener.onnx").run(
        None, {"obs": heard(1)[None]}
    )
    assert action[0] == pytest.approx(
        rlrun.load("runs/x_1", role="listener").act(heard(1)), abs=1e-3
    )
    assert rlrun.record_video("runs/x_1", "v.gif", role="listener").roles == ("listener",)
    assert "The role speaker" in rlrun.report("runs/x_1").read_text()


def test_unlike_names_can_still_share_one_policy():
    from tests.role_envs import Pennies

    env = "env=tests.role_envs:Pennies total_steps=8"
    assert rlrun.load(train(PPO, env, "env.roles.all=*").run_dir).act(0) in (0, 1)
    run = train(PPO, env, "env.roles={even:a,odd:b}").run_dir
    with pytest.raises(rlrun.ConfigError, match="each of even, odd"):
        rlrun.load(run)
    assert Pennies().action_space("b").contains(rlrun.load(run, role="odd").act(1))
    assert manifest(run)["status"] == "finished"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (f"{HUNT} env.roles.all=*", "One policy cannot play both"),
        (f"{HUNT} env.roles.h=hunter_*", "has runner_0 0 times"),
        (f"{HUNT} env.roles={{h:huntr_0,r:runner_*}}", "Did you mean hunter_0"),
        (f"{HUNT} env.fixed.huntr=random", "Did you mean hunter"),
        (f"{HUNT} env.fixed={{hunter:random,runner:random}}", "no role to learn"),
        (f"{HUNT} env.opponent=random", "Name the role in env.fixed"),
        (f"{HUNT} env.constraints.cost=1", "cannot go with a PettingZoo env"),
        (f"{SIGNAL} algo=dqn", "for the role listener, it needs Discrete"),
        ("env=CartPole-v1 env.roles.all=*", "is for PettingZoo envs"),
    ],
)
def test_mistakes(cli, settings, message):
    code, _, err = cli("algo=ppo", *settings.split())
    assert code == 2 and message in err and not Path("runs").exists(), err
