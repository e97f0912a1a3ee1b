"""A planar drone in gusty wind."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from benchmarks.environments.common import Options, Reset, Step


@dataclass
class Airframe:
    """What the drone is made of."""

    mass: float = 0.8
    arm: float = 0.2
    inertia: float = 0.05
    most_thrust: float = 8.0
    drag: float = 0.25


class Drone(gym.Env[np.ndarray, np.ndarray]):
    """Fly to a target and stay there, with two rotors."""

    dt = 0.02
    gravity = np.array([0.0, -9.81])

    def __init__(self, gustiness: float = 1.5) -> None:
        self.frame, self.gustiness = Airframe(), gustiness
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (7,), np.float32)
        self.action_space = gym.spaces.Box(0, 1, (2,), np.float32)

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        """Start at rest, in still air."""
        super().reset(seed=seed)
        self.position, self.velocity = np.array([0.0, 5.0]), np.zeros(2)
        self.angle = self.spin = 0.0
        self.wind = np.zeros(2)
        self.target = self.np_random.uniform([-3, 3], [3, 7])
        self.steps = 0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> Step:
        """Fly for a fiftieth of a second."""
        left, right = np.clip(action, 0, 1) * self.frame.most_thrust
        gust = self.gustiness * np.sqrt(self.dt) * self.np_random.standard_normal(2)
        self.wind += gust - 0.5 * self.wind * self.dt
        airflow = self.wind - self.velocity
        up = np.array([-np.sin(self.angle), np.cos(self.angle)])
        force = (left + right) * up + self.frame.drag * np.linalg.norm(airflow) * airflow
        self.velocity += (force / self.frame.mass + self.gravity) * self.dt
        self.position += self.velocity * self.dt
        self.spin += float(right - left) * self.frame.arm / self.frame.inertia * self.dt
        self.angle += self.spin * self.dt
        self.steps += 1

        distance = float(np.linalg.norm(self.target - self.position))
        if self.position[1] < 0 or distance > 12:
            return self._observe(), -20.0, True, False, {"crashed": True}
        reward = float(np.exp(-distance)) - 0.001 * self.spin**2
        return self._observe(), reward, False, self.steps >= 400, {"crashed": False}

    def _observe(self) -> np.ndarray:
        attitude = [np.sin(self.angle), np.cos(self.angle), self.spin]
        parts = [self.target - self.position, self.velocity, attitude]
        return np.concatenate(parts).astype(np.float32)
