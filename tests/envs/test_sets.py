"""Observations that hold sets, and actions that pick from one."""

from contextlib import closing

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, GraphInstance, Sequence
from hypothesis import given, settings
from hypothesis import strategies as st

import rlrun
from rlrun import ConfigError, RunError
from rlrun.assemble.plan import make_plan
from rlrun.spaces.describing import SetKeys, describe_observations
from rlrun.spaces.scalers import scaler_for
from tests.device import use_stand_in
from tests.set_envs import PICKING, Bids, Toll
from tests.support import (
    BACKENDS,
    QUICK,
    assert_same_run,
    build,
    configure,
    in_ci,
    learned,
    manifest,
    needs,
    quick,
    train,
)

SMALL = "algo.hidden=[32] algo.entity_width=32 name=x"
TESTED = "callbacks.eval={every:100000,episodes:2,test_episodes:100,test_steps:2000}"
PPO = f"algo=ppo {SMALL} {TESTED} n_envs=8 total_steps=4000 algo.n_steps=16 algo.lr=3e-3"
PPO += " algo.gamma=0 algo.n_epochs=3 algo.activation=relu"
DQN = f"algo=dqn {SMALL} {TESTED} n_envs=4 total_steps=4000 algo.gamma=0 algo.lr=3e-3"
DQN += " algo.learning_starts=100 algo.batch_size=32"
BRIEF = f"{SMALL} total_steps=64 normalize.obs=true callbacks.eval.test_episodes=3"


def score(run):
    return manifest(run.run_dir)["test"]["mean_reward"]


def layout(space, **keys):
    return describe_observations(space, sets=SetKeys(**keys))[0]


def test_a_graph_is_encoded_as_items_flags_and_pairs():
    graph = GraphInstance(np.array([[3], [4]]), np.array([1, 1, 0]), [[0, 1], [0, 1], [1, 1]])
    vector = layout(Toll.observation_space, max_entities=3).encode(graph)["vector"]
    pairs = np.zeros((3, 3, 3))
    pairs[0, 1], pairs[1, 1] = [1, 0, 2], [1, 1, 0]
    assert vector.tolist() == [3, 4, 0, 1, 1, 0, *pairs.ravel()]


@pytest.mark.parametrize(
    ("nodes", "edges", "links", "message"),
    [
        ([[1]] * 4, None, None, "has 4 items, and room for 3. Set a higher env.max_entities"),
        ([[np.nan]], None, None, "in an item of the observation, it holds NaN"),
        ([[1, 2]], None, None, r"has shape \(2,\)"),
        ([[1]], [0], [[0, 1]], "an edge to a node that it does not have"),
        ([[1]], [0, 1], [[0, 0]], "a pair in edge_links for each"),
        ([[1]], [2], [[0, 0]], "in an edge of the observation, it is 2"),
        (None, None, None, "is not a set of items"),
    ],
)
def test_a_faulty_set_is_named(nodes, edges, links, message):
    with pytest.raises(RunError, match=message):
        layout(Toll.observation_space, max_entities=3).encode(GraphInstance(nodes, edges, links))


def test_items_share_their_statistics_and_padding_never_counts():
    space = Dict(a=Box(0, 9, (1,)), b=Sequence(Box(0, 9, (1,))))
    own = layout(space, max_entities=4)
    samples = [{"a": [0], "b": [[1], [3], [5]]}, {"a": [4], "b": []}, {"a": [2], "b": [[7]]}]
    scaler = scaler_for(own)
    for each in samples:
        scaler.add(own.encode(each)["vector"][None])
    np.testing.assert_allclose(scaler.shift, [2, 4, 4, 4, 4, 0, 0, 0, 0])
    np.testing.assert_allclose(scaler.scale**-2, [8 / 3, 5, 5, 5, 5, 1, 1, 1, 1], rtol=1e-6)


@pytest.mark.ci
@pytest.mark.parametrize("backend", BACKENDS)
def test_neither_order_nor_padding_changes_a_value(backend):
    common = f"algo=dqn backend={backend} {PICKING} {BRIEF} algo.attention_layers=2"
    common += " algo.learning_starts=32 algo.dueling=true env.kwargs={form:graph,most:6}"
    narrow = train(common).parts
    with closing(build(common, "env.kwargs.slots=19")) as run:
        wide = run.parts
        wide.policy.load_state_dict(narrow.policy.state_dict())

        def values(parts, obs):
            vector = parts.policy.spaces.observations.encode(obs)["vector"][None]
            return parts.algorithm.all_values({"vector": parts.policy.scaler(vector)})[0]

        @settings(max_examples=25)
        @given(st.integers(0, 10**6))
        def holds(seed):
            obs = Bids("graph", most=6).reset(seed=seed)[0]
            nodes, edges, links = obs["bids"]
            order = np.random.default_rng(seed).permutation(len(nodes))
            graph = GraphInstance(nodes[order], edges[::-1], np.argsort(order)[links[::-1]])
            other = obs | {"bids": graph, "others": obs["others"][::-1]}
            expected = values(narrow, obs)[order]
            np.testing.assert_allclose(values(wide, other)[: len(order)], expected, atol=2e-6)
            assert len({*expected}) == len(expected)

        holds()


