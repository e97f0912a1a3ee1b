"""Each update against a case worked by hand from its publication's equations."""

import math
import random

import cma
import numpy as np
import pytest
import torch
from deap import algorithms, base

import deap_policy as dp
from deap_policy.algorithms.strategies.covariance import Gaussian
from deap_policy.support.threads import one_thread


def individual(values, score=None):
    made = dp.Individual({"w": torch.tensor(values, dtype=torch.float32)})
    if score is not None:
        made.fitness.values = (score,)
    return made


def two_pairs(centre=(1, 0), scores=(10, 2, 3, 5)):
    """Offsets (0.5, 0) and (0.5, 1). The centred ranks are 1/2, -1/2, -1/6 and 1/6."""
    offsets = np.array([(0.5, 0), (-0.5, 0), (0.5, 1), (-0.5, -1)])
    return list(map(individual, np.add(centre, offsets), scores))


def test_openai_es():
    strategy = dp.OpenAIES(individual([1, 0]), 0.5, 4, learning_rate=0.1, weight_decay=0.125)
    strategy.update(two_pairs())
    # (1 * (1, 0) - 1/3 * (1, 2)) / 4 - 0.125 * (1, 0) = (1/24, -1/6); Adam starts by signs.
    assert strategy.mean == pytest.approx([1.1, -0.1])
    strategy.update(two_pairs(strategy.mean, (1, 1, 1, 1)))
    first, second = np.array([1 / 24, -1 / 6]), np.array([-0.1375, 0.0125])
    moment = (0.09 * first + 0.1 * second) / 0.19
    spread = np.sqrt((0.000999 * first**2 + 0.001 * second**2) / 0.001999)
    assert strategy.mean == pytest.approx([1.1, -0.1] + 0.1 * moment / spread)


def test_pgpe_with_clipup():
    strategy = dp.PGPE(individual([1, 0]), 0.5, 4, max_speed=0.2, sigma_rate=0.6)
    scores = (10, 5, 2, 3)  # Ranks 1/2, 1/6, -1/2, -1/6.
    strategy.update(two_pairs(scores=scores))
    # The gradient is along (0.5, 0) / 3 - (0.5, 1) / 3 = (0, -1/3), and the step 0.75 * 0.2 long.
    assert strategy.mean == pytest.approx([1, -0.15])
    # The second sigma's slope is (1/3 * -0.5 - 1/3 * 1.5) / 2 = -1/3; 0.6 of it is cut to 20%.
    assert strategy.sigma == pytest.approx([0.5, 0.4])
    strategy.sigma_rate = 0.1
    strategy.update(two_pairs(strategy.mean, scores))
    assert strategy.mean == pytest.approx([1, -0.35], abs=1e-6)  # 0.9 * 0.15 + 0.15, cut to 0.2.
    assert strategy.sigma[1] == pytest.approx(0.4 - 0.1 * (1 / 0.4) / 6)


@pytest.mark.parametrize(
    ("top", "step"), [(1, np.array([8, 0]) / 4), (2, np.array([6, -4]) / (2 * math.sqrt(9.5)))]
)
def test_ars(top, step):
    strategy = dp.ARS(individual([1, 0]), 0.5, 4, learning_rate=0.1, top=top)
    strategy.update(two_pairs())
    assert strategy.mean == pytest.approx([1, 0] + 0.1 * step)


def ellipsoid(size):
    """A rotated bowl whose axes differ a hundredfold, with its least value 0 at 0."""
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0]
    return lambda x: float(np.sum((np.logspace(0, 2, size) * (rotation @ x)) ** 2))


def evaluations_of_ours(cost, size, samples, target, seed):
    random.seed(seed)
    gaussian, count = Gaussian(np.ones(size), 0.5), 0
    while cost(gaussian.mean) > target:
        gaussian.learn(np.array(sorted(gaussian.sample(samples), key=cost)))
        count += samples
    return count


@one_thread()
def evaluations_of_pycma(cost, size, samples, target, seed):
    options = {"popsize": samples, "seed": seed + 1, "verbose": -9}
    strategy = cma.CMAEvolutionStrategy(np.ones(size), 0.5, options)
    while cost(strategy.mean) > target:
        asked = strategy.ask()
        strategy.tell(asked, list(map(cost, asked)))
    return strategy.countevals


