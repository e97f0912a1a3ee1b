"""How many episodes a sample plays, how long they are, and how their returns are ranked."""

from typing import NamedTuple

import numpy as np

from deap_policy.support.states import Part
from deap_policy.weights import Individual

# The share of the variance between samples that is to be their own, and not their episodes' luck.
_LEAST_RELIABILITY, _MOST_RELIABILITY = 0.4, 0.75
_NOISE_CHECK_EVERY = 8

# Not all of a survival bonus is cancelled, as it may be the only reward there is.
_CANCELLED = 0.9


class Played(NamedTuple):
    """Scored individuals. `returns` and `lengths` are [individuals, episodes]."""

    individuals: list[Individual]
    fitness: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray

    @property
    def is_plain(self) -> bool:
        """Whether fitness is the environment's own return."""
        return bool(np.allclose(self.fitness, self.returns.mean(1)))


class Effort(Part):
    """What is spent on a sample.

    Attributes:
        episodes: How many a sample plays, before rounding.
        horizon: The limit on a training episode; None for whole ones.
        bonus: The reward for merely surviving a step, if there is one.
        length: The mean length of the latest episodes.
    """

    STATE = ("episodes", "horizon", "bonus", "length", "_reliability")

    def __init__(self, least_episodes: int, limit: int) -> None:
        self.least_episodes, self.limit = least_episodes, limit
        self.episodes, self.bonus, self.length = float(least_episodes), 0.0, float(limit)
        self.horizon: int | None = None
        self._reliability = (_LEAST_RELIABILITY + _MOST_RELIABILITY) / 2

    def episodes_in(self, generation: int) -> int:
        """Return the episodes of a generation. Now and then there are two, to show the noise."""
        return max(round(self.episodes), 1 if generation % _NOISE_CHECK_EVERY else 2)

    def find_bonus(self, first_steps: Played) -> None:
        """Take it for a survival bonus if the first step always pays about the same."""
        rewards = first_steps.returns
        if first_steps.is_plain and rewards.min() > 0.8 * rewards.max() > 0:
            self.bonus = float(rewards.mean())

    def shorten(self, untrained: Played) -> None:
        """Set the first horizon. Episodes stay whole unless untrained policies end them early."""
        if untrained.is_plain:
            self._limit_to(max(5 * int(np.median(untrained.lengths)), min(200, self.limit // 5), 1))

    def lengthen(self) -> None:
        """Double the horizon."""
        self._limit_to(2 * (self.horizon or self.limit))

    def share_cut(self, lengths: np.ndarray) -> float:
        """Return the share of the episodes that the horizon has cut short."""
        return 0.0 if self.horizon is None else float(np.mean(lengths >= self.horizon))

    def is_cramped(self, lengths: np.ndarray, is_slow: bool) -> bool:
        """Say whether a policy's whole episodes show that the horizon hides what it must learn."""
        if self.bonus:  # One that stays up to the very end needs no longer episodes.
            return self.share_cut(np.where(lengths < self.limit, lengths, 0)) > 0.2
        return is_slow and self.share_cut(lengths) > 0.5

    def merits(self, played: Played) -> np.ndarray:
        """Return fitness less most of the survival bonus, as long as that is most of the reward.

        Otherwise standing still would beat every first attempt to move.
        """
        lengths = played.lengths.mean(1)
        rate = float(np.median(played.fitness / np.maximum(lengths, 1)))
        if not 0 < rate < 2 * self.bonus:
            return played.fitness
        return played.fitness - _CANCELLED * min(self.bonus, rate) * lengths

    def follow_noise(self, returns: np.ndarray, most: float) -> None:
        """Play more episodes while luck decides the ranking, and fewer once it does not."""
        returns, played = returns[np.isfinite(returns).all(1)], returns.shape[1]
        if min(returns.shape) < 2 or not (variance := returns.mean(1).var(ddof=1)):
            return
        # All samples play the same episodes, so an episode that is hard for all is no noise.
        luck = (returns - returns.mean(0)).var(1, ddof=1).sum() / (len(returns) - 1)
        own = max(0.0, variance - luck / played)
        self._reliability += 0.3 * (own / (own + luck / self.episodes) - self._reliability)
        if self._reliability < _LEAST_RELIABILITY:
            self.episodes = max(self.least_episodes, min(most, 1.25 * self.episodes))
        elif self._reliability > _MOST_RELIABILITY:
            self.episodes = max(self.least_episodes, self.episodes / 1.25)

    def _limit_to(self, steps: int) -> None:
        self.horizon = steps if steps < 0.75 * self.limit else None
