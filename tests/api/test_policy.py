import copy

import gymnasium as gym
import numpy as np
import pytest

import rlrun
from tests.support import BACKENDS, QUICK, applied, build, logged, manifest, quick, train
from tests.vector_envs import Ladder

OBSERVATIONS = np.random.default_rng(0).normal(size=(40, 4)).astype(np.float32)


def policy_of(*settings):
    return train("total_steps=40 callbacks.eval=null", *settings).parts.policy


def set_output(policy, bias):
    """Makes the last layer give `bias`, whatever it sees."""
    weights = policy.get_weights()
    name = next(n for n, w in weights.items() if n.endswith(".bias") and w.shape == np.shape(bias))
    matrix = name.replace(".bias", ".weight")
    policy.set_weights(weights | {name: bias, matrix: 0 * weights[matrix]})


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
def test_a_batch_a_copy_and_other_weights_act_as_the_policy_does(case):
    settings = f"{quick(case)} normalize.obs=true"
    policy, other = policy_of(settings), policy_of(settings, "seed=1")
    batch = OBSERVATIONS[:, : policy.spaces.observations.width]
    expected = np.array([policy.act(obs) for obs in batch])
    other.set_weights(policy.get_weights())
    for each in (policy, policy.copy(), copy.deepcopy(policy), other):
        for form in (batch, batch.tolist()):
            np.testing.assert_allclose(each.act_batch(form), expected, atol=1e-5)
    assert policy.act_batch([]).shape == (0, *expected.shape[1:])
    sampled = policy.act_batch(np.tile(batch[:1], (2000, 1)), deterministic=False)
    assert len(np.unique(sampled)) > 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_sampling_follows_the_softmax_over_the_legal_actions(backend):
    policy = policy_of(f"algo=a2c backend={backend}", applied("Levels"))
    set_output(policy, np.log([1, 2, 5, 9]))
    masks = [[1, 1, 1, 0]] * 8000
    actions = policy.act_batch(np.zeros((8000, 2)), masks, deterministic=False)
    np.testing.assert_allclose(np.bincount(actions) / 8000, [1 / 8, 2 / 8, 5 / 8], atol=0.02)
    assert {policy.act([0, 0], masks[0], deterministic=False) for _ in range(60)} == {0, 1, 2}
    assert policy.act([0, 0], masks[0]) == 2


def test_dqn_samples_by_its_final_epsilon():
    policy = policy_of(quick("dqn-fast"), "callbacks.epsilon.final=0.3")
    set_output(policy, [0.0, 1.0])
    actions = policy.act_batch(np.zeros((8000, 4)), deterministic=False)
    assert 1 - actions.mean() == pytest.approx(0.15, abs=0.02)


@pytest.mark.parametrize("stack", [1, 3])
def test_a_vector_envs_batch_of_dicts_with_masks_inside(stack):
    settings = "env=tests.vector_envs:Ladder env.kwargs={mask:obs,image:true}"
    policy = policy_of(quick("a2c-fast"), settings, f"env.frame_stack={stack}")
    frames = []
    for env in (Ladder(mask="obs", image=True) for _ in range(3)):
        env.episode, env.time = len(frames), len(frames)
        frames.append(env.show()[0])
    given = frames if stack == 1 else [[frame] * stack for frame in frames]
    rows = [{k: np.array([v] * stack if stack > 1 else v) for k, v in f.items()} for f in frames]
    batch = {key: np.stack([row[key] for row in rows]) for key in rows[0]}
    expected = list(map(policy.act, given))
    assert policy.act_batch(batch).tolist() == policy.act_batch(given).tolist() == expected
    assert all(action != row + 1 for row, action in enumerate(expected))


def test_a_player_keeps_the_frames_as_evaluation_does():
    run = train(quick("sac-fast"), "total_steps=40 env.frame_stack=3 callbacks.eval.episodes=1")
    policy, env = rlrun.load(run.run_dir), gym.make("Pendulum-v1")
    stacked = gym.wrappers.FrameStackObservation(gym.make("Pendulum-v1"), 3)
    for seed in (0, 1):
        player, (obs, _), (frames, _) = (
            policy.start(),
            env.reset(seed=seed),
            stacked.reset(seed=seed),
        )
        for _ in range(5):
            np.testing.assert_array_equal(action := player.act(obs), policy.act(frames))
            obs, frames = env.step(action)[0], stacked.step(action)[0]
    with pytest.raises(ValueError, match=r"policy\.start\(\)"):
        policy.act(obs[:2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w, name: w | {name: w[name][:1]}, "must have shape"),
        (lambda w, name: w | {name: w[name] * np.nan}, "NaN or inf"),
        (lambda w, name: w | {name + "s": w[name]}, "Did you mean"),
        (lambda w, name: {name: w[name]}, "These weights are missing"),
        (lambda w, name: list(w.values()), "takes a dict"),
    ],
)
def test_weights_that_do_not_fit_change_nothing(change, message):
    policy = policy_of(quick("a2c-fast"))
    before = policy.get_weights()
    with pytest.raises(ValueError, match=message):
        policy.set_weights(change({n: w + 1 for n, w in before.items()}, next(iter(before))))
    np.testing.assert_equal(policy.get_weights(), before)


