"""Models that real SB3 saves act in rlrun as their `predict` does."""

import io
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import rlrun
from tests.data_envs import Anything, anything
from tests.goal_envs import Line
from tests.support import WITH_TESTS, in_ci, manifest, needs, train

sb3 = pytest.importorskip("stable_baselines3")
contrib = pytest.importorskip("sb3_contrib")
vec = pytest.importorskip("stable_baselines3.common.vec_env")

UNEVEN = {"net_arch": {"pi": [9, 7], "vf": [5]}, "activation_fn": torch.nn.GELU}
NARROW_CNN = {"features_extractor_kwargs": {"features_dim": 20}, "net_arch": [6]}


def saved(algo, policy="MlpPolicy", env=None, **options):
    """A model with weights large enough for its actions to vary."""
    kind = getattr(sb3, algo, None) or getattr(contrib, algo)
    small = {"buffer_size": 10} if algo in ("DQN", "SAC", "TD3", "DDPG", "TQC") else {}
    model = kind(policy, env or Anything(), seed=0, device="cpu", **small | options)
    with torch.no_grad():
        for name, parameter in model.policy.named_parameters():
            if parameter.ndim > 1 and ("action_net" in name or "q_net" in name):
                parameter.normal_(0, 2 / parameter.shape[1] ** 0.5)
                parameter -= parameter.mean(tuple(range(1, parameter.ndim)), keepdim=True)
            elif parameter.ndim == 1:
                parameter.normal_(0, 0.01)
    model.save("model.zip")
    return model


def imported(cli, *settings):
    code, _, err = cli("import", "model.zip", *" ".join(["name=x", *settings]).split())
    assert code == 0, err
    return rlrun.load("runs/x_1")


def assert_alike(ours, theirs):
    assert len(np.unique(np.array(theirs))) > 1
    np.testing.assert_allclose(np.array(ours), np.array(theirs), atol=2e-4)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("algo", "policy", "kwargs", "policy_kwargs"),
    [
        ("PPO", "MlpPolicy", {"does": "box"}, UNEVEN),
        ("SAC", "MultiInputPolicy", {"sees": "boxes", "does": "box"}, {"net_arch": [8]}),
        ("DQN", "CnnPolicy", {"sees": "image"}, NARROW_CNN),
        ("MaskablePPO", "MlpPolicy", {"does": "multi", "masked": True}, {}),
        in_ci("PPO", "MlpPolicy", {"sees": "discrete", "masked": True}, {}),
        in_ci("PPO", "MlpPolicy", {"sees": "multi", "does": "binary"}, {"net_arch": []}),
        in_ci("PPO", "MlpPolicy", {"sees": "small_image", "does": "box"}, {}),
        in_ci("PPO", "CnnPolicy", {"sees": "channels_first", "does": "box"}, {}),
        in_ci(
            "PPO",
            "CnnPolicy",
            {"sees": "image", "does": "box"},
            {"share_features_extractor": False},
        ),
        in_ci("PPO", "MultiInputPolicy", {"sees": "dict", "does": "box"}, {}),
        in_ci("A2C", "MlpPolicy", {"sees": "matrix", "does": "multi"}, {}),
        in_ci(
            "MaskablePPO",
            "MultiInputPolicy",
            {"sees": "boxes", "does": "binary", "masked": True},
            {},
        ),
        in_ci("DQN", "MultiInputPolicy", {"sees": "boxes"}, {"activation_fn": torch.nn.SiLU}),
        in_ci(
            "A2C",
            "CnnPolicy",
            {"sees": "floats", "does": "box"},
            {"features_extractor_kwargs": {"normalized_image": True}},
        ),
        in_ci("SAC", "CnnPolicy", {"sees": "image", "does": "box"}, {}),
        in_ci("TD3", "MultiInputPolicy", {"sees": "dict", "does": "box"}, {"net_arch": [8]}),
        in_ci("DDPG", "MlpPolicy", {"does": "box"}, {}),
    ],
)
def test_its_actions_equal_those_of_predict(cli, algo, policy, kwargs, policy_kwargs):
    env = Anything(**kwargs)
    model = saved(algo, policy, env, policy_kwargs=policy_kwargs)
    agent, ours, theirs = imported(cli, anything(**kwargs)), [], []
    for step in range(60):
        obs, env.t = env.reset(seed=step)[0], step
        if policy == "CnnPolicy":  # noise would look the same to a CNN each time
            obs = obs * (np.random.default_rng(step).random(obs.shape[:2]) < 0.01)[..., None]
        masks = {"action_masks": env.action_masks()} if algo == "MaskablePPO" else {}
        ours.append(agent.act(obs, *masks.values()))
        theirs.append(model.predict(obs, deterministic=True, **masks)[0])
    assert_alike(ours, theirs)
    assert manifest("runs/x_1")["algo"].replace("_", "") == algo.lower()
    assert bool(agent.spaces.mask) == (algo == "MaskablePPO")


