"""A lander without a physics engine. Every episode starts alike, and ends at the ground."""

import math

import gymnasium as gym
import numpy as np

from benchmarks.environments.common import Options, Reset, Step

_TICK, _GRAVITY, _THRUST, _TURN, _STEPS = 0.04, 0.8, 1.6, 2.0, 300


class Descent(gym.Env[np.ndarray, int]):
    """Chooses among nothing, a turn either way and thrust. Fuel and a crooked landing cost."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (6,))
        self.action_space = gym.spaces.Discrete(4)  # type: ignore[assignment]

    def reset(self, *, seed: int | None = None, options: Options = None) -> Reset:
        """Start high up, with a drift to the right."""
        super().reset(seed=seed)
        self.state, self.steps = (0.0, 1.4, 0.1, 0.0, 0.0, 0.0), 0
        return np.array(self.state, np.float32), {}

    def step(self, action: int) -> Step:
        """Fly for one tick."""
        x, y, vx, vy, angle, spin = self.state
        thrust = _THRUST if action == 2 else 0.0
        turn = _TURN if action == 1 else -_TURN if action == 3 else 0.0
        vx -= _TICK * thrust * math.sin(angle)
        vy += _TICK * (thrust * math.cos(angle) - _GRAVITY)
        spin += _TICK * turn
        x, y, angle = x + _TICK * vx, y + _TICK * vy, angle + _TICK * spin
        self.state, self.steps = (x, y, vx, vy, angle, spin), self.steps + 1
        reward = -0.3 * thrust - 0.02 * abs(turn)
        has_ended = y <= 0 or abs(x) > 1 or self.steps >= _STEPS
        if has_ended:
            reward += 300 - min(200.0, 100 * (abs(angle) + 0.5 * abs(spin) + abs(vx) + abs(y)))
        return np.array(self.state, np.float32), reward, has_ended, False, {}


# The grid of the comparison with pyribs: where it lands, and how fast it falls there.
PLACE_AND_SPEED = [0, 3]
CELLS, LOW, HIGH, OFFSET = (50, 50), (-1.0, -3.0), (1.0, 0.0), 0.0
