"""NumPy's functions that are made of others. They are walked, as a step is."""

import numpy as np
import wrapt

from deap_policy.compiler.library.array_making import with_method
from deap_policy.compiler.walk.rules import rule
from deap_policy.compiler.walk.values import Value


def _floats(a: Value) -> Value:
    a = np.asarray(a)
    return a if a.dtype.kind == "f" else a.astype(float)


def _count(a: Value, axis: Value) -> Value:
    return a.size if axis is None else a.shape[axis]


@rule(*with_method("mean"), walked=True)
def _mean(a: Value, axis: Value = None, dtype: Value = None, keepdims: bool = False) -> Value:
    a = _floats(a) if dtype is None else np.asarray(a, dtype)
    return np.sum(a, axis, keepdims=keepdims) / _count(a, axis)


@rule(*with_method("var"), walked=True)
def _var(a: Value, axis: Value = None, *, ddof: int = 0, keepdims: bool = False) -> Value:
    a = _floats(a)
    spread = a - np.mean(a, axis, keepdims=axis not in (None, 0))
    return np.sum(spread * spread, axis, keepdims=keepdims) / max(_count(a, axis) - ddof, 0)


@rule(*with_method("std"), walked=True)
def _std(a: Value, axis: Value = None, *, ddof: int = 0, keepdims: bool = False) -> Value:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@rule(np.nansum, walked=True)
def _nansum(a: Value, axis: Value = None) -> Value:
    return np.sum(np.where(np.isnan(a), 0, a), axis)


@rule(np.nanmean, walked=True)
def _nanmean(a: Value) -> Value:
    return np.nansum(_floats(a)) / int(np.sum(~np.isnan(a)))


@rule(np.average, walked=True)
def _average(a: Value, *, weights: Value = None) -> Value:
    return (
        np.mean(a)
        if weights is None
        else np.sum(np.multiply(_floats(a), weights)) / np.sum(weights)
    )


@rule(np.median, walked=True)
def _median(a: Value) -> Value:
    ordered = np.sort(np.ravel(a))
    return np.mean(ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1])


@rule(np.quantile, walked=True)
def _quantile(a: Value, q: float) -> Value:
    ordered = np.sort(np.ravel(_floats(a)))
    whole, part = divmod(q * (len(ordered) - 1), 1)
    low, high = ordered[int(whole)], ordered[min(int(whole) + 1, len(ordered) - 1)]
    return low + (high - low) * part


@rule(np.percentile, walked=True)
def _percentile(a: Value, q: float) -> Value:
    return np.quantile(a, q / 100)


@rule(np.ndarray.sort, walked=True, pure=False)
def _sort(a: Value, axis: int = -1) -> None:
    a[...] = np.sort(a, axis)


@rule(np.linspace, walked=True)
def _linspace(start: float, stop: float, num: int = 50) -> Value:
    kind = np.asarray(start + stop + 0.0).dtype
    points = np.arange(num, dtype=kind) * ((stop - start) / max(num - 1, 1)) + start
    points[-1] = stop if num > 1 else start
    return points


@rule(np.fromiter, walked=True)
def _from_iterable(iterable: Value, dtype: Value) -> Value:
    return np.array(list(iterable), dtype)


@rule(np.bincount, walked=True)
def _bincount(x: Value, *, minlength: int) -> Value:
    x = np.asarray(x)
    assert np.all((x >= 0) & (x < minlength))
    return np.sum(x[:, None] == np.arange(minlength), 0)


@rule(np.ptp, walked=True)
def _ptp(a: Value, axis: Value = None) -> Value:
    return np.max(a, axis) - np.min(a, axis)


@rule(np.count_nonzero, walked=True)
def _count_nonzero(a: Value, axis: Value = None) -> Value:
    return np.sum(np.not_equal(a, 0), axis)


