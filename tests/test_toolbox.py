import itertools
import multiprocessing
import random
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from deap import algorithms, base, creator, tools
from gymnasium import spaces
from torch import nn

import deap_policy as dp
from tests.helpers import Echo, Mixed, cartpole, python, timeless

creator.create("Higher", base.Fitness, weights=(1.0,))
creator.create("Own", dict, fitness=creator.Higher)


def fitness_stats():
    stats = tools.Statistics(lambda individual: individual.fitness.values[0])
    for name, function in {"avg": np.mean, "std": np.std, "min": np.min, "max": np.max}.items():
        stats.register(name, function)
    return stats


STOCK_LOOPS = [
    partial(algorithms.eaSimple, cxpb=0.2, mutpb=0.6),
    partial(algorithms.eaMuPlusLambda, mu=20, lambda_=40, cxpb=0.2, mutpb=0.6),
    partial(algorithms.eaMuCommaLambda, mu=20, lambda_=40, cxpb=0.2, mutpb=0.6),
]


@pytest.mark.parametrize("loop", STOCK_LOOPS)
def test_stock_loops_learn_with_one_batch_a_generation(loop, monkeypatch):
    toolbox, best, batches = cartpole(), tools.HallOfFame(3), []
    play = toolbox.evaluator.engine.play
    monkeypatch.setattr(
        toolbox.evaluator.engine, "play", lambda job: batches.append(1) or play(job)
    )
    _, logbook = loop(
        toolbox.population(40), toolbox, ngen=10, stats=fitness_stats(), halloffame=best
    )
    assert len(batches) == 11
    assert logbook[-1]["avg"] > logbook[0]["avg"]
    assert best[0].fitness.values == toolbox.evaluate(best[0])
    assert best[0] != best[1] != best[2]


@pytest.mark.parametrize(
    ("name", "arguments"), [("eaSimple", (0.4, 0.5)), ("eaMuPlusLambda", (12, 25, 0.3, 0.5))]
)
def test_without_resampling_a_loop_is_deaps_row_for_row(name, arguments):
    results = []
    for loop in (getattr(algorithms, name), partial(getattr(dp, name), resample=False)):
        toolbox = cartpole(seed=4, scaling="running")
        random.seed(4)
        results.append(loop(toolbox.population(30), toolbox, *arguments, 8, fitness_stats()))
    (stock_population, stock), (population, ours) = results
    assert [{name: row[name] for name in stock[0]} for row in ours] == list(stock)
    assert population == stock_population


def test_history_migration_and_multi_statistics():
    toolbox, history = cartpole(), tools.History()
    for slot in ("mate", "mutate"):
        toolbox.decorate(slot, history.decorator)
    islands = [toolbox.population(10) for _ in range(2)]
    stats = tools.MultiStatistics(fitness=fitness_stats(), size=tools.Statistics(len))
    stats.register("avg", np.mean)
    for island, loop in zip(islands, (algorithms.eaSimple, dp.eaSimple), strict=True):
        history.update(island)
        _, logbook = loop(island, toolbox, 0.5, 1.0, 3, stats)
        assert logbook.chapters["size"].select("avg") == [4] * 4
        assert len(history.getGenealogy(island[0])) > 3
    [emigrant] = tools.selBest(islands[0], 1)
    tools.migRing(islands, 1, tools.selBest)
    assert emigrant in islands[1]


def test_nsga2_and_pareto_front_with_two_objectives():
    toolbox = dp.make_toolbox(
        Echo,
        fitness=lambda e: (e.total_reward, abs(e.info["done"]).sum()),
        objectives=(1, -1),
        seed=0,
    )
    toolbox.register("select", tools.selNSGA2)
    front = tools.ParetoFront()
    algorithms.eaMuPlusLambda(toolbox.population(12), toolbox, 12, 12, 0.2, 0.7, 4, None, front)
    returns, efforts = np.transpose([each.fitness.values for each in front])
    assert len(front) > 1
    assert (np.diff(returns) <= 0).all()
    assert (np.diff(efforts) <= 0).all()
    _, logbook = dp.eaSimple(toolbox.population(8), toolbox, 0.2, 0.5, 1)
    assert logbook.chapters["objective 2"][0]["min"] >= 0


@pytest.mark.parametrize("loop", [algorithms.eaSimple, dp.eaSimple])
def test_a_decorated_evaluate_is_never_skipped(loop):
    toolbox = cartpole()
    toolbox.decorate("evaluate", tools.DeltaPenalty(lambda _: False, -7.0))
    population, _ = loop(toolbox.population(6), toolbox, 0.5, 0.5, 1)
    assert {each.fitness.values for each in population} == {(-7.0,)}


