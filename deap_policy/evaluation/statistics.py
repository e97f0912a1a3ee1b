"""The observation scaling of a toolbox, and the running statistics that may be behind it."""

import hashlib

import numpy as np

from deap_policy.engines.interface import Rollout
from deap_policy.policies.scaling import Scaling, initial_scaling, standardising
from deap_policy.policies.spaces import Space, is_image
from deap_policy.support.states import Part, State

_TRUSTED_STEPS = 1_000_000

# What an individual's `scaling` is after it has been scored on raw observations.
_RAW = np.zeros((2, 0), np.float32)


class ObservationStatistics(Part):
    """A scaling, which follows the observations of training if it `is_running`.

    Attributes:
        rows: The current scaling, in the form that individuals carry.
    """

    STATE = ("scaling", "_observed", "_moments", "_is_held")

    def __init__(self, scaling: Scaling | None, is_running: bool) -> None:
        self.is_running, self._is_held = is_running, False
        self._observed, self._moments = 0, np.zeros(())
        self._use(scaling)

    @property
    def is_blank(self) -> bool:
        """Whether running statistics have yet to see anything."""
        return self.is_running and not self._observed

    @property
    def is_learning(self) -> bool:
        """Whether the observations of training are still counted."""
        return self.is_running and not self._is_held

    def hold(self) -> None:
        """Keep running statistics as they are from now on. An input that was muted is let in."""
        if self.is_learning and self.scaling is not None:
            offset, scale = self.scaling
            self._use(Scaling(offset, np.where(scale == 0, np.float32(1), scale)))
            self._is_held = True

    def add(self, rollout: Rollout) -> None:
        """Count the observations of training episodes. They take effect at the next `refresh`."""
        if self.is_learning:
            sound = np.isfinite(rollout.returns) & np.isfinite(rollout.moments).all((2, 3))
            # One individual at a time, so that the sums do not depend on how calls were batched.
            for moments, steps, kept in zip(rollout.moments, rollout.steps, sound, strict=True):
                self._moments = self._moments + moments[kept].sum(0)
                self._observed += int(steps[kept].sum())

    def refresh(self) -> None:
        """Bring the scaling up to date with all that has been counted."""
        if self._observed and not self._is_held:
            self._use(standardising(self._observed, self._moments))

    def trust(self, scaling: Scaling) -> None:
        """Take over a scaling as if from many observations, so that new ones only refine it."""
        offset, scale = np.array(scaling, np.float64)
        variance = np.divide(1, scale**2, out=np.zeros_like(scale), where=scale != 0)
        self._observed = _TRUSTED_STEPS
        self._moments = _TRUSTED_STEPS * np.array([offset, variance + offset**2])
        self._use(scaling)

    def settings(self) -> dict[str, object]:
        """Return the kind of scaling, or a digest of a fixed one."""
        if self.is_running or self.scaling is None:
            return {"scaling": "running" if self.is_running else "none"}
        return {"scaling": hashlib.sha256(self.rows.tobytes()).hexdigest()[:8]}

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        super().load_state_dict({"_is_held": False} | state)
        self._use(self.scaling and Scaling(*self.scaling))

    def _use(self, scaling: Scaling | None) -> None:
        self.scaling, self.rows = scaling, _RAW if scaling is None else np.array(scaling)


def statistics_for(choice: object, space: Space, trained: Scaling | None) -> ObservationStatistics:
    """Return the statistics for a user's `scaling=`, and that of any starting policy."""
    kind = choice if isinstance(choice, str) else None
    if kind == "auto":
        choice = kind = "none" if is_image(space) else "running"
    if choice is None:
        return ObservationStatistics(trained, is_running=False)
    statistics = ObservationStatistics(initial_scaling(choice, space), kind == "running")
    if statistics.is_running and trained is not None:
        statistics.trust(trained)
    return statistics


def as_scaling(rows: np.ndarray) -> Scaling | None:
    """Return the scaling that an individual carries as rows."""
    return Scaling(*rows) if rows.size else None
