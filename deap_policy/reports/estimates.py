"""Summaries over seeds that a few lucky or unlucky runs do not sway.

Agarwal, Schwarzer, Castro, Courville and Bellemare, "Deep Reinforcement Learning at the Edge of
the Statistical Precipice". Their bootstrap interval needs more seeds than most studies have: at
two, its "95%" is 50%. The interval here is from Yuen, "The Two-Sample Trimmed t for Unequal
Population Variances".
"""

import numpy as np


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Return the mean along the first axis, without the lowest and highest quarter."""
    cut = len(values) // 4
    return np.sort(values, axis=0)[cut : len(values) - cut].mean(0)


def interval(values: np.ndarray) -> np.ndarray:
    """Return the two ends of a 95% confidence interval of the interquartile mean.

    It is the trimmed mean's t interval, or as wide as the plain mean's where that is wider: alone,
    it is too sure when a few middle seeds happen to agree. Where the values tell nothing of the
    spread, as one seed does, the ends are infinite.
    """
    centre = interquartile_mean(values)
    with np.errstate(invalid="ignore", divide="ignore"):  # A failed run scores minus infinity.
        margin = np.fmax(_margin(values, len(values) // 4), _margin(values, 0))
        return np.array([np.fmax(centre - margin, -np.inf), np.fmin(centre + margin, np.inf)])


def _margin(values: np.ndarray, cut: int) -> np.ndarray:
    """Return the half-width of the t interval of a mean without `cut` values at each end."""
    from scipy.special import stdtrit

    ordered, kept = np.sort(values, axis=0), len(values) - 2 * cut
    squares = ordered.clip(ordered[cut], ordered[-cut - 1]).var(0) * len(values)
    return stdtrit(kept - 1, 0.975) * np.sqrt(squares / (kept * (kept - 1)))
