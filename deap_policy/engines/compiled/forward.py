"""Writes the instructions of a network's forward pass, for one group of lanes.

Vectors run across a layer's units, so each lane may have weights of its own. Lanes that share
weights share their loads too. Either way a lane's arithmetic is the same, bit for bit.
"""

from collections.abc import Iterator
from typing import NamedTuple

from llvmlite import ir

from deap_policy.compiler.program import LANES
from deap_policy.engines.compiled.encoding import Encoding
from deap_policy.engines.compiled.lanes import GROUP
from deap_policy.engines.compiled.packing import Head, Layer, Matrix, Plan, padded
from deap_policy.engines.compiled.simd import INDEX, Offset, Simd
from deap_policy.policies.networks.recurrent import GATES
from deap_policy.support.machine_code import WIDTH

# A layer is computed this many vectors at a time: as many as a full group has registers for.
_TILE = 4 if WIDTH == 16 else 2

# Vectors of values, as [vector][member of the group].
Tile = list[list[ir.Value]]


class Scratch(NamedTuple):
    """Where the values of one step lie in the scratch memory, in floats.

    Attributes:
        numbers: [number, lane]: the scaled inputs that are plain numbers.
        categories: [choice, lane]: which row of the one-hot inputs' weights each choice picks.
        partial_outputs: [output, lane, WIDTH]: the head's outputs, each still to be summed.
        outputs: [output, lane].
        hidden: [2, member of the group, unit]: the values of two layers.
        widest: The units in a row of `hidden`.
        size: The length of it all.
    """

    numbers: int
    categories: int
    partial_outputs: int
    outputs: int
    hidden: int
    widest: int
    size: int

    @classmethod
    def of(cls, plan: Plan, encoding: Encoding) -> "Scratch":
        """Return the layout for a network."""
        categories = len(encoding.numbers) * LANES
        partial_outputs = categories + len(encoding.choices) * LANES
        outputs = partial_outputs + (plan.outputs * LANES * WIDTH if plan.head else 0)
        hidden = outputs + plan.outputs * LANES
        widest = max((layer.matrix.width for layer in plan.layers), default=0)
        size = hidden + 2 * GROUP * widest
        return cls(0, categories, partial_outputs, outputs, hidden, widest, size)


class _Inputs(NamedTuple):
    """Where each member's inputs to a layer lie."""

    pointers: list[ir.Value]
    stride: int = 1
    choices: int = 0


