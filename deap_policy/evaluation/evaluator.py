"""Evaluation as the toolbox offers it: training, validation and test episodes."""

import functools
import math
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from types import MethodType
from typing import TypeVar

import numpy as np

from deap_policy.engines.interface import Engine, Rollout
from deap_policy.evaluation.assessment import (
    Conditions,
    Results,
    assess,
    job_for,
    play,
    play_distinct,
)
from deap_policy.evaluation.identity import task_settings
from deap_policy.evaluation.players import Players
from deap_policy.evaluation.scoring import RAW, Score, Scoring
from deap_policy.evaluation.seeds import (
    TEST_SEEDS,
    VALIDATION_SEEDS,
    TrainingSeeds,
    first_seeds,
)
from deap_policy.evaluation.statistics import ObservationStatistics, as_scaling
from deap_policy.support.deap_types import Logbook, Slot
from deap_policy.support.errors import UsageError
from deap_policy.support.fingerprints import Code
from deap_policy.support.states import Part, State
from deap_policy.weights import Individual, W, Weights, genome_of
from deap_policy.workers import remote

T = TypeVar("T")
Curriculum = Callable[[Logbook], Mapping[str, object] | None]

_CONFIRMING_EPISODES = 5
_FIRST_AUDITED_BATCH = 4  # Until then, policies go nowhere that random actions have not.

# While a user's own `evaluate` judges a candidate, ours inside it plays under these conditions.
_judging: ContextVar[Conditions | None] = ContextVar("judging", default=None)


class RemoteFitness(tuple[float, ...]):
    """Fitness from a user's own process pool, with the results that its evaluator at home needs."""

    results: Results
    origin: tuple[int, int]


