"""The table that tells how a configured run is going."""

from deap_policy.algorithms.records import Table
from deap_policy.runs.keeper import Keeper
from deap_policy.support.deap_types import Logbook

_LAYOUT = "{:<7} {:>15} {:>9} {:>11} {:>11} {:>11}"

_OF_SETS = ("hypervolume", "coverage", "qd_score")

# A row is due once the generations have grown by this factor, or after this long. So a thousand
# generations make about 40 rows, and a million about 80.
_GROWTH, _LONGEST_SILENCE, _SILENT_SHARE = 1.2, 30.0, 0.05


class ProgressTable(Table):
    """Prints steps, seconds and the best validation score so far, ever more rarely."""

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._printed: tuple[float, float] | None = None

    def resume(self, logbook: Logbook) -> None:
        """Say where the run goes on."""
        print(f"Resuming after generation {logbook[-1]['gen']}.")
        self._print(logbook)

    def add(self, logbook: Logbook) -> None:
        """Print the latest row, if one is due."""
        row, (generation, seconds) = logbook[-1], self._printed or (0, 0)
        silence = max(_LONGEST_SILENCE, _SILENT_SHARE * seconds)
        if row["gen"] + 1 >= int(_GROWTH * generation) or row["seconds"] >= seconds + silence:
            self._print(logbook)

    def close(self, logbook: Logbook) -> None:
        """Print the last row, if it has been held back."""
        if not self._printed or self._printed[0] != logbook[-1]["gen"]:
            self._print(logbook)

    def _print(self, logbook: Logbook) -> None:
        row, score = logbook[-1], self._keeper.score
        more = [name for name in _OF_SETS if name in row]
        layout = _LAYOUT + " {:>11}" * len(more)
        if self._printed is None:
            print(layout.format("gen", "steps", "seconds", "avg", "max", "validation", *more))
        scores = (
            row["avg"],
            row["max"],
            score.mean if score else float("nan"),
            *map(row.get, more),
        )
        costs = (f"{row['steps']:,}", f"{row['seconds']:.1f}")
        print(layout.format(row["gen"], *costs, *(f"{each:.5g}" for each in scores)), flush=True)
        self._printed = row["gen"], row["seconds"]
