"""Augmented random search."""

from typing import Annotated

import numpy as np

from deap_policy.algorithms.strategies.mirrored import Mirrored
from deap_policy.algorithms.strategies.strategy import (
    LearningRate,
    Population,
    Sigma,
)
from deap_policy.support.errors import check_count, check_positive
from deap_policy.support.settings import Setting
from deap_policy.weights import Individual


class ARS(Mirrored):
    """Steps along the best directions, scaled by the spread of their returns.

        sample centre ± sigma * e_i, with e_i from N(0, I)
        keep the `top` directions by max(r_i+, r_i-)
        centre += learning_rate * sum((r_i+ - r_i-) * e_i) / (top * std of their returns)

    With a toolbox made with `scaling="running"` this is V2-t of Mania, Guy and Recht, "Simple
    random search provides a competitive approach to reinforcement learning". Each pair of
    samples is one direction, and the publication starts a linear policy at zero.
    """

    def __init__(
        self,
        centre: Individual,
        sigma: Sigma = 0.03,
        lambda_: Population = 32,
        *,
        learning_rate: LearningRate = 0.02,
        top: Annotated[
            int | None, Setting("How many directions count; by default half.", name="parents")
        ] = None,
    ) -> None:
        directions = check_count("lambda_", lambda_, 2) // 2
        self.learning_rate = check_positive("learning_rate", learning_rate)
        self.top = (
            max(1, directions // 2) if top is None else check_count("top", top, most=directions)
        )
        super().__init__(centre, check_positive("sigma", sigma), lambda_, **vars(self))

    def _learn(self, offsets: np.ndarray, scores: np.ndarray) -> None:
        best = np.argsort(-scores.max(1), kind="stable")[: self.top]
        if spread := scores[best].std():
            slope = (scores[best, 0] - scores[best, 1]) @ offsets[best] / self.sigma
            self.mean = self.mean + self.learning_rate * slope / (self.top * spread)
