"""Budgets of seconds, on a clock that only the environment's steps move."""

import time
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import deap_policy as dp
from tests.helpers import timeless

STEP_SECONDS, STEPS = 1 / 11, 20


@pytest.fixture
def slow(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    class Slow(gym.Env):
        observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
            return self.x, {}

        def step(self, action):
            now[0] += STEP_SECONDS
            return self.x, -abs(float(action[0] - self.x[0])), False, False, {}

    return Slow


BASE = dp.Config(max_steps=STEPS, hidden=(), seed=0, workers=1, engine="gymnasium")


@pytest.mark.parametrize("seconds", [20, 200, 3000])
@pytest.mark.parametrize(
    "settings",
    [{}, {"algorithm": "deep-ga"}, {"algorithm": "ars", "population": 500, "test_episodes": 900}],
)
def test_a_run_ends_on_time_with_a_true_score(slow, seconds, settings):
    summary = dp.train(replace(BASE, stop_seconds=seconds, **settings), "run", env=slow)
    assert time.perf_counter() == pytest.approx(seconds, rel=0.1, abs=2 * STEPS * STEP_SECONDS)
    test = summary["test"]
    assert (
        dp.evaluate_policy("run", slow, episodes=test["episodes"], workers=1).mean == test["mean"]
    )
    if seconds >= 200 and "population" not in settings:
        assert summary["generation"] >= 2


def test_a_run_that_time_broke_into_resumes_as_an_unbroken_one(slow):
    config = replace(BASE, algorithm="ars", population=8, episodes=1, validation_episodes=1)
    assert (
        dp.train(replace(config, stop_seconds=70), "broken", env=slow)["stop_reason"]
        == "the time was up"
    )
    for out in ("broken", "whole"):
        dp.train(replace(config, generations=8), out, env=slow)
    assert timeless(dp.load_logbook("broken")) == timeless(dp.load_logbook("whole"))


def test_a_hasty_test_solves_nothing(slow, capsys):
    summary = dp.train(replace(BASE, stop_seconds=20, goal=-1000), "run", env=slow)
    assert (summary["test"]["episodes"] < 5, summary["solved"]) == (True, None)
    assert "needs more test episodes" in capsys.readouterr().out