def test_a_bad_batch_names_its_row():
    policy = policy_of(quick("a2c-fast"))
    with pytest.raises(ValueError, match=r"Row 1 of the batch.*NaN"):
        policy.act_batch(np.array([[0, 0, 0, 0], [0, np.nan, 0, 0]]))
    with pytest.raises(ValueError, match="2 observations and 1 masks"):
        policy.act_batch(np.zeros((2, 4)), [[1, 1]])


@pytest.mark.parametrize("backend", BACKENDS)
def test_weights_set_before_training_reach_the_target(backend):
    run = build(quick(f"dqn-{backend}"), "total_steps=2 callbacks=none")
    policy = run.parts.policy
    policy.set_weights(weights := {n: w + 1 for n, w in policy.get_weights().items()})
    run.learn()
    run.close()
    np.testing.assert_allclose(
        *(w["q.0.bias"] for w in (policy.learner.state_dict()["target"], weights))
    )


class Anchor(rlrun.Callback):
    """Logs how often the policy agrees with a frozen copy from step 20, and a sampled action."""

    every = 20

    def __init__(self, saves=True):
        self.saves = saves

    def setup(self, run):
        self.frozen = run.policy.copy()

    def on_step(self, run):
        if run.step == 20:
            self.frozen = run.policy.copy()
        sampled = run.policy.act_batch(OBSERVATIONS, deterministic=False)
        run.log({"frozen": self.frozen.get_weights()["actor.0.bias"][0], "sampled": sampled.sum()})

    def state_dict(self):
        return self.frozen.get_weights() if self.saves else {}

    def load_state_dict(self, state):
        if self.saves:
            self.frozen.set_weights(state)


@pytest.mark.parametrize("saves", [True, False])
def test_a_frozen_copy_stays_frozen_and_a_resume_is_exact_only_with_it(saves):
    config = rlrun.Config("a2c").set(preset="none", logger="csv", total_steps=80, name="x")
    for steps in (80, 40):
        with config.build(callbacks=[Anchor(saves)]) as trainer:
            trainer.learn(steps)
    with rlrun.resume("runs/x_2", callbacks=[Anchor(saves)]) as trainer:
        trainer.learn()
    assert len(set(logged("runs/x_1", "frozen").values())) == 1
    assert logged("runs/x_1", "sampled") == logged("runs/x_2", "sampled")
    is_same = logged("runs/x_1", "frozen") == logged("runs/x_2", "frozen")
    assert manifest("runs/x_2")["exact"] is is_same is saves


def test_a_bandit_from_its_own_file():
    run = train("algo=lints env=bandit-linear total_steps=50 callbacks.eval.episodes=1")
    run.parts.policy.save("bandit.safetensors")
    policy = rlrun.load("bandit.safetensors")
    contexts = np.random.default_rng(0).normal(size=(30, policy.spaces.observations.width))
    assert policy.copy().act_batch(contexts).tolist() == list(map(policy.act, contexts))
    assert len({policy.act(0 * contexts[0], deterministic=False) for _ in range(50)}) > 1
    score = rlrun.evaluate(policy, "rlrun.bandits.simulators:Linear", seed=3)
    assert score.mean_reward == rlrun.evaluate(run.run_dir, seed=3, checkpoint="last").mean_reward


def test_copies_sample_apart_and_a_variance_stays_positive():
    config = rlrun.Config("a2c").environment("CartPole-v1").set(normalize={"obs": True})
    with config.build() as trainer:
        policy = trainer.policy
    assert {policy.copy().act([0] * 4, deterministic=False) for _ in range(12)} == {0, 1}
    with pytest.raises(ValueError, match="cannot be negative"):
        policy.set_weights(policy.get_weights() | {"normalizer.variance": -np.ones(4)})
