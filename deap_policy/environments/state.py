"""Reads what an environment holds, to see what it counts, what it draws from and what it keeps."""

import functools
import operator
import random
import sys
import zlib
from collections import deque
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from datetime import datetime
from enum import Enum
from logging import Logger
from os import PathLike
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from deap_policy.support.origins import is_users

Env = gym.Env[Any, Any]
Value = Any  # Whatever an environment holds.

# The way to a value: the number of a layer (0 is the unwrapped environment), then names and keys.
Path = tuple[Hashable, ...]
State = dict[Path, Hashable]
Generator = np.random.Generator | np.random.RandomState | random.Random

ABSENT = object()  # For `put`: no attribute or key at all.

_DEEPEST, _MOST_ITEMS, _MOST_HASHED = 6, 32, 4096
_UNREAD = {"env", "spec", "metadata", "_np_random_seed", "_cached_spec", "_saved_kwargs"}
_STOCK = ("gymnasium", "ale_py", "deap_policy")
_STANDARD = {*sys.stdlib_module_names, *_STOCK}


class Items(NamedTuple):
    """What stands in a state for a container. Those of its items that are read have own paths."""

    length: int
    digest: int = 0


class Draws(NamedTuple):
    """What stands in a state for a random generator."""

    generator_state: int

    @classmethod
    def of(cls, parts: Iterable[Value]) -> "Draws":
        """Return the digest of the numbers and arrays that make up a generator's state."""
        return cls(hash(tuple(p.tobytes() if type(p) is np.ndarray else p for p in parts)))


class Hidden(NamedTuple):
    """What stands in a state for an object that cannot be read, such as a physics engine."""

    is_iterator: bool
    items_left: int


def layers(env: Env) -> list[Env]:
    """Return the unwrapped environment, and its wrappers from the inside out."""
    return [*layers(env.env), env] if isinstance(env, gym.Wrapper) else [env]


def is_stock(env: Env) -> bool:
    """Say whether all of an environment's code is Gymnasium's, whose habits are known."""
    return all(_package(type(layer)) in _STOCK for layer in layers(env))


def is_bookkeeping(layer: Env) -> bool:
    """Say whether a layer is one of Gymnasium's wrappers that only count steps or check them."""
    return type(layer).__module__ == "gymnasium.wrappers.common"


def own_state(env: Env, skipped: Container[Path] = ()) -> State:
    """Return the values that this instance holds, but for those at or under a skipped path."""
    return _Reader(env, skipped).read_own().state


def shared_state(env: Env) -> State:
    """Return the values that all instances share: class attributes, globals and closures."""
    return _Reader(env).read_shared().state


def generators(env: Env) -> dict[Path, Generator]:
    """Return the random generators that an environment holds or shares."""
    return _Reader(env).read_own().read_shared().generators


def differences(one: State, other: State) -> set[Path]:
    """Return the paths at which two states differ."""
    return {path for path, _ in one.items() ^ other.items()}


def numbers(state: State) -> dict[Path, float]:
    """Return the numbers of a state, and the lengths of its containers."""
    found = {path: v.length if isinstance(v, Items) else v for path, v in state.items()}
    return {path: v for path, v in found.items() if isinstance(v, int | float)}


def name_of(path: Path) -> str:
    """Return a path as its author would know it."""
    return ".".join(map(str, path[1:]))


def put(env: Env, path: Path, value: Hashable) -> bool:
    """Set one of an instance's own values, given as a state has it, and say whether that worked.

    Only what cannot be aliased is written: a plain value, an empty container or `ABSENT`.
    """
    *way, key = path
    holder: Value = layers(env)
    try:
        for step in way:
            holder = _contents(holder)[step]
        holder = _contents(holder)
        if isinstance(holder, np.ndarray):
            return False
        if isinstance(value, Items) and not value.length:
            holder[key].clear()
        elif value is ABSENT:
            holder.pop(key, None)
        elif value is None or type(value) in (bool, int, float, str):
            holder[key] = value
        else:
            return False
    except (LookupError, TypeError, ValueError, AttributeError):
        return False
    return True


def _contents(holder: Value) -> Value:
    return holder if isinstance(holder, dict | list | tuple | deque | np.ndarray) else vars(holder)


