"""The noise that mutation adds and new individuals are sampled with."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deap_policy.layout import Layout
from deap_policy.operators.schedules import SCHEDULES, Schedule, Trend
from deap_policy.support.errors import UsageError, check_choice, check_number, hint
from deap_policy.weights import Individual, clone, layout_of, vector_of

Sigma = float | Mapping[str, float]


class Noise:
    """A sigma, the schedule that changes it, and the centre of the latest parents.

    Args:
        sigma: The standard deviation: one number, or one for each layer or parameter by name.
        schedule: `"constant"`, `"annealed"`, `"adaptive"`, or a function of a `Trend`.
        goal: The fitness that solves the task, if it is known.
        centre: The individual to sample round until there are parents.

    Attributes:
        sigma: The current sigma. It may be set.
    """

    def __init__(
        self,
        sigma: Sigma,
        schedule: str | Schedule = "adaptive",
        goal: float | None = None,
        centre: Any = None,
    ) -> None:
        if not callable(schedule):
            check_choice("schedule", schedule, SCHEDULES)
        self.schedule = schedule if callable(schedule) else SCHEDULES[schedule]()
        self.goal = None if goal is None else check_number("goal", goal)
        self.sigma: Sigma
        if isinstance(sigma, Mapping):
            self.sigma = {name: check_number("sigma", value, 0) for name, value in sigma.items()}
        else:
            self.sigma = check_number("sigma", sigma, 0)
        self._members: list[Any] = [] if centre is None else [centre]
        self._trend: Trend | None = None
        self._share = 1.0

    @property
    def centre(self) -> Any:
        """The mean of the latest parents, as an individual. It may be set."""
        if len(self._members) > 1:  # Worked out on demand: most loops never ask.
            layout = layout_of(self._members[0])
            total = sum((vector_of(each, layout) for each in self._members), np.zeros(layout.size))
            mean = (total / len(self._members)).astype(np.float32)
            self._members = [Individual.packed(layout, mean, self._members[0].fitness.weights)]
        return self._members[0] if self._members else None

    @centre.setter
    def centre(self, individual: Any) -> None:
        self._members = [] if individual is None else [individual]

    def update(self, population: Sequence[Any], parents: Sequence[Any]) -> None:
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
        )
        share = check_number("The schedule's result", self.schedule(self._trend), 0)
        change, self._share = max(share, 1e-30) / self._share, max(share, 1e-30)
        if isinstance(self.sigma, Mapping):
            self.sigma = {name: value * change for name, value in self.sigma.items()}
        else:
            self.sigma *= change

    def __float__(self) -> float:
        """Return sigma, or the mean of the layers' sigmas."""
        is_mapping = isinstance(self.sigma, Mapping)
        return float(np.mean(list(self.sigma.values())) if is_mapping else self.sigma)  # type: ignore[union-attr,arg-type]

    def __repr__(self) -> str:
        return f"Noise(sigma={self.sigma}, schedule={self.schedule}, goal={self.goal})"

    def state_dict(self) -> dict[str, Any]:
        """Return all that changes during a run."""
        members = list(map(clone, self._members))
        return {"sigma": self.sigma, "share": self._share, "trend": self._trend, "members": members}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go back to a state from `state_dict`."""
        self.sigma, self._share, self._members = state["sigma"], state["share"], state["members"]
        self._trend = state["trend"] and Trend(*state["trend"])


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


def _mean_score(individuals: Sequence[Any]) -> float:
    scores = np.array([each.fitness.wvalues[0] for each in individuals])
    return float(scores[np.isfinite(scores)].mean())
