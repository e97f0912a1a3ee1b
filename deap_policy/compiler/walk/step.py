"""Walks one call of `step`, from the action in the table to the rows that an engine reads."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from gymnasium import Space, spaces

from deap_policy.compiler import graph
from deap_policy.compiler.graph import TRUE, Node, as_flag, within
from deap_policy.compiler.optimise import Step
from deap_policy.compiler.walk import dicts, lists, world
from deap_policy.compiler.walk.adaptors import Namespace
from deap_policy.compiler.walk.arrays import by_value, dense, gathered, to_array
from deap_policy.compiler.walk.attributes import attribute
from deap_policy.compiler.walk.calls import call_any
from deap_policy.compiler.walk.comparing import as_bool, truth
from deap_policy.compiler.walk.numbers import convert
from deap_policy.compiler.walk.operators import get_item, unpacked
from deap_policy.compiler.walk.reals import cells, is_plain, mapped, new_array
from deap_policy.compiler.walk.state import State
from deap_policy.compiler.walk.values import (
    ABSENT,
    Array,
    Dict,
    Either,
    List,
    Number,
    Ragged,
    Unknown,
    Value,
    as_symbol,
    retupled,
    type_of,
    typed,
)
from deap_policy.compiler.walk.world import Trap, World, call, read, refuse, spread, trap

ACTION = "the action"

Spaces = tuple[Space[Value], Space[Value]]  # Of observations and of actions.
Reader = Callable[[Node], float]
Builder = Callable[[Reader], Value]


class Walk(NamedTuple):
    """The result of a walk.

    Attributes:
        step: Its outputs are the reward, the ending, the observation and the numbers in `info`.
        observations: How many of them the observation has.
        actions: How many variables the action has.
        info: Builds the `info`, given the values of those outputs.
    """

    step: Step
    observations: int
    actions: int
    info: Builder


def walk_step(state: State, both: Spaces, needs_info: bool, cautious: set[str]) -> Walk:
    """Walk the step once. It is right only if `state.has_changed` is false afterwards."""

    def outside(real: Value, name: str) -> Value:
        return state.root(
            id(real.owner if isinstance(real, Namespace) else real), name, lambda _: real
        )

    def outputs(result: Value) -> tuple[Value, ...]:
        observation, reward, terminated, truncated, info = unpacked(result, 5)
        numbers = _numbers(reward, ()) + _flattened(both[0], observation)
        return as_bool(truth(terminated) | truth(truncated)), info, *numbers

    state.begin()
    world.begin(World(cautious=cautious, outside=outside, caller=call_any))
    counter = count()
    env, action = state.root("env", "self", lambda env: env), _action(both[1], counter)
    ended, info, reward, *observation = spread(outputs, call(attribute(env, "step"), (action,)))
    nodes = [as_symbol(number).node for number in (reward, ended, *observation)]
    builder = _builder(info, nodes) if needs_info else lambda _: {}
    updates, effects = state.take_walked(), list(graph.effects)
    graph.effects.clear()
    world.now.path = World().path
    for setup in state.setups:
        setup()
    step = Step(list(graph.effects), effects, nodes, updates)
    return Walk(step, len(observation), next(counter), builder)


def _action(space: Space[Value], counter: Iterator[int]) -> Value:
    """Return an action as `space.sample()` would, from one variable for each number."""

    def number(low: Value, high: Value) -> Node:
        node = graph.variable(ACTION, next(counter))
        if space.dtype in (np.float32, np.float64):
            return convert(node, [float], np.dtype(space.dtype).type)
        return as_flag(node) if space.dtype == bool else within(node, float(low), float(high))

    match space:
        case spaces.Discrete():
            return typed(number(space.start, space.start + space.n - 1), np.dtype(space.dtype).type)
        case spaces.MultiDiscrete():
            return new_array(mapped(number, space.start, space.start + space.nvec - 1), space.dtype)
        case spaces.MultiBinary():
            return new_array(mapped(number, np.zeros(space.shape), 1), space.dtype)
        case spaces.Box():
            return new_array(mapped(number, space.low, space.high), space.dtype)
        case spaces.Tuple():
            return tuple(_action(part, counter) for part in space.spaces)
        case spaces.Dict():
            return dicts.new_dict(
                {key: _action(part, counter) for key, part in space.spaces.items()}
            )
    return refuse(f"{type(space).__name__} actions are not compiled")


def _flattened(space: Space[Value], value: Value) -> list[Value]:
    """Return the numbers of an observation. One that does not fit is left to Gymnasium's engine."""
    match space:
        case spaces.Dict():
            return [
                x for key, part in space.items() for x in _flattened(part, get_item(value, key))
            ]
        case spaces.Tuple():
            parts = zip(space.spaces, unpacked(value, len(space.spaces)), strict=True)
            return [number for part, item in parts for number in _flattened(part, item)]
        case spaces.MultiBinary():
            bits = _numbers(value, space.shape)
            nodes = [as_symbol(bit).node for bit in bits]
            is_odd = graph.any_of(as_flag(node) & ~graph.equal(node, 1) for node in nodes)
            trap(is_odd, Trap("an observation has a bit that is neither 0 nor 1"))
            return bits
        case spaces.Box() if space.dtype == np.float32:  # Its reader rounds, so the step need not.
            nodes = [as_symbol(number).node for number in _numbers(value, space.shape)]
            return [typed(x.args[0] if x.op == "single" else x, float) for x in nodes]
        case spaces.Box() | spaces.Discrete() | spaces.MultiDiscrete():
            return _numbers(value, space.shape or ())
    return refuse(f"{type(space).__name__} observations are not compiled")


