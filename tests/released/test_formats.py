"""What a release stored opens in every later one. Add folders here; never rewrite one."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

import deap_policy as dp
from deap_policy.cli import main


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("format-*")), ids=lambda p: p.name
)
def test_a_released_run_directory_scores_and_resumes(stored):
    test = json.loads((stored / "summary.json").read_text())["test"]
    score = dp.evaluate_policy(stored, episodes=test["episodes"])
    assert score.mean == pytest.approx(test["mean"], rel=1e-4)

    shutil.copytree(stored, "run")
    rows = dp.load_logbook(stored)
    limit = tomllib.loads((stored / "config.toml").read_text())["generations"]
    main(["resume", "run", "--generations", str(limit + 1)])
    assert dp.load_logbook("run")[:-1] == rows
