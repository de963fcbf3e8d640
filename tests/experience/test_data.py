"""Recorded steps reach the buffer as live ones would, or are refused by array and row."""

import tracemalloc
import warnings
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from rlrun.errors import ConfigError
from rlrun.experience.data import encoding
from tests.data_envs import Anything, anything, random_steps, record_untrained
from tests.support import build, in_ci, needs

REPLAY = "algo=dqn algo.hidden=[4] algo.buffer_size=200 callbacks=none"
STEPS = random_steps(Anything(), 40)


def buffer_of(*settings, data="data.npz"):
    with closing(build(*settings, f"data={data}")) as run:
        return run.parts.algorithm.buffer


def loaded(arrays, *settings, save=np.savez):
    save("data.npz", **{name: array for name, array in arrays.items() if array is not None})
    return buffer_of(REPLAY, anything(), *settings)


def in_order(buffer):
    """The valid transitions, env by env."""
    rows = buffer.latest(buffer.time).T.ravel()
    return buffer.transitions(rows[buffer.columns.valid[rows]], gamma=0.5)


def stacked(frames, ends, stack):
    """Each step's stack and its successor's, worked out one step at a time."""
    before, after, kept = [], [], None
    for seen, following, ended in zip(*frames, ends, strict=True):
        kept = kept or [seen] * stack
        before.append(np.concatenate(kept))
        kept = [*kept[1:], following]
        after.append(np.concatenate(kept))
        kept = None if ended else kept
    return np.array(before), np.array(after)


@pytest.mark.parametrize(("n_envs", "stack", "numbers"), [(1, 1, 2**19), (3, 3, 20), (50, 2, 1)])
def test_each_transition_arrives_whatever_the_chunks_and_envs(monkeypatch, n_envs, stack, numbers):
    monkeypatch.setattr(encoding, "_NUMBERS_AT_ONCE", numbers)
    buffer = loaded(STEPS, f"n_envs={n_envs} env.frame_stack={stack}")
    found, frames = in_order(buffer), (STEPS["observations"], STEPS["next_observations"])
    before, after = stacked(frames, STEPS["terminations"] | STEPS["truncations"], stack)
    np.testing.assert_array_equal(found.obs["vector"], before)
    np.testing.assert_array_equal(found.next_obs["vector"], after)
    np.testing.assert_array_equal(found.action[:, 0], STEPS["actions"])
    np.testing.assert_allclose(found.reward, STEPS["rewards"], 1e-6)
    np.testing.assert_array_equal(found.discount, 0.5 * ~STEPS["terminations"])
    assert buffer.n_steps == 0


def test_stacks_of_images(monkeypatch):
    monkeypatch.setattr(encoding, "_NUMBERS_AT_ONCE", 1000)
    steps = random_steps(Anything("small_image"), 20)
    found = in_order(loaded(steps, anything(sees="small_image"), "env.frame_stack=3"))
    frames = [steps[name].transpose(0, 3, 1, 2) for name in ("observations", "next_observations")]
    before, after = stacked(frames, steps["terminations"] | steps["truncations"], 3)
    np.testing.assert_array_equal(found.obs["image0"], before)
    np.testing.assert_array_equal(found.next_obs["image0"], after)


@pytest.mark.parametrize(
    "changes",
    [
        {name: STEPS[name].astype(np.float64) for name in STEPS},
        {name: STEPS[name][:, None] for name in STEPS},
        {"observations": np.asfortranarray(STEPS["observations"]).astype(">f8")},
        {"terminations": None, "terminals": STEPS["terminations"]}
        | {"truncations": None, "timeouts": STEPS["truncations"], "infos/qpos": np.zeros(3)},
        {"truncations": None},
    ],
    ids=["float64", "columns", "by-column", "d4rl", "unmarked-limits"],
)
def test_arrays_as_people_save_them(changes):
    clean = loaded(STEPS).state_dict()
    np.testing.assert_equal(loaded(STEPS | changes, save=np.savez_compressed).state_dict(), clean)


def test_without_successors_only_the_rows_at_a_time_limit_are_lost():
    kept = ~STEPS["truncations"] | STEPS["terminations"]
    kept[-1] = STEPS["terminations"][-1]
    found = in_order(loaded(STEPS | {"next_observations": None}))
    np.testing.assert_array_equal(found.obs["vector"], STEPS["observations"][kept])
    goes_on = found.discount > 0
    expected = STEPS["next_observations"][kept][goes_on]
    np.testing.assert_array_equal(found.next_obs["vector"][goes_on], expected)


