"""The graph of one step: nodes that hold a float64 or a flag for each lane.

There are no other types. An integer is a whole float64, and a float32 is a float64 that is rounded
after each operation. Nodes are simplified as they are made, and equal ones are made once, but no
rule changes a result by even one bit. Nodes run in the order of their making.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

Detail: TypeAlias = Any  # What an operation needs besides nodes: a name, a number, a trap.
Variable = tuple[str, int]  # The name of a number or an array in the state, and an index into it.
# Gives an address for one lane, and puts into the lane's dict whatever must stay alive for it.
Resource = Callable[[dict[object, Detail]], int]
Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)

# Whole numbers are exact below this.
LARGEST_WHOLE = 2.0**53

serials = itertools.count(1)

# The nodes that must run even if nothing uses their value: traps, calls, stores and loops.
effects: list["Node"] = []
_made: dict[tuple[object, ...], "Node"] = {}


class Node:
    """One operation. If `low` and `high` are finite, the value lies between them and is not NaN."""

    __slots__ = ("args", "detail", "high", "is_flag", "low", "op", "serial")

    def __init__(
        self,
        op: str,
        args: tuple["Node", ...] = (),
        detail: Detail = None,
        is_flag: bool = False,
        bounds: Bounds = UNBOUNDED,
    ) -> None:
        self.op, self.args, self.detail, self.is_flag = op, args, detail, is_flag
        self.low, self.high = bounds if math.isfinite(bounds[1] - bounds[0]) else UNBOUNDED
        self.serial = next(serials)

    @property
    def is_constant(self) -> bool:
        """Whether the value is known. It is then in `detail`."""
        return self.op == "constant"

    def __add__(self, other: "Operand") -> "Node":
        other = as_node(other)
        return apply("add", self, other, bounds=(self.low + other.low, self.high + other.high))

    def __sub__(self, other: "Operand") -> "Node":
        other = as_node(other)
        if other is ZERO:
            return self
        return apply("sub", self, other, bounds=(self.low - other.high, self.high - other.low))

    def __mul__(self, other: "Operand") -> "Node":
        other = as_node(other)
        if self is ONE or other is ONE:
            return other if self is ONE else self
        if self.high == math.inf or other.high == math.inf:
            return apply("mul", self, other)
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return apply("mul", self, other, bounds=(min(corners), max(corners)))

    def __truediv__(self, other: "Operand") -> "Node":
        other = as_node(other)
        if other.is_constant and 1e-300 < other.low < 1e300:
            if math.frexp(other.detail)[0] == 0.5:  # Only a power of two has an exact inverse.
                return self * (1 / other.detail)
            return apply("div", self, other, bounds=(self.low / other.low, self.high / other.low))
        return apply("div", self, other)

    # NumPy begins a sum of objects with 0, and a product with 1.
    def __radd__(self, other: float) -> "Node":
        return self + other if other else self

    def __rmul__(self, other: float) -> "Node":
        return self * other

    def __neg__(self) -> "Node":
        return apply("neg", self, bounds=(-self.high, -self.low))

    def __abs__(self) -> "Node":
        return apply("fabs", self, bounds=(0, max(-self.low, self.high)))

    def __lt__(self, other: "Operand") -> "Node":
        other = as_node(other)
        if self.high < other.low or self.low >= other.high or self is other:
            return constant(self.high < other.low)
        return apply("lt", self, other, is_flag=True)

    def __le__(self, other: "Operand") -> "Node":
        other = as_node(other)
        if self.high <= other.low or self.low > other.high:
            return constant(self.high <= other.low)
        return apply("le", self, other, is_flag=True)

    def __gt__(self, other: "Operand") -> "Node":
        return as_node(other) < self

    def __ge__(self, other: "Operand") -> "Node":
        return as_node(other) <= self

    def __invert__(self) -> "Node":
        return self.args[0] if self.op == "not" else apply("not", self, is_flag=True)

    def __and__(self, other: "Node") -> "Node":
        return _connect("and", self, other, TRUE, FALSE)

    def __or__(self, other: "Node") -> "Node":
        if self.op == other.op == "and":  # The two branches of an `if` meet again.
            for common, rest in (self.args, self.args[::-1]):
                if common in other.args and _are_opposite(
                    rest, other.args[other.args[0] is common]
                ):
                    return common
        return _connect("or", self, other, FALSE, TRUE)


Operand: TypeAlias = Node | float
TRUE, FALSE = Node("constant", (), True, True), Node("constant", (), False, True)
ZERO, ONE = Node("constant", (), 0.0, bounds=(0, 0)), Node("constant", (), 1.0, bounds=(1, 1))


def clear() -> None:
    """Begin a new graph."""
    effects.clear()
    _made.clear()
    _made.update({(node.detail.hex(),): node for node in (ZERO, ONE)})


def size() -> int:
    """Return how many distinct nodes have been made."""
    return len(_made)


def constant(value: float | np.generic) -> Node:
    """Return the node of a number, or the flag of a bool."""
    if isinstance(value, bool | np.bool_):
        return TRUE if value else FALSE
    number = float(value)
    key = (number.hex(),)
    if key not in _made:
        _made[key] = Node("constant", (), number, bounds=(number, number))
    return _made[key]


def as_node(operand: Operand) -> Node:
    """Return a node as it is, and a number as a constant."""
    return operand if isinstance(operand, Node) else constant(operand)


def apply(
    op: str, *args: Node, detail: Detail = None, is_flag: bool = False, bounds: Bounds = UNBOUNDED
) -> Node:
    """Return the node of an operation without effects."""
    key = (op, detail, *args)
    node = _made.get(key)
    if node is None:
        if op in _FOLDS and all(arg.op == "constant" for arg in args):
            node = constant(_FOLDS[op](*[arg.detail for arg in args]))
        else:
            node = Node(op, args, detail, is_flag, bounds)
        _made[key] = node
    return node


def effect(op: str, *args: Node, detail: Detail = None, bounds: Bounds = UNBOUNDED) -> Node:
    """Return a new node that always runs."""
    effects.append(Node(op, args, detail, bounds=bounds))
    return effects[-1]


def variable(name: str, index: int = 0) -> Node:
    """Return the node that reads a row of the table."""
    return apply("input", detail=(name, index))


def slot(resource: Resource) -> Node:
    """Return the node of an address, which a workspace will get from the resource for each lane."""
    return apply("slot", detail=resource)


def rounded(op: str, x: Node) -> Node:
    """Return `x` after "floor", "ceil", "trunc", "rint" or, to float32, "single"."""
    if x.op == op:
        return x
    return apply(op, x, bounds=(float(_FOLDS[op](x.low)), float(_FOLDS[op](x.high))))


def fma(a: Operand, b: Operand, c: Operand) -> Node:
    """Return a * b + c, rounded once."""
    return apply("fma", as_node(a), as_node(b), as_node(c))


def equal(a: Node, other: Operand) -> Node:
    """Return the flag a == b."""
    b = as_node(other)
    if a.is_flag:
        return select(a, b, ~b)
    if a.high < b.low or a.low > b.high or (a is b and a.high < math.inf):
        return constant(a is b)
    if a.op == "select" and b.is_constant and a.args[1].is_constant and a.args[2].is_constant:
        return select(a.args[0], equal(a.args[1], b), equal(a.args[2], b))
    return apply("eq", a, b, is_flag=True)


def select(flag: Node, if_true: Operand, if_false: Operand) -> Node:
    """Return one value in the lanes where the flag holds, and another in the rest."""
    a, b = as_node(if_true), as_node(if_false)
    if flag is TRUE or a is b:
        return a
    if flag is FALSE:
        return b
    if flag.op == "not":
        return select(flag.args[0], b, a)
    if a.is_flag:
        if a.is_constant:
            return flag | b if a is TRUE else ~flag & b
        if b.is_constant:
            return ~flag | a if b is TRUE else flag & a
        return apply("select", flag, a, b, is_flag=True)
    if a.op == "select" and a.args[2] is b:
        return select(flag & a.args[0], a.args[1], b)
    low, high = min(a.low, b.low), max(a.high, b.high)
    if flag.op in ("lt", "le") and flag.args == (a, b):
        high = min(a.high, b.high)
    elif flag.op in ("lt", "le") and flag.args == (b, a):
        low = max(a.low, b.low)
    return apply("select", flag, a, b, bounds=(low, high))


def choose(cases: Sequence[tuple[Node, Node]]) -> Node:
    """Return the value of the case whose flag holds. The last case needs no flag."""
    result = cases[-1][1]
    for flag, value in reversed(cases[:-1]):
        result = select(flag, value, result)
    return result


def pick(index: Node, options: Sequence[Node]) -> Node:
    """Return options[index]. An index out of range gives any of them."""
    first, last = int(max(index.low, 0)), int(min(index.high, len(options) - 1))
    reach = options[first : last + 1] if first <= last else options[:1]
    if len(reach) <= _MOST_COMPARED or len(set(reach)) == 1:
        return choose([(equal(index, first + i), option) for i, option in enumerate(reach)])
    if options[0].is_flag:
        return as_flag(pick(index, [as_number(option) for option in options]))
    bounds = (min(option.low for option in reach), max(option.high for option in reach))
    return apply("pick", apply("bundle", *options), index, bounds=bounds)


def within(x: Node, low: float, high: float) -> Node:
    """Return `x`, noting bounds that hold wherever the result is used."""
    low, high = max(low, x.low), min(high, x.high)
    if (low, high) == (x.low, x.high) or low > high or x.is_constant:
        return x
    return apply("within", x, detail=(low, high), bounds=(low, high))


def least(a: Node, b: Operand) -> Node:
    """Return the smaller number, or `b` if either is NaN."""
    return select(a < b, a, b)


def most(a: Node, b: Operand) -> Node:
    """Return the larger number, or `b` if either is NaN."""
    return select(a > b, a, b)


def all_of(flags: Iterable[Node]) -> Node:
    """Return whether all flags hold."""
    result = TRUE
    for flag in flags:
        result &= flag
    return result


def any_of(flags: Iterable[Node]) -> Node:
    """Return whether any flag holds."""
    result = FALSE
    for flag in flags:
        result |= flag
    return result


def as_number(x: Node) -> Node:
    """Return a flag as 0 or 1, and a number as it is."""
    return select(x, ONE, ZERO) if x.is_flag else x


def as_flag(x: Node) -> Node:
    """Return whether a number is true in Python's sense."""
    return x if x.is_flag else ~equal(x, ZERO)


