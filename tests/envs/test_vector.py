"""`env.vector=true`, on Gymnasium's three reset modes, ALE's vector env and EnvPool."""

import json
from contextlib import closing

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given
from hypothesis import strategies as st

from rlrun.spaces.describing import describe_observations
from tests.support import (
    BACKENDS,
    CONTINUOUS_ONLY,
    QUICK,
    assert_same_run,
    build,
    episodes,
    in_ci,
    learned,
    logged,
    manifest,
    needs,
    train,
)

MODES = ["NextStep", "SameStep", "Disabled"]
VECTOR = "env.vector=true algo.hidden=[16]"
LADDERS = f"env=tests.vector_envs:ladders {VECTOR}"
WALKERS = f"env=tests.vector_envs:Walkers {VECTOR}"
ONLY_COLLECTING = "algo=dqn algo.learning_starts=0 algo.train_freq=1000 callbacks=none"


def ladder_steps(offset):
    """What `Ladder` does, as (episode, step, is the last step)."""
    for episode in range(1000):
        length = 1 + (episode + offset) % 4
        yield from ((episode, time, time == length - 1) for time in range(length))


def steps_of(buffer, env):
    rows = buffer.latest(buffer.time)[:, env]
    return rows[buffer.columns.valid[rows]]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("mask", ["info", "obs"])
def test_every_step_is_stored_once_and_none_crosses_a_reset(backend, mode, mask):
    run = train(
        f"{LADDERS} env.kwargs.mode={mode} env.kwargs.mask={mask} {ONLY_COLLECTING}",
        f"backend={backend} n_envs=3 total_steps=60",
    )
    buffer, n_steps, finished = run.parts.buffer, 0, []
    for env in range(3):
        rows = steps_of(buffer, env)
        n_steps += len(rows)
        batch = buffer.transitions(rows, gamma=0.5)
        for at, (episode, time, is_last) in zip(range(len(rows)), ladder_steps(env), strict=False):
            odd = [1 - episode % 2, episode % 2]
            is_terminal = is_last and episode % 2 == 0
            assert batch.obs["vector"][at].tolist() == [*odd, episode, time]
            assert batch.next_obs["vector"][at].tolist() == [*odd, episode, time + 1]
            assert batch.reward[at] == 10 * episode + time + 1
            assert batch.discount[at] == (0 if is_terminal else 0.5)
            assert buffer.masks(rows)[at].tolist() == [n != time % 3 for n in range(3)]
            if not is_terminal:
                assert batch.next_mask[at].tolist() == [n != (time + 1) % 3 for n in range(3)]
            if is_last:
                finished.append(
                    (sum(10 * episode + 1 + t for t in range(time + 1)), time + 1, episode)
                )
    assert 60 <= n_steps == manifest(run.run_dir)["step"] < 63
    assert sorted(episodes(run.run_dir)) == sorted(each[:2] for each in finished)
    successes = np.mean([each[2] % 2 == 0 for each in finished])
    assert logged(run.run_dir, "rollout/success_rate")[n_steps] == pytest.approx(successes)


@pytest.mark.parametrize("mode", MODES)
def test_stacks_and_returns_of_several_steps_equal_those_of_the_plain_env(mode):
    common = f"{ONLY_COLLECTING} env.kwargs.image=true env.frame_stack=3 total_steps=30"
    plain = train("env=tests.vector_envs:Ladder", common).parts.buffer
    vector = train(f"{LADDERS} env.kwargs.mode={mode}", common).parts.buffer
    wanted, found = (
        each.transitions(steps_of(each, 0), 0.5, n_steps=3) for each in (plain, vector)
    )
    for field in ("obs", "reward", "discount", "next_obs"):
        np.testing.assert_equal(getattr(found, field), getattr(wanted, field))


