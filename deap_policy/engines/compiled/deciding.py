"""Writes the instructions that turn outputs into actions, as `policies.actions` does in NumPy."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from llvmlite import ir

from deap_policy.compiler.program import LANES
from deap_policy.engines.compiled.simd import DOUBLES, INDEX, Simd
from deap_policy.engines.interface import Unsuitable
from deap_policy.policies.actions import ActionDecoder
from deap_policy.policies.spaces import centre_and_radius


class Choices(NamedTuple):
    """Actions that each take the largest of several outputs, counting from `lowest`."""

    counts: tuple[int, ...]
    lowest: tuple[float, ...]


class Switches(NamedTuple):
    """Actions that are 1 where the output is above 0."""

    size: int


class Amounts(NamedTuple):
    """Actions in a Box: outputs are squashed into it or not, clipped, and perhaps rounded."""

    are_whole: bool
    squashes: tuple[bool, ...]
    centres: tuple[float, ...]
    radii: tuple[float, ...]
    lows: tuple[float, ...]
    highs: tuple[float, ...]


# How each simple part of the action space is decided, in the order of the outputs.
Decisions = tuple[Choices | Switches | Amounts, ...]


def decisions_of(decoder: ActionDecoder, mapping: str) -> Decisions:
    """Return the constants that turn outputs into actions."""
    decisions: list[Choices | Switches | Amounts] = []
    for head in decoder.heads:
        match space := head.space:
            case spaces.Discrete():
                decisions.append(Choices(_listed(space.n), _listed(space.start)))
            case spaces.MultiDiscrete():
                decisions.append(Choices(_listed(space.nvec), _listed(space.start)))
            case spaces.MultiBinary():
                decisions.append(Switches(head.outputs.stop - head.outputs.start))
            case spaces.Box() if space.dtype != np.float16:
                bounded, centres, radii = centre_and_radius(space)
                columns = (bounded & (mapping == "tanh"), centres, radii, space.low, space.high)
                decisions.append(Amounts(space.low.dtype.kind != "f", *map(_listed, columns)))
            case _:
                raise Unsuitable(f"the action has a part of the space {space}")
    return tuple(decisions)


def decide(v: Simd, decisions: Decisions, outputs: ir.Value, actions: ir.Value) -> None:
    """Write the actions of one vector of lanes, from its finite outputs. Both are [row, lane]."""
    for decision in decisions:
        match decision:
            case Choices(counts=counts):
                _choose(v, decision, outputs, actions)
                used, written = sum(counts), len(counts)
            case Switches(size=size):
                _switch(v, size, outputs, actions)
                used = written = size
            case Amounts(lows=lows):
                _measure(v, decision, outputs, actions)
                used = written = len(lows)
        outputs, actions = v.at(outputs, used * LANES), v.at(actions, written * LANES)


def _choose(v: Simd, choices: Choices, outputs: ir.Value, actions: ir.Value) -> None:
    builder, counts = v.builder, np.array(choices.counts)
    with v.loop(len(counts)) as row:
        first = v.at(outputs, (v.look_up(np.cumsum(counts) - counts, row), LANES))
        best, choice = v.variable(v.load(first)), v.variable(v.constant(0))
        with v.loop(v.look_up(counts - 1, row)) as passed:
            index = builder.add(passed, INDEX(1))
            value = v.load(v.at(first, (index, LANES)))
            is_better = builder.fcmp_ordered(">", value, builder.load(best))
            for cell, new in ((best, value), (choice, v.spread(v.as_float(index)))):
                builder.store(builder.select(is_better, new, builder.load(cell)), cell)
        lowest = v.spread(v.look_up(np.array(choices.lowest, float), row))
        action = builder.fadd(builder.fpext(builder.load(choice), DOUBLES), lowest)
        v.store(action, v.at(actions, (row, LANES)))


def _switch(v: Simd, size: int, outputs: ir.Value, actions: ir.Value) -> None:
    with v.loop(size) as row:
        is_on = v.builder.fcmp_ordered(">", v.load(v.at(outputs, (row, LANES))), v.constant(0))
        v.store(v.builder.uitofp(is_on, DOUBLES), v.at(actions, (row, LANES)))


def _measure(v: Simd, amounts: Amounts, outputs: ir.Value, actions: ir.Value) -> None:
    builder = v.builder
    with v.loop(len(amounts.lows)) as row:

        def constant(numbers: tuple[float, ...], dtype: type) -> ir.Value:
            return v.spread(v.look_up(np.array(numbers, dtype), row))

        value = v.load(v.at(outputs, (row, LANES)))
        if any(amounts.squashes):
            radius, centre = (constant(c, np.float32) for c in (amounts.radii, amounts.centres))
            squashes = constant(amounts.squashes, np.float32)
            is_squashed = builder.fcmp_ordered("!=", squashes, v.constant(0))
            value = builder.select(is_squashed, v.fma(v.tanh(value), radius, centre), value)
        value = v.at_least(builder.fpext(value, DOUBLES), constant(amounts.lows, float))
        value = v.at_most(value, constant(amounts.highs, float))
        v.store(v.call("rint", value) if amounts.are_whole else value, v.at(actions, (row, LANES)))


def _listed(numbers: np.ndarray | np.integer) -> tuple:  # type: ignore[type-arg]
    return tuple(np.ravel(numbers).tolist())