def test_no_return_runs_across_shuffled_rows():
    buffer = loaded({name: array[::-1] for name, array in STEPS.items()})
    rewards = buffer.transitions(np.arange(40), gamma=0.5, n_steps=3).reward
    np.testing.assert_allclose(rewards, STEPS["rewards"][::-1], 1e-6)


def test_the_normaliser_is_fitted_to_the_data():
    moments = loaded(STEPS, "normalize.obs=true").obs_scaler.moments
    np.testing.assert_allclose(moments.mean, STEPS["observations"].mean(0), 1e-5)
    np.testing.assert_allclose(moments.variance, STEPS["observations"].var(0), 1e-5)


def spoilt(name, row, value):
    array = STEPS[name].astype(float)
    array[row] = value
    return {name: array}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (spoilt("observations", 17, np.nan), "row 17 of observations .* NaN"),
        (spoilt("next_observations", 31, 1e300), "row 31 of next_observations .* inf"),
        (spoilt("actions", 23, 4), "row 23 of actions holds 4, which is not a whole number from 0"),
        (spoilt("actions", 5, 0.5), "row 5 of actions holds 0.5"),
        (spoilt("rewards", 39, np.inf), "row 39 of rewards holds inf"),
        (spoilt("terminations", 0, 2), "row 0 of terminations holds 2, which must be 0 or 1"),
        ({"rewards": STEPS["rewards"][1:]}, r"rewards has shape \(39,\), and actions has 40 rows"),
        ({"observations": STEPS["observations"][:, :2]}, r"\(2,\), and the env needs \(3,\)"),
        ({"observations": STEPS["observations"].astype(object)}, "observations holds Python obj"),
        ({"rewards": None, "rewardz": STEPS["rewards"]}, "no array named rewards.* Is it rewardz"),
        ({"actions": None}, "no array named actions"),
        ({"obs": STEPS["observations"]}, "both observations and obs"),
        ({"terminations": None, "truncations": None, "dones": STEPS["truncations"]}, "time limit"),
        ({"next_observations": None, "truncations": None}, "does not say where its episodes end"),
        ({name: array[:0] for name, array in STEPS.items()}, "has no rows"),
    ],
)
def test_a_fault_is_named_by_its_array_and_row(monkeypatch, changes, message):
    monkeypatch.setattr(encoding, "_NUMBERS_AT_ONCE", 30)
    with pytest.raises(ConfigError, match=message):
        loaded(STEPS | changes)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("algo=ppo data=data.npz", "Train algo=bc"),
        ("algo=linucb data=data.npz", "env=table"),
        ("algo=dqn algo.replay=hindsight data=data.npz", "hindsight cannot take data="),
        ("algo=dqn algo.buffer_size=39 data=data.npz", "cannot hold the 40 rows"),
        ("algo=dqn env.kwargs.masked=true data=data.npz", "no array named masks"),
        ("algo=bc", "Add data="),
        ("algo=bc n_envs=2 data=data.npz", "no use for n_envs"),
        ("algo=iql callbacks.stop_on_episodes.episodes=1 data=data.npz", "no training episodes"),
        ("algo=bc data=date.npz", "no data file"),
        ("algo=bc data=cut.npz", "Save it with numpy.savez"),
    ],
)
def test_what_data_cannot_be_paired_with(settings, message):
    np.savez("data.npz", **STEPS)
    Path("cut.npz").write_bytes(Path("data.npz").read_bytes()[:500])
    with pytest.raises(ConfigError, match=message):
        build(anything(), settings)


def test_box_actions_are_rescaled_and_must_lie_within_their_bounds():
    steps = random_steps(Anything(does="box"), 2) | {"actions": np.array([[2, 0], [-1, 0.375]])}
    settings = "algo=bc callbacks=none", anything(does="box")
    np.savez("data.npz", **steps)
    assert buffer_of(*settings).columns.action.tolist() == [[1, -1], [-0.5, 0.5]]
    np.savez("data.npz", **steps | {"actions": np.array([[2, 0], [-1, 0.6]])})
    with pytest.raises(ConfigError, match=r"row 1 of actions holds 0\.6, which lies outside"):
        buffer_of(*settings)


