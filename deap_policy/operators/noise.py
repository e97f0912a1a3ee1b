"""The noise that mutation adds and new individuals are sampled with."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from deap_policy.layout import Layout
from deap_policy.operators.schedules import SCHEDULES, Schedule, Trend
from deap_policy.support.errors import UsageError, check_choice, check_number, hint
from deap_policy.support.fingerprints import Code
from deap_policy.support.states import Part, State
from deap_policy.weights import Individual, clone, layout_of, vector_of

Sigma = float | Mapping[str, float]


class Noise(Part):
    """A sigma, the schedule that changes it, and the centre of the latest parents.

    Args:
        sigma: The standard deviation: one number, or one for each layer or parameter by name.
        schedule: `"constant"`, `"settling"`, `"annealed"`, `"adaptive"`, or a function of a
            `Trend`. With None, each loop takes the one that suits it.
        goal: The fitness that solves the task, if it is known.
        centre: The individual to sample round until there are parents.

    Attributes:
        first: The sigma that a search starts with.
        usual: The name of the schedule that holds while none is set.
        reads: How often `sigma` has been read, which tells a loop whether its operators use it.
    """

    STATE = ("_sigma", "_share", "_trend", "_members", "usual")

    first: Sigma
    _sigma: Sigma
    _members: list[Individual]

    def __init__(
        self,
        sigma: Sigma,
        schedule: str | Schedule | None = "adaptive",
        goal: float | None = None,
        centre: Individual | None = None,
    ) -> None:
        self.sigma, self.schedule, self.centre = sigma, schedule, centre
        self.goal = None if goal is None else check_number("goal", goal)
        self.reads, self.usual = 0, "constant"
        self.restart()

    @property
    def sigma(self) -> Sigma:
        """The current sigma. A value that is set also becomes the first."""
        self.reads += 1
        return self._sigma

    @sigma.setter
    def sigma(self, sigma: Sigma) -> None:
        if isinstance(sigma, Mapping):
            self.first = {name: check_number("sigma", value, 0) for name, value in sigma.items()}
        else:
            self.first = check_number("sigma", sigma, 0)
        self._sigma = self.first

    @property
    def schedule(self) -> Schedule:
        """The function that changes sigma. It may be set, also by name."""
        return self._schedule or SCHEDULES[self.usual]()

    @schedule.setter
    def schedule(self, schedule: str | Schedule | None) -> None:
        if schedule is not None and not callable(schedule):
            check_choice("schedule", schedule, SCHEDULES)
            schedule = SCHEDULES[schedule]()
        self._schedule = schedule

    @contextmanager
    def scaled(self, share: float) -> Iterator[None]:
        """Make sigma this share of its current value, for the length of a block."""
        current = self._sigma
        self._sigma = _times(current, share)
        try:
            yield
        finally:
            self._sigma = current

    def restart(self) -> None:
        """Go back to the first sigma, for a new search."""
        self._sigma, self._share = self.first, 1.0
        self._trend: Trend | None = None

    @property
    def centre(self) -> Individual:
        """The mean of the latest parents, as an individual. It may be set."""
        if len(self._members) > 1:  # Worked out on demand: most loops never ask.
            layout = layout_of(self._members[0])
            total = sum((vector_of(each, layout) for each in self._members), np.zeros(layout.size))
            mean = (total / len(self._members)).astype(np.float32)
            self._members = [Individual.packed(layout, mean, self._members[0].fitness.weights)]
        if not self._members:
            raise UsageError("The noise has no centre yet: set noise.centre to an individual.")
        return self._members[0]

    @centre.setter
    def centre(self, individual: Individual | None) -> None:
        self._members = [] if individual is None else [individual]

    def update(self, population: Sequence[Individual], parents: Sequence[Individual]) -> None:
        """Move the centre to the mean of `parents`, and let the schedule set the next sigma."""
        parents = [each for each in parents if math.isfinite(each.fitness.wvalues[0])]
        if not parents:
            return
        self._members = list(map(clone, parents))
        average, best, before = _mean_score(population), _mean_score(parents), self._trend
        self._trend = Trend(
            generation=before.generation + 1 if before else 0,
            share=self._share,
            start=before.start if before else average,
            average=average,
            parents=best,
            previous_parents=before.parents if before else best,
            goal=None if self.goal is None else self.goal * parents[0].fitness.weights[0],
            best=max(each.fitness.wvalues[0] for each in parents),
            record=max(before.best, before.record) if before else -math.inf,
        )
        share = check_number("The schedule's result", self.schedule(self._trend), 0)
        change, self._share = max(share, 1e-30) / self._share, max(share, 1e-30)
        self._sigma = _times(self._sigma, change)

    def __float__(self) -> float:
        return mean_sigma(self.sigma)

    def __repr__(self) -> str:
        return f"Noise(sigma={self._sigma}, schedule={self.schedule}, goal={self.goal})"

    def settings(self) -> dict[str, object]:
        """Return what a resumed run must not change."""
        return {"sigma": self.first, "goal": self.goal, "the schedule": Code(self._schedule)}

    def state_dict(self) -> dict[str, State]:
        """Return all that changes during a run."""
        return super().state_dict() | {"_members": list(map(clone, self._members))}

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        super().load_state_dict(state)
        self._trend = self._trend and Trend(*self._trend)


def mean_sigma(sigma: Sigma) -> float:
    """Return a sigma, or the mean of the layers' sigmas."""
    return float(np.mean(list(sigma.values()))) if isinstance(sigma, Mapping) else sigma


def spread(sigma: Mapping[str, float], layout: Layout) -> np.ndarray:
    """Return each weight's sigma, from one for each layer or parameter."""
    known = [*layout.layers, *layout.shapes]
    for name in sigma.keys() - known:
        raise UsageError(
            f"sigma names {name!r}; the layers are {list(layout.layers)}.{hint(name, known)}"
        )
    sigmas = np.empty(layout.size, np.float32)
    for layer, names in layout.layers.items():
        for name in names:
            value = sigma.get(name, sigma.get(layer))
            sigmas[layout.slices[name]] = check_number(f"The sigma of layer {layer!r}", value, 0)
    return sigmas


def _times(sigma: Sigma, factor: float) -> Sigma:
    if isinstance(sigma, Mapping):
        return {name: value * factor for name, value in sigma.items()}
    return sigma * factor


def _mean_score(individuals: Sequence[Individual]) -> float:
    scores = np.array([each.fitness.wvalues[0] for each in individuals])
    return float(scores[np.isfinite(scores)].mean())
