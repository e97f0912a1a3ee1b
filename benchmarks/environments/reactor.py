"""A stirred tank with an exothermic reaction."""

import gymnasium as gym
import numpy as np

from benchmarks.environments.common import Options, Reset, Step


class Reactor(gym.Env[np.ndarray, np.ndarray]):
    """Hold a concentration by setting the coolant's temperature, without a runaway."""

    def __init__(self, substeps: int = 2) -> None:
        self.substeps, self.dt = substeps, 0.05
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float32)
        self.action_space = gym.spaces.Box(280, 310, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        """Start near the cool steady state, with a set point that is drawn."""
        super().reset(seed=seed)
        self.state = np.array([0.87, 324.0]) + self.np_random.normal(0, [0.02, 1.0])
        self.set_point = self.np_random.uniform(0.82, 0.95)
        self.steps = 0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> Step:
        """Integrate by the Runge-Kutta method."""
        coolant, h = float(action[0]), self.dt / self.substeps
        for _ in range(self.substeps):
            k1 = self._rates(self.state, coolant)
            k2 = self._rates(self.state + h / 2 * k1, coolant)
            k3 = self._rates(self.state + h / 2 * k2, coolant)
            k4 = self._rates(self.state + h * k3, coolant)
            self.state = self.state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        self.steps += 1
        has_run_away = bool(self.state[1] > 360)
        reward = -100.0 if has_run_away else -10 * abs(float(self.state[0]) - self.set_point)
        return self._observe(), reward, has_run_away, self.steps >= 200, {}

    @staticmethod
    def _rates(state: np.ndarray, coolant: float) -> np.ndarray:
        concentration, temperature = state
        reaction = 7.2e10 * np.exp(-8750 / temperature) * concentration
        heating = 350 - temperature + 209.2 * reaction + 2.09 * (coolant - temperature)
        return np.array([1 - concentration - reaction, heating])

    def _observe(self) -> np.ndarray:
        concentration, temperature = self.state
        seen = [concentration - self.set_point, (temperature - 325) / 20, self.set_point]
        return np.array(seen, dtype=np.float32)