@pytest.mark.parametrize("convert", [torch.clone, lambda tensor: tensor.double().numpy()])
@pytest.mark.parametrize("loop", [dp.eaSimple, dp.eaCrossEntropy])
def test_a_users_own_dict_class_works_and_resumes(convert, loop):
    def run(ngen, **controls):
        toolbox = cartpole()
        made = toolbox.individual
        toolbox.register(
            "individual", lambda: creator.Own({k: convert(v) for k, v in made().items()})
        )
        return loop(toolbox.population(10), toolbox, 0.5, 0.5, ngen, **controls)

    population, logbook = run(4)
    toolbox = cartpole()
    assert timeless(logbook) == timeless(loop(toolbox.population(10), toolbox, 0.5, 0.5, 4)[1])
    run(2, checkpoint="run")
    resumed, same = run(4, checkpoint="run")
    assert timeless(same) == timeless(logbook)
    for individual in (population[0], resumed[0]):
        assert type(individual) is creator.Own
        assert individual["0.bias"].dtype == convert(torch.zeros(1)).dtype


def test_a_users_own_pool_gives_the_same_logbook():
    def run(mapper):
        toolbox = dp.make_toolbox(lambda: Echo(), scaling="running", seed=1, workers=1)
        if mapper:
            toolbox.register("map", mapper)
        return timeless(dp.eaSimple(toolbox.population(8), toolbox, 0.5, 0.5, 3)[1])

    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert run(pool.map) == run(None)


def test_two_toolboxes_live_side_by_side():
    with warnings.catch_warnings(action="error"):
        first, second = cartpole(), dp.make_toolbox("Pendulum-v1", objectives=(-1,))
    assert isinstance(first, base.Toolbox)
    assert first.evaluate(first.individual())[0] > 0 > second.evaluate(second.individual())[0]
    assert first.individual().fitness.weights == (1,)


def test_a_drawn_seed_repeats_and_follows_random_seed():
    random.seed(5)
    first = cartpole(seed=None)
    individual = first.individual()
    assert cartpole(seed=first.seed).individual() == individual
    random.seed(5)
    assert cartpole(seed=None).seed == first.seed


def test_torch_is_not_imported_for_an_mlp_yet_is_seeded_inside_a_loop():
    script = """
import sys, deap_policy as dp
toolbox = dp.make_toolbox("CartPole-v1", seed=7)
def draw(*_):
    assert "torch" not in sys.modules
    import torch
    print(torch.rand(1).item())
dp.eaCrossEntropy(toolbox.population(10), toolbox, 0.5, 0.5, 0, verbose=False, callbacks=[draw])
import torch
print(torch.initial_seed())
"""
    inside, seed_afterwards = python("-c", script).stdout.split()
    assert float(inside) == torch.rand(1, generator=torch.Generator().manual_seed(7)).item()
    assert seed_afterwards != "7"


def test_starting_from_trained_weights():
    toolbox = cartpole(scaling="bounds")
    trained = toolbox.individual()
    toolbox.policy(trained).save("policy")
    for start in ("policy", dp.load_policy("policy")):
        again = cartpole(start=start, sigma=0.01)
        first, second = again.population(2)
        assert first == trained != second
        assert again.test(first) == toolbox.test(trained)
    assert cartpole(start=dict(trained)).population(1) == [trained]
    with pytest.raises(dp.UsageError, match="shape"):
        cartpole(hidden=[9], start=dict(trained))


@pytest.mark.parametrize(
    "options", [{"activation": "tanh"}, {"network": "gru"}, {"network": Mixed(3, 1)}]
)
def test_a_starting_policy_keeps_its_meaning(options):
    toolbox = dp.make_toolbox("Pendulum-v1", action_mapping="clip", max_steps=20, **options)
    policy = toolbox.policy(trained := toolbox.individual())
    again = dp.make_toolbox("Pendulum-v1", start=policy, max_steps=20)
    assert again.test(again.population(1)[0], 3) == toolbox.test(trained, 3)
    with pytest.raises(dp.UsageError, match="was trained as"):
        dp.make_toolbox("Pendulum-v1", hidden=[32], start=policy)


def test_a_threshold_holds_only_for_the_published_task():
    def goal(env, **options):
        return dp.make_toolbox(env, **options).noise.goal

    assert goal("MountainCar-v0") == goal(lambda: gym.make("MountainCar-v0")) == -110
    assert goal("MountainCar-v0", max_steps=100) is None
    assert goal(lambda: gym.make("MountainCar-v0", max_episode_steps=100)) is None
    assert goal(lambda: gym.make("MountainCar-v0", goal_velocity=0.01)) is None


