import os
from decimal import Decimal

import numpy as np
from gymnasium.envs.classic_control import PendulumEnv

import deap_policy as dp
from tests.engines.tasks import Drift


class Unseeded(PendulumEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + np.frombuffer(os.urandom(1), np.uint8)[0], *rest


class OldStyle(PendulumEnv):
    def step(self, action):
        return super().step(action)[:4]


def test_a_good_environment_has_nothing_to_change():
    report = dp.check_environment("CartPole-v1")
    assert (report.is_sound, report.repeats, report.obstacle) == (True, True, None)
    assert list(report.speeds) == ["compiled", "gymnasium"]
    assert str(report).endswith("Nothing to change.")


def test_an_environment_that_neither_repeats_nor_compiles_is_told_what_to_change():
    report = dp.check_environment(Unseeded, max_steps=20)
    assert (report.is_sound, report.repeats, list(report.speeds)) == (True, False, ["gymnasium"])
    assert "self.np_random" in str(report)
    assert f"compiles:  no, as {report.obstacle}" in str(report)


class SometimesTrapped(Drift):
    def step(self, action):
        observation, reward, terminated, *rest = super().step(action)
        if terminated and action[0] > 1:
            reward = float(Decimal(repr(reward)).quantize(Decimal("0.1")))
        return observation, reward, terminated, *rest


def test_a_trap_is_named_with_its_place():
    report = dp.check_environment(SometimesTrapped)
    assert report.obstacle is None
    assert "of episodes go to Gymnasium" in report.advice[0]
    assert "test_report.py" in report.advice[0]


def test_a_fault_is_reported_and_not_raised():
    report = dp.check_environment(OldStyle, max_steps=20)
    assert not report.is_sound
    assert "terminated, truncated" in str(report)
