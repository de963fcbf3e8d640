import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlrun
from rlrun.envs.episodes import FIRST_KEY, EpisodeTracker, reduce_numbers
from rlrun.envs.vector.reading import batch_numbers
from tests.support import A2C, applied, as_vector, logged, records

KEYS = "env.info_keys={cost:sum,peak:max,speed:mean,t:last,rare:sum,level:last,parts.fee:sum}"
EXPECTED = {"cost": 10, "peak": 0, "speed": 5, "t": 4, "rare": 1, "level": 7, "parts.fee": 2}
SHORT = "total_steps=40 log_every=20 callbacks.eval.episodes=2"
PLACES = {
    "fast": applied("Metered"),
    "torch": f"{applied('Metered')} backend=torch env.frame_stack=2",
    "workers": f"{applied('Metered')} env.workers=2",
    **{mode: as_vector("Metered", mode) for mode in ("NextStep", "SameStep", "Disabled")},
}


class Keeps(rlrun.Callback):
    def on_episode(self, run, episode):
        Keeps.seen = episode.reward, episode.length, episode.success, dict(episode.info)

    def after_eval(self, run, result):
        Keeps.evaluated = {key: values.tolist() for key, values in result.info.items()}


def monitor(run="runs/x_1"):
    return list(csv.DictReader(Path(run, "monitor.csv").read_text().splitlines()[1:]))


@pytest.mark.sampled
@pytest.mark.parametrize("place", PLACES)
def test_each_reduction_reaches_every_record(cli, place):
    keeps = f"callbacks.keeps._target_={__name__}:Keeps logger=[console,csv,json,tensorboard]"
    code, out, err = cli(*f"{A2C} {SHORT} n_envs=2 {PLACES[place]} {KEYS} {keeps}".split())
    assert code == 0 and "Warning" not in err and "(eval: cost 10, peak 0" in out
    found = records("runs/x_1")
    for key, value in EXPECTED.items():
        for tag in (f"rollout/info/{key}", f"eval/info/{key}"):
            assert float(found["csv"][-1][tag]) == found["json"][-1][tag] == value
            assert found[tag][-1][1] == value
        assert {float(row["info/t" if key == "t" else key]) for row in monitor()} == {value}
        assert found["evaluations"][f"info/{key}"].tolist() == [[value] * 2]
    assert Keeps.seen == (4, 4, None, EXPECTED)
    assert Keeps.evaluated == {key: [value] * 2 for key, value in EXPECTED.items()}
    printed = json.loads(cli("eval", "runs/x_1", "--json")[1])
    assert {key: printed[f"info/{key}"] for key in EXPECTED} == EXPECTED


@pytest.mark.parametrize("keys", ["[cost,level]", "{cost:last,level:last}", "cost"])
def test_a_list_or_a_name_means_last(cli, keys):
    assert cli(*f"{A2C} {SHORT} {applied('Metered')} env.info_keys={keys}".split())[0] == 0
    assert logged("runs/x_1", "rollout/info/cost") == {20: 4, 40: 4}


@pytest.mark.sampled
@pytest.mark.parametrize("place", ["fast", "workers", "SameStep"])
def test_a_key_that_is_missing_or_no_number_gets_one_warning_and_no_tag(cli, place):
    settings = f"{A2C} {SHORT} n_envs=2 {PLACES[place]} env.info_keys={{cots:sum,mood:last}}"
    for command in ([], ["check"]):
        code, _, err = cli(*command, *settings.split())
        assert code == 0 and err.count("has not given cots") == 1 and "Did you mean cost?" in err
        assert "are: cost, level, parts.fee, peak, rare, speed, t." in err
        assert err.count("mood is a value of type str") == 1
    assert "info/" not in Path("runs/x_1/progress.csv").read_text()
    _, out, err = cli("eval", "runs/x_1", "--json")
    assert "info/" not in out and "has not given cots" in err


def test_a_compiled_stock_env_has_no_keys(cli):
    code, _, err = cli(*f"{A2C} {SHORT} env.info_keys=[cost]".split())
    assert code == 0 and "compiled env" in err and "in its info are: none" in err


def test_an_unknown_reduction_is_refused(cli):
    code, _, err = cli(*A2C.split(), "env.info_keys={cost:total}")
    assert code == 2 and "env.info_keys.cost must be sum or mean or max or last" in err


def test_keys_can_be_asked_for_after_training_and_stay_text(cli):
    odd = {'=a,"b"\n': "sum"}
    config = rlrun.Config("a2c").set(name="x", total_steps=8, logger="csv", preset="none")
    with config.environment("tests.applied_envs:Metered", info_keys=odd).build() as trainer:
        trainer.learn()
    assert cli("resume", "runs/x_1", "total_steps=16")[0] == 0
    assert [list(row) for row in monitor()] == [["r", "l", "t", '\'=a,"b"\\n']] * 4
    assert "cost     2.5" in cli("eval", "runs/x_1", "env.info_keys.cost=mean")[1]


NUMBERS = st.none() | st.integers(-9, 9).map(float)
BY_HAND = {"sum": sum, "mean": lambda v: sum(v) / len(v), "max": max, "last": lambda v: v[-1]}


@given(st.sampled_from(list(BY_HAND)), NUMBERS, st.lists(NUMBERS, max_size=6))
def test_the_tracker_gives_what_python_does_by_rows_and_by_batches(reduction, at_reset, steps):
    single, batch = (EpisodeTracker(count, {"k": reduction}, ()) for count in (1, 2))

    def batched(value):
        info = {"k": np.array([99, value or 0]), "_k": np.array([True, value is not None])}
        return batch_numbers(batch.reader, info, 2)

    single.begin(0, single.reader.numbers({"k": at_reset}))
    batch.begin(np.ones(2, bool), batched(at_reset))
    for value in steps:
        numbers = single.reader.numbers({"k": value})
        reduce_numbers(single.totals[0, FIRST_KEY:], numbers, single.kinds, 1)
        batch.add_numbers(batched(value))
    given_ = [v for v in steps if v is not None] or [v for v in [at_reset] if v is not None]
    expected = BY_HAND[reduction](given_) if given_ else 0 if reduction == "sum" else math.nan
    found = tuple(each.episode(each.totals[-1].tolist()).info["k"] for each in (single, batch))
    np.testing.assert_equal(found, (expected, expected))
