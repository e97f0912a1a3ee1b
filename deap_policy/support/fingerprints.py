"""Tells whether a user's code and data are those of an earlier run.

Comments, docstrings, the names of local variables, the place of a file and the last digits of a
computed number make no difference. A library's code is known by its name alone.
"""

import dataclasses
import dis
import functools
import hashlib
import os
import random
import site
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping
from enum import Enum
from itertools import repeat
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import NamedTuple

import numpy as np

from deap_policy.support.deap_types import Toolbox
from deap_policy.support.states import Part, Stateful, is_individual

_PACKAGE = __name__.partition(".")[0]
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_OUR_FOLDER = f"{Path(__file__).parent.parent}{os.sep}"
_PYTHON = sysconfig.get_python_version()
_TOLERANCE = 1e-5

# These differ with the lines and the imports round a function, but not with what it does.
_IDLE = {"NOP", "PUSH_NULL", "EXTENDED_ARG", "PRECALL", "RESUME"}
_NOT_THE_TASK = {"render", "close", "metadata", "spec"}


class Code(NamedTuple):
    """Marks a setting as a function, class or object, to be compared by all that it refers to."""

    value: object


class Fingerprint(NamedTuple):
    """One function, class or variable.

    Attributes:
        digest: Of all that must be equal.
        sums: For each array of floats, a weighted sum and its scale. These need only be close.
        python: The version whose bytecode is in the digest, if any is.
    """

    digest: str
    sums: tuple[float, ...]
    python: str | None

    def matches(self, other: "Fingerprint | None") -> bool:
        """Say whether the two are alike, as far as can be told."""
        if self.python not in (None, _PYTHON):  # Another Python compiles to other instructions.
            return True
        if other is None or self.digest != other.digest:
            return False
        ours, theirs = (np.reshape(each.sums, (-1, 2)) for each in (self, other))
        return bool((abs(ours - theirs) <= _TOLERANCE * ours[:, 1:]).all())


def fingerprints(label: str, value: object) -> dict[str, Fingerprint]:
    """Return one fingerprint for the value, and one for each variable that its code reads."""
    found: dict[str, Fingerprint] = {}
    waiting, seen = deque([(label, value)]), set[int]()
    while waiting:
        name, value = waiting.popleft()
        reader = _Reader(seen)
        text = "\0".join(reader.read(value))
        digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
        while name in found:
            name += "'"
        found[name] = Fingerprint(digest, tuple(reader.sums), _PYTHON if reader.has_code else None)
        waiting.extend((f"{variable} in {label}", held) for variable, held in reader.variables)
    return found


def is_users(definition: ModuleType | type | FunctionType) -> bool:
    """Say whether code comes from a script, a notebook or a project, and not from a library."""
    is_module = isinstance(definition, ModuleType)
    return _is_users_module(definition.__name__ if is_module else str(definition.__module__))


@functools.cache
def _is_users_module(name: str) -> bool:
    if name.partition(".")[0] in (_PACKAGE, *sys.stdlib_module_names):
        return False
    return not str(getattr(sys.modules.get(name), "__file__", "")).startswith(_LIBRARIES)


