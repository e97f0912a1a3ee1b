import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv
from gymnasium.wrappers import TimeLimit

import deap_policy as dp
from deap_policy.engines.gymnasium_engine import GymnasiumEngine
from deap_policy.engines.interface import Job
from deap_policy.engines.overtime import play_whole
from tests.environments.tasks import Slider, always, task_for, toolbox_for
from tests.helpers import play


class Series(Slider):
    length = 2304


class Endless(Slider):
    length = None


class Bankrupt(Series):
    """Only a policy that steers sees the end of the data."""

    def first_place(self):
        return 0

    def step(self, action):
        observation, reward, ended, *rest = super().step(action)
        return observation, reward, ended or action != 2 * (self.t % 2), *rest

    def observe(self):
        return np.array([self.t % 2, 1], np.float32)


class Corridor(Slider):
    def has_ended(self):
        return self.x > 250


class Streamed(Slider):
    """Keeps no count that could be seen."""

    def reset(self, **options):
        self.rows = (row for row in range(1700))
        return super().reset(**options)

    def step(self, action):
        return self.observe(), 1, next(self.rows) == 1699, False, {}


class Renamed(TimeLimit):
    pass


class Generous(TimeLimit):
    def step(self, action):
        *result, _, info = super().step(action)
        return *result, self._elapsed_steps >= 2 * self._max_episode_steps, info


@pytest.mark.parametrize(
    "env",
    [
        Series,
        Corridor,
        Streamed,
        lambda: Renamed(Endless(), 1500),
        lambda: Generous(Endless(), 700),
    ],
)
def test_episodes_that_end_are_played_whole(env):
    toolbox = toolbox_for(env, hidden=[])
    individual = always(toolbox, 2)
    rollout = toolbox.rollout([individual], [3])
    assert (rollout.returns, rollout.steps) == play(toolbox.policy(individual), env, 3)
    assert rollout.steps > 1000
    assert not rollout.cut


def test_an_end_that_only_a_good_policy_reaches_is_played_to():
    toolbox = toolbox_for(Bankrupt, hidden=[])
    individual = always(toolbox, 2)
    individual["0.weight"][0, 0] = 2
    assert toolbox.rollout([individual, always(toolbox, 1)], [0]).steps.tolist() == [[2304], [1]]


@pytest.mark.parametrize("env", [Endless, PendulumEnv, "CliffWalking-v1"])
def test_episodes_that_never_end_are_cut_early_and_marked(env):
    toolbox = toolbox_for(env, hidden=[])
    rollout = toolbox.rollout([always(toolbox, 0)], [0])
    assert rollout.steps == 1000
    assert rollout.cut


def test_a_task_that_good_policies_never_end_is_cut_early():
    assert task_for(CartPoleEnv).environment.max_steps == 1000


@pytest.mark.parametrize("limit", [{"max_steps": 30}, {"wrappers": [lambda e: TimeLimit(e, 30)]}])
def test_a_limit_that_was_set_is_no_cut(limit):
    toolbox = toolbox_for(Endless, **limit)
    rollout = toolbox.rollout(toolbox.population(1), [0])
    assert (rollout.steps, rollout.cut) == (30, False)


class Zigzag(gym.Env):
    """Ends late, and only for a policy that turns at every step."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.turns = 0
        return 0, {}

    def step(self, action):
        self.turns += int(action != self.turns % 2)
        return self.turns % 2, 1, self.turns == 3000, False, {}


@pytest.mark.parametrize(("weights", "steps"), [([0, 1, 1, 0], 3000), ([1, 0, 0, 1], 1000)])
def test_overtime_finds_an_end_that_the_trials_missed(weights, steps):
    engine = GymnasiumEngine(task_for(Zigzag, hidden=[]))
    rollout = play_whole(engine.play, Job([np.float32([*weights, 0, 0])], (0, 1), range(2)))
    assert rollout.steps.tolist() == [steps, steps]
    assert rollout.cut.all() == (steps == 1000)


def test_a_policy_of_the_first_release_keeps_its_recorded_limit():
    toolbox = toolbox_for(Series, hidden=[])
    policy = toolbox.policy(always(toolbox, 1))
    whole = dp.evaluate_policy(policy, Series, episodes=1, engine="gymnasium").mean
    policy.environment = {"name": "Series", "id": None, "kwargs": {}, "max_steps": 1000}
    cut = dp.evaluate_policy(policy, Series, episodes=1, engine="gymnasium").mean
    assert cut == pytest.approx(whole * 1000 / 2304)
