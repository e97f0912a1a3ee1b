"""Gaussian mutation."""

import math
import random
from collections.abc import Mapping

from deap_policy.lineage import Lineage
from deap_policy.operators.noise import Noise, Sigma, spread
from deap_policy.support.errors import check_choice, check_number
from deap_policy.support.gaussian import add_noise, draw_seed, standard_noise
from deap_policy.weights import (
    Individual,
    W,
    Weights,
    assign,
    layout_of,
    vector_of,
)


def mutSigmaNoise(
    individual: W,
    sigma: Sigma | Noise,
    *,
    layers: str = "all",
    centre: "Weights | Noise | None" = None,
    generator: random.Random | None = None,
) -> tuple[W]:
    """Add Gaussian noise to an individual's weights, in place.

    Args:
        individual: A dict of tensors or arrays.
        sigma: The standard deviation: a number, a dict with one for each layer, or a `Noise`
            whose current sigma is read.
        layers: `"all"`, or `"one"` for a single layer drawn at random.
        centre: An individual, or a `Noise` whose current centre is read. With it, the layers are
            drawn anew round the centre, and their old values do not matter.
        generator: What to draw from, if not the `random` module.

    Returns:
        A tuple of the individual.
    """
    if isinstance(sigma, Noise):
        sigma = sigma.sigma
    is_per_layer = type(sigma) is not float and isinstance(sigma, Mapping)
    if not is_per_layer and not (type(sigma) is float and 0 <= sigma < math.inf):
        sigma = check_number("sigma", sigma, 0)
    if isinstance(centre, Noise):
        centre = centre.centre

    is_plain = layers == "all" and centre is None and not is_per_layer
    if (
        is_plain
        and isinstance(individual, Individual)
        and (genome := individual.genome) is not None
    ):
        if isinstance(genome, Lineage):
            individual.genome = genome.then(draw_seed(generator), sigma)  # type: ignore[arg-type]
        else:
            individual.genome = add_noise(genome, sigma, draw_seed(generator))  # type: ignore[arg-type]
        return (individual,)

    check_choice("layers", layers, ("all", "one"))
    layout = layout_of(individual)
    names = (generator or random).choice(list(layout.layers.values())) if layers == "one" else None
    base = vector_of(individual if centre is None else centre, layout)
    if isinstance(sigma, Mapping):
        mutant = base + spread(sigma, layout) * standard_noise(layout.size, draw_seed(generator))
    else:
        mutant = add_noise(base, sigma, draw_seed(generator))
    assign(individual, mutant, names)
    return (individual,)
