"""Logbooks as CSV files, which load back even after a spreadsheet has saved them."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from deap_policy.algorithms.records import COUNTS, TABLE, add_row
from deap_policy.support.deap_types import Logbook, Member
from deap_policy.support.encoding import Stored
from deap_policy.support.errors import UsageError
from deap_policy.support.storage import PathLike, prepare_path, read_text, write_atomically

_WHOLE_COLUMNS = (*COUNTS, "steps", "failed")
_NUMBER_COLUMNS = {*TABLE, *_WHOLE_COLUMNS, "best", "sigma", "seconds", "validation"}
_SEPARATOR = "/"


class LogbookWriter:
    """A callback that keeps a CSV file up to date with the Logbook, row by row."""

    def __init__(self, path: PathLike) -> None:
        self._path = prepare_path(path)
        self._columns: list[str] = []
        self._rows = 0

    def __call__(self, population: Sequence[Member], logbook: Logbook) -> None:
        """Append the latest row, or write the file anew after a resume or a new column."""
        row = flat_row(logbook, -1)
        if len(logbook) == self._rows + 1 and row.keys() <= set(self._columns):
            with self._path.open("ab") as file:
                file.write(csv_bytes([[row.get(name) for name in self._columns]]))
        else:
            self._columns = _write(logbook, self._path)
        self._rows = len(logbook)


def save_logbook(logbook: Logbook, path: PathLike) -> None:
    """Write a Logbook as CSV. The columns of a chapter are named `chapter/column`."""
    _write(logbook, path)


def load_logbook(path: PathLike) -> Logbook:
    """Return the `deap.tools.Logbook` in a CSV file, or in a run directory's `logbook.csv`."""
    path = Path(path).expanduser()
    path = path / "logbook.csv" if path.is_dir() else path
    lines = read_text(path).splitlines(keepends=True)
    first, delimiter = _find_header(lines, path)
    reader = csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True)
    names = [_column_name(name) for name in next(reader)]
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise UsageError(f"{path} has two columns named {twice!r}: rename or delete one.")
    logbook = Logbook()
    for cells in reader:
        if not any(cell.strip() for cell in cells):
            continue
        where = f"{path}, line {first + reader.line_num}"
        if any(cells[len(names) :]) or _is_cut_short(
            cells, names, lines[first + reader.line_num - 1]
        ):
            raise UsageError(
                f"{where} has {len(cells)} cells, not {len(names)}: mend or delete it."
            )
        row: dict[str, Stored] = {}
        for name, cell in zip(names, [*cells, *[""] * len(names)], strict=False):
            *chapters, column = name.split(_SEPARATOR)
            target = row
            for chapter in chapters:
                target = target.setdefault(chapter, {})
            if name:
                target[column] = _value(cell.strip(), name, delimiter, where)
        if row["gen"] is None or (logbook and row["gen"] <= logbook[-1]["gen"]):
            raise UsageError(
                f"{where} does not continue the generations: sort by gen, or delete it."
            )
        add_row(logbook, row)
    logbook.header = [name for name in TABLE if name in names] if "avg" in names else None
    return logbook


def flat_row(logbook: Logbook, index: int) -> dict[str, Stored]:
    """Return one row, with the columns of its chapters."""
    row = dict(logbook[index])
    for title, chapter in logbook.chapters.items():
        for name, value in flat_row(chapter, index).items() if chapter else ():
            if name not in COUNTS:
                row[f"{title}{_SEPARATOR}{name}"] = value
    return row


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Return rows as CSV in which no text can act as a spreadsheet formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _write(logbook: Logbook, path: PathLike) -> list[str]:
    rows = [flat_row(logbook, index) for index in range(len(logbook))]
    columns = list(dict.fromkeys(name for row in rows for name in row))
    write_atomically(
        path, csv_bytes([columns, *([row.get(name) for name in columns] for row in rows)])
    )
    return columns


def _cell(value: object) -> object:
    if isinstance(value, str):
        # An apostrophe also marks text that would otherwise load as something else.
        is_plain = value[:1].isalpha() and value == value.strip() and _number(value) is None
        return value if is_plain else f"'{value}"
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return (
        json.dumps(value, default=np.ndarray.tolist) if isinstance(value, list | tuple) else value
    )


def _find_header(lines: list[str], path: Path) -> tuple[int, str]:
    for index, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if len(cells) > 1 and "gen" in map(_column_name, cells):
                return index, delimiter
    raise UsageError(f"{path} has no header row with a gen column: pass a run's logbook.csv.")


def _is_cut_short(cells: list[str], names: list[str], line: str) -> bool:
    # Spreadsheets may drop empty cells at the end of a row, but they do end the row.
    return len(cells) < len(names) and not line.endswith(("\n", "\r"))


def _column_name(cell: str) -> str:
    name = cell.strip()
    return name.lower() if name.lower() in _NUMBER_COLUMNS else name.removeprefix("'")


def _value(cell: str, name: str, delimiter: str, where: str) -> object:
    if not cell:
        return None
    is_ours = name in _NUMBER_COLUMNS
    if cell.startswith("'") and not is_ours:
        return cell[1:]
    text = cell.removeprefix("'").replace("\N{MINUS SIGN}", "-")
    if cell.startswith("["):
        try:
            return np.array(json.loads(cell))
        except ValueError:
            pass
    # Where commas do not separate cells, they are decimal marks.
    number = _number(
        text if delimiter == "," else re.sub(r"^(-?\d+),(\d+(e.*)?)$", r"\1.\2", text, flags=re.I)
    )
    is_grouped = re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text)
    if name in _WHOLE_COLUMNS and number is not None:
        number = (
            int(number) if math.isfinite(number) and number % 1 == 0 and not is_grouped else None
        )
    if number is None and is_ours:
        raise UsageError(
            f"{where}: {name} is {cell!r}, which is not a plain number: "
            "save it without thousands separators, units or notes."
        )
    return cell if number is None else number


def _number(text: str) -> float | None:
    try:
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    except ValueError:
        return None
