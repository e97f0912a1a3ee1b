"""Dicts. Most have keys that are known beforehand. The rest are searched as lists of pairs."""

from collections.abc import Iterator

from deap_policy.compiler.graph import FALSE, TRUE, Node, any_of, choose, constant, within
from deap_policy.compiler.walk import lists
from deap_policy.compiler.walk.attributes import set_own
from deap_policy.compiler.walk.comparing import is_equal, is_same
from deap_policy.compiler.walk.merging import merge
from deap_policy.compiler.walk.numbers import is_whole, real_call
from deap_policy.compiler.walk.reals import NotReal, is_constant, lift, to_real
from deap_policy.compiler.walk.values import (
    ABSENT,
    Dict,
    Either,
    List,
    Number,
    Unknown,
    Value,
    cases,
)
from deap_policy.compiler.walk.world import (
    Trap,
    WalkAgain,
    branch,
    create,
    located,
    read,
    refuse,
    spread,
    trap,
    write,
)


def new_dict(content: dict[Value, Value] | None = None) -> Dict:
    """Return a new dict."""
    return create(Dict, content or {})


def get(holder: Dict, key: Value) -> Value:
    """Return holder[key], or `ABSENT`."""
    if isinstance(key, Either):
        return spread(lambda case: get(holder, case), key)
    if holder.pairs:
        return _first([(f & is_equal(key, k), value) for f, (k, value) in entries(holder)])
    if _is_real(key):
        return read(holder).get(_real_key(key), ABSENT)
    if not is_constant(holder) or len(holder.real) <= 8:
        return _first([(is_equal(key, lift(each)), value) for each, value in read(holder).items()])
    count = len(holder.real)
    if isinstance(key, Number) and is_whole(key.kinds) and list(holder.real) == list(range(count)):
        index = key.node
        exists = (index >= 0) & (index < count)
    else:
        flags = [is_equal(key, lift(each)) for each in holder.real]
        index = choose([(flag, constant(number)) for number, flag in enumerate(flags)])
        exists = any_of(flags)
    value = lists.look_up(within(index, 0, count - 1), list(holder.real.values()), holder.origin)
    return merge([(exists, value), (~exists, ABSENT)])


def put(holder: Dict, key: Value, value: Value) -> None:
    """Do holder[key] = value. To put `ABSENT` is to delete."""
    if isinstance(key, Either):
        spread(lambda case: put(holder, case, value), key)
    elif holder.pairs:
        _put_pair(holder.pairs, key, value)
    elif not _is_real(key):
        _put_somewhere(holder, key, value)
    elif value is ABSENT:
        write(holder, {each: old for each, old in read(holder).items() if each != to_real(key)})
    else:
        set_own(holder, _real_key(key), value)


def entries(holder: Dict) -> Iterator[tuple[Node, tuple[Value, Value]]]:
    """Yield each key and its value, with the flag of their existence."""
    if holder.pairs:
        yield from lists.entries(holder.pairs)
        return
    content = read(holder)
    flags = {key: ~is_same(value, ABSENT) for key, value in content.items()}
    if sum(flag is not TRUE for flag in flags.values()) > 1:
        refuse("the order of a dict is not known")
    for key, flag in flags.items():
        options = [case for case in cases(read(holder).get(key, ABSENT)) if case[1] is not ABSENT]
        if options:
            yield flag, (lift(key), merge(options))


def update(holder: Dict, other: Dict) -> None:
    """Do holder.update(other)."""
    content = dict(read(holder))
    for key, value in read(other).items():
        old = content.get(key, ABSENT)
        content[key] = merge([(f, old if case is ABSENT else case) for f, case in cases(value)])
    write(holder, content)


def _first(found: list[tuple[Node, Value]]) -> Value:
    found = [(flag, value) for flag, value in found if flag is not FALSE]
    return merge([*found, (~any_of(flag for flag, _ in found), ABSENT)])


def _put_somewhere(holder: Dict, key: Value, value: Value) -> None:
    """Put a value under whichever of the dict's keys an unknown one is, if any."""

    def remedy() -> bool:
        return holder.origin is not None and holder.origin.note_new_keys()

    content = read(holder)
    flags = {each: is_equal(key, lift(each)) for each in content}
    is_known = FALSE if isinstance(key, Unknown) else any_of(flags.values())
    if is_known is FALSE and remedy():
        raise WalkAgain
    trap(~is_known, Trap(located("a dict gets a key that is not known beforehand"), remedy))
    write(holder, {k: merge([(f, value), (~f, content[k])]) for k, f in flags.items()})


def _put_pair(pairs: List, key: Value, value: Value) -> None:
    found = [(flag & is_equal(key, pair[0]), pair) for flag, pair in lists.entries(pairs)]
    if value is ABSENT:
        lists.remove(pairs, [flag for flag, _ in found])
        return
    values = tuple((old[0], merge([(flag, value), (~flag, old[1])])) for flag, old in found)
    write(pairs, read(pairs)._replace(values=values))
    branch(
        any_of(flag for flag, _ in found), lambda: None, lambda: lists.append(pairs, (key, value))
    )


def _is_real(key: Value) -> bool:
    try:
        to_real(key)
    except NotReal:
        return False
    return True


def _real_key(key: Value) -> Value:
    real = to_real(key)
    real_call(hash, real)
    return real
