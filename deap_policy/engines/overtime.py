"""Makes sure, before a score is reported, that the episodes which were cut do not end."""

from collections.abc import Callable
from dataclasses import replace

from deap_policy.engines.interface import Job, Rollout
from deap_policy.support.errors import EpisodeError, UsageError


def play_whole(play: Callable[[Job], Rollout], job: Job) -> Rollout:
    """Play a job. If the first episode that is cut ends in overtime, all get overtime."""
    rollout = play(job)
    if not rollout.cut.any():
        return rollout
    first, longer = int(rollout.cut.argmax()), replace(job, overtime=True)
    try:
        return rollout if play(longer.part(first, first + 1)).cut[0] else play(longer)
    except (EpisodeError, UsageError):  # It runs past its data, and never says that it has ended.
        return rollout
