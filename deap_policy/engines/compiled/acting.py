"""Compiles a policy into a function that turns every lane's observation into its action."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from deap_policy.compiler import program
from deap_policy.compiler.program import LANES, OBSERVATION, TRAPPED
from deap_policy.engines.compiled import deciding, encoding, forward, lanes, simd
from deap_policy.engines.compiled.deciding import Amounts, Choices, Decisions, decide, decisions_of
from deap_policy.engines.compiled.encoding import Encoding, encoding_of
from deap_policy.engines.compiled.forward import ForwardPass, Scratch
from deap_policy.engines.compiled.lanes import FAILED, FAULT, GROUP, TABLE
from deap_policy.engines.compiled.packing import Plan, pack
from deap_policy.engines.compiled.simd import DOUBLE, DOUBLES, FLOAT, INDEX, VECTOR, Simd
from deap_policy.policies.actions import ActionDecoder
from deap_policy.policies.blueprint import Blueprint
from deap_policy.policies.spaces import input_size
from deap_policy.support.jit import fingerprint, source_of
from deap_policy.support.machine_code import WIDTH, load_module


class CompiledActor:
    """A blueprint as machine code.

    Attributes:
        sources: For each packed weight, its index in the genome or `PADDING`.
        noisy_outputs: How many outputs noise is added to: all or none.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        self.encoding = encoding_of(blueprint.observation_space)
        self.inputs = input_size(blueprint.observation_space)
        self.plan, self.sources = pack(blueprint.network, self.encoding)
        self.decoder = ActionDecoder(blueprint.action_space, blueprint.action_mapping)
        self.noisy_outputs = self.plan.outputs if blueprint.action_noise else 0
        self.scratch = Scratch.of(self.plan, self.encoding).size
        decisions = decisions_of(self.decoder, blueprint.action_mapping)
        self._form = _Form(
            self.plan, self.encoding, decisions, bool(self.noisy_outputs), blueprint.action_mask
        )

    @cached_property
    def address(self) -> int:
        """Of the C function that takes `_Arguments`, and writes the actions and `FAULT`."""
        form = self._form
        whole = form._replace(encoding=np.array(form.encoding).tolist())  # Arrays print in part.
        self._library = load_module(lambda: _Emitter(form).module, f"{whole} {WIDTH} {_source()}")
        return self._library.address("act")


class _Form(NamedTuple):
    """All that the code depends on."""

    plan: Plan
    encoding: Encoding
    decisions: Decisions
    is_noisy: bool
    is_masked: bool


class _Arguments(NamedTuple):
    """Pointers to `Buffers`, the number of groups, and the scaling as [2, input]."""

    sheet: ir.Value
    scaling: ir.Value
    weights: ir.Value
    groups: ir.Value
    group_count: ir.Value
    scratch: ir.Value
    memory: ir.Value
    noise: ir.Value


@cache
def _source() -> str:
    return fingerprint(source_of(program, deciding, encoding, forward, lanes, simd, __name__))


