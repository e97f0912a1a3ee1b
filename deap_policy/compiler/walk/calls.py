"""Walks calls: into Python's functions, to the rules for libraries, and to make objects."""

import ast
import dataclasses
import enum
import functools
import inspect
from collections.abc import Sequence
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType

from deap_policy.compiler import graph
from deap_policy.compiler.graph import any_of
from deap_policy.compiler.walk import dicts, lists
from deap_policy.compiler.walk.adaptors import adaptor_of, is_open
from deap_policy.compiler.walk.attributes import attribute, method_of, set_own
from deap_policy.compiler.walk.comparing import is_equal, is_generated
from deap_policy.compiler.walk.expressions import effects_of, evaluate
from deap_policy.compiler.walk.merging import merge
from deap_policy.compiler.walk.numbers import real_call
from deap_policy.compiler.walk.reals import NotReal, is_plain, lift, to_real
from deap_policy.compiler.walk.rules import call_library, is_library, rule_for
from deap_policy.compiler.walk.scopes import Frame, Function, Scope, new_frame
from deap_policy.compiler.walk.sorting import as_closure
from deap_policy.compiler.walk.source import Definition, definition_of
from deap_policy.compiler.walk.statements import locate, run
from deap_policy.compiler.walk.values import (
    Closure,
    Code,
    Either,
    Iterated,
    Method,
    Object,
    Partial,
    Unknown,
    Value,
    type_of,
)
from deap_policy.compiler.walk.world import (
    Keywords,
    call,
    create,
    gather,
    located,
    now,
    refuse,
    require,
    spread,
    throw,
)

Args = Sequence[Value]

_DEEPEST = 40
# Messages point to the user's line that led into these, not into them.
_NOT_THE_USERS = ("deap_policy.compiler", "random", "gymnasium.spaces")


def call_any(function: Value, args: Args, keywords: Keywords) -> Value:
    """Return what a call of any value gives."""
    match function:
        case Partial():
            given = {**dict(function.keywords), **keywords}
            return call(function.function, (*function.args, *args), given)
        case Code():
            return _call_function(function.function, args, keywords)
        case Closure():
            return _call_closure(function, args, keywords)
        case Function():
            frame, defaults = function.frame, (function.defaults, function.keywords)
            return _enter(function.definition, frame.scope, frame, defaults, args, keywords)
        case Method():
            return call(attribute(function.owner, function.name), args, keywords)
        case Either():
            return spread(lambda case: call(case, args, keywords), function)
        case Object():
            return call(method_of(function, "__call__") or throw(TypeError), args, keywords)
        case Unknown():
            return refuse(function) if function.is_entangled else function
        case _ if rule_for(function):
            return call_library(function, args, keywords)
        case type():
            return _construct(function, args, keywords)
        case FunctionType() if not is_library(function):
            if is_generated(function) and function.__name__ == "__init__":
                return _initialise(function, *args, **keywords)
            if "registry" in vars(function):  # It is a `functools.singledispatch`.
                dispatch = vars(function)["dispatch"]
                return spread(
                    lambda x: call(dispatch(type_of(x)), (x, *args[1:]), keywords), args[0]
                )
            return _call_function(function, args, keywords)
        case functools._lru_cache_wrapper():
            return call(function.__wrapped__, args, keywords)
    owner = getattr(function, "__self__", None)
    if adaptor_of(type(owner)):  # Such as `np.random.normal`, a method of the global generator.
        generator = now.outside(owner, type(owner).__name__)
        return call(attribute(generator, function.__name__), args, keywords)
    if isinstance(function, MethodType) and isinstance(owner, type | enum.Enum):
        return call(function.__func__, (owner, *args), keywords)
    return call_library(function, args, keywords)


def _call_function(function: FunctionType, args: Args, keywords: Keywords) -> Value:
    closure = as_closure(function)
    carried = [*closure.cells, *closure.defaults, *(value for _, value in closure.keywords)]
    is_fixed = all(
        is_plain(v) or isinstance(v, type) for v in carried[len(closure.cells) :]
    ) and all(isinstance(cell, type | ModuleType) for cell in closure.cells)
    if not is_fixed and not function.__module__.startswith(_NOT_THE_USERS):
        closure = now.outside(function, function.__name__)
    return _call_closure(closure, args, keywords)


def _call_closure(closure: Closure, args: Args, keywords: Keywords) -> Value:
    function = closure.code.function
    code, module = function.__code__, function.__globals__.get("__name__", "")
    file = (
        ""
        if f"{module}.".startswith(tuple(f"{name}." for name in _NOT_THE_USERS))
        else code.co_filename
    )
    cells = dict(zip(code.co_freevars, closure.cells, strict=True))
    scope = Scope(function.__globals__, cells, PurePath(file).name)
    defaults = closure.defaults, dict(closure.keywords)
    return _enter(definition_of(function), scope, None, defaults, args, keywords)


