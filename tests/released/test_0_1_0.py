"""Every kind of thing that release 0.1.0 stored opens, scores and goes on. Never rewrite the files.

`next_rows.json` holds the row that 0.1.0 itself added when it resumed each run.
"""

import json
import pickle
import shutil
import tomllib
from pathlib import Path

import pytest

import deap_policy as dp
from deap_policy.cli import main
from tests.helpers import timeless
from tests.released import programs

STORED = Path(__file__).parent / "0.1.0"
RUNS = sorted(path.name for path in (STORED / "runs").iterdir())


def read_json(name):
    return json.loads((STORED / name).read_text())


def assert_goes_on(name, earlier, logbook):
    *kept, last = timeless(logbook[: len(earlier)])
    assert kept == timeless(earlier[:-1])
    for column, value in timeless(earlier)[-1].items():  # It may lie past the checkpoint.
        assert last[column] == (value and pytest.approx(value, rel=1e-4))
    expected, row = read_json("next_rows.json")[name], logbook[len(earlier)]
    assert {column: row[column] for column in expected} == pytest.approx(expected, rel=1e-3)


def assert_scores_as_recorded(name, env=None):
    test = read_json(f"{name}/summary.json")["test"]
    score = dp.evaluate_policy(STORED / name, env, episodes=test["episodes"], workers=1)
    assert score.mean == pytest.approx(test["mean"], rel=1e-4)


@pytest.mark.parametrize("name", [name for name in RUNS if name != "interrupted"])
def test_a_run_scores_as_recorded(name):
    assert_scores_as_recorded(f"runs/{name}")


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_with_its_settings(name):
    shutil.copytree(STORED / "runs" / name, "run")
    config, rows = Path("run/config.toml"), dp.load_logbook("run")
    recorded = tomllib.loads(config.read_text())
    main(["resume", "run", "--generations", str(len(rows) + 1), "--workers", "1"])

    assert_goes_on(f"runs/{name}", rows, dp.load_logbook("run"))
    assert Path("run/summary.json").exists()
    now = tomllib.loads(config.read_text())
    kept = recorded.keys() - {"format", "generations"}
    assert {key: now.get(key) for key in kept} == {key: recorded[key] for key in kept}


def test_a_run_with_own_code_scores_and_resumes():
    assert_scores_as_recorded("own-code", programs.Slide)
    shutil.copytree(STORED / "own-code", "run")
    programs.train_own_code("run", generations=3)
    assert_goes_on("own-code", dp.load_logbook(STORED / "own-code"), dp.load_logbook("run"))


@pytest.mark.parametrize("name", programs.LOOPS)
def test_the_checkpoint_of_a_loop_resumes(name):
    shutil.copy(STORED / f"loops/{name}.safetensors", "checkpoint")
    _, logbook, best = programs.LOOPS[name]("checkpoint", 3)
    assert_goes_on(f"loops/{name}", dp.load_logbook(STORED / f"loops/{name}.csv"), logbook)
    assert best[0].fitness.values[0] == max(logbook.select("max"))


@pytest.mark.parametrize("name", programs.POPULATIONS)
def test_a_pickled_population_scores_and_evolves(name):
    stored = pickle.loads((STORED / f"pickles/{name}.pkl").read_bytes())
    population, best, logbook = stored["population"], stored["halloffame"], stored["logbook"]
    facts, everyone = read_json(f"pickles/{name}.json"), [*population, *best]
    assert (logbook.select("avg"), logbook.stop_reason) == (facts["avg"], facts["stop_reason"])
    assert [each.fitness.values[0] for each in everyone] == facts["fitness"]

    toolbox = programs.pendulum(**programs.POPULATIONS[name])
    scores = [toolbox.test(each, 5).mean for each in everyone]
    assert scores == pytest.approx(facts["test"], rel=1e-4)

    record = best[0].fitness.values
    _, logbook = dp.eaDeepGA(population, toolbox, 2, 1, halloffame=best, verbose=False)
    assert best[0].fitness.values == max(record, (max(logbook.select("max")),))
