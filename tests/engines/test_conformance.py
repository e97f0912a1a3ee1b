"""What every engine must do. The reference is a plain loop of `Policy.act` in Gymnasium."""

import dataclasses
import pickle
import random
from itertools import pairwise

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from deap_policy.engines.choice import ENGINES
from deap_policy.engines.interface import Rollout
from deap_policy.policies.scaling import Scaling
from tests.engines import tasks
from tests.engines.tasks import Drift, Mirror, Panel, Wheel, job_for, plain_episode, task_for

pytestmark = pytest.mark.parametrize("kind", ENGINES.values(), ids=ENGINES)


def close_to(expected):
    return pytest.approx(expected, rel=2e-4, abs=2e-4)


def assert_as_in_a_plain_loop(kind, task, **settings):
    job = job_for(task, moments=True, details=True, **settings)
    rollout, space = kind(task).play(job), task.blueprint.observation_space
    for number in job.span:
        seen, rewards, last, info = plain_episode(task, job, number)
        assert rollout.steps[number] == len(rewards)
        assert rollout.returns[number] == close_to(rewards.sum())
        assert rollout.discounted[number] == close_to(
            rewards @ job.discount ** np.arange(len(rewards))
        )
        assert rollout.moments[number] == close_to(np.array([seen.sum(0), (seen**2).sum(0)]))
        flat = spaces.flatten(space, last)
        assert rollout.last[number] == close_to(flat[:: -(-len(flat) // 512)])
        found, found_info = rollout.details[number]
        assert type(found) is type(last)
        assert spaces.flatten(space, found) == close_to(flat)
        assert found_info == close_to(info)
    assert not rollout.cut.any()


def assert_identical(found, expected):
    for name in ("returns", "steps", "discounted", "last", "moments", "cut"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize(
    "choices",
    [
        {"hidden": []},
        {"hidden": [1], "activation": "tanh"},
        {"hidden": [70, 3, 130], "action_mapping": "clip"},
        {"network": "gru", "hidden": [20, 5]},
        {"network": "lstm", "hidden": [5, 33], "action_noise": 0.3},
    ],
    ids=str,
)
def test_networks(kind, choices):
    assert_as_in_a_plain_loop(kind, task_for(Drift, **choices))


@pytest.mark.parametrize("env", [Panel, Wheel, Mirror])
@pytest.mark.parametrize(
    "choices",
    [{"hidden": []}, {"hidden": [9], "action_noise": 0.5}, {"network": "gru", "hidden": [4]}],
    ids=str,
)
def test_spaces_with_and_without_scaling(kind, env, choices):
    task = task_for(env, **choices)
    inputs = spaces.flatdim(task.blueprint.observation_space)
    offset, scale = np.random.default_rng(0).uniform(0.2, 0.8, (2, inputs)).astype(np.float32)
    for scaling in (None, Scaling(offset, scale)):
        assert_as_in_a_plain_loop(kind, task, individuals=2, seeds=range(3), scaling=scaling)


@pytest.mark.parametrize(
    "settings", [{"discount": 0.8}, {"max_steps": 7}, {"options": {"wind": 0.3}}], ids=str
)
def test_settings_of_a_job(kind, settings):
    assert_as_in_a_plain_loop(kind, task_for(Drift), **settings)


@pytest.mark.parametrize("env", [tasks.GlobalDrift, tasks.ForgetfulDrift])
def test_an_episode_is_that_of_a_new_instance(kind, env):
    assert_as_in_a_plain_loop(kind, task_for(env))


@pytest.mark.parametrize("noise", [0, 2])
def test_action_masks(kind, noise):
    assert_as_in_a_plain_loop(kind, task_for(tasks.Locks, action_mask=True, action_noise=noise))


def test_sampled_actions_in_long_episodes(kind):
    task = task_for(tasks.EndlessDrift, max_steps=600, action_noise=0.5)
    assert_as_in_a_plain_loop(kind, task, individuals=1)


def test_the_global_generators_are_left_alone(kind):
    task = task_for(tasks.GlobalDrift)
    before = pickle.dumps((random.getstate(), np.random.get_state()))
    engine = kind(task)
    engine.play(job_for(task))
    assert engine.audit(job_for(task)) is None
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before


@pytest.mark.parametrize("choices", [{}, {"network": "lstm", "action_noise": 0.2}], ids=str)
def test_records_do_not_depend_on_parts_threads_history_or_copies(kind, choices):
    task = task_for(Drift, **choices)
    engine, job = kind(task), job_for(task, 30, range(7), moments=True)
    whole = engine.play(job)
    engine.play(job_for(task, 3, [9, 8], options={"wind": 1.0}))
    ends = [0, 1, 3, 40, 41, 210]
    parts = [engine.play(job.part(*pair)) for pair in pairwise(ends)]
    assert_identical(Rollout.joined(parts), whole)
    engine.close()
    copy = pickle.loads(cloudpickle.dumps(engine))
    for other in (engine, copy, kind(dataclasses.replace(task, threads=3))):
        assert_identical(other.play(job), whole)
        assert other.step_cost == engine.step_cost


def test_an_episode_fails_alone(kind):
    task = task_for(tasks.SpoiltDrift)
    engine, job = kind(task), job_for(task, seeds=range(8))
    sound = engine.play(job).by_individual(4, 8)
    is_spoilt = [np.isnan(plain_episode(task, job, number)[1]).any() for number in range(8)]
    assert 0 < sum(is_spoilt) < 8
    assert (np.isnan(sound.returns) == is_spoilt).all()

    job.genomes[1][3], job.genomes[2][:] = np.nan, 1e30
    rollout = engine.play(job).by_individual(4, 8)
    assert np.isnan([rollout.returns[1:3], rollout.discounted[1:3]]).all()
    assert not rollout.steps[1].any()
    assert_identical(rollout.take([0, 3]), sound.take([0, 3]))


def test_only_an_episode_that_never_ends_is_marked_as_cut(kind):
    task = task_for(tasks.EndlessDrift, max_steps=50)
    job = job_for(task, 1, range(8))
    assert not kind(task).play(job).cut.any()
    unasked = dataclasses.replace(task.environment, has_default_limit=True)
    engine = kind(dataclasses.replace(task, environment=unasked))
    rollout = engine.play(job)
    assert 0 < rollout.cut.sum() < 8
    assert (rollout.cut == (rollout.steps == 50)).all()
    assert not engine.play(dataclasses.replace(job, max_steps=40)).cut.any()


@pytest.mark.parametrize("is_slippery", [False, True])
def test_an_episode_says_whether_its_seed_matters(kind, is_slippery):
    task = task_for(lambda: gym.make("FrozenLake-v1", is_slippery=is_slippery), needs_info=False)
    assert (kind(task).play(job_for(task)).seeded == is_slippery).all()
