"""Plain environments for the engines' tests, and a plain loop to compare the engines with."""

import random

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from deap_policy.engines.interface import Job, Task
from deap_policy.environments.making import resolve
from deap_policy.environments.probing import probe
from deap_policy.policies.blueprint import design
from deap_policy.policies.policy import Policy


def task_for(env, network=None, *, max_steps=None, needs_info=True, action_mask=False, **choices):
    environment = resolve(env, max_steps=max_steps, action_mask=action_mask)
    both_spaces = (environment.observation_space, environment.action_space)
    blueprint = design(*both_spaces, network, action_mask=action_mask, **choices)
    habits = probe(environment, blueprint)
    return Task(habits.applied_to(environment), blueprint, habits, needs_info=needs_info)


def job_for(task, individuals=4, seeds=range(5), **settings):
    generator = np.random.default_rng(0)
    size = task.blueprint.network.layout.size
    genomes = list(0.4 * generator.standard_normal((individuals, size), np.float32))
    return Job(genomes, tuple(seeds), range(individuals * len(seeds)), **settings)


def plain_episode(task, job, number):
    """Return the observations acted on, the rewards, the last observation and the last info."""
    individual, index = divmod(number, len(job.seeds))
    policy = Policy(task.blueprint, job.genomes[individual], job.scaling, {})
    env, seed = task.environment.make(), job.seeds[index]
    random.seed(seed)
    np.random.seed(seed)
    observation, _ = env.reset(seed=seed, options=job.options)
    policy.reset(seed)
    seen, rewards, ended = [], [], False
    while not ended and len(rewards) < min(task.environment.max_steps, job.max_steps):
        arguments = observation if task.blueprint.action_mask else (observation,)
        seen.append(spaces.flatten(task.blueprint.observation_space, arguments[0]).astype("f"))
        observation, reward, terminated, truncated, info = env.step(policy.act(*arguments))
        rewards.append(float(reward))
        ended = terminated or truncated
    last = observation[0] if task.blueprint.action_mask else observation
    return np.array(seen, float), np.array(rewards), last, info


class Drift(gym.Env):
    """A noisy point that leaks back to the origin. Its episodes differ in length."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space = spaces.Box(-1, 2, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wind = (options or {}).get("wind", 0.0)
        self.place = self.np_random.uniform(-1, 1, 2)
        self.left = int(self.np_random.integers(5, 30))
        return self.observe(), {}

    def observe(self):
        return np.array([*self.place, self.left / 30], np.float32)

    def gust(self):
        return self.np_random.normal(0, 0.1)

    def step(self, action):
        self.place = 0.7 * self.place + 0.1 * action + self.wind
        if self.left % 3:
            self.place[0] += self.gust()
        self.left -= 1
        reward = 1 - float(self.place @ self.place)
        return self.observe(), reward, self.left == 0, False, {"far": abs(self.place[0])}


class GlobalDrift(Drift):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed, options=options)
        self.place += np.random.uniform(-0.1, 0.1)
        return self.observe(), {}

    def gust(self):
        return np.random.normal(0, 0.1) + 0.1 * random.random()


class ForgetfulDrift(Drift):
    """Its reset forgets to stop the last episode's motion."""

    def __init__(self):
        self.speed = 0.0

    def step(self, action):
        self.speed = 0.9 * self.speed + 0.1 * float(action[0])
        self.place[1] += self.speed
        return super().step(action)


class EndlessDrift(Drift):
    """Never ends where it starts on the left."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed, options=options)
        if self.place[0] < 0:
            self.left = -1
        return self.observe(), {}

    def observe(self):
        return np.array([*self.place, 1], np.float32)


class SpoiltDrift(Drift):
    """Pays NaN at the fourth step from the end, where it starts on the left."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed, options=options)
        self.is_spoilt = bool(self.place[0] < 0)
        return self.observe(), {}

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        if self.is_spoilt and self.left == 3:
            reward = float("nan")
        return observation, reward, terminated, truncated, info


class Panel(gym.Env):
    """Has a part of every kind, in its observation and in its action."""

    observation_space = spaces.Dict(
        dial=spaces.Discrete(5, start=-2),
        grid=spaces.Box(-9, 9, (2, 2)),
        lamps=spaces.MultiBinary(3),
        pair=spaces.Tuple(
            [spaces.MultiDiscrete([3, 4], start=[1, 0]), spaces.Box(0, 9, (1,), int)]
        ),
    )
    action_space = spaces.Dict(
        dial=spaces.Discrete(5, start=-2),
        grid=spaces.Box(np.float32([[-1, 0], [-np.inf, 2]]), np.float32([[1, 3], [4, np.inf]])),
        lamps=spaces.MultiBinary(3),
        pair=spaces.Tuple(
            [spaces.MultiDiscrete([3, 4], start=[1, 0]), spaces.Box(0, 9, (1,), int)]
        ),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 8
        grid = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32)
        pair = (np.array([1, 2]), np.array([3]))
        return {"dial": 1, "grid": grid, "lamps": np.ones(3, np.int8), "pair": pair}, {}

    def step(self, action):
        self.left -= 1
        levers, count = action["pair"]
        reward = action["dial"] + action["grid"][0, 1] + 0.3 * action["grid"][1, 0]
        reward += action["lamps"] @ [0.1, 0.2, 0.4] + levers[0] * 0.7 + levers[1] + 0.11 * count[0]
        grid = np.sin(action["grid"].T + self.np_random.random()).astype(np.float32)
        observation = {"dial": -action["dial"], "grid": grid, "lamps": 1 - action["lamps"]}
        observation["pair"] = (levers.copy(), 9 - count)
        return observation, float(reward), self.left == 0, False, {}


class Wheel(gym.Env):
    """Has more categories than `Rollout.last` keeps, and a hundred actions."""

    observation_space = spaces.Discrete(600)
    action_space = spaces.Discrete(100)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.left = int(self.np_random.integers(600)), 10
        return self.place, {}

    def step(self, action):
        self.place, self.left = (7 * self.place + int(action)) % 600, self.left - 1
        return self.place, self.place / 600, False, self.left == 0, {}


class Mirror(gym.Env):
    """Has 70 numbers in its action and 37 in its observation."""

    observation_space = spaces.Box(-1, 1, (37,), np.float64)
    action_space = spaces.Box(-0.1, 0.1, (70,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 6
        return self.np_random.uniform(-1, 1, 37), {}

    def step(self, action):
        assert np.all(np.abs(action) <= 0.1)
        self.left -= 1
        return action[:37] - action[33:], float(action.sum()), self.left == 0, False, {}


class Locks(gym.Env):
    """Two dials, on which one setting each is forbidden at any time."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.MultiDiscrete([2, 3], start=[5, 0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.locked = 12, 0
        return self.np_random.random(2).astype(np.float32), {}

    def action_masks(self):
        return np.array(
            [self.locked % 2 == k for k in (1, 0)] + [self.locked != k for k in range(3)]
        )

    def step(self, action):
        assert action[0] - 5 != self.locked % 2
        assert action[1] != self.locked
        self.left, self.locked = self.left - 1, int(self.np_random.integers(3))
        observation = self.np_random.random(2).astype(np.float32)
        return observation, float(action[0] * 0.1 + action[1]), self.left == 0, False, {}
