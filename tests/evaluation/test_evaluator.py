import gymnasium as gym
import numpy as np
import pytest
import torch

import deap_policy as dp
from tests.helpers import ALGORITHMS, Echo, cartpole, play

both_engines = pytest.mark.parametrize("engine", ["compiled", "gymnasium"])


def pendulum(engine, **options):
    return dp.make_toolbox("Pendulum-v1", engine=engine, max_steps=12, seed=0, workers=1, **options)


def trajectory(policy, seed):
    env = gym.make("Pendulum-v1")
    observations, rewards = [env.reset(seed=seed)[0]], []
    for _ in range(12):
        observation, reward, *_ = env.step(policy.act(observations[-1]))
        observations.append(observation)
        rewards.append(reward)
    return np.array(observations), np.array(rewards)


@both_engines
@pytest.mark.parametrize(("discount", "offset"), [(1, 0), (0.9, 0), (1, 2), (0.9, 2)])
def test_fitness_is_shaped_and_test_scores_are_not(engine, discount, offset):
    toolbox = pendulum(engine, discount=discount, reward_offset=offset)
    policy = toolbox.policy(individual := toolbox.individual())
    rewards = np.array([trajectory(policy, seed)[1] for seed in toolbox.evaluator.seeds])
    expected = ((rewards + offset) @ discount ** np.arange(12)).mean()
    assert toolbox.evaluate(individual) == pytest.approx((expected,), rel=1e-5)
    raw = [trajectory(policy, 1_000_000 + n)[1].sum() for n in range(4)]
    score = toolbox.test(individual, 4)
    assert (float(score), score.std) == pytest.approx((np.mean(raw), np.std(raw)), rel=1e-5)


@both_engines
def test_fitness_and_behaviour_functions_see_the_episode(engine):
    toolbox = pendulum(
        engine,
        fitness=lambda episode: (episode.steps, episode.last_observation[2]),
        objectives=(1, -1),
    )
    policy = toolbox.policy(individual := toolbox.individual())
    last = np.mean([trajectory(policy, seed)[0][-1] for seed in toolbox.evaluator.seeds], 0)
    assert toolbox.evaluate(individual) == pytest.approx((12, last[2]), abs=1e-4)
    assert individual.behaviour == pytest.approx(last, abs=1e-4)
    pendulum(engine, behaviour=lambda episode: episode.steps).evaluate(individual)
    assert individual.behaviour == [12]
    with pytest.raises(dp.UsageError, match="as many numbers as objectives"):
        pendulum(engine, fitness=lambda _: (1, 2)).evaluate(individual)


@both_engines
def test_running_statistics_change_only_with_new_episodes_and_stay_with_a_champion(engine):
    toolbox = pendulum(engine, scaling="running", validation_episodes=3)
    population = toolbox.population(3)
    seeds = toolbox.evaluator.seeds
    seen = np.vstack([trajectory(toolbox.policy(x), s)[0][:-1] for x in population for s in seeds])
    assert toolbox.map(toolbox.evaluate, population) == list(map(toolbox.evaluate, population))
    champion = toolbox.champion(population)
    before = toolbox.test(champion, 3)
    toolbox.next_episodes()
    offset, scale = toolbox.policy(toolbox.individual()).scaling
    assert offset == pytest.approx(seen.mean(0), abs=1e-4)
    assert scale == pytest.approx(1 / seen.std(0), rel=1e-4)
    assert toolbox.test(champion, 3) == before
    assert dp.evaluate_policy(toolbox.policy(champion), episodes=3, engine=engine) == before
    mixed = [toolbox.individual(), champion, toolbox.individual()]
    alone = [toolbox.rollout([each], [5]).returns[0, 0] for each in mixed]
    assert toolbox.rollout(mixed, [5]).returns[:, 0].tolist() == alone


def test_training_validation_and_test_seeds_are_disjoint():
    seeds = []
    toolbox = dp.make_toolbox(
        type(
            "Logged",
            (Echo,),
            {"reset": lambda self, seed: seeds.append(seed) or Echo.reset(self, seed=seed)},
        ),
        workers=1,
    )
    individual, used = toolbox.individual(), []
    for call in (toolbox.evaluate, lambda each: toolbox.champion([each]), toolbox.test):
        seeds.clear()
        call(individual)
        used.append(set(seeds))
    assert used[2] == set(range(1_000_000, 1_000_100))
    assert len(set.union(*used)) == 203


def test_the_champion_is_the_best_on_validation_episodes():
    toolbox = cartpole(validation_episodes=5)
    population = toolbox.population(12)
    means = [
        np.mean([play(toolbox.policy(each), "CartPole-v1", 2_000_000 + n)[0] for n in range(5)])
        for each in population
    ]
    assert toolbox.champion(population) is population[np.argmax(means)]


@both_engines
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "Acrobot-v1"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38])
def test_weights_or_outputs_that_are_not_finite_lose(engine, env, value):
    toolbox = dp.make_toolbox(env, engine=engine, max_steps=20, seed=0, validation_episodes=2)
    bad, good = population = toolbox.population(2)
    bad["0.bias"][:] = value
    bad["2.weight"] = torch.ones_like(bad["2.weight"])
    assert toolbox.evaluate(bad) == (-np.inf,)
    assert toolbox.champion(population) is good
    _, logbook = dp.eaSimple(population, toolbox, 0, 0, 0, stop=dp.stop_at_average(-1e9))
    assert (logbook[0]["avg"], logbook[0]["failed"]) == (good.fitness.values[0], 1)
    assert not logbook.solved


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_rewards_that_are_not_finite_never_win_or_corrupt(name, value):
    class Treacherous(Echo):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, value if int(1e5 * action[0]) % 20 == 3 else reward, *rest

    toolbox = dp.make_toolbox(
        Treacherous, hidden=[], episodes=1, scaling="running", seed=2, workers=1
    )
    population, logbook = ALGORITHMS[name](toolbox, 2, verbose=False)
    assert sum(logbook.select("failed")) > 0
    assert np.isfinite(logbook.select("std", "min", "avg", "max")).all()
    assert max(each.fitness.values[0] for each in population) == logbook[-1]["max"]


@both_engines
def test_only_training_episodes_are_cut_short(engine):
    toolbox = pendulum(engine, training_steps=5, episodes=1, validation_episodes=1)
    individual = toolbox.individual()
    rewards = trajectory(toolbox.policy(individual), toolbox.evaluator.seeds[0])[1]
    assert toolbox.evaluate(individual) == pytest.approx((rewards[:5].sum(),), rel=1e-5)
    toolbox.validate([individual])
    assert toolbox.evaluator.steps == 5 + 12