@pytest.mark.parametrize("kind", ["SyncVectorEnv", in_ci("AsyncVectorEnv")])
def test_the_masks_of_the_envs_inside_are_found(kind):
    run = train(
        f"{LADDERS} env.kwargs.kind={kind} env.kwargs.mask=method algo=ppo algo.n_steps=8",
        "n_envs=2 total_steps=64 callbacks.eval.episodes=2",
    )
    assert str(run.parts.env.spaces.mask) == "action_masks()"  # and Ladder asserts legality
    assert logged(run.run_dir, "eval/mean_reward") == {run.step: 1}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_reset_moves_no_schedule_and_earns_no_update(backend):
    run = train(
        f"{LADDERS} backend={backend} algo=dqn total_steps=200 callbacks.eval=null",
        "algo={learning_starts:40,train_freq:4,batch_size:8}",
    )
    assert run.parts.buffer.time > 260
    assert (run.step, run.manifest["n_updates"]) == (200, 40)

    plain, vector = (
        train(
            env,
            f"backend={backend} algo=dqn total_steps=200 callbacks.eval=null",
            "algo.learning_starts=100 algo.train_freq=1000 callbacks.epsilon={start:0,final:0}",
        ).parts
        for env in ("env=tests.vector_envs:Ladder", LADDERS)
    )
    for parts in (plain, vector):
        rows = steps_of(parts.buffer, 0)
        greedy = parts.policy.choose(parts.buffer.observations(rows), None, None)
        is_greedy = (parts.buffer.actions(rows) == greedy).ravel()
        assert is_greedy[100:].all() and is_greedy[75:100].mean() < 0.7


def test_a_rollout_holds_only_real_steps_and_all_of_them():
    with closing(build(LADDERS, "algo=ppo algo.n_steps=16 n_envs=2 callbacks=none")) as run:
        run.parts.collector.collect(16, until_episode=False)
        rollout, valid = run.parts.algorithm.rollout(0.9), run.parts.buffer.columns.valid
    assert len(rollout.rows) == 32 > valid.sum()
    assert set(rollout.rows) == set(np.flatnonzero(valid))


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
def test_every_algorithm_resumes_exactly(case, cli):
    env = "env=tests.vector_envs:pendulums" if case in CONTINUOUS_ONLY else "env=CartPole-v1"
    settings = (
        f"{QUICK[case]} {env} {VECTOR} n_envs=3 total_steps=240 normalize={{obs:true,reward:true}}"
    )
    settings += " callbacks.eval={every:100,episodes:1}"
    whole = train(settings)
    with closing(build(settings)) as part:
        part.learn(until=130)
    assert cli("resume", part.run_dir)[0] == 0
    assert manifest(part.run_dir)["exact"] and whole.manifest["n_updates"]
    assert_same_run(whole.run_dir, part.run_dir)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("env", "reason"),
    [
        (f"{WALKERS} env.kwargs.fault=vouched", None),
        (f"{WALKERS} env.kwargs.fault=socket", "cannot look into Walkers.connection"),
        (f"{WALKERS} env.kwargs.fault=entropy", "one state led to different steps"),
        pytest.param(
            f"env=envpool:CartPole-v1 {VECTOR}", "cannot look into", marks=needs("envpool")
        ),
        pytest.param(
            f"env=ALE/Pong-v5 {VECTOR}",
            "cannot look into",
            marks=[needs("ale_py"), pytest.mark.ci],
        ),
    ],
)
def test_a_resume_says_whether_it_is_exact(env, reason, cli):
    settings = env, "algo=a2c n_envs=2 total_steps=60 callbacks.eval=null"
    with closing(build(*settings)) as part:
        part.learn(until=26)
    code, _, err = cli("resume", part.run_dir)
    assert code == 0 and manifest(part.run_dir)["exact"] == (reason is None)
    if reason:
        assert reason in err and "begins a new episode" in err
    else:
        assert_same_run(train(*settings).run_dir, part.run_dir)


@needs("onnxruntime")
@needs("imageio_ffmpeg")
def test_an_env_with_no_single_form_is_learned_scored_exported_and_filmed(cli):
    run = train(WALKERS, "algo=ppo algo.n_steps=16 algo.lr=0.01 n_envs=16 total_steps=3000").run_dir
    code, out, _ = cli("eval", run, "--json", "--episodes", 20)
    assert code == 0 and -5.5 < json.loads(out)["mean_reward"] < -4.5
    assert cli("export", run)[0] == cli("video", run)[0] == 0


@pytest.mark.sampled
@needs("envpool")
@pytest.mark.parametrize("env", ["envpool:Pendulum-v1", "tests.vector_envs:seeded_pool"])
def test_envpool_follows_the_seed(env):
    def run(seed):
        settings = f"env={env} {VECTOR} algo=sac n_envs=2 total_steps=420 algo.learning_starts=500"
        return train(settings, f"seed={seed} callbacks.eval.episodes=3").run_dir

    first, again, other = run(0), run(0), run(1)
    assert_same_run(first, again)
    starts = [learned(each)["buffer/columns/vector"][:2] for each in (first, other)]
    assert len({row.tobytes() for each in starts for row in each}) == 4
    assert [length for _, length in episodes(first)] == [200, 200]
    assert len(set(np.load(first / "evaluations.npz")["results"][-1])) == 3


