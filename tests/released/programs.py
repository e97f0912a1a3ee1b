"""The users' programs behind the stored files. The release that stored them ran this very code."""

import gymnasium as gym
import numpy as np
from deap import tools

import deap_policy as dp


class Slide(gym.Env):
    """Push a puck to the origin."""

    observation_space = gym.spaces.Box(-2, 2, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.uniform(-1, 1), 0
        return np.array([self.position], np.float32), {}

    def step(self, action):
        self.position += 0.1 * float(action[0])
        self.steps += 1
        observation = np.array([self.position], np.float32)
        return observation, -abs(self.position), False, self.steps == 8, {}


def mean_reward(episode):
    return episode.total_reward / episode.steps


def train_own_code(out, generations):
    episodes = {"episodes": 2, "validation_episodes": 3, "test_episodes": 5}
    config = dp.Config(
        hidden=(2,), algorithm="simple", population=6, generations=generations, seed=0, **episodes
    )
    return dp.train(config, out, verbose=False, env=Slide, fitness=mean_reward, workers=1)


def pendulum(**options):
    return dp.make_toolbox("Pendulum-v1", hidden=[2], max_steps=20, episodes=2, seed=0, **options)


def simple_loop(checkpoint, ngen):
    toolbox, best = pendulum(), tools.HallOfFame(2)
    controls = {"halloffame": best, "checkpoint": checkpoint, "verbose": False}
    return *dp.eaSimple(toolbox.population(n=6), toolbox, 0.3, 0.8, ngen, **controls), best


def cma_loop(checkpoint, ngen):
    toolbox, best = pendulum(), tools.HallOfFame(2)
    dp.CMAES(toolbox.individual(), sigma=0.5, lambda_=6).register(toolbox)
    controls = {"halloffame": best, "checkpoint": checkpoint, "verbose": False}
    return *dp.eaGenerateUpdate(toolbox, ngen, **controls), best


LOOPS = {"simple": simple_loop, "cma-es": cma_loop}
POPULATIONS = {"plain": {}, "compact": {"compact": True}, "running": {"scaling": "running"}}
