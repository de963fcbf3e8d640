import json

import numpy as np
import pytest
from gymnasium import spaces

import rlrun
from rlrun.errors import RunError
from rlrun.spaces.describing import describe_observations
from rlrun.spaces.structured import describe_actions
from tests.support import ON_POLICY, QUICK, quick, train
from tests.tiny_envs import Strict


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
@pytest.mark.parametrize("sees", Strict.OBSERVATIONS)
def test_every_observation_space_trains_and_loads(case, sees):
    backend = "backend=auto" if sees == "nested" else ""
    trainer = train(quick(case, "Strict"), f"env.kwargs.sees={sees} total_steps=48", backend)
    policy, env = rlrun.load(trainer.run_dir, "last"), trainer.context.envs[0]
    obs, _ = env.reset(seed=1)
    assert trainer.manifest["n_updates"] > 0 and env.action_space.contains(policy.act(obs))
    np.testing.assert_array_equal(policy.act(obs), trainer.parts.policy.act(obs))


@pytest.mark.sampled
@pytest.mark.parametrize("case", ON_POLICY)
@pytest.mark.parametrize("does", ["multi", "binary", "box", "open"])
def test_the_env_gets_only_members_of_its_action_space(case, does):
    settings = f"env.kwargs.does={does} total_steps=48 algo.log_std_init=2"
    trainer = train(quick(case, "Strict"), settings, "callbacks.eval.deterministic=false")
    assert trainer.manifest["status"] == "finished"  # the env asserts it at every step


def test_actions_are_shifted_and_rescaled_by_dimension():
    def decode(name, action):
        return describe_actions(Strict.ACTIONS[name]).decode(np.array(action))

    assert decode("discrete", [2]) == 7
    assert decode("multi", [0, 2, 3, 0]).tolist() == [[1, 1], [3, 7]]
    assert decode("box", [-1, 0.5]).tolist() == [0, 0]
    assert decode("box", [9, -9]) == pytest.approx([0.1, -30])
    assert decode("open", [0, 40]).tolist() == [0.5, 40] and decode("open", [0, -4])[1] == 0


def test_the_largest_float_is_no_bound():
    largest = np.finfo(np.float32).max
    actions = describe_actions(spaces.Box(-largest, largest, (1,)))
    assert actions.unbounded == [0] and actions.decode(np.array([0.5])) == 0.5


def test_a_nested_observation_by_hand():
    encoding, left_out = describe_observations(Strict.OBSERVATIONS["nested"])
    image = np.arange(8 * 9 * 3, dtype=np.uint8).reshape(8, 9, 3)
    obs = {"image": image, "mission": "go", "parts": ([1, 0], {"grid": [6, 1]})}
    encoded = encoding.encode(obs)
    assert list(left_out) == ["mission"]
    assert encoded["vector"].tolist() == [1, 0, 0, 1, 1, 0, 0]
    assert encoded["image0"].dtype == np.uint8 and (encoded["image0"][2] == image[:, :, 2]).all()
    with pytest.raises(RunError, match=r"\['grid'\] is 7, and its space has only .* 5..6"):
        encoding.encode(obs | {"parts": ([1, 0], {"grid": [7, 1]})})
    with pytest.raises(RunError, match=r"has shape \(3, 9, 8\)"):
        encoding.encode(obs | {"image": image.T})


@pytest.mark.parametrize(
    ("space", "shapes"),
    [
        (spaces.Box(0, 255, (20, 30, 3), np.uint8), {"image0": (3, 20, 30)}),
        (spaces.Box(0, 255, (4, 20, 30), np.uint8), {"image0": (4, 20, 30)}),
        (spaces.Box(0, 255, (20, 30), np.uint8), {"image0": (1, 20, 30)}),
        (spaces.Box(0, 255, (4, 20, 30, 3), np.uint8), {"image0": (12, 20, 30)}),
        (spaces.Box(0, 1, (8, 8, 12), np.uint8), {"image0": (12, 8, 8)}),
        (spaces.Box(0, 1, (20, 30, 1)), {"image0": (1, 20, 30)}),
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), {"vector": (147,)}),
        (spaces.Box(-1, 1, (20, 30, 3)), {"vector": (1800,)}),
        (spaces.Box(-1, 1, ()), {"vector": (1,)}),
    ],
)
def test_what_counts_as_an_image(space, shapes):
    encoding, _ = describe_observations(space)
    assert encoding.shapes == shapes
    assert {name: part.shape for name, part in encoding.encode(space.sample()).items()} == shapes


def test_an_unusable_entry_gets_a_notice(cli):
    code, _, err = cli(
        *quick("ppo-torch", "Strict").split(), "env.kwargs.sees=nested", "total_steps=16"
    )
    assert code == 0 and "Leaving out mission (Text)" in err


def test_stacked_frames_in_the_buffer_and_in_a_loaded_policy():
    trainer = train(
        quick("dqn-fast", "Counter"), "env.frame_stack=3 env.kwargs.length=3 total_steps=4"
    )
    columns = trainer.parts.buffer.columns
    assert columns.vector[:4].tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [0, 0, 0]]
    assert columns.next_vector[2].tolist() == [1, 2, 3]
    policy = rlrun.load(trainer.run_dir)
    assert policy.act([[0], [1], [2]]) in (0, 1)
    with pytest.raises(ValueError, match="last 3 observations"):
        policy.act([0])


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
def test_normalised_rewards_are_reported_raw_and_constants_stay_finite(cli, case):
    trainer = train(
        quick(case, "Counter"),
        "env.kwargs={length:10,reward:100,constant:true} normalize={obs:true,reward:true}",
        "total_steps=64",
        "algo.n_steps=1" if case in ON_POLICY else f"algo.batch_size={1 + ('crossq' in case)}",
    )
    assert trainer.parts.recorder.rollout_metrics()["rollout/ep_rew_mean"] == 1000
    assert json.loads(cli("eval", trainer.run_dir, "--json")[1])["mean_reward"] == 1000
    assert trainer.parts.buffer.rewards(np.array([0]))[0] < 1


def test_an_entry_that_would_leave_the_policy_blind_is_refused_unless_it_is_dropped(cli):
    inbox = "env=tests.fixture_envs:InboxOfTexts env.kwargs={password:a,template:b} total_steps=16"
    settings = f"{QUICK['a2c-fast']} {inbox}".split()
    code, _, err = cli(*settings)
    assert code == 2 and "mail, a Sequence" in err and "'env.drop=[mail]'" in err
    assert cli(*settings, "env.drop=[mail]")[0] == 0
    code, _, err = cli(*settings, "env.drop=[male]")
    assert code == 2 and "mail" in err
