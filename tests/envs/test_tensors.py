"""Simulators of tensors, on the host and on the GPU's path."""

import json
import sys
from contextlib import closing
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import rlrun
from rlrun.envs.tensor import pool
from rlrun.errors import ConfigError, RunError
from tests import simulators
from tests.device import use_stand_in
from tests.support import (
    CONTINUOUS_ONLY,
    QUICK,
    build,
    configure,
    episodes,
    in_ci,
    learned,
    logged,
    manifest,
    needs,
    train,
)

PPO = "algo=ppo algo.hidden=[16] algo.n_steps=8 algo.batch_size=24 algo.n_epochs=2"
SHORT = "total_steps=288 callbacks=none"


def simulator(name, count=6, **kwargs):
    given = "".join(f" env.kwargs.{key}={value}" for key, value in kwargs.items())
    return f"env=tests.simulators:{name} env.vector=true n_envs={count}{given}"


@pytest.fixture(autouse=True)
def a_new_process():
    simulators._Task.made = 0
    yield
    pool.close_all()


@pytest.fixture(params=["fast", "device"])
def where(request, monkeypatch):
    if request.param == "device":
        use_stand_in(monkeypatch)
    return f"backend={'fast' if request.param == 'fast' else 'torch'}"


def stored(run):
    """The age in each stored step, the age that it led to, and its two flags, by (step, copy)."""
    columns = learned(run.run_dir)
    names = "vector", "next_vector", "terminated", "ended"
    arrays = (columns[f"buffer/columns/{name}"] for name in names)
    return [(each[:, 0] if each.ndim > 1 else each).reshape(-1, 6) for each in arrays]


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["Plain", "Isaac", "Mjlab", "ManiSkill", "Jax"])
def test_each_convention_gives_the_true_transitions(name, where):
    run = train(PPO, where, simulator(name), "total_steps=48 callbacks=none")
    age, reached, terminated, ended = stored(run)
    lengths = 3 + np.arange(6) % 3
    np.testing.assert_array_equal(age, np.arange(8)[:, None] % lengths)
    np.testing.assert_array_equal(ended, age + 1 == lengths)
    np.testing.assert_array_equal(terminated, ended & (np.arange(6) % 2 == 1))
    is_lost = ended & (name == "Mjlab")
    np.testing.assert_array_equal(reached, age + 1 - is_lost)
    assert [length for _, length in episodes(run.run_dir)] == [3, 3, 4, 4, 5, 5, 3, 3, 4, 4]
    rewards = learned(run.run_dir)["buffer/columns/reward"].reshape(8, 6)
    assert episodes(run.run_dir)[0][0] == pytest.approx(rewards[:3, 0].sum())


def test_a_finite_horizon_is_not_bootstrapped(where):
    run = train(PPO, where, simulator("Isaac", is_finite_horizon=True), SHORT)
    *_, terminated, ended = stored(run)
    assert ended.any() and (terminated == ended).all()


@pytest.mark.sampled
@pytest.mark.parametrize(
    "settings",
    [
        *(
            f"{QUICK[case]} {simulator('Plain', choices=2 * (case not in CONTINUOUS_ONLY))}"
            for case in QUICK
            if "torch" in case
        ),
        f"{PPO} {simulator('Mjlab')} algo.lr_schedule=adaptive algo.target_kl=0.0001",
        f"{PPO} {simulator('Plain')} algo.recurrent=lstm",
        f"{PPO} {simulator('Plain')} env.frame_stack=3",
        f"{PPO} {simulator('Plain')} env.frame_stack=2 env.frame_padding=zeros",
        f"{PPO} {simulator('Camera')} env.frame_stack=2 env.image=true",
        f"{PPO} {simulator('Late')}",
        f"{PPO} {simulator('Masked')}",
        f"{QUICK['sac-torch']} {simulator('Mjlab')} algo.n_steps=3",
    ],
)
def test_the_device_learns_what_the_host_does(monkeypatch, settings):
    settings = settings.replace("n_envs=1 ", "").replace("backend=torch", "")
    settings += f" {SHORT} backend=torch normalize.obs=true normalize.reward=true"
    expected = train("algo.hidden=[16]" * ("hidden" not in settings), settings).run_dir
    graphs = use_stand_in(monkeypatch)
    found = train("algo.hidden=[16]" * ("hidden" not in settings), settings).run_dir
    assert graphs.n_replays > 20
    ours, theirs = learned(found), learned(expected)
    for name in (name for name in theirs if name.startswith("policy/")):
        np.testing.assert_allclose(ours[name], theirs[name], atol=2e-4, rtol=1e-4, err_msg=name)
    np.testing.assert_allclose(episodes(found), episodes(expected), atol=1e-2)


