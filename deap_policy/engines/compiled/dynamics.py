"""The manual way into the compiled engine, for a step that the compiler cannot take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from deap_policy.environments.making import Env
from deap_policy.support.errors import UsageError

# Written by the user for Numba, so its tuples have any length and any kinds of number.
Step = Callable[..., tuple[Any, Any, float, bool]]


@dataclass(frozen=True)
class Dynamics:
    """One step of an environment, written so that Numba can compile it.

    Attributes:
        env: The Gymnasium class that this mirrors, or a function that makes it with the right
            arguments. Its observations are a flat Box, and its actions Discrete or a flat Box.
            It may draw random numbers in `reset`, but not in `step`.
        state: Reads the state, as a sequence of numbers, from the unwrapped environment.
        step: `step(state, action) -> (state, observation, reward, terminated)`. States and
            observations are tuples of numbers. The action is an int, or for a Box a tuple.
        constants: Attributes of the environment with the values that `step` assumes. Attributes
            of the instance are compared with those of `env()` anyway, so list those of the class.
    """

    env: Callable[[], Env]
    state: Callable[[Any], Sequence[float]]
    step: Step
    constants: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not all(map(callable, (self.env, self.state, self.step))):
            raise UsageError("Dynamics takes a class, not an instance, and two functions.")
