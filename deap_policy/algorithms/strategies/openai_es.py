"""OpenAI's evolution strategy."""

from typing import Any

import numpy as np

from deap_policy.algorithms.strategies.mirrored import Mirrored, centred_ranks
from deap_policy.support.errors import check_number, check_positive

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


class OpenAIES(Mirrored):
    """Follows the slope of the ranks with Adam.

        sample centre ± sigma * e_i, with e_i from N(0, I)
        gradient = sum(centred rank_i * e_i) / (lambda_ * sigma) - weight_decay * centre
        centre += Adam(gradient)

    Salimans, Ho, Chen, Sidor and Sutskever, "Evolution Strategies as a Scalable Alternative to
    Reinforcement Learning"; Kingma and Ba, "Adam: A Method for Stochastic Optimization".

    Args:
        centre: The individual to start from.
        sigma: The spread of the samples.
        lambda_: The population size, which is even.
        learning_rate: Adam's step size.
        weight_decay: The pull towards zero, which keeps weights small beside sigma.
    """

    STATE = (*Mirrored.STATE, "updates", "first_moment", "second_moment")

    def __init__(
        self,
        centre: Any,
        sigma: float = 0.1,
        lambda_: int = 64,
        *,
        learning_rate: float = 0.03,
        weight_decay: float = 0.005,
    ) -> None:
        self.learning_rate = check_positive("learning_rate", learning_rate)
        self.weight_decay = check_number("weight_decay", weight_decay, 0)
        super().__init__(centre, check_positive("sigma", sigma), lambda_, **vars(self))
        self.updates = 0
        self.first_moment = self.second_moment = np.zeros_like(self.mean)

    def _learn(self, offsets: np.ndarray, scores: np.ndarray) -> None:
        ranks = centred_ranks(scores)
        gradient = (ranks[:, 0] - ranks[:, 1]) @ offsets / (ranks.size * self.sigma**2)
        gradient -= self.weight_decay * self.mean
        self.updates += 1
        self.first_moment = _BETA1 * self.first_moment + (1 - _BETA1) * gradient
        self.second_moment = _BETA2 * self.second_moment + (1 - _BETA2) * gradient**2
        first = self.first_moment / (1 - _BETA1**self.updates)
        second = self.second_moment / (1 - _BETA2**self.updates)
        self.mean = self.mean + self.learning_rate * first / (np.sqrt(second) + _EPSILON)