@pytest.mark.sampled
@pytest.mark.parametrize("algo", [PPO, QUICK["td3-torch"], QUICK["dqn-torch"]])
def test_a_step_reads_nothing_from_the_device(monkeypatch, algo):
    use_stand_in(monkeypatch)
    env = simulator("ManiSkill", choices=2 * ("dqn" in algo))
    settings = "normalize.obs=true env.info_keys=[elapsed_steps] callbacks=none"
    with closing(build(algo.replace("backend=torch", ""), "backend=torch", env, settings)) as run:
        run.learn(until=96, keep_open=True)
        queue, collector = run.parts.backend.queue, run.parts.collector
        reads, time = queue.n_reads, run.parts.buffer.time
        while run.parts.buffer.time < time + 24:
            assert collector.collect(1, until_episode=False) == []
        assert queue.n_reads == reads
        assert len(run.parts.envs.catch_up()) >= 32 and queue.n_reads == reads + 1


@pytest.mark.parametrize("nan, words", [("reward", "reward is"), ("obs", "observation holds")])
def test_a_nan_names_its_copy_and_spoils_no_weight(where, nan, words):
    with pytest.raises(RunError, match=f"simulators:Plain: in copy 5, the {words} NaN"):
        train(PPO, where, simulator("Plain", nan=nan), SHORT, "name=x")
    assert all(
        np.isfinite(each).all() for each in rlrun.load("runs/x_1", "last").get_weights().values()
    )


def test_success_and_info_come_from_the_episode_that_ended(where):
    settings = (
        "total_steps=360 env.info_keys=[elapsed_steps] callbacks.eval.episodes=6 log_every=360"
    )
    run = train(PPO, where, simulator("ManiSkill"), settings).run_dir
    assert logged(run, "rollout/info/elapsed_steps")[360] == logged(run, "rollout/ep_len_mean")[360]
    assert logged(run, "rollout/success_rate")[360] == 0.5
    assert logged(run, "eval/success_rate")[360] == 0.5
    assert logged(run, "eval/info/elapsed_steps")[360] == 4


@pytest.mark.sampled
def test_first_episodes_begin_at_random_ages_and_are_not_logged_as_whole(where):
    run = train(PPO, where, simulator("Clocked"), "total_steps=600 callbacks=none").run_dir
    assert {length for _, length in episodes(run)} == {50}
    clock = train(PPO, where, simulator("Clocked", 64), "total_steps=64 callbacks=none")
    assert len(set(clock.parts.envs._simulator.core.episode_length_buf.tolist())) > 20


@pytest.mark.ci
@pytest.mark.parametrize("name", ["Isaac", "Mjlab", in_ci("Jax"), in_ci("Late")])
def test_it_goes_from_check_to_a_verdict_and_a_resume(cli, name):
    settings = f"{PPO} {simulator(name, 48)} algo.lr=0.01 total_steps=9600 preset=none name=x"
    settings += " callbacks.eval.every=2400 env.baseline=tests.simulators:copy_the_target"
    code, out, err = cli("check", *settings.split())
    assert code == 0 and "Ready to train" in out, err
    assert cli(*settings.split())[0] == 0
    test = manifest("runs/x_1")["test"]
    assert test["mean_reward"] > -0.2 and test["against"]["random"]["low"] > 1
    assert test["against"]["tests.simulators:copy_the_target"]["mean_reward"] == 0
    assert manifest("runs/x_1")["findings"] == []
    code, out, err = cli("eval", "runs/x_1", "--episodes", 40, "--json")
    assert json.loads(out)["mean_reward"] > -0.2, err
    code, _, err = cli("resume", "runs/x_1", "total_steps=9984")
    assert code == 0 and "begins a new episode" in err
    assert name != "Isaac" or simulators._Task.made == 1


def test_an_evaluation_in_the_one_simulator_cuts_the_episodes_of_training(where):
    settings = "total_steps=48 callbacks.eval.every=12 callbacks.eval.test_episodes=0"
    run = train(PPO, where, simulator("Isaac"), settings)
    age, reached, terminated, ended = stored(run)
    assert (age == np.arange(8)[:, None] % 2).all() and (reached == age + 1).all()
    assert ended[1:-1:2].all() and not terminated.any() and episodes(run.run_dir) == []


def test_evaluations_in_a_second_simulator_change_nothing():
    settings = PPO, simulator("Mjlab"), "total_steps=288"
    plain = learned(train(*settings, "callbacks=none").run_dir)
    evaluated = learned(train(*settings, "callbacks.eval.every=30").run_dir)
    np.testing.assert_equal(plain, evaluated)


