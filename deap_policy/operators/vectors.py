"""DEAP's operators for lists of numbers, on individuals that are dicts of tensors."""

import functools
from collections.abc import Mapping

import numpy as np

from deap_policy.support.deap_types import Slot
from deap_policy.weights import Weights, assign, layout_of, vector_of


def on_vectors(operator: Slot) -> Slot:
    """Adapt an operator such as `tools.cxBlend`, by showing it individuals as lists of weights."""

    @functools.wraps(operator)
    def adapted(*arguments: object, **settings: object) -> tuple[Weights, ...]:
        individuals = [each for each in arguments if isinstance(each, Mapping)]
        layout = layout_of(individuals[0])
        lists = [vector_of(each, layout).tolist() for each in individuals]
        results = operator(*lists, *arguments[len(lists) :], **settings)
        for individual, weights in zip(individuals, results, strict=True):
            own_order = layout_of(individual).join(layout.split(np.array(weights, np.float32)))
            assign(individual, own_order)
        return tuple(individuals)

    return adapted
