"""Random numbers, stream for stream as NumPy's and Python's generators give them.

They come from the C functions that NumPy exports, or from Python that follows the older algorithms.
"""

import math
import random

import numpy as np

from deap_policy.compiler.library.streams import Stream, below, draw, each_drawn, stream_of
from deap_policy.compiler.walk.adaptors import ADAPTORS, Adaptor, Foreign
from deap_policy.compiler.walk.values import Value


class _Common:
    """What NumPy's new and old generators do alike. The methods here and below are walked."""

    bits: Value

    def _floats(self, name: str, size: Value, is_valid: Value, *parameters: Value) -> Value:
        assert np.all(is_valid)
        signature = "dp" + "d" * len(parameters)
        return each_drawn(
            lambda *each: draw(self.bits, name, signature, *each), size, float, *parameters
        )

    def _unit(self) -> Value:
        return draw(self.bits, "standard_uniform", "dp")

    def _up_to(self, most: Value) -> Value:
        return below(draw(self.bits, "interval", "lpl", most), most + 1)

    def uniform(self, low: Value = 0.0, high: Value = 1.0, size: Value = None) -> Value:
        width = np.asarray(high, float) - np.asarray(low, float)
        return self._floats("uniform", size, np.isfinite(width) & self._allows(width), low, width)

    def _allows(self, width: Value) -> Value:
        return True

    def laplace(self, loc: Value = 0.0, scale: Value = 1.0, size: Value = None) -> Value:
        return self._floats("laplace", size, np.greater_equal(scale, 0), loc, scale)

    def gumbel(self, loc: Value = 0.0, scale: Value = 1.0, size: Value = None) -> Value:
        return self._floats("gumbel", size, np.greater_equal(scale, 0), loc, scale)

    def logistic(self, loc: Value = 0.0, scale: Value = 1.0, size: Value = None) -> Value:
        return self._floats("logistic", size, np.greater_equal(scale, 0), loc, scale)

    def triangular(self, left: Value, mode: Value, right: Value, size: Value = None) -> Value:
        is_valid = np.less_equal(left, mode) & np.less_equal(mode, right) & np.less(left, right)
        return self._floats("triangular", size, is_valid, left, mode, right)

    def poisson(self, lam: Value = 1.0, size: Value = None) -> Value:
        assert np.all(np.greater_equal(lam, 0) & np.less(lam, 1e15))
        return each_drawn(lambda mean: draw(self.bits, "poisson", "lpd", mean), size, int, lam)

    def binomial(self, n: Value, p: Value, size: Value = None) -> Value:
        assert np.all(np.greater_equal(n, 0) & np.greater_equal(p, 0) & np.less_equal(p, 1))
        return each_drawn(self._binomial, size, int, n, p)

    def _binomial(self, n: Value, p: Value) -> Value:
        return draw(self.bits, "binomial", "lpdlp", p, int(n))

    def multinomial(self, n: Value, pvals: Value) -> Value:
        chances, counts, rest = np.asarray(pvals, float).tolist(), [], 1.0
        assert min(n, *chances) >= 0
        assert sum(chances[:-1]) <= 1 + 1e-12
        for chance in chances[:-1]:
            counts.append(_Common._binomial(self, n, chance / rest) if n > 0 else 0)
            n, rest = n - counts[-1], rest - chance
        return np.array([*counts, n], np.int64)

    def multivariate_normal(self, mean: Value, cov: Value, size: Value = None) -> Value:
        shape = [] if size is None else [size] if isinstance(size, int) else size
        return (
            self.standard_normal((*shape, len(mean))) @ self._factor(np.asarray(cov, float)) + mean
        )

    def shuffle(self, x: Value) -> None:
        for last in reversed(range(1, len(x))):
            other = self._up_to(last)
            if isinstance(x, np.ndarray):
                x[[last, other]] = x[[other, last]]
            else:
                x[last], x[other] = x[other], x[last]

    def permutation(self, x: Value) -> Value:
        items = np.arange(x) if np.ndim(x) == 0 else np.array(x)
        self.shuffle(items)
        return items

    def choice(self, a: Value, size: Value = None, replace: bool = True, p: Value = None) -> Value:
        items = np.asarray(a)
        count = int(items) if items.ndim == 0 else len(items)
        if not replace:
            assert p is None
            places = self._distinct(count, 1 if size is None else size)
            places = int(places[0]) if size is None else places
        elif p is None:
            places = self._integers(0, count, size, int)
        else:
            p = np.asarray(p)
            totals = np.cumsum(p.astype(float))
            tolerance = 1e-8 if p.dtype == float else 1e-4
            assert len(p) == count
            assert np.all(p >= 0)
            assert abs(totals[-1] - 1) < tolerance
            places = np.searchsorted(totals / totals[-1], self.random(size), "right")
            places = int(places) if size is None else places
        return places if items.ndim == 0 else items[places]

    def _integers(self, low: Value, high: Value, size: Value, dtype: Value) -> Value:
        assert np.dtype(dtype).itemsize >= 4
        assert np.all(np.less(low, high))
        return each_drawn(
            lambda a, b: int(a) + self._bounded(int(b) - int(a) - 1), size, dtype, low, high
        )

    random: Value
    standard_normal: Value
    _factor: Value
    _bounded: Value
    _distinct: Value


