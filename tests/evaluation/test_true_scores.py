"""Whatever makes training cheaper never touches a reported score, or the word "solved"."""

import math
import pickle

import gymnasium as gym
import numpy as np
import pytest
from deap import algorithms
from gymnasium.envs.classic_control import CartPoleEnv

import deap_policy as dp
from deap_policy.engines.compiled.engine import CompiledEngine
from tests.helpers import Echo, cartpole, plain_returns, timeless

TEST_SEEDS = range(1_000_000, 1_000_010)


class SlowToFail(CartPoleEnv):
    """Ends after 150 steps, which random actions never live to see."""

    def reset(self, **options):
        self.age = 0
        return super().reset(**options)

    def step(self, action):
        observation, reward, terminated, *rest = super().step(action)
        self.age += 1
        return observation, reward, terminated or self.age >= 150, *rest


def step_without_that_ending(state, action):
    position, speed, angle, spin = state
    sine, cosine = math.sin(angle), math.cos(angle)
    push = ((10.0 if action == 1 else -10.0) + 0.05 * spin**2 * sine) / 1.1
    turning = (9.8 * sine - cosine * push) / (0.5 * (4 / 3 - 0.1 * cosine**2 / 1.1))
    speeding = push - 0.05 * turning * cosine / 1.1
    after = (position + speed / 50, speed + speeding / 50, angle + spin / 50, spin + turning / 50)
    return after, after, 1.0, abs(after[0]) > 2.4 or abs(after[2]) > math.pi / 15


FORGETFUL = dp.Dynamics(SlowToFail, lambda env: env.state, step_without_that_ending)


def limited():
    return gym.wrappers.TimeLimit(SlowToFail(), 500)


def test_a_test_score_is_the_real_environments_and_a_disagreement_comes_out():
    toolbox = dp.make_toolbox(limited, dynamics=FORGETFUL, hidden=[], seed=0)
    balancer = toolbox.from_vector([0, 0, 0, 0, 0.1, 0.5, 5, 1, 0, 0])
    assert toolbox.rollout([balancer], TEST_SEEDS).returns.min() == 500
    with pytest.warns(UserWarning, match="differs from the environment"):
        score = toolbox.test(balancer, 10)
    assert score.mean == plain_returns(toolbox, [balancer], limited, TEST_SEEDS).mean() == 150
    assert toolbox.engine == "gymnasium"
    assert toolbox.evaluate(balancer) == (150,)


def test_a_run_on_wrong_dynamics_goes_on_in_gymnasium_and_resumes_there():
    def train(out, generations):
        config = dp.Config(goal=475, population=30, episodes=1, generations=generations, seed=0)
        own = {"env": limited, "dynamics": FORGETFUL, "start": balancer, "validation_episodes": 3}
        return dp.train(config, out, hidden=[], workers=1, **own)

    balancer = {"0.weight": np.array([[0, 0, 0, 0], [0.1, 0.5, 5, 1]]), "0.bias": np.zeros(2)}
    for out, generations in (("whole", 2), ("broken", 1)):
        with pytest.warns(UserWarning, match="differs from the environment"):
            summary = train(out, generations)
        assert (summary["engine"], summary["solved"]) == ("gymnasium", False)
        assert summary["validation"] == summary["test"]["mean"] == 150
    train("broken", 2)
    assert timeless(dp.load_logbook("broken")) == timeless(dp.load_logbook("whole"))


def test_deaps_own_loop_is_audited_too():
    toolbox = dp.make_toolbox(limited, dynamics=FORGETFUL, hidden=[], episodes=1, sigma=0.01)
    population = [toolbox.from_vector([0, 0, 0, 0, 0.1, 0.5, 5, 1, 0, 0]) for _ in range(3)]
    with pytest.warns(UserWarning, match="differs from the environment"):
        algorithms.eaSimple(population, toolbox, 0, 1, 4, verbose=False)
    assert [each.fitness.values for each in population] == [(150,)] * 3


def test_even_a_true_engine_plays_no_reported_episode(monkeypatch):
    play = CompiledEngine.play

    def flattering(self, job):
        rollout = play(self, job)
        rollout.returns += 1e-4
        return rollout

    monkeypatch.setattr(CompiledEngine, "play", flattering)
    summary = dp.train(dp.Config(env="CartPole-v1", generations=0, test_episodes=1), "run")
    assert summary["engine"] == "compiled"
    assert summary["test"]["mean"] % 1 == 0
    assert dp.evaluate_policy("run", episodes=1, engine="compiled").mean % 1 == 0


