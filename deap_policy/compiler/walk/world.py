"""The path that the walk is on: which lanes take it, and what the holders contain there.

A branch that differs by lane is walked both ways, each with its own copy of the contents, and the
copies are merged where the ways meet. A way that cannot be compiled becomes a trap.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple, NoReturn, TypeVar

from deap_policy.compiler import graph
from deap_policy.compiler.graph import FALSE, TRUE, Node, any_of
from deap_policy.compiler.program import Unsupported
from deap_policy.compiler.walk.merging import families, merge, merge_contents
from deap_policy.compiler.walk.values import Buffer, Either, Holder, Unknown, Value

Keywords = Mapping[str, Value]
NO_KEYWORDS: Keywords = MappingProxyType({})
AnyHolder = TypeVar("AnyHolder", bound=Holder)

# How many expressions and nodes a walk may take. It is a second or two.
_MOST_WORK = 200_000


class Trap(NamedTuple):
    """Why a lane gives up. If that turns out to be common, `remedy` may avoid it, at a cost."""

    reason: str
    remedy: Callable[[], bool] | None = None
    is_for_room: bool = False  # Whether the remedy only makes room for more items.


class Raises(Unsupported):
    """The walked program raises an exception that it does not catch."""


class Left(Exception):
    """The path has gone to an `Exits`: by `return`, `break`, `continue` or a caught exception."""


class TooLarge(Exception):
    """The walk takes too long. No branch may turn this into a trap."""


class WalkAgain(Exception):
    """The walk has learnt something about the state without which it cannot go on."""


class Path(NamedTuple):
    """The flag of the lanes that come here, flags known to hold, and the holders' contents."""

    guard: Node
    facts: frozenset[Node]
    contents: dict[Holder, Value]


Exits = list[tuple[Path, Value]]


@dataclass
class World:
    """All that one walk has come to.

    Attributes:
        path: Where it is.
        where: The file and line that it is at.
        away: How many paths wait in an `Exits`.
        catchers: The exceptions that open `try` statements catch, and where they then go.
        work: How many expressions it has evaluated.
        cautious: The lines at which hoping for the usual case has failed. It outlasts a walk.
        outside: Loads a real object that belongs to no instance, given a name for it.
        caller: What `call` does.
        depth: How many calls are open.
    """

    path: Path = field(default_factory=lambda: Path(TRUE, frozenset(), {}))
    where: str = ""
    away: int = 0
    catchers: list[tuple[Value, Exits]] = field(default_factory=list)
    work: int = 0
    cautious: set[str] = field(default_factory=set)
    outside: Callable[[Value, str], Value] = lambda real, name: real
    caller: Callable[[Value, Sequence[Value], Keywords], Value] = lambda *_: None
    depth: int = 0


now = World()


def begin(world: World) -> None:
    """Begin a new walk."""
    graph.clear()
    families.clear()
    vars(now).update(vars(world))


def spend(work: int = 1) -> None:
    """Count work towards the limit."""
    now.work += work
    if now.work + graph.size() > _MOST_WORK:
        raise TooLarge(located("a step takes too many operations"))


def call(function: Value, args: Sequence[Value] = (), keywords: Keywords = NO_KEYWORDS) -> Value:
    """Walk a call. Whatever a call does may call again, so this is how all modules get there."""
    return now.caller(function, args, keywords)


def read(holder: Holder, contents: Mapping[Holder, Value] | None = None) -> Value:
    """Return the content of a holder on this path, or among the contents of another."""
    content = (now.path.contents if contents is None else contents).get(holder)
    return holder.initial if content is None else content


def write(holder: Holder, content: Value) -> None:
    """Replace the content of a holder on this path."""
    if holder.origin:
        holder.origin.note_write()
    now.path.contents[holder] = content


def is_untouched(holder: Holder) -> bool:
    """Say whether a holder is sure to have its first content."""
    return holder not in now.path.contents


def create(kind: type[AnyHolder], content: Value, **attributes: Value) -> AnyHolder:
    """Return a new holder, which exists on this path only."""
    holder = kind(lambda: content)
    vars(holder).update(attributes)
    now.path.contents[holder] = content
    return holder