class _Generator(_Common):
    def _allows(self, width: Value) -> Value:
        return width >= 0

    def _factor(self, covariance: Value) -> Value:
        left, sizes, _ = np.linalg.svd(covariance)
        return (left * np.sqrt(sizes)).T

    def random(self, size: Value = None, dtype: Value = float) -> Value:
        name, signature = (
            ("standard_uniform", "dp") if np.dtype(dtype) == float else ("standard_uniform_f", "fp")
        )
        return each_drawn(lambda: draw(self.bits, name, signature), size, dtype)

    def standard_normal(self, size: Value = None, dtype: Value = float) -> Value:
        name, signature = (
            ("standard_normal", "dp") if np.dtype(dtype) == float else ("standard_normal_f", "fp")
        )
        return each_drawn(lambda: draw(self.bits, name, signature), size, dtype)

    def normal(self, loc: Value = 0.0, scale: Value = 1.0, size: Value = None) -> Value:
        return self._floats("normal", size, np.greater_equal(scale, 0), loc, scale)

    def lognormal(self, mean: Value = 0.0, sigma: Value = 1.0, size: Value = None) -> Value:
        return self._floats("lognormal", size, np.greater_equal(sigma, 0), mean, sigma)

    def exponential(self, scale: Value = 1.0, size: Value = None) -> Value:
        return self._floats("exponential", size, np.greater_equal(scale, 0), scale)

    def gamma(self, shape: Value, scale: Value = 1.0, size: Value = None) -> Value:
        return self._floats("gamma", size, np.minimum(shape, scale) >= 0, shape, scale)

    def beta(self, a: Value, b: Value, size: Value = None) -> Value:
        return self._floats("beta", size, np.minimum(a, b) > 0, a, b)

    def weibull(self, a: Value, size: Value = None) -> Value:
        return self._floats("weibull", size, np.greater_equal(a, 0), a)

    def pareto(self, a: Value, size: Value = None) -> Value:
        return self._floats("pareto", size, np.greater(a, 0), a)

    def rayleigh(self, scale: Value = 1.0, size: Value = None) -> Value:
        return self._floats("rayleigh", size, np.greater_equal(scale, 0), scale)

    def chisquare(self, df: Value, size: Value = None) -> Value:
        return self._floats("chisquare", size, np.greater(df, 0), df)

    def standard_t(self, df: Value, size: Value = None) -> Value:
        return self._floats("standard_t", size, np.greater(df, 0), df)

    def vonmises(self, mu: Value, kappa: Value, size: Value = None) -> Value:
        return self._floats("vonmises", size, np.greater_equal(kappa, 0), mu, kappa)

    def geometric(self, p: Value, size: Value = None) -> Value:
        assert np.all(np.greater(p, 1e-12) & np.less_equal(p, 1))
        return each_drawn(lambda chance: draw(self.bits, "geometric", "lpd", chance), size, int, p)

    def negative_binomial(self, n: Value, p: Value, size: Value = None) -> Value:
        assert np.all(
            np.greater(n, 0) & np.less(n, 1e6) & np.greater(p, 1e-6) & np.less_equal(p, 1)
        )
        return each_drawn(
            lambda a, b: draw(self.bits, "negative_binomial", "lpdd", a, b), size, int, n, p
        )

    def integers(
        self,
        low: Value,
        high: Value = None,
        size: Value = None,
        dtype: Value = np.int64,
        endpoint: bool = False,
    ) -> Value:
        low, high = (0, low) if high is None else (low, high)
        drawn = self._integers(low, np.add(high, 1) if endpoint else high, size, dtype)
        return dtype(drawn) if isinstance(drawn, int) else drawn

    def _bounded(self, most: Value) -> Value:
        return below(draw(self.bits, "bounded_uint64", "lpllli", 0, most, 0, 0), most + 1)

    def _distinct(self, count: Value, size: int) -> Value:
        # Bentley and Floyd, "A Sample of Brilliance", and then a shuffle.
        assert size <= count <= 10_000
        places: list[int] = []
        for index in range(size):
            drawn = self._bounded(count - size + index)
            places.append(count - size + index if drawn in places else drawn)
        for last in reversed(range(1, size)):
            other = self._bounded(last)
            places[last], places[other] = places[other], places[last]
        return np.array(places, np.int64)


