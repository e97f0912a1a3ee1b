"""Numba compilation with a disk cache that hits when it should, and only then."""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.core.typing import Signature

# A function that Numba compiles, or has compiled. Its types are Numba's to check.
Jitted = Callable[..., Any]

# Numba's compiled C function, with its `address`.
CFunction = Any

# What an intrinsic returns: its signature, and the function that writes its instructions.
Lowering = tuple[Signature, Callable[..., ir.Value | None]]

_Compiled = TypeVar("_Compiled")


def kernel(**options: object) -> Callable[[Jitted], Jitted]:
    """Return a decorator that compiles a function to run without the GIL."""
    return lambda function: _cached(numba.njit, function, nogil=True, **options)


def inlined(function: Jitted) -> Jitted:
    """Compile a function to become part of its callers, so that their loops can be vectorised."""
    source = getattr(function, "py_func", function)
    return numba.njit(source, forceinline=True, error_model="numpy", fastmath={"contract"})


def specialise(
    template: Jitted, signature: Signature, key: object, **bindings: object
) -> CFunction:
    """Compile `template` to a C function, with some of its globals bound to other values.

    Numba's cache misses on closures over functions, and does not notice changes to globals or to
    callees in other files. So each variant gets a name, and thereby a cache file, of its own.

    Args:
        template: A function that reads the names in `bindings` as globals.
        signature: The Numba signature of the result.
        key: Everything that the bindings depend on; see `fingerprint`.
        **bindings: The values of the globals.
    """
    variant = FunctionType(template.__code__, template.__globals__ | bindings)
    variant.__qualname__ = f"{template.__name__}_{fingerprint(key)}"
    return _cached(lambda f, **options: numba.cfunc(signature, **options)(f), variant)


def fingerprint(value: object) -> str:
    """Return a digest of `value` that covers the code of functions and all that they refer to."""
    return hashlib.sha256(b"\0".join(_contents(value, (), set()))).hexdigest()[:24]


def source_of(*modules: ModuleType | str) -> list[bytes]:
    """Return the source of modules or their names, as a key for code that they generate."""
    found = (sys.modules[each] if isinstance(each, str) else each for each in modules)
    return [Path(inspect.getfile(module)).read_bytes() for module in found]


def _contents(value: object, names: tuple[str, ...], seen: set[int]) -> Iterator[bytes]:
    value = getattr(value, "py_func", value)
    if isinstance(value, FunctionType):
        if id(value) not in seen:
            seen.add(id(value))
            names = tuple(_names(value.__code__))
            used = [value.__globals__[name] for name in names if name in value.__globals__]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            yield str(value.__module__).encode()  # Loading cached code imports this module.
            yield from _contents([value.__code__, value.__defaults__, used, cells], names, seen)
    elif isinstance(value, CodeType):
        yield value.co_code
        yield from _contents([value.co_names, value.co_consts], names, seen)
    elif isinstance(value, ModuleType):
        yield f"{value.__name__} {getattr(value, '__version__', '')}".encode()
        if value.__name__.partition(".")[0] not in ("numpy", "numba", "math"):
            # What a function takes from a module is among the names in its code.
            for name in names:
                others = tuple(other for other in names if other != name)
                yield from _contents(getattr(value, name, None), others, seen)
    elif isinstance(value, list | tuple):
        yield f"{getattr(value, '_fields', '')}{len(value)}".encode()
        for item in value:
            yield from _contents(item, names, seen)
    elif inspect.isclass(value):
        yield value.__qualname__.encode()
    else:
        yield pickle.dumps(value)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _cached(compiler: Callable[..., _Compiled], function: Jitted, **options: object) -> _Compiled:
    try:
        return compiler(function, cache=True, error_model="numpy", **options)
    except RuntimeError:  # Numba found no folder that it may write to.
        return compiler(function, error_model="numpy", **options)
