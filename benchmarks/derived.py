"""Code derived from Gymnasium's source, beside dynamics written and tuned by hand, on one core."""

from functools import partial

import gymnasium as gym

import deap_policy as dp
from benchmarks.classic_control import STOCK_DYNAMICS
from benchmarks.harness import geometric_mean, median_seconds, print_header, print_row

ENVS = ("CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1", "Acrobot-v1")


def run(python: str) -> None:
    """Print million steps a second, for 1000 policies of 32 units on 3 episodes each."""
    print_header("Derived and written steps", ["environment", "derived", "by hand", "share"])
    shares = []
    for env in ENVS:
        written = STOCK_DYNAMICS[type(gym.make(env).unwrapped)]
        derived, by_hand = (_rate(env, dynamics) for dynamics in (None, written))
        shares.append(derived / by_hand)
        print_row(env, derived, by_hand, f"{shares[-1]:.0%}")
    print_row("geometric mean", "", "", f"{geometric_mean(shares):.0%}")


def _rate(env: str, dynamics: dp.Dynamics | None) -> float:
    toolbox = dp.make_toolbox(env, dynamics=dynamics, engine="compiled", seed=0, workers=1)
    work = partial(toolbox.rollout, toolbox.population(1000), range(3))
    return int(work().steps.sum()) / median_seconds(work, budget=0.4) / 1e6
