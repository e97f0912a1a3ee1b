import copy
import itertools
import random
import time
from collections import deque

import gymnasium as gym
import numpy as np
import pytest

import deap_policy as dp
from deap_policy.engines.gymnasium_engine import GymnasiumEngine
from tests.environments.tasks import (
    Slider,
    assert_scores_as_new_instances,
    job_for,
    task_for,
    toolbox_for,
)
from tests.helpers import Echo

DAYS = itertools.count()


class NextDay(Slider):
    day = -1

    def first_place(self):
        self.day = (self.day + 1) % 2
        return self.day + super().first_place()


class DayOfTheClass(Slider):
    day = 0

    def first_place(self):
        DayOfTheClass.day += 1
        return self.day / 10


class DayOfTheModule(Slider):
    def first_place(self):
        return next(DAYS) / 10


class Cycling(Slider):
    def __init__(self):
        super().__init__()
        self.days = itertools.cycle([0.2, 0.5, 0.9])

    def first_place(self):
        return next(self.days) + super().first_place()


class ReadingOn(Slider):
    def __init__(self):
        super().__init__()
        self.prices, self.row = np.sin(np.arange(5000)), 0

    def observe(self):
        return np.float32([self.x, self.prices[self.row % 5000]])

    def reward(self):
        self.row += 1
        return super().reward()


class HarderLater(Slider):
    episodes = 0

    def reset(self, **options):
        self.episodes += 1
        return super().reset(**options)

    def reward(self):
        return -abs(self.x - self.episodes // 5000)


@pytest.mark.parametrize(
    "env", [NextDay, DayOfTheClass, DayOfTheModule, Cycling, ReadingOn, HarderLater]
)
def test_an_environment_that_moves_on_is_refused_at_once(env):
    with pytest.raises(dp.UsageError, match=r"remembers earlier episodes \(see .*curriculum="):
        toolbox_for(env)


class HarderAfterSuccess(Slider):
    def __init__(self):
        super().__init__()
        self.reach, self.recent = 1.0, deque(maxlen=4)

    def first_place(self):
        if len(self.recent) == 4 and sum(self.recent):
            self.reach += 0.5
        return self.reach * super().first_place()

    def has_ended(self):
        if self.t == self.length:
            self.recent.append(abs(self.x) < 1)
        return super().has_ended()


class HarderForAll(Slider):
    episodes = 0

    def first_place(self):
        HarderForAll.episodes += 1
        return super().first_place() + self.episodes // 100


@pytest.mark.parametrize("env", [HarderAfterSuccess, HarderForAll])
@pytest.mark.parametrize("engine", ["gymnasium", "compiled"])
def test_a_level_that_rises_only_in_training_is_refused_then(env, engine):
    HarderForAll.episodes = 0
    toolbox = toolbox_for(env, engine=engine)
    with pytest.raises(dp.UsageError, match="remembers earlier episodes"):
        dp.eaSimple(toolbox.population(20), toolbox, 0.5, 1, 16, verbose=False)


class Coasting(Slider):
    speed = 0.0

    def step(self, action):
        self.speed += 0.01 * (action - 0.5)
        self.x += self.speed
        return super().step(action)


class Wearing(Slider):
    """Wears only late in an episode, and only under seeds that no trial has."""

    length = 60

    def __init__(self):
        super().__init__()
        self.wear = 0

    def reward(self):
        if self.t > 50 and self.np_random_seed > 1:
            self.wear += 1
            return -self.wear
        return super().reward()


class WearingInAnArray(Wearing):
    def __init__(self):
        super().__init__()
        self.parts = np.zeros(2)

    def first_place(self):
        self.parts[0] = super().first_place()
        return self.parts[0]

    def reward(self):
        self.parts[1] += self.t > 50 and self.np_random_seed > 1
        return -self.parts.sum()


class Logging(Slider):
    total_steps = 0

    def __init__(self):
        super().__init__()
        self.episodes, self.history = 0, []

    def reset(self, **options):
        self.episodes += 1
        return super().reset(**options)

    def step(self, action):
        Logging.total_steps += 1
        self.history.append(action)
        self.last_action = action
        return super().step(action)


class Shuffling(Slider):
    def __init__(self):
        super().__init__()
        self.deck = list(range(52))

    def first_place(self):
        self.np_random.shuffle(self.deck)
        return self.deck[0] / 52


class SharingLate(Wearing):
    visits = []

    def first_place(self):
        self.visits.clear()
        return super().first_place()

    def reward(self):
        if self.t > 50 and self.np_random_seed > 1:
            self.visits.append(self.x)
        return sum(self.visits)


def normalised():
    return gym.wrappers.NormalizeObservation(Slider())


@pytest.mark.parametrize(
    "env", [Coasting, Wearing, WearingInAnArray, Logging, Shuffling, SharingLate, normalised]
)
def test_what_is_left_over_never_reaches_a_score(env):
    assert_scores_as_new_instances(env)


def test_a_factory_that_returns_one_instance_scores_as_new_ones():
    shared = Echo()
    assert_scores_as_new_instances(lambda: shared)


class OneAtATime(Slider):
    is_open = False

    def __init__(self):
        assert not OneAtATime.is_open
        super().__init__()
        OneAtATime.is_open = True

    def close(self):
        OneAtATime.is_open = False


def test_an_environment_that_allows_one_instance_runs():
    assert_scores_as_new_instances(OneAtATime)


class Levelled(Slider):
    level = 0

    def reset(self, *, seed=None, options=None):
        if options:
            self.level = options["level"]
        return super().reset(seed=seed)

    def reward(self):
        return self.level


def test_options_reach_their_own_episodes_and_no_others():
    task = task_for(Levelled)
    engine = GymnasiumEngine(task)
    for level in (0, 3, 0, 5, 3, 0):
        options = {"level": level} if level else None
        returns = engine.play(job_for(task, range(30), options=options)).returns
        assert (returns == level * Slider.length).all()


def drawing_from(make_generator, draw, when="__init__"):
    class Stray(Slider):
        def __init__(self):
            super().__init__()
            self.rng = make_generator()

        def reset(self, *, seed=None, options=None):
            if when == "reset":
                self.rng = make_generator()
            self.t, self.x = 0, draw(self)
            return self.observe(), {}

    return Stray


@pytest.mark.parametrize(
    "env",
    [
        drawing_from(np.random.default_rng, lambda env: env.rng.random()),
        drawing_from(np.random.default_rng, lambda env: env.rng.random(), "reset"),
        drawing_from(lambda: np.random.default_rng(42), lambda env: env.rng.random()),
        drawing_from(np.random.RandomState, lambda env: env.rng.rand()),
        drawing_from(random.Random, lambda env: env.rng.random()),
        drawing_from(list, lambda env: env.np_random.random()),
        drawing_from(list, lambda env: float(env.observation_space.sample()[0])),
    ],
)
@pytest.mark.filterwarnings("error")
def test_generators_that_reset_forgets_follow_the_seed(env):
    toolboxes = [toolbox_for(env), toolbox_for(env)]
    population = toolboxes[0].population(1)
    forwards = toolboxes[0].rollout(population, range(9)).returns[0]
    backwards = toolboxes[1].rollout(population, range(8, -1, -1)).returns[0]
    assert len(set(forwards)) == 9
    assert (forwards == backwards[::-1]).all()


def test_copying_a_generator_is_no_draw_from_the_global_ones():
    class LookingAhead(Slider):
        def reward(self):
            return copy.deepcopy(self.np_random).random()

    assert task_for(LookingAhead).habits.independent


def test_an_environment_that_cannot_repeat_is_reported():
    with pytest.warns(UserWarning, match="does not repeat"):
        toolbox_for(drawing_from(random.SystemRandom, lambda env: env.rng.random()))


class Fixed(Slider):
    def first_place(self):
        return 0.5


class RarelyWindy(Fixed):
    def reward(self):
        return self.np_random.random() if self.np_random_seed == 7 else 0


class AlwaysTheSameLuck(Slider):
    def reset(self, *, seed=None, options=None):
        np.random.seed(0)
        return super().reset(seed=42)

    def reward(self):
        return np.random.rand() + self.np_random.random()


class MadeUpData(Slider):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)
        self.prices = self.rng.random(100)

    def first_place(self):
        return self.prices[0]


