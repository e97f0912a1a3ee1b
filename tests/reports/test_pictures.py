from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest
from deap import algorithms, tools
from matplotlib.figure import Figure
from PIL import Image

import deap_policy as dp
from deap_policy.reports.plots import new_axes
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


@pytest.mark.parametrize("make_axes", [new_axes, axes, lambda: Figure().subplots(2, 3)[1, 1]])
def test_the_legend_is_whole_and_covers_nothing(make_axes):
    logbook = logbook_of(gen=[0, 1], avg=[1, 2], std=[1, 1], min=[0, 0], max=[2, 4])
    for ax in (
        dp.plot_logbook(logbook, make_axes(), goal=3),
        dp.plot_runs(dict.fromkeys("abcde", logbook), make_axes(), x="gen"),
    ):
        ax.figure.draw_without_rendering()
        legend = ax.get_legend().get_window_extent()
        assert all(ax.figure.bbox.contains(*corner) for corner in legend.corners())
        assert not legend.overlaps(ax.bbox)
        assert not legend.overlaps(ax.xaxis.label.get_window_extent())


def test_a_noisy_run_shows_its_course_and_says_that_it_is_smoothed():
    course = np.linspace(0, 1, 300)
    noisy = course + np.random.default_rng(0).normal(0, 0.3, 300)
    logbook = logbook_of(gen=range(300), avg=noisy)
    for plot in (dp.plot_logbook, lambda log, *a, **k: dp.plot_runs({"average": log}, *a, **k)):
        ax = plot(logbook, axes(), x="gen")
        assert np.std(lines(ax)["average"][1] - course) < 0.1
        assert "moving averages" in ax.get_legend().get_title().get_text()
        assert lines(plot(logbook, axes(), x="gen", smooth=False))["average"][1] == list(noisy)
    calm = dp.plot_logbook(logbook_of(gen=range(300), avg=course), axes())
    assert lines(calm)["average"][1] == list(course)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_worst_individuals_do_not_set_the_scale(sign):
    best, worst = ("max", "min")[::sign]
    columns = {"avg": [0, 5], best: [3, 9], "best": [3, 9], worst: [-900, -800]}
    logbook = logbook_of(**{name: sign * np.array(values) for name, values in columns.items()})
    ax = dp.plot_logbook(logbook, axes(), goal=sign * 12)
    bottom, top = sorted(sign * np.array(ax.get_ylim()))
    assert -6 < bottom < 0
    assert 12 < top < 18
    assert f"{worst}imum (off scale)" in lines(ax)
    dp.plot_logbook(logbook_of(avg=[100, 101]), ax)
    assert ax.get_ylim()[0] < 0


def test_the_band_of_two_seeds_is_true_and_does_not_set_the_scale():
    runs = [logbook_of(gen=[0, 1], avg=[n, n + 10]) for n in (0, 2)]
    ax = dp.plot_runs({"two": runs}, axes(), x="gen")
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(23.706, abs=1e-3)
    assert ax.get_ylim() == pytest.approx((0, 12), abs=1)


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
