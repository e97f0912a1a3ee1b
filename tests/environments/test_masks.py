import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import deap_policy as dp
from tests.environments.tasks import Slider, toolbox_for


class Guarded(Slider):
    """Forbids each action in turn."""

    def mask(self):
        return np.arange(3) != self.t % 3

    def step(self, action):
        assert self.mask()[action]
        return super().step(action)


class ByMethod(Guarded):
    def action_masks(self):
        return self.mask().tolist()


class ByObservation(Guarded):
    def __init__(self):
        super().__init__()
        parts = {"observation": self.observation_space, "action_mask": spaces.MultiBinary(3)}
        self.observation_space = spaces.Dict(parts)

    def observe(self):
        return {"observation": super().observe(), "action_mask": self.mask()}


class InParts(Slider):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.MultiDiscrete([3, 2], start=[0, 5])

    def action_masks(self):
        return np.arange(3) != self.t % 3, np.arange(2) == self.t % 2

    def step(self, action):
        assert action[0] != self.t % 3
        assert action[1] == 5 + self.t % 2
        return super().step(action[0])


@pytest.mark.parametrize("env", [ByMethod, ByObservation, InParts])
@pytest.mark.parametrize("noise", [0, 2])
def test_only_allowed_actions_are_taken(env, noise):
    toolbox = toolbox_for(env, action_mask=True, action_noise=noise)
    rollout = toolbox.rollout(toolbox.population(10), range(3))
    assert (rollout.steps == Slider.length).all()
    assert np.isfinite(rollout.returns).all()


def test_a_taxi_policy_takes_no_illegal_action_and_cannot_act_without_its_mask():
    toolbox = dp.make_toolbox("Taxi-v4", action_mask=True, seed=0, workers=1)
    population = toolbox.population(5)
    returns = toolbox.rollout(population, range(4)).returns
    for individual, row in zip(population, returns, strict=True):
        toolbox.policy(individual).save("policy")
        policy = dp.load_policy("policy")
        for seed, expected in enumerate(row):
            env, total, has_ended = gym.make("Taxi-v4"), 0, False
            observation, info = env.reset(seed=seed)
            while not has_ended:
                action = policy.act(observation, info["action_mask"])
                assert info["action_mask"][action]
                observation, reward, terminated, truncated, info = env.step(action)
                total, has_ended = total + reward, terminated or truncated
            assert total == expected
    assert dp.evaluate_policy("policy", episodes=5) == toolbox.test(individual, 5)
    with pytest.raises(dp.UsageError, match=r"act\(observation, mask\)"):
        policy.act(observation)


def test_a_fitness_function_sees_the_observation_without_its_mask():
    toolbox = toolbox_for(ByMethod, action_mask=True, fitness=lambda e: e.last_observation[1])
    assert toolbox.evaluate(toolbox.individual()) == (1,)


def masked_by(mask):
    return type("Masked", (Slider,), {"action_masks": lambda self: mask})


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Slider, r"needs a mask.*action_masks\(\)"),
        ("Pendulum-v1", "Only Discrete and MultiDiscrete"),
        (masked_by([1, 1]), "must be 3 values"),
        (masked_by([0, -np.inf, 0]), "must be 3 values"),
        (masked_by([0, 0, 0]), "allows no action"),
    ],
)
def test_a_mask_that_cannot_work_is_refused(env, message):
    with pytest.raises(dp.UsageError, match=message):
        toolbox_for(env, action_mask=True)
