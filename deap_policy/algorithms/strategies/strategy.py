"""What all strategies share: a search distribution round a centre."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np

from deap_policy.support.deap_types import Toolbox
from deap_policy.support.errors import UsageError, check_memory
from deap_policy.support.gaussian import draw_seed, standard_noise
from deap_policy.support.settings import Setting
from deap_policy.support.states import Part, is_individual
from deap_policy.weights import Individual, clone, layout_of, vector_of, with_weights

SIGMA = Setting("The first standard deviation of the samples.", (0.01, 1))
POPULATION = Setting("The individuals in a generation.", (8, 256), name="population")

Sigma = Annotated[float, SIGMA]
Population = Annotated[int, POPULATION]
LearningRate = Annotated[float, Setting("The step size of the centre.", (0.003, 0.3))]


class Strategy(Part):
    """A Gaussian search distribution over the weights of individuals.

    A subclass adds `generate()` and `update(population)`, and lists in `STATE` the attributes that
    they change. It replaces those arrays and never writes into them, as a checkpoint may hold them.

    Attributes:
        mean: The centre's weights, as one vector.
        sigma: The spread of the samples.
        lambda_: The population size.
    """

    STATE: tuple[str, ...] = ("mean", "sigma")

    def __init__(self, centre: Individual, sigma: float, lambda_: int, **settings: float) -> None:
        if not is_individual(centre):
            raise UsageError("A strategy starts from an individual, such as toolbox.individual().")
        self._template, self._layout = clone(centre), layout_of(centre)
        check_memory(
            f"A population of {lambda_:,}", 32 * lambda_ * self._layout.size, "lower lambda_"
        )
        self.mean = vector_of(centre).astype(np.float64)
        self.sigma, self._first_sigma, self.lambda_ = sigma, sigma, lambda_
        self._settings = {"strategy": type(self).__name__, "lambda_": lambda_, **settings}
        self._settings["first sigma"] = sigma
        with_weights(self._template, self.mean)  # Refuses a compact individual before work starts.

    @property
    def centre(self) -> Individual:
        """The centre as an individual. It often does better than any sample."""
        return with_weights(self._template, self.mean)

    def register(self, toolbox: Toolbox) -> None:
        """Fill the toolbox's `generate` and `update` slots, and become `toolbox.strategy`."""
        toolbox.strategy = self
        for slot in ("generate", "update"):
            toolbox.register(slot, getattr(self, slot))

    def settings(self) -> dict[str, object]:
        """Return the arguments, which a resumed run must repeat."""
        return self._settings

    def __float__(self) -> float:
        """Return the sigma that the Logbook records."""
        return self.sigma

    def _normals(self, rows: int) -> np.ndarray:
        return standard_noise(rows * len(self.mean), draw_seed()).reshape(rows, -1)

    def _individuals(self, vectors: Iterable[np.ndarray]) -> list[Individual]:
        return [with_weights(self._template, vector) for vector in vectors]

    def _vectors(self, individuals: Sequence[Individual]) -> np.ndarray:
        return np.array([vector_of(each, self._layout) for each in individuals])
