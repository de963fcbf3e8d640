"""The details of memory that implementations get wrong, against torch.nn.LSTM and GRU."""

from contextlib import closing
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch

import rlrun
from rlrun.algos.ppo import PPO
from rlrun.envs.cases import seeded_cases
from tests.memory_envs import Cue, env
from tests.networks import DROPOUT
from tests.support import BACKENDS, QUICK, build, logged, needs, train

KINDS = ["lstm", "gru"]
SMALL = "algo.recurrent_size=5 algo.hidden=[] callbacks=none"


def by_torch(weights, part, kind, episode):
    """The outputs of a part with no hidden layer, along one episode's observations."""
    layer = getattr(torch.nn, kind.upper())(3, 5)
    prefix = f"cells.{part}."
    own = {n.removeprefix(prefix) + "_l0": w for n, w in weights.items() if n.startswith(prefix)}
    layer.load_state_dict({name: torch.tensor(array) for name, array in own.items()})
    hidden = layer(torch.tensor(np.array(episode)))[0].detach().numpy()
    return hidden @ weights[f"{part}.0.weight"].T + weights[f"{part}.0.bias"]


def rollouts_of(run):
    """Trains without changing a weight. Returns each rollout, and a copy of the buffer then."""
    algo, found = run.parts.algorithm, []

    def update(before, step):
        columns = algo.buffer.columns._make(column.copy() for column in algo.buffer.columns)
        algo.rollout(gae_lambda=0.5)  # a second look at one rollout must find the same
        found.append((algo.rollout(gae_lambda=0.0, with_log_probs=True), columns))
        return {}

    with mock.patch.object(algo, "update", update), closing(run):
        run.learn()
    return found


@pytest.mark.sampled
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("vector", [None, "NextStep"])
def test_values_log_probs_and_bootstraps_are_those_of_whole_episodes(backend, kind, vector):
    """Episodes cross rollouts and the chunks of a pass, and end in both ways."""
    settings = f"algo=ppo backend={backend} algo.recurrent={kind} {SMALL} algo.ortho_init=false"
    run = build(settings, env("Cue", vector, limit=7), "n_envs=2 algo.n_steps=5 total_steps=80")
    run.parts.algorithm._chunk = 4
    weights, episodes, endings = run.parts.policy.get_weights(), [[], []], set()
    for rollout, columns in rollouts_of(run):
        for row in np.flatnonzero(columns.valid):
            (episode := episodes[row % 2]).append(columns.vector[row])
            values = by_torch(weights, "critic", kind, [*episode, columns.next_vector[row]])[:, 0]
            logits = torch.tensor(by_torch(weights, "actor", kind, episode)[-1])
            target = columns.reward[row] + 0.99 * values[-1] * (not columns.terminated[row])
            expected = values[-2], logits.log_softmax(0)[columns.action[row, 0]].item(), target
            found = rollout.value[row], rollout.log_prob[row], rollout.returns[row]
            np.testing.assert_allclose(found, expected, atol=2e-6)
            if columns.ended[row]:
                episode.clear()
                endings.add(bool(columns.terminated[row]))
    assert endings == {True, False}


@pytest.mark.sampled
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("source", [env("Cue"), env("Cue", "NextStep"), env("CompiledCue")])
def test_acting_remembers_what_a_replay_of_the_rollout_does(backend, source):
    run = build(
        QUICK[f"ppo-{backend}"], source, f"algo.recurrent=lstm {SMALL} n_envs=3 total_steps=90"
    )
    rollouts_of(run)
    algo = run.parts.algorithm
    replayed, acting = algo._sequences._before["actor"][-1], algo.buffer.memory.at_start(10**6)
    np.testing.assert_allclose(replayed, acting["actor"], atol=1e-6)
    assert replayed.any()


