"""What all strategies share: a search distribution round a centre."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from deap_policy.support.errors import UsageError, check_memory
from deap_policy.support.gaussian import draw_seed, standard_noise
from deap_policy.weights import clone, layout_of, vector_of, with_weights


class Strategy:
    """A Gaussian search distribution over the weights of individuals.

    A subclass adds `generate()` and `update(population)`, and lists in `STATE` the attributes that
    they change. It replaces those arrays and never writes into them, as a checkpoint may hold them.

    Attributes:
        mean: The centre's weights, as one vector.
        sigma: The spread: a number, or one for each weight.
        lambda_: The population size.
        settings: The arguments, which a resumed run must repeat.
    """

    STATE: ClassVar[tuple[str, ...]] = ("mean", "sigma")

    def __init__(self, centre: Any, sigma: Any, lambda_: int, **settings: Any) -> None:
        if not hasattr(centre, "fitness"):
            raise UsageError("A strategy starts from an individual, such as toolbox.individual().")
        self._template, self._layout = clone(centre), layout_of(centre)
        check_memory(
            f"A population of {lambda_:,}", 32 * lambda_ * self._layout.size, "lower lambda_"
        )
        self.mean = vector_of(centre).astype(np.float64)
        self.sigma, self.lambda_ = sigma, lambda_
        self.settings = {"strategy": type(self).__name__, "lambda_": lambda_, **settings}
        self.settings["first sigma"] = float(self)
        with_weights(self._template, self.mean)  # Refuses a compact individual before work starts.

    @property
    def centre(self) -> Any:
        """The centre as an individual. It often does better than any sample."""
        return with_weights(self._template, self.mean)

    def register(self, toolbox: Any) -> None:
        """Fill the toolbox's `generate` and `update` slots, and become `toolbox.strategy`."""
        toolbox.strategy = self
        for slot in ("generate", "update"):
            toolbox.register(slot, getattr(self, slot))

    def state_dict(self) -> dict[str, Any]:
        """Return all that changes during a run."""
        return {name: getattr(self, name) for name in self.STATE}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go back to a state from `state_dict`."""
        for name in self.STATE:
            setattr(self, name, state[name])

    def __float__(self) -> float:
        """Return the mean sigma."""
        return float(np.mean(self.sigma))

    def _normals(self, rows: int) -> np.ndarray:
        return standard_noise(rows * len(self.mean), draw_seed()).reshape(rows, -1)

    def _individuals(self, vectors: Iterable[np.ndarray]) -> list[Any]:
        return [with_weights(self._template, vector) for vector in vectors]

    def _vectors(self, individuals: Sequence[Any]) -> np.ndarray:
        return np.array([vector_of(each, self._layout) for each in individuals])
