"""The peers' programs for the startup suite: `solve.py PROGRAM SEED`. Imports count too."""

import sys
from typing import Any

SIZE, PARENTS, EPISODES, SIGMA, GOAL = 50, 10, 5, 0.25, 475


def evosax(seed: int) -> None:
    """Solve it with evosax's SimpleGA on gymnax."""
    from benchmarks.peers.jax_side import native, search

    generation = search(
        "SimpleGA", SIZE, 226, SIGMA, native("CartPole-v1", (32,), "relu", EPISODES), seed
    )
    while generation().max() < GOAL:
        pass


def evotorch(seed: int) -> None:
    """Solve it with EvoTorch's GeneticAlgorithm on Gymnasium."""
    import torch
    from evotorch.algorithms import GeneticAlgorithm
    from evotorch.neuroevolution import GymNE
    from evotorch.operators import GaussianMutation

    torch.manual_seed(seed)
    problem = GymNE("CartPole-v1", _network, num_episodes=EPISODES, initial_bounds=(-0.5, 0.5))
    operators = [GaussianMutation(problem, stdev=SIGMA)]
    searcher = GeneticAlgorithm(problem, popsize=SIZE, operators=operators, re_evaluate=False)
    searcher.step()
    while searcher.status["pop_best_eval"] < GOAL:
        searcher.step()


def plain(seed: int) -> None:
    """Solve it with DEAP, torch and Gymnasium, one step at a time."""
    import random

    import gymnasium as gym
    import torch
    from deap import base, creator, tools

    random.seed(seed)
    torch.manual_seed(seed)
    creator.create("Fitness", base.Fitness, weights=(1.0,))
    creator.create("Individual", dict, fitness=creator.Fitness)
    env, network = gym.make("CartPole-v1"), _network().requires_grad_(False)

    def evaluate(individual: Any) -> float:
        network.load_state_dict(individual)
        steps = 0
        for _ in range(EPISODES):
            (observation, _), ended = env.reset(seed=random.getrandbits(31)), False
            while not ended:
                action = int(network(torch.from_numpy(observation)).argmax())
                observation, _, terminated, truncated, _ = env.step(action)
                steps, ended = steps + 1, terminated or truncated
        return steps / EPISODES

    population = [creator.Individual(_network().state_dict()) for _ in range(SIZE)]
    while True:
        for individual in population:
            individual.fitness.values = (evaluate(individual),)
        parents = tools.selBest(population, PARENTS)
        if parents[0].fitness.values[0] >= GOAL:
            return
        population = parents[:1] + [
            creator.Individual({k: v + SIGMA * torch.randn_like(v) for k, v in parent.items()})
            for parent in random.choices(parents, k=SIZE - 1)
        ]


def _network() -> Any:
    from torch import nn

    return nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2))


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]))
