"""MuJoCo tasks in the compiled engine, beside the physics alone and EvoTorch.

The cost of physics depends on what a policy does. So the physics alone replays the very actions
that our policies took, with one call to `mj_step` for each, and computes no observation or reward.
"""

import tempfile
import time
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import mujoco
import numpy as np
from loky import get_reusable_executor

import deap_policy as dp
from benchmarks import networks
from benchmarks.harness import Ask, geometric_mean, peer, print_header, print_row, timed
from benchmarks.simulators import actions_of, instance_of, sizes_of
from deap_policy.weights import vector_of

# Populations that take about a third of a second on one core.
ENVS = {
    "Swimmer-v5": 16,
    "Hopper-v5": 160,
    "HalfCheetah-v5": 24,
    "Walker2d-v5": 160,
    "Ant-v5": 16,
    "Humanoid-v5": 120,
}
TURNS = 3


def run(python: str) -> None:
    """Print thousands of steps a second. The sides take turns, and each figure is a median."""
    columns = ["environment", "one core: physics", "ours", "share", "EvoTorch", "ratio"]
    columns += ["two cores: physics", "ours", "share"]
    print_header("MuJoCo, MLP of 64 units, thousand steps a second", columns)
    rows, pool = [], get_reusable_executor(2)
    with peer(python, "evotorch_side") as ask, tempfile.TemporaryDirectory() as folder:
        for env, size in ENVS.items():
            rates = _measure(env, size, pool, ask, Path(folder, "weights.npy")) / 1e3
            physics, ours, theirs, physics_on_two, ours_on_two = rates.T
            turns = [physics, ours, ours / physics, theirs, ours / theirs]
            turns += [physics_on_two, ours_on_two, ours_on_two / physics_on_two]
            rows.append(np.median(turns, axis=1).tolist())
            print_row(env, *rows[-1])
    print_row("geometric mean", *map(geometric_mean, zip(*rows, strict=True)))


def _measure(env: str, size: int, pool: Executor, ask: Ask, path: Path) -> np.ndarray:
    make = partial(dp.make_toolbox, env, networks.mlp(*sizes_of(env)), seed=0, engine="compiled")
    one, two = make(workers=1), make(workers=2)
    population = one.population(size)
    tapes = [actions_of(env, one.policy(individual)) for individual in population]
    steps = one.rollout(population, [0]).steps.sum()
    two.rollout(population, [0])
    np.save(path, list(map(vector_of, population)))
    rates = [
        (
            _replay(env, tapes),
            steps / timed(partial(one.rollout, population, [0])),
            max(ask("simulators", env, "mlp", sizes_of(env), str(path))),
            # Each process reports its own rate, so imbalance does not count against the physics.
            sum(pool.map(partial(_replay, env), [tapes, tapes])),
            steps / timed(partial(two.rollout, population, [0])),
        )
        for _ in range(TURNS)
    ]
    return np.array(rates)


def _replay(name: str, tapes: list[list[np.ndarray]]) -> float:
    env, seconds = instance_of(name).unwrapped, 0.0
    model, data, controls, frames = env.model, env.data, env.data.ctrl, env.frame_skip
    for tape in tapes:
        env.reset(seed=0)
        started = time.perf_counter()
        for action in tape:
            controls[:] = action
            mujoco.mj_step(model, data, frames)
        seconds += time.perf_counter() - started
    return sum(map(len, tapes)) / seconds
