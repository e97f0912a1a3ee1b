"""A robot that fetches parcels between shelves."""

from enum import IntEnum

import gymnasium as gym
import numpy as np

from benchmarks.environments.common import Options, Reset, Step

FLOOR = [
    "..........",
    ".##.##.##.",
    ".##.##.##.",
    "..........",
    ".##.##.##.",
    ".##.##.##.",
    "..........",
]


class Command(IntEnum):
    """What the robot can do."""

    UP = 0
    DOWN = 1
    LEFT = 2
    RIGHT = 3
    HANDLE = 4


MOVES = {Command.UP: (-1, 0), Command.DOWN: (1, 0), Command.LEFT: (0, -1), Command.RIGHT: (0, 1)}


class Warehouse(gym.Env[np.ndarray, np.int64]):
    """Pick up each parcel and carry it to the dock. The wheels slip now and then."""

    def __init__(self, slip: float = 0.05) -> None:
        self.slip = slip
        self.shelves = np.array([[cell == "#" for cell in row] for row in FLOOR])
        self.height, self.width = self.shelves.shape
        self.aisles = np.argwhere(~self.shelves)
        self.dock = (0, 0)
        self.observation_space = gym.spaces.Box(-1, 1, (9,), np.float32)
        self.action_space = gym.spaces.Discrete(len(Command))

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        """Put the robot and the first parcel anywhere."""
        super().reset(seed=seed)
        self.robot, self.parcel = self._anywhere(), self._anywhere()
        self.is_carrying = False
        self.delivered = self.steps = 0
        return self._observe(), {}

    def step(self, action: np.int64) -> Step:
        """Move, pick up or put down."""
        command, reward = Command(int(action)), -0.01
        if command == Command.HANDLE:
            if not self.is_carrying and self.robot == self.parcel:
                self.is_carrying, reward = True, 0.5
            elif self.is_carrying and self.robot == self.dock:
                self.is_carrying, reward = False, 1.0
                self.delivered += 1
                self.parcel = self._anywhere()
        elif self.np_random.random() >= self.slip:
            down, across = MOVES[command]
            row, column = self.robot[0] + down, self.robot[1] + across
            if self._is_free(row, column):
                self.robot = (row, column)
            else:
                reward -= 0.05
        self.steps += 1
        return self._observe(), reward, False, self.steps >= 200, {"delivered": self.delivered}

    def _anywhere(self) -> tuple[int, int]:
        row, column = self.aisles[self.np_random.integers(len(self.aisles))]
        return int(row), int(column)

    def _is_free(self, row: int, column: int) -> bool:
        return 0 <= row < self.height and 0 <= column < self.width and not self.shelves[row, column]

    def _observe(self) -> np.ndarray:
        row, column = self.robot
        goal = self.dock if self.is_carrying else self.parcel
        seen = [row / self.height, column / self.width, float(self.is_carrying)]
        seen += [(goal[0] - row) / self.height, (goal[1] - column) / self.width]
        seen += [
            float(self._is_free(row + down, column + across)) for down, across in MOVES.values()
        ]
        return np.array(seen, dtype=np.float32)