@pytest.mark.parametrize(
    ("sees", "order", "options"),
    [
        ("box", "normalize", {}),
        ("boxes", "normalize stack", {"norm_obs_keys": ["z"], "clip_obs": 1.0, "epsilon": 0.5}),
        in_ci("matrix", "stack normalize", {"clip_obs": np.inf}),
        in_ci("image", "stack", {}),
        in_ci("small_image", "stack", {}),
    ],
)
def test_vecnormalize_and_frame_stacks(cli, sees, order, options):
    layers = {
        "stack": lambda e: vec.VecFrameStack(e, 2),
        "normalize": lambda e: vec.VecNormalize(e, **options),
    }
    raw, stack = [], 1 + ("stack" in order)

    class Watched(Anything):
        def observe(self):
            raw.append(super().observe())
            return raw[-1]

    env = vec.DummyVecEnv([lambda: Watched(sees, "box")])
    for name in order.split():
        env = layers[name](env)
    policy = {"boxes": "MultiInputPolicy", "image": "CnnPolicy"}.get(sees, "MlpPolicy")
    model = saved("A2C", policy, env).learn(20)
    model.save("model.zip")
    if scaler := model.get_vec_normalize_env():
        code, _, err = cli("import", "model.zip", *anything(sees=sees, does="box").split())
        assert code == 2 and "needs the statistics" in err
        scaler.save("vec_normalize.pkl")
        scaler.training = False
    agent = imported(cli, anything(sees=sees, does="box"), f"env.frame_stack={stack}")
    ours, theirs, obs, done = [], [], env.reset(), [True]
    for _ in range(40):
        if done[0]:
            player = agent.start()
        ours.append(player.act(raw[-1]))
        theirs.append(model.predict(obs, deterministic=True)[0][0])
        obs, _, done, _ = env.step(np.zeros((1, 2)))
    assert_alike(ours, theirs)


class Shrinking(sb3.common.torch_layers.FlattenExtractor):
    pass


