"""The loop for evolution strategies."""

from typing import Any, Unpack

from deap_policy.algorithms.checkpoints import owner_of
from deap_policy.algorithms.generation import Generation, check_slots
from deap_policy.algorithms.loop import Controls, Population, Result, evolve
from deap_policy.support.errors import UsageError, check_count


def eaGenerateUpdate(
    toolbox: Any,
    ngen: int,
    halloffame: Any = None,
    stats: Any = None,
    verbose: bool = True,
    **controls: Unpack[Controls],
) -> Result:
    """Run DEAP's `eaGenerateUpdate`, with new episodes, stopping, callbacks and checkpoints.

        repeat ngen times:
            population = generate()
            score it
            update(population)

    It calls the slots `generate`, `update`, `map` and `evaluate`, and `next_episodes` if it is
    there. As in DEAP, the Logbook has the rows 0 to `ngen` - 1, and `halloffame` comes before
    `stats`. The arguments and the result are otherwise those of `eaSimple`.
    """
    check_slots(toolbox, "generate", "update")
    strategy = (
        getattr(toolbox, "strategy", None) or owner_of(toolbox.update) or owner_of(toolbox.generate)
    )
    if controls.get("checkpoint") is not None and not hasattr(strategy, "state_dict"):
        raise UsageError(
            "A checkpoint cannot save this strategy: set toolbox.strategy to an object with "
            "state_dict and load_state_dict, such as deap_policy.CMAES."
        )

    def step(generation: Generation, _: Population) -> Population:
        population: Population = toolbox.generate()
        generation.score(population)
        toolbox.update(population)
        return population

    own = {
        "loop": "eaGenerateUpdate",
        "noise": strategy if hasattr(strategy, "__float__") else None,
    }
    return evolve(
        step, [], toolbox, check_count("ngen", ngen), stats, halloffame, verbose, controls, **own
    )
