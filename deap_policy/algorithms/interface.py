"""The interface of an algorithm. Ours and the user's own are written against the same."""

import copy
import inspect
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self, dataclass_transform

from deap_policy.algorithms.generation import Generation, best_first
from deap_policy.algorithms.hosts import LoopToolbox
from deap_policy.algorithms.registry import BUILT_IN
from deap_policy.support.errors import UsageError, hint
from deap_policy.support.fingerprints import Code
from deap_policy.support.origins import is_users
from deap_policy.support.settings import Setting, declared
from deap_policy.support.states import Part, State, capture, restore
from deap_policy.weights import Individual

# Up to this many seconds an episode, a thousand individuals make a generation of under a second.
_CHEAP_EPISODE = 1e-4


@dataclass(frozen=True)
class Profile:
    """What defaults may follow from. It never holds the environment's name.

    Attributes:
        step_cost: The seconds that a step takes, as the engine estimates them.
        episode_steps: The limit on an episode, or a guess where the environment sets none.
        parameters: The size of the network.
        sees_pictures: Whether observations are pictures.
        has_start: Whether the search starts from trained weights.
        may_grow: Whether the network is the default MLP, which a search may use only part of.
    """

    step_cost: float
    episode_steps: int
    parameters: int
    sees_pictures: bool
    has_start: bool
    may_grow: bool = False

    @property
    def is_cheap(self) -> bool:
        """Whether episodes cost so little that it pays to play very many."""
        return self.step_cost * self.episode_steps <= _CHEAP_EPISODE


@dataclass_transform(kw_only_default=True)
@dataclass(kw_only=True)
class Algorithm(Part):
    """A search algorithm. A subclass is a dataclass whose fields are its settings, and adds `step`.

    Flags, `config.toml` and the checks on a resumed run follow from the fields. Any other
    attribute is state, and checkpoints save it.

    Attributes:
        SLOTS: The slots that it calls beside `map` and `evaluate`. A toolbox must have them.
        SCHEDULE: The schedule of `toolbox.noise` that suits it, if the user has chosen none.
    """

    SLOTS: ClassVar[tuple[str, ...]] = ()
    SCHEDULE: ClassVar[str] = "settling"

    population: Annotated[
        int | None, Setting("The individuals in a generation.", (16, 1000), least=1)
    ] = 100

    def __init_subclass__(cls) -> None:
        # `population = 20` changes a default, and keeps the type and the help that go with it.
        inherited = {
            name: field.type
            for name, field in cls.__dataclass_fields__.items()
            if name in vars(cls)
        }
        cls.__annotations__ = inherited | inspect.get_annotations(cls)
        dataclass(kw_only=True)(cls)

    def __post_init__(self) -> None:
        for name, setting in declared(type(self)).items():
            if name in self.__dict__:  # An `__init__` of one's own may set it later.
                setattr(self, name, setting.checked(name, getattr(self, name)))

    @classmethod
    def title(cls) -> str:
        """Return what runs and tables call it: `hill-climber` for a class `HillClimber`."""
        names = {place: name for name, place in BUILT_IN.items()}
        words = re.sub(r"(?<=[a-z\d])(?=[A-Z])", "-", cls.__name__).lower()
        return names.get(f"{cls.__module__}:{cls.__name__}", words)

    @property
    def size(self) -> int:
        """The setting `population` as a number; 0 where it is left to a strategy."""
        return self.population or 0

    def completed(self, profile: Profile) -> Self:
        """Return the algorithm with a default for each setting that depends on the task."""
        return self

    def start(self, toolbox: LoopToolbox) -> None:
        """Prepare the toolbox and any state. It is called first, also when a run resumes."""

    def first_population(self, toolbox: LoopToolbox) -> list[Individual]:
        """Return the individuals that generation 0 is given; none, if it makes its own."""
        return toolbox.population(n=self.size)

    def step(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Return the next population, scored by `generation.score`; the first one too."""
        raise UsageError(f"{type(self).__name__} needs a method step(generation, population).")

    def leaders(
        self, toolbox: LoopToolbox, population: Sequence[Individual]
    ) -> Iterable[Individual]:
        """Return the candidates for the saved policy, the most promising first.

        A run validates the first after each generation, and a few more at its end.
        """
        return best_first(population)

    def values(self) -> dict[str, object]:
        """Return the settings, by name."""
        try:
            return {name: getattr(self, name) for name in declared(type(self))}
        except AttributeError as error:
            raise UsageError(
                f"{error}: declare each setting as a field, and no __init__."
            ) from error

    def changed(self, **settings: object) -> Self:
        """Return a copy with other settings."""
        known = declared(type(self))
        for name in sorted(settings.keys() - known.keys()):
            advice = hint(name, known) or f" Its settings are {', '.join(known)}."
            raise UsageError(f"{self.title()} has no {name}.{advice}")
        twin = copy.deepcopy(self)
        for name, value in settings.items():
            setattr(twin, name, value)
        twin.__post_init__()
        return twin

    def filled(self, **defaults: object) -> Self:
        """Return a copy with these values for the settings that are None."""
        return self.changed(**{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def changeable(self) -> list[str]:
        """Return the names of the settings that a resumed run may change."""
        return [name for name, each in declared(type(self)).items() if each.about.may_change]

    def settings(self) -> dict[str, object]:
        """Return what a resumed run must not change."""
        fixed: dict[str, object] = {"algorithm": self.title()}
        for name, value in self.values().items():
            if not (setting := declared(type(self))[name]).about.may_change:
                fixed[name] = value if setting.is_plain else Code(value)
        return fixed | ({"the algorithm": Code(type(self))} if is_users(type(self)) else {})

    def state_dict(self) -> dict[str, State]:
        """Return a copy of the attributes, and of the settings too, as a step may change them."""
        settings, kept = self.values(), {id(self)}
        attributes = {name: value for name, value in self.__dict__.items() if name not in settings}
        for name in self.changeable():
            del settings[name]
        return capture(settings, kept) | capture(attributes, kept, type(self).__name__)

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        for name, value in state.items():
            setattr(self, name, restore(getattr(self, name, None), value))
