"""What a checkpoint keeps of an object, however deeply its state is nested."""

import random
import sys
from collections import deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from itertools import chain, repeat
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard, runtime_checkable

import numpy as np

from deap_policy.support.deap_types import Toolbox
from deap_policy.support.errors import UsageError
from deap_policy.support.origins import is_users

if TYPE_CHECKING:
    from torch import Tensor

# Numbers, text, arrays and individuals, nested in any way. Its owner knows the form.
State = Any

_NOT_KEPT, _OBJECT, _CLASS = "state that is not kept", "state of an object", "class"
_MAKERS: dict[str, Callable[[State], object]] = {
    "set": lambda _: set(),
    "deque": lambda state: deque(maxlen=state[1]),
    "Random": lambda _: random.Random(),
    "Generator": lambda _: np.random.default_rng(),
    "RandomState": lambda _: np.random.RandomState(),
}


class Unsavable(UsageError):
    """State that no checkpoint can hold."""


@runtime_checkable
class Stateful(Protocol):
    """Anything that saves and loads its own state, as torch's modules do."""

    def state_dict(self) -> dict[str, State]:
        """Return all that changes during a run, in values that are not changed later."""

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""


class Part:
    """A piece of a run. It saves the attributes in `STATE`, and never changes those in place."""

    STATE: tuple[str, ...] = ()

    def settings(self) -> Mapping[str, object]:
        """Return what a resumed run must not change, by name. See `fingerprints.Code`."""
        return {}

    def state_dict(self) -> dict[str, State]:
        """Return all that changes during a run."""
        return {name: getattr(self, name) for name in self.STATE}

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        for name in self.STATE:
            setattr(self, name, state[name])


def is_individual(value: object) -> bool:
    """Say whether a value has a DEAP fitness."""
    return hasattr(getattr(value, "fitness", None), "wvalues") and not isinstance(value, type)


def capture(value: object, seen: set[int], owner: str | None = None) -> State:
    """Return a copy of the state in a value.

    Args:
        value: Anything.
        seen: The ids of objects whose state is kept elsewhere. Those found here are added.
        owner: If given, all of the value matters: other objects are kept by their attributes, and
            what cannot be kept is refused by this name. If not, those are passed over.
    """
    if value is None or isinstance(value, bool | int | float | str | np.generic):
        return value
    if is_individual(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf"):
        return deepcopy(value)
    if _is_tensor(value):
        return value.detach().clone()
    if isinstance(value, dict):
        return {key: capture(item, seen, owner) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [capture(item, seen, owner) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if id(value) in seen or isinstance(value, type | Toolbox):
        return {_NOT_KEPT: True}
    seen.add(id(value))
    state = _state_of(value, seen, owner)
    if not isinstance(value, Stateful):  # Each place that holds it gets a copy, but for a cycle.
        seen.remove(id(value))
    return {_NOT_KEPT: True} if state is None else as_object(state) | {_CLASS: _name(type(value))}


def restore(value: object, state: State) -> State:
    """Put a value back into a captured state, in place where that is possible, and return it."""
    if is_individual(state):
        return state
    if isinstance(state, dict) and _NOT_KEPT in state:
        return value
    if isinstance(state, dict) and _OBJECT in state:
        is_there = value is not None and state.get(_CLASS) in (None, _name(type(value)))
        return _restore_object(value if is_there else _blank(state), state[_OBJECT])
    if isinstance(state, dict):
        target = value if isinstance(value, dict) else {}
        items = {key: restore(target.get(key), item) for key, item in state.items()}
        target.clear()
        target.update(items)
        return target
    if isinstance(state, list | tuple):
        old = list(value) if isinstance(value, list | tuple) else []
        restored = list(map(restore, chain(old, repeat(None)), state))
        if isinstance(value, list) and isinstance(state, list):
            value[:] = restored
            return value
        return getattr(value, "_make", type(state))(restored)  # A named tuple stays one.
    if _is_tensor(value) and _is_tensor(state) and value.shape == state.shape:
        value.detach().copy_(state)  # An optimiser may hold it too.
        return value
    return state


def as_object(state: State) -> State:
    """Return what `capture` gives for an object with this `state_dict`."""
    return {_OBJECT: state}


def _is_tensor(value: object) -> "TypeGuard[Tensor]":
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _state_of(value: object, seen: set[int], owner: str | None) -> State:
    if isinstance(value, Stateful):  # torch's modules give their live tensors.
        return value.state_dict() if isinstance(value, Part) else deepcopy(value.state_dict())
    if isinstance(value, set | deque):
        return capture(list(value), seen, owner), getattr(value, "maxlen", None)
    if type(value) is random.Random:
        return value.getstate()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if owner is None or callable(value):
        return None
    if not (_is_plain_class(type(value)) and type(value).__dictoffset__):
        raise Unsavable(
            f"A checkpoint cannot save the {type(value).__name__} in {owner}: "
            f"give {owner} a state_dict and a load_state_dict method."
        )
    return capture(value.__dict__, seen, owner)


def _is_plain_class(kind: type) -> bool:
    """Say whether its attributes are all that there is to an object. A library's may hide more."""
    return is_users(kind) or kind is SimpleNamespace or kind.__module__.startswith("deap")


def _name(kind: type) -> str:
    return kind.__qualname__  # Its module's name changes when a file is moved.


def _blank(state: State) -> object:
    """Return an empty object of a class that the program has. Nothing is imported or called."""
    if (name := state.get(_CLASS)) in _MAKERS:
        return _MAKERS[name](state[_OBJECT])
    waiting, found = [object], list[type]()
    while waiting:
        waiting += (subclasses := type.__subclasses__(waiting.pop()))
        found += [kind for kind in subclasses if _name(kind) == name and _is_plain_class(kind)]
    if not found or issubclass(found[-1], Stateful):
        raise UsageError(
            f"The checkpoint holds a {name} that this run has not made yet: make it before the "
            "first generation, or give its owner state_dict and load_state_dict."
        )
    return found[-1].__new__(found[-1])


def _restore_object(value: object, state: State) -> object:
    if isinstance(value, Stateful):
        value.load_state_dict(state)
    elif isinstance(value, set | deque):
        value.clear()
        (value.update if isinstance(value, set) else value.extend)(restore(None, state[0]))
    elif isinstance(value, random.Random):
        value.setstate(state)
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif isinstance(value, np.random.RandomState):
        value.set_state(state)
    else:
        restore(value.__dict__, state)
    return value
