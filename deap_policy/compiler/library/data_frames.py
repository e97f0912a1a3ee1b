"""Reading from pandas, by position or by whole-number label. These classes are walked."""

import sys

import numpy as np

from deap_policy.compiler.walk.adaptors import ADAPTORS, Adaptor
from deap_policy.compiler.walk.rules import rule
from deap_policy.compiler.walk.values import Unknown, Value
from deap_policy.compiler.walk.world import located

_SEVERAL = (slice, list, np.ndarray)
_FIELDS = ("year", "month", "day", "hour", "minute", "day_of_week", "day_of_year")


@rule(pure=False)
def _unknown(name: Value) -> Unknown:
    return Unknown(located(f"pandas' {name} is not compiled"))


class _Indexer:
    def __init__(self, get: Value) -> None:
        self.get = get

    def __getitem__(self, index: Value) -> Value:
        return self.get(index)


class _Rows:
    """What a frame and a column share. `first` is the first label, if the labels count up by 1."""

    first: Value
    dates: Value = None
    values: Value
    _take: Value
    __len__: Value

    @property
    def iloc(self) -> _Indexer:
        return _Indexer(self._take)

    iat = iloc

    @property
    def empty(self) -> bool:
        return len(self) == 0

    def _places(self, labels: Value) -> Value:
        if isinstance(labels, _Date) and labels.dates is self.dates:
            return labels.row
        if self.first is None:
            return _unknown("index of labels that do not count up")
        if not isinstance(labels, slice):
            assert np.all(np.greater_equal(labels, self.first))
            return np.subtract(labels, self.first)
        assert labels.step is None
        start = None if labels.start is None else labels.start - self.first
        stop = None if labels.stop is None else labels.stop - self.first + 1
        assert start is None or start >= 0 or stop is None or stop >= 0
        if start is not None and start < 0:
            return slice(0, stop)
        assert stop is None or stop >= 0
        return slice(start, stop)

    def _first_of(self, rows: Value) -> Value:
        if self.first is None or not isinstance(rows, slice) or rows.step is not None:
            return None
        start = rows.start or 0
        return self.first + (start if start >= 0 else max(start + len(self), 0))

    def to_numpy(self, dtype: Value = None) -> Value:
        return np.asarray(self.values, dtype)

    def __array__(self) -> Value:
        return self.values

    def __eq__(self, other: object) -> Value:
        return _unknown("comparison")

    def copy(self) -> Value:
        return self  # No step can change either.

    @property
    def index(self) -> Value:
        if self.first is not None:
            return range(self.first, self.first + len(self))
        return _unknown("index") if self.dates is None else self.dates


class _Date:
    def __init__(self, dates: Value, row: Value) -> None:
        self.dates, self.row = dates, row

    __eq__ = _Rows.__eq__

    def __getattr__(self, name: str) -> Value:
        if name in ("weekday", "isoweekday"):
            return lambda: self.day_of_week + (name == "isoweekday")
        name = {"dayofweek": "day_of_week", "dayofyear": "day_of_year"}.get(name, name)
        return int(getattr(self.dates, name)[self.row]) if name in _FIELDS else _unknown(name)


class _DateIndex:
    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, row: Value) -> Value:
        return _unknown("slice of dates") if isinstance(row, _SEVERAL) else _Date(self, row)

    def __getattr__(self, name: str) -> Value:
        return _unknown(name)


class _Series(_Rows):
    """A column. Of a row, `names` holds the labels."""

    def __init__(
        self, numbers: Value, first: Value, names: Value = None, dates: Value = None
    ) -> None:
        self.numbers, self.first, self.names, self.dates = numbers, first, names, dates

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Value:
        return iter(self.tolist())

    def __contains__(self, label: Value) -> Value:
        return label in self.names if self.names else _unknown("`in`")

    def __getitem__(self, label: Value) -> Value:
        if isinstance(label, slice):
            return self._take(label)
        if not self.names:
            return self._take(self._places(label))
        if isinstance(label, list):
            return _Series(_like(self.numbers, [self[name] for name in label]), None, tuple(label))
        return self.numbers[self.names.index(label)]

    def __getattr__(self, name: str) -> Value:
        return self[name] if self.names and name in self.names else _unknown(name)

    @property
    def loc(self) -> _Indexer:
        return _Indexer(
            lambda label: self[label] if self.names else self._take(self._places(label))
        )

    at = loc

    @property
    def values(self) -> Value:
        return self.numbers if isinstance(self.numbers, np.ndarray) else np.array(self.numbers)

    @property
    def shape(self) -> Value:
        return (len(self),)

    def _take(self, rows: Value) -> Value:
        found = self.numbers[rows]
        if isinstance(rows, _SEVERAL):
            return _Series(found, self._first_of(rows), self.names and self.names[rows])
        return found

    def get(self, label: Value, default: Value = None) -> Value:
        return default if label not in self else self[label]  # noqa: SIM401

    def astype(self, dtype: Value) -> "_Series":
        return self._with(np.array(self.numbers, dtype))

    def tolist(self) -> Value:
        return self.values.tolist()

    to_list = tolist

    def to_dict(self) -> Value:
        return (
            dict(zip(self.names, self.tolist(), strict=True)) if self.names else _unknown("to_dict")
        )

    def item(self) -> Value:
        return self.values.item()

    def drop(self, labels: Value) -> Value:
        labels = [labels] if isinstance(labels, str) else labels
        return self[[name for name in self.names if name not in labels]]

    def fillna(self, value: Value) -> "_Series":
        return self._with(np.where(np.isnan(self.values), value, self.values))

    def _with(self, numbers: Value) -> "_Series":
        return _Series(numbers, self.first, self.names)

    def _beside(self, other: Value) -> Value:
        """Return the numbers of an operand. pandas would align labels that differ."""
        if not isinstance(other, _Series):
            return other
        assert (self.first, self.names) == (other.first, other.names) != (None, None)
        return other.values

    def __add__(self, other: Value) -> "_Series":
        return self._with(self.values + self._beside(other))

    def __sub__(self, other: Value) -> "_Series":
        return self._with(self.values - self._beside(other))

    def __mul__(self, other: Value) -> "_Series":
        return self._with(self.values * self._beside(other))

    def __truediv__(self, other: Value) -> "_Series":
        return self._with(self.values / self._beside(other))

    def _known(self) -> Value:
        return self.values[~np.isnan(self.values)]

    def sum(self) -> Value:
        return np.nansum(self.values)

    def mean(self) -> Value:
        return np.nanmean(self.values)

    def std(self, ddof: int = 1) -> Value:
        return np.std(self._known(), ddof=ddof)

    def max(self) -> Value:
        return np.nanmax(self.values)

    def min(self) -> Value:
        return np.nanmin(self.values)


