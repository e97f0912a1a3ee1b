"""DEAP's operators for lists of numbers, on individuals that are dicts of tensors."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from deap_policy.weights import assign, layout_of, vector_of


def on_vectors(operator: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt an operator such as `tools.cxBlend`, by showing it individuals as lists of weights."""

    @functools.wraps(operator)
    def adapted(*arguments: Any, **settings: Any) -> tuple[Any, ...]:
        individuals = [each for each in arguments if isinstance(each, Mapping)]
        layout = layout_of(individuals[0])
        lists = [vector_of(each, layout).tolist() for each in individuals]
        results = operator(*lists, *arguments[len(lists) :], **settings)
        for individual, weights in zip(individuals, results, strict=True):
            own_order = layout_of(individual).join(layout.split(np.array(weights, np.float32)))
            assign(individual, own_order)
        return tuple(individuals)

    return adapted
