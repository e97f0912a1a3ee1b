"""From what a user calls an algorithm to an `Algorithm`."""

from collections.abc import Iterable

from deap_policy.algorithms.interface import Algorithm
from deap_policy.algorithms.registry import BUILT_IN, built_in
from deap_policy.algorithms.strategies.generate_update import Generating, algorithm_of
from deap_policy.support.errors import UsageError
from deap_policy.support.settings import Declared, declared


def as_algorithm(choice: object) -> Algorithm:
    """Return a new `Algorithm` for a name, one of its subclasses or instances, or a strategy."""
    choice = built_in(choice) if isinstance(choice, str) else choice
    if isinstance(choice, Algorithm):
        return choice.changed()
    if isinstance(choice, type) and issubclass(choice, Algorithm):
        try:
            return choice()
        except TypeError as error:
            raise UsageError(
                f"{error}: give each setting a default, or pass an instance."
            ) from error
    if callable(choice) and (not isinstance(choice, type) or issubclass(choice, Generating)):
        return algorithm_of(choice)()
    raise UsageError(
        "algorithm must be a name, a deap_policy.Algorithm, or the class of a strategy with "
        f"generate and update, not {choice!r}."
    )


def settings_of(choices: Iterable[object] = BUILT_IN) -> dict[str, dict[str, Declared]]:
    """Return each setting's name, with its declaration in each of the algorithms that have it."""
    found: dict[str, dict[str, Declared]] = {}
    for algorithm in map(as_algorithm, choices):
        for name, setting in declared(type(algorithm)).items():
            found.setdefault(name, {})[algorithm.title()] = setting
    return found
