import random
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from deap import base, creator, tools

import deap_policy as dp
from tests.helpers import ALGORITHMS, cartpole, timeless

creator.create("Least", base.Fitness, weights=(-1.0,))
creator.create("Point", list, fitness=creator.Least)
creator.create("Layers", dict, fitness=creator.Least)


def test_the_table_and_the_solved_line(capsys):
    toolbox = cartpole(hidden=[32], episodes=100, schedule="adaptive")
    population = toolbox.population(50)
    _, logbook = dp.eaCrossEntropy(population, toolbox, 0.2, 0.5, 300, stop=dp.stop_at_average(400))
    header, *rows, last = capsys.readouterr().out.splitlines()
    assert header.split() == ["gen", "evals", "std", "min", "avg", "max"]
    assert [row.split()[:2] for row in rows] == [[str(n), "50"] for n in range(len(logbook))]
    assert last.startswith(f"Solved at generation {len(rows) - 1} in ")
    assert max(logbook.select("avg")[:-1]) < 400 <= logbook[-1]["avg"]
    assert {"steps", "sigma", "seconds", "nevals"} <= logbook[0].keys()
    assert type(logbook) is tools.Logbook


def test_ea_simple_solves_cartpole_with_the_default_toolbox():
    toolbox = dp.make_toolbox("CartPole-v1", seed=0)
    stop = dp.stop_at_average(400)  # It takes about 20 generations.
    assert dp.eaSimple(toolbox.population(50), toolbox, 0.2, 0.5, 300, stop=stop)[1].solved


def test_cross_entropy_keeps_varies_and_samples():
    toolbox = cartpole(sigma=0, schedule="constant")
    population = toolbox.population(10)
    first = list(population)
    dp.eaCrossEntropy(population, toolbox, 0, 0, 1, parents=3)
    best = tools.selBest(first, 3)
    assert population[:6] == best + best
    centre = sum(each["0.weight"] for each in best) / 3
    assert all(torch.allclose(each["0.weight"], centre, atol=1e-7) for each in population[6:])


def plain_toolbox(evaluate):
    toolbox = base.Toolbox()
    toolbox.register("evaluate", evaluate)
    toolbox.register("mate", tools.cxOnePoint)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.3, indpb=1)
    toolbox.register("select", tools.selTournament, tournsize=3)
    random.seed(0)
    return toolbox, [creator.Point([1 + n / 15, random.uniform(1, 3), 2]) for n in range(30)]


def sphere(point):
    return (np.nan if point[0] > 2.8 else sum(x * x for x in point),)


@pytest.mark.parametrize(("loop", "arguments"), [(dp.eaSimple, (0.5, 0.5)), (dp.eaDeepGA, (5,))])
def test_loops_minimise_on_a_plain_toolbox_and_resume(loop, arguments):
    def run(ngen, **controls):
        toolbox, population = plain_toolbox(sphere)
        return loop(population, toolbox, *arguments, ngen, stop=dp.stop_at_average(0.5), **controls)

    population, logbook = run(300)
    assert logbook.solved
    assert logbook[0]["failed"] > 0
    assert logbook[-1]["best"] == min(logbook.select("min"))
    run(2, checkpoint="run")
    resumed, same = run(300, checkpoint="run")
    assert (resumed, timeless(same)) == (population, timeless(logbook))


def test_cross_entropy_runs_on_a_plain_toolbox():
    toolbox, points = plain_toolbox(lambda each: (sum(v @ v for v in each.values()),))
    toolbox.register("mate", dp.cxLayerSwap)
    toolbox.register("mutate", dp.mutSigmaNoise, sigma=0.2)
    population = [creator.Layers(a=np.array(point[:1]), c=np.array(point[1:])) for point in points]
    assert dp.eaCrossEntropy(population, toolbox, 0.5, 0.5, 100)[1][-1]["min"] < 0.2


