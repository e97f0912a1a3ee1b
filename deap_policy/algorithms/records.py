"""The Logbook's rows."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from deap import tools

TABLE = ("gen", "evals", "std", "min", "avg", "max")
COUNTS = ("gen", "evals", "nevals")  # Chapters repeat these.

_NUMBER_WIDTH = 8


def new_logbook(stats: Any) -> Any:
    """Return an empty Logbook that prints the generation table and the user's statistics."""
    logbook = tools.Logbook()
    logbook.header = list(dict.fromkeys([*TABLE, *(stats.fields if stats else ())]))
    logbook.columns_len = [
        len(name) if name in TABLE[:2] else max(len(name), _NUMBER_WIDTH) for name in logbook.header
    ]
    for name, chapter in stats.items() if isinstance(stats, Mapping) else ():
        logbook.chapters[name].header = list(chapter.fields)
    return logbook


def summarise(population: Sequence[Any], objective: int = 0) -> dict[str, float]:
    """Return the statistics of one objective, over the individuals that have a finite score."""
    scores = np.array([individual.fitness.wvalues[objective] for individual in population])
    scores = scores[np.isfinite(scores)] / population[0].fitness.weights[objective]
    figures: tuple[Any, ...] = (np.std, np.min, np.mean, np.max)
    summary = {
        n: float(f(scores)) if len(scores) else math.nan
        for n, f in zip(TABLE[2:], figures, strict=True)
    }
    return summary | {"failed": len(population) - len(scores)}


def record(logbook: Any, population: Sequence[Any], stats: Any, **columns: Any) -> None:
    """Add a generation's row. Objectives after the first, and `MultiStatistics`, get chapters."""
    weights = population[0].fitness.weights
    row = {name: columns.pop(name) for name in TABLE[:2]} | summarise(population)
    best, extreme = (np.fmax, "max") if weights[0] > 0 else (np.fmin, "min")
    row["best"] = float(best(row[extreme], logbook[-1]["best"] if logbook else math.nan))
    row |= {"nevals": row["evals"], **columns}
    row |= {f"objective {n + 1}": summarise(population, n) for n in range(1, len(weights))}
    add_row(logbook, row | (stats.compile(population) if stats else {}))


def add_row(logbook: Any, row: Mapping[str, Any]) -> None:
    """Do what `Logbook.record` does, but never let the row's `avg` overwrite a chapter's own."""
    plain = {name: value for name, value in row.items() if not isinstance(value, dict)}
    logbook.append(plain)
    counts = {name: plain[name] for name in COUNTS if name in plain}
    for name, chapter in row.items():
        if isinstance(chapter, dict):
            add_row(logbook.chapters[name], counts | chapter)


def logbook_state(logbook: Any, count: int) -> dict[str, Any]:
    """Return the first rows of a Logbook and of its chapters, as plain data.

    Runs of rows with the same names are stored by column, and numbers as arrays: as text, a long
    Logbook would be slow to write, and too large for a file's header.
    """
    blocks = []
    for names, rows in groupby(logbook[:count], tuple):
        columns = zip(*(row.values() for row in rows), strict=True)
        blocks.append(dict(zip(names, map(_compactly, columns), strict=True)))
    chapters = {name: logbook_state(chapter, count) for name, chapter in logbook.chapters.items()}
    return {"blocks": blocks, "chapters": chapters}


def load_logbook_state(logbook: Any, state: Mapping[str, Any]) -> None:
    """Replace the rows of a Logbook and of its chapters."""
    logbook.clear()
    for block in state["blocks"]:
        columns = [c.tolist() if isinstance(c, np.ndarray) else c for c in block.values()]
        logbook.extend(dict(zip(block, row, strict=True)) for row in zip(*columns, strict=True))
    for name, chapter in state["chapters"].items():
        load_logbook_state(logbook.chapters[name], chapter)


def _compactly(values: tuple[Any, ...]) -> Any:
    return np.array(values) if set(map(type, values)) in ({int}, {float}, {np.float64}) else values
