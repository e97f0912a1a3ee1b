"""A tidy task, of which each test changes one trait."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import deap_policy as dp
from deap_policy.engines.interface import Job, Task
from deap_policy.environments.making import resolve
from deap_policy.environments.probing import probe
from deap_policy.policies.blueprint import design
from tests.helpers import plain_returns


class Slider(gym.Env):
    """Slide a point to 0."""

    length = 12

    def __init__(self):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.x = self.first_place()
        return self.observe(), {}

    def first_place(self):
        return self.np_random.uniform(-1, 1)

    def observe(self):
        return np.array([self.x, 1], np.float32)

    def reward(self):
        return -abs(self.x)

    def has_ended(self):
        return self.t == self.length

    def step(self, action):
        self.x += 0.1 * (int(action) - 1)
        self.t += 1
        return self.observe(), self.reward(), self.has_ended(), False, {}


def toolbox_for(env, network=None, **options):
    defaults = {"seed": 0, "workers": 1, "engine": "gymnasium"}
    return dp.make_toolbox(env, network, **defaults | options)


def always(toolbox, action):
    """Return an individual of a toolbox with `hidden=[]` that takes one action."""
    individual = toolbox.individual()
    individual["0.weight"] *= 0
    individual["0.bias"][action] = 1
    return individual


def assert_scores_as_new_instances(env, seeds=range(12)):
    toolbox = toolbox_for(env)
    population = toolbox.population(4)
    expected = plain_returns(toolbox, population, env, seeds)
    assert (toolbox.rollout(population, seeds).returns == expected).all()
    assert (toolbox.rollout(population[::-1], seeds[::-1]).returns == expected[::-1, ::-1]).all()
    found = toolbox_for(env, engine="auto").rollout(population, seeds).returns
    assert np.allclose(found, expected, 1e-4, 1e-4)


def task_for(env, env_kwargs=None, action_mask=False, **choices):
    environment = resolve(env, env_kwargs, action_mask=action_mask)
    spaces = environment.observation_space, environment.action_space
    blueprint = design(*spaces, action_mask=action_mask, **choices)
    habits = probe(environment, blueprint)
    return Task(habits.applied_to(environment), blueprint, habits)


def job_for(task, seeds, individuals=1, **settings):
    genomes = [task.blueprint.network.draw(0.1, number) for number in range(individuals)]
    return Job(genomes, tuple(seeds), range(individuals * len(seeds)), **settings)
