"""The built-in algorithms. Each is imported only when it is asked for."""

import pkgutil

from deap_policy.support.errors import check_choice

# An `Algorithm`, or a strategy with `generate` and `update`.
BUILT_IN = {
    name: f"{__package__}.{place}"
    for name, place in {
        "auto": "automatic.search:AutoSearch",
        "deep-ga": "genetic.deep_ga:DeepGA",
        "simple": "genetic.simple:Simple",
        "mu-plus-lambda": "genetic.mu_plus_lambda:MuPlusLambda",
        "cross-entropy": "genetic.cross_entropy:CrossEntropy",
        "novelty": "genetic.deep_ga:NoveltySearch",
        "differential": "genetic.differential:Differential",
        "cma-es": "strategies.cma:CMAES",
        "sep-cma-es": "strategies.separable_cma:SeparableCMAES",
        "openai-es": "strategies.openai_es:OpenAIES",
        "pgpe": "strategies.pgpe:PGPE",
        "ars": "strategies.ars:ARS",
        "nsga2": "sets.nsga2:NSGA2",
        "map-elites": "sets.map_elites:MAPElites",
        "random": "genetic.random_search:RandomSearch",
    }.items()
}
# Those that seek one best policy, and so can be ranked by its score.
SEEKING_ONE = tuple(name for name, place in BUILT_IN.items() if ".sets." not in place)


def built_in(name: str) -> type:
    """Return the class of a name."""
    check_choice("algorithm", name, BUILT_IN)
    return pkgutil.resolve_name(BUILT_IN[name])