class _RandomState(_Common):
    spare: Value  # Normal numbers come in pairs.

    def random(self, size: Value = None) -> Value:
        return each_drawn(self._unit, size, float)

    random_sample = random

    def rand(self, *shape: int) -> Value:
        return self.random(shape or None)

    def standard_normal(self, size: Value = None) -> Value:
        return each_drawn(self._normal, size, float)

    def randn(self, *shape: int) -> Value:
        return self.standard_normal(shape or None)

    def normal(self, loc: Value = 0.0, scale: Value = 1.0, size: Value = None) -> Value:
        assert np.all(np.greater_equal(scale, 0))
        return each_drawn(lambda a, b: a + b * self._normal(), size, float, loc, scale)

    def lognormal(self, mean: Value = 0.0, sigma: Value = 1.0, size: Value = None) -> Value:
        assert np.all(np.greater_equal(sigma, 0))
        return each_drawn(lambda a, b: math.exp(a + b * self._normal()), size, float, mean, sigma)

    def exponential(self, scale: Value = 1.0, size: Value = None) -> Value:
        assert np.all(np.greater_equal(scale, 0))
        return each_drawn(lambda mean: mean * self._exponential(), size, float, scale)

    def weibull(self, a: Value, size: Value = None) -> Value:
        assert np.all(np.greater(a, 0))
        return each_drawn(lambda shape: self._exponential() ** (1 / shape), size, float, a)

    def gamma(self, shape: Value, scale: Value = 1.0, size: Value = None) -> Value:
        assert np.all(np.greater(shape, 0) & np.greater_equal(scale, 0))
        return each_drawn(lambda a, b: b * self._gamma(a), size, float, shape, scale)

    def beta(self, a: Value, b: Value, size: Value = None) -> Value:
        assert np.all(np.minimum(a, b) > 0)
        return each_drawn(self._beta, size, float, a, b)

    def randint(
        self, low: Value, high: Value = None, size: Value = None, dtype: Value = int
    ) -> Value:
        low, high = (0, low) if high is None else (low, high)
        drawn = self._integers(low, high, size, dtype)
        return dtype(drawn) if isinstance(drawn, int) else drawn

    def _bounded(self, most: Value) -> Value:
        return self._up_to(most)

    def _distinct(self, count: Value, size: int) -> Value:
        assert size <= count
        return self.permutation(count)[:size]

    def _binomial(self, n: Value, p: Value) -> Value:
        if n == 0 or p == 0:
            self._unit()
        return _Common._binomial(self, n, p)

    def geometric(self, p: Value, size: Value = None) -> Value:
        assert np.all(np.greater(p, 1e-12) & np.less_equal(p, 1))
        return each_drawn(self._geometric, size, int, p)

    def _geometric(self, p: Value) -> Value:
        if p >= 1 / 3:
            return draw(self.bits, "geometric_search", "lpd", p)
        return math.ceil(math.log1p(-self._unit()) / math.log(1 - p))

    def _factor(self, covariance: Value) -> Value:
        _, sizes, right = np.linalg.svd(covariance)
        return np.sqrt(sizes)[:, None] * right

    def _exponential(self) -> Value:
        return -math.log(1.0 - self._unit())

    def _normal(self) -> Value:
        # Marsaglia and Bray, "A Convenient Method for Generating Normal Variables".
        drawn, self.spare = self.spare, None
        if drawn is not None:
            return drawn
        x = y = square = 0.0
        while True:
            x, y = 2.0 * self._unit() - 1.0, 2.0 * self._unit() - 1.0
            square = x * x + y * y
            if 0.0 < square < 1.0:
                break
        factor = math.sqrt(-2.0 * math.log(square) / square)
        self.spare = factor * x
        return factor * y

    def _gamma(self, shape: Value) -> Value:
        if shape == 1:
            return self._exponential()
        while shape < 1:
            u, v = self._unit(), self._exponential()
            y = 0.0 if u <= 1 - shape else -math.log((1 - u) / shape)
            x = (u if u <= 1 - shape else 1 - shape + shape * y) ** (1 / shape)
            if x <= v + y:
                return x
        # Marsaglia and Tsang, "A Simple Method for Generating Gamma Variables".
        b = shape - 1 / 3
        while True:
            x = self._normal()
            v = 1 + 1 / math.sqrt(9 * b) * x
            if v > 0:
                v, u = v * v * v, self._unit()
                if u < 1 - 0.0331 * (x * x) * (x * x):
                    return b * v
                if math.log(u) < 0.5 * x * x + b * (1 - v + math.log(v)):
                    return b * v

    def _beta(self, a: Value, b: Value) -> Value:
        while a <= 1 and b <= 1:
            x, y = self._unit() ** (1 / a), self._unit() ** (1 / b)
            if x + y <= 1:
                return x / (x + y)
        first = self._gamma(a)
        return first / (first + self._gamma(b))