def test_the_elite_is_chosen_by_scoring_again_and_not_by_luck():
    calls = []

    def lucky_once(point):
        calls.append(point[0])
        return (-100 if point[0] == 9 and calls.count(9) == 1 else point[0],)

    toolbox, _ = plain_toolbox(lucky_once)
    population = [creator.Point([value]) for value in (3, 9, 1, 2)]
    dp.eaDeepGA(population, toolbox, 2, 0, candidates=3, elite_episodes=5)
    assert population == [[1], [9], [2], [3]]
    assert (calls.count(9), calls.count(3)) == (6, 1)


@pytest.mark.parametrize(
    ("stop", "last"),
    [
        (dp.stop_at_best(-10), 0),
        (dp.stop_at_average(0), 9),
        (dp.stop_after_steps(30), 2),
        (dp.stop_after_seconds(1e-9), 0),
        (dp.stop_without_improvement(4, tolerance=100), 4),
        (dp.stop_at_average(0) | dp.stop_after_steps(40), 3),
        (dp.stop_at_best(-10) & dp.stop_after_steps(21), 2),
        ([dp.stop_at_best(0), lambda population, logbook: len(logbook) == 2], 1),
    ],
)
def test_stop_conditions_combine(stop, last):
    toolbox = dp.make_toolbox("Pendulum-v1", episodes=1, max_steps=1, seed=0)
    assert (
        dp.eaSimple(toolbox.population(10), toolbox, 0.5, 0.5, 9, stop=stop)[1][-1]["gen"] == last
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p, t: dp.eaSimple(p, t, 2, 0.5, 1), "cxpb"),
        (lambda p, t: dp.eaSimple([], t, 0.5, 0.5, 1), "population"),
        (lambda p, t: dp.eaSimple(p, t, 0.5, 0.5, 1, stop=400), "stop_at_average"),
        (lambda p, t: dp.eaSimple(p, t, 0.5, 0.5, 1, callback=print), "Did you mean 'callbacks'"),
        (lambda p, t: dp.eaCrossEntropy(p, t, 0.5, 0.5, 1, parents=3), "from 1 to 2"),
        (lambda p, t: dp.eaDeepGA(p, t, 5, 1), "from 1 to 4"),
        (lambda p, t: dp.eaGenerateUpdate(t, 1), "toolbox.generate"),
        (lambda p, t: dp.stop_at_best(1) or dp.stop_at_best(2), r"\|"),
    ],
)
def test_impossible_settings_are_refused_before_any_episode(call, message):
    toolbox = cartpole()
    with pytest.raises(dp.UsageError, match=message):
        call(toolbox.population(4), toolbox)
    assert toolbox.evaluator.steps == 0


@pytest.mark.parametrize(
    ("name", "options", "setting"),
    [
        ("simple", {"episodes": 4}, "episodes = 3"),
        ("simple", {"seed": 1}, "seed"),
        ("ars", {}, "algorithm = 'simple'"),
    ],
)
def test_a_checkpoint_refuses_another_run_by_name(name, options, setting):
    ALGORITHMS["simple"](cartpole(), 1, checkpoint="run")
    before = Path("run").read_bytes()
    with pytest.raises(dp.UsageError, match=setting):
        ALGORITHMS[name](cartpole(**options), 2, checkpoint="run")
    assert Path("run").read_bytes() == before


def test_a_full_disk_leaves_the_last_checkpoint_whole():
    run = ALGORITHMS["simple"]
    run(cartpole(), 1, checkpoint="run", verbose=False)
    before, limits = Path("run").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    toolbox, handler = cartpole(), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            run(toolbox, 3, checkpoint="run", verbose=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert Path("run").read_bytes() == before
    assert not list(Path().glob("*.part"))


def test_a_checkpoint_refuses_another_operator():
    ALGORITHMS["simple"](toolbox := cartpole(), 1, checkpoint="run")
    toolbox.register("select", tools.selTournament, tournsize=5)
    with pytest.raises(dp.UsageError, match="tournsize=3"):
        ALGORITHMS["simple"](toolbox, 1, checkpoint="run")