@pytest.mark.ci
@pytest.mark.parametrize(
    "case",
    [
        f"{PPO} env.kwargs.form=dicts",
        f"{DQN} env.kwargs={{form:padded,wait:true}} algo.dueling=true",
        in_ci(f"{PPO} backend=torch normalize.obs=true"),
        in_ci(f"{PPO} algo=a2c algo.n_steps=4 total_steps=12000".replace(" algo.n_epochs=3", "")),
        in_ci(f"{DQN} algo._target_=tests.set_envs:ByOps"),
        in_ci(f"{DQN} algo.network._target_=tests.networks:OwnScorer algo.lr=0.02"),
    ],
)
def test_it_learns_to_pick_and_scales_up(case):
    run = train(case, PICKING)
    assert score(run) > 3.5  # of 4, where random play gets 2.1
    larger = rlrun.evaluate(run.run_dir, episodes=50, kwargs={"most": 9}, against="random")
    assert larger.mean_reward > 2.8 > 1.6 > larger.against["random"]["mean_reward"]


@pytest.mark.ci
def test_it_hears_along_edges_and_only_with_attention():
    toll = "env=tests.set_envs:Toll env.picks=obs total_steps=1500"
    assert score(train(PPO, toll)) == 1
    assert score(train(PPO, toll, "algo.attention_layers=0 total_steps=500")) < 0.5


@pytest.mark.ci
@pytest.mark.parametrize("more", ["", "algo=recurrent_ppo", "env.kwargs.choices=true"])
def test_it_learns_from_a_set_without_picking(more):
    assert score(train(PPO, "env=tests.set_envs:Mean total_steps=8000", more)) > -0.12


@pytest.mark.ci
@pytest.mark.parametrize("case", [each for each in QUICK if each.endswith("fast")])
def test_every_algorithm_takes_a_set(case):
    choices = "Pendulum" not in quick(case)
    run = train(QUICK[case], BRIEF, f"env=tests.set_envs:Mean env.kwargs.choices={choices}")
    assert manifest(run.run_dir)["n_updates"] and score(run) > -2


def test_a_loaded_policy_takes_any_size_and_never_picks_an_empty_slot():
    policy = rlrun.load(train(quick("ppo-fast"), BRIEF, PICKING).run_dir)
    seen = [Bids(most=11).reset(seed=seed)[0] for seed in range(30)]
    actions = [policy.act(obs) for obs in seen]
    assert max(actions) > 3 and actions == policy.act_batch(seen).tolist()
    for obs, action in zip(seen, actions, strict=True):
        count = len(obs["bids"])
        assert policy.act(obs, deterministic=False) < count
        assert policy.start().act(obs, np.arange(11) < count) == action < count


def test_validation_the_test_and_a_warm_start_may_have_other_sizes():
    sizes = "env.eval_kwargs.most=6 env.test_kwargs.most=9"
    run = train(quick("ppo-fast"), BRIEF, PICKING, sizes)
    assert score(run) == rlrun.evaluate(run.run_dir, episodes=3).mean_reward
    again = f"init_from={run.run_dir} env=tests.set_envs:Bids env.kwargs.most=7"
    with closing(build("algo=ppo", again)) as started:
        weights = started.parts.policy.get_weights()
    np.testing.assert_equal(weights, rlrun.load(run.run_dir).get_weights())


@needs("onnxruntime")
@pytest.mark.parametrize(
    "more",
    [
        "env.kwargs={form:graph,wait:true} env.max_entities=4",
        in_ci("env.kwargs={form:dicts,masks:true}"),
        in_ci("env.kwargs={form:padded,wait:true} env.critic_only=[side]"),
        in_ci("algo.network._target_=tests.networks:OwnScorer backend=torch"),
    ],
)
def test_the_export_acts_alike_at_another_size(more):
    import onnxruntime

    run = train(quick("ppo-fast"), BRIEF, PICKING, more, "algo.ortho_init=false")
    keys = {"max_entities": 7} if "max_entities" in more else {}
    path = rlrun.export_onnx(run.run_dir, "p.onnx", kwargs={"most": 7}, **keys)  # which verifies
    inputs = {each.name: each.shape for each in onnxruntime.InferenceSession(path).get_inputs()}
    assert inputs.get("obs.bids", inputs.get("obs.bids.row")) == ["batch", 7, 2]
    assert ("mask" in inputs) == ("masks" in more)