class ForwardPass:
    """Takes a group's inputs from the scratch memory, and leaves its outputs there."""

    def __init__(
        self,
        simd: Simd,
        plan: Plan,
        encoding: Encoding,
        *,
        scratch: ir.Value,
        memory: ir.Value,
        weights: ir.Value,
        lanes: list[ir.Value],
    ) -> None:
        self.v, self.builder, self.plan, self.encoding = simd, simd.builder, plan, encoding
        self.scratch, self.memory, self.weights, self.lanes = scratch, memory, weights, lanes
        self.places = Scratch.of(plan, encoding)

    def emit(self) -> None:
        """Write the instructions."""
        v, plan = self.v, self.plan
        pointers = [v.at(self.scratch, self.places.numbers, lane) for lane in self.lanes]
        inputs = _Inputs(pointers, LANES, len(self.encoding.choices))
        head = plan.head and _HeadSums(v, plan.head, plan.outputs, self.weights, len(self.lanes))
        for depth, layer in enumerate(plan.layers):
            if layer.feedback:
                targets = [
                    v.at(self.memory, (lane, plan.memory), layer.memory) for lane in self.lanes
                ]
                tiles = self._cell(layer, layer.feedback, inputs, targets)
            else:
                targets = self._hidden(depth % 2)
                tiles = self._dense(layer.matrix, inputs, layer.kind)
            for place, tile in tiles:
                feeds_head = head and layer is plan.layers[-1]
                if head and feeds_head:
                    head.add(place, tile)
                if layer.feedback or not feeds_head:  # Otherwise it never leaves the registers.
                    self._store(tile, targets, place)
            inputs = _Inputs(targets)
        if not head:
            self._transpose_outputs(inputs.pointers)
            return
        if not plan.layers:
            self._feed_inputs(head, pointers)
        head.store(v.at(self.scratch, self.places.partial_outputs), self.lanes)

    def _hidden(self, half: int) -> list[ir.Value]:
        first, widest = self.places.hidden + half * GROUP * self.places.widest, self.places.widest
        return [self.v.at(self.scratch, first + m * widest) for m in range(len(self.lanes))]

    def _store(self, tile: Tile, targets: list[ir.Value], place: Offset) -> None:
        for k, values in enumerate(tile):
            for value, target in zip(values, targets, strict=True):
                self.v.store(value, self.v.at(target, place, k * WIDTH))

    def _dense(
        self, matrix: Matrix, inputs: _Inputs, activation: str
    ) -> Iterator[tuple[Offset, Tile]]:
        """Yield a layer's activations, a tile at a time, with the unit that each starts at."""
        whole, rest = divmod(matrix.width // WIDTH, _TILE)
        if whole:
            with self.v.loop(whole) as index:
                place = (index, _TILE * WIDTH)
                yield place, self._tile(matrix, inputs, activation, place, _TILE)
        if rest:
            first = whole * _TILE * WIDTH
            yield first, self._tile(matrix, inputs, activation, first, rest)

    def _tile(
        self, matrix: Matrix, inputs: _Inputs, activation: str, place: Offset, vectors: int
    ) -> Tile:
        v, builder, width = self.v, self.builder, matrix.width
        biases = v.at(self.weights, matrix.start, place)
        sums = [
            [v.variable(v.load(v.at(biases, k * WIDTH))) for _ in self.lanes]
            for k in range(vectors)
        ]
        with v.loop(matrix.inputs) as row:
            values = [v.broadcast(v.at(each, (row, inputs.stride))) for each in inputs.pointers]
            for k, totals in enumerate(sums):
                _accumulate(v, v.at(biases, (row, width), width + k * WIDTH), values, totals)
        if inputs.choices:
            self._add_choices(v.at(biases, (1 + matrix.inputs) * width), width, sums)
        return [[v.activate(builder.load(total), activation) for total in row] for row in sums]

    def _add_choices(self, one_hot_rows: ir.Value, width: int, sums: Tile) -> None:
        v, builder = self.v, self.builder
        with v.loop(len(self.encoding.choices)) as choice:
            picks = v.at(self.scratch, self.places.categories, (choice, LANES))
            for member, lane in enumerate(self.lanes):
                row = builder.fptosi(builder.load(v.at(picks, lane)), INDEX)
                for k, totals in enumerate(sums):
                    weight = v.load(v.at(one_hot_rows, (row, width), k * WIDTH))
                    total = totals[member]
                    builder.store(builder.fadd(builder.load(total), weight), total)

    def _cell(
        self, layer: Layer, feedback: Matrix, inputs: _Inputs, memories: list[ir.Value]
    ) -> Iterator[tuple[Offset, Tile]]:
        """Yield a recurrent cell's new outputs, a vector at a time."""
        v, units = self.v, padded(layer.units)
        fresh, recalled = self._hidden(0), self._hidden(1)
        for place, tile in self._dense(layer.matrix, inputs, "none"):
            self._store(tile, fresh, place)
        for place, tile in self._dense(feedback, _Inputs(memories), "none"):
            self._store(tile, recalled, place)
        with v.loop(units // WIDTH) as index:
            place, outputs = (index, WIDTH), []
            for *both, memory in zip(fresh, recalled, memories, strict=True):
                new, old = (
                    [v.load(v.at(sums, place, gate * units)) for gate in range(GATES[layer.kind])]
                    for sums in both
                )
                if layer.kind == "gru":
                    outputs.append(_gru(v, new, old, v.at(memory, place)))
                else:
                    outputs.append(_lstm(v, new, old, v.at(memory, place, units)))
            yield place, [outputs]

    def _feed_inputs(self, head: "_HeadSums", pointers: list[ir.Value]) -> None:
        """Give the inputs of a network without hidden layers to its head."""
        v, builder = self.v, self.builder
        whole, rest = divmod(len(self.encoding.numbers), WIDTH)

        def feed(place: Offset, count: int) -> None:
            first = place * LANES if isinstance(place, int) else (place[0], place[1] * LANES)
            values = [v.constant(0)] * len(pointers)
            for member, pointer in enumerate(pointers):
                for k in range(count):
                    value = builder.load(v.at(pointer, first, k * LANES))
                    values[member] = builder.insert_element(values[member], value, INDEX(k))
            head.add(place, [values])

        if whole:
            with v.loop(whole) as index:
                feed((index, WIDTH), WIDTH)
        if rest:
            feed(whole * WIDTH, rest)

    def _transpose_outputs(self, pointers: list[ir.Value]) -> None:
        v = self.v
        with v.loop(self.plan.outputs) as output:
            row = v.at(self.scratch, self.places.outputs, (output, LANES))
            for pointer, lane in zip(pointers, self.lanes, strict=True):
                self.builder.store(self.builder.load(v.at(pointer, output)), v.at(row, lane))


class _HeadSums:
    """The running sums of the head, as [output][member of the group]."""

    def __init__(self, v: Simd, head: Head, outputs: int, weights: ir.Value, members: int) -> None:
        self.v, self.rows, self.width = v, v.at(weights, head.start), padded(head.inputs)
        biases = [v.load(v.at(self.rows, outputs * self.width + k * WIDTH)) for k in range(outputs)]
        self.sums = [[v.variable(bias) for _ in range(members)] for bias in biases]

    def add(self, place: Offset, tile: Tile) -> None:
        for k, values in enumerate(tile):
            for output, totals in enumerate(self.sums):
                weights = self.v.at(self.rows, place, output * self.width + k * WIDTH)
                _accumulate(self.v, weights, values, totals)

    def store(self, partial_outputs: ir.Value, lanes: list[ir.Value]) -> None:
        for output, totals in enumerate(self.sums):
            for total, lane in zip(totals, lanes, strict=True):
                place = self.v.at(partial_outputs, output * LANES * WIDTH, (lane, WIDTH))
                self.v.store(self.v.builder.load(total), place)


def _accumulate(v: Simd, place: ir.Value, values: list[ir.Value], totals: list[ir.Value]) -> None:
    weight = v.load(place)
    for value, total in zip(values, totals, strict=True):
        v.builder.store(v.fma(weight, value, v.builder.load(total)), total)


def _gru(v: Simd, new: list[ir.Value], old: list[ir.Value], last_output: ir.Value) -> ir.Value:
    """Return the outputs of `torch.nn.GRUCell`, from its gates' sums of inputs and of feedback."""
    reset, update = (v.sigmoid(v.builder.fadd(new[gate], old[gate])) for gate in (0, 1))
    candidate = v.tanh(v.fma(reset, old[2], new[2]))
    return v.fma(update, v.builder.fsub(v.load(last_output), candidate), candidate)


def _lstm(v: Simd, new: list[ir.Value], old: list[ir.Value], cell_state: ir.Value) -> ir.Value:
    """Return the outputs of `torch.nn.LSTMCell`, and renew its cell state."""
    admit, keep, candidate, emit = map(v.builder.fadd, new, old)
    kept = v.builder.fmul(v.sigmoid(keep), v.load(cell_state))
    state = v.fma(v.sigmoid(admit), v.tanh(candidate), kept)
    v.store(state, cell_state)
    return v.builder.fmul(v.sigmoid(emit), v.tanh(state))