def _numbers(value: Value, shape: tuple[int, ...]) -> list[Value]:
    def flat(array: Array) -> tuple[Value, ...]:
        nodes = gathered(array)[0]
        if nodes.squeeze().shape != tuple(size for size in shape if size != 1):
            refuse(f"step returns the shape {nodes.shape} in place of {shape}")
        return tuple(typed(node, float) for node in nodes.flat)

    return list(spread(flat, by_value(dense(to_array(value)))))


def _builder(value: Value, nodes: list[Node], when: Node = TRUE) -> Builder:
    """Return what makes the real value from a lane, and add the nodes that it reads to the list."""

    def parts(values: Value) -> list[Builder]:
        return [_builder(part, nodes, when) for part in values]

    if isinstance(value, Number):
        nodes += [value.node, *value.kinds.values()]
        return lambda find: next(k for k, flag in value.kinds.items() if find(flag))(
            find(value.node)
        )
    if isinstance(value, Either):
        nodes += [flag for flag, _ in value.cases]
        options = [(flag, _builder(case, nodes, when & flag)) for flag, case in value.cases]
        return lambda find: next(build for flag, build in options if find(flag))(find)
    if isinstance(value, Ragged):
        return _builder(dense(value), nodes, when)
    if isinstance(value, Array):
        flat = list(cells(value).flat)
        nodes += flat
        return lambda find: np.array(list(map(find, flat))).astype(value.kind).reshape(value.shape)
    if isinstance(value, List):
        content = lists.kept(value)
        nodes.append(length := lists.complete(content))
        items, kind = parts(content.values), value.type
        return lambda find: kind(build(find) for build in items[len(items) - int(find(length)) :])
    if isinstance(value, Dict):
        keys, items = list(read(value)), parts(read(value).values())
        return lambda find: {
            key: item
            for key, build in zip(keys, items, strict=True)
            if (item := build(find)) is not ABSENT
        }
    if isinstance(value, tuple):
        items = parts(value)
        return lambda find: retupled(value, [build(find) for build in items])
    if not is_plain(value):
        clause = f"`info` holds a {type_of(value).__name__}"
        trap(when, Trap(f"in `info`, {value.reason}" if isinstance(value, Unknown) else clause))
    return lambda _: value