def test_baselines_meet_the_same_first_states():
    run = train(PPO, simulator("Plain", 8), SHORT).run_dir
    policy = rlrun.load(run)
    score = rlrun.evaluate(run, episodes=20, against={"twin": lambda obs, mask: policy.act(obs)})
    np.testing.assert_allclose(score.baselines["twin"].rewards, score.rewards, atol=1e-5)
    assert len(set(score.rewards)) == 20


@pytest.mark.parametrize(
    "settings, words",
    [
        (f"{simulator('Isaac')} env.eval_kwargs.choices=0", "need a second simulator"),
        (
            f"{simulator('Isaac')} callbacks.curriculum={{attribute:bonus,start:0,final:1}}",
            "Only one of this simulator",
        ),
        ("env=CartPole-v1 env.action_limit=1", "for simulators of tensors"),
        ("env=CartPole-v1 n_envs=5000", "at most 4096"),
        ("env=mjlab:Mjlab-Cartpole-Balance", "pip install mjlab"),
    ],
)
def test_what_cannot_work_is_refused_before_training(settings, words):
    with pytest.raises(ConfigError, match=words):
        build(PPO, settings)


def test_a_curriculum_reaches_the_simulator_and_the_evaluations():
    curriculum = "callbacks.curriculum={attribute:bonus,start:0,final:100}"
    run = train(PPO, simulator("Plain"), "total_steps=288 log_every=48", curriculum)
    assert episodes(run.run_dir)[-1][0] > 100 > episodes(run.run_dir)[0][0]


def test_unbounded_actions_get_a_limit_where_the_algorithm_needs_one():
    run = train(QUICK["sac-fast"], simulator("Mjlab"), SHORT).run_dir
    assert rlrun.load(run).spaces.actions.high == [1.0]
    assert rlrun.evaluate(run).mean_reward < 0


@needs("onnxruntime")
@needs("imageio_ffmpeg")
def test_it_is_exported_and_filmed(cli):
    run = train(PPO, simulator("Mjlab"), SHORT).run_dir
    assert cli("export", run)[0] == 0
    code, _, err = cli("video", run)
    assert code == 0, err


@pytest.mark.ci
def test_a_million_copies():
    settings = "algo=a2c algo.hidden=[4] algo.n_steps=2 total_steps=2097152 callbacks=none"
    assert train(settings, simulator("Plain", 2**20)).parts.algorithm.n_updates == 1


def test_defaults_follow_the_number_of_copies():
    robot = configure("algo=ppo preset=ppo/robot", simulator("Plain", 1024))
    assert (robot.algo["batch_size"], robot.total_steps) == (1024 * 6, 1024 * 24 * 1500)
    assert robot.callbacks["eval"]["every"] == robot.total_steps // 10
    assert robot.log_every == 1024 * 24
    general = configure("algo=ppo", simulator("Plain", 4096))
    assert (general.algo["n_steps"], general.algo["batch_size"]) == (32, 4096 * 8)
    own = "algo.batch_size=256 log_every=1000 callbacks.eval.every=10000 total_steps=200000"
    given = configure("algo=ppo", simulator("Plain", 4096), own)
    assert (given.algo["batch_size"], given.log_every, given.total_steps) == (256, 1000, 200_000)
    assert given.callbacks["eval"]["every"] == 10_000


def test_a_task_of_mjlab_is_made_from_its_id(monkeypatch):
    def load_env_cfg(task):
        return SimpleNamespace(scene=SimpleNamespace(num_envs=1), rewards={"alive": {"weight": 1}})

    def make(cfg, device, render_mode):
        made.append(cfg)
        return simulators.Mjlab(cfg.scene.num_envs)

    made = []
    for name in ("mjlab", "mjlab.tasks", "mjlab.tasks.registry", "mjlab.envs"):
        monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
        module.list_tasks, module.load_env_cfg = lambda: ["Mjlab-Walk"], load_env_cfg
        module.ManagerBasedRlEnv = make
    settings = "algo=ppo env=mjlab:Mjlab-Walk n_envs=8 algo.hidden=[8] total_steps=192"
    config = configure(settings, "env.kwargs.rewards.alive.weight=2")
    assert config.env.vector and config.algo["lr_schedule"] == "adaptive"
    train(settings, "env.kwargs.rewards.alive.weight=2")
    assert made[0].scene.num_envs == 8 and made[0].rewards == {"alive": {"weight": 2}}
    with pytest.raises(ConfigError, match=r"mean env\.kwargs\.rewards\.alive"):
        build(settings, "env.kwargs.rewards.alife.weight=2")
    with pytest.raises(ConfigError, match="Did you mean mjlab:Mjlab-Walk"):
        build("algo=ppo env=mjlab:Mjlab-Wolk")
