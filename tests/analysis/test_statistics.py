import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlrun.analysis.curves import align
from rlrun.analysis.statistics import estimate_iqm, interquartile_mean, probability_of_improvement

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


def test_the_intervals_equal_scipys_within_the_noise_of_resampling():
    stats = pytest.importorskip("scipy.stats")
    ours, theirs = np.random.default_rng(0).normal([[0.5], [0]], size=(2, 12))

    def theirs_for(data, statistic):
        found = stats.bootstrap(data, statistic, n_resamples=20_000, method="percentile", rng=0)
        return pytest.approx(tuple(found.confidence_interval), abs=0.02)

    def chance(a, b, axis):
        return (a[..., :, None] > b[..., None, :]).mean(axis=(-1, -2))

    assert estimate_iqm(ours)[1:] == theirs_for(
        [ours], lambda x, axis: stats.trim_mean(x, 0.25, axis)
    )
    assert probability_of_improvement(ours, theirs)[1:] == theirs_for([ours, theirs], chance)


@pytest.mark.sampled
@pytest.mark.parametrize(("seeds", "coverage"), [(3, 0.76), (5, 0.89), (10, 0.95), (20, 0.92)])
def test_the_coverage_that_the_docs_give(seeds, coverage):
    samples = np.random.default_rng(0).standard_normal((2000, seeds))
    intervals = np.array([estimate_iqm(sample, 1000)[1:] for sample in samples])
    assert np.mean((intervals[:, 0] <= 0) & (intervals[:, 1] >= 0)) == pytest.approx(
        coverage, abs=0.01
    )


def test_aligning_neither_interpolates_nor_drops_a_seed():
    early = np.array([10, 30]), np.array([0.0, 6.0])
    late = np.array([20, 40]), np.array([2.0, 10.0])
    band = align([early, late])
    assert band.x.tolist() == [20, 30, 40] and band.value.tolist() == [1, 4, 8]
