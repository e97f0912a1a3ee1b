"""Keeps the best policy of a run, as judged on validation episodes."""

import math
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

from deap_policy.algorithms.generation import best_first
from deap_policy.algorithms.stopping import Stop, Verdict
from deap_policy.evaluation.scoring import Score
from deap_policy.weights import CompactIndividual, clone

_SHARE_OF_STEPS = 0.1

# The best of many noisy looks flatters itself, so a goal must be passed by this many errors.
_MARGIN = 3


class Keeper:
    """A callback that validates each generation's leader, within a tenth of the run's steps.

    The leader is a strategy's centre, the Deep GA's elite, or else the fittest individual. A
    run's starting weights compete too, so that it never saves something worse.

    Attributes:
        best: The leader with the best validation score so far.
        score: That score.
    """

    def __init__(self, toolbox: Any, elite_is_first: bool, start: Any) -> None:
        self._start = start
        self._toolbox, self._elite_is_first = toolbox, elite_is_first
        self.best: Any = None
        self.score: Score | None = None
        self._steps = 0
        self._milestones: list[tuple[float, int, float]] = []

    def __call__(self, population: Sequence[Any], logbook: Any) -> None:
        """Validate the leader if the budget allows, and add the score to the latest row."""
        row, evaluator = logbook[-1], self._toolbox.evaluator
        row["validation"] = None
        if self._steps > _SHARE_OF_STEPS * row["steps"]:
            return
        if hasattr(self._toolbox, "strategy"):
            leader = self._toolbox.strategy.centre
        else:
            leader = clone(population[0] if self._elite_is_first else best_first(population)[0])
        before = evaluator.steps
        if self._start is not None and len(logbook) == 1:
            self._consider([self._start], row)
        row["validation"] = self._consider([leader], row)
        self._steps += evaluator.steps - before

    def hold_final(self, population: Sequence[Any], logbook: Any, finalists: int) -> None:
        """Let the best of the last generation, and its centre, challenge the best so far."""
        contenders = best_first(population)[:finalists]
        if self._elite_is_first:
            contenders.append(population[0])
        search = getattr(self._toolbox, "strategy", self._toolbox.noise)
        if "sigma" in logbook[-1] and not isinstance(population[0], CompactIndividual):
            contenders.append(search.centre)
        self._consider(list(map(clone, contenders)), logbook[-1])

    def stop_at(self, goal: float) -> Stop:
        """Return the condition that the best policy is clearly past the goal."""

        def check(*_: Any) -> Verdict | None:
            if self.score and self.score.mean - _MARGIN * self.score.standard_error >= goal:
                reason = f"the validation score of {self.score.mean:g} reached {goal:g}"
                return Verdict(reason, solved=True)
            return None

        return Stop(check, goal)

    def first_reached(self, goal: float | None) -> tuple[int | None, float | None]:
        """Return the steps and seconds after which a validation score first reached the goal."""
        found = (m[1:] for m in self._milestones if goal is not None and m[0] >= goal)
        return next(found, (None, None))

    def state_dict(self) -> dict[str, Any]:
        """Return all that changes during a run."""
        score = self.score and astuple(self.score)
        return {
            "best": self.best,
            "score": score,
            "steps": self._steps,
            "milestones": self._milestones,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go back to a state from `state_dict`."""
        self.best, self._steps, self._milestones = (
            state["best"],
            state["steps"],
            state["milestones"],
        )
        self.score = state["score"] and Score(*state["score"])

    def _consider(self, contenders: list[Any], row: dict[str, Any]) -> float:
        pairs = zip(self._toolbox.validate(contenders), contenders, strict=True)
        score, winner = max(pairs, key=lambda pair: pair[0].merit)
        if math.isfinite(score.merit[0]) and (self.score is None or score.merit > self.score.merit):
            self.best, self.score = winner, score
            self._milestones = [*self._milestones, (score.mean, row["steps"], row["seconds"])]
        return score.mean