@rule(np.diff, walked=True)
def _diff(a: Value, n: int = 1, axis: int = -1) -> Value:
    a = np.array(a)
    before = (slice(None),) * (axis % a.ndim)
    for _ in range(n):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(None, -1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@rule(*with_method("round"), np.around, walked=True)
def _round(a: Value, decimals: int = 0) -> Value:
    a = np.asarray(a)
    if a.dtype.kind != "f":
        return a + 0 if decimals >= 0 else np.round(a.astype(float), decimals).astype(a.dtype)
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale


@rule(np.fix, walked=True)
def _fix(a: Value) -> Value:
    return np.trunc(a)


@rule(np.divmod, walked=True)
def _divmod(a: Value, b: Value) -> Value:
    return np.floor_divide(a, b), np.remainder(a, b)


@rule(np.nan_to_num, walked=True)
def _nan_to_num(x: Value, *, nan: Value = 0.0, posinf: Value = None, neginf: Value = None) -> Value:
    x = np.array(x)
    if x.dtype.kind == "f":
        limits = np.finfo(x.dtype)
        high, low = (
            limits.max if posinf is None else posinf,
            limits.min if neginf is None else neginf,
        )
        x[...] = np.where(
            np.isnan(x), nan, np.where(x == np.inf, high, np.where(x == -np.inf, low, x))
        )
    return x[()]


@rule(np.isclose, walked=True)
def _isclose(a: Value, b: Value, rtol: Value = 1e-5, atol: Value = 1e-8) -> Value:
    b = float(b) if isinstance(b, int) else b if isinstance(b, float) else _floats(b)
    return (np.abs(np.subtract(a, b)) <= atol + rtol * abs(b)) & np.isfinite(b) | np.equal(a, b)


@rule(np.allclose, walked=True)
def _allclose(a: Value, b: Value, rtol: Value = 1e-5, atol: Value = 1e-8) -> Value:
    return bool(np.all(np.isclose(a, b, rtol, atol)))


@rule(np.testing.assert_allclose, walked=True, pure=False)
def _assert_allclose(actual: Value, desired: Value, rtol: Value = 1e-7, atol: Value = 0) -> None:
    assert np.allclose(actual, desired, rtol, atol)


@rule(np.array_equal, walked=True)
def _array_equal(a: Value, b: Value) -> Value:
    if a is None or b is None:
        return a is b
    a, b = np.asarray(a), np.asarray(b)
    return a.shape == b.shape and bool(np.all(a == b))


@rule(np.isin, walked=True)
def _isin(element: Value, test_elements: Value) -> Value:
    return np.any(np.asarray(element)[..., None] == np.ravel(test_elements), -1)


@rule(np.select, walked=True)
def _select(condlist: Value, choicelist: Value, default: Value = 0) -> Value:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


@rule(*with_method("searchsorted"), walked=True)
def _searchsorted(a: Value, v: Value, side: str = "left") -> Value:
    a, v = np.asarray(a), np.asarray(v)[..., None]
    return np.sum(~(a >= v) if side == "left" else ~(a > v), -1)


@rule(np.digitize, walked=True)
def _digitize(x: Value, bins: Value, right: bool = False) -> Value:
    assert bins[0] <= bins[-1]
    return np.searchsorted(bins, x, "left" if right else "right")


@rule(np.interp, walked=True)
def _interp(x: Value, xp: Value, fp: Value, left: Value = None, right: Value = None) -> Value:
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    at = np.clip(np.searchsorted(xp, x, "right") - 1, 0, len(xp) - 2)
    inside = (fp[at + 1] - fp[at]) / (xp[at + 1] - xp[at]) * (x - xp[at]) + fp[at]
    inside = np.where(x == xp[-1], fp[-1], np.where(x == xp[at], fp[at], inside))
    inside = np.where(x < xp[0], fp[0] if left is None else left, inside)
    return np.where(x > xp[-1], fp[-1] if right is None else right, inside)[()]


@rule(np.polyval, walked=True)
def _polyval(p: Value, x: Value) -> Value:
    x = np.asarray(x)
    total = np.zeros_like(x)
    for coefficient in np.asarray(p):
        total = total * x + coefficient
    return total


@rule(np.unravel_index, walked=True)
def _unravel_index(indices: Value, shape: Value) -> Value:
    rest, places = np.asarray(indices, np.int64), []
    for size in reversed(shape):
        rest, place = np.divmod(rest, size)
        places.append(place)
    assert np.all(rest == 0)
    return tuple(reversed(places))


@rule(np.ravel_multi_index, walked=True)
def _ravel_multi_index(multi_index: Value, dims: Value) -> Value:
    total = np.int64(0)
    for index, size in zip(multi_index, dims, strict=True):
        assert np.all((index >= 0) & (index < size))
        total = total * size + index
    return total


@rule(np.fill_diagonal, walked=True, pure=False)
def _fill_diagonal(a: Value, val: Value) -> None:
    a[np.arange(min(a.shape)), np.arange(min(a.shape))] = val


@rule(*with_method("trace"), walked=True)
def _trace(a: Value) -> Value:
    return np.sum(np.diagonal(a), -1)


@rule(np.cross, walked=True)
def _cross(a: Value, b: Value) -> Value:
    a, b = np.asarray(a), np.asarray(b)
    if a.shape[-1] == b.shape[-1] == 2:
        return np.asarray(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])
    assert a.shape[-1] == b.shape[-1] == 3
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


