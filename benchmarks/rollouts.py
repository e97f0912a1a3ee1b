"""Rollouts on the five compiled environments, beside evosax and a lean gymnax loop."""

import operator
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch

import deap_policy as dp
from benchmarks.harness import (
    Ask,
    geometric_mean,
    median_seconds,
    peer,
    print_header,
    print_row,
    timed,
)
from deap_policy.weights import vector_of

ENVS = ("CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1", "Acrobot-v1")
NETWORKS = [((), "relu"), *product([(32,), (256,), (64, 64), (37, 19)], ["relu", "tanh"])]
SHAPES = ((50, 100), (1000, 3), (20, 1))


class Cell(NamedTuple):
    """One measurement."""

    groups: list[str]
    rate: float
    ratio: float
    first_calls: list[float]


def run(python: str) -> None:
    """Print every cell of the grid, then a summary."""
    run_cells(python, product(ENVS, NETWORKS))


def run_cells(python: str, pairs: Iterable[tuple[str, tuple[tuple[int, ...], str]]]) -> None:
    """Print the cells of some environments, each with a network, then a summary."""
    sgemm = _sgemm_rate()
    columns = ["environment", "network", "shape", "policies", "mean length", "ours", "lean loop"]
    columns += ["evosax", "ratio", "of sgemm", "first call, s: ours", "lean loop", "evosax"]
    print_header(
        f"Rollouts, million live steps a second (sgemm: {sgemm / 1e9:.0f} GFLOP/s)", columns
    )
    cells, first_calls = [], []
    with peer(python, "jax_side") as ask, tempfile.TemporaryDirectory() as folder:
        for env, (hidden, activation) in pairs:
            new = _measure(ask, Path(folder, "weights.npy"), env, hidden, activation, sgemm)
            cells += new
            first_calls.append(new[0].first_calls)
    _summarise(cells)
    columns = ["ours", "lean loop", "evosax"]
    print_header("A new network, compiled and played once: median seconds", columns)
    print_row(*map(statistics.median, zip(*first_calls, strict=True)))


def _summarise(cells: list[Cell]) -> None:
    groups = defaultdict(list)
    for cell in cells:
        for name in cell.groups:
            groups[name].append(cell)
    columns = ["cells", "count", "our M steps/s", "ratio", "lowest ratio", "under 2"]
    print_header("Rollouts: geometric means against the better peer", columns)
    for name, group in sorted(groups.items()):
        ratios = [cell.ratio for cell in group]
        rate = geometric_mean(cell.rate for cell in group)
        print_row(
            name, len(group), rate, geometric_mean(ratios), min(ratios), sum(r < 2 for r in ratios)
        )


def _measure(
    ask: Ask, path: Path, env: str, hidden: tuple[int, ...], activation: str, sgemm: float
) -> list[Cell]:
    toolboxes: list[Any] = []
    options: dict[str, Any] = {"hidden": hidden, "activation": activation, "seed": 0}
    setup = timed(lambda: toolboxes.append(dp.make_toolbox(env, **options)))
    [toolbox] = toolboxes
    # Random CartPole policies end early and trained ones play on; elsewhere it is the reverse.
    populations = {"random": toolbox.population(1000)}
    if env != "Pendulum-v1":
        populations["trained"] = dp.eaDeepGA(
            toolbox.population(1000), toolbox, 20, 6, verbose=False
        )[0]
    weights = sum(
        np.prod(shape) for shape in toolbox.evaluator.layout.shapes.values() if len(shape) > 1
    )
    cells = []
    for (size, episodes), (kind, population) in product(SHAPES, populations.items()):
        work = partial(toolbox.rollout, population[:size], range(episodes))
        cold, steps = setup + timed(work), int(work().steps.sum())
        rate = steps / median_seconds(work, budget=0.05)
        np.save(path, [vector_of(each) for each in population[:size]])
        their_steps, *theirs = ask("rollouts", env, hidden, activation, episodes, str(path))
        rates = [their_steps / warm for _, warm in theirs]
        ratio, share = rate / max(rates), 2 * float(weights) * rate / sgemm
        length, shape = steps // (size * episodes), f"{size} x {episodes}"
        first_calls = [cold, *(first for first, _ in theirs)]
        labels = (env, f"{list(hidden)} {activation}", shape, kind, length)
        print_row(*labels, *(r / 1e6 for r in (rate, *rates)), ratio, f"{share:.0%}", *first_calls)
        depth = "up to one hidden layer" if len(hidden) < 2 else "two hidden layers"
        is_full = length > 0.9 * (gym.spec(env).max_episode_steps or 0)
        ending = f"{depth}, {'full-length episodes' if is_full else 'early endings'}"
        groups = [env, f"hidden {list(hidden)}", shape, depth, ending]
        cells.append(Cell(groups, rate / 1e6, ratio, first_calls))
    return cells


def _sgemm_rate() -> float:
    """Return the better of torch's and NumPy's rates, on all cores."""
    matrix = np.ones((1536, 1536), np.float32)
    forms: list[Any] = [matrix, torch.tensor(matrix)]
    seconds = [median_seconds(partial(operator.matmul, form, form), 1) for form in forms]
    return 2 * len(matrix) ** 3 / min(seconds)
