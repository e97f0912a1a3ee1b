"""Settings are declared once, as annotated arguments. Flags, files and checks derive from that."""

import inspect
import math
import types
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Literal, NamedTuple

from deap_policy.support.errors import UsageError, check_count, check_number

_WORDS: dict[object, str] = {
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    bool: "true or false",
}
_UNIONS = (types.UnionType, typing.Union)


@dataclass(frozen=True)
class Setting:
    """What there is to say of a setting, as in `sigma: Annotated[float, Setting("...")] = 0.1`.

    Attributes:
        help: One sentence, for `--help` and the reference.
        search: The range in which `tune` looks for a good value.
        least: The lowest value that can work.
        most: The highest.
        may_change: Whether a resumed run may have another value.
        name: What flags and files call it, if not what the argument is called.
        in_runs: Its default in a configured run, if not that of the argument.
    """

    help: str = ""
    search: tuple[float, float] | None = None
    least: float = -math.inf
    most: float = math.inf
    may_change: bool = False
    name: str | None = None
    in_runs: float | None = None


class Declared(NamedTuple):
    """A setting, as its class declares it."""

    argument: str
    kind: object
    default: object
    about: Setting

    @property
    def is_plain(self) -> bool:
        """Whether a flag or a file can hold it."""
        return _is_plain(self.kind)

    @property
    def is_whole(self) -> bool:
        """Whether it is a whole number."""
        return int in (self.kind, *typing.get_args(self.kind))

    def checked(self, name: str, value: object) -> object:
        """Return a value in the declared type and range; 1 may stand for 1.0."""
        if value is None or not self.is_plain:
            return value
        try:
            value = _convert(value, self.kind)
        except TypeError as error:
            raise UsageError(f"{name} must be {error}, not {value!r}.") from None
        if type(value) is int:
            return check_count(name, value, self.about.least, self.about.most)  # type: ignore[arg-type]
        if type(value) is float:
            return check_number(name, value, self.about.least, self.about.most)
        return value


_known: dict[Callable[..., object], dict[str, Declared]] = {}


def declared(owner: Callable[..., object]) -> dict[str, Declared]:
    """Return the settings of a class or function: its arguments with a default or a keyword."""
    if owner not in _known:
        _known[owner] = dict(_declarations(owner))
    return _known[owner]


def _declarations(owner: Callable[..., object]) -> Iterator[tuple[str, Declared]]:
    for argument in inspect.signature(owner, eval_str=True).parameters.values():
        is_required = argument.default is argument.empty
        if is_required and argument.kind is not argument.KEYWORD_ONLY:
            continue
        kind, notes = argument.annotation, []
        if kind is argument.empty:
            kind = int | float if type(argument.default) is int else type(argument.default)
        if typing.get_origin(kind) is Annotated:
            kind, *notes = typing.get_args(kind)
        about = next((note for note in notes if isinstance(note, Setting)), Setting())
        default = argument.default if about.in_runs is None else about.in_runs
        yield (
            about.name or argument.name,
            Declared(argument.name, kind, None if is_required else default, about),
        )


def _is_plain(kind: object) -> bool:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in _UNIONS:
        return all(_is_plain(part) for part in parts if part is not types.NoneType)
    if origin is tuple:
        return parts[-1] is ... and _is_plain(parts[0])
    return kind in _WORDS or origin in (Literal, dict)


def _convert(value: object, kind: object) -> object:
    """Return `value` as `kind`, or raise a TypeError that says in words what `kind` is."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers and arrays.
    if origin in _UNIONS:
        wanted = []
        for part in (part for part in parts if part is not types.NoneType):
            try:
                return _convert(value, part)
            except TypeError as error:
                wanted.append(str(error))
        raise TypeError(" or ".join(wanted))
    if origin is Literal:
        if value not in parts:
            raise TypeError(f"one of {', '.join(map(repr, parts))}")
        return value
    if origin is tuple:
        if not isinstance(value, list | tuple):
            raise TypeError("a list in square brackets")
        return tuple(_convert(item, parts[0]) for item in value)
    if origin is dict:
        if not isinstance(value, dict):
            raise TypeError("a table, such as {g = 9.8}")
        return value
    if isinstance(value, Real) and not isinstance(value, bool):
        if kind is float:
            return float(value)
        if kind is int and (isinstance(value, Integral) or float(value).is_integer()):
            return math.floor(value)
    if type(value) is not kind:
        raise TypeError(_WORDS[kind])
    return value