@rule(np.linalg.norm, walked=True)
def _norm(x: Value, ord: Value = None, axis: Value = None, keepdims: bool = False) -> Value:
    x = _floats(x)
    assert ord in (None, "fro") or x.ndim == 1 or isinstance(axis, int)
    if ord in (None, 2, "fro"):
        return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))
    if ord in (np.inf, -np.inf):
        return (np.max if ord > 0 else np.min)(np.abs(x), axis, keepdims=keepdims)
    assert ord
    return np.sum(np.abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


def _eliminated(matrix: Value, right: Value) -> Value:
    """Return [matrix | right] made triangular by partial pivoting, and the sign of the swaps."""
    assert matrix.shape == (len(right), len(right))
    rows, sign = list(np.column_stack([matrix, right]).astype(float)), 1.0
    for top in range(len(rows)):
        for row in range(top + 1, len(rows)):
            swaps, upper, lower = abs(rows[row][top]) > abs(rows[top][top]), rows[top], rows[row]
            rows[top], rows[row] = np.where(swaps, lower, upper), np.where(swaps, upper, lower)
            sign = -sign if swaps else sign
        for row in range(top + 1, len(rows)):
            factor = rows[row][top] / rows[top][top] if rows[top][top] else 0.0
            rows[row] = rows[row] - factor * rows[top]
    return rows, sign


@rule(np.linalg.solve, walked=True)
def _solve(a: Value, b: Value) -> Value:
    a, b = _floats(a), _floats(b)
    rows, count = _eliminated(a, b)[0], len(a)
    solution = np.array(rows)[:, count:]
    for top in reversed(range(count)):
        if rows[top][top] == 0:
            raise np.linalg.LinAlgError
        for later in range(top + 1, count):
            solution[top] -= rows[top][later] * solution[later]
        solution[top] /= rows[top][top]
    return solution.reshape(b.shape).astype(np.promote_types(a.dtype, b.dtype))


@rule(np.linalg.inv, walked=True)
def _inv(a: Value) -> Value:
    return np.linalg.solve(a, np.eye(len(a), dtype=_floats(a).dtype))


@rule(np.linalg.det, walked=True)
def _det(a: Value) -> Value:
    rows, sign = _eliminated(np.asarray(a), np.zeros(len(a)))
    return (sign * np.prod(np.diagonal(np.array(rows)))).astype(_floats(a).dtype)


def _expit(x: Value) -> Value:
    return 1 / (1 + np.exp(-_floats(x)))


def _softmax(x: Value) -> Value:
    powers = np.exp(x - np.max(x))
    return powers / np.sum(powers)


def _register_scipy(name: str, bodies: dict[str, Value]) -> None:
    """Register rules for one of SciPy's modules once that is imported, which takes long."""

    def register(module: Value) -> None:
        for function, body in bodies.items():
            rule(getattr(module, function), walked=True)(body)

    wrapt.register_post_import_hook(register, f"scipy.{name}")


_register_scipy("special", {"expit": _expit, "softmax": _softmax})
_register_scipy("linalg", {"solve": _solve, "inv": _inv, "det": _det})
