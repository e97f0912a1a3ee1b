"""Tells whether a user's code and data are those of an earlier run.

Comments, docstrings, the names of local variables, the place of a file and the last digits of a
computed number make no difference. A library's code is known by its name alone.
"""

import dataclasses
import dis
import functools
import hashlib
import random
import sysconfig
import time
from argparse import Namespace
from collections import deque
from collections.abc import Iterator, Mapping
from enum import Enum
from itertools import repeat
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import NamedTuple

import numpy as np

from deap_policy.support.deap_types import Toolbox
from deap_policy.support.origins import is_users, is_users_code
from deap_policy.support.states import Part, Stateful, is_individual

_PYTHON = sysconfig.get_python_version()
_TOLERANCE = 1e-5

# These differ with the lines and the imports round a function, but not with what it does.
_IDLE = {"NOP", "PUSH_NULL", "EXTENDED_ARG", "PRECALL", "RESUME"}
_READING_ANY = ("getattr", "vars", "asdict", "astuple", "__dict__")
_MOST_VARIABLES, _A_YEAR = 100, 3e7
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


class Reading(NamedTuple):
    """What a value's code refers to, by name: its fingerprints, and its random generators."""

    fingerprints: dict[str, Fingerprint]
    generators: dict[str, object]


def read_through(label: str, value: object) -> Reading:
    """Return one fingerprint for the value, and one for each variable that its code reads."""
    found, reader = Reading({}, {}), _Reader()
    waiting = deque([(label, value)])
    while waiting:
        name, value = waiting.popleft()
        while name in found.fingerprints:
            name += "'"
        found.fingerprints[name] = reader.fingerprint(name.removesuffix(f" in {label}"), value)
        if type(value) in (random.Random, np.random.Generator, np.random.RandomState):
            found.generators[name] = value
        waiting.extend((f"{variable} in {label}", held) for variable, held in reader.take_due())
    return found


class _Reader:
    """Spells one value out. Variables are set aside, as a run may change some and not others."""

    def __init__(self) -> None:
        self.variables: list[tuple[str, object]] = []
        self._attributes: list[tuple[str, object]] = []
        self._names, self._seen = set[str](), set[int]()

    def fingerprint(self, name: str, value: object) -> Fingerprint:
        self._name, self.sums, self.has_code = name, list[float](), False
        text = "\0".join(self.read(value))
        digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
        return Fingerprint(digest, tuple(self.sums), _PYTHON if self.has_code else None)

    def take_due(self) -> list[tuple[str, object]]:
        """Return the variables that have been set aside. An attribute waits until code names it."""
        due, self.variables = self.variables, []
        attributes, self._attributes = self._attributes, []
        for name, held in attributes:
            is_read = not self._names.isdisjoint((name.rpartition(".")[2], *_READING_ANY))
            (due if is_read else self._attributes).append((name, held))
        return due

    def read(self, value: object) -> Iterator[str]:
        value = getattr(value, "py_func", value) if callable(value) else value
        if isinstance(value, PurePath) or (isinstance(value, str) and Path(value).is_absolute()):
            return
        if isinstance(value, float):
            yield "a time" if is_time(value) else f"{value:.12g}"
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
                if isinstance(key, str) and len(value) <= _MOST_VARIABLES:
                    self.variables.append((f"{self._name}[{key}]", item))
                    item = None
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
            yield from self._instance(value)

    def _instance(self, value: object) -> Iterator[str]:
        kind, attributes = type(value), dict(getattr(value, "__dict__", {}))
        yield str(getattr(value, "__name__", "")) if callable(value) else ""
        yield from self._items((kind, attributes.pop("__wrapped__", None)))
        if isinstance(value, Stateful):  # Its arrays and parts are state, which is restored.
            attributes = {k: v for k, v in attributes.items() if isinstance(v, int | float | str)}
        named = [(f"{kind.__name__}.{name}", held) for name, held in attributes.items()]
        if is_users(kind) or isinstance(value, SimpleNamespace | Namespace):
            self._attributes += named
        elif dataclasses.is_dataclass(value) or kind.__module__.startswith("deap."):
            self.variables += named  # The code that reads them is not read here.

    def _class(self, kind: type) -> Iterator[str]:
        for each in kind.__mro__:
            if not is_users(each):
                yield each.__name__
                return
            for name, member in sorted(vars(each).items()):
                is_hidden = name.startswith(("__", "_abc")) and name not in ("__init__", "__call__")
                if not (is_hidden or name in _NOT_THE_TASK):
                    yield name * callable(member)
                    is_code = callable(member) or isinstance(member, property | classmethod)
                    place = self.variables if is_code else self._attributes
                    place.append((f"{each.__name__}.{name}", member))

    def _function(self, function: FunctionType) -> Iterator[str]:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                self.variables.append((name, cell.cell_contents))
            except ValueError:  # It has not been assigned yet.
                continue
        if not is_users_code(code):
            yield code.co_name
            return
        yield from self._items((code, function.__defaults__, function.__kwdefaults__))
        steps = list(_steps(code))
        names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
        self._names.update(names)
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


def is_time(number: float) -> bool:
    """Say whether a number looks like a reading of `time.time()`, which no two runs share."""
    return abs(number - time.time()) < _A_YEAR * 5


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)