class _Frame(_Rows):
    """A frame. Its `table` has None for a column that no step could use, such as one of names."""

    def __init__(self, table: Value, first: Value, count: Value) -> None:
        self.table, self.first, self.count = table, first, count

    def __len__(self) -> int:
        return self.count

    def __contains__(self, name: Value) -> bool:
        return name in self.table

    def __getitem__(self, name: Value) -> Value:
        if isinstance(name, slice):
            return self._take(name)
        if isinstance(name, list):
            return _Frame({each: self.table[each] for each in name}, self.first, self.count)
        column = self.table[name]
        if column is None:
            return _unknown("column of texts")
        return _Series(column, self.first, None, self.dates)

    def __getattr__(self, name: str) -> Value:
        return self[name] if name in self.table else _unknown(name)

    def drop(self, labels: Value = None, axis: Value = 0, columns: Value = None) -> Value:
        labels = labels if axis in (1, "columns") else columns
        labels = [labels] if isinstance(labels, str) else labels
        return self[[name for name in self.table if name not in labels]]

    @property
    def columns(self) -> Value:
        return list(self.table)

    @property
    def shape(self) -> Value:
        return len(self), len(self.table)

    @property
    def values(self) -> Value:
        return np.column_stack(list(self.table.values()))

    @property
    def loc(self) -> _Indexer:
        return _Indexer(self._by_label)

    at = loc

    def _by_label(self, index: Value) -> Value:
        if not isinstance(index, tuple):
            return self._take(self._places(index))
        part = self if isinstance(index[1], slice) and index[1] == slice(None) else self[index[1]]
        return part._take(self._places(index[0]))

    def _take(self, rows: Value) -> Value:
        if isinstance(rows, tuple):
            names = self.columns
            wanted = [names[at] for at in rows[1]] if isinstance(rows[1], list) else names[rows[1]]
            return self[wanted]._take(rows[0])
        if isinstance(rows, _SEVERAL):
            parts = {name: c[rows] if _is_array(c) else None for name, c in self.table.items()}
            count = len(next(part for part in parts.values() if part is not None))
            return _Frame(parts, self._first_of(rows), count)
        hidden = _unknown("column of texts")
        found = {name: hidden if c is None else c[rows] for name, c in self.table.items()}
        is_numeric = all(_is_array(c) and c.dtype.kind in "iuf" for c in self.table.values())
        numbers = list(found.values())
        row: Value = _Series(np.array(numbers) if is_numeric else numbers, None, tuple(found))
        row.name = self.index[rows]
        return row


def _is_array(column: Value) -> bool:
    return isinstance(column, np.ndarray)


def _like(model: Value, items: Value) -> Value:
    return np.array(items) if isinstance(model, np.ndarray) else items


def _first_label(rows: Value) -> int | None:
    labels = rows.index.to_numpy()
    counts_up = labels.dtype.kind == "i" and len(labels) and (np.diff(labels) == 1).all()
    return int(labels[0]) if counts_up else None


def _dates(labels: Value) -> Value:
    return sys.modules["pandas"].DatetimeIndex(labels) if labels.dtype.kind == "M" else None


def _column(column: Value) -> Value:
    is_usable = column.dtype.kind in "biuf" or (column.dtype.kind == "O" and column.nunique() <= 32)
    return column.to_numpy() if is_usable else _dates(column)


def _names(series: Value) -> tuple[str, ...] | None:
    is_row = len(series) <= 64 and all(isinstance(label, str) for label in series.index)
    return tuple(series.index) if is_row else None


def _table(frame: Value) -> dict[Value, Value]:
    return {name: _column(column) for name, column in frame.items()}


_LABELS = {
    "first": _first_label,
    "dates": lambda rows: _dates(rows.index) if rows.index.is_unique else None,
}
_PARTS = {field: lambda dates, field=field: np.asarray(getattr(dates, field)) for field in _FIELDS}
ADAPTORS["pandas", "DatetimeIndex"] = Adaptor(_DateIndex, {"count": len, **_PARTS})
ADAPTORS["pandas", "DataFrame"] = Adaptor(_Frame, {"table": _table, "count": len, **_LABELS})
ADAPTORS["pandas", "Series"] = Adaptor(_Series, {"numbers": _column, "names": _names, **_LABELS})
