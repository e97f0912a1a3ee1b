"""From episode records to fitness, behaviours and reported scores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, is_dataclass, replace

import numpy as np

from deap_policy.engines.interface import Episode, Rollout
from deap_policy.environments.totals import REWARD_TOTALS
from deap_policy.support.errors import UsageError, check_count, check_number
from deap_policy.support.fingerprints import Code

EpisodeFunction = Callable[[Episode], float | Sequence[float] | np.ndarray]


@dataclass(frozen=True)
class Score:
    """The environment's own returns over some episodes. `float(score)` is the mean.

    Attributes:
        mean: The mean return; NaN if any episode failed.
        std: The standard deviation of the returns.
        min: The lowest return.
        max: The highest return.
        episodes: How many were played.
        merit: What a champion is chosen by, higher first: the mean, or the user's own fitness.
        cut: How many episodes never ended, and were cut at a limit that nobody had set.
        is_random: False if every seed gives the same episode, which was then played once.
        objectives: The mean of each objective, where there are several.
    """

    mean: float
    std: float
    min: float
    max: float
    episodes: int
    merit: tuple[float, ...] = field(default=(), repr=False)
    cut: int = 0
    is_random: bool = True
    objectives: tuple[float, ...] = ()

    @property
    def standard_error(self) -> float:
        """The uncertainty of the mean."""
        return self.std / math.sqrt(max(self.episodes - 1, 1))

    def __float__(self) -> float:
        return self.mean

    def __str__(self) -> str:
        if not self.is_random:
            text = (
                f"{self.mean:.2f} (one episode, as trained on: the environment has no randomness)"
            )
        elif self.episodes == 1:
            text = f"{self.mean:.2f} (one episode)"
        else:
            text = f"{self.mean:.2f} ± {self.std:.2f} (mean ± std over {self.episodes} episodes)"
        if self.objectives:
            text += f"; objectives {', '.join(f'{each:.5g}' for each in self.objectives)}"
        return f"{text}; {self.cut} did not end and had to be cut" if self.cut else text


@dataclass(frozen=True)
class Scoring:
    """The rules that turn episodes into fitness. See `make_toolbox` for their meaning."""

    discount: float = 1.0
    training_steps: int | None = None
    reward_offset: float = 0.0
    fitness: EpisodeFunction | None = None
    objectives: Sequence[float] = (1.0,)
    behaviour: EpisodeFunction | None = None

    def __post_init__(self) -> None:
        check_number("discount", self.discount, 0, 1)
        if self.training_steps is not None:
            check_count("training_steps", self.training_steps)
        check_number("reward_offset", self.reward_offset)
        for name in ("fitness", "behaviour"):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise UsageError(f"{name} must be a function of an Episode.")
        is_list = isinstance(self.objectives, list | tuple) and len(self.objectives) > 0
        if not is_list or not all(check_number("Each objective", w) for w in self.objectives):
            raise UsageError(
                "objectives must hold 1 to raise or -1 to lower each, such as (1, -1)."
            )

    @property
    def needs_details(self) -> bool:
        """Whether a user's function will look at the episodes."""
        return self.fitness is not None or self.behaviour is not None

    @property
    def is_plain_return(self) -> bool:
        """Whether fitness is the environment's own return."""
        is_unshaped = self.discount == 1 and self.reward_offset == 0 and self.fitness is None
        return is_unshaped and self.training_steps is None and self.objectives[0] > 0

    def for_rewards(self, parts: int) -> "Scoring":
        """Return the rules for rewards of so many values, which are objectives by default."""
        if parts == 1 or self.fitness is not None:
            if len(self.objectives) > 1 and self.fitness is None:
                raise UsageError("Several objectives need fitness=, a function that returns them.")
            return self
        if self.discount < 1 or self.reward_offset:
            raise UsageError(
                "discount and reward_offset are for rewards that are one number, and these have "
                f"{parts} values: leave both out."
            )
        objectives = (1.0,) * parts if tuple(self.objectives) == (1,) else self.objectives
        if len(objectives) != parts:
            raise UsageError(f"A reward has {parts} values: give objectives= one weight for each.")
        return replace(self, fitness=reward_totals, objectives=objectives)

    def whole(self) -> "Scoring":
        """Return the rules of validation: whole episodes, by the user's fitness or else raw."""
        rules = self.unshaped() if self.fitness is None else self
        return replace(rules, training_steps=None, behaviour=None)

    def unshaped(self) -> "Scoring":
        """Return the rules without anything that only makes training easier."""
        return Scoring(fitness=self.fitness, objectives=self.objectives)

    def settings(self) -> dict[str, object]:
        """Return the rules, for a resumed run to be compared with."""
        return {
            "discount": self.discount,
            "training_steps": self.training_steps,
            "reward_offset": self.reward_offset,
            "objectives": tuple(map(float, self.objectives)),
            "fitness": _name_of(self.fitness),
            "behaviour": _name_of(self.behaviour),
            "the fitness function": Code(self.fitness),
            "the behaviour function": Code(self.behaviour),
        }

    def fitnesses(self, rollout: Rollout) -> np.ndarray:
        """Return [individuals, objectives]. One failed episode gives the worst possible fitness."""
        if self.fitness is None:
            values = self._totals(rollout)[..., None]
        else:
            values = self._apply(self.fitness, rollout, len(self.objectives))
        means: np.ndarray = values.sum(1) / values.shape[1]
        if not (is_sound := np.isfinite(means)).all():
            means[~is_sound.all(1)] = np.multiply(self.objectives, -np.inf)
        return means

    def behaviours(self, rollout: Rollout) -> np.ndarray:
        """Return [individuals, values], the mean over each individual's episodes."""
        values = rollout.last if self.behaviour is None else self._apply(self.behaviour, rollout)
        return np.einsum("ijk->ik", values) / values.shape[1]

    def scores(self, rollout: Rollout) -> list[Score]:
        """Return each individual's raw score, with the merit that ranks it."""
        if self.fitness is None:
            merits = rollout.returns.mean(1, keepdims=True) * self.objectives
            merits[np.isnan(merits)] = -np.inf
        else:
            merits = self.fitnesses(rollout) * self.objectives
        rows = zip(rollout.returns, merits.tolist(), rollout.cut, rollout.seeded, strict=True)
        return [
            Score(
                float(returns.mean()),
                float(returns.std()),
                float(returns.min()),
                float(returns.max()),
                len(returns),
                tuple(merit),
                int(cut.sum()),
                bool(seeded.any() or len(seeded) > 1),
                tuple(np.divide(merit, self.objectives).tolist()) if len(merit) > 1 else (),
            )
            for returns, merit, cut, seeded in rows
        ]

    def _totals(self, rollout: Rollout) -> np.ndarray:
        if not self.reward_offset:
            return rollout.discounted
        steps = rollout.steps
        if self.discount < 1:
            steps = (1 - self.discount**steps) / (1 - self.discount)
        return rollout.discounted + self.reward_offset * steps

    def _apply(
        self, function: EpisodeFunction, rollout: Rollout, width: int | None = None
    ) -> np.ndarray:
        totals = self._totals(rollout)
        played = ~np.isnan(totals)
        episodes = map(
            Episode,
            totals[played].tolist(),
            rollout.steps[played].tolist(),
            *rollout.details[played].T,
        )
        results = list(map(function, episodes))
        try:
            if any(result is None for result in results):
                raise TypeError
            found = np.array(results, float).reshape(len(results), -1 if results else width or 1)
        except (TypeError, ValueError):
            found = None
        if found is None or found.shape[1] != (width or found.shape[1]):
            wanted = f"as many numbers as objectives= has ({width})" if width else "numbers"
            name = "fitness" if width else "behaviour"
            raise UsageError(f"{name} must return {wanted}, but it returned {results[0]!r}.")
        values = np.full((*totals.shape, found.shape[1]), np.nan)
        values[played] = found
        return values


RAW = Scoring()


def reward_totals(episode: Episode) -> np.ndarray:
    """Return the total of each value of a vector reward."""
    return episode.info[REWARD_TOTALS]


def _name_of(function: object) -> str:
    if is_dataclass(function) and not isinstance(function, type):
        return repr(function)
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)
