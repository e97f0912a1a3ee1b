"""Escape a deceptive maze by novelty search. The maze is a plain class, and is compiled.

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

from dataclasses import replace

import gymnasium as gym
import numpy as np

import deap_policy as dp

Info = dict[str, object]

START, GOAL, GOAL_RADIUS, GOAL_REWARD = (0.1, 0.1), (0.1, 0.9), 0.05, 10.0
SPEED = 0.03

# Left, bottom, right and top. Each is thicker than a step is long.
WALLS = (
    (0.0, 0.23, 0.75, 0.27),
    (0.25, 0.48, 1.0, 0.52),
    (0.0, 0.73, 0.75, 0.77),
)


def is_free(x: float, y: float) -> bool:
    """Say whether a point is inside the square and outside the walls."""
    for left, bottom, right, top in WALLS:
        if left <= x <= right and bottom <= y <= top:
            return False
    return 0 <= x <= 1 and 0 <= y <= 1


class Maze(gym.Env[np.ndarray, np.ndarray]):
    """A point in the unit square, which sees its position and chooses its velocity."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, 1, (2,))
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[np.ndarray, Info]:
        """Start near `START`."""
        super().reset(seed=seed)
        self.position = START + self.np_random.uniform(-0.005, 0.005, 2)
        return self.position.astype(np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Info]:
        """Move, sliding along any wall in the way."""
        x, y = self.position
        across, up = SPEED * float(action[0]), SPEED * float(action[1])
        if is_free(x + across, y):
            x += across
        if is_free(x, y + up):
            y += up
        before = float(np.linalg.norm(self.position - GOAL))
        self.position = np.array([x, y])
        after = float(np.linalg.norm(self.position - GOAL))
        arrived = after < GOAL_RADIUS
        reward = before - after + GOAL_REWARD * arrived
        return self.position.astype(np.float32), reward, arrived, False, {}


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

PRESETS = {
    "novelty": NOVELTY,
    "reward": replace(NOVELTY, algorithm="deep-ga"),
    "map-elites": replace(
        NOVELTY, algorithm="map-elites", settings={"emitters": 0}, stop_steps=50_000_000
    ),
}

if __name__ == "__main__":
    dp.run_experiment(PRESETS, __doc__, env=Maze)
