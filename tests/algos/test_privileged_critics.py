"""`env.critic_only`, and PPO's adaptive rate."""

import gymnasium as gym
import numpy as np
import pytest

import rlrun
from rlrun.errors import ConfigError
from tests.support import (
    BACKENDS,
    QUICK,
    assert_same_run,
    build,
    in_ci,
    learned,
    logged,
    needs,
    train,
)


class Windfall(gym.Env):
    """The action should copy `target`. `luck` adds far more to the reward, whatever is done."""

    observation_space = gym.spaces.Dict(
        luck=gym.spaces.Box(-1, 1, (1,)), target=gym.spaces.Box(-1, 1, (1,))
    )
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        luck, target = self.np_random.uniform(-1, 1, (2, 1)).astype(np.float32)
        self.shown = {"luck": luck, "target": target}
        return self.shown, {}

    def step(self, action):
        reward = 10 * self.shown["luck"][0] - (action[0] - self.shown["target"][0]) ** 2
        return self.shown, float(reward), True, False, {}


ENV = f"env={__name__}:Windfall"
PRIVILEGED = f"{ENV} env.critic_only=[luck]"
SETTINGS = {
    "ppo": "algo=ppo algo.n_steps=128 algo.batch_size=32 algo.lr=0.005 total_steps=2560",
    "sac": "algo=sac algo.learning_starts=200 algo.batch_size=64 algo.lr=0.005 total_steps=1500",
}


def error_of(run):
    targets = np.linspace(-1, 1, 21, dtype=np.float32)[:, None]
    actions = rlrun.load(run.run_dir, "last").act_batch({"target": targets})
    return float(((actions - targets) ** 2).mean())


@pytest.mark.ci
@pytest.mark.parametrize("backend", ["fast", in_ci("torch")])
@pytest.mark.parametrize("algo", SETTINGS)
def test_a_privileged_critic_helps(algo, backend):
    settings = f"{SETTINGS[algo]} backend={backend} algo.hidden=[32,32] callbacks=none"
    seeing, blind = (
        np.median([error_of(train(settings, env, f"seed={seed}")) for seed in range(3)])
        for env in (PRIVILEGED, f"{ENV} env.drop=[luck]")
    )
    assert seeing < blind / 3


@pytest.mark.sampled
@pytest.mark.parametrize("algo", ["a2c", "sac", "td3", in_ci("tqc"), in_ci("crossq")])
def test_the_backends_agree_and_the_policy_ignores_what_critics_see(algo):
    settings = f"{PRIVILEGED} algo.hidden=[8] total_steps=64 normalize.obs=true env.frame_stack=2"
    fast, torch = (train(QUICK[f"{algo}-{backend}"], settings).run_dir for backend in BACKENDS)
    policy, target = rlrun.load(fast), np.float32([0.3])
    seen = [{"target": target}, {"target": target, "luck": np.float32([np.nan])}]
    assert policy.start().act(seen[0]) == policy.start().act(seen[1])
    widths = {each.shape[1] for name, each in learned(torch).items() if name.endswith("0.weight")}
    assert widths == {each.shape[1] for n, each in learned(fast).items() if n.endswith("0.weight")}
    assert min(widths) == 2 and max(widths) >= 4


@needs("onnxruntime")
@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_the_export_has_no_input_for_them(cli, algo):
    import onnxruntime

    run = train(QUICK[f"{algo}-fast"], PRIVILEGED, "total_steps=64 normalize.obs=true").run_dir
    assert cli("export", run, "--out", "policy.onnx")[0] == 0
    session = onnxruntime.InferenceSession("policy.onnx")
    (given,) = session.get_inputs()
    target = np.float32([[0.3]])
    assert "target" in given.name
    found = session.run(None, {given.name: target})[0]
    np.testing.assert_allclose(found, rlrun.load(run).act_batch({"target": target}), atol=1e-5)


@pytest.mark.parametrize(
    "settings, words",
    [
        (f"algo=ppo {ENV} env.critic_only=[lack]", "luck"),
        (f"algo=ppo {ENV} env.critic_only=[luck,target]", "critic_only"),
        (f"algo=ppo {PRIVILEGED} algo.recurrent=lstm", "algo.recurrent"),
        (f"algo=pg {PRIVILEGED} algo.baseline=false", "no critic"),
        ("algo=ppo algo.lr_schedule=adaptive", "algo.target_kl"),
        ("algo=a2c algo.lr_schedule=adaptive", "algo.lr_schedule"),
    ],
)
def test_refusals(settings, words):
    with pytest.raises(ConfigError, match=words):
        build(settings)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "target_kl, lr, rates",
    [(1e9, 0.001, [1.5**3, 10, 10]), (1e-30, 0.01, [1.5**-3, 1.5**-6, 1.5**-9])],
)
def test_the_adaptive_rate_moves_by_half_after_each_step_but_the_first(
    backend, target_kl, lr, rates
):
    settings = f"{QUICK[f'ppo-{backend}']} algo.lr={lr} algo.lr_schedule=adaptive log_every=16"
    run = train(settings, f"algo.target_kl={target_kl} total_steps=48 callbacks=none")
    found = list(logged(run.run_dir, "train/learning_rate").values())
    assert run.parts.algorithm.n_updates == 12
    np.testing.assert_allclose(found, lr * np.array(rates), rtol=1e-6)


def test_both_resume_exactly(cli):
    settings = f"{QUICK['ppo-fast']} {PRIVILEGED} algo.lr_schedule=adaptive algo.target_kl=0.001"
    whole, cut = (train(settings, f"total_steps={n} schedule_steps=96").run_dir for n in (96, 40))
    assert cli("resume", cut, "total_steps=96")[0] == 0
    assert_same_run(whole, cut)
