"""Where a search starts: from random weights, from seeds, or round trained weights."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from deap_policy.lineage import Lineage
from deap_policy.operators.mutation import mutSigmaNoise
from deap_policy.operators.noise import Noise
from deap_policy.policies.networks.interface import Network
from deap_policy.policies.policy import Policy, load_policy
from deap_policy.policies.scaling import Scaling
from deap_policy.support.errors import UsageError, check_count, check_memory
from deap_policy.support.gaussian import Vector, draw_seed
from deap_policy.weights import CompactIndividual, Individual

# Two generations live side by side, and a checkpoint copies one of them twice.
_COPIES = 4
_INDIVIDUAL_BYTES = 600


@dataclass(frozen=True)
class Nursery:
    """Makes the first individuals of a toolbox."""

    network: Network
    noise: Noise
    objectives: Sequence[float]
    start: Vector | None
    compact: bool

    def individual(self) -> Individual:
        """Return a new individual: a random one, or a mutant of the starting weights."""
        layout = self.network.layout
        if self.compact:
            return CompactIndividual.packed(
                layout, Lineage(layout).then(draw_seed(), 0), self.objectives
            )
        if self.start is None:
            return Individual.packed(
                layout, self.network.draw(float(self.noise), draw_seed()), self.objectives
            )
        return mutSigmaNoise(self.origin(), self.noise)[0]

    def origin(self) -> Individual:
        """Return the starting weights unchanged, or without any a random individual."""
        if self.start is None:
            return self.individual()
        return Individual.packed(self.network.layout, self.start, self.objectives)

    def population(self, toolbox: Any, n: int) -> list[Any]:
        """Return `n` results of `toolbox.individual`, led by any starting weights."""
        n, size = check_count("The population size", n, 0), self.network.layout.size
        check_memory(
            f"A population of {n:,} with {size:,} parameters",
            _COPIES * n * (_INDIVIDUAL_BYTES + (0 if self.compact else 4 * size)),
            "make it smaller, or use compact individuals",
        )
        first = [self.origin()] if n and self.start is not None else []
        return first + [toolbox.individual() for _ in range(n - len(first))]


def open_start(start: Any, network: Any) -> Any:
    """Return `start` as a `Policy`, a dict of weights, or None."""
    if isinstance(start, str | os.PathLike):
        return load_policy(start, None if isinstance(network, str) else network)
    if not (start is None or isinstance(start, Policy | Mapping)):
        raise UsageError(
            f"start must be a state_dict, a Policy or a policy's path, not {type(start)}."
        )
    return start


def load_start(start: Any, network: Network) -> tuple[Vector | None, Scaling | None]:
    """Return the weights and scaling of what `open_start` returned.

    A network with buffers or frozen parameters takes those too.
    """
    if start is None:
        return None, None
    state, scaling = start, getattr(start, "scaling", None)
    if isinstance(start, Policy):
        own = start.blueprint.network
        state = own.layout.split(start.weights) | own.describe().get("constants", {})
    layout = network.layout
    if missing := [name for name in layout.shapes if name not in state]:
        raise UsageError(
            f"start has {list(state)} but lacks {missing}: use the network that it had."
        )
    if hasattr(network, "load_constants"):
        network.load_constants(state)
    elif extra := state.keys() - layout.shapes.keys():
        raise UsageError(f"start has {sorted(extra)} too many: use the network that it had.")
    weights = layout.join({name: state[name] for name in layout.shapes})
    if not np.isfinite(weights).all():
        raise UsageError("start holds NaN or infinity: start from other weights.")
    return weights, None if scaling is None else Scaling(*scaling)
