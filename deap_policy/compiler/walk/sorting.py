"""Says which form takes a value, whether that is real or what a walk has left."""

import enum
import functools
import io
import pickle
import sys
from collections import defaultdict, deque
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType

import numpy as np

from deap_policy.compiler.walk import forms, holder_forms
from deap_policy.compiler.walk.adaptors import (
    HARMLESS_MODULES,
    PURE_MODULES,
    Foreign,
    adaptor_of,
    is_open,
    package_of,
)
from deap_policy.compiler.walk.arrays import MOST_CELLS
from deap_policy.compiler.walk.reals import DICTS, LISTS, is_constant, is_plain
from deap_policy.compiler.walk.state import Place, ReadOnly, Sort, shown
from deap_policy.compiler.walk.values import (
    ABSENT,
    KINDS,
    Array,
    Closure,
    Code,
    Dict,
    Handle,
    Holder,
    List,
    Method,
    Number,
    Object,
    Partial,
    Ragged,
    Unknown,
    Value,
    is_number,
)

# A container whose pickle is larger than this is worth treating as one constant.
_LARGE = 400
_MOST_SHAPES = 4
_UNCHANGING = (type, ModuleType, range, np.dtype, np.ufunc, type(np.sum), type(list.append))


def sort_of(place: Place, value: Value, is_real: bool) -> Sort:
    """Return the sort of one value at a place."""
    if is_number(value):
        return Sort(Number, lambda: forms.Numbers(place, value), value)
    if is_plain(value) or isinstance(value, _UNCHANGING):
        text = repr(value) if isinstance(value, np.generic) else value  # NaT is not itself.
        return _same((type(value), text), value)
    memory = value.buffer if isinstance(value, Array) else value
    if isinstance(memory, Holder) and memory.born < place.state.since:
        if not isinstance(value, Array):
            return _same(value, value)
        if value.shift.serial > place.state.since and not value.shift.is_constant:
            return _unknown(f"{shown(place.name)} is a view that a loop makes", True)
        return _same((memory, value.shape, value.offsets.tobytes(), value.shift), value)
    if isinstance(value, Handle):
        return sort_of(place, value.real, True)._replace(content=value)
    if isinstance(value, Foreign):
        return Sort(value.sort, lambda: forms.Memories(place, value), value)
    if isinstance(value, Code):
        return _same((value.function.__code__, id(value.function.__globals__)), value)
    if isinstance(value, FunctionType | MethodType | BuiltinFunctionType | functools.partial):
        parts = _taken_apart(value) if is_real else value
        return _same(value, value) if parts is value else sort_of(place, parts, is_real)
    if isinstance(value, tuple):
        return Sort((type(value), len(value)), lambda: forms.Tuples(place, value), value)
    if isinstance(value, Array) or type(value) is np.ndarray:
        return _of_array(place, value)
    if isinstance(value, Ragged) and place.is_ragged:
        return _of_episodes(place, value, value.full.shape[1:], value.full.buffer.dtype)
    if isinstance(value, List | Dict) or type(value) in LISTS + DICTS:
        return _of_container(place, value)
    kind = value.type if isinstance(value, Object) else type(value)
    if isinstance(value, Unknown):
        return _unknown(value.reason, value.is_entangled)
    if isinstance(value, Object) or (is_real and is_open(kind)):
        return Sort(kind, lambda: holder_forms.Objects(place, kind), value, value)
    is_harmless = package_of(kind) in PURE_MODULES | HARMLESS_MODULES
    return _unknown(
        f"{shown(place.name)} is a {kind.__name__}, which is not compiled", not is_harmless
    )


def as_closure(function: FunctionType) -> Closure:
    """Return a real function with the real values that it carries."""
    cells = []
    for cell in function.__closure__ or ():
        try:
            cells.append(cell.cell_contents)
        except ValueError:
            cells.append(ABSENT)
    keywords = tuple((function.__kwdefaults__ or {}).items())
    return Closure(Code(function), tuple(cells), function.__defaults__ or (), keywords)


def _same(key: object, value: Value) -> Sort:
    return Sort(key, lambda: forms.Same(value), value)


def _unknown(reason: str, is_entangled: bool) -> Sort:
    return _same((Unknown, is_entangled), Unknown(reason, is_entangled))


def _taken_apart(value: Value) -> Value:
    """Return a function that carries values as a tuple of them, and any other as it is."""
    if isinstance(value, functools.partial):
        return Partial(value.func, value.args, tuple(value.keywords.items()))
    owner = getattr(value, "__self__", None)
    if isinstance(value, MethodType) and not adaptor_of(type(owner)):
        return Partial(value.__func__, (owner,))
    if owner is not None and not isinstance(owner, ModuleType | type):
        return Method(owner, value.__name__)
    if isinstance(value, FunctionType) and package_of(value) not in PURE_MODULES | HARMLESS_MODULES:
        module = sys.modules.get(value.__module__)
        if value.__closure__ or getattr(module, value.__qualname__, None) is not value:
            return as_closure(value)
    return value


