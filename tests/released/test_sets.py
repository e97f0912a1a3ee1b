"""A stored set opens in every later release. Add folders here; never rewrite one."""

import csv
import shutil
from pathlib import Path

import pytest

import deap_policy as dp
from deap_policy.cli import main
from deap_policy.runs.config_file import read_config


@pytest.mark.filterwarnings("ignore:.*precision lowered")
@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("sets-*/*")), ids=lambda p: p.name
)
def test_a_released_set_scores_plots_and_resumes(stored):
    config = read_config(stored)
    last = list(csv.DictReader((stored / "policies.csv").read_text().splitlines()))[-1]
    policy = dp.load_policy(stored, member=int(last["member"]))
    score = dp.evaluate_policy(policy, config.env, episodes=config.test_episodes, workers=1)
    assert score.mean == pytest.approx(float(last["test"]), rel=1e-4)

    shutil.copytree(stored, "run")
    main(["plot", "run"])
    assert Path("run/policies.png").exists()
    rows = dp.load_logbook(stored)
    main(["resume", "run", "--env", config.env, "--generations", str(len(rows))])
    assert dp.load_logbook("run")[:-1] == rows
