"""The Logbook's rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby

import numpy as np

from deap_policy.support.deap_types import Logbook, Member, Row, Statistics
from deap_policy.support.states import State

TABLE = ("gen", "evals", "std", "min", "avg", "max")
COUNTS = ("gen", "evals", "nevals")  # Chapters repeat these.

_NUMBER_WIDTH = 8


class Table:
    """Prints the generation table, a row at a time."""

    def resume(self, logbook: Logbook) -> None:
        """Print the header and the last row of a run that goes on."""
        lines = logbook.stream.split("\n")
        print(f"Resuming after generation {logbook[-1]['gen']}.")
        print("\n".join([*lines[: -len(logbook)], lines[-1]]))

    def add(self, logbook: Logbook) -> None:
        """Print the latest row."""
        print(logbook.stream, flush=True)

    def close(self, logbook: Logbook) -> None:
        """Print whatever has been held back."""


def new_logbook(stats: Statistics | None) -> Logbook:
    """Return an empty Logbook that prints the generation table and the user's statistics."""
    logbook = Logbook()
    logbook.goal = logbook.stop_reason = None
    logbook.solved = logbook.interrupted = False
    logbook.header = list(dict.fromkeys([*TABLE, *(stats.fields if stats else ())]))
    logbook.columns_len = [
        len(name) if name in TABLE[:2] else max(len(name), _NUMBER_WIDTH) for name in logbook.header
    ]
    chapters: Mapping[str, Statistics] = stats if isinstance(stats, Mapping) else {}
    for name, chapter in chapters.items():
        logbook.chapters[name].header = list(chapter.fields)
    return logbook


def summarise(population: Sequence[Member], objective: int = 0) -> dict[str, float]:
    """Return the statistics of one objective, over the individuals that have a finite score."""
    scores = np.array([individual.fitness.wvalues[objective] for individual in population])
    scores = scores[np.isfinite(scores)] / population[0].fitness.weights[objective]
    figures: tuple[Callable[[np.ndarray], float], ...] = (np.std, np.min, np.mean, np.max)
    summary = {
        n: float(f(scores)) if len(scores) else math.nan
        for n, f in zip(TABLE[2:], figures, strict=True)
    }
    return summary | {"failed": len(population) - len(scores)}


def record(
    logbook: Logbook, population: Sequence[Member], stats: Statistics | None, columns: Row
) -> None:
    """Add a generation's row. Objectives after the first, and `MultiStatistics`, get chapters."""
    weights = population[0].fitness.weights
    row: dict[str, State] = {name: columns.pop(name) for name in TABLE[:2]} | summarise(population)
    best, extreme = (np.fmax, "max") if weights[0] > 0 else (np.fmin, "min")
    row["best"] = float(best(row[extreme], logbook[-1]["best"] if logbook else math.nan))
    row |= {"nevals": row["evals"], **columns}
    row |= {f"objective {n + 1}": summarise(population, n) for n in range(1, len(weights))}
    add_row(logbook, row | (stats.compile(population) if stats else {}))


def add_row(logbook: Logbook, row: Mapping[str, State]) -> None:
    """Do what `Logbook.record` does, but never let the row's `avg` overwrite a chapter's own."""
    plain = {name: value for name, value in row.items() if not isinstance(value, dict)}
    logbook.append(plain)
    counts = {name: plain[name] for name in COUNTS if name in plain}
    for name, chapter in row.items():
        if isinstance(chapter, dict):
            add_row(logbook.chapters[name], counts | chapter)


def logbook_state(logbook: Logbook, count: int) -> dict[str, State]:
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


def load_logbook_state(logbook: Logbook, state: Mapping[str, State]) -> None:
    """Replace the rows of a Logbook and of its chapters."""
    logbook.clear()
    for block in state["blocks"]:
        columns = map(_expanded, block.values())
        logbook.extend(dict(zip(block, row, strict=True)) for row in zip(*columns, strict=True))
    for name, chapter in state["chapters"].items():
        load_logbook_state(logbook.chapters[name], chapter)


def _compactly(values: tuple[State, ...]) -> State:
    kinds = set(map(type, values))
    if kinds in ({int}, {float}, {np.float64}):
        return np.array(values)
    if kinds == {np.ndarray} and len({(each.shape, each.dtype) for each in values}) == 1:
        return {"stacked": np.array(values)}
    return values


def _expanded(column: State) -> Sequence[State]:
    if isinstance(column, dict):
        return list(column["stacked"])
    return column.tolist() if isinstance(column, np.ndarray) else column
