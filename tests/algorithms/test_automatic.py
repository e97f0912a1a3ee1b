"""The default search: what it measures, what it does about it, and that it still repeats."""

import gymnasium as gym
import numpy as np
import pytest
from torch import nn

import deap_policy as dp
from deap_policy.algorithms.automatic.descent import Descent
from deap_policy.algorithms.automatic.effort import Effort, Played
from deap_policy.algorithms.automatic.search import AutoSearch
from deap_policy.algorithms.automatic.subspace import Subspace
from deap_policy.policies.networks.mlp import MLP
from tests.helpers import timeless

NETWORK = MLP.of([3, 32, 2], "relu")
INPUTS = np.random.default_rng(0).normal(size=(50, 3))


class OneStep(gym.Env):
    """Pays for an action of |x|, which no linear policy can give."""

    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.8, 0.8)
        return np.array([self.x], np.float32), {}

    def step(self, action):
        reward = -((float(action[0]) - abs(self.x)) ** 2)
        return np.array([self.x], np.float32), reward, True, False, {}


def one_step_toolbox():
    return dp.make_toolbox(
        OneStep, max_steps=300, episodes=8, seed=0, workers=1, engine="gymnasium"
    )


def outputs(weights, inputs=INPUTS):
    inward, biases, outward, last = NETWORK.layout.split(weights).values()
    return np.maximum(inputs @ inward.T + biases, 0) @ outward.T + last


def played(returns, lengths):
    returns = np.array(returns, float)
    return Played([], returns.mean(1), returns, np.array(lengths))


def test_a_subspace_is_linear_and_grows_without_changing_the_policy():
    descent = Descent(Subspace(NETWORK.layout, NETWORK.draw(0, 1), is_linear=True), 0.5, 3)
    point = descent.gaussian.mean = np.random.default_rng(1).normal(size=8)
    linear = (INPUTS @ point[:6].reshape(2, 3).T + point[6:]) / np.sqrt(3)
    sizes = []
    while descent.space.can_grow:
        assert outputs(descent.centre) == pytest.approx(linear, abs=1e-4)
        descent.grow()
        sizes.append(descent.space.size)
    assert sizes == [8 + 6 * units for units in (8, 16, 30)]


def test_rescaled_weights_act_as_before():
    weights = NETWORK.draw(0, 1)
    old, new = np.random.default_rng(2).uniform(0.5, 2, (2, 2, 3))
    rescaled = Subspace(NETWORK.layout, weights, False).rescaled(weights, old, new)
    expected = outputs(weights, (INPUTS - old[0]) * old[1])
    assert outputs(rescaled, (INPUTS - new[0]) * new[1]) == pytest.approx(expected)


def test_moving_outranks_standing_but_standing_outranks_falling():
    effort = Effort(1, 1000)
    effort.find_bonus(played([[1.0, 0.99]], [[1, 1]]))
    falls, stands, moves = effort.merits(played([[20], [1000], [300]], [[20], [1000], [100]]))
    assert falls < stands < moves


@pytest.mark.parametrize(("noise", "episodes"), [(0.1, 1), (10, 8)])
def test_episodes_follow_the_noise(noise, episodes):
    effort, normal = Effort(1, 100), np.random.default_rng(0).normal
    for _ in range(40):
        hardness = normal(0, 100, 8)  # All share this, so it is no noise.
        effort.follow_noise(normal(size=(200, 1)) + hardness + normal(0, noise, (200, 8)), most=8)
    assert effort.episodes == episodes


def test_it_grows_where_a_linear_policy_stalls():
    toolbox = one_step_toolbox()
    population, logbook = dp.evolve(
        AutoSearch(grows=True, population=4),
        toolbox,
        400,
        stop=lambda _, log: min(log.select("avg")[-5:]) > -0.02,  # The best line scores -0.053.
        verbose=False,
    )
    assert logbook[0]["weights"] == 2 < logbook[-1]["weights"]
    assert toolbox.test(toolbox.champion(population)).mean > -0.035
    assert toolbox.episodes == 8


def test_it_resumes_exactly_through_growth_and_restarts():
    def run(ngen, checkpoint):
        toolbox = dp.make_toolbox("CartPole-v1", scaling="running", episodes=1, seed=0)
        algorithm = AutoSearch(grows=True, population=8)
        population, logbook = dp.evolve(
            algorithm, toolbox, ngen, checkpoint=checkpoint, verbose=False
        )
        return population, timeless(logbook)

    unbroken = run(130, None)
    for ngen in (1, 2, 20, 50, 100):
        run(ngen, "run")
    assert run(130, "run") == unbroken
    for column in ("horizon", "weights", "restarts"):
        assert len({row[column] for row in unbroken[1]}) > 1


@pytest.mark.parametrize(
    ("settings", "own", "algorithm"),
    [
        ({"population": 8}, {}, "auto"),
        ({}, {"network": nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 2))}, "auto"),
        ({"parents": 3}, {}, "deep-ga"),
        ({}, {"operators": {"mutate": lambda individual: (individual,)}}, "deep-ga"),
    ],
)
def test_it_is_the_default_unless_it_would_ignore_a_setting(settings, own, algorithm):
    config = dp.Config(env="CartPole-v1", generations=3, seed=0, test_episodes=1, **settings)
    assert dp.train(config, "run", verbose=False, **own)["algorithm"] == algorithm


def test_what_cannot_work_is_refused():
    with pytest.raises(dp.UsageError, match="default network"):
        dp.train(dp.Config(env="CartPole-v1", hidden=(4,), grows=True), "run")
    toolbox = one_step_toolbox()
    toolbox.decorate("evaluate", lambda evaluate: lambda each: evaluate(each))
    with pytest.raises(dp.UsageError, match="cma-es"):
        dp.evolve(AutoSearch(), toolbox, 1, verbose=False)