class _Reader:
    def __init__(self, env: Env, skipped: Container[Path] = ()) -> None:
        self.state: State = {}
        self.generators: dict[Path, Generator] = {}
        self._layers, self._skipped = layers(env), skipped
        self._packages = {_package(type(layer)) for layer in self._layers}
        self._open = set(map(id, self._layers))  # What is being read, which may contain itself.

    def read_own(self) -> "_Reader":
        for number, layer in enumerate(self._layers):
            if not is_bookkeeping(layer):
                for name, value in vars(layer).items():
                    if name not in _UNREAD:
                        self._read((number, name), value)
        return self

    def read_shared(self) -> "_Reader":
        kinds: list[type] = [type(layer) for layer in self._layers]
        for layer in self._layers:  # A helper object may count in its class too.
            kinds += [type(value) for value in vars(layer).values() if is_users(type(value))]
        for kind in dict.fromkeys(kinds):
            for name, look_up in _shared_places(kind).items():
                with suppress(KeyError, ValueError):  # It has been deleted, or is not yet set.
                    self._read(("shared", name), look_up())
        return self

    def _read(self, path: Path, value: Value) -> None:
        if path in self._skipped:
            return
        kind = type(value)
        if kind is int or kind is bool or kind is str or value is None:
            self.state[path] = value
        elif kind is float:
            self.state[path] = value if value == value else "nan"
        elif isinstance(value, gym.Space):
            if value._np_random is not None:
                self._read((*path, "_np_random"), value._np_random)
        elif isinstance(value, np.ndarray):
            self._read_array(path, value)
        elif isinstance(value, np.generic):
            self._read(path, value.item())
        elif isinstance(value, Generator):
            if not isinstance(value, random.SystemRandom):
                self.generators[path], self.state[path] = value, draws_of(value)
        elif isinstance(value, dict | list | tuple | deque | set | frozenset):
            self._read_container(path, value)
        elif isinstance(value, datetime):
            self.state[path] = value.timestamp() if value == value else "nan"
        elif isinstance(value, Enum | PathLike | np.dtype):
            self.state[path] = str(value)
        elif isinstance(value, type | ModuleType | Logger | FunctionType):
            return
        else:
            try:
                self._read_object(path, value)
            except Exception:  # Proxies and wrappers of C code fail at the plainest questions.
                self.state[path] = Hidden(False, 0)

    def _read_object(self, path: Path, value: Value) -> None:
        if self._can_see_into(value):
            self._read_items(path, vars(value))
        elif isinstance(value, Sized):
            self.state[path] = Items(len(value))
        elif not callable(value):
            self.state[path] = Hidden(isinstance(value, Iterator), operator.length_hint(value))

    def _read_array(self, path: Path, array: np.ndarray) -> None:
        length = len(array) if array.ndim else 1
        if array.size <= _MOST_ITEMS:
            self.state[path] = Items(length)
            self._read_items(path, array.ravel().tolist())
        else:
            sample = array if array.size <= _MOST_HASHED else array.flat[:: array.size // 512]
            digest = 0 if array.dtype == object else zlib.crc32(sample.tobytes())
            self.state[path] = Items(length, digest)

    def _read_container(self, path: Path, container: Value) -> None:
        count, digest = len(container), 0
        if count <= _MOST_ITEMS and not isinstance(container, set | frozenset):
            self._read_items(path, container)
        elif 0 < count <= _MOST_HASHED:
            items = tuple(container.values() if isinstance(container, dict) else container)
            if set(map(type, items)) <= {int, float, bool, str, tuple}:
                with suppress(TypeError):
                    digest = hash(items)
        self.state[path] = Items(count, digest)

    def _read_items(self, path: Path, items: Value) -> None:
        if len(path) < _DEEPEST and id(items) not in self._open:
            self._open.add(id(items))
            for key, item in items.items() if isinstance(items, dict) else enumerate(items):
                if id(item) not in self._open:
                    self._read((*path, key), item)
            self._open.remove(id(items))

    def _can_see_into(self, value: Value) -> bool:
        kind = type(value)
        is_known = kind is SimpleNamespace or is_users(kind) or _package(kind) in self._packages
        return is_known and bool(kind.__dictoffset__)


def draws_of(generator: Generator) -> Draws:
    """Return what tells whether a generator has been drawn from."""
    if isinstance(generator, random.Random):
        return Draws(hash(generator.getstate()[1]))
    if isinstance(generator, np.random.RandomState):
        state: Value = generator.get_state(legacy=False)
    else:
        state = generator.bit_generator.state
    return Draws.of(_leaves(state))


def _leaves(state: Mapping[str, Value]) -> Iterator[Value]:
    for value in state.values():
        yield from _leaves(value) if isinstance(value, dict) else [value]


def _package(kind: type | FunctionType) -> str:
    return str(kind.__module__).partition(".")[0]


@functools.lru_cache(maxsize=256)
def _shared_places(kind: type) -> dict[str, Callable[[], Value]]:
    """Return a way to look up each value that a class's code can reach without an instance."""
    places: dict[str, Callable[[], Value]] = {}
    seen: set[Value] = set()
    modules = {base.__module__ for base in kind.__mro__ if _package(base) not in _STOCK}

    def visit(name: str, look_up: Callable[[], Value]) -> None:
        with suppress(KeyError, ValueError):
            value = look_up()
            code = value.fget if isinstance(value, property) else value
            code = code.__func__ if isinstance(code, classmethod | staticmethod) else code
            if not isinstance(code, FunctionType | type):
                places[name] = look_up
            elif code not in seen and (code.__module__ in modules or is_users(code)):
                seen.add(code)
                if isinstance(code, type):
                    visit_class(code)
                else:
                    visit_function(code)

    def visit_class(owner: type) -> None:
        for base in owner.__mro__:
            if _package(base) not in _STANDARD:
                for name in vars(base).keys() - _UNREAD:
                    if isinstance(vars(base)[name], FunctionType) or not name.startswith("__"):
                        look_up = functools.partial(operator.getitem, vars(base), name)
                        visit(f"{base.__name__}.{name}", look_up)

    def visit_function(function: FunctionType) -> None:
        for name in function.__code__.co_names:
            visit(name, functools.partial(operator.getitem, function.__globals__, name))
        cells = function.__closure__ or ()
        for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
            visit(name, functools.partial(getattr, cell, "cell_contents"))
        visit(f"the defaults of {function.__name__}", lambda: function.__defaults__)

    seen.add(kind)
    visit_class(kind)
    return places