def _enter(
    definition: Definition,
    scope: Scope,
    parent: Frame | None,
    defaults: tuple[Args, Keywords],
    args: Args,
    keywords: Keywords,
) -> Value:
    if now.depth > _DEEPEST:
        refuse("calls are nested too deeply")
    frame = new_frame(scope, parent, _bound(definition.args, defaults, args, keywords))
    frame.first_argument = args[0] if args else None
    where, now.depth = now.where, now.depth + 1
    try:
        if isinstance(definition, ast.Lambda):
            locate(definition, frame)
            value = evaluate(definition.body, frame)
        elif _is_generator(definition):
            value = _generate(definition, frame)
        else:
            value = gather(frame.exits.returns, lambda: run(definition.body, frame))
    finally:
        now.where, now.depth = where, now.depth - 1
    if not frame.is_captured:
        now.path.contents.pop(frame, None)
    return value


@functools.lru_cache(maxsize=1024)
def _is_generator(definition: ast.FunctionDef) -> bool:
    return any(isinstance(node, ast.Yield) for node in ast.walk(definition))


def _generate(definition: ast.FunctionDef, frame: Frame) -> Iterated:
    """Run a generator to its end at once, which is the same as later if it has no effects."""

    def body() -> Value:
        frame.born = next(graph.serials)
        frame.yielded = lists.new_list([])
        gather(frame.exits.returns, lambda: run(definition.body, frame))
        return frame.yielded

    items, has_effects = effects_of(body)
    return Iterated(lambda: lists.entries(items), has_effects)


def _bound(
    declared: ast.arguments, defaults: tuple[Args, Keywords], args: Args, keywords: Keywords
) -> dict[str, Value]:
    """Return the value of each parameter."""
    positional = [parameter.arg for parameter in declared.posonlyargs + declared.args]
    names = positional + [parameter.arg for parameter in declared.kwonlyargs]
    given = dict(zip(positional, args, strict=False))
    spare = {name: value for name, value in keywords.items() if name not in names}
    values = dict(zip(reversed(positional), reversed(defaults[0]), strict=False))
    values |= {**defaults[1], **{n: v for n, v in keywords.items() if n in names}, **given}
    has_extra = (spare and not declared.kwarg) or (args[len(positional) :] and not declared.vararg)
    if has_extra or len(values) < len(names) or given.keys() & keywords.keys():
        refuse("a function is called with arguments that are not compiled")
    if declared.vararg:
        values[declared.vararg.arg] = tuple(args[len(positional) :])
    if declared.kwarg:
        values[declared.kwarg.arg] = dicts.new_dict(spare)
    return values


def _construct(cls: Value, args: Args, keywords: Keywords) -> Value:
    if issubclass(cls, enum.Enum) and len(args) == 1:
        return _member(cls, args[0])
    if issubclass(cls, tuple) and "_fields" in dir(cls):
        return real_call(cls, *args, **keywords)
    if issubclass(cls, BaseException):
        return Unknown(located("an exception is not compiled"))
    if not is_open(cls) or adaptor_of(cls) or cls.__new__ is not object.__new__:
        return call_library(cls, args, keywords)
    instance = create(Object, {}, type=cls)
    if initialiser := method_of(instance, "__init__"):
        call(initialiser, args, keywords)
    return instance


def _member(cls: type[enum.Enum], value: Value) -> Value:
    try:
        return real_call(cls, to_real(value))
    except NotReal:
        options = [(is_equal(value, lift(member.value)), member) for member in cls]
    if issubclass(cls, enum.Flag) or "_missing_" in vars(cls):
        refuse(f"{cls.__name__} has members beyond its list")
    require(any_of(flag for flag, _ in options), ValueError)
    return merge(options)


def _initialise(function: FunctionType, instance: Object, *args: Value, **keywords: Value) -> None:
    """Do what the `__init__` of a dataclass does, which has no source."""
    cls = next(base for base in instance.type.__mro__ if vars(base).get("__init__") is function)
    given = real_call(inspect.signature(function).bind, instance, *args, **keywords).arguments
    fields = dataclasses.fields(cls)
    if len(given.keys() - {field.name for field in fields}) > 1:
        refuse("a dataclass has an InitVar")
    for field in fields:
        if field.name in given:
            set_own(instance, field.name, given[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            set_own(instance, field.name, call(field.default_factory))
        elif field.default is not dataclasses.MISSING:
            set_own(instance, field.name, lift(field.default))
    if after := method_of(instance, "__post_init__"):
        call(after)
