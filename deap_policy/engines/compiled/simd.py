"""Explicit float32 vector instructions, emitted as LLVM code.

Left to itself the compiler keeps a layer's sums in memory. Written out, they stay in registers,
and LLVM still picks the instructions for whatever processor it runs on.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from deap_policy.support.machine_code import WIDTH

FLOAT, DOUBLE, INDEX = ir.FloatType(), ir.DoubleType(), ir.IntType(64)
VECTOR, DOUBLES = ir.VectorType(FLOAT, WIDTH), ir.VectorType(DOUBLE, WIDTH)

# A distance in memory: a number, a value, or a value and the stride that it counts in.
Offset: TypeAlias = int | ir.Value | tuple[ir.Value, int]

# tanh(x) is x * P(x²) / Q(x²) on |x| <= 9, to a relative error of 2.2e-8: a minimax fit.
_TANH_P = (1.34197771e-08, 2.06612306e-05, 0.00349899415, 0.133839787, 1.0)
_TANH_Q = (7.80471117e-07, 0.000329103521, 0.0258901991, 0.467173001, 1.0)

_TYPES = {"float32": FLOAT, "float64": DOUBLE, "int64": INDEX}


class Simd:
    """Arithmetic on vectors of `WIDTH` numbers. NaN passes through every operation."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def at(self, pointer: ir.Value, *offsets: Offset) -> ir.Value:
        """Advance a pointer by each offset."""
        for offset in offsets:
            if isinstance(offset, tuple):
                offset = self.builder.mul(offset[0], INDEX(offset[1]))
            index = INDEX(offset) if isinstance(offset, int) else offset
            pointer = self.builder.gep(pointer, [index], inbounds=True)
        return pointer

    @contextmanager
    def loop(self, count: int | ir.Value) -> Iterator[ir.Value]:
        """Repeat the block at run time, and give its counter."""
        limit = INDEX(count) if isinstance(count, int) else count
        with cgutils.for_range(self.builder, limit) as loop:
            yield loop.index

    def variable(self, value: ir.Value) -> ir.Value:
        """Return a cell that carries a value through a loop. It ends up in a register."""
        return cgutils.alloca_once_value(self.builder, value)

    def look_up(self, numbers: np.ndarray, index: ir.Value) -> ir.Value:
        """Return an element of a constant array."""
        module, kind = self.builder.module, ir.ArrayType(_TYPES[numbers.dtype.name], len(numbers))
        table = cgutils.global_constant(module, module.get_unique_name(), kind(numbers.tolist()))
        return self.builder.load(self.builder.gep(table, [INDEX(0), index], inbounds=True))

    def load(self, pointer: ir.Value) -> ir.Value:
        """Load a vector of whatever the pointer points to."""
        kind = ir.VectorType(pointer.type.pointee, WIDTH)
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=4)

    def store(self, value: ir.Value, pointer: ir.Value) -> None:
        """Store a vector."""
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=4)

    def constant(self, number: float, kind: ir.VectorType = VECTOR) -> ir.Value:
        """Return a vector full of one number."""
        return kind([kind.element(number)] * WIDTH)

    def as_float(self, index: ir.Value) -> ir.Value:
        """Return a whole number as a float."""
        return self.builder.sitofp(index, FLOAT)

    def spread(self, value: ir.Value) -> ir.Value:
        """Return a vector full of one value."""
        empty = ir.VectorType(value.type, WIDTH)(ir.Undefined)
        one = self.builder.insert_element(empty, value, INDEX(0))
        return self._shuffle(one, one, [0] * WIDTH)

    def broadcast(self, pointer: ir.Value) -> ir.Value:
        """Return a vector full of the number at a pointer."""
        return self.spread(self.builder.load(pointer))

    def fma(self, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
        """Return a * b + c."""
        return self.call("fmuladd", a, b, c)

    def call(self, name: str, *arguments: ir.Value) -> ir.Value:
        """Apply one of LLVM's own functions."""
        kind = arguments[0].type
        function = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(kind, [kind] * len(arguments)),
            f"llvm.{name}.v{WIDTH}{kind.element.intrinsic_name}",
        )
        return self.builder.call(function, arguments)

    def at_least(self, value: ir.Value, low: ir.Value) -> ir.Value:
        """Return the value, raised to a bound."""
        return self.builder.select(self.builder.fcmp_ordered(">", low, value), low, value)

    def at_most(self, value: ir.Value, high: ir.Value) -> ir.Value:
        """Return the value, lowered to a bound."""
        return self.builder.select(self.builder.fcmp_ordered("<", high, value), high, value)

    def activate(self, value: ir.Value, activation: str) -> ir.Value:
        """Apply `"none"`, `"relu"` or `"tanh"`."""
        if activation == "tanh":
            return self.tanh(value)
        return self.at_least(value, self.constant(0)) if activation == "relu" else value

    def tanh(self, value: ir.Value) -> ir.Value:
        """Return the hyperbolic tangent."""
        x = self.at_most(self.at_least(value, self.constant(-9)), self.constant(9))
        square = self.builder.fmul(x, x)
        above, below = (self._polynomial(terms, square) for terms in (_TANH_P, _TANH_Q))
        return self.builder.fdiv(self.builder.fmul(x, above), below)

    def sigmoid(self, value: ir.Value) -> ir.Value:
        """Return the logistic function."""
        half = self.constant(0.5)
        return self.fma(self.tanh(self.builder.fmul(value, half)), half, half)

    def sums(self, vectors: Sequence[ir.Value]) -> ir.Value:
        """Return one vector whose elements are the sums of `WIDTH` others."""
        evens, odds = range(0, 2 * WIDTH, 2), range(1, 2 * WIDTH, 2)
        while len(vectors) > 1:
            vectors = [
                self.builder.fadd(self._shuffle(a, b, evens), self._shuffle(a, b, odds))
                for a, b in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        return vectors[0]

    def _shuffle(self, a: ir.Value, b: ir.Value, picks: Sequence[int]) -> ir.Value:
        return self.builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), WIDTH)(list(picks)))

    def _polynomial(self, terms: Sequence[float], x: ir.Value) -> ir.Value:
        total = self.constant(terms[0])
        for term in terms[1:]:
            total = self.fma(total, x, self.constant(term))
        return total