@pytest.mark.parametrize(
    ("algo", "options", "settings", "message"),
    [
        ("PPO", {"use_sde": True}, "", "gSDE"),
        ("PPO", {"policy_kwargs": {"activation_fn": torch.nn.LeakyReLU}}, "", "LeakyReLU"),
        ("PPO", {"policy_kwargs": {"features_extractor_class": Shrinking}}, "", "Shrinking"),
        ("RecurrentPPO", {}, "", "holds RecurrentPPO"),
        ("TRPO", {}, "", "holds TRPO"),
        ("TQC", {}, "", "holds TQC"),
        ("PPO", {}, "env.kwargs.sees=matrix", "takes 3 inputs, and this env gives 6"),
        ("PPO", {}, "env.kwargs.sees=boxes", "takes one array"),
        ("PPO", {}, "env.kwargs.does=discrete", "has Box actions"),
        ("PPO", {}, "env.wrappers=[{_target_:gymnasium.wrappers.ClipAction}]", "has Box actions"),
        ("PPO", {}, "algo.activation=relu", "has algo.activation=tanh"),
        ("PPO", {}, "algo=a2c", "algo.name=ppo"),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(cli, algo, options, settings, message):
    saved(
        algo,
        "MlpLstmPolicy" if algo == "RecurrentPPO" else "MlpPolicy",
        Anything(does="box"),
        **options,
    )
    code, _, err = cli("import", "model.zip", *f"{anything(does='box')} {settings}".split())
    assert code == 2 and message in err and not Path("runs").exists()


def test_another_models_statistics_are_not_taken_and_having_none_is_said(cli):
    saved("DQN", max_grad_norm=np.inf)
    code, _, err = cli("import", "model.zip", anything())
    assert code == 0 and "No VecNormalize file" in err and "SB3's defaults" in err
    vec.VecNormalize(vec.DummyVecEnv([Anything])).save("ppo_vecnormalize.pkl")
    assert "Which statistics" in cli("import", "model.zip", anything())[2]


@pytest.mark.parametrize("algo", ["A2C", "DQN"])
def test_statistics_from_another_time_or_model_are_not_taken_unasked(cli, algo):
    env = vec.VecNormalize(vec.DummyVecEnv([Anything]))
    model = saved(algo, env=env).learn(10)
    model.save("best_model.zip")
    model.learn(10, reset_num_timesteps=False).save("final.zip")
    env.save("vec_normalize.pkl")
    saved("DQN").learn(20).save("baseline.zip")
    for name, code in (("best_model", 2), ("baseline", 2), ("final", 0)):
        found, _, err = cli("import", f"{name}.zip", anything())
        assert found == code and "vec_normalize.pkl" in err
    assert cli("import", "best_model.zip", anything(), "--vecnormalize=vec_normalize.pkl")[0] == 0


def rewrite_attributes(change):
    with zipfile.ZipFile("model.zip") as real:
        attributes, weights = real.read("data").decode(), real.read("policy.pth")
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr("data", change(attributes))
        archive.writestr("policy.pth", weights)


def test_a_small_image_in_the_space_of_an_old_gym(cli):
    env = Anything("small_image", "box")
    model = saved("PPO", env=env)
    rewrite_attributes(lambda text: text.replace('"_shape"', '"shape"'))
    agent = imported(cli, anything(sees="small_image", does="box"))
    obs = np.array([env.reset(seed=seed)[0] for seed in range(9)])
    assert_alike(agent.act_batch(obs), model.predict(obs, deterministic=True)[0])


def test_deeply_nested_attributes_get_one_line(cli):
    saved("DQN")
    rewrite_attributes(lambda _: "[" * 100_000)
    code, _, err = cli("import", "model.zip", anything())
    assert code == 2 and "Cannot read model.zip" in err


def stored_algo():
    return yaml.safe_load(Path("runs/x_1/config.yaml").read_text())["algo"]


@pytest.mark.parametrize("n_envs", [1, 2])
def test_the_settings_that_the_zoo_passes_as_objects_are_carried_over(cli, n_envs):
    noise = sb3.common.noise.OrnsteinUhlenbeckActionNoise(np.zeros(2), np.full(2, 0.3))
    rate = sb3.common.utils.ConstantSchedule(7e-5)
    env = vec.DummyVecEnv([lambda: Anything(does="box")] * n_envs)
    options = {"train_freq": 256, "gradient_steps": -1, "policy_kwargs": {"net_arch": [4]}}
    saved("TD3", env=env, learning_rate=rate, action_noise=noise, **options).learn(1).save("model")
    imported(cli, anything(does="box"), "normalize.obs=false")
    expected = {"lr": 7e-5, "noise_type": "ornstein-uhlenbeck", "noise_std": 0.3}
    expected |= dict.fromkeys(["train_freq", "gradient_steps"], 256 * n_envs)
    assert expected.items() <= stored_algo().items()


def test_hindsight_is_carried_over_and_a_schedule_that_is_code_is_listed(cli):
    options = {"n_sampled_goal": 2, "goal_selection_strategy": "final"}
    replay = {"replay_buffer_class": sb3.HerReplayBuffer, "replay_buffer_kwargs": options}
    saved("DQN", "MultiInputPolicy", Line(), learning_rate=lambda left: left / 99, **replay)
    code, _, err = cli("import", "model.zip", "env=tests.goal_envs:Line", "name=x")
    assert code == 0 and "learning_rate: it is saved as code" in err
    assert (options | {"replay": "hindsight"}).items() <= stored_algo().items()


def test_layers_that_an_old_sb3_shared_go_to_the_actor_and_the_critic(cli):
    model = saved("PPO", policy_kwargs={"net_arch": [6]})
    state = model.policy.state_dict()
    old = {n.replace("policy_net", "shared_net"): v for n, v in state.items() if "r.value" not in n}
    torch.save(old, weights := io.BytesIO())
    with zipfile.ZipFile("model.zip") as real:
        attributes = real.read("data")
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr("data", attributes)
        archive.writestr("policy.pth", weights.getvalue())
    obs = np.random.default_rng(0).normal(0, 9, (30, 3))
    assert_alike(
        imported(cli, anything()).act_batch(obs), model.predict(obs, deterministic=True)[0]
    )


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_no_code_in_the_files_runs(cli):
    saved("DQN")
    Path("vecnormalize.pkl").write_bytes(pickle.dumps(Trap()))
    code, _, err = cli("import", "model.zip", anything())
    assert code == 2 and "Cannot read vecnormalize.pkl" in err
    torch.save({"q_net.q_net.0.weight": Trap()}, weights := io.BytesIO())
    with zipfile.ZipFile("model.zip") as real, zipfile.ZipFile("trap.zip", "w") as trap:
        trap.writestr("data", real.read("data"))
        trap.writestr("policy.pth", weights.getvalue())
    code, _, err = cli("import", "trap.zip", anything())
    assert code == 2 and "hold more than tensors" in err and not Path("sprung").exists()


@needs("onnxruntime")
@needs("imageio_ffmpeg")
@pytest.mark.ci
def test_every_verb_takes_the_run_and_importing_needs_no_sb3(cli):
    model = saved("PPO", env="Pendulum-v1", n_steps=64, gamma=0.9).learn(64)
    model.save("model.zip")
    code = (
        "import sys; sys.modules['stable_baselines3'] = sys.modules['sb3_contrib'] = None\n"
        "import rlrun; rlrun.import_sb3('model.zip', 'Pendulum-v1', name='x')"
    )
    subprocess.run([sys.executable, "-c", code], check=True, env=WITH_TESTS)
    assert json.loads(cli("eval", "runs/x_1", "--json", "--episodes=1")[1])["step"] == 64
    for verb in ("video", "export", "ls"):
        assert cli(verb, "runs/x_1")[0] == 0
    for more in ([], ["total_steps=999"]):
        assert "init_from=runs/x_1" in cli("resume", "runs/x_1", *more)[2]
    run = train("algo=ppo env=Pendulum-v1 init_from=runs/x_1 total_steps=1 callbacks=none")
    obs = np.float32([[1, 0, 2]])
    value = model.policy.predict_values(torch.from_numpy(obs)).item()
    assert run.parts.algorithm.values({"vector": obs}).item() == pytest.approx(value, abs=1e-5)
    deviation = np.exp(run.parts.policy.get_weights()["log_std"]) * 2
    assert deviation == pytest.approx(model.policy.log_std.exp().item())
