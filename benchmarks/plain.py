"""Plain classes in the compiled engine, beside the Gymnasium engine and EvoTorch, on one core."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from gymnasium import spaces

import deap_policy as dp
from benchmarks import networks
from benchmarks.environments import ENVIRONMENTS
from benchmarks.harness import Ask, geometric_mean, peer, print_header, print_row, timed
from deap_policy.weights import vector_of

POPULATION, EPISODES = 200, 5

COLD_START = """
import os, sys, tempfile, time
with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
    from benchmarks.environments import ENVIRONMENTS
    from deap_policy import make_toolbox
    started = time.perf_counter()
    toolbox = make_toolbox(ENVIRONMENTS[sys.argv[1]], engine="compiled")
    toolbox.rollout(toolbox.population(1), [0])
    print(time.perf_counter() - started)
"""


def run(python: str) -> None:
    """Print steps a second with an MLP of 64 units, and the seconds to compile with no cache."""
    columns = ["environment", "compiled", "Gymnasium engine", "ratio", "EvoTorch", "ratio"]
    print_header("Plain classes, thousand steps a second", [*columns, "cold compile, s"])
    ratios = []
    with peer(python, "evotorch_side") as ask, tempfile.TemporaryDirectory() as folder:
        for name in ENVIRONMENTS:
            ours, slow, theirs = _rates(name, ask, Path(folder, "weights.npy"))
            ratios.append((ours / slow, ours / theirs))
            command = [sys.executable, "-c", COLD_START, name]
            cold = float(subprocess.run(command, capture_output=True, check=True).stdout)
            print_row(name, ours, slow, ours / slow, theirs, ours / theirs, cold)
    over_slow, over_theirs = map(geometric_mean, zip(*ratios, strict=True))
    print_row("geometric mean", "", "", over_slow, "", over_theirs, "")


def _rates(name: str, ask: Ask, path: Path) -> list[float]:
    env = ENVIRONMENTS[name]()
    sizes = [spaces.flatdim(env.observation_space), spaces.flatdim(env.action_space)]
    make = partial(dp.make_toolbox, type(env), networks.mlp(*sizes), seed=0, workers=1)
    compiled, slow = make(engine="compiled"), make(engine="gymnasium")
    population = compiled.population(POPULATION)
    few = population[:20]
    np.save(path, list(map(vector_of, few)))
    rates = [
        (
            _rate(compiled, population, turn),
            _rate(slow, few, turn),
            max(ask("plain", name, sizes, str(path))),
        )
        for turn in range(3)
    ]
    return (np.median(rates, axis=0) / 1e3).tolist()


def _rate(toolbox: dp.PolicyToolbox, population: list[dp.Individual], turn: int) -> float:
    """Return the steps a second on new seeds, so that their resets count, as in training."""
    seeds, steps = range(turn * EPISODES, (turn + 1) * EPISODES), []
    seconds = timed(lambda: steps.append(toolbox.rollout(population, seeds).steps.sum()))
    return steps[0] / seconds
