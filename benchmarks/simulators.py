"""The Gymnasium engine, beside the bare simulators and EvoTorch.

The cost of physics depends on what a policy does. So the bare processes replay the very actions
that our policies took, from the same seeds.
"""

import statistics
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
from benchmarks.harness import geometric_mean, peer, print_header, print_row, timed
from deap_policy.evaluation.environments import resolve
from deap_policy.weights import vector_of

# Populations that take about a second.
ENVS = {
    "LunarLander-v3": 600,
    "BipedalWalker-v3": 32,
    "Swimmer-v5": 40,
    "Hopper-v5": 400,
    "HalfCheetah-v5": 64,
}
REPEATS = 3


def run(python: str) -> None:
    """Print thousands of steps a second."""
    columns = ["environment", "bare, 2 processes", "ours, 2 workers", "share"]
    for network in ("MLP", "custom module"):
        columns += [f"{network}, one core: ours", "EvoTorch", "ratio"]
    print_header("Simulators, thousand steps a second", columns)
    ratios: dict[str, list[float]] = {"mlp": [], "Residual": []}
    with peer(python, "evotorch_side") as ask, tempfile.TemporaryDirectory() as folder:
        for env, size in ENVS.items():
            instance = _bare(env)
            sizes = [
                gym.spaces.flatdim(instance.observation_space),
                gym.spaces.flatdim(instance.action_space),
            ]
            bare, ours = _two_cores(env, networks.mlp(*sizes), size, get_reusable_executor(2))
            figures = [bare / 1e3, ours / 1e3, f"{ours / bare:.0%}"]
            for network, found in ratios.items():
                toolbox = dp.make_toolbox(
                    env, getattr(networks, network)(*sizes), seed=0, workers=1
                )
                population = toolbox.population(min(size // 2, 100))
                work = partial(toolbox.rollout, population, [0])
                alone = work().steps.sum() / timed(work)
                np.save(path := Path(folder, "weights.npy"), list(map(vector_of, population)))
                theirs = max(ask("simulators", env, network, sizes, str(path)))
                found.append(alone / theirs)
                figures += [alone / 1e3, theirs / 1e3, found[-1]]
            print_row(env, *figures)
    first, second = map(geometric_mean, ratios.values())
    print_row("geometric mean", *[""] * 5, first, "", "", second)


def _two_cores(env: str, network: Any, size: int, pool: Executor) -> tuple[float, float]:
    toolbox = dp.make_toolbox(env, network, seed=0, workers=2)
    population = toolbox.population(size)
    tapes = [_actions(env, toolbox.policy(individual)) for individual in population]
    work = partial(toolbox.rollout, population, [0])
    steps = [work().steps.sum() for _ in range(2)][-1]
    bare, ours = [], []
    for _ in range(REPEATS):
        # Each process reports its own rate, so neither start-up nor imbalance counts against them.
        bare.append(sum(pool.map(partial(_replay, env), [tapes[0::2], tapes[1::2]])))
        ours.append(steps / timed(work))
    toolbox.close()
    return statistics.median(bare), statistics.median(ours)


@cache
def _bare(env: str) -> Any:
    return resolve(env)[1]


def _actions(env: str, policy: dp.Policy) -> list[Any]:
    (observation, _), actions, ended = _bare(env).reset(seed=0), [], False
    while not ended:
        actions.append(policy.act(observation))
        observation, _, terminated, truncated, _ = _bare(env).step(actions[-1])
        ended = terminated or truncated
    return actions


def _replay(name: str, tapes: list[list[Any]]) -> float:
    env, steps, started = _bare(name), 0, time.perf_counter()
    for tape in tapes:
        env.reset(seed=0)
        for action in tape:
            steps += 1
            if env.step(action)[2]:
                break
    return steps / (time.perf_counter() - started)