def _of_array(place: Place, value: Value) -> Sort:
    memory: Value
    if isinstance(value, Array):
        dtype, memory, size = value.buffer.dtype, value.buffer, value.offsets.size
        is_foreign = bool(value.buffer.store)
    else:
        dtype, memory, size = value.dtype, value, value.size
        while isinstance(memory.base, np.ndarray):
            memory = memory.base
        is_foreign = (
            type(memory.base).__name__ == "PyCapsule" or package_of(memory.base) == "mujoco"
        )
    if is_foreign:
        return _unknown(f"{shown(place.name)} is a view of a simulator's memory", True)
    if place.is_ragged and not isinstance(value, Array) and value.ndim and dtype.type in KINDS:
        return _of_episodes(place, value, value.shape[1:], dtype)
    key: object = (np.ndarray, value.shape, dtype)
    if size > MOST_CELLS:
        key = ReadOnly(key)
        is_table = not isinstance(value, Array) or value.buffer.origin is place
        if place.is_written or not is_table:
            return _unknown(
                f"{shown(place.name)} changes, and has over {MOST_CELLS} numbers", False
            )
    count = sum(isinstance(form, forms.Arrays) for _, form in place.forms.values())
    if key not in place.forms and count >= _MOST_SHAPES:
        return _unknown(f"{shown(place.name)} takes too many shapes", False)
    if dtype.hasobject and not isinstance(value, Array) and not all(map(is_plain, value.flat)):
        return _unknown(f"{shown(place.name)} is an array of objects", False)
    return Sort(key, lambda: forms.Arrays(place, value.shape, dtype), value, memory)


def _of_episodes(place: Place, value: Value, row: tuple[int, ...], dtype: np.dtype) -> Sort:
    return Sort((Ragged, row, dtype), lambda: forms.Episodes(place, row, dtype), value)


def _of_container(place: Place, value: Value) -> Sort:
    key: Value
    is_real = not isinstance(value, Holder)
    if not place.is_written and not place.state.since:
        real = value if is_real else value.real if is_constant(value) else None
        if real is not None and not place.is_varied:
            key = ReadOnly(type(real).__name__)
            if key in place.forms:
                return Sort(key, lambda: forms.Constant(place, real), real, value)
            if not place.forms and len(data := _pickled(real)) > _LARGE:
                return Sort(key, lambda: forms.Constant(place, pickle.loads(data)), real, value)
        if table := _as_table(value):
            return Sort(ReadOnly(table), lambda: holder_forms.Table(place, *table), value, value)
    kind: Value = type(value) if is_real else value.type
    if kind in DICTS:
        factory = value.default_factory if type(value) is defaultdict else None
        factory = factory if is_real else value.factory
        if place.has_new_keys and factory in LISTS + DICTS:
            return _unknown(f"{shown(place.name)} gets new keys, each with a container", False)
        if isinstance(factory, FunctionType) and not factory.__closure__:
            key = kind, factory.__code__
        elif isinstance(factory, type | None):
            key = kind, factory
        else:
            return _unknown(f"{shown(place.name)} has a factory that is not compiled", True)
        has_pairs = place.has_new_keys or (not is_real and value.pairs)
        form = holder_forms.Pairs if has_pairs else holder_forms.Dicts
        return Sort((*key, form), lambda: form(place, kind, factory), value, value)
    maxlen = value.maxlen if kind is deque else None
    return Sort((kind, maxlen), lambda: holder_forms.Lists(place, kind, maxlen), value, value)


def _as_table(value: Value) -> tuple[int, type] | None:
    """Return the length and the class of the items of a long list of numbers."""
    if isinstance(value, List):
        return value.table and (value.table[0].shape[0], value.table[1])
    if type(value) is list and len(value) > forms.MOST_COPIED:
        kind, *others = set(map(type, value))
        if kind in KINDS and not others and is_number(max(value, key=abs)):
            return len(value), kind
    return None


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Value) -> Value:
        """Called for all but Python's own numbers, texts and containers."""
        is_part = isinstance(value, type | np.dtype | BuiltinFunctionType)
        is_tuple = isinstance(value, tuple | enum.Enum)
        if not (is_part or is_tuple or is_plain(value)):
            raise pickle.PicklingError
        return NotImplemented


def _pickled(real: Value) -> bytes:
    """Return the pickle of plain data, and nothing if it holds anything else."""
    file = io.BytesIO()
    try:
        _PlainPickler(file).dump(real)
    except (pickle.PicklingError, AttributeError):
        return b""
    return file.getvalue()