@pytest.mark.parametrize(
    ("env", "options", "fix"),
    [
        ("CartPol-v1", {}, "Did you mean 'CartPole-v1'"),
        ("Pendulum-v0", {}, "use Pendulum-v1"),
        ("Hopper-v3", {}, "use Hopper-v5"),
        ("no_such_module:Env-v0", {}, "PYTHONPATH"),
        (Echo(), {}, "lambda"),
        (lambda: None, {}, "gymnasium.Env"),
        (lambda: Echo(spaces.Sequence(spaces.Discrete(2))), {}, "padding"),
        (lambda: Echo(actions=spaces.Text(3)), {}, "wrap the environment"),
        ("CartPole-v1", {"network": nn.Linear(3, 2)}, r"\(batch, 4\)"),
        ("CartPole-v1", {"network": nn.Linear(4, 3)}, r"\(batch, 2\)"),
        ("CartPole-v1", {"network": nn.Linear}, "instance"),
        ("CartPole-v1", {"network": nn.Linear(4, 2), "hidden": [3]}, "drop them"),
        ("CartPole-v1", {"network": "cnn"}, "mlp"),
        ("CartPole-v1", {"network": Mixed(4, 2), "engine": "compiled"}, "auto"),
        ("CartPole-v1", {"hidden": 32}, r"\[32\]"),
        ("CartPole-v1", {"hidden": [0]}, "at least 1"),
        ("CartPole-v1", {"hidden": [10**6, 10**6]}, "smaller"),
        ("CartPole-v1", {"activation": "tan"}, "Did you mean 'tanh'"),
        ("CartPole-v1", {"episodes": 0}, "from 1"),
        ("CartPole-v1", {"sigma": -1}, "at least 0"),
        ("CartPole-v1", {"sigma": {"first": 1}}, "the layers are"),
        ("CartPole-v1", {"discount": 1.5}, "from 0 to 1"),
        ("CartPole-v1", {"seed": -1}, "from 0"),
        ("CartPole-v1", {"workers": 0}, "from 1"),
        ("CartPole-v1", {"scaling": ([0, 0], 1)}, "1 or 4"),
        ("CartPole-v1", {"objectives": (1, -1)}, "fitness="),
        ("CartPole-v1", {"env_kwargs": {"gravity": 1}}, "env_kwargs"),
        ("FrozenLake-v1", {"env_kwargs": {"map_name": "9x9"}}, "env_kwargs"),
        ("CartPole-v1", {"device": "cuda:99"}, "drop device="),
    ],
)
def test_bad_input_gets_one_line_that_names_the_fix(env, options, fix):
    with pytest.raises(dp.UsageError, match=fix) as error:
        dp.make_toolbox(env, **options)
    assert "\n" not in str(error.value)


def test_a_population_that_cannot_fit_is_refused():
    with pytest.raises(dp.UsageError, match="GB of memory"):
        cartpole().population(10**10)


def test_the_champion_goes_by_a_decorated_evaluate():
    toolbox = cartpole(validation_episodes=5)
    population, seeds = toolbox.population(10), toolbox.evaluator.seeds
    worst = population[np.argmin([score.mean for score in toolbox.validate(population)])]
    toolbox.decorate("evaluate", lambda evaluate: lambda each: (-evaluate(each)[0],))
    assert toolbox.champion(population) is worst
    assert toolbox.evaluator.seeds == seeds


@pytest.mark.parametrize(
    ("loop", "options"), [(dp.eaSimple, {}), (algorithms.eaSimple, {"similar": dp.same_weights})]
)
def test_a_hall_of_fame_takes_a_users_own_class(loop, options):
    toolbox, best = cartpole(), tools.HallOfFame(3, **options)
    loop(list(map(creator.Own, toolbox.population(4))), toolbox, 0, 0, 2, halloffame=best)
    assert len(best) == 3
    assert not any(dp.same_weights(a, b) for a, b in itertools.combinations(best, 2))


def test_deaps_list_operators_work_through_on_vectors():
    a, b = cartpole().population(2)
    lists = [torch.cat([v.ravel() for v in each.values()]).tolist() for each in (a, b)]
    with pytest.raises(KeyError, match="on_vectors"):
        tools.mutGaussian(a, 0, 1, 1)
    random.seed(0)
    expected = tools.cxTwoPoint(*lists)
    random.seed(0)
    children = dp.on_vectors(tools.cxTwoPoint)(a, b)
    assert (
        tuple(torch.cat([v.ravel() for v in each.values()]).tolist() for each in children)
        == expected
    )
