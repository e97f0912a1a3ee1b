"""Gymnasium's classic control environments as tuned `Dynamics`: the yardstick of derived code.

Where Gymnasium computes in float32, so do these. Sines and cosines that both the observation and
the next step need are carried in the state.
"""

import math
from typing import Any

from gymnasium.envs import classic_control as stock
from numpy import float32 as f32

from deap_policy.engines.compiled.dynamics import Dynamics, clamp, sincos, wrap_angle
from deap_policy.support.jit import inlined

Numbers = tuple[Any, ...]
Step = tuple[Numbers, Numbers, float, bool]


def _cart_pole(state: Numbers, action: int) -> Step:
    # Barto, Sutton and Anderson, "Neuronlike Adaptive Elements That Can Solve Difficult Learning
    # Control Problems".
    position, speed, angle, spin = state
    pole_mass, per_mass, half_length, dt = 0.1, 1 / 1.1, 0.5, 0.02
    sine, cosine = sincos(angle)
    push = ((10.0 if action == 1 else -10.0) + pole_mass * half_length * spin**2 * sine) * per_mass
    inertia = half_length * (4 / 3 - pole_mass * per_mass * cosine**2)
    turning = (9.8 * sine - cosine * push) / inertia
    speeding = push - pole_mass * half_length * per_mass * turning * cosine
    state = (position + dt * speed, speed + dt * speeding, angle + dt * spin, spin + dt * turning)
    return state, state, 1.0, (abs(state[0]) > 2.4) | (abs(state[2]) > 12 * math.pi / 180)


def _mountain_car(state: Numbers, action: int) -> Step:
    # Moore, "Efficient Memory-based Learning for Robot Control".
    position, speed = state
    speed = clamp(speed + ((action - 1.0) * 0.001 - 0.0025 * sincos(3 * position)[1]), -0.07, 0.07)
    position = clamp(position + speed, -1.2, 0.6)
    speed = 0.0 if (position == -1.2) & (speed < 0) else speed
    return (position, speed), (position, speed), -1.0, (position >= 0.5) & (speed >= 0)


def _continuous_mountain_car(state: Numbers, action: Numbers) -> Step:
    position: Any = f32(state[0])
    slope = f32(0.0025 * sincos(f32(3) * position)[1])
    thrust = f32(clamp(action[0], -1.0, 1.0)) * f32(0.0015)
    speed = clamp(f32(state[1]) + (thrust - slope), f32(-0.07), f32(0.07))
    position = clamp(position + speed, f32(-1.2), f32(0.6))
    speed = 0.0 if (position == f32(-1.2)) & (speed < 0) else speed
    arrived = (position >= f32(0.45)) & (speed >= 0)
    return (position, speed), (position, speed), 100.0 * arrived - 0.1 * action[0] ** 2, arrived


def _pendulum(state: Numbers, action: Numbers) -> Step:
    angle, spin, sine = state
    torque: Any = f32(clamp(action[0], -2.0, 2.0))
    cost = wrap_angle(angle) ** 2 + 0.1 * spin**2 + f32(0.001) * (torque * torque)
    spin = clamp(spin + (15 * sine + f32(3) * torque) * 0.05, -8.0, 8.0)
    angle += spin * 0.05
    sine, cosine = sincos(angle)
    return (angle, spin, sine), (cosine, sine, spin), -cost, False


def _acrobot(state: Numbers, action: int) -> Step:
    # Sutton, "Generalization in Reinforcement Learning: Successful Examples Using Sparse Coarse
    # Coding", integrated with one Runge-Kutta step.
    torque, dt = action - 1.0, 0.2
    k1 = _acrobot_rates(state[4:], state[2], state[3], torque)
    k2 = _acrobot_rates_after(state, k1, dt / 2, torque)
    k3 = _acrobot_rates_after(state, k2, dt / 2, torque)
    k4 = _acrobot_rates_after(state, k3, dt, torque)
    total = _moved(_moved(_moved(k1, k2, 2.0), k3, 2.0), k4, 1.0)
    upper, lower, upper_spin, lower_spin = _moved(state, total, dt / 6)
    upper, lower = wrap_angle(upper), wrap_angle(lower)
    spins = (
        clamp(upper_spin, -4 * math.pi, 4 * math.pi),
        clamp(lower_spin, -9 * math.pi, 9 * math.pi),
    )
    (sin1, cos1), (sin2, cos2) = sincos(upper), sincos(lower)
    raised = -cos1 - (cos1 * cos2 - sin1 * sin2) > 1
    state = (upper, lower, spins[0], spins[1], sin1, cos1, sin2, cos2)
    return state, (cos1, sin1, cos2, sin2, spins[0], spins[1]), 0.0 if raised else -1.0, raised


@inlined
def _moved(at: Numbers, by: Numbers, dt: float) -> Numbers:
    return at[0] + dt * by[0], at[1] + dt * by[1], at[2] + dt * by[2], at[3] + dt * by[3]


@inlined
def _acrobot_rates_after(state: Numbers, rates: Numbers, dt: float, torque: float) -> Any:
    upper, lower, upper_spin, lower_spin = _moved(state, rates, dt)
    return _acrobot_rates(sincos(upper) + sincos(lower), upper_spin, lower_spin, torque)


@inlined
def _acrobot_rates(trigonometry: Numbers, spin1: float, spin2: float, torque: float) -> Numbers:
    sin1, cos1, sin2, cos2 = trigonometry
    inertia, coupling = 3.5 + cos2, 1.25 + 0.5 * cos2
    lower_weight = 4.9 * (sin1 * cos2 + cos1 * sin2)
    upper_force = 14.7 * sin1 + lower_weight - sin2 * spin2 * (0.5 * spin2 + spin1)
    lower_force = torque - 0.5 * spin1**2 * sin2 - lower_weight
    per_determinant = 1 / (1.25 * inertia - coupling**2)
    turning1 = -(1.25 * upper_force + coupling * lower_force) * per_determinant
    turning2 = (inertia * lower_force + coupling * upper_force) * per_determinant
    return spin1, spin2, turning1, turning2


def _plain_state(env: Any) -> Numbers:
    return tuple(env.state)


def _pendulum_state(env: Any) -> Numbers:
    return (*env.state, math.sin(env.state[0]))


def _acrobot_state(env: Any) -> Numbers:
    upper, lower = env.state[:2]
    return (*env.state, math.sin(upper), math.cos(upper), math.sin(lower), math.cos(lower))


_ACROBOT_CONSTANTS = {
    "dt": 0.2,
    "LINK_LENGTH_1": 1.0,
    "LINK_MASS_1": 1.0,
    "LINK_MASS_2": 1.0,
    "LINK_COM_POS_1": 0.5,
    "LINK_COM_POS_2": 0.5,
    "LINK_MOI": 1.0,
    "MAX_VEL_1": 4 * math.pi,
    "MAX_VEL_2": 9 * math.pi,
    "AVAIL_TORQUE": [-1.0, 0.0, 1.0],
    "torque_noise_max": 0.0,
    "book_or_nips": "book",
}

STOCK_DYNAMICS = {
    dynamics.env: dynamics
    for dynamics in (
        Dynamics(stock.CartPoleEnv, _plain_state, _cart_pole),
        Dynamics(stock.MountainCarEnv, _plain_state, _mountain_car),
        Dynamics(stock.Continuous_MountainCarEnv, _plain_state, _continuous_mountain_car),
        Dynamics(stock.PendulumEnv, _pendulum_state, _pendulum),
        Dynamics(stock.AcrobotEnv, _acrobot_state, _acrobot, _ACROBOT_CONSTANTS),
    )
}
