"""OpenAI's evolution strategy."""

from typing import Annotated

import numpy as np

from deap_policy.algorithms.strategies.mirrored import Mirrored, centred_ranks
from deap_policy.algorithms.strategies.strategy import (
    LearningRate,
    Population,
    Sigma,
)
from deap_policy.support.errors import check_number, check_positive
from deap_policy.support.settings import Setting
from deap_policy.weights import Individual

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


class OpenAIES(Mirrored):
    """Follows the slope of the ranks with Adam.

        sample centre ± sigma * e_i, with e_i from N(0, I)
        gradient = sum(centred rank_i * e_i) / lambda_ - weight_decay * centre
        centre += Adam(gradient)

    Salimans, Ho, Chen, Sidor and Sutskever, "Evolution Strategies as a Scalable Alternative to
    Reinforcement Learning"; Kingma and Ba, "Adam: A Method for Stochastic Optimization".
    """

    STATE = (*Mirrored.STATE, "updates", "first_moment", "second_moment", "pull")

    def __init__(
        self,
        centre: Individual,
        sigma: Sigma = 0.1,
        lambda_: Population = 64,
        *,
        learning_rate: LearningRate = 0.03,
        weight_decay: Annotated[
            float, Setting("The pull towards zero, which keeps weights small beside sigma.")
        ] = 0.005,
    ) -> None:
        self.learning_rate = check_positive("learning_rate", learning_rate)
        self.weight_decay = check_number("weight_decay", weight_decay, 0)
        super().__init__(centre, check_positive("sigma", sigma), lambda_, **vars(self))
        # Adam ignores a gradient's scale. This one is kept as the slope, which is 1 / sigma larger.
        self.pull = self.weight_decay / self.sigma
        self.updates = 0
        self.first_moment = self.second_moment = np.zeros_like(self.mean)

    def _learn(self, offsets: np.ndarray, scores: np.ndarray) -> None:
        ranks = centred_ranks(scores)
        gradient = (ranks[:, 0] - ranks[:, 1]) @ offsets / (ranks.size * self.sigma**2)
        gradient -= self.pull * self.mean
        self.updates += 1
        self.first_moment = _BETA1 * self.first_moment + (1 - _BETA1) * gradient
        self.second_moment = _BETA2 * self.second_moment + (1 - _BETA2) * gradient**2
        first = self.first_moment / (1 - _BETA1**self.updates)
        second = self.second_moment / (1 - _BETA2**self.updates)
        self.mean = self.mean + self.learning_rate * first / (np.sqrt(second) + _EPSILON)
