"""MAP-Elites: the best policy for each way of behaving."""

import math
import random
from collections.abc import Mapping, Sequence
from typing import Annotated, Self

import numpy as np

from deap_policy.algorithms.generation import Generation
from deap_policy.algorithms.hosts import LoopToolbox
from deap_policy.algorithms.interface import Profile
from deap_policy.algorithms.sets.archive import Archive, behaviours_of
from deap_policy.algorithms.sets.emitters import EMITTER_CHILDREN, Emitter, along_lines, roaming
from deap_policy.algorithms.sets.grid import Grid, are_sound, usual_cells
from deap_policy.algorithms.sets.interface import SetAlgorithm
from deap_policy.operators.noise import mean_sigma
from deap_policy.support.errors import UsageError, check_count, check_number
from deap_policy.support.settings import Setting
from deap_policy.weights import Individual, clone, layout_of

_EMITTED_SHARE = 0.4

# Elites are tied to their fitness, so an exploration that has to get worse first is left to scouts.
_SCOUTS_SHARE, _MOST_ROAMING, _ROAMING_PER_GAP = 0.03, 0.6, 2.5

_NOISY_DEPTH = 3
_RESCORED_SHARE = 0.5  # Of the number of children.
_MOST_CELLS = 10**15


class MAPElites(SetAlgorithm):
    """Fills each cell of a grid of behaviours with the best policy that it can find for it.

        score random individuals, and put each in the cell of its behaviour
        repeat:
            children = some from each CMA-ES emitter, from pairs of elites, and from the scouts
            score them, and again the elites whose scores are least sure
            move those elites to the cells of their mean behaviour
            keep each child that is better than what its cell holds
            scouts = the children in the least visited cells, however they scored

    The population is the elites, one for each filled cell. It calls the slots `population`,
    `from_vector`, `map` and `evaluate`. Mouret and Clune, "Illuminating Search Spaces by Mapping
    Elites".
    """

    SLOTS = ("population", "from_vector")

    population = 150
    cells: Annotated[
        tuple[int, ...] | None,
        Setting("The cells along each value of the behaviour; by default up to 400 in all."),
    ] = None
    low: Annotated[
        tuple[float, ...] | None,
        Setting("Where the grid begins, for each value; by default it follows the search."),
    ] = None
    high: Annotated[
        tuple[float, ...] | None,
        Setting("Where the grid ends, for each value; by default it follows the search."),
    ] = None
    offset: Annotated[
        float | None,
        Setting("The fitness that adds nothing to the QD score; by default generation 0's worst."),
    ] = None
    sigma: Annotated[
        float | None, Setting("The first standard deviation of the noise.", (0.01, 1), least=1e-9)
    ] = None
    emitters: Annotated[
        int | None,
        Setting(
            "The CMA-ES emitters, of 30 children each; by default for up to 40% of all.", least=0
        ),
    ] = None
    threshold_rate: Annotated[
        float,
        Setting(
            "How fast emitters tire of a cell: 1 is CMA-ME, and less is CMA-MAE.",
            (0.01, 1),
            least=0,
            most=1,
        ),
    ] = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.emitters or 0) * EMITTER_CHILDREN > self.size:
            raise UsageError(
                f"Each emitter has {EMITTER_CHILDREN} children, and a population of {self.size} "
                f"has no room for {self.emitters}: raise population, or lower emitters."
            )
        if math.prod(check_count("Each of cells", n) for n in self.cells or ()) > _MOST_CELLS:
            raise UsageError(f"A grid has at most {_MOST_CELLS:.0e} cells: lower cells.")
        for bound in (*(self.low or ()), *(self.high or ())):
            check_number("Each of low and high", bound)
        if not all(low < high for low, high in zip(self.low or (), self.high or (), strict=False)):
            raise UsageError(f"Each of low must be below high, unlike {self.low} and {self.high}.")

    def completed(self, profile: Profile) -> Self:
        """Choose sigma, so that the run records it."""
        return self if profile.has_start else self.filled(sigma=_usual_sigma(profile.parameters))

    def run_defaults(self, profile: Profile) -> Mapping[str, object]:
        """Return fewer episodes than one policy gets, as there are hundreds to play."""
        if profile.is_cheap:
            return {
                "population": 600,
                "episodes": 3,
                "validation_episodes": 100,
                "test_episodes": 50,
            }
        return {"episodes": 1, "validation_episodes": 10, "test_episodes": 10}

    def start(self, toolbox: LoopToolbox) -> None:
        """Make an empty archive, and the emitters."""
        if self.sigma is not None:
            toolbox.noise.sigma = self.sigma
        sigma = mean_sigma(toolbox.noise.first)
        count = (
            int(_EMITTED_SHARE * self.size) // EMITTER_CHILDREN
            if self.emitters is None
            else self.emitters
        )
        self._scouts: list[Individual] = []
        self.archive = Archive(self.threshold_rate)
        size = layout_of(toolbox.noise.centre).size
        self._emitters = [Emitter(size, sigma) for _ in range(count)]

    def step(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Score children, add them to the archive, and return its elites."""
        archive, toolbox = self.archive, generation.toolbox
        broods = (
            self._breed(population, mean_sigma(toolbox.noise.first)) if generation.number else []
        )
        children = [toolbox.from_vector(row) for brood in broods for row in brood] or population
        known = archive.least_known(math.ceil(_RESCORED_SHARE * self.size) * self.scores_vary)
        twins = [clone(entry.individual) for _, entry in known]
        generation.score(children + twins)
        self.after_scoring(generation)
        archive.depth = _NOISY_DEPTH if self.scores_vary else 1
        archive.revise(known, twins)

        behaviours = behaviours_of(children)
        qualities = np.array([each.fitness.wvalues[0] for each in children])
        if len(sound := np.flatnonzero(are_sound(qualities, behaviours))):
            weight = children[0].fitness.weights[0]
            archive.move_to(self._grid_for(qualities[sound], behaviours[sound], weight))
            gains = archive.add(children, qualities, behaviours)
            for place, (emitter, brood) in enumerate(zip(self._emitters, broods, strict=False)):
                emitter.tell(brood, gains[place * len(brood) : (place + 1) * len(brood)])
            rarest = archive.rarest(behaviours[sound], math.ceil(_SCOUTS_SHARE * self.size))
            self._scouts = [children[index] for index in sound[rarest]]
        generation.log(failed=len(children) - len(sound), **archive.measures())
        return archive.elites() or children  # While every episode fails, the search goes on blind.

    def arrangement(self) -> Grid:
        """Return the grid."""
        return self.archive.grid

    def candidates(self, population: Sequence[Individual]) -> list[Individual]:
        """Return the elites, and those who stand behind them."""
        return [entry.individual for entry in self.archive.everyone()]

    def _breed(self, elites: list[Individual], sigma: float) -> list[np.ndarray]:
        """Return the weights of children: each emitter's, those along lines, and the scouts'."""
        emitters = len(self._emitters)
        left = self.size - EMITTER_CHILDREN * emitters
        share = min(_MOST_ROAMING, _ROAMING_PER_GAP * (1 - self.archive.coverage()))
        roamers = int(share * left) if self._scouts else 0
        count = emitters + left - roamers
        parents = self.archive.draw(count) or random.choices(elites, k=count)
        return [
            *(each.ask(parent) for each, parent in zip(self._emitters, parents, strict=False)),
            along_lines(parents[emitters:], elites, sigma),
            roaming(self._scouts, roamers, sigma),
        ]

    def _grid_for(self, qualities: np.ndarray, behaviours: np.ndarray, weight: float) -> Grid:
        if (grid := self.archive.grid).cells:
            is_fixed = self.low and self.high
            return grid if is_fixed else grid.widened(behaviours, not self.low, not self.high)
        values = behaviours.shape[1]
        for name in ("cells", "low", "high"):
            if (given := getattr(self, name)) is not None and len(given) != values:
                raise UsageError(
                    f"A behaviour has {values} values, but {name} has {len(given)}: give one "
                    "for each, or pass another behaviour=."
                )
        low = self.low or np.minimum(behaviours.min(0), self.high or np.inf).tolist()
        high = self.high or np.maximum(behaviours.max(0), low).tolist()
        offset = float(qualities.min()) if self.offset is None else self.offset * weight
        return Grid(tuple(low), tuple(high), self.cells or usual_cells(values), offset)


def _usual_sigma(parameters: int) -> float:
    return min(1.0, 12 / math.sqrt(parameters))
