"""A home battery, with a solar roof, a tariff and random demand."""

import math

import gymnasium as gym
import numpy as np

from benchmarks.environments.common import Options, Reset, Step

TARIFF = [0.12] * 6 + [0.22] * 10 + [0.41] * 5 + [0.22] * 3
FEED_IN = 0.06


class Battery(gym.Env[np.ndarray, np.ndarray]):
    """Charge or discharge each hour for a week, to keep the bill low."""

    def __init__(self, capacity: float = 13.5, power: float = 5.0, days: int = 7) -> None:
        self.capacity, self.power, self.hours = capacity, power, 24 * days
        self.efficiency = 0.95
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (6,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        """Start at midnight, with a week's weather drawn."""
        super().reset(seed=seed)
        self.hour = 0
        self.charge = self.np_random.uniform(0.2, 0.8) * self.capacity
        self.clouds = self.np_random.beta(2, 3, self.hours // 24 + 1)
        self.demand = 0.5
        self.bills: list[float] = []
        return self._observe(), {}

    def step(self, action: np.ndarray) -> Step:
        """Pass one hour."""
        flow = float(np.clip(action[0], -1, 1)) * self.power
        if flow > 0:
            flow = min(flow, (self.capacity - self.charge) / self.efficiency)
            self.charge += flow * self.efficiency
        else:
            flow = max(flow, -self.charge * self.efficiency)
            self.charge += flow / self.efficiency

        usual = 1.8 if 17 <= self.hour % 24 < 22 else 0.6
        self.demand = max(0.0, self.np_random.normal(usual, 0.3))
        if self.np_random.random() < 0.05:  # The oven, or the car.
            self.demand += self.np_random.exponential(3.0)

        bought = self.demand + flow - self._solar()
        price = TARIFF[self.hour % 24] if bought > 0 else FEED_IN
        bill = bought * price + 0.01 * abs(flow)
        self.bills.append(bill)
        self.hour += 1
        return self._observe(), -bill, False, self.hour >= self.hours, {"bought": bought}

    def _solar(self) -> float:
        height = math.sin(math.pi * (self.hour % 24 - 6) / 12)
        return 4.0 * max(0.0, height) * (1 - self.clouds[self.hour // 24])

    def _observe(self) -> np.ndarray:
        angle = 2 * math.pi * self.hour / 24
        level, price = self.charge / self.capacity, TARIFF[self.hour % 24]
        seen = [level, price, self.demand, self._solar(), math.sin(angle), math.cos(angle)]
        return np.array(seen, dtype=np.float32)
