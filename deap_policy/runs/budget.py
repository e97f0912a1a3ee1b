"""A budget of seconds: what fits into it, and a run's end on time."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from deap_policy.evaluation.assessment import Conditions, job_for
from deap_policy.evaluation.scoring import Scoring
from deap_policy.evaluation.seeds import TRAINING_SEEDS
from deap_policy.runs.config import Config
from deap_policy.support.deap_types import Logbook
from deap_policy.toolbox import PolicyToolbox
from deap_policy.weights import Individual, vector_of

_LEAST_GENERATIONS, _LEAST_POPULATION = 10, 4

_PILOT_SECONDS, _PILOT_STEPS = 0.05, (1, 3, 10, 100, 300)
_TEST_SHARE, _VALIDATION_SHARE, _MOST_RESERVED = 0.1, 0.01, 0.2
_MOST_RESERVED_FOR_SET = 0.4
_CAUTION, _SPARE_SHARE = 1.5, 0.03  # On the estimate of the final phase, and beside it.
_LEAST_TEST_SHARE = 0.04  # The test gets this much of the budget, however late it is.
_WRITING_SECONDS = 0.4  # The plot, mostly.


def affordable_episodes(toolbox: PolicyToolbox, seconds: float) -> tuple[float, float]:
    """Return how many whole episodes fit into some seconds: in training, and in tests."""
    evaluator = toolbox.evaluator
    players, genome = evaluator.players, vector_of(toolbox.noise.centre)
    for is_real, engine in {players.is_real: players.engine, True: players.real}.items():
        for steps in _PILOT_STEPS:  # The first pays for making the environment.
            seeds = tuple(TRAINING_SEEDS[: 1 if steps < _PILOT_STEPS[-1] else 3])
            job = job_for(
                [genome],
                evaluator.statistics.rows,
                Conditions(seeds, Scoring(training_steps=steps)),
            )
            lengths = players.deadline.timed(engine.play, job, is_real).steps
            if steps > 1 and steps * players.deadline.step_seconds[is_real] > _PILOT_SECONDS:
                break
    real = players.deadline.step_seconds[True]
    # One short episode says little of compiled code, which plays many at once.
    training = real if players.is_real else evaluator.engine.step_cost
    # Episodes that all end at the same step, and by themselves, will always be that long.
    is_fixed = len(lengths) > 1 and lengths.min() == lengths.max() < steps
    length = int(lengths[0]) if is_fixed and players.task.habits.uses_seed else players.usual_steps
    per_step = players.pool.count * seconds / length
    return per_step / training, per_step / real


def within_budget(given: Config, settled: Config, training: float, tests: float) -> Config:
    """Return the given config, with a smaller value for each default that there is no time for."""
    population = settled.settings.get("population")
    size = population if isinstance(population, int) else _LEAST_POPULATION
    a_generation = training / _LEAST_GENERATIONS
    episodes = given.episodes or min(settled.episodes or 1, max(1, int(a_generation / size)))
    limits = {
        "episodes": episodes,
        "validation_episodes": int(_VALIDATION_SHARE * training),
        "finalists": int(_VALIDATION_SHARE * training),
        "test_episodes": int(_TEST_SHARE * tests),
    }
    smaller: dict[str, object] = {
        name: max(1, limit)
        for name, limit in limits.items()
        if getattr(given, name) is None and limit < getattr(settled, name)
    }
    affordable = max(_LEAST_POPULATION, int(a_generation / episodes) // 2 * 2)
    is_open = "population" not in given.settings and isinstance(given.algorithm, str | None)
    if is_open and affordable < size:
        smaller["population"] = affordable
    return replace(given, **smaller)  # type: ignore[arg-type]


class Timekeeper:
    """A callback that ends the search early enough for the final validation and the test.

    A generation that the end of the search breaks into is dropped, so a resumed run plays it
    again. Only the first is kept, with those that were never played counted as failed.
    """

    def __init__(
        self, toolbox: PolicyToolbox, config: Config, seconds: float, spent: float, makes_set: bool
    ) -> None:
        """Start the clock, with `spent` of the seconds gone."""
        self._toolbox, self._config, self._seconds = toolbox, config, seconds
        self._deadline = toolbox.evaluator.players.deadline
        self._makes_set, self._set_size = makes_set, 0
        self._end = time.perf_counter() + seconds - spent - _WRITING_SECONDS

    def begin(self, has_generation: bool) -> None:
        """Set the end of the search."""
        config, deadline = self._config, self._deadline
        finalists = self._set_size or (config.finalists or 0) + 1
        validated = finalists * (config.validation_episodes or 0)
        tested = (self._set_size or 1) * (config.test_episodes or 0)
        rates = deadline.step_seconds
        per_step = validated * rates.get(False, rates[True]) + tested * rates[True]
        most = _MOST_RESERVED_FOR_SET if self._makes_set else _MOST_RESERVED
        reserved = min(
            most * self._seconds,
            _CAUTION * per_step * deadline.episode_steps + _SPARE_SHARE * self._seconds,
        )
        owed = 0 if has_generation else self._toolbox.episodes
        deadline.set(self._end - reserved, abandons=has_generation, at_least=owed)

    def __call__(self, population: Sequence[Individual], logbook: Logbook) -> None:
        """Set it again, as episodes grow longer or shorter."""
        self._set_size = len(population) if self._makes_set else 0
        self.begin(has_generation=True)

    def episodes_for(self, policies: int, wanted: int, is_test: bool) -> int:
        """Lift the deadline, as a set's policies all play alike, and return what each may play."""
        deadline, rates = self._deadline, self._deadline.step_seconds
        deadline.set(math.inf)
        left = (self._end - _WRITING_SECONDS - time.perf_counter()) / (1 if is_test else 3)
        each = policies * deadline.episode_steps * rates.get(is_test, rates[True])
        return max(1, min(wanted, int(left / each)))

    def begin_final(self) -> None:
        """Give the finalists half of the time that is left."""
        self._deadline.set((time.perf_counter() + self._end) / 2, abandons=False)

    def begin_test(self) -> None:
        """Give the test all that is left, and one episode in any case."""
        end = max(self._end, time.perf_counter() + _LEAST_TEST_SHARE * self._seconds)
        self._deadline.set(end, abandons=False, at_least=1)
