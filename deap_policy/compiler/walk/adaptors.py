"""Which real objects a walk can look into, and how.

An object of a library that is written in C, such as a generator or a data frame, can have an
adaptor. That gives it attributes that the state can hold, and methods that are plain Python.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import cache
from types import (
    BuiltinFunctionType,
    FunctionType,
    MemberDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import NamedTuple, Protocol

from deap_policy.compiler.graph import Node
from deap_policy.compiler.walk.values import ABSENT, Handle, Value

# What these compute depends on their arguments alone, so it can be worked out for real.
PURE_MODULES = {
    *("numpy", "math", "cmath", "operator", "_operator", "itertools", "statistics", "scipy"),
    *("fractions", "decimal", "string", "re", "bisect", "_bisect"),
}

# What these do cannot change an episode unless it uses their results, so it is left out.
HARMLESS_MODULES = {
    *("logging", "warnings", "_warnings", "time", "datetime", "uuid", "json", "csv", "_csv"),
    *("io", "_io", "sys", "pathlib", "posixpath", "ntpath", "genericpath", "pprint", "traceback"),
    *("pandas", "matplotlib", "pygame", "tqdm", "loguru", "rich", "termcolor", "wandb"),
}


class Memory(Hashable, Protocol):
    """A sort of foreign memory, of which each lane needs its own copy."""

    def snapshot(self, owner: Value) -> tuple[int, object]:
        """Return the address of a copy of a real object's memory, and what keeps that alive."""

    def open(self, owner: Value, snapshot: Node) -> tuple[Handle, Callable[[], None] | None]:
        """Return a lane's memory, and what fills it from the snapshot unless that address is 0.

        Memory that no step changes needs no filling, as the lane reads the snapshot itself.
        """


class Foreign(NamedTuple):
    """An attribute that an adaptor gives: the memory of a real object."""

    sort: Memory
    owner: object


class Adaptor(NamedTuple):
    """How to walk the objects of one class.

    Attributes:
        methods: A class whose methods are walked in place of theirs.
        attributes: How to read each attribute from a real object.
        changes: Whether those methods change the object.
        others: Reads any other attribute, by name.
    """

    methods: type
    attributes: Mapping[str, Callable[[Value], Value]]
    changes: bool = False
    others: Callable[[Value, str], Value] = lambda real, name: ABSENT


class Namespace:
    """The variables of a module or a class, as the attributes of an object."""

    def __init__(self, owner: type | dict[str, Value]) -> None:
        self.owner = owner
        self.variables = vars(owner) if isinstance(owner, type) else owner


# By the package and name of the class, so that no library has to be imported.
ADAPTORS: dict[Hashable, Adaptor] = {}


def package_of(thing: Value) -> str:
    """Return the top package that a class or function comes from."""
    owner = getattr(thing, "__objclass__", thing)
    if isinstance(thing, BuiltinFunctionType) and not isinstance(thing.__self__, ModuleType | None):
        owner = thing.__self__ if isinstance(thing.__self__, type) else type(thing.__self__)
    module = getattr(owner, "__module__", None) or type(thing).__module__
    return str(module).partition(".")[0]


def adaptor_of(cls: type) -> Adaptor | None:
    """Return the adaptor of a class. Its subclasses have none, as they may change anything."""
    return ADAPTORS.get((package_of(cls), cls.__name__))


@cache
def is_open(cls: Value) -> bool:
    """Say whether all that an instance holds lies in attributes that a walk can read."""
    if adaptor_of(cls) or cls is SimpleNamespace:
        return True
    is_python = cls.__new__ is object.__new__ or (
        isinstance(cls.__new__, FunctionType) and cls.__basicsize__ <= Namespace.__basicsize__
    )
    is_library = package_of(cls) in PURE_MODULES | HARMLESS_MODULES | {"builtins", "torch"}
    return is_python and not is_library and cls.__getattribute__ is object.__getattribute__


def real_attribute(real: Value, name: str) -> Value:
    """Return what a real object itself holds under a name, without running any of its code."""
    cls = type(real)
    if cls is Namespace:
        return real.variables.get(name, ABSENT)
    if adaptor := adaptor_of(cls):
        return (
            adaptor.attributes[name](real)
            if name in adaptor.attributes
            else adaptor.others(real, name)
        )
    if isinstance(getattr(cls, name, None), MemberDescriptorType):
        return getattr(real, name, ABSENT)
    return real.__dict__.get(name, ABSENT) if cls.__dictoffset__ else ABSENT
