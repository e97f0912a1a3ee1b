"""A grid over behaviours, in which each cell belongs to the best policy that behaves so."""

import math
from dataclasses import dataclass, replace

import numpy as np

_USUAL_CELLS = 400
_LONGEST_ROW = 100
_MOST_AXES = 8  # Two cells along each of these make 256.


@dataclass(frozen=True)
class Grid:
    """The `Arrangement` of behaviours. One beyond the bounds counts for the nearest cell.

    Attributes:
        low: Where the grid begins, for each value of a behaviour.
        high: Where it ends.
        cells: How many cells lie between the two.
        offset: The quality that adds nothing to the QD score.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    cells: tuple[int, ...]
    offset: float

    def places(self, behaviours: np.ndarray) -> np.ndarray:
        """Return each behaviour's cell along each axis."""
        spans = np.subtract(self.high, self.low)
        shares = (behaviours - self.low) / np.where(spans > 0, spans, np.inf)
        return np.clip(shares * self.cells, 0, np.subtract(self.cells, 1)).astype(np.int64)

    def numbers(self, behaviours: np.ndarray) -> np.ndarray:
        """Return each behaviour's cell as one number."""
        strides = np.cumprod((1, *self.cells[:0:-1]))[::-1]
        return self.places(behaviours) @ strides

    def members(self, qualities: np.ndarray, behaviours: np.ndarray) -> np.ndarray:
        """Return the best row of each cell, from the best of all down."""
        sound = np.flatnonzero(are_sound(qualities[:, 0], behaviours))
        ranked = sound[np.argsort(-qualities[sound, 0], kind="stable")]
        _, firsts = np.unique(self.numbers(behaviours[ranked]), return_index=True)
        return ranked[np.sort(firsts)]

    elites = members

    def measures(self, qualities: np.ndarray, behaviours: np.ndarray) -> dict[str, float]:
        """Return the coverage and the QD score."""
        return self.measures_of(qualities[self.elites(qualities, behaviours), 0])

    def measures_of(self, elite_qualities: np.ndarray) -> dict[str, float]:
        """Return the share of cells that are filled, and the sum of their qualities."""
        return {
            "coverage": len(elite_qualities) / math.prod(self.cells),
            "qd_score": float(np.sum(elite_qualities - self.offset)),
        }

    def widened(self, behaviours: np.ndarray, downwards: bool, upwards: bool) -> "Grid":
        """Return a grid that reaches out to any behaviour more than half a cell beyond this one.

        A bound moves by the grid's width at most, so that one freak cannot squeeze all else.
        """
        low, high = np.array(self.low), np.array(self.high)
        slack, reach = (high - low) / self.cells / 2, np.where(high > low, high - low, np.inf)
        slack[np.equal(self.cells, 1)] = np.inf
        lowest, highest = behaviours.min(0), behaviours.max(0)
        low = np.where(downwards & (lowest < low - slack), np.maximum(lowest, low - reach), low)
        high = np.where(upwards & (highest > high + slack), np.minimum(highest, high + reach), high)
        return replace(self, low=tuple(low.tolist()), high=tuple(high.tolist()))


def usual_cells(values: int) -> tuple[int, ...]:
    """Return a grid of a few hundred cells. Of very many values, only the first are told apart."""
    axes = min(values, _MOST_AXES)
    return (min(int(_USUAL_CELLS ** (1 / axes)), _LONGEST_ROW),) * axes + (1,) * (values - axes)


def are_sound(qualities: np.ndarray, behaviours: np.ndarray) -> np.ndarray:
    """Say for each policy whether it has a place in a grid. One whose episode failed has none."""
    return np.isfinite(qualities) & np.isfinite(behaviours).all(1)
