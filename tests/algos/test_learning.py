"""Each algorithm improves its policy: quickly on tiny envs, and in CI on real ones."""

import json

import pytest

from tests.support import QUICK, logged, quick, run_process, train

SETTINGS = {
    "dqn": "total_steps=1200 algo={train_freq:2,batch_size:32}",
    "pg": "total_steps=2400 n_envs=4",
    "a2c": "total_steps=2400 n_envs=4",
    "ppo": "total_steps=1600 n_envs=2",
    "sac": "total_steps=600 algo={train_freq:2,batch_size:32,ent_coef_init:0.1}",
    "td3": "total_steps=600 algo={train_freq:1,batch_size:32,noise_type:normal,noise_std:0.5}",
    "pqn": "total_steps=2400 n_envs=4",
}
SETTINGS |= dict.fromkeys(["discrete_sac", "tqc", "crossq"], SETTINGS["sac"])
SETTINGS |= {"qr_dqn": SETTINGS["dqn"], "ddpg": SETTINGS["td3"]}


@pytest.mark.ci
@pytest.mark.parametrize("case", QUICK)
def test_normalisation_finds_a_small_signal_and_travels_with_each_checkpoint(cli, case):
    trainer = train(
        quick(case, "NearThousand"),
        SETTINGS[case.partition("-")[0]],
        "normalize.obs=true algo={lr:0.01,gamma:0} callbacks.eval.every=200",
    )
    scores = list(logged(trainer.run_dir, "eval/mean_reward").values())
    assert max(scores) == 10
    for checkpoint, expected in (("best", 10), ("last", scores[-1])):
        out = cli("eval", trainer.run_dir, "--checkpoint", checkpoint, "--seed", 0, "--json")[1]
        assert json.loads(out)["mean_reward"] == expected
    assert trainer.parts.policy.scaler.moments.count == trainer.manifest["step"]


@pytest.mark.ci
@pytest.mark.parametrize(
    ("case", "shape"),
    [("ppo-torch", "[12,12,3]"), ("ppo-fast", "[12,12,3]"), ("dqn-fast", "[3,12,12]")],
)
def test_a_cnn_learns_from_images(case, shape):
    settings = f"env.kwargs.shape={shape} total_steps=1000 algo={{lr:0.002,gamma:0,batch_size:32}}"
    trainer = train(quick(case, "Spot"), settings)
    assert any("cnns" in name for name in trainer.parts.algorithm.learner.weights())
    assert trainer.manifest["best_mean_reward"] >= 9.5


@pytest.mark.ci
@pytest.mark.parametrize(
    ("command", "least"),
    [
        ("algo=dqn env=CartPole-v1", 475),
        ("algo=pg env=CartPole-v1", 475),
        ("algo=a2c env=CartPole-v1", 475),
        ("algo=ppo env=CartPole-v1", 475),
        ("algo=ppo env=Pendulum-v1", -220),
        ("algo=sac env=Pendulum-v1", -200),
        ("algo=td3 env=Pendulum-v1", -200),
        ("algo=maskable_ppo env=Taxi-v4", 7),
        ("algo=qr_dqn env=MountainCar-v0", -115),
        ("algo=pqn env=CartPole-v1", 475),
        ("algo=sac env=CartPole-v1", 475),
        ("algo=tqc env=Pendulum-v1", -200),
        ("algo=crossq env=Pendulum-v1", -200),
        ("algo=ddpg env=Pendulum-v1", -200),
        ("algo=recurrent_ppo env=CartPoleNoVel-v1", 475),
    ],
)
def test_presets_learn(command, least):
    assert run_process(*command.split(), "name=x").returncode == 0
    scored = run_process("eval", "runs/x_1", "--episodes", 100, "--json")
    assert json.loads(scored.stdout)["mean_reward"] >= least
