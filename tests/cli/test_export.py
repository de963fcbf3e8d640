import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rlrun
from rlrun.spaces.actions import Actions
from tests import memory_envs
from tests.data_envs import anything
from tests.networks import DROPOUT
from tests.support import QUICK, in_ci, quick, tiny, train

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

BRIEF = "total_steps=60 callbacks=none"


class Everything(gym.Env):
    """Random observations of every kind, and actions that neither start at 0 nor span [-1, 1]."""

    def __init__(self, actions, picture=False):
        self.observation_space = spaces.Dict(
            far=spaces.Box(1000, 1001, (2, 2), np.float64),
            pair=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)]),
            dials=spaces.MultiDiscrete([2, 3], start=[5, 0]),
            **({"picture": spaces.Box(0, 255, (9, 8, 3), np.uint8)} if picture else {}),
        )
        self.action_space = {
            "discrete": spaces.Discrete(4, start=7),
            "multi": spaces.MultiDiscrete([[2, 3]], start=[[1, -4]]),
            "binary": spaces.MultiBinary(3),
            "box": spaces.Box(np.float32([[0, -50]]), np.float32([[1, 9]])),
            "open": spaces.Box(-np.inf, np.inf, (2,), np.float64),
        }[actions]

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(np.sum(action)), False, False, {}


def exported(cli, *settings):
    run = train(*settings, BRIEF).run_dir
    code, out, err = cli("export", run)
    assert code == 0 and "Verified" in out, err
    return rlrun.load(run), onnxruntime.InferenceSession(run / "policy.onnx")


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
def test_every_algorithm_on_either_backend(cli, case):
    policy, session = exported(cli, quick(case), "normalize.obs=true algo.activation=tanh")
    batch = np.random.default_rng(0).normal(0, 0.5, (50, policy.spaces.observations.width))
    (actions,) = session.run(["action"], {"obs": batch.astype(np.float32)})
    np.testing.assert_allclose(actions, [policy.act(obs) for obs in batch], atol=1e-5)


@pytest.mark.parametrize(
    ("case", "actions", "more"),
    [
        ("dqn-fast", "discrete", "algo.dueling=true"),
        ("a2c-fast", "multi", "env.frame_stack=3"),
        ("pg-fast", "binary", "algo.hidden=[]"),
        ("sac-fast", "box", ""),
        ("ppo-fast", "open", ""),
        in_ci("td3-torch", "box", "env.kwargs.picture=true env.frame_stack=2"),
    ],
)
def test_every_kind_of_space(cli, case, actions, more):
    env = f"env={__file__}:Everything env.kwargs.actions={actions} normalize.obs=true"
    _, session = exported(cli, QUICK[case], env, more)
    assert {"obs.far", "obs.pair.0", "obs.dials"} <= {each.name for each in session.get_inputs()}


@pytest.mark.parametrize(
    "settings",
    [
        "algo=linucb env=bandit-linear",
        "algo=lints env=bandit-items backend=torch",
        f"algo=linucb {tiny('Spot')} algo.intercept=false",
    ],
)
def test_bandits(cli, settings):
    _, session = exported(cli, settings)
    assert [each.type for each in session.get_outputs()] == ["tensor(int64)"]


@pytest.mark.ci
def test_a_users_network(cli):
    policy, session = exported(cli, quick("sac-torch"), DROPOUT)
    batch = np.random.default_rng(0).normal(0, 0.5, (50, 3)).astype(np.float32)
    (actions,) = session.run(["action"], {"obs": batch})
    np.testing.assert_allclose(actions, [policy.act(obs) for obs in batch], atol=1e-5)


@pytest.mark.sampled
@pytest.mark.parametrize(("case", "shape"), [("ppo-fast", "[9,12,3]"), ("sac-torch", "[37,40,1]")])
def test_both_built_in_cnns(cli, case, shape):
    policy, session = exported(cli, quick(case, "Spot"), f"env.kwargs.shape={shape}")
    images = np.random.default_rng(0).integers(256, size=(20, *json.loads(shape)), dtype=np.uint8)
    (actions,) = session.run(["action"], {"obs": images})
    np.testing.assert_allclose(actions, [policy.act(obs) for obs in images], atol=1e-5)


def test_the_mask_is_obeyed(cli):
    _, session = exported(cli, "algo=maskable_ppo env=Taxi-v4")
    (actions,) = session.run(None, {"obs": np.full(6, 123), "mask": np.eye(6, dtype=bool)})
    assert actions.tolist() == list(range(6))