def located(clause: str) -> str:
    """Return the clause with the file and line that the walk is at."""
    return f"{clause} ({now.where})" if now.where else clause


def refuse(what: str | Unknown) -> NoReturn:
    """Give up this path, on account of something that the clause describes."""
    raise Unsupported(what.reason if isinstance(what, Unknown) else located(what))


def throw(error: type[BaseException]) -> NoReturn:
    """Raise an exception in the walked program."""
    for caught, exits in reversed(now.catchers):
        if issubclass(error, caught):
            leave(exits)
    raise Raises(located(f"step raises {error.__name__}"))


def require(flag: Node, error: type[BaseException]) -> None:
    """Raise an exception in the walked program, in the lanes where the flag does not hold."""
    if flag is TRUE:
        return
    if decide(flag) is FALSE or any(issubclass(error, caught) for caught, _ in now.catchers):
        branch(flag, lambda: None, lambda: throw(error))
    else:
        trap(~flag, Trap(located(f"step raises {error.__name__}")))


def hope(flag: Node, what: str) -> bool:
    """Trap the lanes where the flag fails, and say so, unless that has proved to be common here."""
    where, cautious = now.where, now.cautious
    if where in cautious or decide(flag) is FALSE:
        return False

    def remedy() -> bool:
        cautious.add(where)
        return True

    trap(~flag, Trap(located(what), remedy))
    return True


def trap(flag: Node, reason: Trap) -> None:
    """Trap the lanes on this path in which the flag holds."""
    flag = now.path.guard & decide(flag)
    if flag is not FALSE:
        graph.effect("trap", flag, detail=reason)


def checked(x: Node, is_sound: Node, reason: str | Trap) -> Node:
    """Return `x`. If an output turns out to depend on it, lanes where it is unsound are trapped."""
    flag = now.path.guard & decide(~is_sound)
    if flag is FALSE:
        return x
    why = Trap(located(reason)) if isinstance(reason, str) else reason
    return graph.apply("checked", x, flag, detail=why, is_flag=x.is_flag, bounds=(x.low, x.high))


def stand_in(unknown: Unknown) -> Node:
    """Return a number in place of an unknown one. It traps if an output depends on it."""
    return Node("checked", (graph.ZERO, now.path.guard), Trap(unknown.reason))


def decide(flag: Node, depth: int = 3) -> Node:
    """Return TRUE or FALSE if this path settles the flag, and else the flag."""
    facts = now.path.facts
    if flag in facts:
        return TRUE
    if not facts or flag.is_constant:
        return flag
    if ~flag in facts:
        return FALSE
    if depth and flag.op in ("not", "and", "or"):
        parts = [decide(arg, depth - 1) for arg in flag.args]
        if any(part.is_constant for part in parts):
            a, b = parts[0], parts[-1]
            result = ~a if flag.op == "not" else a & b if flag.op == "and" else a | b
            return result if result.is_constant else flag
    elif flag.op == "eq" and flag.args[1].is_constant:
        x, number = flag.args
        for fact in facts:
            if fact.op == "eq" and fact.args[0] is x and fact.args[1].is_constant:
                return graph.equal(fact.args[1], number)
    return flag


def branch(flag: Node, if_true: Callable[[], Value], if_false: Callable[[], Value]) -> Value:
    """Walk one way where the flag holds and another elsewhere, and return the merged result."""
    if flag.is_constant:
        return if_true() if flag is TRUE else if_false()
    return fork([(flag, if_true), (~flag, if_false)])


def where(flag: Node, compute: Callable[[], Value], otherwise: Value) -> Value:
    """Return a value that is right where the flag holds. `otherwise` is for if it nowhere does."""
    found = [otherwise]
    branch(flag, lambda: found.append(compute()), lambda: None)
    return found[-1]


