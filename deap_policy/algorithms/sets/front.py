"""The Pareto front: the policies that no other beats in every objective at once."""

from dataclasses import dataclass

import moocore
import numpy as np


@dataclass(frozen=True)
class Front:
    """The `Arrangement` of trade-offs.

    Attributes:
        reference: The qualities from which the hypervolume is measured.
        size: The most members that the set may have.
    """

    reference: tuple[float, ...]
    size: int

    def members(self, qualities: np.ndarray, behaviours: np.ndarray) -> np.ndarray:
        """Return rows that are spread evenly over the front, by falling first objective."""
        elites = self.elites(qualities, behaviours)
        kept = elites[_spread_out(qualities[elites], self.size)] if len(elites) else elites
        return kept[np.argsort(-qualities[kept, 0], kind="stable")]

    def elites(self, qualities: np.ndarray, behaviours: np.ndarray) -> np.ndarray:
        """Return the rows that no other dominates. Of equal ones, that is the first."""
        sound = np.flatnonzero(np.isfinite(qualities).all(1))
        _, firsts = np.unique(qualities[sound], axis=0, return_index=True)
        distinct = sound[np.sort(firsts)]
        if len(distinct) < 2 or qualities.shape[1] == 1:
            return distinct[np.argsort(-qualities[distinct, 0])[:1]]
        return distinct[moocore.is_nondominated(qualities[distinct], maximise=True)]

    def measures(self, qualities: np.ndarray, behaviours: np.ndarray) -> dict[str, float]:
        """Return the hypervolume: the size of the region between the reference and the front."""
        gains = qualities - self.reference
        gains = gains[(gains > 0).all(1)]
        if not len(gains) or gains.shape[1] == 1:
            return {"hypervolume": float(gains.max(initial=0))}
        return {"hypervolume": float(moocore.hypervolume(-gains, np.zeros(gains.shape[1])))}


def _spread_out(points: np.ndarray, count: int) -> list[int]:
    """Choose the best in each objective, and then always the point furthest from all chosen."""
    spans = np.ptp(points, axis=0)
    points = points / np.where(spans > 0, spans, 1)
    ends = list(dict.fromkeys(points.argmax(0).tolist()))
    chosen: list[int] = []
    gaps = np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        chosen.append(ends.pop(0) if ends else int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(points - points[chosen[-1]], axis=1))
        gaps[chosen] = -1
    return chosen
