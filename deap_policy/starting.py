"""Where a search starts: from random weights, from seeds, or round trained weights."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from deap_policy.evaluation.statistics import as_scaling
from deap_policy.layout import as_array
from deap_policy.lineage import Lineage
from deap_policy.operators.mutation import mutSigmaNoise
from deap_policy.operators.noise import Noise, mean_sigma
from deap_policy.policies.networks.interface import Network
from deap_policy.policies.policy import Policy, load_policy
from deap_policy.policies.scaling import Scaling
from deap_policy.support.errors import UsageError, check_count, check_memory
from deap_policy.support.fingerprints import Code
from deap_policy.support.gaussian import Vector, draw_seed
from deap_policy.support.seeding import Streams
from deap_policy.support.states import Part
from deap_policy.weights import CompactIndividual, Individual, Weights, vector_of

if TYPE_CHECKING:
    from torch import nn

# Two generations live side by side, and a checkpoint copies one of them twice.
_COPIES = 4
_INDIVIDUAL_BYTES = 600


Start: TypeAlias = "Weights | Policy | str | os.PathLike[str]"


class Nursery(Part):
    """Makes the first individuals of a toolbox, and turns vectors into individuals and back."""

    def __init__(
        self,
        network: Network,
        noise: Noise,
        streams: Streams,
        objectives: Sequence[float],
        start: Vector | None,
        first_scaling: np.ndarray,
        compact: bool,
    ) -> None:
        self.noise, self.streams = noise, streams
        self._network, self._objectives = network, tuple(map(float, objectives))
        self._start, self._first_scaling = start, first_scaling
        self.make_compact(compact)
        noise.centre = self.individual() if start is None else self.from_vector(start)

    def make_compact(self, compact: bool) -> None:
        """Choose whether new individuals hold only seeds."""
        if compact and self._start is not None:
            raise UsageError(
                "Compact individuals grow from seeds, not from start=: drop one of the two."
            )
        self.compact = compact

    def individual(self) -> Individual:
        """Return a new individual: a random one, or a mutant of the starting weights."""
        layout, generator = self._network.layout, self.streams.generator
        if self._start is not None:
            mutant = Individual.packed(layout, self._start, self._objectives)
            return mutSigmaNoise(mutant, self.noise.first, generator=generator)[0]
        if self.compact:
            lineage = Lineage(layout).then(draw_seed(generator), 0)
            return CompactIndividual.packed(layout, lineage, self._objectives)
        weights = self._network.draw(mean_sigma(self.noise.first), draw_seed(generator))
        return Individual.packed(layout, weights, self._objectives)

    def starting_point(self) -> Individual | None:
        """Return the starting weights unchanged, with their scaling, if there are any."""
        if self._start is None:
            return None
        individual = self.from_vector(self._start)
        individual.scaling = self._first_scaling
        return individual

    def population(self, make: Callable[[], Individual], n: int) -> list[Individual]:
        """Return `n` results of `make`, led by any starting weights."""
        n, size = check_count("The population size", n, 0), self._network.layout.size
        check_memory(
            f"A population of {n:,} with {size:,} parameters",
            _COPIES * n * (_INDIVIDUAL_BYTES + (0 if self.compact else 4 * size)),
            "make it smaller, or use compact individuals",
        )
        first = [self.from_vector(self._start)] if n and self._start is not None else []
        with self.streams.for_call():  # A user's own `individual` draws from the global generators.
            return first + [make() for _ in range(n - len(first))]

    def to_vector(self, individual: Weights) -> np.ndarray:
        """Return a copy of the weights as one flat vector, in the order of their names."""
        return vector_of(individual, self._network.layout).astype(np.float64)

    def from_vector(self, vector: ArrayLike) -> Individual:
        """Return a new, unscored individual with the weights in a flat vector."""
        layout, weights = self._network.layout, np.array(as_array(vector), np.float32)
        if weights.shape != (layout.size,):
            raise UsageError(
                f"from_vector takes one vector of {layout.size} weights, not the shape "
                f"{weights.shape}: call it for each row of a batch."
            )
        return Individual.packed(layout, weights, self._objectives)

    def settings(self) -> dict[str, object]:
        """Return what a resumed run must not change."""
        start = None if self._start is None else self._start.tobytes()
        return {"compact": self.compact, "start": Code(start and hashlib.sha256(start).digest())}


def open_start(
    start: "Start | None", network: "nn.Module | str | None"
) -> "Weights | Policy | None":
    """Return `start` as a `Policy`, a dict of weights, or None."""
    if isinstance(start, str | os.PathLike):
        if Path(start).suffix.lower() in (".pt", ".pth"):
            raise UsageError(
                f"{start} is one of torch's files, not a policy's: pass its state_dict, as in "
                "start=torch.load(path, weights_only=True)."
            )
        return load_policy(start, None if isinstance(network, str) else network)
    if not (start is None or isinstance(start, Policy | Mapping)):
        raise UsageError(
            f"start must be a state_dict, a Policy or a policy's path, not {type(start)}."
        )
    return start


def load_start(
    start: "Weights | Policy | None", network: Network
) -> tuple[Vector | None, Scaling | None]:
    """Return the weights and scaling of what `open_start` returned.

    A network with buffers or frozen parameters takes those too.
    """
    if start is None:
        return None, None
    state: Mapping[str, object]
    if isinstance(start, Policy):
        trained = start.blueprint.network
        state, scaling = (
            {**trained.layout.split(start.weights), **trained.constants()},
            start.scaling,
        )
    else:
        rows = getattr(start, "scaling", None)  # An individual that has been scored.
        state, scaling = start, None if rows is None else as_scaling(rows)
    layout = network.layout
    if missing := [name for name in layout.shapes if name not in state]:
        raise UsageError(
            f"start has {list(state)} but lacks {missing}: use the network that it had."
        )
    network.load_constants(state)
    weights = layout.join({name: state[name] for name in layout.shapes})
    if not np.isfinite(weights).all():
        raise UsageError("start holds NaN or infinity: start from other weights.")
    return weights, scaling