def fork(ways: Iterable[tuple[Node, Callable[[], Value]]]) -> Value:
    """Walk each way under its flag, of which just one holds, and return the merged result."""
    decided = [(decide(flag), way) for flag, way in ways]
    open_ways = [way for way in decided if way[0] is TRUE][:1]
    open_ways = open_ways or [way for way in decided if way[0] is not FALSE] or decided[:1]
    if len(open_ways) == 1:
        return open_ways[0][1]()
    start, away, since = now.path, now.away, next(graph.serials)
    arrivals, failures = [], []
    for flag, way in open_ways:
        spend(5)
        facts = start.facts.union(_consequences(flag))
        now.path = Path(start.guard & flag, facts, start.contents.copy())
        try:
            value = way()
            arrivals.append((flag, now.path, value))
        except Left:
            pass
        except Unsupported as error:
            failures.append((now.path.guard, error))
    if not arrivals and now.away == away and failures:
        now.path = start
        raise failures[0][1]
    for guard, failure in failures:
        graph.effect("trap", guard, detail=Trap(str(failure)))
    return _join(arrivals, start if now.away == away else None, since)


def spread(function: Callable[..., Value], *args: Value) -> Value:
    """Call a function once for each combination of the alternatives of its arguments."""
    for place, arg in enumerate(args):
        if type(arg) is Either:
            before, after = args[:place], args[place + 1 :]
            return fork(
                (flag, lambda value=value, a=before, b=after: spread(function, *a, value, *b))
                for flag, value in arg.cases
            )
    return function(*args)


def leave(exits: Exits, value: Value = None) -> NoReturn:
    """Send this path to where `gather` collects those exits."""
    exits.append((now.path, value))
    now.away += 1
    raise Left


def gather(exits: Exits, body: Callable[[], Value]) -> Value:
    """Walk the body, and join the path that reaches its end with those that left by the exits."""
    start, away = now.path, now.away
    ends: Exits = []
    try:
        value = body()
        if not exits:
            return value
        ends.append((now.path, value))
    except Left:
        pass
    except Unsupported as error:
        if not exits:
            raise
        trap(TRUE, Trap(str(error)))
    now.away -= len(exits)
    arrivals = [(path.guard, path, value) for path, value in exits + ends]
    return _join(arrivals, start if now.away == away else None)


def arrive(exits: Exits, body: Callable[[], Value], has_others: Callable[[], bool]) -> None:
    """Walk the body, and send the path that reaches its end to the exits."""
    try:
        leave(exits, body())
    except Left:
        pass
    except Unsupported as error:
        if not has_others():
            raise
        trap(TRUE, Trap(str(error)))


def resume(exits: Exits) -> None:
    """Go on with the paths that left by the exits, in place of this one."""
    now.away -= len(exits)
    _join([(path.guard, path, None) for path, _ in exits], None)


def attempt(compute: Callable[[], Value], is_entangled: bool = False) -> Value:
    """Return what a computation without effects gives, or an `Unknown` if that is out of reach."""
    start, away, effects = now.path, now.away, len(graph.effects)
    try:
        return compute()
    except Unsupported as error:
        if isinstance(error, Raises) or now.away != away:
            raise
        now.path = start
        del graph.effects[effects:]
        return Unknown(str(error), is_entangled)


def _join(
    arrivals: Sequence[tuple[Node, Path, Value]], whole: Path | None, since: float = 1e99
) -> Value:
    """Merge paths into the current one. `whole` is where they parted, if no other left it."""
    if not arrivals:
        raise Left
    paths = [path for _, path, _ in arrivals]
    contents = paths[0].contents
    changed = {
        holder: None
        for path in paths[1:]
        for one, other in ((path.contents, contents), (contents, path.contents))
        for holder, content in one.items()
        if other.get(holder) is not content
    }
    for holder in changed:
        is_everywhere = holder.origin or (type(holder) is Buffer and holder.born < since)
        options = [
            (flag, read(holder, path.contents))
            for flag, path, _ in arrivals
            if is_everywhere or holder in path.contents
        ]
        contents[holder] = merge_contents(options) if len(options) > 1 else options[0][1]
    guard = whole.guard if whole else any_of(path.guard for path in paths)
    now.path = Path(guard, frozenset.intersection(*[path.facts for path in paths]), contents)
    return merge([(flag, value) for flag, _, value in arrivals])


def _consequences(flag: Node, depth: int = 4) -> list[Node]:
    parts: Sequence[Node] = ()
    if depth and flag.op == "and":
        parts = flag.args
    elif depth and flag.op == "not" and flag.args[0].op == "or":
        parts = [~arg for arg in flag.args[0].args]
    return [flag, *(fact for part in parts for fact in _consequences(part, depth - 1))]
