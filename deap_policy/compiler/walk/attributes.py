"""Reads and writes attributes, by Python's rules for instances, classes and modules."""

import enum
import functools
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import NamedTuple

import numpy as np

from deap_policy.compiler.graph import Node, any_of
from deap_policy.compiler.walk.adaptors import (
    HARMLESS_MODULES,
    PURE_MODULES,
    Namespace,
    adaptor_of,
    is_open,
    package_of,
)
from deap_policy.compiler.walk.arrays import element, to_array
from deap_policy.compiler.walk.holder_forms import own_attribute
from deap_policy.compiler.walk.merging import merge
from deap_policy.compiler.walk.numbers import by_kind
from deap_policy.compiler.walk.reals import NotReal, lift, to_real
from deap_policy.compiler.walk.rules import rule, rule_for
from deap_policy.compiler.walk.values import (
    ABSENT,
    Array,
    Either,
    Holder,
    Number,
    Object,
    Partial,
    Ragged,
    Unknown,
    Value,
    cases,
    is_number,
    type_of,
)
from deap_policy.compiler.walk.world import (
    call,
    located,
    now,
    read,
    refuse,
    require,
    spread,
    throw,
    write,
)

_DEFINITIONS = (FunctionType, property, staticmethod, classmethod, functools.cached_property, type)


_LIBRARIES = PURE_MODULES | HARMLESS_MODULES | {"random", "mujoco", "os"}


class Super(NamedTuple):
    """What `super()` gives."""

    after: type
    instance: Value


def attribute(value: Value, name: str) -> Value:
    """Return value.name."""
    return present(find(value, name), AttributeError)


def present(value: Value, error: type[Exception]) -> Value:
    """Return a value, and raise an exception in the lanes where it is `ABSENT`."""
    if value is ABSENT:
        throw(error)
    if not may_be_absent(value):
        return value
    require(~any_of(flag for flag, case in value.cases if case is ABSENT), error)
    return merge([(flag, case) for flag, case in value.cases if case is not ABSENT])


def find(value: Value, name: str) -> Value:
    """Return value.name, or `ABSENT`."""
    match value:
        case Object():
            return _of_object(value, name)
        case Either() if records := _records(value, name):
            return merge([(flag, own_attribute(record, name)) for flag, record in records])
        case Either():
            return spread(lambda case: find(case, name), value)
        case Unknown():
            return value
        case Number() if len(value.kinds) > 1:
            return by_kind(value, lambda one: find(one, name))
        case ModuleType() if value.__name__.partition(".")[0] in _LIBRARIES or name not in vars(
            value
        ):
            return lift(getattr(value, name, ABSENT))
        case ModuleType():
            return variable(vars(value), name)
        case Super():
            cls = value.instance if isinstance(value.instance, type) else type_of(value.instance)
            return _bound(_of_class(cls, name, value.after), value.instance, cls)
        case type() if name in dir(value) and is_open(value):
            return _bound(_of_class(value, name), None, value)
        case slice() if name in ("start", "stop", "step"):
            return getattr(value, name)
        case tuple() if name == "_replace":
            return Partial(_replaced, (value,))
        case tuple() if name in (fields := getattr(value, "_fields", ())):
            return value[fields.index(name)]
    return _of_other(value, name)


def variable(owner: type | dict[str, Value], name: str) -> Value:
    """Return a variable of a class or a module. What could change is part of the state."""
    value = Namespace(owner).variables.get(name, ABSENT)
    if value is ABSENT or isinstance(value, (*_DEFINITIONS, ModuleType)) or rule_for(value):
        return value
    module = owner.__module__ if isinstance(owner, type) else owner.get("__name__", "")
    if module.startswith("deap_policy.compiler"):
        return lift(value)
    return own_attribute(namespace(owner), name)


def namespace(owner: type | dict[str, Value]) -> Object:
    """Return the variables of a class or a module as an object."""
    name = owner.__name__ if isinstance(owner, type) else owner.get("__name__", "")
    return now.outside(Namespace(owner), name)


def method_of(value: Value, name: str) -> Value:
    """Return a method that Python would look for in the class alone, or None."""
    if not isinstance(value, Object):
        return None
    method = _of_class(value.type, name)
    return Partial(method, (value,)) if isinstance(method, FunctionType) else None


def set_attribute(target: Value, name: str, value: Value) -> None:
    """Do target.name = value."""
    if isinstance(target, Either) and (records := _records(target, name)):
        for flag, record in records:
            set_own(record, name, merge([(flag, value), (~flag, own_attribute(record, name))]))
    elif isinstance(target, Either):
        spread(lambda case: set_attribute(case, name, value), target)
    elif isinstance(target, type) and is_open(target) and name in vars(target):
        set_own(namespace(target), name, value)
    elif isinstance(target, Unknown):
        if target.is_entangled:
            refuse(target)
    elif setter := method_of(target, "__setattr__"):
        call(setter, (name, value))
    elif not isinstance(target, Object) or not _is_settable(target.type, name):
        refuse(f"an attribute of a {type_of(target).__name__} is set")
    else:
        set_plainly(target, name, value)


