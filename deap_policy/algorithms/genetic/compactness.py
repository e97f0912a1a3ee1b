"""The setting of the algorithms that can store individuals as seeds."""

from typing import Annotated, Self

from deap_policy.algorithms.hosts import LoopToolbox
from deap_policy.algorithms.interface import Algorithm, Profile
from deap_policy.support.settings import Setting


class Compactable(Algorithm):
    """An algorithm that changes weights only by noise of one sigma, if at all."""

    compact: Annotated[bool | None, Setting("Store individuals as seeds, for large networks.")] = (
        None
    )

    def completed(self, profile: Profile) -> Self:
        """Take seeds for pictures, whose networks are large."""
        is_large = profile.sees_pictures and not profile.has_start
        return super().completed(profile).filled(compact=is_large)

    def start(self, toolbox: LoopToolbox) -> None:
        """Tell the toolbox which kind of individual to make."""
        super().start(toolbox)
        if self.compact is not None:
            toolbox.compact = self.compact
