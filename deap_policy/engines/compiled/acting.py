"""Compiles an MLP into a function that turns every lane's observation into its action.

Vectors run across a layer's units, so each lane may have weights of its own. Lanes that share
weights share their loads too. Either way a lane's arithmetic is the same, bit for bit.
"""

import math
from functools import cache
from typing import Any, NamedTuple

from gymnasium import spaces
from numba import types
from numba.extending import intrinsic

from deap_policy.engines.compiled import lanes, packing, simd
from deap_policy.engines.compiled.lanes import GROUP, LANES, OBSERVATION
from deap_policy.engines.compiled.packing import pack, padded
from deap_policy.engines.compiled.simd import INDEX, WIDTH, Simd
from deap_policy.policies.networks.mlp import MLP, Dense
from deap_policy.policies.spaces import Space, centre_and_radius
from deap_policy.support.jit import source_of, specialise

_FLOATS = types.CPointer(types.float32)
SIGNATURE = types.int64(
    types.CPointer(types.float64),
    _FLOATS,
    _FLOATS,
    types.CPointer(types.int64),
    types.int64,
    _FLOATS,
)

# A layer is computed this many vectors at a time: as many as a full group has registers for.
_TILE = 4 if WIDTH == 16 else 2

body: Any = None  # Bound by `compile_actor`.


class Bounds(NamedTuple):
    """How one output becomes one value of a Box action."""

    squashes: bool
    centre: float
    radius: float
    low: float
    high: float


# The first action of a Discrete space, or the bounds of each value of a Box.
Decoding = int | tuple[Bounds, ...]


def decoding_for(space: Space, mapping: str) -> Decoding:
    """Return the constants that turn outputs into actions of a Discrete space or a flat Box."""
    if isinstance(space, spaces.Discrete):
        return int(space.start)
    assert isinstance(space, spaces.Box)
    bounded, centre, radius = centre_and_radius(space)
    columns = (bounded & (mapping == "tanh"), centre, radius, space.low, space.high)
    return tuple(map(Bounds, *(column.tolist() for column in columns)))


def scratch_size(mlp: MLP) -> int:
    """Return how many floats of working memory the compiled function needs."""
    return _Emitter(mlp, 0).scratch_size


