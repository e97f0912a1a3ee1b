"""Crossover of whole layers."""

import random

from deap_policy.support.errors import UsageError
from deap_policy.weights import W, assign, is_packed, layout_of, vector_of


def cxLayerSwap(a: W, b: W, *, generator: random.Random | None = None) -> tuple[W, W]:
    """Swap whole layers, weight and bias together, between two individuals, in place.

    The layers to swap are drawn evenly from all sets that hold some but not all of them.
    A network of one layer has nothing to recombine, and its individuals just trade places.
    They are drawn from `generator`, or by default from the `random` module.

    Returns:
        A tuple of the two individuals.
    """
    layout = layout_of(a)
    if (other := layout_of(b)) is not layout and other.shapes != layout.shapes:
        raise UsageError("cxLayerSwap needs two individuals of the same network.")
    layers = layout.layers.values()
    chosen = (generator or random).randrange(1, max(2 ** len(layers) - 1, 2))
    names = [name for bit, layer in enumerate(layers) if chosen >> bit & 1 for name in layer]
    if is_packed(a) and is_packed(b) and other is layout:
        from_a, from_b = vector_of(a, layout), vector_of(b, layout)
        assign(a, from_b, names)
        assign(b, from_a, names)
    else:
        for name in names:
            a[name], b[name] = b[name], a[name]  # type: ignore[index]
    return a, b
