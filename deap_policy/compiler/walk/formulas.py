"""The operations on numbers, as nodes. One more function of `math` or NumPy is one more line."""

import math
import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from deap_policy.compiler.graph import (
    LARGEST_WHOLE,
    ONE,
    ZERO,
    Node,
    apply,
    as_flag,
    as_node,
    constant,
    equal,
    fma,
    rounded,
    select,
    within,
)
from deap_policy.compiler.walk.values import Value
from deap_policy.compiler.walk.world import checked

Formula = Callable[..., Node]

# A quarter turn, as the sum of two float64 numbers.
_QUARTER_TURN = (1.5707963267948966, 6.123233995736766e-17)
_LARGEST_ANGLE, _HUGE_ANGLE = 1e12, "an angle is too large"
# Taylor's series in x², less their first terms, shortened by Chebyshev's method for |x| <= pi / 4.
_SINE = [1.5918099546549113e-10, -2.505113144229859e-08, 2.7557316100681483e-06]
_SINE += [-0.0001984126983675512, 0.008333333333330946, -0.16666666666666666]
_COSINE = [-1.136797581086103e-11, 2.0875886356180223e-09, -2.755731556397552e-07]
_COSINE += [2.4801587293686795e-05, -0.0013888888888880767, 0.04166666666666664, -0.5]

floor, rint = partial(rounded, "floor"), partial(rounded, "rint")


def libm(name: str) -> Formula:
    """Return the formula that calls a function of the C library."""
    return lambda *args: apply("libm", *args, detail=name)


def is_nan(x: Node) -> Node:
    """Return whether a number is NaN."""
    return ~equal(x, x)


def is_finite(x: Node) -> Node:
    """Return whether a number is neither infinite nor NaN."""
    return abs(x) < math.inf


def divide(a: Node, b: Node) -> tuple[Node, Node]:
    """Return a // b and a % b, exactly as Python does."""
    quotient = floor(a / b)
    rest = fma(-quotient, b, a)
    # The division may have rounded up to a whole number.
    quotient = select(select(b > 0, rest < 0, rest > 0), quotient - 1, quotient)
    is_exact = (abs(quotient) < LARGEST_WHOLE) & is_finite(b)
    quotient = checked(quotient, is_exact, "a quotient is too large to be exact")
    rest = apply("copysign", fma(-quotient, b, a), b)
    return quotient, within(rest, 0, b.high) if b.low > 0 else rest


def round_to(x: Node, digits: int) -> Node:
    """Return Python's round(x, digits), which settles a seeming tie by the exact value."""
    scale = 10.0**digits
    scaled = x * scale
    error = fma(x, scale, -scaled)
    is_false_tie = equal(scaled - floor(scaled), 0.5) & as_flag(error)
    nearest = select(is_false_tie, floor(scaled) + select(error > 0, ONE, ZERO), rint(scaled))
    result = apply("copysign", nearest / scale, x)
    return checked(result, abs(scaled) < LARGEST_WHOLE / 2, "a number is too large to round")


def _sine_and_cosine(angle: Node) -> tuple[Node, Node]:
    """Work both out to the last bit or so, in vector instructions, which libm's are not."""
    quarters = rint(angle * (2 / math.pi))
    x = angle
    for part in _QUARTER_TURN:
        x = fma(quarters, -part, x)
    square = x * x
    sine = fma(x * square, _polynomial(_SINE, square), x)
    cosine = fma(square, _polynomial(_COSINE, square), 1.0)
    quadrant = fma(rint(quarters * 0.25), -4.0, quarters)  # From -2 to 2.
    along = ONE - abs(quadrant)  # The cosine and the sine of that many quarter turns.
    across = fma(quadrant, along, quadrant)
    sine, cosine = fma(sine, along, cosine * across), fma(sine, -across, cosine * along)
    is_small = ~(abs(angle) > _LARGEST_ANGLE)
    return checked(sine, is_small, _HUGE_ANGLE), checked(cosine, is_small, _HUGE_ANGLE)


def _polynomial(coefficients: list[float], x: Node) -> Node:
    total = constant(coefficients[0])
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total


def _power(x: Node, exponent: Node) -> Node:
    if exponent.is_constant and exponent.detail in (1, 2):
        return x if exponent.detail == 1 else x * x
    return libm("pow")(x, exponent)


def _bits(op: str) -> Formula:
    def formula(a: Node, b: Node) -> Node:
        is_masked = op == "and" and b.low >= 0
        bounds = (0, b.high) if is_masked else (-LARGEST_WHOLE, LARGEST_WHOLE)
        return apply("bits", a, b, detail=op, bounds=bounds)

    return formula


def _shifted(count: Node) -> Node:
    count = checked(count, (count >= 0) & (count < 53), "a shift is out of range")
    return constant(2.0**count.detail) if count.is_constant else libm("exp2")(count)


