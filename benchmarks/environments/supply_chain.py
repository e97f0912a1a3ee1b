"""A shop whose orders take days to arrive."""

from collections import deque

import gymnasium as gym
import numpy as np

from benchmarks.environments.common import Options, Reset, Step


class SupplyChain(gym.Env[np.ndarray, np.int64]):
    """Order each day, against demand that peaks at the weekend. Unmet demand is lost."""

    def __init__(self, lead_time: int = 4) -> None:
        self.lead_time, self.room = lead_time, 120
        self.prices = {"sale": 5.0, "unit": 2.0, "order": 8.0, "holding": 0.05, "shortage": 1.0}
        self.weekly_demand = [6, 5, 5, 7, 9, 14, 12]
        self.observation_space = gym.spaces.Box(0, 1, (2 + lead_time,), np.float32)
        self.action_space = gym.spaces.Discrete(6)

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        """Start with some stock, and nothing on its way."""
        super().reset(seed=seed)
        self.stock, self.day = int(self.np_random.integers(20, 60)), 0
        self.on_order = deque([0] * self.lead_time, maxlen=self.lead_time)
        return self._observe(), {}

    def step(self, action: np.int64) -> Step:
        """Pass one day."""
        order = 8 * int(action)
        self.stock = min(self.room, self.stock + self.on_order[0])
        self.on_order.append(order)
        demand = self.np_random.poisson(self.weekly_demand[self.day % 7])
        sold = min(self.stock, demand)
        self.stock -= sold
        profit = sold * self.prices["sale"] - (demand - sold) * self.prices["shortage"]
        profit -= self.stock * self.prices["holding"]
        if order:
            profit -= self.prices["order"] + order * self.prices["unit"]
        self.day += 1
        return self._observe(), profit / 10, False, self.day == 364, {"demand": demand}

    def _observe(self) -> np.ndarray:
        amounts = np.array([self.stock, *self.on_order]) / self.room
        return np.append(amounts, self.day % 7 / 6).astype(np.float32)
