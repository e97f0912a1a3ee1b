"""Dicts, whose keys are known beforehand, though which of them is meant may differ by lane."""

from collections.abc import Iterator

from deap_policy.compiler.graph import FALSE, TRUE, Node, any_of, choose, constant, within
from deap_policy.compiler.walk import lists
from deap_policy.compiler.walk.attributes import set_own
from deap_policy.compiler.walk.comparing import is_equal, is_same
from deap_policy.compiler.walk.merging import merge
from deap_policy.compiler.walk.numbers import is_whole, real_call
from deap_policy.compiler.walk.reals import NotReal, is_constant, lift, to_real
from deap_policy.compiler.walk.values import ABSENT, Dict, Either, Number, Unknown, Value, cases
from deap_policy.compiler.walk.world import (
    Trap,
    WalkAgain,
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
    try:
        return read(holder).get(_real_key(key), ABSENT)
    except NotReal:
        pass
    if not is_constant(holder) or len(holder.real) <= 8:
        found = [(is_equal(key, lift(each)), value) for each, value in read(holder).items()]
        found = [(flag, value) for flag, value in found if flag is not FALSE]
        return merge([*found, (~any_of(flag for flag, _ in found), ABSENT)])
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
        return
    try:
        real, content = _real_key(key), read(holder)
        rest = {each: old for each, old in content.items() if each != real}
        write(holder, rest) if value is ABSENT else set_own(holder, real, value)
        return
    except NotReal:
        content = read(holder)
    flags = {each: is_equal(key, lift(each)) for each in content if not isinstance(key, Unknown)}
    is_known, origin = any_of(flags.values()), holder.origin
    if is_known is FALSE and origin:
        origin.note_new_keys()
        raise WalkAgain
    remedy = origin and (lambda: origin.note_new_keys() is None)  # type: ignore[func-returns-value]
    trap(~is_known, Trap(located("a dict gets a key that is not known beforehand"), remedy))
    write(
        holder, {k: merge([(f, value), (~f, content[k])]) for k, f in flags.items() if f} or content
    )


def entries(holder: Dict) -> Iterator[tuple[Node, tuple[Value, Value]]]:
    """Yield each key and its value, with the flag of their existence."""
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


def _real_key(key: Value) -> Value:
    real = to_real(key)
    real_call(hash, real)
    return real
