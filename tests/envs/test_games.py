"""Turn-based games and teams, against answers that can be worked out by hand."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import rlrun
from rlrun.envs.episodes import GameResult
from rlrun.evaluation.results import Evaluation
from tests.contracts.test_resume import assert_exact, interrupt_at
from tests.support import (
    QUICK,
    assert_same_run,
    build,
    episodes,
    in_ci,
    logged,
    manifest,
    needs,
    train,
)

pytest.importorskip("pettingzoo")

from tests.game_envs import game, move_values

SIGNAL, HUNT = "env=tests.role_envs:Signal", "env=tests.role_envs:Hunt"
ONE_STONE = "env.opponent=tests.game_envs:one_stone"
SMALL = "algo.hidden=[16] callbacks=none"


def stones(vectors):
    return vectors.argmax(axis=1)


def test_a_move_gets_the_reward_and_the_successor_that_follow_the_replies():
    env = game("Nim", stones="[7]", again=True, toll=10)
    settings = "algo.learning_starts=999 total_steps=150"
    columns = train(QUICK["dqn-fast"], SMALL, env, ONE_STONE, settings).parts.buffer.columns
    before, taken = stones(columns.vector), columns.action[:, 0] + 1
    has_won, is_answered = before == taken, (taken == 1) & (before > 1)
    has_lost = is_answered & (before == 2)
    is_first = np.roll(columns.ended, 1)
    is_first[0] = True
    early_toll = 10 * (is_first & (before == 6))  # the opponent's move came before the first turn
    assert (stones(columns.next_vector) == before - taken - is_answered).all()
    assert (columns.reward == 10 * is_answered + early_toll + has_won - 1 * has_lost).all()
    assert (columns.terminated == has_won | has_lost).all() and has_won.any() and has_lost.any()
    assert before[is_first].tolist()[:6] == [7, 6] * 3


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("settings", "again"),
    [
        ("algo=ppo algo={n_steps:128,lr:0.01,ent_coef:0.02,n_epochs:4} total_steps=4000", True),
        ("algo=dqn algo={lr:0.01,target_update_interval:50,train_freq:2} total_steps=4000", False),
        in_ci(
            "algo=a2c algo={lr:0.01,ent_coef:0.05} n_envs=4 total_steps=8000 backend=torch", True
        ),
    ],
)
def test_self_play_finds_the_minimax_moves(settings, again):
    env = game("Nim", again=again, stones="[2,3,4,5,6,7]")
    policy = train(settings, SMALL, env, "env.pool_share=0.2").parts.policy
    decisive = [n for n in range(2, 8) if len(set(move_values(n, again))) == 2]
    found = [policy.act({"observation": n, "action_mask": [1, 1]}) for n in decisive]
    assert len(found) >= 3 and found == [np.argmax(move_values(n, again)) for n in decisive]


@pytest.mark.parametrize("backend", ["fast", "torch"])
def test_each_game_of_a_batch_gets_the_reply_to_its_own_position(backend):
    """The opponent takes one stone from an even pile, and two from an odd one."""
    nim = game("Nim", stones="[7]")
    settings = f"algo=a2c backend={backend} n_envs=5 algo.hidden=[] callbacks=none"
    with closing(build(settings, nim, "env.pool_size=0")) as run:
        policy, envs = run.parts.policy, run.parts.envs
        weights = policy.get_weights()
        weights["actor.0.weight"][:] = (
            50 * np.eye(2)[np.arange(len(envs.view.obs["vector"].T)) % 2].T
        )
        policy.set_weights(weights)
        before = envs.view.obs["vector"].argmax(axis=1)
        envs.step(np.array([[0], [1], [0], [1], [0]]))
        left = before - [1, 2, 1, 2, 1]
        assert len({*left % 2}) == 2
        np.testing.assert_array_equal(envs.view.obs["vector"].argmax(axis=1), left - 1 - left % 2)


def test_the_pool_is_bounded_and_holds_past_selves():
    run = train(
        QUICK["a2c-fast"], SMALL, game("Nim"), "total_steps=200 env={pool_size:3,pool_every:40}"
    )
    pool, rng = run.parts.pool, np.random.default_rng(0)
    picks = np.bincount([pool.pick(rng) for _ in range(3000)]) / 3000
    assert picks == pytest.approx([1 / 2, 1 / 6, 1 / 6, 1 / 6], abs=0.03)
    state = pool.state_dict()
    assert state["n_taken"] == 5  # at the steps 0, 40, 80, 120 and 160
    assert len({each["actor.0.bias"].tobytes() for each in state["snapshots"]}) == 3


def test_rates_by_seat_and_a_match_with_its_interval(cli):
    """With one stone each turn from three, the first seat wins and the second loses."""
    settings = QUICK["a2c-fast"], game("Nim", stones="[3]"), "algo.hidden=[]"
    run = train(*settings, "total_steps=40 callbacks.eval={every:20,episodes:8}").run_dir
    assert list(logged(run, "eval/score_against_best")) == [40]
    assert list(logged(run, "eval/as/second/win_rate")) == [20, 40]

    policy = rlrun.load(run)
    weights = {name: 0 * each for name, each in policy.get_weights().items()}
    policy.set_weights(weights | {"actor.0.bias": [9, 0]})
    found = rlrun.evaluate(policy, opponent="tests.game_envs:one_stone").summary()
    assert (found["as/first/win_rate"], found["as/second/loss_rate"]) == (1, 1)
    assert (found["win_rate"], found["draw_rate"], found["mean_reward"]) == (0.5, 0, 0)

    figures = json.loads(cli("eval", run, "--opponent", run, "--episodes", 20, "--json")[1])
    assert figures["score_low"] < figures["score"] == figures["win_rate"] < figures["score_high"]
    assert "as first: win" in cli("eval", run, "--opponent", "random")[1]


@pytest.mark.parametrize("algo", [QUICK["a2c-fast"], "algo=dqn callbacks.epsilon.final=1"])
def test_a_match_of_a_run_against_itself_is_level(cli, algo):
    """From two stones, a greedy player takes 25% or 75% from one that tosses a coin."""
    run = train(algo, game("Nim", stones="[2]"), "total_steps=8").run_dir
    figures = json.loads(cli("eval", run, "--opponent", run, "--episodes", 400, "--json")[1])
    assert figures["score"] == pytest.approx(0.5, abs=0.08)
    greedy = rlrun.evaluate(run, episodes=400, opponent=run, deterministic=True)
    assert abs(greedy.match_score()[0] - 0.5) > 0.15


def test_a_game_that_ends_before_the_first_move_counts_in_evaluation_alone():
    run = train(QUICK["a2c-fast"], game("Nim", stones="[1]"), "total_steps=8")
    assert run.parts.buffer.columns.reward.tolist() == [1] * 8
    result = rlrun.evaluate(run.run_dir, episodes=4, info_keys={"left": "sum"})
    assert (result.rewards.tolist(), result.lengths.tolist()) == ([1, -1] * 2, [1, 0] * 2)
    assert np.isnan(result.info["left"]).tolist() == [False, True] * 2
    assert result.match_score()[0] == 0.5


def test_an_agent_that_joins_late_has_its_own_frames_and_its_share_of_the_mean():
    settings = "algo.learning_starts=999 total_steps=8 env.frame_stack=3"
    run = train(QUICK["dqn-fast"], SMALL, game("LateRelay"), settings)
    columns = run.parts.buffer.columns
    assert columns.valid[2:12:3].tolist() == [False, True, True, True]
    assert columns.vector[5:12:3].tolist() == [[7, 7, 7], [7, 7, 2], [7, 2, 3]]
    assert episodes(run.run_dir) == [(pytest.approx(columns.reward.sum() / 3, abs=1e-5), 4)]


def match(*margins, repeats=1):
    games = tuple(GameResult("x", np.sign(m), m, n) for n, m in enumerate(margins)) * repeats
    return Evaluation(np.array(margins * repeats) / 2, np.ones(len(games)), None, 0, games=games)


@pytest.mark.parametrize("repeats", [1, 40])
def test_wilsons_interval_for_which_repeats_of_a_game_count_once(repeats):
    result = match(*[2] * 7, 0, 0, -2, repeats=repeats)
    assert result.match_score() == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)


def test_a_greedy_policy_against_a_fixed_rule_plays_two_games():
    run = train(QUICK["a2c-fast"], game("Nim", stones="[4]"), ONE_STONE, "total_steps=8").run_dir
    _, low, high = rlrun.evaluate(run, episodes=400).match_score()
    assert high - low > 0.6


def test_a_match_follows_the_chips_and_not_the_hands():
    assert match(12, -2, -2, -2).match_score()[0] == pytest.approx(12 / 18)


@pytest.mark.parametrize("fault", ["keeps_paying", "never_pays"])
def test_rewards_that_last_gets_wrong_are_refused(cli, fault):
    code, _, err = cli("check", *game("Nim", toll=1, fault=fault).split())
    assert code == 2 and "_accumulate_rewards()" in err


def test_once_the_fixed_opponent_is_always_beaten_the_challenge_decides():
    run = train(QUICK["a2c-fast"], game("Nim"), "total_steps=8 callbacks.eval.episodes=2")
    evaluator = run.parts.evaluator
    perfect, poorer = match(2, 2), match(2, -2)
    evaluator.record(10, perfect, challenge=perfect)
    assert not evaluator.record(20, perfect, match(2, 2, -6)) and evaluator.best["step"] == 10
    assert evaluator.record(30, perfect, match(6, -2, -2)) and evaluator.best["step"] == 30
    assert not evaluator.record(40, poorer, match(0)) and evaluator.best["step"] == 30


@pytest.mark.parametrize("stack", [1, 2])
def test_each_agent_of_a_team_has_its_own_trajectory(stack):
    settings = f"algo.learning_starts=999 total_steps=36 n_envs=2 env.frame_stack={stack}"
    run = train(QUICK["dqn-fast"], SMALL, game("Relay", masks=True), "env.agent_id=true", settings)
    buffer = run.parts.buffer
    rows = buffer.latest(8)
    time, agent = np.arange(8)[:, None] % 4, np.arange(6) % 3
    valid = buffer.columns.valid[rows]
    assert (valid == (time < 2 + agent)).all() and run.step == 36 and buffer.time == 8
    rows, time, agent = rows[valid], *(each[valid] for each in np.broadcast_arrays(time, agent))
    batch = buffer.transitions(rows, 1.0)
    assert (batch.next_obs["vector"][:, -4:] == np.c_[time + 1, np.eye(3)[agent]]).all()
    assert (batch.obs["vector"][:, 0] == np.maximum(time - stack + 1, 0)).all()
    assert (batch.reward == (agent + 1) * (batch.action[:, 0] == agent % 2)).all()
    assert ((batch.discount == 0) == ((time == 1 + agent) & (agent < 2))).all()
    assert (buffer.masks(rows).argmin(axis=1) == agent + 1).all()


def test_each_agent_gets_its_own_image():
    run = train(QUICK["dqn-fast"], SMALL, game("Relay", picture=True), "total_steps=18")
    buffer = run.parts.buffer
    images = buffer.observations(buffer.latest(8)[[0, 1, 4]].ravel())["image0"]
    assert images[:, 0, 0, 0].tolist() == [0, 10, 20, 1, 11, 21, 0, 10, 20]


def test_a_team_learns_roles_only_when_its_agents_are_told_apart():
    def score(agent_id):
        settings = f"algo=ppo algo={{n_steps:64,lr:0.01}} total_steps=1500 env.agent_id={agent_id}"
        return rlrun.evaluate(train(settings, SMALL, game("Relay")).run_dir, episodes=3)

    assert score(True).rewards.tolist() == [2, 6, 12] and score(False).rewards.tolist() == [
        2,
        0,
        12,
    ]


@pytest.mark.sampled
@pytest.mark.parametrize(
    "settings",
    [
        f"{QUICK['ppo-fast']} {game('Nim', again=True, toll=1)} n_envs=2 env.pool_size=2",
        f"{QUICK['a2c-fast']} {game('Nim')} algo.recurrent=gru env.frame_stack=2 env.agent_id=true",
        f"{QUICK['dqn-torch']} {game('Nim')} normalize.reward=true env.max_episode_steps=2",
        f"{QUICK['ppo-fast']} {game('Relay', masks=True)} n_envs=2 algo.recurrent=lstm",
        in_ci(f"{QUICK['dqn-fast']} {game('Relay')} n_envs=2 env.workers=2 algo.n_steps=2"),
        in_ci(f"{QUICK['ppo-fast']} {game('Nim')} {ONE_STONE} n_envs=2 env.workers=2"),
        in_ci(f"{QUICK['ppo-fast']} env=pettingzoo.classic.connect_four_v3:env"),
        f"{QUICK['ppo-fast']} {SIGNAL} algo.recurrent=gru normalize.obs=true",
        f"{QUICK['ppo-torch']} {SIGNAL} env.critic_only=[state] env.frame_stack=2 n_envs=2",
        f"{QUICK['dqn-fast']} {HUNT} normalize.reward=true n_envs=2",
        f"{QUICK['a2c-fast']} {HUNT} env.fixed.hunter=random",
        in_ci(f"{QUICK['ppo-fast']} {HUNT} n_envs=2 env.workers=2"),
        in_ci(f"{QUICK['ppo-fast']} {SIGNAL} n_envs=2 env.workers=2"),
        pytest.param(
            f"{QUICK['ppo-fast']} env=mpe2.simple_spread_v4:parallel_env",
            marks=[pytest.mark.ci, needs("mpe2")],
        ),
    ],
)
def test_a_resume_is_exact(cli, settings):
    interrupt_at(cli, f"{settings} algo.hidden=[8]", 37, 101)
    assert_exact()


def test_evaluating_does_not_change_self_play():
    common = QUICK["ppo-fast"], game("Nim"), "algo.hidden=[8] total_steps=100"
    busy = train(*common, "log_every=7 callbacks.eval={every:13,episodes:3}")
    assert_same_run(train(*common, "callbacks=none").run_dir, busy.run_dir)


def test_an_opponent_that_has_changed_makes_a_resume_inexact(cli):
    common = QUICK["a2c-fast"], SMALL, game("Nim"), "total_steps=16"
    rival = train(*common).run_dir
    run = train(*common, f"env.opponent={rival}").run_dir
    assert cli("resume", run, "total_steps=24")[0] == 0 and manifest(run)["exact"]
    assert cli("resume", rival, "total_steps=24")[0] == 0
    assert cli("resume", run, "total_steps=32")[0] == 0 and not manifest(run)["exact"]


@pytest.mark.ci
@needs("onnxscript")
@needs("imageio_ffmpeg")
@pytest.mark.parametrize("env", [game("Nim"), f"{game('Relay', masks=True)} env.agent_id=true"])
def test_check_sweeps_compare_video_and_export(cli, env):
    settings = f"{QUICK['ppo-fast']} {env} total_steps=48 name=x callbacks.eval.episodes=2".split()
    run = "runs/x_1"
    for command in (
        ["check", *settings],
        settings,
        ["-m", *settings, "seed=1,2"],
        ["compare", "runs"],
        ["video", run],
        ["export", run],
    ):
        code, _, err = cli(*command)
        assert code == 0, err


@pytest.mark.parametrize(
    ("settings", "code", "message"),
    [
        (f"{game('Nim', fault='unlike')} env.roles.all=*", 2, "observation_space of first is Dict"),
        (game("Nim", fault="infos"), 2, "must keep an entry for first in each of"),
        (game("Nim", fault="stays"), 1, "step(None) did not remove it"),
        (game("Nim", fault="vanishes"), 1, "left the game without a last turn"),
        (game("Relay", fault="reset"), 2, "must return 2 dicts"),
        (game("Relay", fault="stays"), 1, "must leave `agents`"),
        (f"{game('Nim')} env.opponent=tests.game_envs:two_stones", 1, "not a legal action"),
        (f"{game('Nim')} env.opponent=randon", 2, "Unknown opponent"),
        (f"{game('Nim')} env.opponent=random env.pool_size=3", 2, "is for self-play"),
        (f"{game('Nim')} env.vector=true", 2, "vector"),
        (f"{game('Nim')} env.wrappers=[gymnasium.Wrapper]", 2, "Cannot wrap"),
        (f"{game('Relay')} env.opponent=random", 2, "is for turn-based games"),
        ("env=CartPole-v1 env.opponent=random", 2, "is for PettingZoo envs"),
    ],
)
def test_mistakes(cli, settings, code, message):
    found, _, err = cli("algo=a2c", "total_steps=200", *settings.split())
    assert found == code and message in err and "Traceback" not in err, err
    assert code == 1 or not Path("runs").exists()
