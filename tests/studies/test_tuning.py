import csv
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import pytest

import deap_policy as dp
from deap_policy.cli import main
from deap_policy.evaluation.evaluator import Evaluator
from deap_policy.runs.keeper import Keeper
from tests.helpers import Target

TASK = dp.Config(hidden=(), action_mapping="clip", episodes=1, validation_episodes=3, workers=1)


class Guess(dp.Algorithm):
    """Its one policy misses the best by `miss`, so the score of every setting is known."""

    population: int = 1
    miss: Annotated[float, dp.Setting(search=(0.001, 1))] = 0.5

    def step(self, generation, population):
        population = [generation.toolbox.from_vector([1, -1, self.miss, 0.5])]
        generation.score(population)
        return population


def search(out, trials, **own):
    return dp.tune(replace(TASK, algorithm=Guess), out, trials, 2, 3, env=Target, **own)


def test_it_chooses_on_validation_scores_prunes_and_resumes(monkeypatch):
    monkeypatch.setattr(Evaluator, "test", lambda *_: pytest.fail("A test episode was played."))
    best = search("whole", 12)
    rows = list(csv.DictReader(Path("whole/trials.csv").read_text().splitlines()))
    scored = {
        float(row["miss"] or 0.5): float(row["validation"]) for row in rows if row["validation"]
    }
    assert scored == pytest.approx({miss: -(miss**2) for miss in scored}, abs=1e-6)
    assert best.miss == min(scored) < 0.5
    assert 3 <= len(scored) < len(rows) == 12

    calls = []

    def interrupting(*arguments):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return hold_final(*arguments)

    hold_final = Keeper.hold_final
    monkeypatch.setattr(Keeper, "hold_final", interrupting)
    with pytest.raises(KeyboardInterrupt):
        search("broken", 12)
    search("broken", 12)
    assert Path("broken/trials.csv").read_text() == Path("whole/trials.csv").read_text()
    with pytest.raises(dp.UsageError, match="fitness"):
        search("broken", 13, fitness=lambda episode: -episode.total_reward)


def test_the_command_writes_a_config_that_train_takes():
    flags = "--algorithm ars --population 8 --max-steps 10 --trials 3 --seeds 1 --steps 2000"
    main(["tune", "Pendulum-v1", "--out", "tuned", *flags.split()])
    assert Path("tuned/trials.csv").read_text().startswith("trial,validation,sigma,learning_rate\n")
    main(["train", "--config", "tuned/best.toml", "--out", "run", "--test-episodes", "1"])
    assert "population = 8" in Path("run/config.toml").read_text()
