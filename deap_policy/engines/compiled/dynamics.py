"""The manual way into the compiled engine, for a step that the compiler cannot take."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba.extending import register_jitable

from deap_policy.environments.making import Env
from deap_policy.support.errors import UsageError

# Written by the user for Numba, so its tuples have any length and any kinds of number.
Step = Callable[..., tuple[Any, Any, float, bool]]

# Pi/2 in two parts, of which the first has few enough bits to be multiplied exactly.
_QUARTER_TURN, _QUARTER_TURN_REST = 1.5707963267341256, 6.077100506506192e-11
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(8)))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in reversed(range(9)))

_inline = register_jitable(forceinline=True, error_model="numpy", fastmath={"contract"})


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


@_inline
def sincos(angle: float) -> tuple[float, float]:
    """Return the sine and cosine, to within 1e-15 for angles up to a million.

    In compiled dynamics this is many times faster than `math.sin` and `math.cos`, whose calls
    keep the compiler from stepping several episodes with one instruction.
    """
    quarters = np.rint(angle * (2 / math.pi))
    x = (angle - quarters * _QUARTER_TURN) - quarters * _QUARTER_TURN_REST
    sine, cosine = x * _polynomial(_SINE, x * x), _polynomial(_COSINE, x * x)
    quadrant = np.int32(quarters)
    if quadrant & 1:
        sine, cosine = cosine, -sine
    return (-sine, -cosine) if quadrant & 2 else (sine, cosine)


@_inline
def wrap_angle(angle: float) -> float:
    """Return the same angle between -pi and pi."""
    return angle - 2 * math.pi * np.rint(angle * (1 / (2 * math.pi)))


@_inline
def clamp(value: float, low: float, high: float) -> float:
    """Return the nearest number to `value` between `low` and `high`."""
    return low if value < low else high if value > high else value


@_inline
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = coefficients[0]
    for index in range(1, len(coefficients)):
        total = total * x + coefficients[index]
    return total
