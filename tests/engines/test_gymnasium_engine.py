import copy
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import threadpoolctl
import torch
from gymnasium import spaces
from torch import nn

import deap_policy as dp
from deap_policy.environments.making import resolve
from tests.helpers import Branching, Echo, Memory, Mixed, Spot, plain_returns

SPACES = [
    spaces.Box(-2, 3, (2, 3), np.float64),
    spaces.Box(np.float32([-np.inf, 0, 1]), np.float32([np.inf, np.inf, 1.1])),
    spaces.Box(-3, 4, (2,), np.int16),
    spaces.Box(-1, 2, ()),
    spaces.Discrete(4, start=-1),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 0]]),
    spaces.MultiBinary((2, 2)),
    spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (2,))]),
    spaces.Dict(
        [("z", spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)])), ("a", spaces.Box(0, 1))]
    ),
]


def assert_plain(env, seeds=range(4), exact=True, size=3, **options):
    toolbox = dp.make_toolbox(env, seed=0, workers=1, engine="gymnasium", **options)
    population = [toolbox.mutate(each)[0] for each in toolbox.population(size)]
    found = toolbox.rollout(population, seeds).returns
    expected = plain_returns(toolbox, population, env, seeds)
    assert found == pytest.approx(expected, rel=0, abs=0 if exact else 1e-4)
    assert (toolbox.rollout(population[:0:-1], seeds[::-1]).returns == found[:0:-1, ::-1]).all()
    assert toolbox.rollout(population[-1:], seeds[-1:]).returns == found[-1, -1]
    return toolbox, population


@pytest.mark.parametrize(
    "env", ["LunarLander-v3", "BipedalWalker-v3", "Hopper-v5", "FrozenLake-v1", "Blackjack-v1"]
)
def test_real_environments_equal_a_plain_loop(env):
    assert_plain(partial(gym.make, env, max_episode_steps=150), range(7))


@pytest.mark.parametrize("space", SPACES, ids=str)
@pytest.mark.parametrize("noise", [0, 0.5])
def test_every_space_equals_a_plain_loop_and_survives_a_file(space, noise):
    def env():
        return Echo(copy.deepcopy(space), copy.deepcopy(space))

    toolbox, population = assert_plain(env, scaling="bounds", action_noise=noise)
    toolbox.policy(population[0]).save("policy")
    assert dp.evaluate_policy(dp.load_policy("policy"), env, episodes=5) == toolbox.test(
        population[0], 5
    )


@pytest.mark.parametrize("network", ["gru", "lstm", Mixed(), Memory(), Branching()])
def test_every_kind_of_network_equals_a_plain_loop(network):
    assert_plain(Echo, range(9), exact=False, network=network)


def test_pictures_keep_their_shape():
    class Own(nn.Sequential):
        def forward(self, x):
            return super().forward(x.permute(0, 3, 1, 2))

    assert_plain(Spot)
    assert_plain(Spot, network=Own(nn.Conv2d(3, 2, 6, 6), nn.Flatten(), nn.Linear(8, 4)))
    assert_plain(Spot, device="cpu")


def test_a_module_means_what_it_does_in_torch_and_is_never_changed():
    module = Mixed().train()
    before = copy.deepcopy(module.state_dict())
    toolbox = dp.make_toolbox(Echo, module, seed=0)
    population, _ = dp.eaSimple(toolbox.population(4), toolbox, 0.5, 1, 1)
    assert toolbox.evaluator.engine.engine._actor.slots > 1
    assert module.training
    assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())
    assert list(population[0]) == [name for name, p in module.named_parameters() if p.requires_grad]
    module.eval().load_state_dict(population[0], strict=False)
    expected = module(torch.ones(1, 3))[0].clamp(-1, 1).detach().numpy()
    assert toolbox.policy(population[0]).act(np.ones(3)) == pytest.approx(expected)


def test_hidden_state_in_a_module_is_refused():
    class Forgetful(nn.Linear):
        memory = 0

        def forward(self, x):
            self.memory = self.memory + super().forward(x)
            return self.memory

    with pytest.raises(dp.UsageError, match=r"forward\(observations, state\)"):
        dp.make_toolbox(Echo, Forgetful(3, 2))


@pytest.mark.parametrize("from_seed", [0, 10])
def test_an_environment_on_the_global_generator_repeats_and_leaves_it_alone(from_seed):
    class Global(Echo):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return (
                observation,
                np.random.rand() if self.np_random_seed >= from_seed else reward,
                *rest,
            )

    toolbox = dp.make_toolbox(Global, seed=0, workers=1)
    population = toolbox.population(2)
    returns = toolbox.rollout(population, [11, 12]).returns
    assert (returns[0] == returns[1]).all()
    assert np.random.rand() == np.random.RandomState(0).rand()


def test_environments_are_kept_from_one_job_to_the_next():
    class Counted(Echo):
        def __init__(self):
            super().__init__()
            with Path("made").open("a") as log:
                log.write("x")

    toolbox = dp.make_toolbox(Counted, workers=1, engine="gymnasium")
    population = toolbox.population(2)
    toolbox.rollout(population, range(100))
    count = len(Path("made").read_text())
    toolbox.rollout(population, range(100, 200))
    assert len(Path("made").read_text()) <= count + 2


def test_the_callers_thread_settings_are_kept():
    def settings():
        return torch.get_num_threads(), [
            pool["num_threads"] for pool in threadpoolctl.threadpool_info()
        ]

    toolbox = dp.make_toolbox(Echo, "gru", workers=1)
    before = settings()
    toolbox.evaluate(toolbox.individual())
    assert settings() == before


def test_atari_is_preprocessed_and_recorded():
    toolbox = dp.make_toolbox("ALE/Frostbite-v5", max_steps=30, seed=0, workers=1)
    toolbox.policy(individual := toolbox.individual()).save("policy")
    policy = dp.load_policy("policy")
    assert policy.blueprint.observation_space.shape == (4, 84, 84)
    assert toolbox.rollout([individual], [0]).steps == 30
    assert dp.evaluate_policy(policy, episodes=1) == toolbox.test(individual, 1)


@pytest.mark.parametrize("game", ["Frostbite", "Breakout", "Seaquest"])
def test_a_reused_atari_game_plays_as_a_fresh_standard_one(game):
    def frames(env, seed, steps):
        seen = [env.reset(seed=seed)[0]]
        actions = np.random.default_rng(seed).integers(env.action_space.n, size=steps)
        return np.array(seen + [env.step(action)[0] for action in actions]).tobytes()

    ours = resolve(f"ALE/{game}-v5").make()
    standard = gym.wrappers.AtariPreprocessing(gym.make(f"ALE/{game}-v5", frameskip=1))
    standard = gym.wrappers.FrameStackObservation(standard, 4)
    expected = [frames(standard, seed, 60) for seed in range(4)]
    for seed in [0, 1, 2, 3, 1, 1, 0, 3, 2]:
        assert frames(ours, seed, 60) == expected[seed]
