import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

import deap_policy as dp
from deap_policy.cli import main
from deap_policy.reports.folders import group_seeds
from deap_policy.runs.config_file import config_bytes

ARS = dp.Config(env="CartPole-v1", algorithm="ars", sigma=0.1)
RUNS = {
    "a": replace(ARS, seed=0),
    "again": replace(ARS, seed=0),
    "deep/down": replace(ARS, seed=1, workers=2),
    "other sigma": replace(ARS, seed=0, sigma=0.2),
    "pgpe": replace(ARS, seed=0, algorithm="pgpe"),
    "pendulum": replace(ARS, seed=0, env="Pendulum-v1"),
}


@pytest.fixture
def study():
    for name, config in RUNS.items():
        (run := Path("study", name)).mkdir(parents=True)
        (run / "config.toml").write_bytes(config_bytes(config))
        (run / "logbook.csv").write_text("gen,avg\n0,1\n1,2\n" + "2,3\n" * (name == "a"))
    return Path("study")


def test_only_different_seeds_of_the_same_settings_are_grouped(study):
    assert group_seeds(study, ["workers"]) == {
        "CartPole-v1": {
            "ars, sigma 0.1": [study / "a", study / "deep/down"],
            "ars, sigma 0.2": [study / "other sigma"],
            "pgpe": [study / "pgpe"],
        },
        "Pendulum-v1": {"ars": [study / "pendulum"]},
    }


def test_plot_draws_a_folder_with_a_panel_for_each_environment(study):
    main(["plot", "study", "--out", "study.svg"])
    assert "ars, sigma 0.1 (2 seeds)" in Path("study.svg").read_text()
    main(["plot", "study"])
    shutil.rmtree(study / "pendulum")
    main(["plot", "study", "--out", "one.png"])
    with Image.open("study/runs.png") as two, Image.open("one.png") as one:
        assert two.height == 2 * one.height


def test_a_folder_without_runs_says_so(tmp_path):
    with pytest.raises(dp.UsageError, match=r"no file logbook\.csv under"):
        group_seeds(tmp_path, [])