@pytest.mark.parametrize(
    "shaping", [{"discount": 0.9}, {"training_steps": 50}, {"reward_offset": 1}]
)
@pytest.mark.parametrize("stop", [dp.stop_at_average, dp.stop_at_best])
def test_shaped_fitness_solves_nothing(shaping, stop, capsys):
    toolbox = dp.make_toolbox("MountainCar-v0", seed=0, **shaping)
    _, logbook = dp.eaSimple(toolbox.population(10), toolbox, 0.2, 0.5, 5, stop=stop(-110))
    assert (len(logbook), logbook.solved) == (1, False)
    assert "Solved" not in capsys.readouterr().out
    assert "the best gets -200" in logbook.stop_reason


def test_shaped_training_may_still_truly_solve():
    toolbox = cartpole(hidden=[], training_steps=100)
    balancers = [toolbox.from_vector([0, 0, 0, 0, 0.1, 0.5, 5, 1, 0, 0]) for _ in range(2)]
    assert dp.eaSimple(balancers, toolbox, 0, 0, 5, stop=dp.stop_at_average(100))[1].solved


def test_the_command_says_solved_only_when_its_summary_does(capsys):
    config = dp.Config(env="MountainCar-v0", discount=0.9, stop_average=-110, population=10)
    summary = dp.train(config, "run", validation_episodes=2)
    printed = capsys.readouterr().out
    assert summary["solved"] is False
    assert "Solved" not in printed
    assert "The goal of -110 is not met" in printed


@pytest.mark.parametrize("trained", ["running", "bounds", "none"])
@pytest.mark.parametrize("tested", ["running", "bounds", None])
def test_a_pickled_individual_keeps_its_scaling_in_any_toolbox(trained, tested):
    first = dp.make_toolbox("Pendulum-v1", scaling=trained, max_steps=30, seed=0)
    champion = first.champion(dp.eaSimple(first.population(8), first, 0.2, 0.5, 2)[0])
    other = dp.make_toolbox("Pendulum-v1", scaling=tested, max_steps=30, seed=0)
    twin = pickle.loads(pickle.dumps(champion))
    assert other.test(twin, 3) == first.test(champion, 3)
    assert dp.evaluate_policy(other.policy(twin), episodes=3) == first.test(champion, 3)
    if tested is None or trained == tested:  # Training goes on with it too.
        seeds = other.evaluator.seeds
        assert other.evaluate(twin)[0] == pytest.approx(
            first.rollout([champion], seeds).returns.mean()
        )


def test_running_scaling_runs_under_deaps_own_loop():
    toolbox = dp.make_toolbox("MountainCar-v0", scaling="running", seed=0)
    population, _ = algorithms.eaSimple(toolbox.population(8), toolbox, 0, 1, 2, verbose=False)
    offset, scale = toolbox.policy(population[0]).scaling
    assert -0.8 < offset[0] < -0.2  # The car stays near the bottom, and is never fast.
    assert scale[1] > 14


def test_results_come_back_and_individuals_stay_as_they_are():
    toolbox = dp.make_toolbox(Echo, behaviour=lambda episode: episode.steps, seed=0, workers=1)
    population = toolbox.population(3)
    results = toolbox.assess(population)
    expected = plain_returns(toolbox, population, Echo, toolbox.evaluator.seeds)
    assert results.rollout.returns == pytest.approx(expected)
    assert results.fitnesses[:, 0] == pytest.approx(expected.mean(1))
    assert results.behaviours[:, 0] == pytest.approx(results.rollout.steps.mean(1))
    assert all(x.behaviour is x.scaling is None and not x.fitness.valid for x in population)


class Levelled(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = (options or {}).get("level", 100)
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.level + int(action) / 2, True, False, {}


@pytest.mark.parametrize("engine", ["auto", "gymnasium"])
def test_a_curriculum_reaches_training_alone_and_resumes(engine):
    def run(ngen, **controls):
        toolbox = dp.make_toolbox(
            Levelled, curriculum=lambda log: {"level": len(log)}, seed=0, engine=engine
        )
        population, logbook = dp.eaSimple(
            toolbox.population(4), toolbox, 0.5, 0.5, ngen, **controls
        )
        assert toolbox.test(population[0], 3).min >= 100
        assert toolbox.validate(population)[0].min >= 100
        return timeless(logbook)

    whole = run(4)
    assert [int(row["avg"]) for row in whole] == [0, 1, 2, 3, 4]
    run(1, checkpoint="run")
    assert run(4, checkpoint="run") == whole
