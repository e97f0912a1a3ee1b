"""Individuals in, results out. Nothing here changes an individual, or remembers one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from deap_policy.engines.interface import Job, Rollout
from deap_policy.evaluation.players import Players
from deap_policy.evaluation.scoring import Scoring
from deap_policy.evaluation.statistics import as_scaling
from deap_policy.support.errors import check_memory
from deap_policy.weights import Genome, Weights, genome_of

_LARGE_JOB = 1_000_000


@dataclass(frozen=True, slots=True)
class Conditions:
    """Which episodes are played, and how.

    Attributes:
        seeds: Their seeds.
        scoring: How they become fitness, and where they are cut short.
        options: What `reset` is given.
        moments: Whether to sum the observations.
        is_real: Whether they must be played in the real environment.
    """

    seeds: tuple[int, ...]
    scoring: Scoring
    options: Mapping[str, object] | None = None
    moments: bool = False
    is_real: bool = False


class Results(NamedTuple):
    """What came of some individuals' episodes. Each array has a row for each individual.

    Attributes:
        fitnesses: One value for each objective.
        behaviours: What novelty search compares.
        rollout: The records of the episodes, such as `returns` and `steps`.
        scalings: The observation scaling that each played with.
    """

    fitnesses: np.ndarray
    behaviours: np.ndarray
    rollout: Rollout
    scalings: Sequence[np.ndarray]


def assess(
    players: Players,
    individuals: Sequence[Weights],
    scalings: Sequence[np.ndarray],
    conditions: Conditions,
) -> Results:
    """Play and score individuals, each with its scaling."""
    rollout, scoring = play_distinct(players, individuals, scalings, conditions), conditions.scoring
    return Results(scoring.fitnesses(rollout), scoring.behaviours(rollout), rollout, scalings)


def play_distinct(
    players: Players,
    individuals: Sequence[Weights],
    scalings: Sequence[np.ndarray],
    conditions: Conditions,
) -> Rollout:
    """Do what `play` does, but on one seed only if all of them give the same episode."""
    task = players.task
    if len(conditions.seeds) > 1 and not (task.habits.uses_seed or task.blueprint.action_noise):
        one = play(players, individuals, scalings, replace(conditions, seeds=conditions.seeds[:1]))
        if not one.seeded.any():
            return one
    return play(players, individuals, scalings, conditions)


def play(
    players: Players,
    individuals: Sequence[Weights],
    scalings: Sequence[np.ndarray],
    conditions: Conditions,
) -> Rollout:
    """Return the records of every individual on every seed, as [individuals, seeds]."""
    seeds, layout = len(conditions.seeds), players.task.blueprint.network.layout
    if (count := len(individuals) * seeds) > _LARGE_JOB:
        check_memory(f"Recording {count:,} episodes", 128 * count, "play fewer episodes")
    genomes = [genome_of(individual, layout) for individual in individuals]
    if not count:
        return Rollout.blank(job_for([], np.zeros(0), conditions), 0).by_individual(
            len(genomes), seeds
        )
    run = partial(players.play, is_real=conditions.is_real)
    if len(set(map(id, scalings))) == 1:
        return run(job_for(genomes, scalings[0], conditions)).by_individual(len(genomes), seeds)
    groups: dict[bytes, list[int]] = {}
    for index, scaling in enumerate(scalings):
        groups.setdefault(scaling.tobytes(), []).append(index)
    parts = [
        run(job_for([genomes[i] for i in group], scalings[group[0]], conditions))
        for group in groups.values()
    ]
    order = np.argsort(np.concatenate(list(groups.values())))
    return Rollout.joined(parts).by_individual(len(genomes), seeds).take(order)


def job_for(genomes: Sequence[Genome], scaling: np.ndarray, conditions: Conditions) -> Job:
    """Return the job of genomes that share a scaling."""
    seeds, scoring = conditions.seeds, conditions.scoring
    return Job(
        genomes,
        seeds,
        range(len(genomes) * len(seeds)),
        as_scaling(scaling),
        scoring.discount,
        conditions.moments,
        scoring.needs_details,
        scoring.training_steps or math.inf,
        conditions.options,
    )
