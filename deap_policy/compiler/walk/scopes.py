"""The variables of a call."""

import builtins
from dataclasses import dataclass
from typing import NamedTuple

from deap_policy.compiler.walk.attributes import namespace, present, set_own, variable
from deap_policy.compiler.walk.source import Definition
from deap_policy.compiler.walk.values import ABSENT, Defined, Holder, Value
from deap_policy.compiler.walk.world import Exits, create, read, refuse, throw


class Scope(NamedTuple):
    """What a function sees beyond its own variables.

    Attributes:
        variables: Those of its module.
        cells: The free variables of a real function.
        file: Its file's name, or nothing if that is not the user's to look at.
    """

    variables: dict[str, Value]
    cells: dict[str, Value]
    file: str


class Jumps(NamedTuple):
    """Where `return`, `break` and `continue` lead, and a `break` in the `else` of a loop."""

    returns: Exits
    breaks: Exits
    continues: Exits
    outer_breaks: Exits


class Frame(Holder):
    """One call, or one comprehension, whose content maps its variables to their values."""

    scope: Scope
    parent: "Frame | None"
    first_argument: Value = None
    is_captured = False
    exits: Jumps
    declared: dict[str, str]  # The names that are "global" or "nonlocal".
    yielded: Value = None


@dataclass(eq=False)
class Function(Defined):
    """Such a function, with the frame that it can see."""

    definition: Definition
    frame: Frame
    defaults: tuple[Value, ...]
    keywords: dict[str, Value]


def new_frame(scope: Scope, parent: Frame | None, variables: dict[str, Value]) -> Frame:
    """Return a frame with these variables."""
    return create(
        Frame, variables, scope=scope, parent=parent, exits=Jumps([], [], [], []), declared={}
    )


def load_name(frame: Frame, name: str) -> Value:
    """Return the value of a name."""
    holder: Frame | None = frame
    while holder:
        variables = read(holder)
        if name in variables:
            return present(variables[name], NameError)
        holder = holder.parent
    scope = frame.scope
    if name in scope.cells:
        return present(scope.cells[name], NameError)
    if name in scope.variables:
        return present(variable(scope.variables, name), NameError)
    found = vars(builtins).get(name, ABSENT)
    return throw(NameError) if found is ABSENT else found


def store_name(frame: Frame, name: str, value: Value) -> None:
    """Give a name a value."""
    holder: Holder | None = frame
    if frame.declared.get(name) == "global":
        variables = frame.scope.variables
        if name not in variables:
            refuse(f"the step makes the global {name}")
        holder = namespace(variables)
    elif name in frame.declared:
        outer = frame.parent
        while outer and name not in read(outer):
            outer = outer.parent
        holder = outer
    set_own(holder or refuse(f"the step sets {name}, which lies outside it"), name, value)
