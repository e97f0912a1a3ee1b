"""One seed fixes a toolbox and our loops, and the caller's generators are left alone."""

import random

import numpy as np
import pytest
import torch
from deap import algorithms, tools

import deap_policy as dp
from tests.helpers import ALGORITHMS, Echo, Mixed, cartpole, timeless


def next_draws():
    return random.random(), np.random.rand(), torch.rand(1).item()


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def every_slot(toolbox):
    a, b = population = [toolbox.individual(), *toolbox.population(1)]
    toolbox.mutate(toolbox.mate(a, b)[0])
    for individual, values in zip(
        population, toolbox.map(toolbox.evaluate, population), strict=True
    ):
        individual.fitness.values = values
    toolbox.policy(best := toolbox.champion(population)).save("policy")
    return toolbox.select(population, 9), toolbox.test(best, 2)


@pytest.mark.parametrize(
    "use",
    [
        lambda _: every_slot(cartpole()),
        lambda module: every_slot(dp.make_toolbox(Echo, module, seed=0, workers=1)),
        lambda _: [timeless(run(cartpole(), 1, checkpoint=None)[1]) for run in ALGORITHMS.values()],
        lambda _: dp.train(dp.Config(env="CartPole-v1", generations=0, seed=0))["test"],
    ],
)
def test_the_callers_generators_neither_change_nor_matter(use):
    module, results = Mixed(), []
    for seed in (1, 2):
        seed_all(seed)
        expected = next_draws()
        seed_all(seed)
        results.append(use(module))
        assert next_draws() == expected
    assert results[0] == results[1]


def test_a_resume_leaves_them_alone_too():
    ALGORITHMS["simple"](cartpole(), 1, checkpoint="run")
    state = random.getstate()
    ALGORITHMS["simple"](cartpole(), 2, checkpoint="run")
    assert random.getstate() == state


def test_without_a_seed_one_number_is_drawn():
    random.seed(3)
    expected = random.randrange(2**31), random.random()
    random.seed(3)
    toolbox = cartpole(seed=None)
    ALGORITHMS["simple"](toolbox, 1)
    assert (toolbox.seed, random.random()) == expected


def test_the_seed_fixes_a_users_operators_whatever_happens_in_between():
    def mutate(individual):
        individual["0.bias"] += sum(next_draws()) * torch.randn(8)
        return (individual,)

    def run(disturb):
        toolbox = cartpole()
        toolbox.register("mutate", mutate)
        population = toolbox.population(6)
        disturb()
        return dp.eaSimple(population, toolbox, 0.5, 1, 2)[0]

    assert (
        run(lambda: None) == run(lambda: ALGORITHMS["ars"](cartpole(seed=9), 1)) == run(next_draws)
    )


def test_two_loops_on_one_toolbox_draw_differently():
    toolbox, draws = cartpole(), []
    for _ in range(2):
        ALGORITHMS["simple"](toolbox, 0, callbacks=[lambda *_: draws.append(random.random())])
    assert draws[0] != draws[1]


def test_deaps_own_loop_repeats_after_random_seed():
    def run(seed):
        random.seed(seed)
        toolbox = cartpole()
        return algorithms.eaSimple(toolbox.population(8), toolbox, 0.5, 0.5, 3, verbose=False)[0]

    assert run(1) == run(1) != run(2)


@pytest.mark.parametrize("name", ["simple", "mu-plus-lambda", "cross-entropy", "deep-ga"])
def test_by_default_sigma_stays_as_it_is_while_there_is_more_to_gain(name):
    _, logbook = ALGORITHMS[name](dp.make_toolbox("Pendulum-v1", sigma=0.2, seed=0), 15)
    assert logbook.select("sigma") == pytest.approx([0.2] * 16)


def test_a_new_population_starts_at_the_first_sigma_and_an_old_one_goes_on():
    toolbox = cartpole(sigma=0.2, schedule=dp.Annealed(0.5))
    population, first = ALGORITHMS["simple"](toolbox, 3)
    assert dp.eaSimple(population, toolbox, 0.5, 0.5, 0)[1][0]["sigma"] == pytest.approx(0.025)
    assert ALGORITHMS["simple"](toolbox, 3)[1].select("sigma") == first.select("sigma")


@pytest.mark.parametrize("reads_noise", [False, True])
def test_the_logbook_has_a_sigma_only_if_mutation_used_it(reads_noise):
    toolbox = cartpole(sigma=0.2)
    toolbox.register(
        "mutate", lambda x: dp.mutSigmaNoise(x, toolbox.noise.sigma if reads_noise else 0.7)
    )
    _, logbook = dp.eaSimple(toolbox.population(4), toolbox, 0, 1, 2)
    assert logbook.select("sigma")[1:] == [0.2 if reads_noise else None] * 2


@pytest.mark.parametrize("select", [tools.selNSGA2, tools.selBest])
def test_a_selection_that_keeps_the_best_selects_under_ea_simple(select):
    toolbox = dp.make_toolbox("Pendulum-v1", max_steps=20, seed=0)
    toolbox.register("select", select)
    toolbox.register("next_episodes", lambda: None)
    population, logbook = dp.eaSimple(toolbox.population(10), toolbox, 0.2, 1, 5)
    assert len(population) == 10
    assert logbook.select("min") == sorted(logbook.select("min"))
    assert logbook[-1]["min"] > logbook[0]["min"]
    with pytest.raises(dp.UsageError, match="eaMuPlusLambda"):
        dp.eaSimple(population, toolbox, 0.2, 1, 5, resample=False)


def test_a_penalty_does_not_break_novelty():
    def is_feasible(individual):
        return toolbox.to_vector(individual)[0] > 0

    toolbox = cartpole()
    toolbox.decorate("evaluate", tools.DeltaPenalty(is_feasible, -1))
    population, _ = dp.eaDeepGA(toolbox.population(20), toolbox, 3, 3, novelty=dp.Novelty(3))
    order = list(map(is_feasible, population))
    assert order == sorted(order, reverse=True)
    assert [each.behaviour is not None for each in population] == order
