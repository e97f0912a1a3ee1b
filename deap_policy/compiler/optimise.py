"""Keeps the nodes that can reach an output or have an effect, and puts them in order."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from deap_policy.compiler.graph import TRUE, Node, Variable
from deap_policy.compiler.program import Unsupported

# LLVM takes about a second for each 5000 nodes.
_MOST_NODES = 30_000

# Rough seconds for one lane.
_NODE_COST = 6e-11
_COSTS = {"div": 3e-10, "sqrt": 5e-10, "pick": 1e-9, "load": 1e-9, "libm": 1e-8, "call": 6e-9}


class Step(NamedTuple):
    """What a walk found.

    Attributes:
        setup: The effects that prepare a new lane.
        effects: The effects of the step itself.
        outputs: The values of the rows that an engine reads.
        updates: The next value of each variable of the state.
    """

    setup: list[Node]
    effects: list[Node]
    outputs: list[Node]
    updates: Mapping[Variable, Node]


def schedule(step: Step) -> list[Node]:
    """Return the nodes that matter, in the order in which they run."""
    first = _reached(step.setup, {})
    rest = _reached([*step.setup, *step.effects, *step.outputs], step.updates) - first
    nodes = [node for part in (first, rest) for node in sorted(part, key=lambda n: n.serial)]
    for node in nodes:
        if node.op in ("trap", "checked") and node.args[-1] is TRUE:
            raise Unsupported(node.detail.reason)
    if sum(node.op != "constant" for node in nodes) > _MOST_NODES:
        raise Unsupported(f"a step takes over {_MOST_NODES:,} operations")
    return nodes


def cost(nodes: Iterable[Node]) -> float:
    """Return the seconds that the nodes take for one lane, roughly."""
    return sum(
        _COSTS.get(node.op, _NODE_COST) + (node.detail.cost if node.op == "call" else 0)
        for node in nodes
    )


def _reached(roots: Iterable[Node], updates: Mapping[Variable, Node]) -> set[Node]:
    """Return all that the roots depend on, in this step or through the state in earlier ones."""
    reached: set[Node] = set()
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        if node not in reached:
            reached.add(node)
            waiting += node.args
            if node.op == "input" and node.detail in updates:
                waiting.append(updates[node.detail])
            elif node.op == "carried":
                waiting += node.detail  # Its value in the next round of the loop.
    return reached
