import numpy as np
import pytest
import torch

import deap_policy as dp
from tests.helpers import cartpole


def sigmas(noise, *generations, weight=1.0):
    """Feed generations of scores, of which the first is the one parent."""
    found = []
    for scores in generations:
        population = [dp.Individual({"w": torch.ones(1)}, (weight,)) for _ in scores]
        for individual, score in zip(population, scores, strict=True):
            individual.fitness.values = (score,)
        noise.update(population, population[:1])
        found.append(float(noise))
    return pytest.approx(found)


def test_constant_annealed_and_own_schedules():
    rising = [(n + 1, 0) for n in range(4)]
    assert sigmas(dp.Noise(2, "constant"), *rising) == [2, 2, 2, 2]
    assert sigmas(dp.Noise(2, dp.Annealed(0.5, floor=0.2)), *rising) == [2, 1, 0.5, 0.4]
    assert sigmas(dp.Noise({"": 2}, lambda trend: 1 / trend.parents), *rising) == [2, 1, 2 / 3, 0.5]


@pytest.mark.parametrize("weight", [1.0, -1.0])
def test_adaptive_noise_is_the_share_of_the_way_left_to_the_goal(weight):
    generations = weight * np.array([(10, -10), (50, 0), (100, 0)])
    assert sigmas(dp.Noise(1, goal=100 * weight), *generations, weight=weight) == [0.9, 0.5, 0.02]


def test_adaptive_noise_without_a_goal_grows_on_the_flat_and_shrinks_on_a_plateau():
    generations = [(0, 0), (0, 0), (10, 0), (10, 0), (10, 0)]
    assert sigmas(dp.Noise(1), *generations) == [1.25, 1.5625, 1.5625, 1.25, 1]


def test_the_centre_is_the_mean_of_the_sound_parents():
    toolbox = cartpole()
    parents = toolbox.population(3)
    for parent, score in zip(parents, (1, 2, -np.inf), strict=True):
        parent.fitness.values = (score,)
    toolbox.noise.update(parents, parents)
    mean = (parents[0]["0.weight"] + parents[1]["0.weight"]) / 2
    assert torch.allclose(toolbox.noise.centre["0.weight"], mean)


def test_novelty_is_the_mean_distance_to_the_nearest_and_blends_with_reward():
    behaviours = np.random.default_rng(0).normal(size=(12, 2))
    novelty = dp.Novelty(neighbours=3)
    novelty.archive = behaviours[8:]
    distances = np.sort(np.linalg.norm(behaviours[:8, None] - behaviours, axis=2))
    assert novelty.measure(behaviours[:8]) == pytest.approx(distances[:, 1:4].mean(1))

    population = cartpole().population(4)
    for individual, place, score in zip(population, (0, 1, 9, 99), (3, 2, 1, -np.inf), strict=True):
        individual.behaviour, individual.fitness.values = [place], (score,)
    for weight, order in ((0, [2, 0, 1, 3]), (1, [0, 1, 2, 3])):
        novelty = dp.Novelty(2, weight, archive_rate=1)
        assert novelty.rank(population) == [population[index] for index in order]
        assert novelty.archive.tolist() == [[0], [1], [9]]
