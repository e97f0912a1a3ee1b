"""Whole generations of each algorithm, through the toolbox's slots, beside evosax's."""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from deap import algorithms

import deap_policy as dp
from benchmarks.harness import median_seconds, peer, print_header, print_row, timed

SIZE, GENERATIONS = 1000, 12


def _strategy(kind: Any) -> Callable[[Any], Any]:
    def loop(toolbox: Any) -> Any:
        kind(toolbox.individual(), lambda_=SIZE).register(toolbox)
        return dp.eaGenerateUpdate(toolbox, GENERATIONS, verbose=False)

    return loop


def _loop(function: Any, *arguments: Any) -> Callable[[Any], Any]:
    return lambda t: function(t.population(SIZE), t, *arguments, GENERATIONS, verbose=False)


# Ours, and the nearest in evosax.
LOOPS = {
    "eaDeepGA": (_loop(dp.eaDeepGA, 20), "SimpleGA"),
    "eaSimple": (_loop(dp.eaSimple, 0.2, 0.5), "SimpleGA"),
    "eaCrossEntropy": (_loop(dp.eaCrossEntropy, 0.2, 0.5), "SimpleES"),
    "eaDifferential": (_loop(dp.eaDifferential), "DifferentialEvolution"),
    "eaRandomSearch": (_loop(dp.eaRandomSearch), "RandomSearch"),
    "CMAES": (_strategy(dp.CMAES), "CMA_ES"),
    "SeparableCMAES": (_strategy(dp.SeparableCMAES), "Sep_CMA_ES"),
    "OpenAIES": (_strategy(dp.OpenAIES), "Open_ES"),
    "PGPE": (_strategy(dp.PGPE), "PGPE"),
    "ARS": (_strategy(dp.ARS), "ARS"),
}


def run(python: str) -> None:
    """Print milliseconds a generation, and what stock DEAP's loop adds to the rollouts."""
    columns = [
        "network",
        "algorithm",
        "ours",
        "evosax",
        "ratio",
        "evosax on the lean loop",
        "ratio",
    ]
    print_header("Generations on Pendulum, 1000 x 3, in milliseconds", columns)
    with peer(python, "jax_side") as ask:
        for width in (32, 256):
            for name, (loop, theirs) in LOOPS.items():
                _, logbook = loop(dp.make_toolbox("Pendulum-v1", hidden=[width], seed=0))
                ours = float(statistics.median(np.diff(logbook.select("seconds"))))
                native, lean = ask("generations", theirs, width)
                print_row(
                    f"3-{width}-1",
                    name,
                    1e3 * ours,
                    1e3 * native,
                    native / ours,
                    1e3 * lean,
                    lean / ours,
                )

    print_header(
        "DEAP's own eaSimple, mutating everyone",
        ["network", "ms a generation", "µs an individual beyond rollouts"],
    )
    for width in (32, 256):
        toolbox = dp.make_toolbox("Pendulum-v1", hidden=[width], seed=0)
        population = toolbox.population(SIZE)
        rollouts = median_seconds(partial(toolbox.rollout, population, range(3)))
        algorithms.eaSimple(population, toolbox, 0.2, 1, 0, verbose=False)
        each = (
            timed(partial(algorithms.eaSimple, population, toolbox, 0.2, 1, 50, verbose=False)) / 50
        )
        print_row(f"3-{width}-1", 1e3 * each, 1e6 * (each - rollouts) / SIZE)
