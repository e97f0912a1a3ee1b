"""A policy as one C99 header that allocates nothing, for a microcontroller."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from gymnasium import spaces

from deap_policy.policies.actions import ActionDecoder, Head
from deap_policy.policies.blueprint import Blueprint
from deap_policy.policies.export.c_functions import FUNCTIONS
from deap_policy.policies.networks.mlp import Dense
from deap_policy.policies.networks.recurrent import GATES
from deap_policy.policies.scaling import Scaling
from deap_policy.policies.spaces import Space, centre_and_radius, input_size
from deap_policy.support.errors import UsageError
from deap_policy.support.gaussian import Vector

_NUMBERS_PER_LINE = 5


@dataclass
class _Source:
    """The pieces of a header, in which `$` stands for its prefix.

    Attributes:
        weights: The network's parameters by name.
        tables: The definitions of constant arrays.
        state: The fields that a recurrent network keeps between steps.
        body: The statements from an observation to an action.
    """

    weights: Mapping[str, np.ndarray]
    tables: list[str] = field(default_factory=list)
    state: list[str] = field(default_factory=list)
    body: list[str] = field(default_factory=list)

    def table(self, name: str, values: np.ndarray) -> str:
        """Define a constant array, and return its name."""
        numbers = [f"{_literal(value)}," for value in values.ravel()]
        starts = range(0, len(numbers), _NUMBERS_PER_LINE)
        rows = [" ".join(numbers[start : start + _NUMBERS_PER_LINE]) for start in starts]
        self.tables.append(f"static const float $_{name}[{len(numbers)}] = {_block(rows)};")
        return f"$_{name}"

    def dense(self, weight: str, bias: str, values: str, result: str) -> str:
        """Apply a matrix and, if the network has it, a bias. Return the name of the result."""
        outputs, inputs = self.weights[weight].shape
        matrix = self.table(f"{result}_weight", self.weights[weight])
        shift = self.table(f"{result}_bias", self.weights[bias]) if bias in self.weights else "0"
        self.body.append(f"float {result}[{outputs}];")
        self.body.append(f"$_dense({inputs}, {outputs}, {matrix}, {shift}, {values}, {result});")
        return result


def c_header(name: str, blueprint: Blueprint, weights: Vector, scaling: Scaling | None) -> str:
    """Return the text of a header in which every name starts with `name`."""
    source = _Source(blueprint.network.layout.split(weights))
    inputs, values = input_size(blueprint.observation_space), "observation"
    if scaling is not None:
        offset, scale = source.table("offset", scaling.offset), source.table("scale", scaling.scale)
        source.body.append(f"float scaled[{inputs}];")
        source.body.append(f"$_standardise({inputs}, {offset}, {scale}, observation, scaled);")
        values = "scaled"
    outputs = _network(source, blueprint, values)

    arguments = {"observation": ("const float", inputs)}
    decoder = ActionDecoder(blueprint.action_space, blueprint.action_mapping)
    if blueprint.action_mask:
        arguments["mask"] = "const unsigned char", decoder.size
    for head in decoder.heads:
        action = _identifier(head.name)
        while action.upper() in map(str.upper, arguments):
            action += "_"
        decisions = list(_decisions(head, outputs, blueprint))
        source.body += [f"{action}[{index}] = {each};" for index, each in enumerate(decisions)]
        arguments[action] = "float" if isinstance(head.space, spaces.Box) else "int", len(decisions)
    prefix = _identifier(name)
    text = _assemble(source, arguments, blueprint.observation_space)
    return text.replace("$$", prefix.upper()).replace("$", prefix)


def _network(source: _Source, blueprint: Blueprint, values: str) -> str:
    """Add the forward pass, and return the name of its outputs."""
    form = blueprint.network.describe()
    if form["kind"] == "mlp":
        return _mlp(source, [Dense(**layer) for layer in form["layers"]], values)
    if form["kind"] in GATES:
        return _recurrent(source, form["kind"], form["widths"][1:-1], values)
    raise UsageError(
        f"A C header can hold an MLP, or the built-in GRU or LSTM, not {blueprint.network}: "
        "export this policy as .onnx."
    )


def _mlp(source: _Source, layers: Sequence[Dense], values: str) -> str:
    for number, layer in enumerate(layers):
        values = source.dense(
            f"{layer.name}.weight", f"{layer.name}.bias", values, f"layer{number}"
        )
        if layer.activation != "none":
            source.body.append(f"$_{layer.activation}({layer.outputs}, {values});")
    return values


def _recurrent(source: _Source, kind: str, widths: Sequence[int], values: str) -> str:
    for number, width in enumerate(widths):
        kept = [f"hidden{number}", f"memory{number}"] if kind == "lstm" else [f"hidden{number}"]
        source.state += [f"float {name}[{width}];" for name in kept]
        cell, hidden = f"cells.{number}", f"state->{kept[0]}"
        x = source.dense(f"{cell}.weight_ih", f"{cell}.bias_ih", values, f"from_input{number}")
        h = source.dense(f"{cell}.weight_hh", f"{cell}.bias_hh", hidden, f"from_state{number}")
        fields = ", ".join(f"state->{name}" for name in kept)
        source.body.append(f"$_{kind}({width}, {x}, {h}, {fields});")
        values = hidden
    return source.dense("head.weight", "head.bias", values, "outputs")


def _decisions(head: Head, outputs: str, blueprint: Blueprint) -> Iterator[str]:
    """Yield a C expression for each number of one simple action space."""
    space, first = head.space, head.outputs.start
    own = [f"{outputs}[{index}]" for index in range(first, head.outputs.stop)]
    if isinstance(space, spaces.Box):
        yield from _into_bounds(space, own, blueprint.action_mapping)
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        edges = pairwise([first, *(first + np.cumsum(sizes, dtype=int))])
        for (start, stop), lowest in zip(edges, np.ravel(space.start), strict=True):
            choice = f"$_best({stop - start}, {outputs} + {start})"
            if blueprint.action_mask:
                choice = f"$_best_allowed({stop - start}, {outputs} + {start}, mask + {start})"
            yield f"{lowest} + {choice}" if lowest else choice
    else:
        yield from (f"{output} > 0.0f" for output in own)


def _into_bounds(box: spaces.Box, outputs: Sequence[str], mapping: str) -> Iterator[str]:
    bounds = zip(outputs, box.low.ravel(), box.high.ravel(), *centre_and_radius(box), strict=True)
    for value, low, high, is_bounded, centre, radius in bounds:
        if mapping == "tanh" and is_bounded:
            value = f"tanhf({value}) * {_literal(radius)} + {_literal(centre)}"
        value = f"$_clip({value}, {_literal(low)}, {_literal(high)})"
        yield value if box.low.dtype.kind == "f" else f"rintf({value})"


def _assemble(source: _Source, arguments: Mapping[str, tuple[str, int]], observed: Space) -> str:
    parameters = ", ".join(f"{kind} *{name}" for name, (kind, _) in arguments.items())
    act = f"static inline void $_act({parameters})"
    if source.state:
        entries = _RECURRENT.format(
            fields=_block(source.state),
            parameters=parameters,
            body=_block(source.body),
            act=act,
            names=", ".join(arguments),
        )
    else:
        entries = f"{act}\n{_block(source.body)}"
    callers, functions = entries, ""
    for name, function in reversed(FUNCTIONS.items()):  # Each calls only those before it.
        if f"$_{name}(" in callers:
            callers, functions = callers + function, f"{function}\n{functions}"
    return _HEADER.format(
        signature=act.removeprefix("static inline "),
        observation=_PLAIN if isinstance(observed, spaces.Box) else _laid_out(observed),
        sizes="\n".join(
            f"#define $$_{n.upper()}_SIZE {size}" for n, (_, size) in arguments.items()
        ),
        tables="\n\n".join(source.tables),
        functions=functions,
        entries=entries,
    )


def _laid_out(space: Space) -> str:
    """Return where each part of an observation goes. Gymnasium may have sorted a Dict's keys."""
    lines, start = ["in this order. A choice among n is n numbers, a 1 among 0s"], 0
    for name, part in _parts(space, "observation"):
        end = start + input_size(part)
        shown = re.sub(r"[^\w .-]", "_", name, flags=re.ASCII)  # It must not end the comment.
        lines.append(f"    [{start}] to [{end - 1}]: {shown}, a {type(part).__name__}")
        start = end
    return ".\n * ".join(lines)


