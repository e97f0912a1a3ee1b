"""A user's algorithm, strategy or operators get all that ours do."""

import pickle
import sys
from collections import defaultdict, deque
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
import torch
from deap import base, cma, creator, tools

import deap_policy as dp
from deap_policy.cli import main
from tests.helpers import ROOT, cartpole, python, timeless

SMALL = dp.Config(
    env="Pendulum-v1",
    max_steps=20,
    hidden=(4,),
    episodes=1,
    validation_episodes=2,
    test_episodes=2,
    seed=0,
)


class HillClimber(dp.Algorithm):
    population = 6
    reach: Annotated[float, dp.Setting("How far a child strays.", (0.01, 1), least=0)] = 0.2
    note: Annotated[str, dp.Setting(may_change=True)] = ""

    def start(self, toolbox):
        self.drift, self.generator = (
            0 * toolbox.to_vector(toolbox.individual()),
            np.random.default_rng(0),
        )

    def step(self, generation, population):
        toolbox = generation.toolbox
        best = toolbox.to_vector(population[0])
        for child in population[1:]:  # It changes both its population and its state in place.
            vector = best + self.drift + self.reach * self.generator.normal(size=len(best))
            child.update(toolbox.from_vector(vector))
        generation.score(population)
        population = dp.best_first(population)
        self.drift += 0.1 * (toolbox.to_vector(population[0]) - best)
        generation.log(drift=float(np.linalg.norm(self.drift)))
        return population


class Averaging:
    def __init__(self, toolbox, population=6, sigma=0.3):
        self.toolbox, self.size, self.sigma = toolbox, population, sigma
        self.mean = toolbox.to_vector(toolbox.individual())

    @property
    def centre(self):
        return self.toolbox.from_vector(self.mean)

    def generate(self):
        vectors = np.random.normal(self.mean, self.sigma, (self.size, len(self.mean)))
        return list(map(self.toolbox.from_vector, vectors))

    def update(self, population):
        self.mean = np.mean(list(map(self.toolbox.to_vector, dp.best_first(population)[:2])), 0)


@dataclass
class Record:
    score: float


class Hoarder(dp.Algorithm):
    """State in all the forms that people keep it in."""

    population = 4
    reach: float = 0.5
    seen: list = field(default_factory=list)

    def start(self, toolbox):
        self.shift, self.layer = torch.zeros(1, requires_grad=True), torch.nn.Linear(1, 1)
        self.optimiser = torch.optim.Adam([self.shift], 0.1)
        self.hall, self.records = tools.HallOfFame(2), []
        self.recent = defaultdict(lambda: deque(maxlen=2))

    def step(self, generation, population):
        self.layer.bias.data += 1
        self.reach *= 0.9
        (self.shift - 1).square().sum().backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        generation.score([dp.mutSigmaNoise(each, self.reach)[0] for each in population])
        self.hall.update(population)
        self.seen.append(score := population[0].fitness.values[0])
        self.records.append(Record(score))
        self.recent["scores"].append(score)
        sums = [*self.seen, *self.recent["scores"], *(each.score for each in self.records)]
        generation.log(
            sum=sum(sums) + self.hall[-1].fitness.values[0], torch=self.layer(self.shift).item()
        )
        return population


def halve(individual):
    individual["0.bias"] = individual["0.bias"] / 2 + np.random.rand()
    return (individual,)


def outcome(directory):
    return timeless(dp.load_logbook(directory)), Path(directory, "policy.safetensors").read_bytes()


@pytest.mark.parametrize(
    "own",
    [
        {"algorithm": HillClimber},
        {"algorithm": HillClimber(reach=0.5)},
        {"algorithm": Averaging},
        {"algorithm": Hoarder},
        {"algorithm": "simple", "operators": {"mutate": halve}},
    ],
)
def test_it_is_trained_interrupted_and_resumed_exactly(own, monkeypatch):
    config, calls = replace(SMALL, generations=5), []
    dp.train(config, "whole", **own)
    measure = dp.Generation.measure

    def interrupting(self, *arguments):
        calls.append(self.number)
        if calls[-1] == 3 and calls.count(3) == 1:
            raise KeyboardInterrupt
        return measure(self, *arguments)

    monkeypatch.setattr(dp.Generation, "measure", interrupting)
    with pytest.raises(KeyboardInterrupt):
        dp.train(config, "broken", **own)
    with pytest.raises(SystemExit, match="run its script again"):
        main(["resume", "broken"])
    dp.train(config, "broken", **own)
    assert calls[:5] == [0, 1, 2, 3, 3]
    assert outcome("broken") == outcome("whole")
    assert dp.load_logbook("whole")[0]["validation"] < 0


