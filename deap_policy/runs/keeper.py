"""Keeps the best policy of a run, as judged on validation episodes."""

import math
from collections.abc import Sequence
from dataclasses import astuple, replace
from itertools import islice

from deap_policy.algorithms.interface import Algorithm
from deap_policy.algorithms.stopping import Stop, Verdict
from deap_policy.evaluation.evaluator import evaluator_of
from deap_policy.evaluation.scoring import Score
from deap_policy.runs.validating import glance, is_clearly_past, settled
from deap_policy.support.deap_types import Logbook, Row
from deap_policy.support.states import State
from deap_policy.toolbox import PolicyToolbox
from deap_policy.weights import Individual, clone

# Shares of a run's steps: for validations in turn, for glances at the goal, and to confirm it.
_SHARE, _SHARE_WITH_GOAL, _GLANCING_SHARE, _CONFIRMING_SHARE = 0.1, 0.05, 0.1, 0.4
_MOST_CONFIRMING_STEPS = 40_000

# Glances may run ahead of their share by this many episodes, as an easy task is solved at once.
_EARLY_EPISODES = 4


class Keeper:
    """A callback that validates leaders: in turn, and whenever a glance shows the goal in reach.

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
        self._steps = self._glanced = 0
        self._step_zero: float = 0
        self._milestones: list[tuple[float, float, float]] = []
        self._engine: str | None = None

    def __call__(self, population: Sequence[Individual], logbook: Logbook) -> None:
        """Validate the leader if that is affordable or may end the run, and log its score."""
        row, evaluator = logbook[-1], self._toolbox.evaluator
        row["validation"] = None  # type: ignore[assignment]
        self._step_zero = evaluator.steps - row["steps"]
        earlier = self.best
        if len(logbook) == 1 and (start := self._toolbox.starting_point) is not None:
            self._consider([start], row)
        leader, before = self._leaders(population, 1), evaluator.steps
        if self.best is None or self._is_due(row["steps"]):
            row["validation"] = self._consider(leader, row)
            self._steps += evaluator.steps - before
        elif self._goal is not None and self.score is not None and self._may_glance(row["steps"]):
            if score := glance(evaluator, leader[0], self._goal, self.score.std):
                row["validation"] = self._weigh(score, leader[0], row)
            self._glanced += evaluator.steps - before
        is_new = self.best is not earlier and not evaluator.players.is_real
        if is_new and self.best is not None and self._is_past_goal():
            evaluator.confirm(evaluator.evaluate, self.best)  # It holds the engine to account.
        self._follow_engine(row)

    def hold_final(
        self, population: Sequence[Individual], logbook: Logbook, finalists: int
    ) -> None:
        """Let the last generation's leader, and more of its best, challenge the best so far."""
        if not self._is_past_goal():
            self._step_zero = self._toolbox.evaluator.steps - logbook[-1]["steps"]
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
            "glanced": self._glanced,
            "milestones": self._milestones,
            "engine": self._engine,
        }

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        self.best, self.score = state["best"], state["score"] and Score(*state["score"])
        self._steps, self._milestones = state["steps"], state["milestones"]
        self._engine, self._glanced = state.get("engine"), state.get("glanced", 0)

    def _leaders(self, population: Sequence[Individual], count: int) -> list[Individual]:
        return list(map(clone, islice(self._algorithm.leaders(self._toolbox, population), count)))

    def _is_past_goal(self) -> bool:
        if self.score is None or self._goal is None:
            return False
        return is_clearly_past(self.score, self._goal, self._toolbox.evaluator)

    def _is_due(self, steps: float) -> bool:
        if self._goal is None or self._has_own_judge():
            return self._steps <= _SHARE * steps
        # Glances find the goal, so this can wait until a good part of its cost has been earned.
        evaluator = self._toolbox.evaluator
        cost = evaluator.validation_episodes * evaluator.players.usual_steps
        return self._steps + cost / 3 <= _SHARE_WITH_GOAL * steps

    def _may_glance(self, steps: float) -> bool:
        advance = _EARLY_EPISODES * self._toolbox.evaluator.players.usual_steps
        return self._glanced <= _GLANCING_SHARE * steps + advance and not self._has_own_judge()

    def _has_own_judge(self) -> bool:
        """Say whether `evaluate` is the user's, in which a penalty, say, has a voice."""
        return evaluator_of(self._toolbox.evaluate) is not self._toolbox.evaluator

    def _follow_engine(self, row: Row) -> None:
        """Forget the scores of an engine that has been caught differing from the environment."""
        earlier, self._engine = self._engine, self._toolbox.engine
        if earlier not in (None, self._engine) and self.best is not None:
            best, self.best, self.score, self._milestones = self.best, None, None, []
            self._consider([best], row)

    def _consider(self, contenders: list[Individual], row: Row) -> float:
        self._follow_engine(row)
        toolbox, scores = self._toolbox, self._toolbox.validate(contenders)
        if self._has_own_judge():
            merits = toolbox.evaluator.merits(toolbox.evaluate, contenders)
            scores = [replace(each, merit=m) for each, m in zip(scores, merits, strict=True)]
        score, winner = max(zip(scores, contenders, strict=True), key=lambda pair: pair[0].merit)
        return self._weigh(score, winner, row)

    def _weigh(self, score: Score, contender: Individual, row: Row) -> float:
        """Settle any doubt about the goal with more episodes, and keep the contender if it wins."""
        evaluator = self._toolbox.evaluator
        if self._goal is not None and not self._has_own_judge():
            spare = min(_MOST_CONFIRMING_STEPS, _CONFIRMING_SHARE * row["steps"])
            score = settled(evaluator, contender, score, self._goal, spare)
        if math.isfinite(score.merit[0]) and (self.score is None or score.merit > self.score.merit):
            self.best, self.score = contender, score
            milestone = (score.mean, evaluator.steps - self._step_zero, row["seconds"])
            self._milestones = [*self._milestones, milestone]
        return score.mean
