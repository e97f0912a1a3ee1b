"""What a name can hold during a walk.

Whatever is known and cannot change, such as a number, a text or a class, stands for itself. A tuple
is a real tuple of such values. All else is one of the classes here.
"""

import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from deap_policy.compiler import graph
from deap_policy.compiler.graph import LARGEST_WHOLE, TRUE, Node

Value: TypeAlias = Any  # Anything that the walked program can compute.
Kind: TypeAlias = Any  # The class of a number: one of `KINDS`.

WHOLE_KINDS = {int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}
FLAG_KINDS = {bool, np.bool_}
KINDS = {float, np.float32, np.float64, *WHOLE_KINDS, *FLAG_KINDS}


class Missing(enum.Enum):
    """What a variable, attribute or key holds where it has not been set."""

    ABSENT = 0


ABSENT = Missing.ABSENT


@dataclass(eq=False, slots=True)
class Number:
    """A number that differs by lane. So may its class: `kinds` says when it has which."""

    node: Node
    kinds: Mapping[Kind, Node]


@dataclass(eq=False, slots=True)
class Either:
    """One of several values, each with the flag of the lanes that hold it."""

    cases: list[tuple[Node, Value]]
    label: Node | None = None  # Among many cases, each flag compares this with a number.


@dataclass(eq=False, slots=True)
class Unknown:
    """What the compiler cannot work out. That does no harm until an output depends on it.

    Attributes:
        reason: A clause that says why, and where.
        is_entangled: Whether changing it might change something that is known.
    """

    reason: str
    is_entangled: bool = False


class Origin(Protocol):
    """The place in the environment that a holder was loaded from."""

    def note_write(self) -> None:
        """Learn that the step changes the holder."""

    def note_new_keys(self) -> bool:
        """Learn that a dict gets keys that are not known beforehand. Say if a new walk can help."""


class Holder:
    """Something that can change. Its content lies in the world, as it depends on the path taken.

    Attributes:
        origin: Where it lay when the step began, if it is that old.
        real: The real thing, if it is a large constant.
    """

    origin: Origin | None = None
    real: Value = None

    def __init__(self, first: Callable[[], Value]) -> None:
        self._first, self.born = first, next(graph.serials)

    @cached_property
    def initial(self) -> Value:
        """The content on paths that have not changed it."""
        return self._first()


class Items(NamedTuple):
    """The content of a list.

    Attributes:
        values: The last items. Those that `length` leaves out, at the front, do not exist.
        length: How many items there are. A long log has more than `values` keeps.
        keep_more: Has the next walk keep more values, if that is possible.
        is_kept: False for a log whose items no walk has asked for.
        is_ordered: False for a set whose order Python alone knows.
    """

    values: tuple[Value, ...]
    length: Node
    keep_more: Callable[[], bool] | None = None
    is_kept: bool = True
    is_ordered: bool = True


class List(Holder):
    """A list, deque or set, whose content is `Items`. A long list of numbers also has a `table`."""

    type: type = list
    maxlen: int | None = None
    table: "tuple[Array, Kind] | None" = None


class Dict(Holder):
    """A dict, whose content maps known keys to values. If its keys change, it has `pairs`."""

    type: type = dict
    factory: Value = None
    pairs: List | None = None


class Object(Holder):
    """An instance of a Python class, whose content holds the attributes set in the step."""

    type: type = object

    inherited: Callable[[str], Value] | None = None  # Gives attributes as the step found them.


class Handle(Holder):
    """Foreign memory of which each lane has its own, at `address`. `detail` is the adaptor's."""

    address: Node
    detail: Value = None


class Buffer(Holder):
    """The memory of arrays, whose content is a flat array of nodes.

    If it has an `address`, its first content can be read from there. Memory that foreign code
    changes is always read from there, and written by `store(index, value, flag)`.
    """

    dtype: np.dtype
    size: int
    is_locked = False
    address: Node | None = None
    store: Callable[[Node, Node, Node], None] | None = None


@dataclass(eq=False, slots=True)
class Array:
    """A view of the cells `offsets + shift` in a buffer. `shift` is a multiple of `stride`."""

    buffer: Buffer
    offsets: np.ndarray
    shift: Node = graph.ZERO
    stride: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        """As NumPy's."""
        return self.offsets.shape

    @property
    def kind(self) -> Kind:
        """The class of its elements."""
        return self.buffer.dtype.type


@dataclass(frozen=True)
class Leading(Sequence[Node]):
    """The flags of some rows, of which the first `length` exist."""

    length: Node
    rows: int

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, row: Value) -> Value:
        return self.length > range(self.rows)[row]


@dataclass(eq=False, slots=True)
class Ragged:
    """An array of just those rows of `full` whose flag holds. It cannot be written to."""

    full: Array
    present: Sequence[Node]
    length: Node
    side: Literal["front", "back", None] = None  # Where the rows are, if they are all together.


@dataclass(eq=False, slots=True)
class Iterated:
    """An iterator. It gives (flag, item) pairs, where the flag says whether the item exists."""

    entries: Callable[[], Iterator[tuple[Node, Value]]]
    has_effects: bool = False
    is_spent: bool = False


class Defined:
    """A function that the step itself defines."""


class Span(NamedTuple):
    """A range whose ends differ by lane."""

    start: Value
    stop: Value
    step: int


class Partial(NamedTuple):
    """A function with some arguments given, such as a bound method."""

    function: Value
    args: tuple[Value, ...]
    keywords: tuple[tuple[str, Value], ...] = ()


class Method(NamedTuple):
    """A method of an object that is written in C, to be looked up when it is called."""

    owner: Value
    name: str


@dataclass(eq=False)
class Code:
    """A real function, whose source is walked whatever rule it has."""

    function: FunctionType


class Closure(NamedTuple):
    """A real function, with the values of its free variables and its defaults."""

    code: Code
    cells: tuple[Value, ...]
    defaults: tuple[Value, ...]
    keywords: tuple[tuple[str, Value], ...]


def is_number(value: Value) -> bool:
    """Say whether a value is a number that a node can hold."""
    kind = type(value)
    if kind in WHOLE_KINDS:
        return bool(-LARGEST_WHOLE < value < LARGEST_WHOLE)
    return kind is Number or kind in KINDS


def as_symbol(value: Value) -> Number:
    """Return a known or unknown number as a `Number`."""
    return value if type(value) is Number else Number(graph.constant(value), {type(value): TRUE})


def typed(node: Node, kind: Kind) -> Value:
    """Return the number of one class that a node holds: a real one, if it is known."""
    return kind(node.detail) if node.op == "constant" else Number(node, {kind: TRUE})


def cases(value: Value) -> list[tuple[Node, Value]]:
    """Return the alternatives of a value, which is its own only one unless it is an `Either`."""
    return value.cases if type(value) is Either else [(TRUE, value)]


def type_of(value: Value) -> type:
    """Return the class that the walked program sees in anything but a `Number` or an `Either`."""
    if isinstance(value, List | Dict | Object):
        return value.type
    return {Array: np.ndarray, Ragged: np.ndarray, Span: range}.get(type(value), type(value))


def retupled(model: tuple[Value, ...], items: list[Value]) -> tuple[Value, ...]:
    """Return the items in a tuple of the same class as the model."""
    is_same = all(new is old for new, old in zip(items, model, strict=True))
    return model if is_same else tuple.__new__(type(model), items)
