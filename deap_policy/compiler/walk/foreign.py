"""Calls to C functions, which are made lane by lane and in the order of the step."""

import ctypes
from functools import cache
from typing import NamedTuple

from deap_policy.compiler import graph
from deap_policy.compiler.graph import TRUE, Node, Operand, Resource, as_node, as_number
from deap_policy.compiler.walk.values import Value
from deap_policy.compiler.walk.world import now


class CFunction(NamedTuple):
    """A C function.

    Attributes:
        address: Where it is.
        signature: A letter for the result and then one for each argument: `d` for a double, `f`
            a float, `l` an int64, `i` an int32, `p` a pointer and `v` void.
        cost: The seconds that it takes, roughly.
    """

    address: Resource
    signature: str
    cost: float = 0.0

    @classmethod
    @cache
    def at(cls, address: int, signature: str) -> "CFunction":
        """Return the function that all lanes find at one address."""
        return cls(lambda _: address, signature)


def address_of(function: Value) -> int:
    """Return the address of a function that ctypes has loaded."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def library(path: str) -> ctypes.CDLL:
    """Return a shared library."""
    return ctypes.CDLL(path)


def call_c(function: CFunction, *args: Operand, when: Node = TRUE) -> Node:
    """Call a function in the lanes on this path, and return its result."""
    nodes = [as_number(as_node(arg)) for arg in args]
    return graph.effect(
        "call", now.path.guard & when, graph.slot(function.address), *nodes, detail=function
    )


COPY = CFunction.at(address_of(ctypes.memmove), "vppl")
