"""The Gymnasium engine, beside the bare simulators and EvoTorch.

The cost of physics depends on what a policy does. So the bare processes replay the very actions
that our policies took, from the same seeds.
"""

import tempfile
import time
from concurrent.futures import Executor
from functools import cache, partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from loky import get_reusable_executor

import deap_policy as dp
from benchmarks import networks
from benchmarks.harness import Ask, geometric_mean, peer, print_header, print_row, timed
from deap_policy.environments.making import resolve
from deap_policy.weights import vector_of

# Populations that take about a second.
ENVS = {
    "LunarLander-v3": 600,
    "BipedalWalker-v3": 32,
    "HalfCheetah-v5": 64,
}

_make_toolbox = partial(dp.make_toolbox, engine="gymnasium", seed=0)


def run(python: str) -> None:
    """Print thousands of steps a second. The sides take turns, and each figure is a median."""
    print_header(
        "Simulators on two cores, thousand steps a second", ["environment", "bare", "ours", "share"]
    )
    for env, size in ENVS.items():
        bare, ours = _two_cores(env, size, get_reusable_executor(2)).T
        share = f"{np.median(ours / bare):.0%}"
        print_row(env, float(np.median(bare)) / 1e3, float(np.median(ours)) / 1e3, share)

    columns = ["network", "environment", "bare", "ours", "EvoTorch", "ratio", "bare's ratio"]
    print_header("Simulators on one core, thousand steps a second", columns)
    with peer(python, "evotorch_side") as ask, tempfile.TemporaryDirectory() as folder:
        for network in ("mlp", "Residual"):
            ratios = []
            for env, size in ENVS.items():
                rates = _one_core(env, network, min(size // 2, 100), ask, Path(folder, "w.npy"))
                bare, ours, theirs = rates.T
                ratios.append(np.median([ours / theirs, bare / theirs], axis=1).tolist())
                print_row(network, env, *(np.median(rates, axis=0) / 1e3).tolist(), *ratios[-1])
            means = map(geometric_mean, zip(*ratios, strict=True))
            print_row(network, "geometric mean", "", "", "", *means)


def _two_cores(env: str, size: int, pool: Executor) -> np.ndarray:
    """Return rows of the bare rate and ours."""
    toolbox = _make_toolbox(env, networks.mlp(*sizes_of(env)), workers=2)
    population = toolbox.population(size)
    tapes = [actions_of(env, toolbox.policy(individual)) for individual in population]
    work = partial(toolbox.rollout, population, [0])
    steps = [work().steps.sum() for _ in range(2)][-1]
    # Each bare process reports its own rate, so neither start-up nor imbalance counts against it.
    rates = [
        (sum(pool.map(partial(_replay, env), [tapes[0::2], tapes[1::2]])), steps / timed(work))
        for _ in range(9)
    ]
    toolbox.close()
    return np.array(rates)


def _one_core(env: str, network: str, size: int, ask: Ask, path: Path) -> np.ndarray:
    """Return rows of the bare rate, ours, and that of EvoTorch's better evaluator."""
    toolbox = _make_toolbox(env, getattr(networks, network)(*sizes_of(env)), workers=1)
    population = toolbox.population(size)
    tapes = [actions_of(env, toolbox.policy(individual)) for individual in population]
    work = partial(toolbox.rollout, population, [0])
    steps = work().steps.sum()
    np.save(path, list(map(vector_of, population)))
    theirs = partial(ask, "simulators", env, network, sizes_of(env), str(path))
    return np.array([(_replay(env, tapes), steps / timed(work), max(theirs())) for _ in range(3)])


def sizes_of(env: str) -> list[int]:
    """Return the inputs and outputs of a network for an environment."""
    return list(
        map(gym.spaces.flatdim, (instance_of(env).observation_space, instance_of(env).action_space))
    )


@cache
def instance_of(env: str) -> Any:
    """Return this process's instance of an environment."""
    return resolve(env).make()


def actions_of(env: str, policy: dp.Policy) -> list[Any]:
    """Return the actions of a policy in the episode of seed 0."""
    (observation, _), actions, ended = instance_of(env).reset(seed=0), [], False
    while not ended:
        actions.append(policy.act(observation))
        observation, _, terminated, truncated, _ = instance_of(env).step(actions[-1])
        ended = terminated or truncated
    return actions


def _replay(name: str, tapes: list[list[Any]]) -> float:
    env, steps, started = instance_of(name), 0, time.perf_counter()
    for tape in tapes:
        env.reset(seed=0)
        for action in tape:
            steps += 1
            if env.step(action)[2]:
                break
    return steps / (time.perf_counter() - started)
