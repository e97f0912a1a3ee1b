"""Policy gradients with parameter-based exploration."""

import math
from typing import Annotated

import numpy as np

from deap_policy.algorithms.strategies.mirrored import Mirrored, centred_ranks
from deap_policy.algorithms.strategies.strategy import (
    SIGMA,
    Population,
)
from deap_policy.support.errors import check_number, check_positive
from deap_policy.support.settings import Setting
from deap_policy.weights import Individual, layout_of

# In units of the maximum speed: the length of a typical offset, and the step of the centre.
_RADIUS, _CENTRE_RATE = 15, 0.75
_LARGEST_SIGMA_CHANGE = 0.2


class PGPE(Mirrored):
    """Learns a sigma for each weight, and moves the centre with ClipUp.

        sample centre ± d_i, with d_i from N(0, sigma²); r are the centred ranks
        gradient = mean(d_i * (r_i+ - r_i-) / 2)
        velocity = momentum * velocity + 0.75 * max_speed * gradient / |gradient|
        centre += velocity, cut to the length max_speed
        sigma += sigma_rate * mean((r_i+ + r_i-) / 2 * (d_i² - sigma²) / sigma), by 20% at most

    Sehnke et al., "Parameter-exploring Policy Gradients"; Toklu, Liskowski and Srivastava,
    "ClipUp: A Simple and Powerful Optimizer for Distribution-based Policy Evolution".

    Either of `sigma` and `max_speed` follows from the other, so that offsets are 15 times
    `max_speed` long. With neither, `max_speed` is 0.3.
    """

    STATE = (*Mirrored.STATE, "velocity")

    sigma: np.ndarray  # type: ignore[assignment]

    def __init__(
        self,
        centre: Individual,
        sigma: Annotated[float | None, SIGMA] = None,
        lambda_: Population = 64,
        *,
        max_speed: Annotated[
            float | None,
            Setting("The longest step of the centre.", (0.02, 1), name="learning_rate"),
        ] = None,
        momentum: Annotated[
            float, Setting("The share of the velocity that is kept.", (0.5, 0.95))
        ] = 0.9,
        sigma_rate: Annotated[
            float, Setting("The learning rate of the sigmas.", (0.01, 0.3))
        ] = 0.1,
    ) -> None:
        size = layout_of(centre).size
        sigma_per_speed = _RADIUS / math.sqrt(size)
        if max_speed is None:
            max_speed = 0.3 if sigma is None else check_positive("sigma", sigma) / sigma_per_speed
        self.max_speed = check_positive("max_speed", max_speed)
        self.momentum = check_number("momentum", momentum, 0, 1)
        self.sigma_rate = check_number("sigma_rate", sigma_rate, 0)
        sigma = check_positive(
            "sigma", self.max_speed * sigma_per_speed if sigma is None else sigma
        )
        super().__init__(centre, sigma, lambda_, **vars(self))
        self.sigma, self.velocity = np.full(size, sigma), np.zeros(size)

    def __float__(self) -> float:
        """Return the mean of the sigmas."""
        return float(self.sigma.mean())

    def _learn(self, offsets: np.ndarray, scores: np.ndarray) -> None:
        ranks = centred_ranks(scores)
        gradient = (ranks[:, 0] - ranks[:, 1]) @ offsets
        direction = gradient / (np.linalg.norm(gradient) or 1)
        velocity = self.momentum * self.velocity + _CENTRE_RATE * self.max_speed * direction
        self.velocity = velocity / max(1.0, float(np.linalg.norm(velocity)) / self.max_speed)
        self.mean = self.mean + self.velocity

        # Centred ranks have the mean 0, so they need no baseline.
        slope = ranks.mean(1) @ (offsets**2 - self.sigma**2) / (self.sigma * len(offsets))
        limit = _LARGEST_SIGMA_CHANGE * self.sigma
        self.sigma = self.sigma + np.clip(self.sigma_rate * slope, -limit, limit)
