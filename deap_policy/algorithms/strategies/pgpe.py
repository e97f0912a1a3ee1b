"""Policy gradients with parameter-based exploration."""

import math
from typing import Any

import numpy as np

from deap_policy.algorithms.strategies.mirrored import Mirrored, centred_ranks
from deap_policy.support.errors import check_number, check_positive
from deap_policy.weights import layout_of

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

    Args:
        centre: The individual to start from.
        sigma: The first spread of every weight. By default offsets are 15 times `max_speed` long.
        lambda_: The population size, which is even.
        max_speed: The longest step of the centre. By default it follows from `sigma` by the same
            rule, or is 0.3 if neither is given.
        momentum: The share of the velocity that is kept.
        sigma_rate: The learning rate of the sigmas.
    """

    STATE = (*Mirrored.STATE, "velocity")

    def __init__(
        self,
        centre: Any,
        sigma: float | None = None,
        lambda_: int = 64,
        *,
        max_speed: float | None = None,
        momentum: float = 0.9,
        sigma_rate: float = 0.1,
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
        super().__init__(centre, np.full(size, sigma), lambda_, **vars(self))
        self.velocity = np.zeros(size)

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
