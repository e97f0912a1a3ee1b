"""The individual, and access to the weights of any dict that serves as one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeAlias, TypeVar, cast

import numpy as np

from deap_policy.layout import Layout, as_array, layout_for
from deap_policy.lineage import STEP, Lineage
from deap_policy.support import deap_types
from deap_policy.support.errors import UsageError
from deap_policy.support.gaussian import Vector

if TYPE_CHECKING:
    from torch import Tensor

# Any dict from parameter names to tensors or arrays: an `Individual`, or one of a user's class.
Weights: TypeAlias = "Mapping[str, Tensor] | Mapping[str, np.ndarray]"
W = TypeVar("W", bound=Weights)
T = TypeVar("T")

# Neither kind of genome is ever changed in place, so any number of individuals may share one.
Genome = Vector | Lineage

_NO_LAYOUT = layout_for(())


class Fitness(deap_types.Fitness):
    """DEAP's fitness with the weights on the instance, so that it needs no `creator` class."""

    def __init__(self, weights: Sequence[float] = (1.0,)) -> None:
        self.weights = weights
        self.wvalues: tuple[float, ...] = ()

    def __deepcopy__(self, memo: object) -> "Fitness":
        twin = Fitness(self.weights)
        twin.wvalues = self.wvalues
        return twin


def _unpacking(method: Callable[..., object]) -> Callable[..., object]:
    def call(self: "Individual", *args: object, **kwargs: object) -> object:
        return method(self.unpacked(), *args, **kwargs)

    return call


class Individual(dict[str, "Tensor"]):
    """A dict from parameter names to tensors, with a fitness.

    Until its values are first read or written, it holds one flat vector that its clones share.
    That makes cloning, mutating and evaluating cheap. From then on it is an ordinary dict of
    tensors, and its clones are packed again.

    Attributes:
        fitness: A DEAP fitness.
        behaviour: What it did in its latest evaluation, for novelty search.
        scaling: The offsets and scales of the observations that it was last scored on, as two rows.
            These are empty for raw observations, and None before it is scored.
    """

    __slots__ = ("__dict__", "behaviour", "fitness", "genome", "layout", "scaling")

    def __init__(
        self, parameters: "Weights | tuple[()]" = (), objectives: Sequence[float] = (1.0,)
    ) -> None:
        super().__init__(parameters)  # type: ignore[arg-type]
        # A `creator` subclass has set its own fitness by now.
        self.fitness: deap_types.Fitness = getattr(self, "fitness", None) or Fitness(objectives)
        self.genome: Genome | None = None
        self.layout = _NO_LAYOUT  # It means something only beside a genome.
        self.behaviour: np.ndarray | None = None
        self.scaling: np.ndarray | None = None

    @classmethod
    def packed(cls, layout: Layout, genome: Genome, objectives: Sequence[float] = (1.0,)) -> Self:
        """Return an individual that owns `genome`, which nobody may change afterwards."""
        individual = cls((), objectives)
        individual.layout, individual.genome = layout, genome
        return individual

    def unpacked(self) -> dict[str, "Tensor"]:
        """Turn the genome into tensors, and return the dict that holds them."""
        if self.genome is not None:
            dict.update(self, _tensors(self.layout, self.genome))
            self.genome = None
        return self

    def clone(self) -> Self:
        """Return an independent copy with the same fitness and attributes."""
        twin = dict.__new__(type(self))
        if self.genome is None:
            twin.layout = layout_of(self)
            twin.genome = twin.layout.join(self)
        else:
            twin.layout, twin.genome = self.layout, self.genome
        twin.fitness = self.fitness.__deepcopy__({})
        twin.behaviour, twin.scaling = self.behaviour, self.scaling
        if self.__dict__:
            twin.__dict__ = deepcopy(self.__dict__)
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self.clone()

    def __reduce__(self) -> tuple[object, ...]:
        twin = self.clone()
        slots = {name: getattr(twin, name) for name in Individual.__slots__[1:]}
        return type(self), (), (twin.__dict__, slots)

    def __eq__(self, other: object) -> bool:
        return same_weights(self, other) if isinstance(other, Mapping) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __missing__(self, name: object) -> NoReturn:
        if isinstance(name, int):
            raise KeyError(f"{name}: this is a dict, so wrap a list operator in on_vectors()")
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return dict.__iter__(self) if self.genome is None else iter(self.layout.shapes)

    def __len__(self) -> int:
        return dict.__len__(self) if self.genome is None else len(self.layout.shapes)

    def __contains__(self, name: object) -> bool:
        return dict.__contains__(self if self.genome is None else self.layout.shapes, name)

    if not TYPE_CHECKING:  # To a type checker, these are a dict's own methods.

        def __ior__(self, other: Weights) -> Self:
            self.update(other)
            return self

        __getitem__ = _unpacking(dict.__getitem__)
        __setitem__ = _unpacking(dict.__setitem__)
        __delitem__ = _unpacking(dict.__delitem__)
        __reversed__ = _unpacking(dict.__reversed__)
        __repr__ = _unpacking(dict.__repr__)
        __or__ = _unpacking(dict.__or__)
        __ror__ = _unpacking(dict.__ror__)
        clear = _unpacking(dict.clear)
        copy = _unpacking(dict.copy)
        get = _unpacking(dict.get)
        items = _unpacking(dict.items)
        keys = _unpacking(dict.keys)
        pop = _unpacking(dict.pop)
        popitem = _unpacking(dict.popitem)
        setdefault = _unpacking(dict.setdefault)
        update = _unpacking(dict.update)
        values = _unpacking(dict.values)


