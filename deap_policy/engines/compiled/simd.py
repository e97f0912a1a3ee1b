"""Explicit float32 vector instructions, emitted through Numba's code builder.

Left to itself the compiler keeps a layer's sums in memory. Written out, they stay in registers,
and LLVM still picks the instructions for whatever processor it runs on.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from deap_policy.support.machine_code import WIDTH as WIDTH


FLOAT, INDEX = ir.FloatType(), ir.IntType(64)
VECTOR = ir.VectorType(FLOAT, WIDTH)

# tanh(x) is x * P(x²) / Q(x²) on |x| <= 9, to a relative error of 2.2e-8: a minimax fit.
_TANH_P = (1.34197771e-08, 2.06612306e-05, 0.00349899415, 0.133839787, 1.0)
_TANH_Q = (7.80471117e-07, 0.000329103521, 0.0258901991, 0.467173001, 1.0)


class Simd:
    """Arithmetic on vectors of `WIDTH` floats. NaN passes through every operation."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def at(self, pointer: Any, *offsets: Any) -> Any:
        """Advance a pointer by each offset: a number, a value, or a (value, stride) pair."""
        for offset in offsets:
            if isinstance(offset, tuple):
                offset = self.builder.mul(offset[0], INDEX(offset[1]))
            index = INDEX(offset) if isinstance(offset, int) else offset
            pointer = self.builder.gep(pointer, [index], inbounds=True)
        return pointer

    @contextmanager
    def loop(self, count: Any) -> Iterator[Any]:
        """Repeat the block at run time, and give its counter."""
        with cgutils.for_range(
            self.builder, INDEX(count) if isinstance(count, int) else count
        ) as it:
            yield it.index

    def variable(self, value: Any) -> Any:
        """Return a cell that carries a value through a loop. It ends up in a register."""
        return cgutils.alloca_once_value(self.builder, value)

    def load(self, pointer: Any) -> Any:
        """Load a vector from floats or doubles."""
        kind = ir.VectorType(pointer.type.pointee, WIDTH)
        value = self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=4)
        return value if kind == VECTOR else self.builder.fptrunc(value, VECTOR)

    def store(self, value: Any, pointer: Any) -> None:
        """Store a vector as floats or doubles."""
        kind = ir.VectorType(pointer.type.pointee, WIDTH)
        value = value if kind == VECTOR else self.builder.fpext(value, kind)
        self.builder.store(value, self.builder.bitcast(pointer, kind.as_pointer()), align=4)

    def constant(self, number: float) -> Any:
        """Return a vector full of one number."""
        return VECTOR([FLOAT(number)] * WIDTH)

    def broadcast(self, pointer: Any) -> Any:
        """Return a vector full of the float at a pointer."""
        one = self.builder.insert_element(
            VECTOR(ir.Undefined), self.builder.load(pointer), INDEX(0)
        )
        return self._shuffle(one, one, [0] * WIDTH)

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        """Return a * b + c."""
        return self.call("fmuladd", a, b, c)

    def call(self, name: str, *arguments: Any) -> Any:
        """Apply one of LLVM's own functions."""
        kind = ir.FunctionType(VECTOR, [VECTOR] * len(arguments))
        function = cgutils.get_or_insert_function(
            self.builder.module, kind, f"llvm.{name}.v{WIDTH}f32"
        )
        return self.builder.call(function, arguments)

    def clamp(self, value: Any, low: float | None, high: float | None) -> Any:
        """Return the value, limited on the sides that have a bound."""
        for comparison, bound in ((">", low), ("<", high)):
            if bound is not None:
                limit = self.constant(bound)
                beyond = self.builder.fcmp_ordered(comparison, limit, value)
                value = self.builder.select(beyond, limit, value)
        return value

    def activate(self, value: Any, activation: str) -> Any:
        """Apply `"none"`, `"relu"` or `"tanh"`."""
        if activation != "tanh":
            return self.clamp(value, 0.0 if activation == "relu" else None, None)
        x = self.clamp(value, -9.0, 9.0)
        square = self.builder.fmul(x, x)
        above, below = (self._polynomial(terms, square) for terms in (_TANH_P, _TANH_Q))
        return self.builder.fdiv(self.builder.fmul(x, above), below)

    def sums(self, vectors: Sequence[Any]) -> Any:
        """Return one vector whose elements are the sums of `WIDTH` others."""
        evens, odds = range(0, 2 * WIDTH, 2), range(1, 2 * WIDTH, 2)
        while len(vectors) > 1:
            vectors = [
                self.builder.fadd(self._shuffle(a, b, evens), self._shuffle(a, b, odds))
                for a, b in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        return vectors[0]

    def _shuffle(self, a: Any, b: Any, picks: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), WIDTH)(list(picks)))

    def _polynomial(self, terms: Sequence[float], x: Any) -> Any:
        total = self.constant(terms[0])
        for term in terms[1:]:
            total = self.fma(total, x, self.constant(term))
        return total
