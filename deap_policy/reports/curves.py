"""From a Logbook, ours or stock DEAP's, to the numbers that a plot draws."""

import numpy as np

from deap_policy.support.deap_types import Logbook
from deap_policy.support.errors import UsageError, check_choice, hint

X_AXES = {"gen": "generation", "steps": "environment steps", "seconds": "seconds"}

# A curve is noisy if its line travels its own height this many times, over at least so many rows.
_NOISY_TRAVEL, _NOISY_ROWS = 6, 30
_WINDOWS_PER_CURVE = 10


def x_values(logbook: Logbook, x: str) -> np.ndarray:
    """Return each row's place on the horizontal axis."""
    check_choice("x", x, X_AXES)
    if not isinstance(logbook, Logbook) or not logbook:
        raise UsageError("Plots need a Logbook with at least one row, such as load_logbook(path).")
    if x == "gen" and x not in logbook[0]:
        return np.arange(len(logbook))
    if not np.isfinite(values := column(logbook, x, 0)).all():
        raise UsageError(f'The Logbook does not have {x} in every row: plot against "gen".')
    return values


def rows_of(logbook: Logbook, chapter: str | None, objective: int) -> Logbook:
    """Return the Logbook or its chapter, whichever holds the statistics asked for."""
    chapters = logbook.chapters
    if chapter is not None:
        check_choice("chapter", chapter, list(chapters))
        return chapters[chapter]
    if (title := f"objective {objective + 1}") in chapters:
        return chapters[title]
    if chapters and not {"avg", "min", "max"} & logbook[0].keys():
        return chapters.get("fitness", next(iter(chapters.values())))
    if objective and np.size(logbook[0].get("avg", 0)) <= objective:
        raise UsageError(f"The Logbook has no objective of index {objective}: the first is 0.")
    return logbook


def column(logbook: Logbook, name: str, objective: int) -> np.ndarray:
    """Return a column, with NaN where a row has no finite value."""
    # DEAP's statistics give an array for each row when they are taken with axis=0.
    values = np.array(
        [np.ravel(v)[objective if np.size(v) > 1 else 0] for v in logbook.select(name)], float
    )
    return np.where(np.isfinite(values), values, np.nan)


def curve(logbook: Logbook, x: str, y: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of the column `y`, which may be written `chapter/column`."""
    xs = x_values(logbook, x)
    chapter, _, name = y.rpartition("/")
    ys = column(rows_of(logbook, chapter or None, 0), name, 0)
    if not (known := np.isfinite(ys)).any():
        raise UsageError(f"A Logbook has no column {y!r}.{hint(y, list(logbook[0]))}")
    return xs[known], ys[known]


def is_noisy(values: np.ndarray) -> bool:
    """Say whether a curve jumps about so much that its course is hard to see."""
    known = values[np.isfinite(values)]
    return len(known) >= _NOISY_ROWS and abs(np.diff(known)).sum() > _NOISY_TRAVEL * np.ptp(known)


def smoothed(values: np.ndarray) -> np.ndarray:
    """Return a moving average. Its window opens slowly, as runs improve fastest at the start."""
    rows, is_known = np.arange(len(values)), np.isfinite(values)
    reach = np.minimum(rows // 3, len(values) // (2 * _WINDOWS_PER_CURVE) + 1)
    first, last = rows - reach, np.minimum(rows + reach + 1, len(values))
    sums, counts = (np.cumsum([0, *each]) for each in (np.where(is_known, values, 0), is_known))
    means = (sums[last] - sums[first]) / np.maximum(counts[last] - counts[first], 1)
    return np.where(is_known, means, np.nan)
