"""Validation that plays only as many episodes as it takes to tell whether a goal is met."""

import math
from dataclasses import replace

import numpy as np

from deap_policy.evaluation.evaluator import Evaluator
from deap_policy.evaluation.scoring import Score
from deap_policy.weights import Individual

# The best of many noisy looks flatters itself, so a goal must be passed by this many errors.
_MARGIN, _FINAL_MARGIN = 3, 2

# A round is as many episodes as a usual validation has.
_MOST_ROUNDS = 5

# A glance goes on while the goal is within this many errors.
_REACH = 1.5


def is_clearly_past(score: Score, goal: float, evaluator: Evaluator) -> bool:
    """Say whether a validation score leaves little doubt that the goal is met."""
    is_final = score.episodes >= _MOST_ROUNDS * evaluator.validation_episodes
    return score.mean - (_FINAL_MARGIN if is_final else _MARGIN) * score.standard_error >= goal


def glance(evaluator: Evaluator, leader: Individual, goal: float, usual_std: float) -> Score | None:
    """Validate in ever larger parts, and give up as soon as the goal looks out of reach."""
    episodes = evaluator.validation_episodes
    played = max(1, episodes // 16)
    [score] = evaluator.validate([leader], range(played))
    while score.is_random and played < episodes:
        if not score.mean + _REACH * max(score.std, usual_std) / math.sqrt(played) >= goal:
            return None
        span = range(played, played := min(episodes, 3 * played))
        score = _pooled(score, *evaluator.validate([leader], span))
    return score


def settled(
    evaluator: Evaluator, leader: Individual, score: Score, goal: float, spare_steps: float
) -> Score:
    """Add rounds to a score that has reached the goal, until there is no doubt either way.

    A score without spread may still hide rare failures, so `spare_steps` are spent in any case.
    """
    episodes, affordable = evaluator.validation_episodes, evaluator.steps + spare_steps
    for done in range(1, _MOST_ROUNDS):
        if not (score.is_random and score.mean >= goal):
            break
        is_dear = evaluator.steps + episodes * evaluator.players.usual_steps > affordable
        if is_dear and is_clearly_past(score, goal, evaluator):
            break
        span = range(done * episodes, (done + 1) * episodes)
        score = _pooled(score, *evaluator.validate([leader], span))
    return score


def _pooled(first: Score, second: Score) -> Score:
    """Return the score over the episodes of both."""
    if not second.episodes:  # Time ran out.
        return first
    parts, counts = (first, second), (first.episodes, second.episodes)
    mean = float(np.average([each.mean for each in parts], weights=counts))
    variances = [each.std**2 + (each.mean - mean) ** 2 for each in parts]
    return replace(
        first,
        mean=mean,
        std=math.sqrt(np.average(variances, weights=counts)),
        min=min(first.min, second.min),
        max=max(first.max, second.max),
        episodes=sum(counts),
        merit=tuple(np.average([each.merit for each in parts], 0, counts).tolist()),
        cut=first.cut + second.cut,
    )
