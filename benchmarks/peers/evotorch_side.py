"""EvoTorch's two evaluators, in one process and on one thread. Ray is never started."""

import logging
import warnings
from functools import lru_cache, partial
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
import torch
from evotorch.neuroevolution import GymNE, VecGymNE

from benchmarks import networks
from benchmarks.harness import timed

torch.set_num_threads(1)
logging.disable(logging.WARNING)
warnings.simplefilter("ignore")
mujoco.set_mju_user_warning(lambda _: None)


def simulators(env: str, network: str, sizes: list[int], path: str) -> list[float]:
    """Return the steps a second of GymNE and VecGymNE, on the weights in a file."""
    return [_rate(*_simulator(kind, env, network, path, *sizes)) for kind in (GymNE, VecGymNE)]


def plain(name: str, sizes: list[int], path: str) -> list[float]:
    """Return what `simulators` does, for one of the benchmark's own classes."""
    if (env := f"{name}-v0") not in gym.registry:
        gym.register(env, f"benchmarks.environments:{name}")
    return simulators(env, "mlp", sizes, path)


def atari(path: str, max_steps: int) -> float:
    """Return the steps a second of GymNE on Frostbite, on the weights in a file."""
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)

    def make() -> Any:
        env = gym.wrappers.AtariPreprocessing(gym.make("ALE/Frostbite-v5", frameskip=1))
        return gym.wrappers.TimeLimit(gym.wrappers.FrameStackObservation(env, 4), max_steps)

    return _rate(*_warmed(GymNE(make, networks.Such(18), num_actors=None), path, warm=1))


@lru_cache(2)
def _simulator(kind: Any, env: str, network: str, path: str, *sizes: int) -> tuple[Any, Any]:
    return _warmed(kind(env, getattr(networks, network)(*sizes), num_actors=None), path)


def _warmed(problem: Any, path: str, warm: int | None = None) -> tuple[Any, Any]:
    weights = torch.tensor(np.load(path))
    batch = problem.generate_batch(len(weights))
    batch.set_values(weights)
    problem.evaluate(batch[:warm])  # VecGymNE makes one environment for each individual here.
    return problem, batch


def _rate(problem: Any, batch: Any) -> float:
    before = problem.interaction_count
    seconds = timed(partial(problem.evaluate, batch))
    return float(problem.interaction_count - before) / seconds
