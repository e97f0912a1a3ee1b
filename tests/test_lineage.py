import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from deap import tools
from gymnasium import spaces

import deap_policy as dp
from deap_policy import lineage
from deap_policy.algorithms import stored_individuals
from tests.helpers import ALGORITHMS, Echo, Spot, cartpole, timeless


def descendant(toolbox, mutations):
    individual = toolbox.individual()
    for _ in range(mutations):
        toolbox.mutate(individual)
    return individual


@pytest.mark.parametrize("engine", ["compiled", "gymnasium"])
def test_compact_and_expanded_score_the_same(engine):
    toolbox = dp.make_toolbox("Pendulum-v1", compact=True, engine=engine, seed=0)
    individual = descendant(toolbox, 5)
    expanded = individual.expand()
    assert type(expanded) is dp.Individual
    assert all(torch.equal(individual[name], value) for name, value in expanded.items())
    assert toolbox.evaluate(individual) == toolbox.evaluate(expanded)
    assert len(individual.history) == 6


@pytest.mark.parametrize("name", ["deep-ga", "novelty", "random"])
def test_a_compact_run_equals_an_ordinary_one_also_across_a_resume(name):
    ordinary, logbook = ALGORITHMS[name](cartpole(), 6, verbose=False)
    for ngen in (3, 6):
        best = tools.HallOfFame(2)
        controls = {"verbose": False, "checkpoint": "run", "halloffame": best}
        compact, resumed = ALGORITHMS[name](cartpole(compact=True), ngen, **controls)
    assert timeless(resumed) == timeless(logbook)
    assert compact == ordinary
    assert all(isinstance(each, dp.CompactIndividual) for each in [*compact, *best])


def test_a_child_costs_one_mutation_and_the_cache_is_bounded(monkeypatch):
    toolbox = cartpole(compact=True)
    parent = descendant(toolbox, 50)
    toolbox.evaluate(toolbox.mutate(toolbox.clone(parent))[0])
    calls, add_noise = [], lineage.add_noise
    monkeypatch.setattr(lineage, "add_noise", lambda *a: calls.append(1) or add_noise(*a))
    toolbox.evaluate(toolbox.mutate(toolbox.clone(parent))[0])
    assert len(calls) == 1
    toolbox.map(toolbox.evaluate, [descendant(toolbox, 1) for _ in range(3000)])
    assert len(lineage._ancestors) <= 2048


def test_what_seeds_cannot_express_is_refused():
    toolbox = cartpole(compact=True)
    a, b = toolbox.population(2)
    for change in (
        lambda: toolbox.mate(a, b),
        lambda: a.update(b),
        lambda: dp.mutSigmaNoise(a, 0.1, layers="one"),
        lambda: dp.PGPE(a),
    ):
        with pytest.raises(dp.UsageError, match=r"expand\(\)"):
            change()


def test_the_published_network_stays_small_as_seeds():
    pictures = spaces.Box(0, 255, (4, 84, 84), np.uint8)
    toolbox = dp.make_toolbox(
        lambda: Echo(pictures, spaces.Discrete(18)), "cnn-such", compact=True, workers=1
    )
    individual = descendant(toolbox, 3)
    assert len(pickle.dumps(individual)) < 1500
    assert sum(value.numel() for value in individual.values()) == 4_052_658
    dense = toolbox.individual()["head.0.weight"]
    assert dense.var().item() == pytest.approx(1 / dense.shape[1], rel=0.01)
    toolbox.policy(individual).save("policy")
    assert Path("policy").stat().st_size > 4 * 4_052_658


def test_a_checkpoint_detects_other_noise(monkeypatch):
    ALGORITHMS["deep-ga"](cartpole(compact=True), 1, verbose=False, checkpoint="run")
    monkeypatch.setattr(stored_individuals, "_noise_digest", lambda: "another machine")
    with pytest.raises(dp.UsageError, match="other noise"):
        ALGORITHMS["deep-ga"](cartpole(compact=True), 2, verbose=False, checkpoint="run")


def test_a_cnn_learns_from_pixels():
    toolbox = dp.make_toolbox(Spot, compact=True, episodes=2, seed=0, workers=1)
    population, _ = dp.eaDeepGA(
        toolbox.population(40), toolbox, 4, 12, verbose=False, elite_episodes=2
    )
    assert toolbox.description["network"].startswith("CNN")
    assert toolbox.test(population[0]).mean > 3  # Guessing scores 2 ± 0.12 of 8; most runs reach 7.
