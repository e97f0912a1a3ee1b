"""Reading from pandas, by position or by whole-number label. These classes are walked."""

import numpy as np

from deap_policy.compiler.walk.adaptors import ADAPTORS, Adaptor
from deap_policy.compiler.walk.rules import rule
from deap_policy.compiler.walk.values import Unknown, Value
from deap_policy.compiler.walk.world import located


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

    def __getattr__(self, name: str) -> Value:
        return _unknown(name)


class _Series(_Rows):
    """A column. Of a row, `names` holds the labels."""

    def __init__(self, numbers: Value, first: Value, names: Value = None) -> None:
        self.numbers, self.first, self.names = numbers, first, names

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
        if isinstance(rows, slice | list | np.ndarray):
            return _Series(found, self._first_of(rows), self.names and self.names[rows])
        return found

    def get(self, label: Value, default: Value = None) -> Value:
        return self[label] if label in self else default

    def astype(self, dtype: Value) -> "_Series":
        return _Series(np.array(self.numbers, dtype), self.first, self.names)

    def tolist(self) -> Value:
        return self.values.tolist()

    to_list = tolist

    def to_dict(self) -> Value:
        return (
            dict(zip(self.names, self.tolist(), strict=True)) if self.names else _unknown("to_dict")
        )

    def item(self) -> Value:
        return self.values.item()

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
    """A frame. Its `table` has None for a column that no step could use, such as one of dates."""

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
        return (
            _unknown("column of dates or texts") if column is None else _Series(column, self.first)
        )

    def __getattr__(self, name: str) -> Value:
        return self[name] if name in self.table else _unknown(name)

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
        if isinstance(rows, slice | list | np.ndarray):
            parts = {name: None if c is None else c[rows] for name, c in self.table.items()}
            count = len(next(part for part in parts.values() if part is not None))
            return _Frame(parts, self._first_of(rows), count)
        hidden = _unknown("column of dates or texts")
        found = {name: hidden if c is None else c[rows] for name, c in self.table.items()}
        is_numeric = all(c is not None and c.dtype.kind in "iuf" for c in self.table.values())
        numbers = list(found.values())
        return _Series(np.array(numbers) if is_numeric else numbers, None, tuple(found))


def _like(model: Value, items: Value) -> Value:
    return np.array(items) if isinstance(model, np.ndarray) else items


def _first_label(rows: Value) -> int | None:
    labels = rows.index.to_numpy()
    counts_up = labels.dtype.kind == "i" and len(labels) and (np.diff(labels) == 1).all()
    return int(labels[0]) if counts_up else None


def _column(column: Value) -> np.ndarray | None:
    is_usable = column.dtype.kind in "biuf" or (column.dtype.kind == "O" and column.nunique() <= 32)
    return column.to_numpy() if is_usable else None


def _names(series: Value) -> tuple[str, ...] | None:
    is_row = len(series) <= 64 and all(isinstance(label, str) for label in series.index)
    return tuple(series.index) if is_row else None


ADAPTORS["pandas", "Series"] = Adaptor(
    _Series, {"numbers": lambda series: series.to_numpy(), "first": _first_label, "names": _names}
)
ADAPTORS["pandas", "DataFrame"] = Adaptor(
    _Frame,
    {
        "table": lambda frame: {name: _column(column) for name, column in frame.items()},
        "first": _first_label,
        "count": len,
    },
)