class Evaluator(Part):
    """Fills the slots that play episodes, and keeps what lasts from one call to the next.

    DEAP's `evaluate` returns only a fitness. So this class, and no other, notes an individual's
    `behaviour` and `scaling` on it.

    Attributes:
        steps: Environment steps so far, in training and validation.
        options: What `reset` is given in training episodes.
        latest: The records of the last batch of training episodes.
    """

    def __init__(
        self,
        players: Players,
        scoring: Scoring,
        statistics: ObservationStatistics,
        training_seeds: TrainingSeeds,
        validation_episodes: int,
        curriculum: Curriculum | None,
    ) -> None:
        self.players, self.scoring, self.statistics = players, scoring, statistics
        self.training_seeds, self.layout = training_seeds, players.task.blueprint.network.layout
        self.validate_on(validation_episodes)
        if not (curriculum is None or callable(curriculum)):
            raise UsageError("curriculum must be a function from the Logbook to reset's options.")
        self._curriculum = curriculum
        self.options: Mapping[str, object] | None = None
        self.begin_generation(Logbook())
        self.steps = self._batches = 0
        self.latest: Rollout | None = None
        self._lock = threading.RLock()  # A user's thread pool may call `evaluate` from several.
        self._parcel: remote.Parcel[tuple[Players, Scoring, Curriculum | None]] | None = None
        self._is_copy = self._sees_generations = False

    @property
    def engine(self) -> Engine:
        """The engine of training and validation."""
        return self.players.engine

    @property
    def seeds(self) -> tuple[int, ...]:
        """The current training seeds."""
        return self.training_seeds.current

    @property
    def episodes(self) -> int:
        """How many training seeds there are."""
        return len(self.seeds)

    @property
    def episode_steps(self) -> int:
        """The limit on a training episode."""
        limit = self.players.task.environment.max_steps
        return min(limit, self.scoring.training_steps or limit)

    @property
    def scaling(self) -> np.ndarray:
        """The offset and scale of training observations as rows, which are empty for raw ones."""
        return self.statistics.rows

    @contextmanager
    def training_on(self, episodes: int, steps: int | None) -> Iterator[None]:
        """Within the block, train on so many episodes, and cut them at `steps` if that is given."""
        usual_episodes, usual_scoring = self.episodes, self.scoring
        self.training_seeds.resize(episodes)
        if steps is not None:
            self.scoring = replace(usual_scoring, training_steps=min(steps, self.episode_steps))
        try:
            yield
        finally:
            self.training_seeds.resize(usual_episodes)
            self.scoring = usual_scoring

    @property
    def validation_episodes(self) -> int:
        """How many validation seeds there are."""
        return len(self._validation_seeds)

    def validate_on(self, episodes: int) -> None:
        """Set the number of validation episodes."""
        self._validation_seeds = first_seeds(VALIDATION_SEEDS, "validation_episodes", episodes)

    def evaluate(self, individual: Weights) -> tuple[float, ...]:
        """Return the individual's fitness: its mean over the current training episodes."""
        if self._is_copy and self.statistics.is_running and not self._sees_generations:
            raise UsageError(
                'Under DEAP\'s loops, scaling="running" cannot learn from your own process pool: '
                "use make_toolbox(workers=...) in its place, or one of our loops."
            )
        if (conditions := _judging.get()) is not None:
            results = self._assess_aside([individual], conditions)
        else:
            results = self._train([individual])
        values = tuple(results.fitnesses[0].tolist())
        if self._is_copy:
            values = RemoteFitness(values)
            values.results, values.origin = results, (os.getpid(), id(self))
        return values

    def map(self, function: Callable[..., T], *iterables: Iterable[Weights]) -> Iterable[T]:
        """Work as the built-in `map` does, but give an undecorated `evaluate` all at once."""
        self._sees_generations = True
        self.statistics.refresh()  # DEAP's own loops have no other way to tell of a generation.
        evaluator = evaluator_of(function)
        if evaluator is None or len(iterables) != 1:
            return map(function, *iterables)
        individuals = list(iterables[0])
        columns = evaluator._train(individuals).fitnesses.T.tolist() if individuals else []
        return list(zip(*columns, strict=True))  # type: ignore[arg-type]

    def assess(self, individuals: Sequence[Weights]) -> Results:
        """Return all results of the current training episodes. The individuals stay as they are."""
        individuals = _listed(individuals)
        statistics = self.statistics
        conditions = Conditions(self.seeds, self.scoring, self.options, statistics.is_learning)
        with self._lock:
            scalings = self._training_scalings(individuals)
            results = assess(self.players, individuals, scalings, conditions)
            if not self._passes_audit(individuals, results, conditions):
                results = assess(self.players, individuals, scalings, conditions)
            self._count(results)
        return results

    def next_episodes(self, options: Mapping[str, object] | None = None) -> None:
        """Draw new training seeds, and bring running observation statistics up to date.

        With `options`, training episodes start with `reset(options=options)` from now on.
        """
        self.training_seeds.advance()
        self.statistics.refresh()
        self.options = self.options if options is None else options

    def rollout(self, individuals: Sequence[Weights], seeds: Iterable[int]) -> Rollout:
        """Play every individual on every seed. `.returns` and `.steps` are [individuals, seeds]."""
        try:
            checked = tuple(map(operator.index, seeds))
        except TypeError:
            checked = (-1,)
        if min(checked, default=0) < 0:
            raise UsageError("seeds must be a list of whole numbers of at least 0.")
        individuals = _listed(individuals)
        conditions = Conditions(checked, replace(RAW, discount=self.scoring.discount))
        with self._lock:
            return play(self.players, individuals, self.scalings_of(individuals), conditions)

    def validate(self, individuals: Sequence[Weights], span: range | None = None) -> list[Score]:
        """Return each individual's score on the validation episodes, or on those numbered so."""
        seeds = self._validation_seeds if span is None else [VALIDATION_SEEDS[n] for n in span]
        individuals, scoring = _listed(individuals), self.scoring.whole()
        scalings = self.scalings_of(individuals)
        with self._lock:
            conditions = Conditions(tuple(seeds), scoring)
            rollout = play_distinct(self.players, individuals, scalings, conditions)
            self.steps += int(rollout.steps.sum())
        for individual, scaling in zip(individuals, scalings, strict=True):
            if type(individual) is not dict:
                individual.scaling = scaling  # type: ignore[union-attr]
        return scoring.scores(rollout)

    def champion(self, evaluate: Slot, candidates: Iterable[W]) -> W:
        """Return the best candidate on validation episodes, by `evaluate` if that is not ours."""
        candidates = _listed(candidates)
        merits = self.merits(evaluate, candidates)
        if not math.isfinite(max(merits, default=[math.inf])[0]):
            raise UsageError("There is no champion: pass a candidate whose episodes do not fail.")
        return candidates[merits.index(max(merits))]

    def merits(self, evaluate: Slot, candidates: Sequence[Weights]) -> list[tuple[float, ...]]:
        """Return what ranks candidates on the validation episodes, higher first."""
        if evaluator_of(evaluate) is self:
            return [score.merit for score in self.validate(candidates)]
        conditions = Conditions(self._validation_seeds, self.scoring.whole())
        values = [_judged(evaluate, each, conditions) for each in candidates]
        merits = (
            np.reshape(values, (len(values), len(self.scoring.objectives)))
            * self.scoring.objectives
        )
        return list(map(tuple, np.where(np.isfinite(merits), merits, -np.inf).tolist()))

    def test(self, individual: Weights, episodes: int = 100) -> Score:
        """Return the real environment's own score, with its spread, on the first test episodes."""
        scoring = self.scoring.unshaped() if len(self.scoring.objectives) > 1 else RAW
        conditions = Conditions(
            first_seeds(TEST_SEEDS, "episodes", episodes), scoring, is_real=True
        )
        with self._lock:
            scalings = self.scalings_of([individual])
            rollout = play_distinct(self.players, [individual], scalings, conditions)
        played = rollout.returns.size - self.players.deadline.unplayed
        [score] = scoring.scores(rollout.take(np.s_[:, :played]))
        return replace(score, merit=())

    def survey(self, individuals: Sequence[Weights], episodes: int, is_test: bool) -> Results:
        """Return all results of the first validation or test episodes, whole and unshaped."""
        scoring = replace(self.scoring.unshaped(), behaviour=self.scoring.behaviour)
        seeds = first_seeds(TEST_SEEDS if is_test else VALIDATION_SEEDS, "episodes", episodes)
        return self._assess_aside(individuals, Conditions(seeds, scoring, is_real=is_test))

    def hold_scaling(self) -> None:
        """Stop running observation statistics from changing."""
        self.statistics.hold()

    def scores_vary(self) -> bool:
        """Say whether the latest batch could score otherwise on the next training episodes."""
        return bool(self._curriculum or self.latest is None or self.latest.seeded.any())

    def confirm(self, evaluate: Slot, individual: Individual) -> float:
        """Return the first objective on whole, unshaped episodes of the real environment."""
        seeds = self._validation_seeds[:_CONFIRMING_EPISODES]
        conditions = Conditions(seeds, self.scoring.unshaped(), is_real=True)
        return _judged(evaluate, individual, conditions)[0]

    def scalings_of(self, individuals: Sequence[Weights]) -> list[np.ndarray]:
        """Return the scaling that each was last scored with, or else the current one."""
        current = self.statistics.rows
        carried = (getattr(individual, "scaling", None) for individual in individuals)
        return [current if rows is None else rows for rows in carried]

    def close(self) -> None:
        """End workers and close environments. They come back if there is more to play."""
        self.players.close()

    def notice(self) -> str:
        """Return why the fastest engine is not used, if it is not."""
        return f"Running in Gymnasium: {self.players.obstacle}." if self.players.obstacle else ""

    def begin_generation(self, logbook: Logbook) -> None:
        """Ask the curriculum, if there is one, for the options that follow these rows."""
        self._sees_generations = True
        if self._curriculum is not None:
            self.options = self._curriculum(logbook)
            if not (self.options is None or isinstance(self.options, Mapping)):
                raise UsageError(f"curriculum must return a dict or None, not {self.options!r}.")

    def adopt(self, individual: Individual, values: Sequence[float]) -> None:
        """Count the episodes behind a fitness, if another process played them."""
        if isinstance(values, RemoteFitness) and values.origin != (os.getpid(), id(self)):
            self._count(values.results)
            _note(values.results, [individual])

    def settings(self) -> dict[str, object]:
        """Return all that decides the scores, which a resumed run must not change."""
        return {
            **task_settings(self.players.task),
            **self.scoring.settings(),
            **self.statistics.settings(),
            "episodes": self.episodes,
            "validation_episodes": len(self._validation_seeds),
            "the curriculum": Code(self._curriculum),
        }

    def state_dict(self) -> dict[str, State]:
        """Return all that changes during a run."""
        return {
            "steps": self.steps,
            "batches": self._batches,
            "seeds": self.training_seeds.state_dict(),
            "statistics": self.statistics.state_dict(),
            "engine": self.engine.name,
            "limit": self.players.recorded_limit,
        }

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        self.steps, self._batches = state["steps"], state["batches"]
        self.training_seeds.load_state_dict(state["seeds"])
        self.statistics.load_state_dict(state["statistics"])
        self.players.recorded_limit = state["limit"]
        if state["engine"] not in (None, self.engine.name):
            self.players.fall_back("the run has been played there so far")

    def __getstate__(self) -> dict[str, object]:
        # Standard pools cannot pickle lambdas, and would build the engine again for every task.
        self._parcel = self._parcel or remote.Parcel.of(
            (self.players, self.scoring, self._curriculum)
        )
        left_out = dict.fromkeys(("players", "scoring", "latest", "_curriculum", "_lock"))
        return self.__dict__ | left_out | {"_is_copy": True}

    def __setstate__(self, state: dict[str, State]) -> None:
        self.__dict__.update(state, _lock=threading.RLock())
        self.players, self.scoring, self._curriculum = remote.unpack(state["_parcel"])

    def _assess_aside(self, individuals: Sequence[Weights], conditions: Conditions) -> Results:
        """Assess individuals with the scalings that they carry, and learn nothing from it."""
        with self._lock:
            results = assess(self.players, individuals, self.scalings_of(individuals), conditions)
            self.steps += 0 if conditions.is_real else int(results.rollout.steps.sum())
        return results

    def _train(self, individuals: list[Weights]) -> Results:
        results = self.assess(individuals)
        _note(results, individuals)
        return results

    def _training_scalings(self, individuals: list[Weights]) -> list[np.ndarray]:
        """Weights mean something only with their scaling, so one that they bring is kept."""
        statistics = self.statistics
        if statistics.scaling is None:
            return self.scalings_of(individuals)
        if statistics.is_blank and individuals:
            [rows] = self.scalings_of(individuals[:1])
            if (brought := as_scaling(rows)) and not np.array_equal(rows, statistics.rows):
                statistics.trust(brought)
        return [statistics.rows] * len(individuals)

    def _passes_audit(
        self, individuals: list[Weights], results: Results, conditions: Conditions
    ) -> bool:
        """Follow the best one's longest episode in the real environment, ever more rarely."""
        self._batches += 1
        is_due = self._batches >= _FIRST_AUDITED_BATCH and self._batches.bit_count() == 1
        if self._is_copy or not (is_due and individuals):
            return True
        best = int(np.argmax(results.fitnesses[:, 0] * self.scoring.objectives[0]))
        seeds = (conditions.seeds[results.rollout.steps[best].argmax()],)
        genome = genome_of(individuals[best], self.layout)
        self._parcel = None  # The engine may be about to change.
        return self.players.audit(
            job_for([genome], results.scalings[best], replace(conditions, seeds=seeds))
        )

    def _count(self, results: Results) -> None:
        self.steps += int(results.rollout.steps.sum())
        self.statistics.add(results.rollout)
        self.latest = results.rollout


def evaluator_of(function: object) -> Evaluator | None:
    """Return the evaluator whose own `evaluate` this is. A decorated one has none."""
    while type(function) is functools.partial and not (function.args or function.keywords):
        function = function.func
    is_ours = isinstance(function, MethodType) and function.__func__ is Evaluator.evaluate
    return function.__self__ if is_ours else None  # type: ignore[attr-defined]


def _note(results: Results, individuals: Sequence[Weights]) -> None:
    for individual, behaviour, scaling in zip(
        individuals, results.behaviours, results.scalings, strict=True
    ):
        if type(individual) is not dict:
            individual.behaviour, individual.scaling = behaviour, scaling  # type: ignore[union-attr]


def _judged(evaluate: Slot, individual: Weights, conditions: Conditions) -> tuple[float, ...]:
    token = _judging.set(conditions)
    try:
        return tuple(evaluate(individual))
    finally:
        _judging.reset(token)


def _listed(individuals: Iterable[W]) -> list[W]:
    if isinstance(individuals, dict):
        raise UsageError("Pass a list of individuals, such as [individual], not a single one.")
    return list(individuals)
