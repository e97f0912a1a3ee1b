"""Individuals as plain data, wherever they stand in a checkpoint's state."""

import hashlib
from collections.abc import Mapping
from functools import cache

import numpy as np

from deap_policy.layout import Layout, layout_for
from deap_policy.lineage import STEP, Lineage
from deap_policy.support.errors import UsageError
from deap_policy.support.gaussian import add_noise, standard_noise
from deap_policy.support.states import State, is_individual
from deap_policy.weights import CompactIndividual, Individual, clone, genome_of, layout_of

_MARK = "individuals of deap_policy"


def store(state: State) -> State:
    """Return `state` with each individual, or list of them, turned into plain data."""
    if is_individual(state):
        return {_MARK: _to_table([state]), "single": True}
    is_uniform = isinstance(state, list) and len(set(map(type, state))) == 1
    if is_uniform and is_individual(state[0]):
        return {_MARK: _to_table(state), "single": False}
    if isinstance(state, list | tuple):
        return (list if isinstance(state, list) else tuple)(map(store, state))
    return {key: store(value) for key, value in state.items()} if type(state) is dict else state


def revive(state: State, template: Individual) -> State:
    """Undo `store`. Individuals of a user's own class are built as copies of `template`."""
    if isinstance(state, list | tuple):
        return type(state)(revive(item, template) for item in state)
    if not isinstance(state, dict):
        return state
    if _MARK in state:
        individuals = _from_table(state[_MARK], template)
        return individuals[0] if state["single"] else individuals
    return {key: revive(value, template) for key, value in state.items()}


def _to_table(individuals: list[State]) -> dict[str, State]:
    first = individuals[0]
    table = {
        "objectives": tuple(first.fitness.weights),
        "fitness": _column([each.fitness.wvalues for each in individuals]),
        "attributes": [_attributes(each) for each in individuals],
    }
    table["behaviour"] = _column([getattr(each, "behaviour", None) for each in individuals])
    # A generation shares one scaling, which for pictures is larger than a compact individual.
    scalings = [getattr(each, "scaling", None) for each in individuals]
    distinct = {id(each): each for each in scalings}
    places = {key: place for place, key in enumerate(distinct)}
    table["scaling"] = list(distinct.values())
    table["scaling_of"] = np.array([places[id(each)] for each in scalings])
    if not isinstance(first, Individual):
        plain = (
            dict if isinstance(first, Mapping) else np.asarray if hasattr(first, "shape") else list
        )
        return table | {"contents": [plain(each) for each in individuals]}
    layout = layout_of(first)
    table["layout"] = tuple(layout.shapes.items())
    if isinstance(first, CompactIndividual):
        return table | {"lineages": _store_lineages([each.genome for each in individuals])}
    return table | {"weights": np.array([genome_of(each, layout) for each in individuals])}


def _from_table(table: dict[str, State], template: Individual) -> list[State]:
    if "contents" in table:
        individuals = [_refilled(template, contents) for contents in table["contents"]]
    else:
        layout = layout_for(table["layout"])
        kind: type[Individual] = CompactIndividual if "lineages" in table else Individual
        if isinstance(template, Individual) and isinstance(template, CompactIndividual) == (
            "lineages" in table
        ):
            kind = type(template)
        genomes = table["weights"] if "weights" in table else _lineages(table["lineages"], layout)
        individuals = [kind.packed(layout, genome, table["objectives"]) for genome in genomes]
    for index, individual in enumerate(individuals):
        individual.fitness.wvalues = tuple(map(float, table["fitness"][index]))
        individual.behaviour = table["behaviour"][index]
        individual.scaling = table["scaling"][
            table["scaling_of"][index] if "scaling_of" in table else index
        ]
        vars(individual).update(table["attributes"][index] or {})
    return individuals


def _attributes(individual: State) -> dict[str, State] | None:
    own = vars(individual).items()
    return {k: v for k, v in own if k not in ("fitness", "behaviour", "scaling")} or None


def _column(values: list[State]) -> State:
    """Return values of one size as one array: thousands of small ones would be slow to write."""
    is_regular = all(
        isinstance(v, tuple | np.ndarray) and len(v) == len(values[0]) > 0 for v in values
    )
    return np.array(values) if is_regular else values


def _refilled(template: State, contents: State) -> State:
    individual = clone(template)
    if isinstance(individual, dict):
        individual.clear()
        individual.update(contents)
    else:
        individual[:] = type(individual)(contents)
    return individual


def _store_lineages(lineages: list[Lineage]) -> dict[str, State]:
    # Siblings differ only in their last step, so each parent's history is written once.
    parents: dict[bytes, int] = {}
    parent_of = [parents.setdefault(each.history[: -STEP.size], len(parents)) for each in lineages]
    last_steps = b"".join(each.history[-STEP.size :] for each in lineages)
    return {
        "parents": [np.frombuffer(history, np.uint8) for history in parents],
        "parent_of": np.array(parent_of),
        "last_steps": np.frombuffer(last_steps, np.uint8).reshape(-1, STEP.size),
        "noise": _noise_digest(),
    }


def _lineages(stored: dict[str, State], layout: Layout) -> list[Lineage]:
    if stored["noise"] != _noise_digest():
        raise UsageError(
            "This machine draws other noise from a seed than the one that wrote the checkpoint, "
            "so its compact individuals would decode wrongly: resume it where it was written."
        )
    pairs = zip(stored["parent_of"], stored["last_steps"], strict=True)
    return [Lineage(layout, stored["parents"][p].tobytes() + last.tobytes()) for p, last in pairs]


@cache
def _noise_digest() -> str:
    noise = add_noise(standard_noise(100_001, 1), 0.002, 2)
    return hashlib.sha256(noise.tobytes()).hexdigest()
