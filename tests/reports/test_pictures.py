from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest
from deap import algorithms, tools
from matplotlib.figure import Figure
from PIL import Image

import deap_policy as dp
from tests.helpers import cartpole, play


def lines(ax):
    return {line.get_label(): [list(values) for values in line.get_data()] for line in ax.lines}


def axes():
    return Figure().add_subplot()


def logbook_of(**columns):
    logbook = tools.Logbook()
    for values in zip(*columns.values(), strict=True):
        logbook.record(**dict(zip(columns, values, strict=True)))
    return logbook


def test_a_logbook_plot_shows_its_columns_and_goal():
    toolbox = cartpole()
    _, logbook = dp.eaSimple(
        toolbox.population(9), toolbox, 0.5, 0.5, 3, stop=dp.stop_at_average(400)
    )
    drawn = lines(dp.plot_logbook(logbook, x="steps"))
    for label, column in {"average": "avg", "minimum": "min", "maximum": "max"}.items():
        assert drawn[label] == list(logbook.select("steps", column))
    assert drawn["goal"][1] == [400, 400]


@pytest.mark.parametrize("chapters", [False, True])
def test_stock_logbooks_plot_on_the_users_axes(chapters):
    toolbox, ax = cartpole(), axes()
    statistics = tools.Statistics(lambda each: each.fitness.values)
    statistics = tools.MultiStatistics(fitness=statistics) if chapters else statistics
    statistics.register("avg", np.mean, axis=0)
    _, logbook = algorithms.eaSimple(toolbox.population(9), toolbox, 0.5, 0.5, 2, statistics)
    source = logbook.chapters["fitness"] if chapters else logbook
    assert dp.plot_logbook(logbook, ax) is ax
    assert lines(ax) == {"average": [[0, 1, 2], list(np.ravel(source.select("avg")))]}


@pytest.mark.parametrize("logbook", [tools.Logbook(), logbook_of(gen=[0], nevals=[3])])
def test_a_logbook_with_nothing_to_plot_says_so(logbook):
    with pytest.raises(dp.UsageError, match=r"at least one row|stats"):
        dp.plot_logbook(logbook, axes())


def test_runs_are_aligned_on_steps_and_labels_stay_text():
    runs = [logbook_of(steps=[1, 3], avg=[0, 10]), logbook_of(steps=[2, 4], avg=[2, 4])]
    ax = dp.plot_runs({r"$\oops$": runs, "_mine": runs[0]}, axes())
    ax.figure.savefig("runs.svg")
    assert lines(ax)[r"$\oops$"] == [[2, 3, 4], [1, 6, 7]]
    assert len(ax.get_legend().get_texts()) == 2


def test_more_runs_than_colours_still_look_different():
    logbook = tools.Logbook()
    for gen in range(2):
        logbook.record(gen=gen, avg=gen)
    ax = dp.plot_runs(dict.fromkeys(map(str, range(25)), logbook), axes(), x="gen")
    assert len({(line.get_color(), line.get_linestyle()) for line in ax.lines}) == 25


def test_the_pareto_front_follows_the_weights():
    population = [dp.Individual((), (1, -1)) for _ in range(4)]
    for individual, values in zip(population, [(1, 1), (2, 3), (1, 2), (0, 4)], strict=True):
        individual.fitness.values = values
    assert lines(dp.plot_pareto(population, axes()))["Pareto front"] == [[1, 2], [1, 3]]


def test_films_need_no_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    toolbox = cartpole()
    policy = toolbox.policy(toolbox.individual())
    total, steps = play(policy, "CartPole-v1", 3)
    assert dp.record(policy, "one.mp4", seed=3) == total
    with imageio.get_reader("one.mp4") as reader:
        assert reader.count_frames() == steps + 1
    assert dp.record(policy, "two.gif", seed=3, untrained=True) == total
    with Image.open("two.gif") as film:
        assert film.width == 800
        assert film.n_frames > steps / 2
    with pytest.raises(dp.UsageError, match="trained in"):
        dp.record(policy, "other.gif", "Pendulum-v1")
    assert not Path("other.gif").exists()