def test_its_settings_become_flags_a_file_and_checks(monkeypatch, capsys):
    def run(flags):
        monkeypatch.setattr(sys, "argv", ["script.py", "--out", "run", *flags.split()])
        dp.run_experiment({"mine": replace(SMALL, algorithm=HillClimber(population=4))})

    with pytest.raises(SystemExit):
        run("--help")
    assert "How far a child strays." in capsys.readouterr().out
    run("--reach 0.4 --generations 1")
    lines = Path("run/config.toml").read_text().splitlines()
    assert {'algorithm = "hill-climber"', "reach = 0.4", "population = 4"} <= set(lines)
    run("--reach 0.4 --generations 2 --note again")
    assert dp.load_logbook("run")[2]["drift"] >= 0
    for flags, message in [
        ("--reach 0.5", "reach = 0.4"),
        ("--reach -1", "at least 0"),
        ("--cxpb 1", "has no cxpb"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run(f"{flags} --generations 3")


def test_it_gets_a_row_beside_ours_and_variants_get_labels():
    rows = dp.compare(SMALL, [HillClimber, Averaging, "ars"], 2, 1000, "out")
    assert [row["algorithm"] for row in rows] == ["hill-climber", "averaging", "ars"]
    variants = {
        "near": HillClimber(reach=0.01),
        "a|b": {"algorithm": "ars", "hidden": (), "sigma": 0.2},
    }
    assert [row["algorithm"] for row in dp.compare(SMALL, variants, 1, 1000, "out")] == [
        "near",
        "a|b",
    ]
    assert "hidden = []" in Path("out/Pendulum-v1/a_b/seed-0/config.toml").read_text()
    assert r"a\|b" in Path("out/results.md").read_text()
    with pytest.raises(dp.UsageError, match="labels"):
        dp.compare(SMALL, [HillClimber(), HillClimber(reach=1)], 1, 1000, "out")


def test_a_comparison_does_not_keep_finished_runs_of_another_task():
    dp.compare(SMALL, ["ars"], 1, 500, "out", fitness=lambda episode: episode.total_reward)
    with pytest.raises(dp.UsageError, match="fitness function has changed"):
        dp.compare(SMALL, ["ars"], 2, 500, "out", fitness=lambda episode: -episode.total_reward)


def test_callbacks_run_beside_ours_and_see_the_validation():
    seen = []
    dp.train(
        replace(SMALL, generations=2, algorithm="ars"),
        "run",
        callbacks=[lambda _, log: seen.append(dict(log[-1]))],
    )
    assert timeless(seen) == timeless(dp.load_logbook("run"))


def test_evolve_runs_it_as_a_loop_and_leaves_it_as_it_was():
    climber = HillClimber()
    first, second = (dp.evolve(climber, cartpole(), 3, verbose=False) for _ in range(2))
    assert first[0] == second[0]
    assert first[1].select("gen") == [0, 1, 2, 3]


def test_deaps_own_strategy_is_checkpointed():
    creator.create("Closest", base.Fitness, weights=(-1.0,))
    creator.create("Sample", list, fitness=creator.Closest)

    def run(ngen, **controls):
        np.random.seed(0)
        toolbox, strategy = base.Toolbox(), cma.Strategy([1.0, 2.0], 0.5)
        toolbox.register("evaluate", lambda x: (x[0] ** 2 + x[1] ** 2,))
        toolbox.register("generate", strategy.generate, creator.Sample)
        toolbox.register("update", strategy.update)
        return dp.eaGenerateUpdate(toolbox, ngen, **controls)[1].select("avg")

    run(2, checkpoint="run")
    assert run(5, checkpoint="run") == pytest.approx(run(5))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({}, "needs a method step"),
        ({"step": lambda self, generation, population: population}, "all scored"),
        (
            {"step": lambda self, generation, population: generation.score(population)},
            "must return",
        ),
        ({"__annotations__": {"episodes": int}, "episodes": 7}, "rename that of slip"),
        ({"__annotations__": {"reach": float}}, "give each setting a default"),
    ],
)
def test_a_slip_in_an_algorithm_is_named(members, message):
    with pytest.raises(dp.UsageError, match=message):
        dp.train(replace(SMALL, algorithm=type("Slip", (dp.Algorithm,), members)), "run")


class Sealed(HillClimber):
    def start(self, toolbox):
        super().start(toolbox)
        self.foreign = iter([1])


def test_state_that_cannot_be_saved_is_said_at_once_and_stops_only_a_resume():
    with pytest.raises(dp.UsageError, match="cannot save the list_iterator"):
        dp.evolve(Sealed(), cartpole(), 1, checkpoint="checkpoint")
    with pytest.warns(UserWarning, match="cannot be resumed"):
        dp.train(replace(SMALL, algorithm=Sealed, generations=1), "run")
    with pytest.raises(dp.UsageError, match="give Sealed a state_dict"):
        dp.train(replace(SMALL, algorithm=Sealed, generations=2), "run")


def test_a_toolbox_pickles_for_islands_in_other_processes():
    toolbox = cartpole(scaling="running", fitness=lambda episode: episode.steps)
    twin = pickle.loads(pickle.dumps(toolbox))
    with pytest.raises(dp.UsageError, match="your own process pool"):
        twin.evaluate(twin.from_vector(np.zeros(58)))
    first, second = (dp.eaSimple(t.population(6), t, 0.5, 0.5, 2)[0] for t in (toolbox, twin))
    assert first == second


def test_vectors_go_there_and_back_in_the_order_of_the_names():
    toolbox = cartpole()
    vector = toolbox.to_vector(individual := toolbox.mutate(toolbox.individual())[0])
    twin = toolbox.from_vector(vector)
    assert vector.tolist() == [x for tensor in individual.values() for x in tensor.ravel().tolist()]
    vector[:] = 0
    assert twin == individual
    with pytest.raises(dp.UsageError, match="58 weights"):
        toolbox.from_vector(np.zeros((2, 58)))


def test_a_type_checker_sees_real_types_in_the_readmes_example():
    example = (ROOT / "README.md").read_text().split("```python\n")[1].split("```")[0]
    wrong = "toolbox.test(champion).meen\nlogbook.solved.upper()\ntoolbox.population('9')\n"
    script = Path("example.py").absolute()
    script.write_text(f"{example}{wrong}# mypy: disallow-any-expr\n")
    result = python("-m", "mypy", script, cwd=ROOT)  # The project's settings are strict.
    lines = {
        int(line.split(":")[1]) for line in result.stdout.splitlines() if "example.py:" in line
    }
    assert lines == {example.count("\n") + n for n in (1, 2, 3)}, result.stdout
