"""What a checkpoint keeps of an object, however deeply its state is nested."""

import random
from collections import deque
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, Protocol, runtime_checkable

import numpy as np

from deap_policy.support.deap_types import Toolbox
from deap_policy.support.errors import UsageError

# Numbers, text, arrays and individuals, nested in any way. Its owner knows the form.
State = Any

_NOT_KEPT, _OBJECT = "state that is not kept", "state of an object"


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
    if is_individual(value) or _is_array(value):
        return deepcopy(value)
    if isinstance(value, dict):
        return {key: capture(item, seen, owner) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        items = [capture(item, seen, owner) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, set):
        return {_OBJECT: capture(list(value), seen, owner)}
    if id(value) in seen or isinstance(value, type | Toolbox):
        return {_NOT_KEPT: True}
    seen.add(id(value))
    if isinstance(value, Stateful):
        return {_OBJECT: value.state_dict()}
    if type(value) is random.Random:
        return {_OBJECT: value.getstate()}
    if isinstance(value, np.random.Generator):
        return {_OBJECT: value.bit_generator.state}
    if isinstance(value, np.random.RandomState):
        return {_OBJECT: value.get_state()}
    if owner is None or callable(value):
        return {_NOT_KEPT: True}
    if not hasattr(value, "__dict__"):
        raise UsageError(
            f"A checkpoint cannot save the {type(value).__name__} in {owner}: "
            "give that a state_dict and a load_state_dict method."
        )
    return {_OBJECT: capture(vars(value), seen, owner)}


def restore(value: object, state: State) -> State:
    """Put a value back into a captured state, in place where that is possible, and return it."""
    if is_individual(state):
        return state
    if isinstance(state, dict) and _NOT_KEPT in state:
        return value
    if isinstance(state, dict) and _OBJECT in state:
        return _restore_object(value, state[_OBJECT])
    if isinstance(state, dict):
        target = value if isinstance(value, dict) else {}
        items = {key: restore(target.get(key), item) for key, item in state.items()}
        target.clear()
        target.update(items)
        return target
    if isinstance(state, list | tuple):
        return _restore_sequence(value, state)
    return state


def as_object(state: State) -> State:
    """Return what `capture` gives for an object with this `state_dict`."""
    return {_OBJECT: state}


def _is_array(value: object) -> bool:
    is_tensor = type(value).__module__.startswith("torch") and hasattr(value, "__array__")
    return is_tensor or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf")


def _restore_sequence(value: object, state: Sequence[State]) -> State:
    old = list(value) if isinstance(value, list | tuple | deque) else []
    items = list(map(restore, [*old, *[None] * len(state)], state))
    if isinstance(value, list | deque) and isinstance(state, list):
        value.clear()
        value.extend(items)
        return value
    if isinstance(state, tuple):
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return items


def _restore_object(value: object, state: State) -> object:
    if isinstance(value, Stateful):
        value.load_state_dict(state)
    elif isinstance(value, set):
        value.clear()
        value.update(state)
    elif isinstance(value, random.Random):
        value.setstate(state)
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif isinstance(value, np.random.RandomState):
        value.set_state(state)
    elif value is not None:
        restore(vars(value), state)
    else:
        raise UsageError(
            "The checkpoint holds an object that this run has not made yet: make each object "
            "before the first generation, or give its owner state_dict and load_state_dict."
        )
    return value