@needs("ale_py")
@pytest.mark.ci
def test_a_lost_life_in_atari_keeps_the_memory():
    settings = "algo=a2c env=ALE/Breakout-v5 algo.recurrent=gru algo.n_steps=80 total_steps=80"
    run = build(settings, SMALL, "backend=fast")
    ((_, columns),) = rollouts_of(run)
    before = run.parts.algorithm._sequences._before["actor"][:, 0]
    lost = np.flatnonzero(columns.terminated & ~columns.ended)
    assert len(lost) and before[lost + 1].any(axis=1).all()
    np.testing.assert_allclose(before[-1], run.parts.exploration.memory.acting[0], atol=1e-5)


@pytest.mark.sampled
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "more",
    [
        f"{env('Cue', masked=True)} algo.sequence_length=3 normalize.obs=true",
        f"{env('Cue', 'NextStep', sees='dict')} algo.batch_size=32",
    ],
)
def test_the_ratio_is_1_on_the_first_minibatch_of_every_update(backend, more):
    settings = f"algo.recurrent=lstm {SMALL} n_envs=3 total_steps=144 algo.lr=0.05"
    run, first, step = build(QUICK[f"ppo-{backend}"], settings, more), {}, PPO.gradient_step

    def watched(self, batch, old_log_prob, *rest):
        now = self._unroll(batch.obs, batch.mask, batch.action)[1][:, 0]
        first.setdefault(self.buffer.time, []).append(np.abs(now - old_log_prob).max())
        return step(self, batch, old_log_prob, *rest)

    with mock.patch.object(PPO, "gradient_step", watched), closing(run):
        run.learn()
    assert len(first) >= 3 and all(gaps[0] < 1e-6 < 1e-4 < gaps[-1] for gaps in first.values())


