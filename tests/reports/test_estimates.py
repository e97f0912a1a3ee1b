import numpy as np
import pytest
from scipy import stats

from deap_policy.reports.estimates import interquartile_mean, interval

# Each with the least coverage allowed. No interval of a few values is exact for every shape.
SCORES = {
    "normal": (stats.norm(), 0.945),
    "with outliers": (stats.t(3), 0.945),
    "skewed": (stats.lognorm(1), 0.925),
}


@pytest.mark.parametrize("seeds", [2, 3, 4, 5, 10, 30])
@pytest.mark.parametrize("shape", SCORES)
def test_the_interval_covers_what_it_says(shape, seeds):
    scores, least = SCORES[shape]
    truth = scores.ppf(np.linspace(0.25, 0.75, 10_001)).mean()
    low, high = interval(scores.rvs((seeds, 40_000), random_state=0))
    assert least < np.mean((low <= truth) & (truth <= high)) < 0.995


def test_estimates_agree_with_scipy():
    values = np.random.default_rng(0).uniform(size=20)
    assert interquartile_mean(values) == pytest.approx(stats.trim_mean(values, 0.25))
    student = stats.ttest_1samp(values[:3], 0).confidence_interval()
    assert interval(values[:3]) == pytest.approx(np.array(student))


@pytest.mark.filterwarnings("error")
def test_one_seed_or_failed_runs_claim_nothing_false():
    assert interval(np.array([3.0])).tolist() == [-np.inf, np.inf]
    assert interval(np.array([3.0, -np.inf])).tolist() == [-np.inf, np.inf]
    low, high = interval(np.array([-np.inf, 1, 2, 3, 4]))
    assert -np.inf < low < 2 < high < np.inf
