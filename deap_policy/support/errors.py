"""The error for input that cannot work, and the checks that raise it."""

import difflib
import importlib
import math
from collections.abc import Collection
from numbers import Integral, Real
from types import ModuleType

from deap_policy.support.memory import memory_limit


class UsageError(ValueError):
    """Input that cannot work. The message is one line that names the cause and the way out."""


class EpisodeError(RuntimeError):
    """An episode raised, hung or kept killing its worker. The message names its seed."""


class OutOfTime(Exception):
    """A run's seconds are used up in the middle of a generation. The loop catches this."""


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """Return `value` as an int, if it is a whole number in range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise UsageError(f"{name} must be a whole number{_span(least, most)}, not {value!r}.")
    return int(value)


def check_number(
    name: str, value: object, least: float = -math.inf, most: float = math.inf
) -> float:
    """Return `value` as a float, if it is a finite number in range."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and least <= number <= most):
        raise UsageError(f"{name} must be a finite number{_span(least, most)}, not {value!r}.")
    return number


def check_positive(name: str, value: object) -> float:
    """Return `value` as a float, if it is a finite number above zero."""
    if (number := check_number(name, value)) <= 0:
        raise UsageError(f"{name} must be above 0, not {value!r}.")
    return number


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise UsageError(f"{name} must be one of {listed}, not {value!r}.{hint(value, choices)}")


def check_memory(what: str, size: float, way_out: str) -> None:
    """Refuse to allocate `size` bytes if the machine or its container does not have them."""
    if size > (limit := memory_limit()):
        raise UsageError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory and this process may use "
            f"{limit / 1e9:,.1f} GB: {way_out}."
        )


def hint(word: object, choices: Collection[str]) -> str:
    """Return a sentence that offers the nearest of `choices`, or nothing if none is near."""
    nearest = difflib.get_close_matches(str(word), choices, n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def one_line(error: BaseException) -> str:
    """Return the message of another library's error without its line breaks."""
    return " ".join(str(error).split())


def missing_extra(what: str, extra: str) -> UsageError:
    """Return the error for a feature whose optional packages are not installed."""
    return UsageError(
        f'{what} needs the "{extra}" extra: run pip install ".[{extra}]" in a clone of deap_policy.'
    )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional module, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(f"Importing {module}", extra) from error


def _span(least: float, most: float) -> str:
    if most < math.inf:
        return f" from {least} to {most}"
    return f" of at least {least}" if least > -math.inf else ""