@pytest.mark.sampled
@pytest.mark.parametrize(("longest", "batch_size"), [(16, 32), (5, 10), (1, 1), (None, 7)])
@pytest.mark.parametrize("vector", [None, "NextStep"])
def test_minibatches_are_whole_sequences_and_no_padding_counts(longest, batch_size, vector):
    length = f"algo.sequence_length={longest or 'null'} n_envs=3 total_steps=60"
    run = build(QUICK["ppo-fast"], env("Cue", vector), f"algo.recurrent=gru {SMALL}", length)
    algo, checked = run.parts.algorithm, []

    def update(before, step):
        rollout, buffer, given = algo.rollout(0.9, True), algo.buffer, []
        for picked, batch in algo.minibatches(rollout, batch_size):
            assert len(picked) <= batch_size and buffer.columns.valid[picked].all()
            np.testing.assert_allclose(
                algo.values(batch.obs)[:, 0], rollout.value[picked], atol=1e-6
            )
            given += picked.tolist()
        whole = algo.values(algo.batch(rollout).obs)[:, 0]
        np.testing.assert_allclose(whole, rollout.value, atol=1e-6)
        assert set(given) == set(np.flatnonzero(buffer.columns.valid)) and given != sorted(given)
        checked.append(len(batch.obs["vector"]) // len(batch.obs["memory.actor"]))
        return {}

    with mock.patch.object(algo, "update", update), closing(run):
        run.learn()
    assert checked[0] == {16: 16, 5: 4, 1: 1, None: 6}[longest]


CUE = "n_envs=8 algo.n_steps=32 algo.lr=5e-3 algo.recurrent_size=16 algo.hidden=[] callbacks=none"


@pytest.mark.ci
@pytest.mark.parametrize(
    "settings",
    [
        f"algo=recurrent_ppo {env('Cue', masked=True)} total_steps=15000",
        f"algo=recurrent_ppo {env('CompiledCue')} algo.recurrent=gru total_steps=15000",
        f"algo=a2c algo.recurrent=lstm {env('CompiledCue')} total_steps=100000",
        f"algo=pg algo.recurrent=gru {env('CompiledCue')} total_steps=100000",
        f"algo=recurrent_ppo {env('Cue')} backend=torch total_steps=15000",
        f"algo=recurrent_ppo {env('Cue', 'NextStep')} total_steps=20000",
        f"algo=recurrent_ppo {env('Cue', sees='image')} algo.lr=1e-3 total_steps=30000",
    ],
)
def test_a_cue_is_recalled_after_a_random_delay(settings):
    run = train(CUE, settings)
    assert rlrun.evaluate(run.run_dir, episodes=100).mean_reward == 1


@pytest.mark.ci
def test_without_memory_the_cue_is_a_coin_toss():
    policy = train(CUE, "algo=ppo", env("CompiledCue"), "total_steps=15000").parts.policy
    cue, answers = Cue(), {}
    for seed in range(20):
        obs, is_over = cue.reset(seed=seed)[0], False
        while not is_over:
            question, answer = obs, policy.act(obs)
            obs, _, is_over, *_ = cue.step(answer)
        answers[cue.cue] = question.tolist(), answer
    assert answers[0] == answers[1]


@pytest.mark.sampled
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_player_repeats_the_evaluation_and_act_says_how(backend):
    settings = "env=PendulumNoVel-v1 env.max_episode_steps=12 total_steps=32 normalize.obs=true"
    run = train(QUICK[f"ppo-{backend}"], settings, "algo.recurrent=lstm algo.ortho_init=false")
    policy, pendulum = rlrun.load(run.run_dir).copy(), gym.make("PendulumNoVel-v1")
    returns = []
    for case in seeded_cases(0, 2):
        player, total = policy.start(), 0
        obs, _ = pendulum.reset(seed=case.seed)
        for _ in range(12):
            obs, reward, *_ = pendulum.step(player.act(obs))
            total += reward
        returns.append(total)
    expected = np.load(run.run_dir / "evaluations.npz")["results"][-1, :2]
    np.testing.assert_allclose(returns, expected, rtol=1e-5)
    for act in (policy.act, policy.act_batch):
        with pytest.raises(ValueError, match=r"player = policy.start\(\).*\n.*player.act\(obs\)"):
            act(obs)


def test_init_from_takes_the_cells_and_refuses_another_kind(cli):
    settings = f"{QUICK['ppo-fast']} algo.recurrent=lstm total_steps=16 preset=none"
    first = train(settings)
    with closing(build(settings, f"backend=torch seed=1 init_from={first.run_dir}")) as second:
        np.testing.assert_equal(second.parts.policy.get_weights(), first.parts.policy.get_weights())
    code, _, err = cli(*settings.split(), "algo.recurrent=gru", f"init_from={first.run_dir}")
    assert code == 2 and "cells.actor" in err


def test_a_policy_without_memory_is_told_why_it_cannot_begin_one_with(cli):
    settings = [*QUICK["ppo-fast"].split(), "total_steps=16", "preset=none"]
    settings.append(f"init_from={train(*settings).run_dir}")
    code, _, err = cli(*settings, "algo.recurrent=gru")
    assert code == 2 and "has no memory" in err and "algo.recurrent=null" in err


def test_a_users_encoder_learns_through_the_cell():
    settings = f"{QUICK['ppo-torch']} algo.recurrent=gru {SMALL} {DROPOUT} total_steps=32"
    with closing(build(settings)) as run:
        before = run.parts.policy.get_weights()
        run.learn()
    after = run.parts.policy.get_weights()
    assert [name for name in after if np.array_equal(before[name], after[name])] == []
    assert any(name.startswith("encoder.") for name in after) and logged(run.run_dir, "train/loss")


class OwnNetworks(PPO):
    def build(self, spaces):
        self.recurrent, kind = None, self.recurrent
        super().build(spaces)
        self.recurrent = kind


class ShufflesSteps(PPO):
    def update(self, before, step):
        self.batch(self.rollout(0.9), np.arange(4))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            "algo=dqn",
            "dqn cannot have memory. These can: a2c, maskable_ppo, pg, ppo, recurrent_ppo",
        ),
        ("algo=sac env=Pendulum-v1", "sac cannot have memory"),
        (f"algo=ppo algo._target_={__name__}:OwnNetworks", "algo.recurrent would do nothing"),
        (f"algo=ppo algo._target_={__name__}:ShufflesSteps", "cannot learn from single steps"),
    ],
)
def test_an_algorithm_that_cannot_remember_says_so(cli, settings, message):
    code, _, err = cli(*settings.split(), "algo.recurrent=lstm", "total_steps=300")
    assert code and message in err