class CompactIndividual(Individual):
    """An individual that holds only seeds, however large its network.

    It reads like any other, but every read decodes fresh tensors, and it cannot be written to.
    """

    __slots__ = ()
    genome: Lineage

    @property
    def history(self) -> list[tuple[int, float]]:
        """The initial seed and every mutation since, as (seed, sigma) pairs."""
        return list(STEP.iter_unpack(self.genome.history))

    def expand(self) -> Individual:
        """Return an ordinary individual with the same weights and fitness."""
        twin: Individual = self.clone()
        twin.__class__ = Individual
        twin.genome = np.asarray(self.genome)
        return twin

    def unpacked(self) -> dict[str, "Tensor"]:
        """Return the decoded tensors, and stay compact."""
        return _tensors(self.layout, self.genome)

    def keys(self) -> Iterable[str]:  # type: ignore[override]
        """Return the parameter names, without decoding."""
        return self.layout.shapes.keys()

    def refuse_change(self, *_: object, **__: object) -> NoReturn:
        """Raise the error for a change that seeds cannot express."""
        raise UsageError(
            "A compact individual can only be changed by noise of one sigma on all its layers: "
            "use eaDeepGA with the default mutation, or convert it with individual.expand()."
        )

    def __repr__(self) -> str:
        return f"<CompactIndividual: {self.layout.size} parameters, {len(self.history)} seeds>"

    if not TYPE_CHECKING:
        __setitem__ = __delitem__ = clear = pop = popitem = setdefault = update = refuse_change


def clone(individual: T) -> T:
    """Return an independent copy of any individual."""
    return individual.clone() if isinstance(individual, Individual) else deepcopy(individual)


def same_weights(a: Weights, b: Weights) -> bool:
    """Compare any two dicts of tensors or arrays, on which a plain `==` raises."""
    layout = layout_of(a)
    if layout.shapes != layout_of(b).shapes:
        return False
    first, second = genome_of(a, layout), genome_of(b, layout)
    if isinstance(first, Lineage) and isinstance(second, Lineage):
        return first.history == second.history
    return first is second or np.array_equal(first, second, equal_nan=True)


def is_packed(individual: object) -> bool:
    """Say whether the individual's weights are held in its `genome`."""
    return isinstance(individual, Individual) and individual.genome is not None


def layout_of(individual: Weights) -> Layout:
    """Return the layout of any dict of tensors or arrays."""
    if isinstance(individual, Individual) and individual.genome is not None:
        return individual.layout
    if not isinstance(individual, Mapping):
        raise UsageError(f"An individual must be a dict of tensors, not {type(individual)}.")
    return layout_for(tuple((name, tuple(np.shape(value))) for name, value in individual.items()))


def genome_of(individual: Weights, layout: Layout) -> Genome:
    """Return a snapshot of the weights in `layout`'s order, without decoding a lineage."""
    is_laid_out = isinstance(individual, Individual) and individual.layout is layout
    genome = cast("Individual", individual).genome if is_laid_out else None
    return layout.join(individual) if genome is None else genome


def vector_of(individual: Weights, layout: Layout | None = None) -> Vector:
    """Return a snapshot of the weights as one vector, which must not be changed."""
    return np.asarray(genome_of(individual, layout or layout_of(individual)))


def assign(individual: Weights, vector: Vector, names: Iterable[str] | None = None) -> None:
    """Set the named parameters, or all, from a vector that nobody changes afterwards."""
    if isinstance(individual, CompactIndividual):
        individual.refuse_change()
    if not isinstance(individual, Individual) or individual.genome is None:
        parts, held = layout_of(individual).split(vector), cast("dict[str, Any]", individual)
        for name in parts if names is None else names:
            old, new = held[name], parts[name]
            is_tensor = hasattr(old, "new_tensor")
            held[name] = old.new_tensor(new) if is_tensor else new.astype(as_array(old).dtype)
    elif names is None:
        individual.genome = vector
    else:
        merged, layout = np.array(individual.genome), individual.layout
        for name in names:
            merged[layout.slices[name]] = vector[layout.slices[name]]
        individual.genome = merged


def with_weights(template: Individual, vector: np.ndarray) -> Individual:
    """Return a new, unscored individual of the template's class, which takes over the vector."""
    individual = clone(template)
    assign(individual, np.asarray(vector, np.float32))
    del individual.fitness.values
    individual.behaviour = individual.scaling = None
    return individual


def _tensors(layout: Layout, genome: Genome) -> dict[str, "Tensor"]:
    import torch

    # Each tensor gets storage of its own, so that saving one does not save them all.
    parts = layout.split(np.asarray(genome))
    return {name: torch.from_numpy(part.copy()) for name, part in parts.items()}
