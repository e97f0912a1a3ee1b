"""The compiled engine's defences: traps, audits, and calls that stay short."""

import dataclasses
import math
import signal
from decimal import Decimal

import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv

import deap_policy as dp
from deap_policy.engines.compiled.engine import CompiledEngine
from deap_policy.engines.gymnasium_engine import GymnasiumEngine
from deap_policy.engines.interface import Job, Unsuitable
from tests.engines.tasks import Drift, job_for, task_for
from tests.helpers import python


def balancing_job(seeds, bias=0.0):
    """Return a job of a linear CartPole policy that keeps the pole up, and drifts with a bias."""
    genome = np.float32([0, 0, 0, 0, 0, 0, 3, 1, 0, bias])
    return Job([genome], tuple(seeds), range(len(seeds)))


class Celebrating(CartPoleEnv):
    """Pays a bonus that only Python can work out, to a policy that lasts."""

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        self.steps += 1
        if self.steps == 150:
            reward += float(Decimal(repr(float(self.state[0]))).quantize(Decimal("0.1"))) + 1000
        return observation, reward, terminated, truncated, info


def test_a_trap_that_only_a_good_policy_reaches_hands_its_episode_to_gymnasium():
    task = task_for(Celebrating, hidden=[], max_steps=200)
    engine, job = CompiledEngine(task), job_for(task, 6, range(3), details=True, moments=True)
    job.genomes[:] = [-abs(genome) * (np.arange(10) > 3) for genome in job.genomes]
    assert engine.traps(job).share == 0
    job.genomes[1] = job.genomes[4] = balancing_job([0]).genomes[0]
    traps = engine.traps(job)
    assert traps.share == 1 / 3
    assert "test_safety.py" in traps.reason

    found, expected = engine.play(job), GymnasiumEngine(task).play(job)
    assert (found.returns > 1000).sum() == 6
    assert (found.returns == expected.returns).all()
    assert found.moments == pytest.approx(expected.moments)
    assert np.array(list(found.details[:, 0])) == pytest.approx(expected.last)

    assert engine.audit(job) is None
    assert traps.reason in engine.audit(balancing_job([0]))


class AlwaysTrapped(Drift):
    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        if terminated:
            reward = float(Decimal(repr(reward)).quantize(Decimal("0.1")))
        return observation, reward, terminated, truncated, info


def test_a_trap_in_every_episode_means_the_gymnasium_engine():
    with pytest.raises(Unsuitable, match=r"test_safety\.py"):
        CompiledEngine(task_for(AlwaysTrapped))


def test_an_audit_catches_a_difference_planted_after_compiling(monkeypatch):
    task = task_for(CartPoleEnv, hidden=[], max_steps=500)
    engine, real_step = CompiledEngine(task), CartPoleEnv.step
    assert engine.audit(balancing_job(range(3), bias=0.2)) is None

    def step_with_a_toll(self, action):
        observation, reward, *rest = real_step(self, action)
        return observation, reward - 0.001 * (abs(observation[0]) > 2), *rest

    monkeypatch.setattr(CartPoleEnv, "step", step_with_a_toll)
    difference = engine.audit(balancing_job(range(3), bias=0.2))
    assert "gives 1 for the reward, and the environment 0.999" in difference


def test_an_audit_catches_a_missed_draw_and_a_wrong_info(monkeypatch):
    task = task_for(Drift)
    engine, job, real_step = CompiledEngine(task), job_for(task, 1), Drift.step
    with monkeypatch.context() as patch:
        patch.setattr(Drift, "gust", lambda self: self.np_random.normal(0, 0.1, 2)[0])
        assert "observation[0]" in engine.audit(job)
    monkeypatch.setattr(Drift, "step", lambda *args: (*real_step(*args)[:4], {"far": 9.0}))
    assert "info['far']" in engine.audit(job)


def endless_track(state, action):
    position, speed, angle, spin = state
    sine, cosine = dp.sincos(angle)
    push = ((10.0 if action == 1 else -10.0) + 0.05 * spin**2 * sine) / 1.1
    turning = (9.8 * sine - cosine * push) / (0.5 * (4 / 3 - 0.1 * cosine**2 / 1.1))
    speeding = push - 0.05 * turning * cosine / 1.1
    position, speed = position + 0.02 * speed, speed + 0.02 * speeding
    state = (position, speed, angle + 0.02 * spin, spin + 0.02 * turning)
    return state, state, 1.0, abs(state[2]) > 12 * math.pi / 180


FORGETFUL = dp.Dynamics(CartPoleEnv, lambda env: env.state, endless_track)


def test_dynamics_that_forget_the_end_of_the_track_fail_the_audit_of_a_good_policy():
    task = task_for("CartPole-v1", hidden=[], needs_info=False)
    engine = CompiledEngine(dataclasses.replace(task, dynamics=FORGETFUL))
    assert "goes on where the environment ends" in engine.audit(balancing_job([0], bias=0.2))


@pytest.mark.parametrize("seed", range(3))
def test_check_dynamics_finds_that_too(seed):
    with pytest.raises(dp.UsageError, match="goes on where the environment ends"):
        dp.check_dynamics(FORGETFUL, steps=100, seed=seed)


class Sawtooth(PendulumEnv):
    """Has a threshold at every thousandth of a radian."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, math.floor(1000 * self.state[0]), *rest


def sawtooth_step(error):
    def step(state, action):
        angle, spin = state
        spin = dp.clamp(spin + (15 * math.sin(angle) + 3 * action[0]) * 0.05, -8.0, 8.0)
        angle += spin * 0.05
        reward = math.floor(1000 * angle * (1 + error))
        return (angle, spin), (math.cos(angle), math.sin(angle), spin), reward, False

    return dp.Dynamics(Sawtooth, lambda env: env.state, step)


def test_rounding_at_a_threshold_is_no_difference_but_a_little_more_is():
    task = task_for(Sawtooth, max_steps=200)
    engine = CompiledEngine(dataclasses.replace(task, dynamics=sawtooth_step(6e-8)))
    job = job_for(task, 4)
    assert (engine.play(job).returns != GymnasiumEngine(task).play(job).returns).any()
    assert engine.audit(job) is None
    with pytest.raises(Unsuitable, match="for the reward"):
        CompiledEngine(dataclasses.replace(task, dynamics=sawtooth_step(1e-5)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_python_during_episodes_that_never_end(number):
    script = f"""
import os, signal, sys, threading, deap_policy as dp
toolbox = dp.make_toolbox("Pendulum-v1", max_steps=10**15, workers=2, engine="compiled")
population = toolbox.population(200)
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, signal.default_int_handler)
threading.Timer(0.3, os.kill, (os.getpid(), {int(number)})).start()
try:
    toolbox.rollout(population, range(3))
except KeyboardInterrupt:
    print("interrupted")
"""
    assert python("-c", script).stdout == "interrupted\n"