@pytest.mark.ci
@needs("ale_py")
@pytest.mark.parametrize("mode", ["NextStep", in_ci("SameStep")])
def test_ale_reports_true_scores_and_teaches_their_signs(mode):
    run = train(
        f"env=ALE/SpaceInvaders-v5 {VECTOR} env.kwargs.autoreset_mode={mode} n_envs=2",
        "algo=dqn algo.buffer_size=2000 algo.learning_starts=2000 total_steps=1700 callbacks=none",
    )
    columns, (score, length) = run.parts.buffer.columns, episodes(run.run_dir)[0]
    assert run.parts.env.spaces.observations.shapes == {"image0": (4, 84, 84)}
    assert set(columns.reward) == {0, 1} and score % 5 == 0 and score > 0
    first_game = next(
        rows[:length]
        for rows in (steps_of(run.parts.buffer, env) for env in (0, 1))
        if columns.ended[rows[length - 1]]
    )
    assert columns.terminated[first_game].sum() == 3  # its lives
    assert columns.ended[first_game].sum() == 1


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("env=Acrobot-v1 env.vector=true", "has no vector form. Drop env.vector=true"),
        ("env=tests.vector_envs:Ladder env.vector=true", "has no vector form"),
        ("env=tests.vector_envs:Walkers", "is a vector env. Add env.vector=true"),
        ("env=tests.vector_envs:ladders", "add env.vector=true"),
        ("env=tests.vector_envs:always_four env.vector=true", "num_envs=1, and made 4"),
        (f"{WALKERS} env.kwargs.num_envs=4", "Set n_envs"),
        (f"{WALKERS} env.workers=2", "env.workers cannot share out a vector env"),
        ("env=CartPole-v1 env.vector=true algo=linucb", "linucb cannot train on a vector env"),
        (f"{WALKERS} env.max_episode_steps=5", "takes no `max_episode_steps`"),
        (f"{WALKERS} env.wrappers=[gymnasium.wrappers.ClipAction]", "wraps a single env"),
        (
            "env.vector=true env.wrappers=[gymnasium.wrappers.vector.NormalizeReward]",
            "set normalize.reward=true",
        ),
        (f"{WALKERS} env.kwargs.fault=undeclared", "must say when it resets"),
        (f"{WALKERS} env.kwargs.fault=lying", "If it resets at once, declare SAME_STEP"),
        (f"{WALKERS} env.kwargs.fault=no_final", 'not in info["final_obs"]'),
        (f"{WALKERS} env.kwargs.fault=unmasked_reset", "must reset only the copies in the mask"),
        (f"{WALKERS} env.kwargs.fault=gives_nan", "in copy 2, the observation holds NaN"),
        (f"{WALKERS} env.kwargs.fault=gives_inf", "in copy 1, the reward is inf"),
        (f"{WALKERS} env.kwargs.fault=one_reward", "a reward for each of 4 envs"),
        pytest.param(
            "env=tests.vector_envs:unseeded_pool env.vector=true",
            "take `seed`",
            marks=needs("envpool"),
        ),
        pytest.param(
            "env=envpool:Cartpole-v1 env.vector=true",
            "Did you mean envpool:CartPole-v1",
            marks=needs("envpool"),
        ),
    ],
)
def test_check_names_what_is_wrong(settings, message, cli):
    code, _, err = cli("check", "n_envs=4", *settings.split())
    assert code != 0 and message in err and "Traceback" not in err


_SPACES = st.sampled_from(
    [
        spaces.Box(-1, 1, (2, 3), np.float64),
        spaces.Box(-5, 5, (), np.int32),
        spaces.Discrete(4, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 2]]),
        spaces.MultiBinary(3),
        spaces.Box(0, 255, (9, 8, 3), np.uint8),
        spaces.Box(0, 1, (2, 8, 8), np.float32),
    ]
)


@given(st.lists(_SPACES, min_size=1, max_size=3), st.integers(1, 4), st.integers(0, 99))
def test_a_batch_is_encoded_as_its_rows_are(parts, count, seed):
    space = spaces.Dict(first=parts[0], rest=spaces.Tuple(parts), seed=seed)
    observations, rows = describe_observations(space)[0], [space.sample() for _ in range(count)]
    batch = concatenate(space, rows, create_empty_array(space, count))
    for name, found in observations.encode_batch(batch, count).items():
        np.testing.assert_array_equal(found, [observations.encode(row)[name] for row in rows])