class _Emitter:
    def __init__(self, form: _Form) -> None:
        self.form, self.places = form, Scratch.of(form.plan, form.encoding)
        self.module = ir.Module()
        floats = FLOAT.as_pointer()
        kinds = [DOUBLE.as_pointer(), floats, floats, INDEX.as_pointer(), INDEX, *[floats] * 3]
        function = ir.Function(self.module, ir.FunctionType(INDEX, kinds), "act")
        self.args = args = _Arguments(*function.args)
        for argument in args:
            if argument is not args.group_count:
                argument.add_attribute("noalias")
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        self.v = v = Simd(builder)
        self.observations = v.at(args.sheet, (TABLE + OBSERVATION) * LANES)

        for lane in range(0, LANES, WIDTH):
            self._read_categories(lane)
        self._read_numbers()
        with v.loop(args.group_count) as index:
            self._think(v.at(args.groups, (index, lanes.GROUP_COLUMNS)))
        with v.loop(LANES // WIDTH) as block:
            lane = builder.mul(block, INDEX(WIDTH))
            outputs = v.at(args.scratch, self.places.outputs, lane)
            masks = v.at(self.observations, len(form.encoding.categories) * LANES, lane)
            self._finish_outputs(outputs, lane)
            if form.is_masked:
                self._apply_masks(masks, outputs, v.at(args.sheet, FAULT * LANES, lane))
            actions = v.at(masks, form.plan.outputs * LANES if form.is_masked else 0)
            decide(v, form.decisions, outputs, actions)
        builder.ret(INDEX(0))

    def _read_numbers(self) -> None:
        v, builder, encoding = self.v, self.builder, self.form.encoding
        inputs = len(encoding.numbers) + len(encoding.one_hot_inputs)
        with v.loop(len(encoding.numbers)) as number:
            row = v.look_up(encoding.numbers, number)
            scaling = v.at(self.args.scaling, v.look_up(encoding.first_input, row))
            offset, scale = v.broadcast(scaling), v.broadcast(v.at(scaling, inputs))
            for lane in range(0, LANES, WIDTH):
                raw = builder.fptrunc(v.load(v.at(self.observations, (row, LANES), lane)), VECTOR)
                place = v.at(self.args.scratch, self.places.numbers + lane, (number, LANES))
                v.store(builder.fmul(builder.fsub(raw, offset), scale), place)

    def _read_categories(self, lane: int) -> None:
        """Work out which weights each choice picks. One outside its space is left to Gymnasium."""
        v, builder, encoding = self.v, self.builder, self.form.encoding
        counts = encoding.categories[encoding.choices]
        columns = (encoding.lowest[encoding.choices], counts - 1, np.cumsum(counts) - counts)
        fault = v.variable(v.constant(0, DOUBLES))
        with v.loop(len(counts)) as choice:
            lowest, last, first = (v.spread(v.look_up(c.astype(float), choice)) for c in columns)
            row = v.look_up(encoding.choices, choice)
            given = builder.fsub(v.load(v.at(self.observations, (row, LANES), lane)), lowest)
            category = v.call("maxnum", v.call("floor", given), v.constant(0, DOUBLES))
            category = v.at_most(category, last)
            fits = builder.fcmp_ordered("==", category, given)
            trapped = v.constant(TRAPPED, DOUBLES)
            builder.store(builder.select(fits, builder.load(fault), trapped), fault)
            place = v.at(self.args.scratch, self.places.categories + lane, (choice, LANES))
            v.store(builder.fptrunc(builder.fadd(first, category), VECTOR), place)
        v.store(builder.load(fault), v.at(self.args.sheet, FAULT * LANES + lane))

    def _think(self, group: ir.Value) -> None:
        v, builder, args = self.v, self.builder, self.args
        cells = [builder.load(v.at(group, column)) for column in range(lanes.GROUP_COLUMNS)]
        for size in range(1, GROUP + 1):
            with builder.if_then(builder.icmp_signed("==", cells[lanes.GROUP_SIZE], INDEX(size))):
                ForwardPass(
                    v,
                    self.form.plan,
                    self.form.encoding,
                    scratch=args.scratch,
                    memory=args.memory,
                    weights=v.at(args.weights, cells[lanes.GROUP_WEIGHTS]),
                    lanes=cells[lanes.FIRST_LANE :][:size],
                ).emit()

    def _finish_outputs(self, outputs: ir.Value, lane: ir.Value) -> None:
        """Complete the outputs of a vector of lanes. Any that is not finite fails its lane."""
        v, builder, plan = self.v, self.builder, self.form.plan
        fault_place = v.at(self.args.sheet, FAULT * LANES, lane)
        fault = v.variable(v.load(fault_place))
        with v.loop(plan.outputs) as output:
            place = v.at(outputs, (output, LANES))
            if plan.head:
                partial = v.at(self.args.scratch, self.places.partial_outputs, (lane, WIDTH))
                partial = v.at(partial, (output, LANES * WIDTH))
                value = v.sums([v.load(v.at(partial, k * WIDTH)) for k in range(WIDTH)])
            else:
                value = v.load(place)
            is_choosing = not all(isinstance(each, Amounts) for each in self.form.decisions)
            if plan.activation == "tanh" and is_choosing:
                value = v.call("tanh", value)  # Saturated outputs tie, so the last bit counts.
            else:
                value = v.activate(value, plan.activation)
            if self.form.is_noisy:
                value = builder.fadd(value, v.load(v.at(self.args.noise, (output, LANES), lane)))
            is_finite = builder.fcmp_ordered("<", v.call("fabs", value), v.constant(np.inf))
            v.store(builder.select(is_finite, value, v.constant(0)), place)
            failed = v.constant(FAILED, DOUBLES)
            builder.store(builder.select(is_finite, builder.load(fault), failed), fault)
        v.store(builder.load(fault), fault_place)

    def _apply_masks(self, masks: ir.Value, outputs: ir.Value, fault: ir.Value) -> None:
        """Rule out what the masks forbid. A mask that is no mask is left to Gymnasium to refuse."""
        v, builder, [choices] = self.v, self.builder, self.form.decisions
        assert isinstance(choices, Choices)
        counts, zero, one = np.array(choices.counts), *(v.constant(n, DOUBLES) for n in (0, 1))
        with v.loop(len(counts)) as choice:
            allowed = v.variable(zero)
            with v.loop(v.look_up(counts, choice)) as option:
                row = (builder.add(v.look_up(np.cumsum(counts) - counts, choice), option), LANES)
                flag, place = v.load(v.at(masks, row)), v.at(outputs, row)
                is_on = builder.fcmp_ordered("==", flag, one)
                v.store(builder.select(is_on, v.load(place), v.constant(-np.inf)), place)
                is_off = builder.fcmp_ordered("==", flag, zero)
                counted = builder.select(
                    builder.or_(is_on, is_off), flag, v.constant(np.nan, DOUBLES)
                )
                builder.store(builder.fadd(builder.load(allowed), counted), allowed)
            is_sound = builder.fcmp_ordered(">", builder.load(allowed), zero)
            v.store(builder.select(is_sound, v.load(fault), v.constant(TRAPPED, DOUBLES)), fault)