@rule(object.__setattr__, pure=False)
def set_plainly(target: Object, name: str, value: Value) -> None:
    """Do object.__setattr__(target, name, value)."""
    declared = next((vars(c)[name] for c in target.type.__mro__ if name in vars(c)), None)
    if isinstance(declared, property):
        call(declared.fset or throw(AttributeError), (target, value))
    elif hasattr(declared, "__set__") and not isinstance(declared, MemberDescriptorType):
        refuse(f"{name} is a descriptor")
    else:
        set_own(target, name, value)


def set_own(target: Holder, name: Value, value: Value) -> None:
    """Set one entry of a holder whose content is a dict."""
    write(target, {**read(target), name: value})


def _records(value: Either, name: str) -> list[tuple[Node, Value]]:
    """Return the cases if all are objects that plainly hold the attribute, which spares a fork."""
    for _, case in value.cases:
        is_plain = isinstance(case, Object) and not adaptor_of(case.type)
        if not is_plain or isinstance(getattr(case.type, name, None), property):
            return []
        if method_of(case, "__setattr__") or may_be_absent(own_attribute(case, name)):
            return []
    return value.cases


def may_be_absent(value: Value) -> bool:
    """Say whether any lane can hold `ABSENT`."""
    return any(case is ABSENT for _, case in cases(value))


def _is_settable(cls: type, name: str) -> bool:
    adaptor = adaptor_of(cls)
    return not adaptor or (adaptor.changes and name in adaptor.attributes)


def _of_class(cls: type, name: str, after: type | None = None) -> Value:
    adaptor = adaptor_of(cls)
    order = (adaptor.methods if adaptor else cls).__mro__
    for base in order[order.index(after) + 1 if after else 0 :]:
        if name in vars(base):
            value = vars(base)[name]
            is_code = hasattr(type(value), "__get__") or name.startswith("__")
            return value if is_code else variable(base, name)
    if adaptor and hasattr(cls, name) and not hasattr(adaptor.methods, "__getattr__"):
        return Unknown(located(f"{cls.__name__}.{name} is not compiled"), is_entangled=True)
    return ABSENT


def _bound(declared: Value, instance: Value, cls: type) -> Value:
    """Return what an attribute of a class gives when it is read through an instance, or None."""
    if isinstance(declared, staticmethod):
        return declared.__func__
    if isinstance(declared, classmethod):
        return Partial(declared.__func__, (cls,))
    if instance is None or not hasattr(type(declared), "__get__"):
        return declared
    if isinstance(declared, property):
        return call(declared.fget, (instance,))
    if isinstance(declared, functools.cached_property):
        set_own(instance, declared.attrname, value := call(declared.func, (instance,)))
        return value
    if isinstance(declared, MemberDescriptorType):
        return ABSENT
    return Partial(declared, (instance,)) if callable(declared) else refuse("a descriptor is read")


def _of_object(value: Object, name: str) -> Value:
    if name == "__class__":
        return value.type
    adaptor = adaptor_of(value.type)
    declared = getattr(adaptor.methods if adaptor else value.type, name, None)
    if isinstance(declared, property):
        return call(declared.fget, (value,))

    def resolved(own: Value) -> Value:
        found = _bound(_of_class(value.type, name), value, value.type) if own is ABSENT else own
        fallback = found is ABSENT and method_of(value, "__getattr__")
        return call(fallback, (name,)) if fallback else found

    own = own_attribute(value, name)
    return spread(resolved, own) if may_be_absent(own) else own


def _of_other(value: Value, name: str) -> Value:
    cls = next(iter(value.kinds)) if isinstance(value, Number) else type_of(value)
    declared = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), ABSENT)
    is_users = isinstance(value, enum.Enum | tuple) and package_of(declared) != "enum"
    if is_users and isinstance(declared, (FunctionType, property, staticmethod, classmethod)):
        return _bound(declared, value, cls)
    if is_number(value) and issubclass(cls, np.generic) and hasattr(cls, name):
        found = _of_other(to_array(value), name)
        return Partial(_as_scalar, (found,)) if isinstance(found, Partial) else found
    if isinstance(value, Holder | Array | Ragged | Number | tuple | str):
        if isinstance(declared, tuple):
            return declared
        if callable(declared):
            return Partial(declared, (value,))
        if declared is ABSENT or rule_for(declared):
            return declared if declared is ABSENT else call(declared, (value,))
    try:
        found = getattr(to_real(value) if not callable(value) else value, name, ABSENT)
    except NotReal:
        return Unknown(located(f"{cls.__name__}.{name} is not compiled"), is_entangled=True)
    return lift(found)


@rule(pure=False)
def _replaced(record: Value, **changes: Value) -> Value:
    return record._replace(**changes)


@rule(pure=False)
def _as_scalar(method: Partial, *args: Value, **keywords: Value) -> Value:
    """Call a method of an array without axes as that of a NumPy number."""
    found = call(method, args, keywords)
    return spread(lambda x: element(x) if isinstance(x, Array) and not x.shape else x, found)
