"""pyribs with the settings of its lunar lander tutorial, and an evaluation loop as it teaches."""

import time

import numpy as np
from ribs.archives import GridArchive
from ribs.emitters import EvolutionStrategyEmitter
from ribs.schedulers import Scheduler

from benchmarks.environments.descent import CELLS, HIGH, LOW, OFFSET, PLACE_AND_SPEED, Descent

_EMITTERS, _CHILDREN, _SIGMA = 5, 30, 1.0
_SHAPE = (4, 7)  # A linear policy with a bias, as ours is.


def illuminate(generations: int, seed: int) -> dict[str, float]:
    """Return the QD score and coverage, the seconds in all, and those outside evaluation."""
    size, env = np.prod(_SHAPE), Descent()
    archive = GridArchive(
        solution_dim=size,
        dims=CELLS,
        ranges=list(zip(LOW, HIGH, strict=True)),
        qd_score_offset=OFFSET,
        seed=seed,
    )
    emitters = [
        EvolutionStrategyEmitter(
            archive, x0=np.zeros(size), sigma0=_SIGMA, batch_size=_CHILDREN, seed=100 * seed + n
        )
        for n in range(_EMITTERS)
    ]
    scheduler, evaluating, started = Scheduler(archive, emitters), 0.0, time.perf_counter()
    for _ in range(generations):
        solutions = scheduler.ask()
        before = time.perf_counter()
        returns, behaviours = zip(*(_play(env, each) for each in solutions), strict=True)
        evaluating += time.perf_counter() - before
        scheduler.tell(returns, behaviours)
    seconds = time.perf_counter() - started
    return {
        "qd_score": float(archive.stats.qd_score),
        "coverage": float(archive.stats.coverage),
        "seconds": seconds,
        "overhead": seconds - evaluating,
    }


def _play(env: Descent, solution: np.ndarray) -> tuple[float, np.ndarray]:
    weights, bias = solution.reshape(_SHAPE)[:, :-1], solution.reshape(_SHAPE)[:, -1]
    (observation, _), total, has_ended = env.reset(), 0.0, False
    while not has_ended:
        action = int((weights @ observation + bias).argmax())
        observation, reward, has_ended, _, _ = env.step(action)
        total += reward
    return total, observation[PLACE_AND_SPEED]
