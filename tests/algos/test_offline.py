"""Learning from recorded steps: the losses, known optima, and going on from a clone."""

import math
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlrun
from rlrun.algos.base.warmup import actor_share
from rlrun.algos.bc import _hold_out
from rlrun.errors import ConfigError
from rlrun.experience.data.reading import flattened
from tests.data_envs import Anything, anything, random_steps, record_untrained
from tests.support import (
    BACKENDS,
    build,
    configure,
    in_ci,
    logged,
    needs,
    replay_batch,
    tiny,
    train,
)

SMALL = "algo.hidden=[16] callbacks=none"


def with_constant_outputs(settings, biases):
    """An algorithm whose networks give the `biases` of their last layers, whatever they see."""
    with closing(build(settings, "algo.hidden=[] callbacks=none data=data.npz")) as run:
        algo, learner = run.parts.algorithm, run.parts.policy.learner
    state = learner.state_dict() | {"model": learner.weights()}
    for name, bias in biases.items():
        network, part = name.split(".")
        state[network][f"{part}.0.weight"] = 0 * state[network][f"{part}.0.weight"]
        state[network][f"{part}.0.bias"] = np.float32(bias)
    learner.load_weights(state.pop("model"))
    learner.load_state_dict(state)
    return algo


@pytest.mark.parametrize("backend", BACKENDS)
def test_cloning_leaves_illegal_actions_out_of_the_likelihood(backend):
    np.savez("data.npz", **random_steps(Anything(), 5))
    logits = {"model.actor": np.log([1, 2, 3, 4])}
    bc = with_constant_outputs(f"algo=bc backend={backend} {anything(masked=True)}", logits)
    obs, mask = (
        {"vector": np.zeros((2, 3), np.float32)},
        np.array([[1, 1, 1, 1], [1, 0, 1, 0]], bool),
    )
    loss = bc.gradient_step(obs, mask, np.array([[3], [0]]), 0.0)
    assert loss == pytest.approx(-(math.log(0.4) + math.log(0.25)) / 2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_three_losses_of_iql(backend):
    np.savez("data.npz", **random_steps(Anything(), 5))
    biases = {
        "model.actor": [0, 0, 0, 0],
        "value.v": [1],
        "critics.q1": [1, 1, 0, 0],
        "critics.q2": [2, 4, 0, 0],
        "target_critics.q1": [4, 0, 0, 0],
        "target_critics.q2": [3, 7, 0, 0],
    }
    iql = with_constant_outputs(f"algo=iql backend={backend} {anything()}", biases)
    obs = {"vector": np.zeros((2, 3), np.float32)}
    batch = replay_batch(obs, np.array([[0], [1]]), np.float32([1, 3]), np.float32([0.5, 0]), obs)
    # The advantages are 3 - 1 and 0 - 1, and the TD targets 1.5 and 3. exp(3 * 2) is capped.
    assert iql.gradient_step(batch, 0.0) == pytest.approx(
        {
            "train/value_loss": (0.7 * 4 + 0.3 * 1) / 2,
            "train/critic_loss": 0.5 * (0.25 + 0.25 + 4 + 1) / 2,
            "train/actor_loss": (100 + math.exp(-3)) * math.log(4) / 2,
        },
        rel=1e-5,
    )


@given(st.lists(st.integers(1, 9), min_size=10, max_size=40), st.floats(0.01, 0.9))
def test_whole_episodes_are_held_out_and_some_are_left(lengths, share):
    episode = np.repeat(np.arange(len(lengths)), lengths)
    held = _hold_out(np.diff(episode, append=-1) != 0, share, np.random.default_rng(0))
    assert not set(episode[held]) & set(episode[~held]) and held.any() and not held.all()
    assert abs(len(set(episode[held])) - share * len(lengths)) < 1


def test_the_held_out_loss_shows_that_noise_was_learned_by_heart():
    steps = random_steps(Anything(), 100)
    np.savez("data.npz", observations=steps["observations"], actions=steps["actions"])
    run = train("algo=bc data=data.npz total_steps=1500 algo.lr=0.01 callbacks=none", anything())
    assert logged(run.run_dir, "train/loss")[1500] < 0.1
    assert logged(run.run_dir, "train/held_out_loss")[1500] > math.log(4)
    assert run.manifest["n_updates"] == run.manifest["step"] == 1500


@pytest.mark.parametrize("backend", ["fast", in_ci("torch")])
def test_iql_follows_a_path_that_no_recorded_episode_took_and_cloning_does_not(backend):
    """One episode goes from 0 to 1 and stops. Another begins at 1, and is paid for action 2."""
    rows = [(0, 1, 0, 1, 0), (1, 0, 0, 6, 1), (1, 2, 10, 6, 1), *[(0, 3, 1, 6, 1)] * 3]
    names = "observations", "actions", "rewards", "next_observations", "terminations"
    np.savez("data.npz", **dict(zip(names, np.array(rows * 10).T, strict=True)))
    common = anything(sees="discrete"), SMALL, "data=data.npz total_steps=800 algo.lr=0.01"
    iql = train(*common, f"algo=iql algo.tau=0.1 algo.batch_size=32 backend={backend}").parts.policy
    assert (iql.act(0), iql.act(1)) == (1, 2)
    assert train(*common, "algo=bc").parts.policy.act(0) == 3


def test_data_counts_towards_the_warm_up_and_not_towards_the_clock():
    np.savez("data.npz", **random_steps(Anything(), 40))
    run = train(
        "algo=dqn algo.learning_starts=50 algo.train_freq=1 n_envs=3 total_steps=30 log_every=15",
        "callbacks.eval=null callbacks.epsilon={final:0,decay_steps:30} data=data.npz",
        anything(),
    )
    assert len(run.parts.buffer) == 42 + 30 and run.manifest["n_updates"] == 30 - 8
    assert logged(run.run_dir, "train/eps") == {15: 0.5, 30: 0}
    draws, row = run.parts.exploration.draws(14)
    assert draws.explore[row : row + 3].all() and not draws.explore[row + 10 :].any()


def test_the_actor_waits_for_a_fifth_of_the_warm_up_and_then_speeds_up():
    assert [actor_share(step, 100) for step in (0, 20, 60, 100, 999)] == [0, 0, 0.5, 1, 1]
    assert actor_share(0, None) == 1


@pytest.mark.parametrize(
    ("settings", "does"),
    [
        ("algo=ppo algo.n_steps=16", "box"),
        ("algo=sac", "box"),
        in_ci("algo=ppo algo.n_steps=16 backend=torch", "mixed"),
        in_ci("algo=a2c", "discrete"),
        in_ci("algo=sac", "discrete"),
        in_ci("algo=td3", "box"),
        in_ci("algo=tqc backend=torch", "box"),
    ],
)
def test_a_clone_acts_alike_in_another_algorithm_while_its_critic_warms_up(settings, does):
    record_untrained(env := anything(does=does))
    clone = train("algo=bc data=data.npz total_steps=20 algo.activation=elu", SMALL, env).run_dir
    observations = np.random.default_rng(0).normal(0, 20, (50, 3))
    expected = dict(flattened(rlrun.load(clone).act_batch(observations), "action"))
    replay = "" if "ppo" in settings or "a2c" in settings else "algo.learning_starts=10"
    start = f"{settings} {replay} {env} init_from={clone} total_steps=160 callbacks=none"
    with closing(build(start)) as run:
        policy, before = run.parts.policy, run.parts.policy.get_weights()
        for name, found in flattened(policy.act_batch(observations), "action"):
            np.testing.assert_allclose(found, expected[name], atol=1e-6)
        assert not any(run.parts.exploration.draws(0)[0].n_random)
        for step, has_moved in ((32, False), (160, True)):
            run.learn(until=step, keep_open=True)
            moved = (policy.get_weights()["actor.0.weight"] != before["actor.0.weight"]).any()
            assert run.parts.algorithm.n_updates > 0 and moved == has_moved
        np.testing.assert_equal(policy.get_weights()["normalizer.mean"], before["normalizer.mean"])


def test_what_a_clone_cannot_begin():
    record_untrained(anything())
    clone = train("algo=bc data=data.npz total_steps=2", SMALL, anything()).run_dir
    with pytest.raises(ConfigError, match="dqn acts by values"):
        build(f"algo=dqn init_from={clone}", anything())
    with pytest.raises(ConfigError, match=r"rlrun import model\.zip"):
        build("init_from=model.zip")
    unsquashed = train("algo=a2c total_steps=5", SMALL, anything(does="box")).run_dir
    with pytest.raises(ConfigError, match="only one passes its actions through tanh"):
        build(f"algo=sac init_from={unsquashed}", anything(does="box"))


def test_a_resume_finds_moved_data_and_refuses_changed_data(cli):
    np.savez("data.npz", **(steps := random_steps(Anything(), 40)))
    offline = train("algo=bc data=data.npz total_steps=5", SMALL, anything()).run_dir
    replay = train("algo=dqn data=data.npz total_steps=5", SMALL, anything()).run_dir
    Path("data.npz").rename("moved.npz")
    assert cli("resume", replay, "total_steps=9")[0] == 0
    assert "no data file" in cli("resume", offline, "total_steps=9")[2]
    np.savez("other.npz", **steps | {"actions": steps["actions"][::-1]})
    assert "data has changed" in cli("resume", offline, "total_steps=9", "data=other.npz")[2]
    code, _, err = cli("resume", offline, "total_steps=9", "data=moved.npz")
    assert code == 0 and "not exact" not in err


@needs("onnxruntime")
@pytest.mark.ci
@pytest.mark.parametrize(("algo", "does"), [("bc", "mixed"), ("iql", "box")])
def test_every_verb_takes_an_offline_run(cli, algo, does):
    record_untrained(env := anything(does=does))
    settings = f"algo={algo} {env} data=data.npz total_steps=20 name=x".split()
    assert "A step is one gradient step" in cli("check", *settings)[1]
    assert cli("-m", *settings, "seed=0,1")[0] == 0
    for verb in ("eval", "export", "record"):
        assert cli(verb, "runs/x_1")[0] == 0
    code, out, _ = cli("compare", "runs")
    assert code == 0 and "Anything" in out


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        *(("preset=general", 0.01), ("preset=none", 0.01)),
        *(("algo.ent_coef_init=0.1", 0.1), ("experiment=mine.yaml", 0.1)),
    ],
)
def test_a_warm_start_begins_at_a_low_temperature_unless_one_is_typed(settings, expected):
    Path("mine.yaml").write_text("algo: {ent_coef_init: 0.1}")
    task = f"algo=sac {tiny('Counter')} env.kwargs.box=true"
    source = train(task, "total_steps=10 callbacks=none").run_dir
    assert configure(task, f"init_from={source}", settings).algo["ent_coef_init"] == expected


@pytest.mark.ci
def test_iql_swings_a_pendulum_up_from_random_steps_alone():
    np.savez("data.npz", **random_steps(gym.make("Pendulum-v1"), 40_000))
    run = train("algo=iql env=Pendulum-v1 data=data.npz preset=general")
    assert run.manifest["test"]["mean_reward"] > -250  # random play scores about -1,200


@pytest.mark.ci
def test_iql_keeps_a_teachers_skill_among_nine_times_as_many_random_steps():
    teacher = train("algo=sac env=Pendulum-v1 preset=sac/Pendulum-v1").run_dir
    rlrun.record_data(teacher, "taught.npz", episodes=20)
    taught, random = dict(np.load("taught.npz")), random_steps(gym.make("Pendulum-v1"), 36_000)
    np.savez("data.npz", **{key: np.concatenate([taught[key], random[key]]) for key in random})
    run = train("algo=iql env=Pendulum-v1 data=data.npz preset=general")
    assert run.manifest["test"]["mean_reward"] > -250  # the teacher scores about -150