@pytest.mark.ci
def test_workers_change_nothing():
    common = quick("ppo-fast"), BRIEF, PICKING, "n_envs=3 env.test_kwargs.most=6"
    alone, shared = (train(*common, f"env.workers={count}") for count in (0, 2))
    assert_same_run(alone.run_dir, shared.run_dir)
    assert score(alone) == score(shared)


@pytest.mark.parametrize("mode", ["SameStep", in_ci("NextStep")])
def test_a_vector_env_picks_only_present_items(mode):
    env = f"env=tests.set_envs:many_bids env.vector=true env.kwargs.mode={mode} env.picks=bids"
    buffer = learned(train(quick("dqn-fast"), BRIEF, "n_envs=2", env).run_dir)
    masks = next(array for name, array in buffer.items() if name.endswith("next_mask"))
    assert {*masks[:60].sum(axis=1)} == {1, 2, 3, 4}


@pytest.mark.ci
def test_the_path_of_a_gpu_learns_what_the_cpu_does(monkeypatch):
    common = quick("ppo-torch"), BRIEF, PICKING, "env.kwargs.form=graph total_steps=128"
    expected = rlrun.load(train(*common).run_dir, "last").get_weights()
    graphs = use_stand_in(monkeypatch)
    found = learned(train(*common).run_dir)
    assert graphs.n_replays > 50
    for name in (name for name in expected if name.startswith("actor")):
        np.testing.assert_allclose(found[f"policy/weights/{name}"], expected[name], atol=1e-5)


@pytest.mark.ci
def test_a_budget_is_kept_among_items():
    run = train(PPO, PICKING, "env.constraints.cost=3 total_steps=1000")
    assert manifest(run.run_dir)["test"]["feasible"]


@pytest.mark.parametrize("preset", ["", "preset=general"])
def test_the_general_preset_is_gentler_with_sets(preset):
    plan = make_plan(configure("algo=dqn algo.n_steps=7", PICKING, preset))
    assert (plan.algorithm.lr, plan.algorithm.n_steps) == (5e-4, 7)
    assert make_plan(configure("algo=ppo", PICKING, preset)).algorithm.n_epochs == 3


@pytest.mark.ci
def test_the_mask_shows_that_the_action_picks(cli):
    bids = "algo=ppo", "env=tests.set_envs:Bids"
    with closing(build(*bids, "env.kwargs={masks:true,wait:true}")) as run:
        assert run.parts.policy.spaces.picked.entry.name == "bids"
    with closing(build(*bids, "env.kwargs.masks=true env.picks=false")) as run:
        assert not run.parts.policy.spaces.picked
    said = cli("check", *bids, "env.kwargs={masks:true,form:padded}", "env.drop=[others]")[1]
    assert "'env.entities=[bids]' env.picks=bids" in said
    said = cli("check", "algo=ppo", "env=tests.set_envs:Toll")[1]
    assert "set env.picks=obs" in said


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("algo=sac", "cannot use env.picks. These would do: .*dqn"),
        ("algo=recurrent_ppo", "algo.recurrent cannot go with env.picks"),
        ("algo=linucb", "cannot read a set"),
        ("algo=dqn data=none.npz", "cannot go with data="),
        ("algo=dqn algo._target_=tests.set_envs:Flat", "scores_choices=True"),
        ("env.frame_stack=2", "env.frame_stack cannot take"),
        ("env.critic_only=[others]", "env.critic_only cannot take"),
        ("env.picks=bid", "no set bid. Did you mean bids"),
        ("env.entities=[side]", r"a Box of shape \(items, features\)"),
        ("env=CartPole-v1 env.picks=null env.max_entities=3", "is for a Sequence or a Graph"),
        ("env=tests.set_envs:Mean env.picks=obs", "needs a Discrete action"),
        ("env.kwargs.most=99 env.max_entities=2", "env.max_entities"),
        ("algo.entity_width=40", "a multiple of 16"),
    ],
)
def test_refusals(more, message, tmp_path):
    (tmp_path / "none.npz").touch()
    with pytest.raises(ConfigError, match=message):
        build("algo=ppo", PICKING, more)
