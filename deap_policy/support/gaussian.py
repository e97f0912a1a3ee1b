"""Gaussian noise that is a pure function of its seed.

Compact individuals are stored as seeds, so this stream must never change. It uses only integer
arithmetic and correctly rounded float32 operations, and so gives the same bits on any machine
and with any NumPy or torch. The bits are those of SplitMix64 (Steele, Lea and Flood, "Fast
Splittable Pseudorandom Number Generators"), shaped by the Box-Muller transform.
"""

import random

import numpy as np
from numba.extending import register_jitable
from numpy import float32 as f32
from numpy import uint64 as u64
from numpy.typing import NDArray

from deap_policy.support.jit import kernel

Vector = NDArray[np.float32]


def draw_seed(generator: random.Random | None = None) -> int:
    """Draw a noise seed; by default from the global generator, as DEAP's operators do."""
    return (generator or random).getrandbits(63)


def add_noise(base: Vector, sigma: float, seed: int) -> Vector:
    """Return `base` plus `sigma` times the standard normal noise of `seed`."""
    result = np.empty(len(base), f32)
    _add_noise(base, sigma, seed, result)
    return result


def standard_noise(size: int, seed: int) -> Vector:
    """Return the standard normal noise of `seed`."""
    return add_noise(np.zeros(size, f32), 1.0, seed)


@kernel()
def _add_noise(base: Vector, sigma: float, seed: int, result: Vector) -> None:
    # Each pair goes to the two halves of the result, which keeps all stores contiguous.
    half = u64(len(base) // 2)
    scale = f32(sigma)
    for index in range(half):
        first, second = _normal_pair(u64(seed), u64(index))
        result[u64(index)] = base[u64(index)] + scale * first
        result[half + u64(index)] = base[half + u64(index)] + scale * second
    if len(base) % 2:
        result[-1] = base[-1] + scale * _normal_pair(u64(seed), half)[0]


@register_jitable(forceinline=True, error_model="numpy")
def _normal_pair(seed: u64, index: u64) -> tuple[f32, f32]:
    bits = seed + (index + u64(1)) * u64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> u64(27))) * u64(0x94D049BB133111EB)
    bits ^= bits >> u64(31)

    # The logarithm of a uniform number: its exponent, plus a series for its mantissa.
    uniform = (f32(np.int32(bits >> u64(33))) + f32(0.5)) * f32(2.0**-31)
    pattern = f32(uniform).view(np.int32)
    exponent = np.int32(pattern - 0x3F3504F3) >> 23  # Leaves a mantissa within sqrt(2) of 1.
    mantissa = np.int32(pattern - (exponent << 23)).view(f32)
    z = (mantissa - f32(1)) / (mantissa + f32(1))
    zz = z * z
    series = z * (f32(2) + zz * (f32(2 / 3) + zz * (f32(2 / 5) + zz * f32(2 / 7))))
    radius = np.sqrt(f32(-2) * (f32(np.int32(exponent)) * f32(0.6931471805599453) + series))

    # An angle in one quadrant; two more bits turn it into any of the four.
    x = (f32(np.int32(bits & u64(0x7FFFFF))) * f32(2.0**-23) - f32(0.5)) * f32(np.pi / 2)
    xx = x * x
    sine = x * (f32(1) - xx * (f32(1 / 6) - xx * (f32(1 / 120) - xx * f32(1 / 5040))))
    cosine = f32(1) - xx * (f32(1 / 2) - xx * (f32(1 / 24) - xx * f32(1 / 720)))
    radius = -radius if bits & u64(1 << 23) else radius
    across, along = radius * sine, radius * cosine
    return (across, along) if bits & u64(1 << 24) else (along, across)
