import numpy as np
import pytest

import deap_policy as dp
from deap_policy.evaluation.seeds import VALIDATION_SEEDS
from deap_policy.runs.validating import glance, is_clearly_past, settled


@pytest.fixture
def task():
    toolbox = dp.make_toolbox("Pendulum-v1", validation_episodes=16, seed=0)
    individual = toolbox.individual()
    returns = toolbox.rollout([individual], VALIDATION_SEEDS[:80]).returns[0]
    return toolbox.evaluator, individual, returns


def test_a_glance_gives_up_early_or_equals_a_validation(task):
    evaluator, individual, returns = task
    assert glance(evaluator, individual, goal=0, usual_std=1) is None
    assert evaluator.steps == 200
    score, played = glance(evaluator, individual, goal=-5000, usual_std=1), returns[:16]
    assert (score.mean, score.std, score.min) == pytest.approx(
        (played.mean(), played.std(), played.min())
    )


def test_only_doubt_or_spare_steps_buy_more_episodes(task):
    evaluator, individual, returns = task
    [score] = evaluator.validate([individual])
    assert settled(evaluator, individual, score, -5000, 0).episodes == 16
    assert settled(evaluator, individual, score, -5000, 16 * 200).episodes == 32
    narrowly = min(np.mean(returns[:count]) for count in range(16, 81, 16)) - 1
    thorough = settled(evaluator, individual, score, narrowly, 0)
    assert thorough.episodes > 16
    assert thorough.mean == pytest.approx(returns[: thorough.episodes].mean())
    assert not is_clearly_past(score, score.mean - 1, evaluator)


def test_the_steps_to_the_goal_include_its_validation():
    summary = dp.train(dp.Config(env="CartPole-v1", seed=0, test_episodes=1), "run", verbose=False)
    assert 500 * 475 < summary["steps_to_goal"] <= summary["steps"]
