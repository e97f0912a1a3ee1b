"""What a run needs of an algorithm that ends in a set of policies."""

from collections.abc import Mapping, Sequence

from deap_policy.algorithms.generation import Generation
from deap_policy.algorithms.interface import Algorithm, Profile
from deap_policy.algorithms.sets.front import Front
from deap_policy.algorithms.sets.grid import Grid
from deap_policy.weights import Individual

# Decides who belongs in a set (`members`), who is displaced by nobody (`elites`), and how good the
# set is (`measures`). Each takes qualities, which are fitness values times their weights so that
# higher is better, and behaviours, with a row for each policy.
Arrangement = Front | Grid

# Members live long. Under a scaling that kept moving, no child would resemble its parent.
_SCALING_GENERATIONS = 10


class SetAlgorithm(Algorithm):
    """An algorithm whose result is a set. A run validates, tests and saves each member.

    Attributes:
        scores_vary: Whether any score has depended on its episodes. Until then, one is enough.
    """

    scores_vary = False

    def after_scoring(self, generation: Generation) -> None:
        """Bring `scores_vary` up to date, and in due course settle the observation scaling."""
        evaluation = generation.host.evaluation
        self.scores_vary = self.scores_vary or evaluation is None or evaluation.scores_vary()
        if evaluation and generation.number == _SCALING_GENERATIONS:
            evaluation.hold_scaling()

    def arrangement(self) -> Arrangement:
        """Return the front or the grid, as the search has left it."""
        raise NotImplementedError

    def candidates(self, population: Sequence[Individual]) -> list[Individual]:
        """Return the individuals among which validation chooses the members."""
        return list(population)

    def run_defaults(self, profile: Profile) -> Mapping[str, object]:
        """Return defaults for a run's `Config`, where a set needs others than one policy does."""
        return {}