def test_a_file_that_would_act_otherwise_is_not_written(cli, monkeypatch):
    run = train(quick("sac-fast"), BRIEF).run_dir
    Path("old.onnx").write_text("kept")
    decode = Actions.decode
    monkeypatch.setattr(Actions, "decode", lambda self, action: decode(self, 0.99 * action))
    code, _, err = cli("export", run, "--out", "old.onnx")
    assert code == 1 and "nothing was written" in err and Path("old.onnx").read_text() == "kept"
    assert "must end in .onnx" in cli("export", run, "--out", run / "run.json")[2]


OWN_ALGORITHM = """
import numpy as np, torch, rlrun

class Left(rlrun.TorchLearner):
    def build(self):
        self.network = torch.nn.Linear(1, 1)

    def act(self, obs, mask, noise):
        return np.zeros((len(obs["vector"]), 1), int)

class Idle(rlrun.Algorithm):
    learners = {"torch": Left}

    def cadence(self, n_envs):
        return rlrun.Cadence(10, 10, "total_steps")

    def update(self, before, step):
        return {}
"""


def test_a_learner_of_your_own_is_refused_with_another_way_to_act(cli):
    Path("mine/algo").mkdir(parents=True)
    Path("mine/idle.py").write_text(OWN_ALGORITHM)
    Path("mine/algo/idle.yaml").write_text("_target_: idle.Idle")
    assert cli("--config-dir", "mine", "algo=idle", "name=x", *BRIEF.split())[0] == 0
    code, _, err = cli("export", "runs/x_1")
    assert code == 2 and "your Left" in err and "rlrun.load(RUN).act(obs)" in err
    assert not Path("runs/x_1/policy.onnx").exists()
    assert rlrun.load("runs/x_1").act(np.zeros(4)) == 0


@pytest.mark.parametrize(
    "settings",
    [
        f"algo.recurrent=lstm {memory_envs.env('Cue', sees='dict', masked=True)} env.frame_stack=2",
        f"algo.recurrent=gru {memory_envs.env('Panel', mask='dict')} normalize.obs=true",
        in_ci(f"algo.recurrent=lstm {memory_envs.env('Cue')} {DROPOUT} backend=torch"),
    ],
)
def test_memory_goes_in_and_out_and_a_wrong_state_is_caught(cli, settings, monkeypatch):
    policy, session = exported(cli, QUICK["ppo-fast"], settings, "algo.ortho_init=false")
    assert (session.get_inputs()[-1].name, session.get_outputs()[-1].name) == (
        "state",
        "next_state",
    )
    assert session.get_inputs()[-1].shape == ["batch", policy.memory_size]
    if "Panel" in settings:
        real = rlrun.export.ops._cell
        forgetful = lambda g, cell, w, x, state: real(g, cell, w, x, g.op("Sub", state, state))  # noqa: E731
        monkeypatch.setattr("rlrun.export.ops._cell", forgetful)
        code, _, err = cli("export", next(Path("runs").iterdir()))
        assert code == 1 and "so nothing was written" in err


@pytest.mark.parametrize(("case", "parts"), [("ppo-fast", "mixed"), ("sac-torch", "boxes")])
def test_structured_actions_have_an_output_for_each_part(cli, case, parts):
    policy, session = exported(cli, QUICK[case], memory_envs.env("Panel", parts=parts))
    names = [output.name for output in session.get_outputs()]
    found = dict(zip(names, session.run(None, {"obs": np.arange(3)}), strict=True))
    actions = policy.act_batch(np.arange(3))
    np.testing.assert_allclose(found.pop("action.dial"), actions["dial"], atol=1e-5)
    if parts == "mixed":
        expected = [*actions["gears"], actions["levers"]]
        assert list(found) == ["action.gears.0", "action.gears.1", "action.levers"]
        np.testing.assert_equal(list(found.values()), expected)
    else:
        np.testing.assert_allclose(found["action.more.0"], actions["more"][0], atol=1e-6)


@pytest.mark.parametrize("algo", ["algo=dqn", "algo=ppo", "algo=linucb"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_observation_never_gives_an_illegal_action(cli, algo, bad):
    _, session = exported(cli, algo, anything(masked=True))
    dtype = np.float64 if "linucb" in algo else np.float32
    inputs = {"obs": np.full((4, 3), bad, dtype), "mask": np.eye(4, dtype=bool)}
    assert session.run(["action"], inputs)[0].tolist() == [0, 1, 2, 3]