@pytest.mark.parametrize(
    "kwargs",
    [
        {"sees": "nested", "does": "mixed"},
        {"sees": "large", "does": "shifted"},
        in_ci({"sees": "dict", "does": "multi", "masked": True}),
    ],
)
def test_a_recording_holds_what_the_policy_saw_and_did(kwargs):
    result = record_untrained(anything(**kwargs), episodes=5)
    buffer = buffer_of("algo=bc normalize.obs=false callbacks=none", anything(**kwargs))
    with np.load("data.npz") as file:
        assert len(buffer) == result.lengths.sum() == len(file["rewards"])
        assert file["rewards"].sum() == pytest.approx(result.rewards.sum())
        ends = np.flatnonzero(file["terminations"] | file["truncations"])
        assert ends.tolist() == (result.lengths.cumsum() - 1).tolist()
        actions, vectors = buffer.columns.action, buffer.raw_vectors(np.arange(len(buffer)))
        if kwargs["does"] == "mixed":
            expected = np.column_stack([file["actions.tool"], file["actions.force"] / 2 - 1])
            np.testing.assert_allclose(actions, expected, atol=1e-6)
            np.testing.assert_array_equal(vectors[:, 3], file["observations.a.1"])
        elif kwargs["does"] == "shifted":
            np.testing.assert_array_equal(actions[:, 0], file["actions"] + 1)
            np.testing.assert_array_equal(vectors.argmax(1), file["observations"])
        else:
            assert file["masks"][0].tolist() == [False, True, True, False, True]
            np.testing.assert_array_equal(buffer.columns.mask, file["masks"])


def test_an_action_that_its_mask_forbids_is_refused():
    masks = np.ones((40, 4), int)
    masks[12, STEPS["actions"][12]] = 0
    with pytest.raises(ConfigError, match="row 12 of masks forbids"):
        loaded(STEPS | {"masks": masks}, "env.kwargs.masked=true")


@pytest.mark.ci
def test_a_million_rows_are_never_in_memory_twice(monkeypatch):
    monkeypatch.setattr("rlrun.training.run._MEMORY_RESERVE", 0)  # it is never touched
    rng, count = np.random.default_rng(0), 1_000_000
    steps = {name: array[rng.integers(40, size=count)] for name, array in STEPS.items()}
    np.savez("data.npz", **{name: array.astype(np.float64) for name, array in steps.items()})
    buffer_of("algo=iql callbacks=none", anything())  # so that importing is done
    tracemalloc.start()
    buffer = buffer_of("algo=iql callbacks=none", anything())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    kept = sum(column.nbytes for column in buffer.columns)
    assert len(buffer) == count and peak - kept < Path("data.npz").stat().st_size / 4


@needs("minari")
@pytest.mark.ci
def test_a_minari_data_set_equals_the_same_steps_as_arrays(monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").absolute()))
    env = gym.make("CartPole-v1")
    steps = random_steps(env, 100)
    ends = np.flatnonzero(steps["terminations"]) + 1
    steps = {name: array[: ends[-1]] for name, array in steps.items()}
    episodes = []
    for rows in np.split(np.arange(ends[-1]), ends[:-1]):
        episode = {name: array[rows] for name, array in steps.items()}
        seen = [*episode.pop("observations"), episode.pop("next_observations")[-1]]
        episodes.append(EpisodeBuffer(observations=np.array(seen), infos={}, **episode))
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers("pole/random-v0", episodes, env=env)
    np.savez("data.npz", **steps)
    found = buffer_of(REPLAY, data="minari:pole/random-v0").state_dict()
    np.testing.assert_equal(found, buffer_of(REPLAY).state_dict())
    with pytest.raises(ConfigError, match="minari download pole/expert-v0"):
        buffer_of(REPLAY, data="minari:pole/expert-v0")


def test_masks_may_have_a_row_for_each_head_as_a_live_envs_may():
    masks = np.ones((40, 4), bool)
    masks[5, (STEPS["actions"][5] + 1) % 4] = False
    buffer = loaded(STEPS | {"masks": masks.reshape(40, 2, 2)}, "env.kwargs.masked=true")
    np.testing.assert_array_equal(buffer.columns.mask[:7], masks[:7])


def test_dict_observations_in_one_array_are_told_to_be_split():
    with pytest.raises(ConfigError, match="In place of observations, save one array for each"):
        loaded(STEPS, "env.kwargs.sees=dict")
