import dataclasses
import math
from pathlib import Path

import gymnasium as gym
import numba
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, PendulumEnv
from torch import nn

import deap_policy as dp
from tests.helpers import plain_returns, python

# The largest magnitude of each state variable.
STATES = {
    "CartPole-v1": (2.5, 3, 0.22, 3),
    "MountainCar-v0": (1.2, 0.07),
    "MountainCarContinuous-v0": (1.2, 0.07),
    "Pendulum-v1": (80, 8),
    "Acrobot-v1": (3.14, 3.14, 12, 28),
}


def assert_same_returns(found, expected, is_discrete):
    if is_discrete:
        assert (found == expected).mean() >= 0.99
    else:
        assert np.median(abs(found / expected - 1)) < 1e-5


@pytest.mark.parametrize("env", [*STATES, "CartPole-v0"])
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_random_and_trained_policies_score_as_in_gymnasium(env):
    toolbox = dp.make_toolbox(env, scaling="bounds", seed=0, engine="compiled")
    trained, _ = dp.eaDeepGA(toolbox.population(300), toolbox, 10, 6, verbose=False)
    individuals, seeds = toolbox.population(5) + trained[:5], range(10)
    assert_same_returns(
        toolbox.rollout(individuals, seeds).returns,
        plain_returns(toolbox, individuals, env, seeds),
        "Pendulum" not in env and "Continuous" not in env,
    )


@pytest.mark.parametrize(
    ("hidden", "activation"),
    [([], "relu"), ([1], "tanh"), ([256], "relu"), ([37, 19], "tanh"), ([70, 3, 130], "relu")],
)
def test_any_mlp_matches_the_gymnasium_engine_whatever_plays_beside_it(hidden, activation):
    options = {"hidden": hidden, "activation": activation, "max_steps": 25, "seed": 0}
    toolbox = dp.make_toolbox("Pendulum-v1", **options)
    reference = dp.make_toolbox("Pendulum-v1", engine="gymnasium", workers=1, **options)
    population = [toolbox.mutate(each)[0] for each in toolbox.population(15)]
    together = toolbox.rollout(population, range(7)).returns
    assert together == pytest.approx(reference.rollout(population, range(7)).returns, rel=1e-4)
    for count in (1, 2, 3):
        assert (toolbox.rollout(population[3:], range(count)).returns == together[3:, :count]).all()


def test_threads_and_uneven_episodes_do_not_change_records():
    one, many = (dp.make_toolbox("CartPole-v1", seed=0, workers=n) for n in (1, 3))
    population = one.population(700)
    expected, found = one.rollout(population, range(5)), many.rollout(population, range(5))
    assert (found.steps == expected.steps).all()
    assert (found.last == expected.last).all()
    assert found.steps[-1].tolist() == one.rollout(population[-1:], range(5)).steps[0].tolist()


@pytest.mark.parametrize(
    ("env", "layers"),
    [
        ("CartPole-v1", [nn.Linear(4, 9), nn.ReLU(), nn.Linear(9, 2), nn.Softmax(dim=1)]),
        ("CartPole-v1", [nn.Linear(4, 5, bias=False), nn.Linear(5, 2), nn.Tanh()]),
        ("Pendulum-v1", [nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 4), nn.ReLU(), nn.Linear(4, 1)]),
    ],
)
def test_a_users_sequential_is_compiled_and_acts_as_in_torch(env, layers):
    module = nn.Sequential(*layers)
    toolbox = dp.make_toolbox(env, module, seed=0, max_steps=30)
    assert toolbox.engine == "compiled"
    for individual in toolbox.population(5):
        module.load_state_dict(toolbox.mutate(individual)[0])
        real = gym.make(env, max_episode_steps=30)
        (observation, _), total, ended = real.reset(seed=4), 0, False
        while not ended:
            outputs = module(torch.tensor(observation)[None])[0].detach().numpy()
            action = outputs.argmax() if len(outputs) > 1 else outputs
            observation, reward, terminated, truncated, _ = real.step(action)
            total, ended = total + reward, terminated or truncated
        assert toolbox.rollout([individual], [4]).returns[0, 0] == pytest.approx(total, rel=1e-5)


class Subclassed(CartPoleEnv):
    pass


def altered(name, value):
    env = gym.make("CartPole-v1")
    setattr(env.unwrapped, name, value)
    return env


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (Subclassed, {}),
        (lambda: altered("x_threshold", 1.0), {}),
        (lambda: altered("step", lambda action: (np.zeros(4, "f"), 0, True, False, {})), {}),
        ("CartPole-v1", {"wrappers": [lambda env: gym.wrappers.ClipReward(env, 0, 0.5)]}),
        ("CartPole-v1", {"env_kwargs": {"sutton_barto_reward": True}}),
        ("Pendulum-v1", {"env_kwargs": {"g": 9.81}}),
        ("MountainCar-v0", {"env_kwargs": {"goal_velocity": 0.01}}),
        ("CartPole-v1", {"network": nn.Sequential(nn.Linear(4, 2), nn.Sigmoid())}),
        (
            "CartPole-v1",
            {"network": nn.Sequential(nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 2))},
        ),
    ],
)
def test_anything_else_runs_in_gymnasium_and_says_why(env, options):
    toolbox = dp.make_toolbox(env, **options)
    assert toolbox.engine == "gymnasium"
    assert toolbox.notice.startswith("Running in Gymnasium: ")
    with pytest.raises(dp.UsageError, match="cannot be used"):
        dp.make_toolbox(env, engine="compiled", **options)


