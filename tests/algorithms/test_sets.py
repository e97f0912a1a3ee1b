import itertools

import gymnasium as gym
import numpy as np
import pytest
from deap import tools
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import deap_policy as dp
from deap_policy.algorithms.sets.front import Front
from deap_policy.algorithms.sets.grid import Grid
from tests.helpers import timeless

quick = settings(max_examples=40, derandomize=True, deadline=None)
whole_points = arrays(
    float, st.tuples(st.integers(1, 12), st.integers(1, 3)), elements=st.integers(-1, 4)
)


class Throw(gym.Env):
    """One step. The action is where it lands, and the best throws go least far."""

    observation_space = gym.spaces.Box(-50, 50, (2,))
    action_space = gym.spaces.Box(-50, 50, (2,))

    def __init__(self, luck=0.0):
        self.luck = luck

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.phase = self.np_random.uniform(0, 1000) if self.luck else 0.0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        # Each policy has its own luck in each episode, and none on average.
        luck = self.luck * np.sin(self.phase * (100 + 10 * float(action[0])))
        return action, 10 - float(np.abs(action).sum()) + luck, True, False, {}


def throwing(luck=0.0, **options):
    options = {
        "hidden": [],
        "action_mapping": "clip",
        "seed": 0,
        "workers": 1,
        "episodes": 1,
    } | options
    return dp.make_toolbox(Throw, env_kwargs={"luck": luck}, engine="gymnasium", **options)


def square(**settings):
    return dp.MAPElites(
        **{"cells": (5, 5), "low": (-1, -1), "high": (1, 1), "offset": 0} | settings
    )


@quick
@given(whole_points)
def test_a_front_is_that_of_deap_and_its_hypervolume_a_count_of_cubes(points):
    width = points.shape[1]
    individuals = [dp.Individual(objectives=(1,) * width) for _ in points]
    for individual, point in zip(individuals, points, strict=True):
        individual.fitness.values = tuple(point)
    [expected] = tools.sortNondominated(individuals, len(points), first_front_only=True)
    front = Front((0,) * width, 3)
    found = [tuple(point) for point in points[front.elites(points, points)]]
    assert sorted(found) == sorted({each.fitness.values for each in expected})

    cubes = itertools.product(range(1, 5), repeat=width)
    volume = sum((points >= cube).all(1).any() for cube in cubes)
    assert front.measures(points, points) == {"hypervolume": volume}

    members = points[front.members(points, points)]
    assert len(members) == min(3, len(found))
    assert members.max(0).tolist() == points.max(0).tolist()


@quick
@given(arrays(float, (20, 3), elements=st.integers(-30, 30).map(lambda n: n / 10 + 0.01)))
def test_a_grid_counts_the_best_of_each_cell_once(rows):
    best = {}
    for quality, x, y in rows:
        cell = (np.digitize(x, [-1, 0, 1]), np.digitize(y, [1, 2]))
        best[cell] = max(quality, best.get(cell, -np.inf))
    rows = np.vstack([rows, [-np.inf, 0, 0], [9, np.nan, 0]])
    measures = Grid((-2, 0), (2, 3), (4, 3), -5).measures(rows[:, :1], rows[:, 1:])
    assert measures == pytest.approx(
        {"coverage": len(best) / 12, "qd_score": sum(best.values()) + 5 * len(best)}
    )


@pytest.mark.parametrize("emitters", [0, 2])
def test_map_elites_finds_the_best_of_each_cell(emitters):
    algorithm = square(population=60, emitters=emitters, sigma=0.4)
    elites, logbook = dp.evolve(algorithm, throwing(), 40, verbose=False)
    best = 25 * 10 - 2 * 5 * (0.6 + 0.2 + 0 + 0.2 + 0.6)
    assert len(elites) == 25
    assert best - 3 < logbook[-1]["qd_score"] <= best
    assert logbook[-1]["qd_score"] == pytest.approx(sum(each.fitness.values[0] for each in elites))
    assert logbook.select("qd_score") == sorted(logbook.select("qd_score"))
    assert set(logbook.select("evals")) == {60}  # Without noise, nobody is scored twice.


def test_a_lowered_fitness_counts_down_from_the_offset():
    toolbox = throwing(fitness=lambda episode: 10 - episode.total_reward, objectives=(-1,))
    lowered = dp.evolve(square(population=30, offset=10), toolbox, 5, verbose=False)[1]
    raised = dp.evolve(square(population=30), throwing(), 5, verbose=False)[1]
    assert lowered.select("qd_score") == pytest.approx(raised.select("qd_score"))


def test_lucky_scores_do_not_last():
    toolbox = throwing(luck=3)
    elites, _ = dp.evolve(square(population=60, emitters=0), toolbox, 40, verbose=False)
    truth = [10 - np.abs(each.behaviour).sum() for each in elites]
    # With one scoring each, every elite would hold nearly all the luck there is, which is 3.
    assert np.mean([each.fitness.values[0] for each in elites]) - np.mean(truth) < 2


def test_an_open_grid_follows_the_search_and_keeps_a_given_end():
    algorithm = dp.MAPElites(population=40, cells=(6, 6), low=(0, 0), sigma=0.3)
    elites, _ = dp.evolve(algorithm, throwing(fitness=lambda episode: 0), 40, verbose=False)
    places = np.array([each.behaviour for each in elites])
    assert (places.max(0) > 3).all()  # The first generation gets to about 0.5.
    assert len(np.unique(np.round(places[places[:, 0] > 1, 0]))) > 2


def test_emitters_and_a_noisy_archive_resume_exactly():
    def attempt(generations, checkpoint):
        algorithm = dp.MAPElites(population=70, emitters=2, threshold_rate=0.5)
        elites, logbook = dp.evolve(
            algorithm, throwing(luck=1), generations, verbose=False, checkpoint=checkpoint
        )
        return elites, timeless(logbook)

    attempt(4, "run")
    assert attempt(8, "run") == attempt(8, None)


def test_nsga2_spreads_over_a_known_front():
    def misses(episode):
        return [np.linalg.norm(episode.last_observation - goal) for goal in ([1, 1], [1, -1])]

    toolbox = throwing(fitness=misses, objectives=(-1, -1))
    front, logbook = dp.evolve(
        dp.NSGA2(population=30, reference=(2, 2)), toolbox, 40, verbose=False
    )
    assert 1.85 < logbook[-1]["hypervolume"] < 2  # The true front is the line where they sum to 2.
    assert np.ptp([each.fitness.values[0] for each in front]) > 1.8
    assert logbook.chapters["objective 2"][-1]["min"] < 0.1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dp.MAPElites(cells=(5,)), "has 2 values, but cells has 1"),
        (lambda: dp.MAPElites(cells=(5, 0)), "Each of cells"),
        (lambda: dp.MAPElites(cells=(10**9, 10**9)), "at most"),
        (lambda: dp.MAPElites(low=(0, 0), high=(1, 0)), "below high"),
        (lambda: dp.MAPElites(low=(0, np.nan)), "Each of low"),
        (lambda: dp.MAPElites(population=50, emitters=2), "no room"),
        (lambda: dp.NSGA2(reference=(1, 2)), "one value for each objective"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(dp.UsageError, match=message):
        dp.evolve(make(), throwing(), 1, verbose=False)