class _Random(random.Random):
    """Python's generator. All its other methods are the standard library's own, walked."""

    bits: Value

    def random(self) -> float:
        return draw(self.bits, "standard_uniform", "dp")

    def getrandbits(self, k: int) -> int:
        assert 0 < k <= 32
        return draw(self.bits, "interval", "lpl", 2**32 - 1) >> (32 - k)

    def _randbelow(self, n: int) -> int:
        count = int(math.log2(n)) + 1
        drawn = self.getrandbits(count)
        while drawn >= n:
            drawn = self.getrandbits(count)
        return below(drawn, n)


def _spare(generator: np.random.RandomState) -> float | None:
    state = generator.get_state(legacy=False)
    return state["gauss"] if state["has_gauss"] else None


def _twister(generator: random.Random) -> Foreign:
    return Foreign(Stream(np.random.MT19937), generator)


_NEW = {"bits": lambda generator: stream_of(generator.bit_generator)}
_OLD = {"bits": lambda generator: stream_of(generator._bit_generator), "spare": _spare}
_PYTHONS = {"bits": _twister, "gauss_next": lambda generator: generator.gauss_next}
ADAPTORS["numpy", "Generator"] = Adaptor(_Generator, _NEW, changes=True)
ADAPTORS["numpy", "RandomState"] = Adaptor(_RandomState, _OLD, changes=True)
ADAPTORS["random", "Random"] = Adaptor(_Random, _PYTHONS, changes=True)