class ChosenBySeed(Fixed):
    def first_place(self):
        return float(self.np_random_seed % 20 == 19)


@pytest.mark.parametrize(
    ("env", "arguments", "seeded"),
    [
        (Fixed, {}, [False, False]),
        (Fixed, {"action_noise": 1}, [True, True]),
        (RarelyWindy, {}, [False, True]),
        (AlwaysTheSameLuck, {}, [False, False]),
        (MadeUpData, {}, [False, False]),
        (ChosenBySeed, {}, [True, True]),
        (Slider, {}, [True, True]),
        ("FrozenLake-v1", {}, [True, True]),
        ("FrozenLake-v1", {"env_kwargs": {"is_slippery": False}}, [False, False]),
    ],
)
def test_only_an_episode_that_any_seed_gives_is_marked_so(env, arguments, seeded):
    task = task_for(env, **arguments)
    assert GymnasiumEngine(task).play(job_for(task, [6, 7])).seeded.tolist() == seeded


def test_trials_take_few_steps_of_a_slow_simulator(monkeypatch):
    steps = []
    monkeypatch.setattr(time, "perf_counter", lambda: len(steps) / 11)

    class Slow(Slider):
        length = 500

        def step(self, action):
            steps.append(action)
            return super().step(action)

    assert task_for(Slow).environment.max_steps >= 500
    assert len(steps) < 25
