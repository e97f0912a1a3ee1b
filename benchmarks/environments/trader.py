"""Trading one asset, on a long series of made-up prices."""

import gymnasium as gym
import numpy as np

from benchmarks.environments.common import Options, Reset, Step


class Trader(gym.Env[np.ndarray, np.int64]):
    """Be short, out or long for 250 days, seeing the last few returns."""

    def __init__(self, window: int = 10, fee: float = 0.001) -> None:
        self.window, self.fee = window, fee
        shocks = np.random.default_rng(0).normal(0, 0.01, 5000)
        self.prices = 100 * np.exp(np.cumsum(shocks + 0.2 * np.roll(shocks, 1)))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (window + 2,), np.float32)
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        """Start on any day, out of the market."""
        super().reset(seed=seed)
        self.day = int(self.np_random.integers(self.window, len(self.prices) - 251))
        self.last_day = self.day + 250
        self.position, self.wealth, self.peak = 0, 1.0, 1.0
        self.history: list[dict[str, float]] = []
        return self._observe(), {}

    def step(self, action: np.int64) -> Step:
        """Hold a position for a day."""
        position, before = int(action) - 1, self.wealth
        self.wealth *= 1 - self.fee * abs(position - self.position)
        self.position = position
        self.day += 1
        self.wealth *= 1 + position * (self.prices[self.day] / self.prices[self.day - 1] - 1)
        self.peak = max(self.peak, self.wealth)
        self.history.append({"day": self.day, "wealth": self.wealth})
        reward = 100 * float(np.log(self.wealth / before))
        is_ruined, info = bool(self.wealth < 0.5), {"wealth": self.wealth}
        return self._observe(), reward, is_ruined, self.day >= self.last_day, dict(info)

    def _observe(self) -> np.ndarray:
        recent = self.prices[self.day - self.window : self.day + 1]
        returns = 100 * np.diff(recent) / recent[:-1]
        drawdown = 1 - self.wealth / self.peak
        return np.concatenate([returns, [self.position, drawdown]]).astype(np.float32)
