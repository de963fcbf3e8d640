import functools
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlrun.analysis import aggregates
from rlrun.analysis.curves import align
from rlrun.analysis.statistics import estimate_iqm, interquartile_mean, probability_of_improvement
from rlrun.analysis.tables import estimate_cells
from rlrun.core.intervals import t_95

SCORES = st.lists(st.integers(-9, 9), min_size=1, max_size=20).map(np.array)


def test_by_hand():
    assert interquartile_mean(np.array([1000, 1, 2, 3, 4, 5, 6, -1000])) == 3.5
    assert probability_of_improvement(np.array([1, 3]), np.array([1, 2])).value == 2.5 / 4
    assert estimate_iqm(np.array([7.0])) == (7, None, None)


@given(SCORES, SCORES)
def test_the_estimates_equal_scipys(ours, theirs):
    stats = pytest.importorskip("scipy.stats")
    assert interquartile_mean(ours) == pytest.approx(stats.trim_mean(ours, 0.25))
    wins = stats.mannwhitneyu(ours, theirs, method="asymptotic").statistic
    chance = probability_of_improvement(ours, theirs).value
    assert chance == pytest.approx(wins / len(ours) / len(theirs))


def test_the_interval_is_scipys_percentile_one_widened_by_students_factor():
    stats = pytest.importorskip("scipy.stats")
    scores = np.random.default_rng(0).normal(size=12)

    def iqm(x, axis):
        return stats.trim_mean(x, 0.25, axis)

    found = stats.bootstrap([scores], iqm, n_resamples=20_000, method="percentile", rng=0)
    widening = (12 / 11) ** 0.5 * stats.t.ppf(0.975, 11) / stats.norm.ppf(0.975)
    expected = iqm(scores, 0) + widening * (np.array(found.confidence_interval) - iqm(scores, 0))
    assert estimate_iqm(scores)[1:] == pytest.approx(expected, abs=0.02)
    for degrees in (4, 9, 100):
        assert t_95(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), 0.003)


SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: rng.lognormal(size=size),
    "capped": lambda rng, size: np.minimum(rng.normal(size=size), 0.3),
    "half of the seeds fail": lambda rng, size: rng.normal(5 * (rng.random(size) < 0.5), 0.3),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
def test_a_95_percent_interval_is_one_or_is_not_given(shape, seeds):
    draw = functools.partial(SHAPES[shape], np.random.default_rng(0))
    truth, samples = interquartile_mean(draw(200_000)), draw((600, 2, seeds))
    iqms = [estimate_iqm(ours, 500) for ours, _ in samples]
    chances = [probability_of_improvement(*pair) for pair in samples]
    if seeds < 5:
        assert {each[1:] for each in iqms + chances} == {(None, None)}
        assert estimate_cells(iqms[0], ".2f")[1] == "needs 5 seeds"
    else:
        assert np.mean([not low <= truth <= high for _, low, high in iqms]) < 0.075
        assert np.mean([not low <= 0.5 <= high for _, low, high in chances]) < 0.06


@pytest.mark.parametrize("seeds", [5, 10])
def test_a_real_difference_is_found_and_its_size_is_covered(seeds):
    samples = np.random.default_rng(0).normal([[2], [0]], size=(600, 2, seeds))
    chances = np.array([probability_of_improvement(*pair) for pair in samples])
    truth = NormalDist().cdf(2 / 2**0.5)
    assert np.mean((chances[:, 1] <= truth) & (truth <= chances[:, 2])) > 0.94
    assert np.mean(chances[:, 1] > 0.5) > (0.6 if seeds == 5 else 0.95)


@pytest.mark.ci
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_the_intervals_across_envs_hold_too(monkeypatch, seeds):
    monkeypatch.setattr(aggregates, "_RESAMPLES", 500)
    monkeypatch.setattr(aggregates, "_LEVELS", 1)
    samples = np.random.default_rng(0).normal([[-1], [0], [1]], size=(400, 3, seeds))
    found = [aggregates.aggregate("x", list(each), (0, 0)) for each in samples]
    ends = [[*e.estimates["iqm"][1:], *e.estimates["mean"][1:], *e.profile[2:, 0]] for e in found]
    low, high = np.array(ends, float).reshape(-1, 3, 2).transpose(2, 0, 1)
    covers = (low <= [0, 0, 0.5]) & (high >= [0, 0, 0.5])
    assert np.isnan(low).all() if seeds < 5 else (covers.mean(axis=0) > 0.94).all()


def test_aligning_neither_interpolates_nor_drops_a_seed():
    early = np.array([10, 30]), np.array([0.0, 6.0])
    late = np.array([20, 40]), np.array([2.0, 10.0])
    band = align([early, late])
    assert band.x.tolist() == [20, 30, 40] and band.value.tolist() == [1, 4, 8]
