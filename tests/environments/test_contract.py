"""What an environment may return, and what it is told where that has no single meaning."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import deap_policy as dp
from deap_policy.policies.observations import reader_for
from tests.environments.tasks import Slider, assert_scores_as_new_instances, toolbox_for

NESTED = spaces.Dict(
    cell=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary((2, 2))]),
    either=spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (3,))]),
    keys=spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 0]]),
    word=spaces.Text(4),
)


def test_what_fits_is_read_as_gymnasium_flattens_it():
    read, row = reader_for(NESTED), np.empty(spaces.flatdim(NESTED), np.float32)
    NESTED.seed(0)
    for observation in (NESTED.sample() for _ in range(100)):
        read(observation, row)
        assert (row == spaces.flatten(NESTED, observation).astype(np.float32)).all()


def showing(space, usual, odd):
    """Return a task that shows something odd in a step that no trial reaches."""

    class Showing(Slider):
        def __init__(self):
            super().__init__()
            self.observation_space = space

        def observe(self):
            return odd if self.np_random_seed == 5 and self.t == 7 else usual

    return Showing


@pytest.mark.parametrize(
    ("space", "odd", "message"),
    [
        (spaces.Box(0, 1, (2, 3)), np.zeros((3, 2)), r"the shape \(3, 2\), not \(2, 3\)"),
        (spaces.Box(0, 1, (3,)), 0.5, r"the shape \(\), not \(3,\)"),
        (spaces.Box(0, 1, (2,)), np.array(["1", "0"]), "not an array of numbers"),
        (spaces.Box(0, 1, (2,)), [None, 1], "not an array of numbers"),
        (spaces.Box(0, 1, (1,)), None, "None is not an array of numbers"),
        (spaces.Discrete(4), -1, "-1 is outside"),
        (spaces.Discrete(4), 1.5, "1.5 is outside"),
        (spaces.MultiDiscrete([3, 4]), [3, 1], "3 is outside"),
        (spaces.MultiBinary(2), [2, 0], "outside 0 and 1"),
        (spaces.Dict(a=spaces.Discrete(2)), {"b": 0}, "lacks the key 'a'"),
        (spaces.Dict(a=spaces.Discrete(2)), {"a": 2}, "in its part 'a', 2 is outside"),
        (spaces.Tuple([spaces.Discrete(2)] * 2), (0, 1, 1), "not a tuple of 2"),
    ],
)
def test_a_misfit_is_named_at_any_step(space, odd, message):
    toolbox = toolbox_for(showing(space, space.sample(), odd))
    with pytest.raises(dp.UsageError, match=message):
        toolbox.rollout(toolbox.population(1), [5])


@pytest.mark.parametrize(
    "form", [list, tuple, lambda o: o[None], lambda o: o[:, None], lambda o: o.astype(object)]
)
def test_fractions_mean_the_same_in_any_form_even_under_a_box_of_integers(form):
    class Loose(Slider):
        def __init__(self):
            super().__init__()
            self.observation_space = spaces.Box(-9, 9, (2,), np.int32)

        def observe(self):
            return None if self.has_ended() else form(super().observe())

    tidy, loose = toolbox_for(Slider), toolbox_for(Loose)
    population = tidy.population(5)
    assert (loose.rollout(population, [0]).returns == tidy.rollout(population, [0]).returns).all()


@pytest.mark.parametrize("dtype", [np.int64, np.int16])
def test_a_discrete_action_is_what_the_space_samples(dtype):
    class Strict(Slider):
        def __init__(self):
            super().__init__()
            self.action_space = spaces.Discrete(3, dtype=dtype)

        def step(self, action):
            assert type(action) is dtype
            return super().step(action.item())

    assert_scores_as_new_instances(Strict)


def stepping(*result):
    return {"step": lambda self, action: result}


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"__init__": lambda self: None}, "observation_space of Faulty is missing"),
        ({"reset": lambda self: None}, "old Gym interface.*seed=None"),
        ({"reset": lambda self, seed=None: np.zeros(2)}, r"must return \(observation, info\)"),
        ({"reset": lambda self, seed=None: (0.0, 1.0)}, r"must return \(observation, info\)"),
        (stepping(np.zeros(2), 0, True, {}), "terminated, truncated.*old Gym"),
        (stepping(np.zeros(1), 0, False, False, {}), r"the shape \(1,\), not \(2,\)"),
        (stepping(np.zeros(2), [0, 1], True, False, {}), "one number"),
        (stepping({}, {"a": 0}, {"a": False}, {"a": False}, {}), "several agents"),
        ({"observe": lambda self: np.array([0, np.nan])}, "Value 1 of the observation is nan"),
    ],
)
def test_a_first_short_episode_finds_faults(methods, message):
    with pytest.raises(dp.UsageError, match=message):
        toolbox_for(type("Faulty", (Slider,), methods))


class ParallelEnv:
    """Has the name of PettingZoo's base class."""


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: gym.make_vec("CartPole-v1", 2), "vector environment.*single one"),
        (gym.make_vec("CartPole-v1", 2), "vector environment.*single one"),
        (ParallelEnv, "multi-agent.*plays the others"),
        (dict, "must be a gymnasium.Env"),
    ],
)
def test_another_kind_of_environment_is_told_what_to_do(env, message):
    with pytest.raises(dp.UsageError, match=message):
        toolbox_for(env)
