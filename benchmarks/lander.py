"""MAP-Elites on the task of pyribs' lunar lander tutorial. It takes minutes, and is not timed."""

import math

import gymnasium as gym
import numpy as np

import deap_policy as dp
from deap_policy.environments.generators import Info
from deap_policy.environments.totals import Update

SEED, EPISODES = 52, 45_000
_X, _VERTICAL_SPEED, _LEFT_LEG, _RIGHT_LEG = 0, 3, 6, 7


class OneEpisode(gym.Wrapper[np.ndarray, int, np.ndarray, int]):
    """Plays the same terrain and start, whatever the seed."""

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[np.ndarray, Info]:
        """Start the episode of `SEED`."""
        return self.env.reset(seed=SEED)


def at_first_contact(index: int) -> Update:
    """Return an update that keeps a value of the first observation in which a leg is down."""

    def update(value: float, seen: np.ndarray, action: int, reward: float) -> float:
        is_first = math.isnan(value) and (seen[_LEFT_LEG] or seen[_RIGHT_LEG])
        return seen[index] if is_first else value

    return update


WRAPPERS = [
    OneEpisode,
    dp.accumulate("x", at_first_contact(_X), math.nan),
    dp.accumulate("speed", at_first_contact(_VERTICAL_SPEED), math.nan),
    dp.accumulate("fastest", lambda value, seen, *_: min(value, seen[_VERTICAL_SPEED]), math.inf),
]


def impact(episode: dp.Episode) -> tuple[float, float]:
    """Return x and the vertical speed at first contact; without any, the last x and top speed."""
    info = episode.info
    if math.isnan(info["x"]):
        return episode.last_observation[_X], info["fastest"]
    return info["x"], info["speed"]


CONFIG = dp.Config(
    env="LunarLander-v3",
    hidden=(),
    algorithm="map-elites",
    settings={
        "population": 150,
        "cells": (50, 50),
        "low": (-1, -3),
        "high": (1, 0),
        "offset": -600,
    },
    generations=EPISODES // 150 - 1,  # Generation 0 counts too.
)

if __name__ == "__main__":
    dp.run_experiment({"lander": CONFIG}, __doc__, wrappers=WRAPPERS, behaviour=impact)
