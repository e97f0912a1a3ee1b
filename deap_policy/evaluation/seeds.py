"""Which episodes are for training, which for validation and which for tests."""

import numpy as np

from deap_policy.support.errors import check_count
from deap_policy.support.states import Part, State

TEST_SEEDS = range(1_000_000, 2_000_000)
VALIDATION_SEEDS = range(2_000_000, 3_000_000)
TRAINING_SEEDS = range(3_000_000, 2**31)


def first_seeds(seeds: range, name: str, count: int) -> tuple[int, ...]:
    """Return the first of some seeds, for a setting of this name."""
    return tuple(seeds[: check_count(name, count, most=len(seeds))])


class TrainingSeeds(Part):
    """The seeds of the current training episodes. Each round follows from its number alone."""

    STATE = ("_seed", "_round")

    def __init__(self, seed: int, count: int) -> None:
        self._seed, self._round = seed, 0
        self.resize(count)

    def resize(self, count: int) -> None:
        """Set how many seeds a round has."""
        check_count("episodes", count, most=len(VALIDATION_SEEDS))
        generator = np.random.default_rng([self._seed, self._round])
        drawn = generator.integers(TRAINING_SEEDS[0], TRAINING_SEEDS[-1], count)
        self.current: tuple[int, ...] = tuple(drawn.tolist())

    def advance(self) -> None:
        """Go on to the next round."""
        self._round += 1
        self.resize(len(self.current))

    def state_dict(self) -> dict[str, State]:
        """Return all that changes during a run."""
        return super().state_dict() | {"count": len(self.current)}

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        super().load_state_dict(state)
        self.resize(state.get("count", len(self.current)))
