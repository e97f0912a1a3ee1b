"""What a call to a library does: by its rule, by running it for real, or not at all."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType
from typing import NamedTuple, TypeVar

import numpy as np

from deap_policy.compiler.walk.adaptors import HARMLESS_MODULES, PURE_MODULES, package_of
from deap_policy.compiler.walk.arrays import by_value
from deap_policy.compiler.walk.numbers import by_value as by_number
from deap_policy.compiler.walk.numbers import few_values, real_call
from deap_policy.compiler.walk.reals import NotReal, is_plain, lift, to_real
from deap_policy.compiler.walk.values import Code, Either, Unknown, Value, cases
from deap_policy.compiler.walk.world import (
    Keywords,
    attempt,
    call,
    located,
    refuse,
    spend,
    spread,
)

Function = TypeVar("Function", bound=Callable[..., Value])

# A function of values that have few alternatives is run for real on each, up to this many times.
_MOST_RUNS = 64

_IMPURE_NAMES = {
    *("put", "place", "putmask", "copyto", "fill_diagonal", "put_along_axis", "at", "nditer"),
    *("fill", "sort", "resize", "partition", "setfield", "setflags", "view", "byteswap"),
    *("insort", "insort_left", "insort_right", "setitem", "delitem", "rvs", "seterr"),
    *("tofile", "dump", "load", "loadtxt", "genfromtxt", "fromfile", "empty", "empty_like"),
}
_PURE_TYPES = {str, bytes, int, float, bool, complex, range, tuple, frozenset, slice}
_PURE_BUILTINS = {chr, ord, repr, format, hex, bin, oct, issubclass, *_PURE_TYPES}
_HARMLESS_FUNCTIONS = {print, open, id, np.save, np.savez, np.savetxt, np.set_printoptions}


class Rule(NamedTuple):
    """How to walk a call to a library.

    Attributes:
        body: Takes the values of the arguments, or is itself walked.
        is_walked: Which of the two.
        is_pure: Whether it only reads its arguments, and returns nothing that shares their memory.
    """

    body: Callable[..., Value]
    is_walked: bool
    is_pure: bool


RULES: dict[Value, Rule] = {}


def rule(
    *functions: Value, walked: bool = False, pure: bool = True
) -> Callable[[Function], Function]:
    """Return a decorator that makes a function the rule for some others, or for itself."""

    def register(body: Function) -> Function:
        RULES.update(dict.fromkeys(functions or [body], Rule(body, walked, pure)))
        return body

    return register


def rule_for(function: Value) -> Rule | None:
    """Return the rule for a function, if there is one."""
    return RULES.get(function) if isinstance(function, Hashable) else None


def is_library(function: Value) -> bool:
    """Say whether a function is one whose source is never walked."""
    is_logger = getattr(function, "__module__", "") == "gymnasium.logger"
    return is_logger or package_of(function) in PURE_MODULES | HARMLESS_MODULES


def call_library(function: Value, args: Sequence[Value], keywords: Keywords) -> Value:
    """Walk a call to a function that is not walked itself."""
    found, name = rule_for(function), getattr(function, "__name__", type(function).__name__)
    if not isinstance(function, Hashable):
        refuse(f"{name} is not compiled")
    if keywords.get("out") is not None:
        return _into(keywords["out"], function, args, keywords)
    if found and not found.is_pure:
        return _follow(found, name, args, keywords)
    if not found and not _is_pure(function):
        if function in _HARMLESS_FUNCTIONS or (is_library(function) and _is_harmless(function)):
            return Unknown(located(f"the result of {name} is not known"))
        refuse(f"{name} is not compiled")
    if not found:
        return tabulated(function, args, keywords)
    if package_of(function) != "deap_policy":
        try:
            value = _for_real(function, args, keywords)
            if is_plain(value) or not (
                isinstance(value, Unknown) or package_of(function) == "builtins"
            ):
                return value
        except NotReal:
            pass
    return attempt(lambda: by_value(_follow(found, name, [*map(by_value, args)], keywords)))


def tabulated(function: Value, args: Sequence[Value], keywords: Keywords) -> Value:
    """Run a pure function for real on all that its arguments can be, if that is little."""
    runs = math.prod(len(few_values(arg) or cases(arg)) for arg in _leaves(args))
    name = getattr(function, "__name__", "a function")
    reason = Unknown(located(f"{name} is not compiled for values that change"))

    def run(given: list[Value], rest: Sequence[Value]) -> Value:
        if not rest:
            try:
                return _for_real(function, given, keywords)
            except NotReal:
                return next((arg for arg in given if isinstance(arg, Unknown)), reason)
        return with_each(rest[0], lambda first: run([*given, first], rest[1:]))

    return run([], args) if runs <= _MOST_RUNS else reason


def _leaves(values: Sequence[Value]) -> list[Value]:
    return list(itertools.chain(*[_leaves(v) if type(v) is tuple else [v] for v in values]))


def with_each(value: Value, use: Callable[[Value], Value]) -> Value:
    """Call `use` on each real value that an unknown one can be, if those are few."""
    if isinstance(value, Either):
        return spread(
            lambda case: with_each(case, use) if type(case) is tuple else use(case), value
        )
    if type(value) is tuple and value:
        if math.prod(len(few_values(part) or cases(part)) for part in value) > _MOST_RUNS:
            return use(value)
        return with_each(value[0], lambda a: with_each(value[1:], lambda rest: use((a, *rest))))
    values = few_values(value)
    return by_number(value, values, use) if values else use(value)


def _for_real(function: Value, args: Sequence[Value], keywords: Keywords) -> Value:
    if isinstance(function, np.ufunc) and len(args) > function.nin:
        refuse("an output array is given by position")
    reals = [to_real(arg) for arg in args]
    named = {name: to_real(value) for name, value in keywords.items()}
    spend(10)
    value = real_call(function, *reals, **named)
    arrays = [real for real in reals if isinstance(real, np.ndarray)]
    for part in value if isinstance(value, list | tuple) else [value]:
        if isinstance(part, np.ndarray) and any(np.may_share_memory(part, a) for a in arrays):
            return Unknown(located(f"{function.__name__} gives a view"), is_entangled=True)
    return lift(value)


def _follow(found: Rule, name: str, args: Sequence[Value], keywords: Keywords) -> Value:
    if found.is_walked:
        assert isinstance(found.body, FunctionType)
        return call(Code(found.body), args, keywords)

    def run(*values: Value) -> Value:
        unknown = next((value for value in values if isinstance(value, Unknown)), None)
        if unknown and found.is_pure:
            return Unknown(unknown.reason)
        try:
            return found.body(
                *values[: len(args)], **dict(zip(keywords, values[len(args) :], strict=True))
            )
        except (TypeError, ValueError, AttributeError, NotReal):
            refuse(unknown or f"{name} is not compiled for these arguments")

    values = [*args, *keywords.values()]
    if found.is_pure:
        return spread(run, *values)
    return spread(lambda first: run(first, *values[1:]), values[0]) if values else run()


def _into(out: Value, function: Value, args: Sequence[Value], keywords: Keywords) -> Value:
    rest = {name: value for name, value in keywords.items() if name != "out"}
    call(np.copyto, (out, call_library(function, args, rest)))
    return out


def _is_pure(function: Value) -> bool:
    owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", None)
    if function in _PURE_BUILTINS or (isinstance(owner, type) and owner in _PURE_TYPES):
        return True
    module = str(getattr(owner if isinstance(owner, type) else function, "__module__", ""))
    is_random = "random" in module or "sampling" in module or function in _HARMLESS_FUNCTIONS
    is_writer = getattr(function, "__name__", "") in _IMPURE_NAMES and function is not np.sort
    is_pure = package_of(function) in PURE_MODULES or isinstance(owner, np.ufunc)
    return is_pure and not is_random and not is_writer


def _is_harmless(function: Value) -> bool:
    return package_of(function) not in PURE_MODULES and getattr(function, "__name__", "") != "exit"