@cache
def compile_actor(mlp: MLP, decoding: Decoding) -> Any:
    """Return the C function `(table, scaling, weights, groups, group_count, scratch)`."""

    @intrinsic
    def emitted(_: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
        return types.void(*SIGNATURE.args), lambda _, builder, __, args: _Emitter(
            mlp, decoding
        ).emit(builder, *args)

    key = (repr((mlp, decoding)), WIDTH, source_of(lanes, packing, simd))
    return specialise(_act, SIGNATURE, key, body=emitted)


def _act(table: Any, scaling: Any, weights: Any, groups: Any, count: Any, scratch: Any) -> int:
    body(table, scaling, weights, groups, count, scratch)
    return 0


class _Emitter:
    """Writes the function's instructions.

    Working memory holds the scaled inputs [input, lane]; the outputs [output, lane], each a vector
    still to be summed; and two layers of hidden values [lane of the group, unit].
    """

    def __init__(self, mlp: MLP, decoding: Decoding) -> None:
        *self.hidden, self.head = mlp.layers
        self.mlp, self.decoding, self.inputs = mlp, decoding, mlp.layers[0].inputs
        self.widest = padded(max(layer.inputs for layer in mlp.layers))
        self.outputs_at = padded(self.inputs) * LANES
        self.hidden_at = self.outputs_at + self.head.outputs * LANES * WIDTH
        self.scratch_size = self.hidden_at + 2 * GROUP * self.widest

    def emit(self, builder: Any, *arguments: Any) -> None:
        self.table, scaling, weights, groups, count, self.scratch = arguments
        self.ir, self.v, self.starts = builder, Simd(builder), pack(self.mlp).starts
        self._scale(scaling)
        with self.v.loop(count) as index:
            group = self.v.at(groups, (index, lanes.GROUP_COLUMNS))
            cells = [builder.load(self.v.at(group, c)) for c in range(lanes.GROUP_COLUMNS)]
            own_weights = self.v.at(weights, cells[lanes.GROUP_WEIGHTS])
            for size in range(1, GROUP + 1):
                with builder.if_then(
                    builder.icmp_signed("==", cells[lanes.GROUP_SIZE], INDEX(size))
                ):
                    members = cells[lanes.FIRST_LANE :][:size]
                    (self._network if self.hidden else self._linear)(own_weights, members)
        with self.v.loop(LANES // WIDTH) as block:
            self._decide(builder.mul(block, INDEX(WIDTH)))

    def _scale(self, scaling: Any) -> None:
        v = self.v
        with v.loop(self.inputs) as row:
            offset, scale = (v.broadcast(v.at(scaling, row, half)) for half in (0, self.inputs))
            for lane in range(0, LANES, WIDTH):
                raw = v.load(v.at(self.table, (row, LANES), OBSERVATION * LANES + lane))
                scaled = self.ir.fmul(self.ir.fsub(raw, offset), scale)
                v.store(scaled, v.at(self.scratch, (row, LANES), lane))

    def _network(self, weights: Any, members: list[Any]) -> None:
        v = self.v
        sums = [[v.variable(bias) for _ in members] for bias in self._head_biases(weights)]
        sources, stride = [v.at(self.scratch, lane) for lane in members], LANES
        for depth, layer in enumerate(self.hidden):
            first = self.hidden_at + depth % 2 * GROUP * self.widest
            targets = [v.at(self.scratch, first + m * self.widest) for m in range(len(members))]
            whole, rest = divmod(padded(layer.outputs) // WIDTH, _TILE)
            for tiles, vectors, start in ((whole, _TILE, 0), (rest > 0, rest, whole * _TILE)):
                if not tiles:
                    continue
                with v.loop(int(tiles)) as tile:
                    place = ((tile, _TILE * WIDTH), start * WIDTH)
                    columns = v.at(weights, self.starts[depth], *place)
                    values = self._tile(layer, columns, vectors, sources, stride)
                    if layer is self.hidden[-1]:  # It never leaves the registers.
                        self._add_to_outputs(v.at(weights, self.starts[-1], *place), values, sums)
                    else:
                        for k, row in enumerate(values):
                            for value, target in zip(row, targets, strict=True):
                                v.store(value, v.at(target, *place, k * WIDTH))
            sources, stride = targets, 1
        self._keep_outputs(sums, members)

    def _tile(
        self, layer: Dense, columns: Any, vectors: int, sources: list[Any], stride: int
    ) -> list[list[Any]]:
        """Return some of a hidden layer's activations, as [vector][member]."""
        v, width = self.v, padded(layer.outputs)
        biases = [v.load(v.at(columns, k * WIDTH)) for k in range(vectors)]
        sums = [[v.variable(bias) for _ in sources] for bias in biases]
        with v.loop(layer.inputs) as row:
            inputs = [v.broadcast(v.at(source, (row, stride))) for source in sources]
            for k, totals in enumerate(sums):
                self._accumulate(v.at(columns, (row, width), width + k * WIDTH), inputs, totals)
        return [
            [v.activate(self.ir.load(total), layer.activation) for total in row] for row in sums
        ]

    def _linear(self, weights: Any, members: list[Any]) -> None:
        v = self.v
        sums = [[v.variable(bias) for _ in members] for bias in self._head_biases(weights)]
        values = []
        for start in range(0, self.inputs, WIDTH):
            row = [v.constant(0)] * len(members)
            for m, lane in enumerate(members):
                for k in range(min(WIDTH, self.inputs - start)):
                    value = self.ir.load(v.at(self.scratch, (start + k) * LANES, lane))
                    row[m] = self.ir.insert_element(row[m], value, INDEX(k))
            values.append(row)
        self._add_to_outputs(weights, values, sums)
        self._keep_outputs(sums, members)

    def _head_biases(self, weights: Any) -> list[Any]:
        first = self.starts[-1] + self.head.outputs * padded(self.head.inputs)
        return [
            self.v.load(self.v.at(weights, first + k * WIDTH)) for k in range(self.head.outputs)
        ]

    def _add_to_outputs(self, columns: Any, values: list[list[Any]], sums: list[list[Any]]) -> None:
        for k, row in enumerate(values):
            for output, totals in enumerate(sums):
                place = output * padded(self.head.inputs) + k * WIDTH
                self._accumulate(self.v.at(columns, place), row, totals)

    def _accumulate(self, place: Any, inputs: list[Any], totals: list[Any]) -> None:
        weight = self.v.load(place)
        for value, total in zip(inputs, totals, strict=True):
            self.ir.store(self.v.fma(weight, value, self.ir.load(total)), total)

    def _keep_outputs(self, sums: list[list[Any]], members: list[Any]) -> None:
        for output, totals in enumerate(sums):
            for total, lane in zip(totals, members, strict=True):
                self.v.store(self.ir.load(total), self._output(output, lane))

    def _output(self, output: int, lane: Any, more: int = 0) -> Any:
        start = self.outputs_at + (output * LANES + more) * WIDTH
        return self.v.at(self.scratch, start, (lane, WIDTH))

    def _decide(self, lane: Any) -> None:
        """Turn the outputs of `WIDTH` lanes into actions; NaN where any is not finite."""
        v, ir = self.v, self.ir
        outputs = []
        poison = v.constant(0)
        for output in range(self.head.outputs):
            value = v.sums([v.load(self._output(output, lane, k)) for k in range(WIDTH)])
            if self.head.activation == "tanh" and isinstance(self.decoding, int):
                value = v.call("tanh", value)  # Saturated outputs tie, so the last bit counts.
            else:
                value = v.activate(value, self.head.activation)
            outputs.append(value)
            poison = v.fma(value, v.constant(0), poison)
        if isinstance(self.decoding, int):
            best, action = outputs[0], v.constant(self.decoding)
            for choice, value in enumerate(outputs[1:], self.decoding + 1):
                is_better = ir.fcmp_ordered(">", value, best)
                best = ir.select(is_better, value, best)
                action = ir.select(is_better, v.constant(choice), action)
            actions = [action]
        else:
            actions = list(map(self._into_bounds, outputs, self.decoding))
        for row, action in enumerate(actions, OBSERVATION + self.inputs):
            v.store(ir.fadd(action, poison), v.at(self.table, row * LANES, lane))

    def _into_bounds(self, value: Any, bounds: Bounds) -> Any:
        v = self.v
        if bounds.squashes:
            value = v.activate(value, "tanh")
            value = v.fma(value, v.constant(bounds.radius), v.constant(bounds.centre))
        return v.clamp(value, *(b if math.isfinite(b) else None for b in (bounds.low, bounds.high)))