@pytest.mark.parametrize(("name", "value"), [("MAX_VEL_2", 5), ("_terminal", lambda self: False)])
def test_a_patched_class_is_not_compiled(monkeypatch, name, value):
    monkeypatch.setattr(AcrobotEnv, name, value)
    assert name in dp.make_toolbox("Acrobot-v1").notice


def test_a_factory_keeps_its_own_limit():
    toolbox = dp.make_toolbox(lambda: gym.make("Pendulum-v1", max_episode_steps=17))
    assert toolbox.engine == "compiled"
    assert toolbox.rollout(toolbox.population(1), [0]).steps == 17


def test_sincos_is_accurate():
    compiled = numba.njit(lambda angle: dp.sincos(angle))
    for angle in np.random.default_rng(0).normal(size=300) * np.geomspace(1e-3, 2e5, 300):
        assert compiled(angle) == pytest.approx(
            (math.sin(angle), math.cos(angle)), rel=0, abs=1e-15
        )


def moon_step(state, action):
    angle, spin = state
    reward = -(dp.wrap_angle(angle) ** 2 + 0.1 * spin**2 + 0.001 * action[0] ** 2)
    spin = dp.clamp(spin + (1.5 * 1.6 * math.sin(angle) + 3 * action[0]) * 0.05, -8.0, 8.0)
    angle += spin * 0.05
    return (angle, spin), (math.cos(angle), math.sin(angle), spin), reward, False


MOON = dp.Dynamics(lambda: PendulumEnv(g=1.6), lambda env: env.state, moon_step)


def test_own_dynamics_are_checked_and_used():
    dp.check_dynamics(MOON, steps=500)
    toolbox = dp.make_toolbox("Pendulum-v1", env_kwargs={"g": 1.6}, dynamics=MOON, seed=0)
    population = toolbox.population(4)
    expected = plain_returns(toolbox, population, lambda: gym.make("Pendulum-v1", g=1.6), range(3))
    assert toolbox.engine == "compiled"
    assert_same_returns(toolbox.rollout(population, range(3)).returns, expected, False)
    with pytest.warns(UserWarning, match="g was changed"):
        assert dp.make_toolbox("Pendulum-v1", dynamics=MOON).engine == "gymnasium"
    with pytest.raises(dp.UsageError, match=r"from the state .* for observation"):
        dp.check_dynamics(dataclasses.replace(MOON, env=PendulumEnv))
    with pytest.raises(dp.UsageError, match="tuple of 3 numbers"):
        dp.check_dynamics(dataclasses.replace(MOON, step=lambda s, a: (s, s, 0.0, False)))


def test_the_disk_cache_hits_and_notices_a_changed_constant():
    script = """
import sys, deap_policy as dp
from deap_policy.compiler.program import Rows
from deap_policy.engines.compiled.stepping import compile_stepper
REWARD = float(sys.argv[1])
def step(state, action):
    return state, state, REWARD, False
print(compile_stepper(step, Rows(4, 5, 6), True).cache_hits)
"""
    Path("own.py").write_text(script)
    runs = [python("own.py", reward, env={"NUMBA_CACHE_DIR": "cache"}) for reward in (1, 1, 2)]
    assert [run.stdout.strip() for run in runs] == ["0", "1", "0"]


def endless_track(state, action):
    position, speed, angle, spin = state
    sine, cosine = dp.sincos(angle)
    push = ((10.0 if action == 1 else -10.0) + 0.05 * spin**2 * sine) / 1.1
    turning = (9.8 * sine - cosine * push) / (0.5 * (4 / 3 - 0.1 * cosine**2 / 1.1))
    speeding = push - 0.05 * turning * cosine / 1.1
    state = (
        position + 0.02 * speed,
        speed + 0.02 * speeding,
        angle + 0.02 * spin,
        spin + 0.02 * turning,
    )
    return state, state, 1.0, abs(state[2]) > 12 * math.pi / 180


def test_check_dynamics_finds_a_forgotten_ending():
    forgetful = dp.Dynamics(CartPoleEnv, lambda env: env.state, endless_track)
    for seed in range(5):
        with pytest.raises(dp.UsageError, match="goes on where the environment ends"):
            dp.check_dynamics(forgetful, steps=100, seed=seed)
