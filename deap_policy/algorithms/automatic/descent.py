"""One attempt of the default search, from a start until it has stalled for good."""

import math

import numpy as np

from deap_policy.algorithms.automatic.subspace import Subspace
from deap_policy.algorithms.strategies.covariance import Gaussian
from deap_policy.support.states import Part, State

# With more weights than this, a covariance takes too many samples to learn.
_MOST_WITH_COVARIANCE = 1000
_WINDOW = 10


class Descent(Part):
    """CMA-ES in a subspace, with a record of its progress. All centres are whole weights.

    Attributes:
        widest: The limit on the spread of the samples.
        average: The mean of the recent centres, in which their noise cancels.
        anchor: The centre at the last clear progress, which a review compares with.
        floor: The fitness that it started from, once a review has found that.
        waited: The generations since the last review.
        stalls: The reviews since the last clear progress.
        busy_steps: The steps until the last clear progress.
        idle_steps: The steps since then.
    """

    STATE = (
        *("widest", "average", "anchor", "floor", "leads_with_average"),
        *("waited", "stalls", "busy_steps", "idle_steps"),
    )

    def __init__(self, space: Subspace, sigma: float, widest: float) -> None:
        self.space, self.widest = space, widest
        self.average = self.anchor = space.origin
        self.floor: float | None = None
        self.leads_with_average = False
        self.waited = self.stalls = self.busy_steps = self.idle_steps = 0
        self._sample_round_origin(sigma)

    @property
    def centre(self) -> np.ndarray:
        """The weights at the mean of the samples."""
        return self.space.weights(self.gaussian.mean)

    @property
    def is_due(self) -> bool:
        """Whether it has had the time to make progress since the last review."""
        return self.waited >= _WINDOW + min(30, math.sqrt(self.space.size))

    def sample(self, count: int, in_pairs: bool) -> np.ndarray:
        """Return points. Opposite pairs cancel part of the noise in their step."""
        if not in_pairs:
            return self.gaussian.sample(count)
        points = self.gaussian.sample(-(-count // 2))
        return np.vstack([points, 2 * self.gaussian.mean - points])[:count]

    def learn(self, ranked: np.ndarray, steps: int) -> None:
        """Learn from points, from the best to the worst, whose episodes took so many steps."""
        self.gaussian.learn(ranked)
        self.gaussian.sigma *= min(1, self.widest / self.gaussian.spread)
        self.waited, self.idle_steps = self.waited + 1, self.idle_steps + steps
        self.average = self.average + max(0.15, 1 / self.waited) * (self.centre - self.average)

    def advance(self) -> None:
        """Note clear progress."""
        self.anchor, self.stalls = self.average if self.leads_with_average else self.centre, 0
        self.busy_steps, self.idle_steps = self.busy_steps + self.idle_steps, 0

    def grow(self) -> None:
        """Wake more hidden units. Their weights start as narrow as the most delicate old one."""
        old, was_moving = self.gaussian, self.space.spreads != 0
        narrowest = float(old.factor.diagonal().min()) if old.factor.size else 1.0
        self.space.grow(old.mean, old.sigma * narrowest)
        self._sample_round_origin(old.sigma)
        if self.gaussian.factor.size:
            kept = np.flatnonzero(was_moving[self.space.spreads != 0])
            covariance = narrowest**2 * np.eye(self.space.size)
            covariance[np.ix_(kept, kept)] = old.covariance
            self.gaussian.reshape(covariance)

    def follow_scaling(self, old: np.ndarray, new: np.ndarray) -> None:
        """Keep the centres acting as they did, now that observations are scaled otherwise."""
        space, centre = self.space, self.centre
        space.origin = space.origin + (space.rescaled(centre, old, new) - centre)
        self.anchor = space.rescaled(self.anchor, old, new)
        self.average = space.rescaled(self.average, old, new)

    def state_dict(self) -> dict[str, State]:
        """Return all that changes during a run."""
        parts = {"space": self.space.state_dict(), "gaussian": self.gaussian.state_dict()}
        return super().state_dict() | parts

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        super().load_state_dict(state)
        self.space.load_state_dict(state["space"])
        self.gaussian.load_state_dict(state["gaussian"])

    def _sample_round_origin(self, sigma: float) -> None:
        size = self.space.size
        self.gaussian = Gaussian(np.zeros(size), sigma, size <= _MOST_WITH_COVARIANCE)
