import dataclasses
import math
import platform
from functools import partial
from pathlib import Path

import cloudpickle
import gymnasium as gym
import numba
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv
from torch import nn

import deap_policy as dp
from deap_policy.engines.compiled.engine import CompiledEngine
from tests.engines.tasks import Drift, job_for, task_for
from tests.helpers import ROOT, plain_returns, python

STOCK = {
    "CartPole-v1": {"sutton_barto_reward": True},
    "MountainCar-v0": {"goal_velocity": 0.01},
    "MountainCarContinuous-v0": {"goal_velocity": 0.01},
    "Pendulum-v1": {"g": 9.81},
    "Acrobot-v1": {},
    "FrozenLake-v1": {"map_name": "8x8"},
    "CliffWalking-v1": {"is_slippery": True},
    "Taxi-v4": {},
}


def assert_plays_as_in_gymnasium(toolbox, individuals, env, **options):
    """Chaos parts a few whole episodes. None may part early, when errors are still small."""
    for steps, least_share in ((25, 1), (200, 0.9)):
        compiled = dp.make_toolbox(env, engine="compiled", max_steps=steps, **options)
        make_env = partial(gym.make, env, max_episode_steps=steps, **options["env_kwargs"])
        expected = plain_returns(toolbox, individuals, make_env, range(4))
        found = compiled.rollout(individuals, range(4)).returns
        assert np.isclose(found, expected, rtol=1e-4, atol=1e-4).mean() >= least_share


@pytest.mark.parametrize("env", STOCK)
def test_random_and_trained_policies_score_as_in_gymnasium(env):
    options = {"env_kwargs": STOCK[env], "scaling": "bounds", "hidden": [8]}
    toolbox = dp.make_toolbox(env, max_steps=200, seed=0, engine="compiled", **options)
    trained, _ = dp.eaDeepGA(toolbox.population(200), toolbox, 10, 5, verbose=False)
    assert toolbox.engine == "compiled"
    assert_plays_as_in_gymnasium(toolbox, toolbox.population(4) + trained[:4], env, **options)


def test_the_other_vector_width_conforms_too():
    script = """
import sys, pytest
from deap_policy.support import machine_code
machine_code.WIDTH = {8: 16, 16: 8}[machine_code.WIDTH]
sys.exit(pytest.main(["-q", sys.argv[1], "-k", "compiled and (networks or spaces)"]))
"""
    result = python("-c", script, ROOT / "tests/engines/test_conformance.py")
    assert result.returncode == 0, result.stdout


@pytest.mark.skipif(platform.machine() != "x86_64", reason="These are features of x86.")
@pytest.mark.parametrize(("features", "width"), [("+avx2,+fma", "8"), ("+avx512f", "16")])
def test_the_vector_width_follows_numbas_target(features, width):
    script = "from deap_policy.support.machine_code import WIDTH; print(WIDTH)"
    target = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": features}
    assert python("-c", script, env=target).stdout.strip() == width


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


class Heavier(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.gravity = 20.0


def altered():
    env = gym.make("CartPole-v1")
    env.unwrapped.x_threshold = 0.08
    return env


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: gym.wrappers.TimeLimit(Heavier(), 100),
        altered,
        lambda: gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5),
    ],
)
def test_subclasses_changes_and_wrappers_are_compiled_in(make_env):
    toolbox = dp.make_toolbox(make_env, seed=0, engine="compiled")
    population = toolbox.population(10)
    expected = plain_returns(toolbox, population, make_env, range(3))
    assert (toolbox.rollout(population, range(3)).returns == expected).all()


@pytest.mark.parametrize(
    ("env", "options", "cause"),
    [
        ("LunarLander-v3", {}, "lunar_lander.py"),
        ("CartPole-v1", {"network": nn.Sequential(nn.Linear(4, 2), nn.Sigmoid())}, "network"),
        (
            "CartPole-v1",
            {"network": nn.Sequential(nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 2))},
            "network",
        ),
    ],
)
def test_anything_else_runs_in_gymnasium_and_says_why(env, options, cause):
    toolbox = dp.make_toolbox(env, **options)
    assert toolbox.engine == "gymnasium"
    assert cause in toolbox.notice
    with pytest.raises(dp.UsageError, match="cannot be used"):
        dp.make_toolbox(env, engine="compiled", **options)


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
    assert toolbox.rollout(population, range(3)).returns == pytest.approx(expected, rel=1e-3)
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


def test_damaged_machine_code_is_compiled_again():
    script = """
import ctypes, sys
from deap_policy.support.machine_code import load_module
def build():
    print("built", end=" ")
    return "define i64 @answer() { ret i64 42 }"
library = load_module(build, "answer")
print(ctypes.CFUNCTYPE(ctypes.c_int64)(library.address("answer"))())
"""

    def run():
        return python("-c", script, env={"NUMBA_CACHE_DIR": "cache"}).stdout.strip()

    assert [run(), run()] == ["built 42", "42"]
    [stored] = Path("cache").rglob("*.code")
    stored.write_bytes(stored.read_bytes()[:100].ljust(stored.stat().st_size, b"\0"))
    assert run() == "built 42"


def test_a_class_that_only_one_process_knows_is_compiled_in_another():
    class Windy(Drift):
        def gust(self):
            return self.np_random.normal(0.3, 0.2)

    task = task_for(Windy)
    engine, job = CompiledEngine(task), job_for(task)
    Path("engine.pickle").write_bytes(cloudpickle.dumps((engine, job)))
    script = """
import pickle
engine, job = pickle.load(open("engine.pickle", "rb"))
print(engine.name, engine.play(job).returns.tolist())
"""
    assert python("-c", script).stdout == f"compiled {engine.play(job).returns.tolist()}\n"