def _parts(space: Space, name: str) -> Iterator[tuple[str, Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(part, f"{name}.{key}")
    else:
        yield name, space


def _block(lines: Sequence[str]) -> str:
    return "{\n" + textwrap.indent("\n".join(lines), "    ") + "\n}"


def _identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]", "_", text)
    return name if name[:1].isalpha() else f"policy_{name}"


def _literal(value: float) -> str:
    """Return the shortest C constant that is exactly the nearest float."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return f"{single!s}f".replace("inff", "INFINITY")


_PLAIN = "as the environment gives it, row by row"

_HEADER = """\
/* A policy, exported by deap_policy. It is C99, allocates nothing, and needs only -lm.
 *
 *     {signature};
 *
 * Each argument is an array, of the size defined below.
 * Pass the observation unscaled, {observation}.
 */
#ifndef $$_DEAP_POLICY_H
#define $$_DEAP_POLICY_H

#include <math.h>

{sizes}

{tables}
{functions}
{entries}

#endif
"""

_RECURRENT = """\
/* What the policy remembers. An episode starts from all zeros. */
typedef struct {fields} $_state;

/* Acts with a state that you keep, so that several episodes can run at once. */
static inline void $_step($_state *state, {parameters})
{body}

/* The state of $_act. Each C file that includes this header has its own. */
static $_state $_memory;

/* Call this at the start of each episode. */
static inline void $_reset(void)
{{
    $_memory = ($_state){{0}};
}}

{act}
{{
    $_step(&$_memory, {names});
}}"""
