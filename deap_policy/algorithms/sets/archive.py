"""The individuals that hold the cells of a grid, and how sure their scores are."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from operator import attrgetter
from typing import NamedTuple, cast

import numpy as np

from deap_policy.algorithms.sets.grid import Grid, are_sound
from deap_policy.support.errors import UsageError
from deap_policy.support.states import State
from deap_policy.weights import Individual

_NOISE_MEMORY = 0.9
_ERRORS_OF_DOUBT = 2
_QUALITY = attrgetter("quality")


class Entry(NamedTuple):
    """An individual whose fitness and behaviour are the means of so many `scorings`."""

    individual: Individual
    quality: float
    scorings: int


class Archive:
    """Holds the best few individuals of each cell, and never changes one in place.

    The first of a cell is its elite. The others have yet to prove a higher score, or take over if
    the elite turns out to have been lucky.

    Attributes:
        grid: The cells.
        depth: How many individuals a cell holds.
        noise: The standard deviation of one scoring, as repeated ones have shown it.
    """

    def __init__(self, rate: float) -> None:
        self.grid, self.depth, self.noise = Grid((), (), (), 0), 1, 0.0
        self._rate = rate
        self._cells: dict[int, list[Entry]] = {}
        self._thresholds: dict[int, float] = {}
        self._visits: Counter[int] = Counter()

    def elites(self) -> list[Individual]:
        """Return the first individual of each filled cell."""
        return [entries[0].individual for entries in self._cells.values()]

    def draw(self, count: int) -> list[Individual]:
        """Return random elites, more often from cells that few children have reached.

        Those lie at the edge of what is known, and their children are the likeliest to go beyond.
        """
        if not self._cells:
            return []
        visits = np.fromiter(map(self._visits.__getitem__, self._cells), float, len(self._cells))
        bounds = np.cumsum(1 / np.sqrt(1 + visits))
        drawn = bounds.searchsorted([bounds[-1] * random.random() for _ in range(count)])
        cells = np.fromiter(self._cells, np.int64, len(self._cells))[drawn].tolist()
        return [self._cells[cell][0].individual for cell in cells]

    def rarest(self, behaviours: np.ndarray, count: int) -> list[int]:
        """Return the rows of the behaviours whose cells the fewest children have reached."""
        visits = [self._visits[cell] for cell in self.grid.numbers(behaviours).tolist()]
        return np.argsort(visits, kind="stable")[:count].tolist()

    def everyone(self) -> list[Entry]:
        """Return the entries of all cells."""
        return [entry for entries in self._cells.values() for entry in entries]

    def coverage(self) -> float:
        """Return the share of cells that are filled."""
        return len(self._cells) / math.prod(self.grid.cells)

    def measures(self) -> dict[str, float]:
        """Return the coverage and the QD score."""
        return self.grid.measures_of(np.array([each[0].quality for each in self._cells.values()]))

    def add(
        self, children: Sequence[Individual], qualities: np.ndarray, behaviours: np.ndarray
    ) -> np.ndarray:
        """Take in scored individuals, and return what each has added: above 0, or nothing.

        That is how far it passes its cell's threshold, which then moves towards its quality. But
        to reach a cell for the first time is worth more than any such gain.
        """
        sound = np.flatnonzero(are_sound(qualities, behaviours))
        cells, thresholds = self.grid.numbers(behaviours[sound]).tolist(), self._thresholds
        qualities = qualities[sound]
        self._visits.update(cells)
        passed = qualities - [thresholds.get(cell, math.nan) for cell in cells]
        bonus = 1 + np.nanmax(passed, initial=0) - qualities.min()
        gains = np.full(len(children), -np.inf)
        gains[sound] = np.where(np.isnan(passed), qualities + bonus, passed)
        for index, cell, quality in zip(sound.tolist(), cells, qualities.tolist(), strict=True):
            threshold = thresholds.get(cell, min(quality, self.grid.offset))
            thresholds[cell] = threshold + self._rate * max(0, quality - threshold)
            self._place(Entry(children[index], quality, 1), cell)
        return gains

    def least_known(self, count: int) -> list[tuple[int, Entry]]:
        """Return, with their cells, the least often scored of those who score best in a cell."""
        if not count:
            return []
        claims = [(cell, max(each, key=_QUALITY)) for cell, each in self._cells.items()]
        return heapq.nsmallest(count, claims, key=lambda claim: claim[1].scorings)

    def revise(self, known: Sequence[tuple[int, Entry]], twins: Sequence[Individual]) -> None:
        """Replace what `least_known` gave by newly scored clones, wherever they now belong."""
        revised, variances = [], []
        for (cell, old), twin in zip(known, twins, strict=True):
            self._cells[cell] = [entry for entry in self._cells[cell] if entry is not old]
            if not self._cells[cell]:
                del self._cells[cell]
            share, surprise = 1 / (old.scorings + 1), twin.fitness.wvalues[0] - old.quality
            before, now = behaviours_of([old.individual, twin])
            if math.isfinite(surprise) and np.isfinite(now).all():
                twin.behaviour = before + share * (now - before)
                pairs = zip(old.individual.fitness.wvalues, twin.fitness.wvalues, strict=True)
                twin.fitness.wvalues = tuple(mean + share * (new - mean) for mean, new in pairs)
                revised.append(Entry(twin, twin.fitness.wvalues[0], old.scorings + 1))
                variances.append(surprise**2 * (1 - share))
        if variances:
            self.noise += (1 - _NOISE_MEMORY) * (math.sqrt(np.mean(variances)) - self.noise)
        self._place_all(revised)
        for cell, _ in known:  # A threshold that luck has raised would keep the emitters away.
            best = self._cells[cell][0].quality if cell in self._cells else self.grid.offset
            self._thresholds[cell] = min(self._thresholds.get(cell, self.grid.offset), best)

    def move_to(self, grid: Grid) -> None:
        """Take another grid, and put everyone in their cell of that."""
        if grid != self.grid:
            entries, self.grid, self._cells = self.everyone(), grid, {}
            self._place_all(entries)
            self._thresholds = {cell: each[0].quality for cell, each in self._cells.items()}
            self._visits.clear()

    def state_dict(self) -> dict[str, State]:
        """Return all that changes during a run."""
        entries = self.everyone()
        return {
            "grid": astuple(self.grid),
            "noise": self.noise,
            "cells": np.array([(cell, len(each)) for cell, each in self._cells.items()]),
            "individuals": [entry.individual for entry in entries],
            "scorings": np.array([entry.scorings for entry in entries]),
            "visits": np.array([list(self._visits), list(self._visits.values())]),
            "tried": np.array(list(self._thresholds)),
            "thresholds": np.array(list(self._thresholds.values())),
        }

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        self.grid, self.noise = Grid(*state["grid"]), state["noise"]
        pairs = zip(state["individuals"], state["scorings"].tolist(), strict=True)
        entries = (Entry(each, each.fitness.wvalues[0], scorings) for each, scorings in pairs)
        self._cells = {
            cell: [next(entries) for _ in range(count)] for cell, count in state["cells"].tolist()
        }
        self._visits = Counter(dict(state["visits"].T.tolist()))
        tried, thresholds = state["tried"].tolist(), state["thresholds"].tolist()
        self._thresholds = dict(zip(tried, thresholds, strict=True))

    def _place_all(self, entries: Sequence[Entry]) -> None:
        if entries:
            cells = self.grid.numbers(behaviours_of([entry.individual for entry in entries]))
            for entry, cell in zip(entries, cells.tolist(), strict=True):
                self._place(entry, cell)

    def _place(self, entry: Entry, cell: int) -> None:
        entries = self._cells.setdefault(cell, [])
        if len(entries) < self.depth or self._cautious(entry) >= self._cautious(entries[-1]):
            entries.insert(0, entry)  # It wins a tie, which lets the search drift over a plateau.
            entries.sort(key=self._cautious, reverse=True)
            del entries[self.depth :]

    def _cautious(self, entry: Entry) -> float:
        """Return the quality less what luck may have added, so that a proven score wins."""
        return entry.quality - _ERRORS_OF_DOUBT * self.noise / math.sqrt(entry.scorings)


def behaviours_of(individuals: Sequence[Individual]) -> np.ndarray:
    """Return [individuals, values]. The row of one that failed may be NaN."""
    rows = [each.behaviour for each in individuals]
    if any(row is None for row in rows):
        raise UsageError(
            "MAP-Elites needs behaviours: use make_toolbox's evaluate, or let yours set "
            "individual.behaviour to an array."
        )
    return stacked(cast("list[np.ndarray]", rows))


def stacked(behaviours: Sequence[np.ndarray]) -> np.ndarray:
    """Return behaviours as rows. Where a whole batch has failed, each is a single NaN."""
    width = max(map(len, behaviours))
    return np.array(
        [each if len(each) == width else each * np.ones(width) for each in behaviours], float
    )