@pytest.mark.parametrize(
    ("size", "samples", "target"), [(10, 10, 1e-6), (20, 64, 1e-6), (210, 64, 5e4)]
)
def test_cma_es_learns_as_much_per_sample_as_pycma(size, samples, target):
    task = (ellipsoid(size), size, samples, target)
    ours, theirs = (
        np.mean([count(*task, seed) for seed in range(3)])
        for count in (evaluations_of_ours, evaluations_of_pycma)
    )
    assert ours < 1.15 * theirs


def test_cma_es_restarts_and_keeps_its_best_centre():
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda each: (-float((each["w"].double() - 1).square().sum()),))
    strategy = dp.CMAES(individual([0, 0]), 0.5, 8)
    strategy.register(toolbox)
    _, logbook = dp.eaGenerateUpdate(
        toolbox, 500, stop=lambda _, log: log[-1]["evals"] > 8, verbose=False
    )
    assert (logbook[-1]["evals"], logbook[-1]["sigma"]) == (16, 0.5)
    assert strategy.centre["w"].tolist() == pytest.approx([1, 1], abs=1e-4)


def test_separable_cma_es():
    strategy = dp.SeparableCMAES(individual([1, 0]), 0.5, 4)
    strategy.update(two_pairs())
    # Weights ln 3 and ln 1.5 give 0.73042 and 0.26958, so mu_eff is 1.64965. The best steps are
    # (1, 0) and (-1, -2), with the mean (0.46085, -0.53915). c_sigma is 0.54885, c_c is 2/3, and
    # c_cov is 4/3 * (0.17157 / 1.64965 + 0.39381 * 0.13027) = 0.20708.
    assert strategy.mean == pytest.approx([1.23042, -0.26958], abs=1e-5)
    seen = 8 / 9 * np.array([0.46085, 0.53915]) ** 2 + 0.39381 * np.array([1, 4 * 0.26958])
    assert strategy.variances == pytest.approx(1 + 0.20708 * (seen - 1), abs=1e-4)
    length = math.sqrt(0.54885 * 1.45115 * 1.64965) * 0.70927 / 1.25427
    assert strategy.sigma == pytest.approx(
        0.5 * math.exp(0.54885 / 1.54885 * (length - 1)), abs=1e-4
    )


@pytest.mark.parametrize("crossover", [0, 1])
def test_differential_evolution(crossover):
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda _: (0.0,))  # A tie goes to the trial.
    values = [1, 10, 100, 1000]
    population = [individual([value] * 3) for value in values]
    dp.eaDifferential(population, toolbox, 1, scale=0.5, crossover=crossover)
    for value, trial in zip(values, population, strict=True):
        others = set(values) - {value}
        donors = {a + (b - c) / 2 for a in others for b in others - {a} for c in others - {a, b}}
        changed = [x for x in trial["w"].tolist() if x != value]
        assert len(changed) == (3 if crossover else 1)
        assert set(changed) <= donors


@pytest.mark.parametrize("kind", [dp.CMAES, dp.SeparableCMAES, dp.OpenAIES, dp.PGPE, dp.ARS])
def test_deaps_own_loop_runs_each_strategy(kind):
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda each: (-float(each["w"] @ each["w"]),))
    strategy = kind(individual([0.6, -0.6, 0.6]), 0.2, 32)
    toolbox.register("generate", strategy.generate)
    toolbox.register("update", strategy.update)
    algorithms.eaGenerateUpdate(toolbox, 100, verbose=False)
    assert toolbox.evaluate(strategy.centre)[0] > -0.1  # It starts at -1.08.


@pytest.mark.parametrize("kind", [dp.CMAES, dp.SeparableCMAES])
@pytest.mark.parametrize("sign", [1, -1], ids=["an endless slope", "an exact optimum"])
def test_cma_es_neither_overflows_nor_collapses(kind, sign):
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda each: (sign * float(each["w"].double().abs().sum()),))
    kind(individual([0.1, 0.2, 0.3, 0.4]), 0.5, 32).register(toolbox)
    population, logbook = dp.eaGenerateUpdate(toolbox, 250, verbose=False)
    assert not any(logbook.select("failed"))
    assert 1e-15 < np.ptp([each["w"].numpy() for each in population], axis=0).max() < 100


def test_what_cannot_work_is_refused():
    with pytest.raises(dp.UsageError, match="SeparableCMAES"):
        dp.CMAES(individual(np.zeros(10**6)))
    with pytest.raises(dp.UsageError, match="even"):
        dp.ARS(individual([0]), lambda_=3)
    with pytest.raises(dp.UsageError, match="in their order"):
        dp.ARS(individual([1, 0]), 0.5, 4).update(sorted(two_pairs(), key=lambda x: x.fitness))
