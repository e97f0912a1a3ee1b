"""Habits of environments that people publish. Each scores as a plain loop on new instances does."""

import functools
import random
from collections import defaultdict, deque
from dataclasses import dataclass
from datetime import datetime, timedelta

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import deap_policy as dp
from deap_policy.workers import spreading
from tests.environments.tasks import Slider, assert_scores_as_new_instances, toolbox_for
from tests.helpers import plain_returns


class OneBuffer(Slider):
    def __init__(self):
        super().__init__()
        self.buffer = np.zeros(2)

    def observe(self):
        self.buffer[:] = super().observe()
        return self.buffer


class Tensors(Slider):
    def step(self, action):
        observation, reward, ended, *_ = super().step(action)
        return torch.tensor(observation), torch.tensor(reward), torch.tensor(ended), None, None


class StartAliased(Slider):
    """Moving changes where the next episode starts."""

    def __init__(self):
        super().__init__()
        self.start = np.array([0.5])

    def first_place(self):
        self.place = self.start
        return self.place[0] + super().first_place()

    def step(self, action):
        self.place += 0.01
        return super().step(action)


class WindowNeverCleared(Slider):
    def __init__(self):
        super().__init__()
        self.window = deque([0.0] * 4, maxlen=4)

    def reward(self):
        self.window.append(self.x)
        return -abs(np.mean(self.window))


class VisitBonus(Slider):
    def __init__(self):
        super().__init__()
        self.visits = defaultdict(int)

    def reward(self):
        self.visits[round(self.x, 1)] += 1
        return 1 / self.visits[round(self.x, 1)]


@dataclass
class Wallet:
    best: float = -1.0


class RecordInAHelper(Slider):
    def __init__(self):
        super().__init__()
        self.wallet = Wallet()

    def reward(self):
        gain = max(self.x - self.wallet.best, 0)
        self.wallet.best += gain
        return gain


class CounterNeverCleared(Slider):
    played = 0

    def has_ended(self):
        self.played += 1
        return self.played >= self.length


class Calendar(Slider):
    def first_place(self):
        self.now = datetime(2020, 1, 1)
        return super().first_place()

    def has_ended(self):
        self.now += timedelta(hours=1)
        return self.now.month == 3


class LoadsOnFirstUse(Slider):
    @functools.cached_property
    def prices(self):
        return np.cos(np.arange(10_000))

    def reward(self):
        return self.x * self.prices[self.t]


class Repeating(gym.Wrapper):
    """Never clears the action that it delays."""

    last = 1

    def step(self, action):
        action, self.last = self.last, action
        return self.env.step(action)


def delayed():
    return Repeating(gym.make("MountainCar-v0", max_episode_steps=15))


@pytest.mark.parametrize(
    "env",
    [
        OneBuffer,
        Tensors,
        StartAliased,
        WindowNeverCleared,
        VisitBonus,
        RecordInAHelper,
        CounterNeverCleared,
        Calendar,
        LoadsOnFirstUse,
        delayed,
    ],
)
def test_a_habit_does_not_change_a_score(env):
    assert_scores_as_new_instances(env, range(4))


def test_a_reward_may_come_in_a_list():
    listed = toolbox_for(type("Listed", (Slider,), {"reward": lambda self: [-abs(self.x)]}))
    population = listed.population(2)
    expected = plain_returns(listed, population, Slider, [0])
    assert (listed.rollout(population, [0]).returns == expected).all()


def test_an_environment_may_change_its_action_in_place():
    class Scaling(Slider):
        def __init__(self):
            super().__init__()
            self.action_space = spaces.Box(-1, 1, (1,))

        def step(self, action):
            action *= 2
            self.x += float(action[0])
            return super().step(1)

    assert_scores_as_new_instances(Scaling)


class SwitchesDataSet(Slider):
    """Draws another data set every tenth episode."""

    def __init__(self):
        super().__init__()
        self.played, self.offset = 0, 0.0

    def first_place(self):
        self.played += 1
        if self.played % 10 == 0:
            self.offset = self.np_random.normal()
        return self.offset + super().first_place()


class DataRunsOut(Slider):
    def __init__(self):
        super().__init__()
        self.days = [0.1 * day for day in range(500)]

    def first_place(self):
        return self.days.pop() + super().first_place()


class NoiseDecays(Slider):
    spread = 1.0

    def first_place(self):
        self.spread *= 0.999
        return self.spread * super().first_place()


@pytest.mark.parametrize("env", [SwitchesDataSet, DataRunsOut, NoiseDecays])
@pytest.mark.parametrize("engine", ["gymnasium", "auto"])
def test_a_habit_that_changes_the_task_is_refused(env, engine):
    def train(toolbox):
        dp.eaSimple(toolbox.population(20), toolbox, 0.5, 1, 5, verbose=False)

    with pytest.raises(dp.UsageError, match="remembers earlier episodes"):
        train(toolbox_for(env, engine=engine))


GENERATOR = np.random.default_rng()


class Everything(WindowNeverCleared):
    def first_place(self):
        return GENERATOR.random() + random.random() + np.random.default_rng().random()


def test_workers_give_the_same_scores(monkeypatch):
    monkeypatch.setattr(spreading, "START_AFTER_SECONDS", 0)
    monkeypatch.setattr(spreading, "SHORTEST_TASK", 1e-9)
    alone, together = toolbox_for(Everything), toolbox_for(Everything, workers=2)
    population = alone.population(4)
    returns = together.rollout(population, range(10)).returns
    together.close()
    assert (returns == alone.rollout(population, range(10)).returns).all()
    assert len(set(returns[0])) == 10
