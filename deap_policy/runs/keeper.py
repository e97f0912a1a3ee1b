"""Keeps the best policy of a run, as judged on validation episodes."""

import math
from collections.abc import Sequence
from dataclasses import astuple, replace
from itertools import islice

from deap_policy.algorithms.interface import Algorithm
from deap_policy.algorithms.stopping import Stop, Verdict
from deap_policy.evaluation.evaluator import evaluator_of
from deap_policy.evaluation.scoring import Score
from deap_policy.support.deap_types import Logbook, Row
from deap_policy.support.states import State
from deap_policy.toolbox import PolicyToolbox
from deap_policy.weights import Individual, clone

_SHARE_OF_STEPS = 0.1

# The best of many noisy looks flatters itself, so a goal must be passed by this many errors.
_MARGIN = 3


class Keeper:
    """A callback that validates each generation's leader, within a tenth of the run's steps.

    The algorithm names its leaders. A run's starting weights compete too, so that it never saves
    something worse.

    Attributes:
        best: The leader with the best validation score so far.
        score: That score.
    """

    def __init__(self, toolbox: PolicyToolbox, algorithm: Algorithm, goal: float | None) -> None:
        self._toolbox, self._algorithm, self._goal = toolbox, algorithm, goal
        self.best: Individual | None = None
        self.score: Score | None = None
        self._steps = 0
        self._milestones: list[tuple[float, float, float]] = []
        self._engine: str | None = None

    def __call__(self, population: Sequence[Individual], logbook: Logbook) -> None:
        """Validate the leader if the budget allows, and add the score to the latest row."""
        row, evaluator = logbook[-1], self._toolbox.evaluator
        row["validation"] = None  # type: ignore[assignment]
        before = evaluator.steps
        if self._steps <= _SHARE_OF_STEPS * row["steps"]:
            if len(logbook) == 1 and (start := self._toolbox.starting_point) is not None:
                self._consider([start], row)
            leader, earlier = self._leaders(population, 1), self.best
            row["validation"] = self._consider(leader, row)
            if self.best is not earlier and self._is_past_goal() and not evaluator.players.is_real:
                evaluator.confirm(evaluator.evaluate, leader[0])  # It holds the engine to account.
        self._follow_engine(row)
        self._steps += evaluator.steps - before

    def hold_final(
        self, population: Sequence[Individual], logbook: Logbook, finalists: int
    ) -> None:
        """Let the last generation's leader, and more of its best, challenge the best so far."""
        self._consider(self._leaders(population, finalists + 1), logbook[-1])

    def stop(self) -> Stop:
        """Return the condition that the best policy is clearly past the goal."""

        def check(*_: object) -> Verdict | None:
            if self.score is None or not self._is_past_goal():
                return None
            reason = f"the validation score of {self.score.mean:g} reached {self._goal:g}"
            return Verdict(reason, self._goal)

        return Stop(check, self._goal)

    def first_reached(self, goal: float | None) -> tuple[float | None, float | None]:
        """Return the steps and seconds after which a validation score first reached the goal."""
        found = (m[1:] for m in self._milestones if goal is not None and m[0] >= goal)
        return next(found, (None, None))

    def state_dict(self) -> dict[str, State]:
        """Return all that changes during a run."""
        return {
            "best": self.best,
            "score": self.score and astuple(self.score),
            "steps": self._steps,
            "milestones": self._milestones,
            "engine": self._engine,
        }

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        self.best, self.score = state["best"], state["score"] and Score(*state["score"])
        self._steps, self._milestones = state["steps"], state["milestones"]
        self._engine = state.get("engine")

    def _leaders(self, population: Sequence[Individual], count: int) -> list[Individual]:
        return list(map(clone, islice(self._algorithm.leaders(self._toolbox, population), count)))

    def _is_past_goal(self) -> bool:
        if self.score is None or self._goal is None:
            return False
        return self.score.mean - _MARGIN * self.score.standard_error >= self._goal

    def _follow_engine(self, row: Row) -> None:
        """Forget the scores of an engine that has been caught differing from the environment."""
        earlier, self._engine = self._engine, self._toolbox.engine
        if earlier not in (None, self._engine) and self.best is not None:
            best, self.best, self.score, self._milestones = self.best, None, None, []
            self._consider([best], row)

    def _consider(self, contenders: list[Individual], row: Row) -> float:
        self._follow_engine(row)
        toolbox, scores = self._toolbox, self._toolbox.validate(contenders)
        if evaluator_of(toolbox.evaluate) is not toolbox.evaluator:  # A penalty, say, has a voice.
            merits = toolbox.evaluator.merits(toolbox.evaluate, contenders)
            scores = [replace(each, merit=m) for each, m in zip(scores, merits, strict=True)]
        score, winner = max(zip(scores, contenders, strict=True), key=lambda pair: pair[0].merit)
        if math.isfinite(score.merit[0]) and (self.score is None or score.merit > self.score.merit):
            self.best, self.score = winner, score
            self._milestones = [*self._milestones, (score.mean, row["steps"], row["seconds"])]
        return score.mean
