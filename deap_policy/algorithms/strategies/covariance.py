"""The mathematics of CMA-ES, on plain vectors. Hansen, "The CMA Evolution Strategy: A Tutorial"."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_blas_funcs, solve_triangular

from deap_policy.support.gaussian import draw_seed, standard_noise
from deap_policy.support.states import Part
from deap_policy.support.threads import one_thread

# Where only the signs of a policy's outputs matter, larger weights never do worse, and sigma would
# grow until it overflows. Past this spread, any usual activation is saturated anyway.
_WIDEST_SPREAD, _MOST_GROWTH = 10.0, 20.0
_NARROWEST_SPREAD = 1e-12

# Above this size, products take most of the time, and single precision halves it.
_MOST_IN_DOUBLE = 200

# Samples are rounded to float32, which hides a spread this small beside the weights.
_RESOLUTION = 1e-6


class Rates(NamedTuple):
    """The tutorial's default parameters. `weights` are by rank, and negative in the worse half."""

    weights: np.ndarray
    mu_eff: float
    c_sigma: float
    d_sigma: float
    c_c: float
    c_1: float
    c_mu: float


@lru_cache(maxsize=32)
def rates_for(n: int, samples: int) -> Rates:
    """Return the parameters for `n` dimensions and a population size."""
    raw = math.log((samples + 1) / 2) - np.log(np.arange(1, samples + 1))
    good, bad = raw[: samples // 2], raw[samples // 2 :]
    mu_eff, mu_eff_bad = (float(part.sum() ** 2 / (part**2).sum()) for part in (good, bad))
    c_sigma = (mu_eff + 2) / (n + mu_eff + 5)
    d_sigma = 1 + 2 * max(0, math.sqrt((mu_eff - 1) / (n + 1)) - 1) + c_sigma
    c_c = (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)
    c_1 = 2 / ((n + 1.3) ** 2 + mu_eff)
    c_mu = min(1 - c_1, 2 * (mu_eff - 1.75 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff))
    keeps_positive = max(0, 1 - c_1 - c_mu) / (n * c_mu)
    penalty = min(1 + c_1 / c_mu, 1 + 2 * mu_eff_bad / (mu_eff + 2), keeps_positive)
    weights = np.concatenate([good / good.sum(), -penalty * bad / bad.sum()])
    return Rates(weights, mu_eff, c_sigma, d_sigma, c_c, c_1, c_mu)


class Gaussian(Part):
    """N(mean, sigma² C), which learns from ranked samples by active CMA-ES.

    C is used through its Cholesky factor, which is far cheaper than its eigenvectors (Krause,
    Arbonès and Igel, "CMA-ES with Optimal Covariance Update and Storage Complexity"). The factor
    is renewed only once C has changed enough. Without `is_full`, C stays the identity.
    """

    STATE = (
        *("mean", "sigma", "first_sigma", "covariance", "factor"),
        *("sigma_path", "covariance_path", "updates", "staleness"),
    )

    def __init__(self, mean: np.ndarray, sigma: float, is_full: bool = True) -> None:
        n = len(mean)
        self.mean = np.array(mean, np.float64)
        self.sigma = self.first_sigma = sigma
        self.covariance = np.eye(n if is_full else 0)
        self.factor = self.covariance.astype(np.float64 if n <= _MOST_IN_DOUBLE else np.float32)
        self.sigma_path = self.covariance_path = np.zeros(n)
        self.updates, self.staleness = 0, 0.0

    @property
    def spread(self) -> float:
        """The largest standard deviation of a coordinate."""
        return self.sigma * self._widest()

    @property
    def has_converged(self) -> bool:
        """Whether the samples are too close together to learn any more from."""
        return self.spread < _RESOLUTION * max(self.first_sigma, np.abs(self.mean).max())

    @one_thread()
    def sample(self, count: int) -> np.ndarray:
        """Return new samples as rows."""
        steps = standard_noise(count * len(self.mean), draw_seed()).reshape(count, -1)
        if self.factor.size:
            multiply = get_blas_funcs("trmm", [self.factor])
            steps = multiply(1.0, self.factor.T, steps.T, trans_a=True, overwrite_b=True).T
        return self.mean + self.sigma * steps

    @one_thread()
    def learn(self, ranked: np.ndarray) -> None:
        """Learn from samples, as rows from the best to the worst."""
        n, parents = len(self.mean), len(ranked) // 2
        rates = weights, mu_eff, c_sigma, d_sigma, c_c, *_ = rates_for(n, len(ranked))
        steps = (ranked - self.mean) / self.sigma
        step = weights[:parents] @ steps[:parents]
        self.mean = self.mean + self.sigma * step
        self.updates += 1

        pull = math.sqrt(c_sigma * (2 - c_sigma) * mu_eff) * self._whitened(step)
        self.sigma_path = (1 - c_sigma) * self.sigma_path + pull
        expected = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n**2))
        length = float(np.linalg.norm(self.sigma_path)) / expected
        is_steady = length / math.sqrt(1 - (1 - c_sigma) ** (2 * self.updates)) < 1.4 + 2 / (n + 1)
        pull = is_steady * math.sqrt(c_c * (2 - c_c) * mu_eff) * step
        self.covariance_path = (1 - c_c) * self.covariance_path + pull

        if self.factor.size:
            self._adapt_covariance(steps.astype(self.factor.dtype), rates, is_steady)
        sigma = self.sigma * math.exp(min(1, c_sigma / d_sigma * (length - 1)))
        self.sigma = tamed(sigma, self._widest(), self.first_sigma)

    @one_thread()
    def reshape(self, covariance: np.ndarray) -> None:
        """Replace C."""
        self.covariance = np.array(covariance)
        self._factorise()

    def _adapt_covariance(self, steps: np.ndarray, rates: Rates, is_steady: bool) -> None:
        weights, _, _, _, c_c, c_1, c_mu = rates
        n, parents = len(self.mean), len(steps) // 2
        good, bad = steps[:parents], steps[parents:]
        # A bad step counts by its direction alone, which keeps the covariance positive.
        lengths = np.maximum(np.square(self._whitened(bad)).sum(1), _NARROWEST_SPREAD)
        bad *= np.sqrt(c_mu * np.abs(weights[parents:]) * n / lengths)[:, None]
        good *= np.sqrt(c_mu * weights[:parents])[:, None]
        good = np.vstack([good, math.sqrt(c_1) * self.covariance_path], dtype=steps.dtype)
        change = good.T @ good
        change -= bad.T @ bad
        unfed = 0 if is_steady else c_1 * c_c * (2 - c_c)
        self.covariance = (1 + unfed - c_1 - c_mu * weights.sum()) * self.covariance
        self.covariance += change
        self.staleness += n * (c_1 + c_mu)
        if self.staleness >= 0.5:
            self._factorise()

    def _factorise(self) -> None:
        # The scale of C moves into sigma, or the two could drift apart without end.
        scale = self._widest()
        self.covariance /= scale**2
        self.sigma, self.covariance_path = self.sigma * scale, self.covariance_path / scale
        ridge = float(np.spacing(self.factor.dtype.type(1)))
        while True:
            try:
                self.factor = np.linalg.cholesky(self.covariance).astype(self.factor.dtype)
                break
            except np.linalg.LinAlgError:  # Rounding has made the narrowest axis negative.
                self.covariance[np.diag_indices(len(self.mean))] += ridge
                ridge *= 10
        self.staleness = 0.0

    def _whitened(self, steps: np.ndarray) -> np.ndarray:
        if not self.factor.size:
            return steps
        columns = steps.astype(self.factor.dtype, copy=False).T
        return solve_triangular(self.factor, columns, lower=True, check_finite=False).T

    def _widest(self) -> float:
        return math.sqrt(self.covariance.diagonal().max()) if self.factor.size else 1.0


def tamed(sigma: float, longest_axis: float, first_sigma: float) -> float:
    """Return the nearest sigma that keeps the widest spread of the samples within bounds."""
    widest = max(_WIDEST_SPREAD, _MOST_GROWTH * first_sigma)
    return min(max(sigma, _NARROWEST_SPREAD / longest_axis), widest / longest_axis)
