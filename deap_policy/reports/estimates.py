"""Summaries over seeds that a few lucky or unlucky runs do not sway.

Agarwal, Schwarzer, Castro, Courville and Bellemare, "Deep Reinforcement Learning at the Edge of
the Statistical Precipice".
"""

import numpy as np

_RESAMPLES = 2000


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Return the mean along the first axis, without the lowest and highest quarter."""
    cut = len(values) // 4
    return np.sort(values, axis=0)[cut : len(values) - cut].mean(0)


def interval(values: np.ndarray) -> np.ndarray:
    """Return the two ends of the 95% percentile bootstrap interval of the interquartile mean."""
    picks = np.random.default_rng(0).integers(len(values), size=(len(values), _RESAMPLES))
    return np.percentile(interquartile_mean(values[picks]), [2.5, 97.5], axis=0, method="nearest")