def _connect(op: str, a: Node, b: Node, neutral: Node, decisive: Node) -> Node:
    if a is neutral or b is decisive or a is b or (b.op == op and a in b.args):
        return b
    if b is neutral or a is decisive or (a.op == op and b in a.args):
        return a
    if _are_opposite(a, b):
        return decisive
    return apply(op, *((a, b) if a.serial < b.serial else (b, a)), is_flag=True)


def _are_opposite(a: Node, b: Node) -> bool:
    return (a.op == "not" and a.args[0] is b) or (b.op == "not" and b.args[0] is a)


def _exact_fma(a: float, b: float, c: float) -> float:
    rough = a * b + c
    if not math.isfinite(rough):
        return rough
    return float(Fraction(a) * Fraction(b) + Fraction(c)) or (0.0 if rough else rough)


# Up to this many options, comparing with each is quicker than reading memory.
_MOST_COMPARED = 8

_FOLDS: dict[str, Callable[..., float]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "neg", "lt", "le", "eq")},
    **{op: getattr(np, op) for op in ("fabs", "sqrt", "floor", "ceil", "trunc", "rint")},
    "not": operator.not_,
    "div": np.divide,
    "copysign": math.copysign,
    "single": lambda x: float(np.float32(x)),
    "fma": _exact_fma,
}