def _sign(x: Node) -> Node:
    return select(x > 0, ONE, select(x < 0, -1.0, select(is_nan(x), x, ZERO)))


def _logaddexp(a: Node, b: Node) -> Node:
    rest = select(equal(a, b), math.log(2), libm("log1p")(libm("exp")(-abs(a - b))))
    return select(a > b, a, b) + rest


def _extreme(beats: Formula, keeps_nan: bool) -> Formula:
    return lambda a, b: select(is_nan(a if keeps_nan else b), a, select(beats(a, b), a, b))


_TABLE: list[tuple[Value, ...]] = [
    (operator.add, operator.add, np.add),
    (operator.sub, operator.sub, np.subtract),
    (operator.mul, operator.mul, np.multiply),
    (operator.truediv, operator.truediv, np.divide),
    (lambda a, b: divide(a, b)[0], operator.floordiv, np.floor_divide),
    (lambda a, b: divide(a, b)[1], operator.mod, np.remainder),
    (_power, operator.pow, np.power, np.float_power, math.pow),
    (operator.neg, operator.neg, np.negative),
    (lambda x: x, operator.pos, np.positive),
    (abs, abs, operator.abs, np.absolute, np.fabs, math.fabs),
    (operator.lt, operator.lt, np.less),
    (operator.le, operator.le, np.less_equal),
    (operator.gt, operator.gt, np.greater),
    (operator.ge, operator.ge, np.greater_equal),
    (equal, operator.eq, np.equal),
    (lambda a, b: ~equal(a, b), operator.ne, np.not_equal),
    (_bits("and"), operator.and_, np.bitwise_and),
    (_bits("or"), operator.or_, np.bitwise_or),
    (_bits("xor"), operator.xor, np.bitwise_xor),
    (lambda x: -x - 1, operator.invert, np.invert),
    (lambda a, b: a * _shifted(b), operator.lshift, np.left_shift),
    (lambda a, b: floor(a / _shifted(b)), operator.rshift, np.right_shift),
    (lambda a, b: as_flag(a) & as_flag(b), np.logical_and),
    (lambda a, b: as_flag(a) | as_flag(b), np.logical_or),
    (lambda a, b: ~equal(as_flag(a), as_flag(b)), np.logical_xor),
    (lambda x: ~as_flag(x), np.logical_not),
    (_extreme(operator.gt, keeps_nan=True), np.maximum),
    (_extreme(operator.lt, keeps_nan=True), np.minimum),
    (_extreme(operator.gt, keeps_nan=False), np.fmax),
    (_extreme(operator.lt, keeps_nan=False), np.fmin),
    (floor, np.floor, math.floor),
    (partial(rounded, "ceil"), np.ceil, math.ceil),
    (partial(rounded, "trunc"), np.trunc, math.trunc),
    (rint, np.rint),
    (_sign, np.sign),
    (partial(apply, "copysign"), np.copysign, math.copysign),
    (partial(apply, "sqrt"), np.sqrt, math.sqrt),
    (lambda x: x * x, np.square),
    (lambda x: x * (math.pi / 180), np.radians, np.deg2rad, math.radians),
    (lambda x: x * (180 / math.pi), np.degrees, np.rad2deg, math.degrees),
    (lambda x, at: select(equal(x, 0), at, select(x > 0, ONE, _sign(x) + 1)), np.heaviside),
    (is_nan, np.isnan, math.isnan),
    (is_finite, np.isfinite, math.isfinite),
    (lambda x: equal(abs(x), math.inf), np.isinf, math.isinf),
    (lambda x: apply("copysign", as_node(1.0), x) < 0, np.signbit),
    (lambda x: _sine_and_cosine(x)[0], np.sin, math.sin),
    (lambda x: _sine_and_cosine(x)[1], np.cos, math.cos),
    (_logaddexp, np.logaddexp),
    (libm("hypot"), np.hypot),
    (libm("log"), np.log),
]
_FROM_C = "tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 expm1 log2 log10"
_TABLE += [
    (libm(name), getattr(math, name), getattr(np, name, None))
    for name in [*_FROM_C.split(), "log1p", "cbrt", "fmod", "erf", "erfc"]
]

# What each function does to numbers of any class. NumPy itself says which class results.
FORMULAS: dict[Value, Formula] = {
    function: formula for formula, *functions in _TABLE for function in functions if function
}

# What some do instead where the result is a bool.
FLAG_FORMULAS: dict[Value, Formula] = {
    **dict.fromkeys([operator.and_, np.bitwise_and], FORMULAS[np.logical_and]),
    **dict.fromkeys([operator.or_, np.bitwise_or], FORMULAS[np.logical_or]),
    **dict.fromkeys([operator.xor, np.bitwise_xor], FORMULAS[np.logical_xor]),
    **dict.fromkeys([operator.invert, np.invert], FORMULAS[np.logical_not]),
}