class _Reader:
    """Spells one value out. Variables are set aside, as a run may change some and not others."""

    def __init__(self, seen: set[int]) -> None:
        self.sums: list[float] = []
        self.variables: list[tuple[str, object]] = []
        self.has_code = False
        self._seen = seen

    def read(self, value: object) -> Iterator[str]:
        value = getattr(value, "py_func", value) if callable(value) else value
        if isinstance(value, PurePath) or (isinstance(value, str) and Path(value).is_absolute()):
            return
        if isinstance(value, float):
            yield f"{value:.12g}"
        elif value is None or isinstance(value, int | str | bytes | range | Enum | repeat):
            yield repr(value)
        elif isinstance(value, set | frozenset):
            yield from sorted("".join(self.read(item)) for item in value)
        elif isinstance(value, tuple):
            yield from self._items(value)
        elif isinstance(value, CodeType):
            yield from self._instructions(value)
        elif hasattr(value, "__array__") and not isinstance(value, type):
            yield from self._array(value)
        elif id(value) not in self._seen:
            self._seen.add(id(value))
            yield from self._object(value)

    def _items(self, items: tuple[object, ...]) -> Iterator[str]:
        yield str(len(items))
        for item in items:
            yield from self.read(item)

    def _object(self, value: object) -> Iterator[str]:
        if isinstance(value, Part | Toolbox | ModuleType | random.Random) or is_individual(value):
            return
        if isinstance(value, Mapping):
            for key, item in value.items():
                yield from self._items((key, item))
        elif isinstance(value, list | deque):
            yield from self._items(tuple(value))
        elif isinstance(value, functools.partial):
            yield from self._items((value.func, value.args, *sorted(value.keywords.items())))
        elif isinstance(value, MethodType):
            if not isinstance(value.__self__, Part | Toolbox):
                yield from self._items((value.__func__, value.__self__))
        elif isinstance(value, FunctionType):
            yield from self._function(value)
        elif isinstance(value, property | staticmethod | classmethod):
            yield from self.read(value.fget if isinstance(value, property) else value.__func__)
        elif isinstance(value, type):
            yield from self._class(value)
        else:
            yield str(getattr(value, "__name__", "")) if callable(value) else ""
            yield from self.read(type(value))
            self.variables += _attributes(value)

    def _class(self, kind: type) -> Iterator[str]:
        for each in kind.__mro__:
            if not is_users(each):
                yield each.__name__
                return
            for name, member in sorted(vars(each).items()):
                is_hidden = name.startswith(("__", "_abc")) and name not in ("__init__", "__call__")
                if not (is_hidden or name in _NOT_THE_TASK):
                    yield name * callable(member)
                    self.variables.append((f"{each.__name__}.{name}", member))

    def _function(self, function: FunctionType) -> Iterator[str]:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                self.variables.append((name, cell.cell_contents))
            except ValueError:  # It has not been assigned yet.
                continue
        if code.co_filename.startswith((*_LIBRARIES, _OUR_FOLDER)):
            yield code.co_name
            return
        yield from self._items((code, function.__defaults__, function.__kwdefaults__))
        steps = list(_steps(code))
        names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
        for name in sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"}):
            held = function.__globals__.get(name)
            if isinstance(held, ModuleType) and is_users(held):
                self.variables += [(n, vars(held)[n]) for n in names if n in vars(held)]
            elif name in function.__globals__ and not name.startswith("__"):
                self.variables.append((name, held))

    def _instructions(self, code: CodeType) -> Iterator[str]:
        self.has_code = True
        steps = [step for step in dis.get_instructions(code) if step.opname not in _IDLE]
        offsets = [step.offset for step in steps]
        for step in steps:
            yield step.opname.replace("LOAD_METHOD", "LOAD_ATTR")
            if step.opcode in dis.hasjrel:
                yield str(np.searchsorted(offsets, step.argval))
            elif step.opcode in dis.hasconst or step.opcode in dis.hasname:
                yield from self.read(step.argval)
            else:
                yield str(step.arg)

    def _array(self, value: object) -> Iterator[str]:
        array = np.asarray(value.numpy(force=True) if hasattr(value, "detach") else value)  # type: ignore[attr-defined]
        yield str(array.shape)
        if array.dtype.kind == "O":
            yield from self._items(tuple(array.flat))
        elif array.dtype.kind != "f":
            yield hashlib.sha256(array.tobytes()).hexdigest()
        else:
            weighted = np.nan_to_num(array.ravel().astype(float), posinf=1, neginf=-1)
            weighted *= 2 + np.sin(np.arange(array.size))
            self.sums += [float(weighted.sum()), float(np.linalg.norm(weighted))]


def _attributes(value: object) -> list[tuple[str, object]]:
    """Return the attributes that configure an object. A library's are its own affair."""
    kind = type(value)
    is_open = is_users(kind) or dataclasses.is_dataclass(value) or kind.__module__[:5] == "deap."
    attributes = getattr(value, "__dict__", {}).items() if is_open else ()
    if isinstance(value, Stateful):  # Its arrays and parts are state, which is restored.
        attributes = [(name, v) for name, v in attributes if isinstance(v, int | float | str)]
    return [(f"{kind.__name__}.{name}", held) for name, held in attributes]


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)
