import numpy as np
import pytest
import scipy.stats

from youla.comparison.estimates import mean, ratio


def test_the_mean_has_students_interval():
    values = np.random.default_rng(0).exponential(size=8)
    low, high = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert (mean(values).value, mean(values).error) == pytest.approx(
        ((low + high) / 2, (high - low) / 2)
    )


def test_the_paired_interval_covers_the_true_ratio_95_times_in_100():
    rng = np.random.default_rng(0)
    hardness = rng.exponential(size=(2_000, 200))
    above, below = (k * hardness * rng.uniform(0.9, 1.1, hardness.shape) for k in (3, 2))
    found = list(map(ratio, above, below))
    assert np.mean([abs(r.value - 1.5) <= r.error for r in found]) == pytest.approx(0.95, abs=0.02)
    # Unpaired, it would be about 0.3.
    assert max(r.error for r in found) < 0.04


@pytest.mark.parametrize("below", [0.0, -1.0, np.inf, np.nan])
def test_a_ratio_to_a_meaningless_cost_is_unknown(below):
    assert str(ratio(np.ones(4), np.full(4, below))) == "–"
