"""Escape a deceptive maze by novelty search. Also the example of compiling your own dynamics.

+-----------------+
| goal            |
+------------+    |     The reward is progress towards the goal as the crow flies. It leads
|                 |     up against a wall, twice, and each time the only way on first leads
|    +------------+     away from the goal.
|                 |
+------------+    |
| start           |
+-----------------+
"""

import math
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numba
import numpy as np

import deap_policy as dp

Point = tuple[float, float]

START, GOAL, GOAL_RADIUS, GOAL_REWARD = (0.1, 0.1), (0.1, 0.9), 0.05, 10.0
SPEED = 0.03

# Left, bottom, right and top. Each is thicker than a step is long.
WALLS = (
    (0.0, 0.23, 0.75, 0.27),
    (0.25, 0.48, 1.0, 0.52),
    (0.0, 0.73, 0.75, 0.77),
)


@numba.njit(forceinline=True)
def is_free(x: float, y: float) -> bool:
    """Say whether a point is inside the square and outside the walls."""
    free = (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)
    for left, bottom, right, top in WALLS:
        free &= (x < left) | (x > right) | (y < bottom) | (y > top)
    return free


def step(state: Point, action: Point) -> tuple[Point, Point, float, bool]:
    """Move, sliding along any wall in the way. Both engines run this one function."""
    x, y = state
    x += SPEED * action[0] * is_free(x + SPEED * action[0], y)
    y += SPEED * action[1] * is_free(x, y + SPEED * action[1])
    before = math.sqrt((state[0] - GOAL[0]) ** 2 + (state[1] - GOAL[1]) ** 2)
    after = math.sqrt((x - GOAL[0]) ** 2 + (y - GOAL[1]) ** 2)
    arrived = after < GOAL_RADIUS
    return (x, y), (x, y), before - after + GOAL_REWARD * arrived, arrived


class Maze(gym.Env[np.ndarray, np.ndarray]):
    """A point in the unit square, which sees its position and chooses its velocity."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, 1, (2,))
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        """Start near `START`."""
        super().reset(seed=seed)
        self.position = tuple(START + self.np_random.uniform(-0.005, 0.005, 2))
        return np.array(self.position, np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Any]:
        """Take one step."""
        self.position, seen, reward, arrived = step(self.position, tuple(action.tolist()))
        return np.array(seen, np.float32), reward, bool(arrived), False, {}


DYNAMICS = dp.Dynamics(env=Maze, state=lambda env: env.position, step=step)

NOVELTY = dp.Config(
    max_steps=300,
    hidden=(16,),
    activation="tanh",
    scaling="bounds",
    algorithm="novelty",
    settings={
        "population": 200,
        "parents": 20,
        "sigma": 0.5,
        "schedule": "constant",
        "elite_episodes": 10,
    },
    episodes=1,
    goal=0.9 * GOAL_REWARD,
    stop_steps=20_000_000,
)

PRESETS = {"novelty": NOVELTY, "reward": replace(NOVELTY, algorithm="deep-ga")}

if __name__ == "__main__":
    dp.run_experiment(PRESETS, __doc__, env=Maze, dynamics=DYNAMICS)
