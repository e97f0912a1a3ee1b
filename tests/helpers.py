"""Environments, networks and plain reference loops that the tests share."""

import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

import deap_policy as dp
from deap_policy.algorithms.choice import as_algorithm
from deap_policy.algorithms.registry import BUILT_IN
from deap_policy.algorithms.strategies.generate_update import GenerateUpdate

ROOT = Path(__file__).parent.parent


def play(policy, make_env, seed):
    """Return the return and length of one episode of `Policy.act` in a fresh environment."""
    with gym.make(make_env) if isinstance(make_env, str) else make_env() as env:
        observation, _ = env.reset(seed=seed)
        policy.reset(seed)
        total, steps, ended = 0.0, 0, False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
            total, steps, ended = total + float(reward), steps + 1, terminated or truncated
    return total, steps


def plain_returns(toolbox, individuals, make_env, seeds):
    policies = map(toolbox.policy, individuals)
    return np.array([[play(policy, make_env, seed)[0] for seed in seeds] for policy in policies])


def timeless(logbook):
    return [{k: v for k, v in row.items() if k != "seconds"} for row in logbook]


def cartpole(**options):
    return dp.make_toolbox("CartPole-v1", **{"hidden": [8], "seed": 0, **options})


def python(*arguments, background=False, **options):
    """Run Python with the tests importable, and return the finished or running process."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | options.pop("env", {})
    options |= {"text": True, "env": environment}
    if background:
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
    return subprocess.run(command, capture_output=True, check=False, timeout=200, **options)


class Echo(gym.Env):
    """Any spaces. Rewards depend on the observation and the action, and lengths on the seed."""

    def __init__(self, observations=None, actions=None):
        self.observation_space = observations or spaces.Box(-1, 1, (3,))
        self.action_space = actions or spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.left = int(self.np_random.integers(3, 9))
        return self.observe(), {}

    def observe(self):
        self.seen = self.observation_space.sample()
        return self.seen

    def step(self, action):
        assert self.action_space.contains(action), action
        done = spaces.flatten(self.action_space, action).astype(float)
        seen = spaces.flatten(self.observation_space, self.seen).astype(float)
        reward = np.cos(done @ np.linspace(0.5, 1, len(done)) + seen.mean())
        self.left -= 1
        return self.observe(), reward, self.left == 0, False, {"left": self.left, "done": done}


class Target(gym.Env):
    """One step, with a known best action: the reward is minus the squared distance from it."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(-5, 5, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.x, {}

    def step(self, action):
        miss = action - [self.x[0], 0.5 - self.x[0]]
        return miss.clip(-1, 1)[:1].astype(np.float32), -float(miss @ miss), True, False, {}


class Spot(gym.Env):
    """Pixels: say in which quarter of the picture the bright square is."""

    observation_space = spaces.Box(0, 255, (12, 12, 3), np.uint8)
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 8
        return self.observe(), {}

    def observe(self):
        self.quarter = int(self.np_random.integers(4))
        picture = self.np_random.integers(0, 40, (12, 12, 3), np.uint8)
        row, column = 6 * np.array(divmod(self.quarter, 2)) + self.np_random.integers(0, 2, 2)
        picture[row : row + 5, column : column + 5] = 255
        return picture

    def step(self, action):
        reward, self.left = float(action == self.quarter), self.left - 1
        return self.observe(), reward, self.left == 0, False, {}


class Mixed(nn.Module):
    """Normalisation, dropout, a buffer, a frozen layer and a raw parameter."""

    def __init__(self, inputs=3, outputs=2):
        super().__init__()
        self.frozen = nn.Linear(inputs, 6).requires_grad_(False)
        self.body = nn.Sequential(nn.BatchNorm1d(6), nn.Dropout(), nn.Linear(6, 5), nn.LayerNorm(5))
        self.body[0].running_mean.normal_()
        self.head = nn.Linear(5, outputs)
        self.gain = nn.Parameter(torch.tensor(0.5))
        self.register_buffer("shift", torch.randn(inputs))

    def forward(self, x):
        return self.gain * self.head(torch.sigmoid(self.body(self.frozen(x + self.shift))))


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.head = nn.GRU(3, 4), nn.Linear(4, 2)

    def forward(self, x, state):
        x, state = self.gru(x[None], state)
        return self.head(x[0]), state


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(3, 2), nn.Linear(3, 2)

    def forward(self, x):
        return self.left(x) if x.sum() > 0 else self.right(x)


def _running(name, **settings):
    def run(toolbox, ngen, **controls):
        algorithm = as_algorithm(name).changed(population=20, **settings)
        is_strategy = isinstance(algorithm, GenerateUpdate) or name == "auto"
        return dp.evolve(algorithm, toolbox, ngen + is_strategy, **controls)

    return run


_ELITE = {"parents": 4, "candidates": 3, "elite_episodes": 6}
_SETTINGS = {
    "simple": {"cxpb": 0.3, "mutpb": 0.8},
    "deep-ga": _ELITE,
    "novelty": _ELITE | {"neighbours": 3, "reward_weight": 0.7, "archive_rate": 0.2},
    "openai-es": {"learning_rate": 0.1},
    "pgpe": {"learning_rate": 0.1, "sigma": 0.2},
    "ars": {"sigma": 0.1, "learning_rate": 0.1},
}

# Every registered algorithm, as a function of (toolbox, ngen, **controls) for the rows 0 to ngen.
ALGORITHMS = {name: _running(name, **_SETTINGS.get(name, {})) for name in BUILT_IN}
