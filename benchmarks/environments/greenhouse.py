"""A greenhouse of three bays, with heaters and a vent."""

import gymnasium as gym
import numpy as np

from benchmarks.environments.common import Options, Reset, Step


class Greenhouse(gym.Env[np.ndarray, np.ndarray]):
    """Keep each bay near 21 degrees for three days, in steps of a quarter of an hour."""

    def __init__(self) -> None:
        self.conduction = np.array([[-0.16, 0.06, 0.0], [0.06, -0.18, 0.06], [0.0, 0.06, -0.16]])
        self.exposure = -self.conduction.sum(axis=1)
        self.sunlight = np.array([1.2, 0.9, 0.5])
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (5,), np.float32)
        self.action_space = gym.spaces.Box(0, 1, (4,), np.float32)

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        """Start at midnight, in a season that is drawn."""
        super().reset(seed=seed)
        self.state = {"time": 0.0, "mean": self.np_random.uniform(0, 15), "front": 0.0}
        self.temperatures = self.np_random.normal(18, 2, 3)
        return self._observe(), {}

    @property
    def daylight(self) -> float:
        """From -1 at midnight to 1 at noon."""
        return -np.cos(2 * np.pi * self.state["time"] / 24)

    @property
    def outside(self) -> float:
        """The temperature outside."""
        return self.state["mean"] + 5 * self.daylight + self.state["front"]

    def step(self, action: np.ndarray) -> Step:
        """Heat and air for a quarter of an hour."""
        heaters, vent = action[:3], action[3]
        self.state["front"] = 0.98 * self.state["front"] + self.np_random.normal(0, 0.3)
        change = self.conduction @ self.temperatures + self.exposure * self.outside
        change += 2.5 * heaters + self.sunlight * max(self.daylight, 0)
        change += 0.3 * vent * (self.outside - self.temperatures)
        self.temperatures = self.temperatures + change
        self.state["time"] += 0.25
        discomfort = np.mean(np.maximum(np.abs(self.temperatures - 21) - 1, 0) ** 2)
        reward = -0.05 * discomfort - 0.1 * heaters.sum()
        if np.any(self.temperatures < 2):
            reward -= 5
        return self._observe(), float(reward), False, self.state["time"] >= 72, {}

    def _observe(self) -> np.ndarray:
        weather = [self.outside / 10, self.daylight]
        return np.hstack([(self.temperatures - 21) / 10, weather]).astype(np.float32)
