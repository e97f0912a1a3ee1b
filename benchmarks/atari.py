"""The Deep GA on Frostbite with 4 million parameters, beside the emulator and EvoTorch."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from loky import get_reusable_executor

import deap_policy as dp
from benchmarks.harness import peer, print_header, print_row, timed
from benchmarks.networks import Such
from deap_policy.environments.making import resolve
from deap_policy.weights import vector_of

GAME = "ALE/Frostbite-v5"
MAX_STEPS = 1000  # Some policies stand still, and would fill the measurement with one long game.


def run(python: str) -> None:
    """Print steps a second. Ours are whole generations, with decoding and resets."""
    options: dict[str, Any] = {"max_steps": MAX_STEPS, "episodes": 1, "sigma": 0.002, "seed": 0}
    toolbox = dp.make_toolbox(GAME, "cnn-such", compact=True, workers=2, **options)
    population, rates = toolbox.population(40), []
    for _ in range(3):
        population, logbook = dp.eaDeepGA(
            population, toolbox, 4, 1, verbose=False, elite_episodes=0
        )
        steps, seconds = np.diff(logbook.select("steps", "seconds"))[:, 0]
        allowed = sum(get_reusable_executor(2).map(_emulator_and_forward_pass, [3000] * 2))
        rates.append((allowed, steps / seconds))
    toolbox.close()
    allowed, ours = np.median(rates, axis=0).tolist()
    columns = ["emulator and forward pass", "ours", "share"]
    print_header("Frostbite on two cores, steps a second", columns)
    print_row(allowed, ours, f"{ours / allowed:.0%}")

    work = partial(
        dp.make_toolbox(GAME, "cnn-such", workers=1, **options).rollout, population[:8], [0]
    )
    steps = work().steps.sum()
    with peer(python, "evotorch_side") as ask, tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "weights.npy"), list(map(vector_of, population[:8])))
        rates = [(steps / timed(work), ask("atari", str(path), MAX_STEPS)) for _ in range(3)]
    ours, theirs = np.median(rates, axis=0).tolist()
    print_header("Frostbite on one core, steps a second", ["ours", "EvoTorch", "ratio"])
    print_row(ours, theirs, ours / theirs)


def _emulator_and_forward_pass(steps: int) -> float:
    torch.set_num_threads(1)
    env, network = resolve(GAME).make(), Such(18).requires_grad_(False)
    (observation, _), seconds = env.reset(seed=0), 0.0
    for _ in range(steps):
        started = time.perf_counter()
        action = int(network(torch.from_numpy(observation)[None].float()).argmax())
        observation, _, ended, _, _ = env.step(action)
        seconds += time.perf_counter() - started
        if ended:  # Resets are not counted.
            observation, _ = env.reset()
    return steps / seconds
