"""From a complete `Config` to the library calls that it stands for."""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from deap_policy.algorithms.cross_entropy import eaCrossEntropy
from deap_policy.algorithms.deep_ga import eaDeepGA
from deap_policy.algorithms.differential import eaDifferential
from deap_policy.algorithms.generate_update import eaGenerateUpdate
from deap_policy.algorithms.loop import Result
from deap_policy.algorithms.random_search import eaRandomSearch
from deap_policy.algorithms.simple import eaSimple
from deap_policy.algorithms.stopping import (
    Stop,
    stop_after_seconds,
    stop_after_steps,
    stop_at_average,
    stop_at_best,
    stop_without_improvement,
)
from deap_policy.algorithms.strategies.ars import ARS
from deap_policy.algorithms.strategies.cma import CMAES
from deap_policy.algorithms.strategies.openai_es import OpenAIES
from deap_policy.algorithms.strategies.pgpe import PGPE
from deap_policy.algorithms.strategies.separable_cma import SeparableCMAES
from deap_policy.operators.mutation import mutSigmaNoise
from deap_policy.operators.novelty import Novelty
from deap_policy.operators.schedules import Annealed
from deap_policy.runs.config import Config
from deap_policy.toolbox import make_toolbox
from deap_policy.weights import vector_of, with_weights

# A config's goal only decides when a run stops, so that a resumed run may change it.
_TOOLBOX_SETTINGS = vars(Config()).keys() & signature(make_toolbox).parameters.keys() - {"goal"}


def toolbox_for(config: Config, own: Mapping[str, Any]) -> Any:
    """Return the config's toolbox. `own` holds arguments of `make_toolbox` that override it."""
    arguments = {k: v for k in _TOOLBOX_SETTINGS if (v := getattr(config, k)) is not None}
    if config.anneal_rate is not None:
        arguments["schedule"] = Annealed(config.anneal_rate)
    return make_toolbox(**arguments | dict(own))


def stops_for(config: Config) -> list[Stop]:
    """Return the config's stop conditions, but for the one on validation."""
    conditions: list[tuple[Callable[[Any], Stop], float | None]] = [
        (stop_at_average, config.stop_average),
        (stop_at_best, config.stop_best),
        (stop_without_improvement, config.stop_patience),
        (stop_after_steps, config.stop_steps),
        (stop_after_seconds, config.stop_seconds),
    ]
    return [condition(value) for condition, value in conditions if value is not None]


def loop_for(config: Config, toolbox: Any) -> Callable[..., Result]:
    """Return the config's loop, which lacks only `ngen` and what controls it."""
    c: Any = config
    if (strategy := _strategy_for(c, toolbox)) is not None:
        strategy.register(toolbox)
        return partial(eaGenerateUpdate, toolbox)
    population = toolbox.population(n=c.population)
    match c.algorithm:
        case "simple":
            return partial(eaSimple, population, toolbox, c.cxpb, c.mutpb)
        case "cross-entropy":
            if c.around_centre:
                _use_the_centre(population, toolbox, c.start is not None)
            return partial(eaCrossEntropy, population, toolbox, c.cxpb, c.mutpb, parents=c.parents)
        case "differential":
            rates = {"scale": c.difference_scale, "crossover": c.crossover_rate}
            return partial(eaDifferential, population, toolbox, **rates)
        case "random":
            return partial(eaRandomSearch, population, toolbox)
    return partial(
        eaDeepGA,
        population,
        toolbox,
        c.parents,
        candidates=c.candidates,
        elite_episodes=c.elite_episodes,
        novelty=Novelty(c.neighbours, c.reward_weight) if c.algorithm == "novelty" else None,
    )


def _strategy_for(c: Any, toolbox: Any) -> Any:
    centre = toolbox.noise.centre
    if c.hidden == () and c.start is None and not c.compact:
        # A linear policy has no symmetry to break, and the publications start it at zero.
        centre = with_weights(centre, np.zeros_like(vector_of(centre)))
    match c.algorithm:
        case "cma-es":
            return CMAES(centre, c.sigma, c.population)
        case "sep-cma-es":
            return SeparableCMAES(centre, c.sigma, c.population)
        case "openai-es":
            return OpenAIES(centre, c.sigma, c.population, learning_rate=c.learning_rate)
        case "pgpe":
            return PGPE(centre, c.sigma, c.population, max_speed=c.learning_rate)
        case "ars":
            return ARS(centre, c.sigma, c.population, learning_rate=c.learning_rate, top=c.parents)
    return None


def _use_the_centre(population: list[Any], toolbox: Any, has_start: bool) -> None:
    noise = toolbox.noise
    if not has_start:
        zero = with_weights(noise.centre, np.zeros_like(vector_of(noise.centre)))
        (noise.centre,) = mutSigmaNoise(zero, noise)
    for individual in population:
        mutSigmaNoise(individual, noise, centre=noise)
    toolbox.register("mutate", mutSigmaNoise, sigma=noise, layers="one", centre=noise)
