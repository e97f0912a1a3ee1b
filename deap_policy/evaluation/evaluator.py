"""Evaluation as the toolbox offers it: training, validation and test episodes."""

import functools
import math
import operator
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from deap_policy.engines.interface import Engine, Job, Rollout
from deap_policy.evaluation.scoring import Score, Scoring
from deap_policy.layout import Layout
from deap_policy.policies.scaling import Scaling, standardising
from deap_policy.support.errors import UsageError, check_count, check_memory
from deap_policy.weights import genome_of
from deap_policy.workers import remote

TEST_SEEDS = range(1_000_000, 2_000_000)
VALIDATION_SEEDS = range(2_000_000, 3_000_000)
TRAINING_SEEDS = range(3_000_000, 2**31)

_LARGE_JOB = 1_000_000
_TRUSTED_STEPS = 1_000_000


class RemoteFitness(tuple[float, ...]):
    """Fitness from a user's own process pool, with the records that its evaluator at home needs."""

    rollout: Rollout
    origin: tuple[int, int]


class Evaluator:
    """Scores individuals on the current training episodes, which all of them share.

    Attributes:
        seeds: The current training seeds.
        scaling: The current observation scaling.
        steps: Environment steps so far, in training and validation.
    """

    def __init__(
        self,
        engine: Engine,
        layout: Layout,
        scoring: Scoring,
        scaling: Scaling | None,
        *,
        tracks_observations: bool,
        episodes: int,
        validation_episodes: int,
        seed: int,
    ) -> None:
        self.engine, self.layout, self.scoring, self.scaling = engine, layout, scoring, scaling
        self.episodes, self.validation_episodes = episodes, validation_episodes
        self.steps = 0
        self._tracks_observations = tracks_observations
        self._seed, self._round = seed, 0
        self._observed, self._moments = 0, np.zeros(())
        self._lock = threading.RLock()
        self._parcel: remote.Parcel | None = None
        self._is_copy = False
        self.seeds = self._draw_seeds()

    def evaluate(self, individual: Any) -> tuple[float, ...]:
        """Return the individual's fitness: its mean over the current training episodes."""
        rollout = self._train([individual])
        values = tuple(self.scoring.fitnesses(rollout)[0].tolist())
        if self._is_copy:
            values = RemoteFitness(values)
            values.rollout, values.origin = rollout, (os.getpid(), id(self))
        return values

    def map(self, function: Callable[..., Any], *iterables: Iterable[Any]) -> Iterable[Any]:
        """Work as the built-in `map` does, but give an undecorated `evaluate` all at once."""
        evaluator = _evaluator_of(function)
        if evaluator is None or len(iterables) != 1:
            return map(function, *iterables)
        individuals = list(iterables[0])
        if not individuals:
            return []
        return list(
            zip(*evaluator.scoring.fitnesses(evaluator._train(individuals)).T.tolist(), strict=True)
        )

    def next_episodes(self) -> None:
        """Draw new training seeds, and bring running observation statistics up to date."""
        self._round += 1
        self.seeds = self._draw_seeds()
        if self._observed:
            self.scaling = standardising(self._observed, self._moments)

    def rollout(self, individuals: Sequence[Any], seeds: Iterable[int]) -> Rollout:
        """Play every individual on every seed. `.returns` and `.steps` are [individuals, seeds]."""
        try:
            checked = tuple(map(operator.index, seeds))
        except TypeError:
            checked = (-1,)
        if min(checked, default=0) < 0:
            raise UsageError("seeds must be a list of whole numbers of at least 0.")
        return self._play_as_scored(_listed(individuals), checked, details=False)

    def validate(self, individuals: Sequence[Any]) -> list[Score]:
        """Return each individual's score on the validation episodes."""
        individuals = _listed(individuals)
        seeds = tuple(VALIDATION_SEEDS[: self.validation_episodes])
        rollout = self._play_as_scored(individuals, seeds, self.scoring.fitness is not None)
        self.steps += int(rollout.steps.sum())
        self._mark_scaling([each for each in individuals if getattr(each, "scaling", None) is None])
        return self.scoring.scores(rollout)

    def champion(self, toolbox: Any, candidates: Sequence[Any]) -> Any:
        """Return the candidate that does best on the validation episodes.

        If the toolbox's `evaluate` is decorated or replaced, say with a penalty, that is the judge.
        """
        candidates = _listed(candidates)
        if _evaluator_of(toolbox.evaluate) is self:
            merits = [score.merit for score in self.validate(candidates)]
        else:
            merits = [self._merit(toolbox.evaluate, each) for each in candidates]
        if not math.isfinite(max(merits, default=[math.inf])[0]):
            raise UsageError("There is no champion: pass a candidate whose episodes do not fail.")
        return candidates[merits.index(max(merits))]

    def test(self, individual: Any, episodes: int = 100) -> Score:
        """Return the environment's own score, with its spread, on the first test episodes."""
        seeds = TEST_SEEDS[: check_count("episodes", episodes, most=len(TEST_SEEDS))]
        return Score.of(self.rollout([individual], seeds).returns[0])

    def scaling_of(self, individual: Any) -> Scaling | None:
        """Return the scaling that the individual was last scored with, or else the current one."""
        own = getattr(individual, "scaling", None) if self._tracks_observations else None
        return self.scaling if own is None else Scaling(*own)

    def trust_scaling(self) -> None:
        """Count the current scaling as many observations, so that new ones only refine it."""
        offset, scale = np.array(self.scaling, np.float64)
        variance = np.divide(1, scale**2, out=np.zeros_like(scale), where=scale != 0)
        self._observed = _TRUSTED_STEPS
        self._moments = _TRUSTED_STEPS * np.array([offset, variance + offset**2])

    def adopt(self, individual: Any, values: Any) -> None:
        """Count the episodes behind a fitness, if another process played them."""
        if isinstance(values, RemoteFitness) and values.origin != (os.getpid(), id(self)):
            self._account([individual], values.rollout)

    def state_dict(self) -> dict[str, Any]:
        """Return all that changes during a run."""
        return {name: getattr(self, name) for name in _STATE}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go back to a state from `state_dict`."""
        vars(self).update({name: state[name] for name in _STATE})
        self.scaling = self.scaling and Scaling(*self.scaling)
        self.seeds = self._draw_seeds()

    def __getstate__(self) -> dict[str, Any]:
        # Standard pools cannot pickle lambdas, and would build the engine again for every task.
        engine = getattr(self.engine, "engine", self.engine)
        self._parcel = self._parcel or remote.Parcel.of((engine, self.scoring))
        return vars(self) | {"engine": None, "scoring": None, "_lock": None, "_is_copy": True}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
        self.engine, self.scoring = remote.unpack(state["_parcel"])

    def _merit(self, evaluate: Any, individual: Any) -> tuple[float, ...]:
        with self._lock:
            training = self.seeds, self.scaling, self._observed, self._moments
            self.seeds = tuple(VALIDATION_SEEDS[: self.validation_episodes])
            self.scaling = self.scaling_of(individual)
            try:
                merit = np.multiply(evaluate(individual), individual.fitness.weights)
            finally:
                self.seeds, self.scaling, self._observed, self._moments = training
        return tuple(np.where(np.isfinite(merit), merit, -np.inf).tolist())

    def _draw_seeds(self) -> tuple[int, ...]:
        generator = np.random.default_rng([self._seed, self._round])
        return tuple(
            generator.integers(TRAINING_SEEDS[0], TRAINING_SEEDS[-1], self.episodes).tolist()
        )

    def _train(self, individuals: list[Any]) -> Rollout:
        with self._lock:  # A user's thread pool may call `evaluate` from several threads.
            rollout = self._play(individuals, self.seeds, self.scaling, is_training=True)
            self._account(individuals, rollout)
        return rollout

    def _account(self, individuals: list[Any], rollout: Rollout) -> None:
        self.steps += int(rollout.steps.sum())
        for individual, behaviour in zip(
            individuals, self.scoring.behaviours(rollout), strict=True
        ):
            if type(individual) is not dict:
                individual.behaviour = behaviour
        if self._tracks_observations:
            self._mark_scaling(individuals)
            sound = np.isfinite(rollout.returns) & np.isfinite(rollout.moments).all((2, 3))
            # One individual at a time, so that the sums do not depend on how calls were batched.
            for moments, steps, kept in zip(rollout.moments, rollout.steps, sound, strict=True):
                self._moments = self._moments + moments[kept].sum(0)
                self._observed += int(steps[kept].sum())

    def _mark_scaling(self, individuals: list[Any]) -> None:
        if self._tracks_observations:
            scaling = np.array(self.scaling)
            for individual in individuals:
                if type(individual) is not dict:
                    individual.scaling = scaling

    def _play_as_scored(
        self, individuals: list[Any], seeds: tuple[int, ...], details: bool
    ) -> Rollout:
        if not (self._tracks_observations and individuals):
            return self._play(individuals, seeds, self.scaling, details)
        groups = defaultdict(list)
        for index, individual in enumerate(individuals):
            groups[np.array(self.scaling_of(individual)).tobytes()].append(index)
        parts = [
            self._play(
                [individuals[i] for i in group],
                seeds,
                self.scaling_of(individuals[group[0]]),
                details,
            )
            for group in groups.values()
        ]
        return Rollout.joined(parts).take(np.argsort(np.concatenate(list(groups.values()))))

    def _play(
        self,
        individuals: list[Any],
        seeds: tuple[int, ...],
        scaling: Scaling | None,
        details: bool = False,
        is_training: bool = False,
    ) -> Rollout:
        count, layout = len(individuals) * len(seeds), self.layout
        if count > _LARGE_JOB:
            check_memory(f"Recording {count:,} episodes", 128 * count, "play fewer episodes")
        genomes = [genome_of(individual, layout) for individual in individuals]
        job = Job(genomes, seeds, range(count), scaling, self.scoring.discount, details=details)
        if is_training:
            job.moments, job.details = self._tracks_observations, self.scoring.needs_details
            job.max_steps = self.scoring.training_steps or math.inf
        with self._lock:
            rollout = self.engine.play(job) if count else Rollout.blank(job, 0)
        return rollout.by_individual(len(individuals), len(seeds))


_STATE = ("steps", "scaling", "_seed", "_round", "_observed", "_moments")


def _evaluator_of(function: Any) -> Evaluator | None:
    """Return the evaluator whose own `evaluate` this is. A decorated one has none."""
    while type(function) is functools.partial and not (function.args or function.keywords):
        function = function.func
    return function.__self__ if getattr(function, "__func__", None) is Evaluator.evaluate else None


def _listed(individuals: Any) -> list[Any]:
    if isinstance(individuals, dict):
        raise UsageError("Pass a list of individuals, such as [individual], not a single one.")
    return list(individuals)
