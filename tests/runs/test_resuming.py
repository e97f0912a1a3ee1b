"""A resumed run never mixes two tasks, and never loses work."""

import json
import os
import shlex
import signal
import time
from argparse import Namespace
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from deap import tools
from torch import nn

import deap_policy as dp
from deap_policy.algorithms.choice import as_algorithm
from deap_policy.algorithms.registry import BUILT_IN
from deap_policy.cli import main
from deap_policy.runs.config import MAY_CHANGE
from deap_policy.runs.config_file import read_config
from deap_policy.runs.keeper import Keeper
from deap_policy.support.settings import declared
from tests.helpers import Echo, cartpole, timeless

TINY = dp.Config(
    env="Pendulum-v1",
    max_steps=5,
    hidden=(2,),
    algorithm="simple",
    population=8,
    episodes=1,
    generations=1,
    validation_episodes=2,
    test_episodes=1,
    seed=0,
    workers=1,
)

TASK = """
import time
import gymnasium as gym
import numpy as np

BONUS, PRICES, CALLS = 5.0, np.sin(np.arange(300.0)), []

def cost(x):
    return x * x

class Walk(gym.Env):
    observation_space, action_space = gym.spaces.Box(-99, 99, (1,)), gym.spaces.Discrete(2)

    def __init__(self):
        self.tolls, self.made = np.loadtxt("tolls.txt"), time.time()
        self.rules = {"fine": float(np.loadtxt("fine.txt"))}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        CALLS.append(seed)
        self.x, self.t = self.np_random.uniform(), 0
        return np.float32([self.x]), {}

    def step(self, action):
        self.x, self.t = self.x + int(action) - 0.5, self.t + 1
        reward = -cost(self.x) - self.tolls[self.t] + PRICES[self.t]
        if self.x > 1000:
            reward += BONUS * 2
        return np.float32([self.x]), reward, self.t == 20, False, {}

    def render(self):
        return "a picture"
"""


def train_task(source, generations, name="task.py", last_toll=1, fine=1):
    np.savetxt("fine.txt", [fine])
    np.savetxt("tolls.txt", [*range(299), last_toll])
    exec(compile(source, name, "exec"), names := {"__name__": Path(name).stem})
    config = replace(TINY, env="", max_steps=None, generations=generations, engine="gymnasium")
    return dp.train(config, "run", env=names["Walk"], verbose=False)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("reward = -cost", "reward = cost", "Walk.step"),
        ("BONUS * 2", "BONUS * 3", "Walk.step"),
        ("5.0,", "6.0,", "BONUS"),
        ("x * x", "abs(x)", "cost"),
        ("np.arange(300.0))", "np.arange(300.0).clip(0, 250))", "PRICES"),
    ],
)
def test_an_edited_environment_is_refused_by_name(old, new, named):
    train_task(TASK, 1)
    before = {path: path.read_bytes() for path in Path("run").glob("[!.]*")}
    with pytest.raises(dp.UsageError, match=f"{named}.* has changed"):
        train_task(TASK.replace(old, new), 2)
    assert {path: path.read_bytes() for path in Path("run").glob("[!.]*")} == before


@pytest.mark.parametrize(("edit", "named"), [("last_toll", "tolls"), ("fine", "rules.fine")])
def test_edited_data_that_no_episode_has_reached_is_refused_by_name(edit, named):
    train_task(TASK, 1)
    with pytest.raises(dp.UsageError, match=f"environment's {named} has changed"):
        train_task(TASK, 2, **{edit: 9})


def test_comments_names_a_move_and_rounding_are_no_reason_to_refuse():
    train_task(TASK, 1)
    edited = (
        TASK.replace("def step(self, action):", 'def step(self, action):\n        """Go."""\n# On!')
        .replace("reward", "payment")
        .replace("a picture", "a film")
        .replace("np.arange(300.0))", "np.arange(300.0)) * (1 + 1e-7)")
    )
    assert train_task(f"\n\n{edited}", 2, "elsewhere/moved.py")["generation"] == 2


def weighted(episode, weight):
    return weight * episode.total_reward


def reading(options):
    return lambda episode: options.sign * episode.total_reward


def counting(book):
    def fitness(episode):
        book["calls"] += 1
        return book["sign"] * episode.total_reward

    return fitness


def test_what_the_code_does_not_read_or_the_user_excuses_may_change():
    def run(ngen, version, **controls):
        options, began = Namespace(sign=1, ngen=ngen), time.time()
        toolbox = cartpole(fitness=lambda e: options.sign * e.total_reward + 0 * began * version)
        return dp.eaSimple(toolbox.population(4), toolbox, 0, 1, ngen, checkpoint="run", **controls)

    run(1, 1)
    run(2, 1)
    with pytest.raises(dp.UsageError, match="list 'version' in may_change"):
        run(3, 2)
    assert len(run(3, 2, may_change=["version"])[1]) == 4


def test_what_callbacks_change_and_operators_draw_from_is_restored():
    def run(ngen, **controls):
        toolbox, generator = cartpole(), np.random.default_rng(0)

        def mutate(gain, individual, sigma):
            return dp.mutSigmaNoise(individual, gain * sigma * generator.random())

        def tighten(*_):
            [gain], sigma = toolbox.mutate.args, toolbox.mutate.keywords["sigma"]
            toolbox.register("mutate", mutate, 0.9 * gain, sigma=sigma / 2)
            toolbox.episodes += 1

        toolbox.register("mutate", mutate, 1.0, sigma=1.0)
        return dp.eaSimple(
            toolbox.population(4), toolbox, 0, 1, ngen, callbacks=[tighten], **controls
        )[0]

    run(2, checkpoint="run")
    assert run(4, checkpoint="run") == run(4)


class Squashing(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.first, self.second, self.activation = nn.Linear(3, 2), nn.Linear(2, 1), activation

    def forward(self, x):
        return self.second(self.activation(self.first(x)))


def start(value):
    return {"0.weight": np.full((1, 3), value), "0.bias": np.zeros(1)}


def penalty(delta):
    return lambda toolbox: toolbox.decorate("evaluate", tools.DeltaPenalty(lambda _: True, delta))


def mutation(sigma):
    return lambda toolbox: toolbox.register("mutate", dp.mutSigmaNoise, sigma={"0": sigma})


@pytest.mark.parametrize(
    "options",
    [
        lambda n: {"fitness": [lambda e: e.total_reward, lambda e: -e.total_reward][n - 1]},
        lambda n: {"fitness": lambda e: n * e.total_reward},
        lambda n: {"fitness": partial(weighted, weight=n)},
        lambda n: {"fitness": reading(Namespace(sign=n))},
        lambda n: {"fitness": counting({"sign": n, "calls": 0})},
        lambda n: {"fitness": partial(lambda e, f: f(), f=cache(lambda: n))},
        lambda n: {"behaviour": lambda e: n},
        lambda n: {"curriculum": lambda log: {"y_init": n}},
        lambda n: {"schedule": lambda trend: 1 / n},
        lambda n: {"sigma": {"0": 0.1 * n}},
        lambda n: {"start": start(n)},
        lambda n: {"validation_episodes": n},
        lambda n: {"hidden": None, "network": Squashing([nn.ELU(), nn.SiLU()][n - 1])},
        lambda n: {"prepare": penalty(n)},
        lambda n: {"prepare": mutation(0.1 * n)},
        lambda n: {"prepare": lambda toolbox: setattr(toolbox, "rate", n)},
    ],
)
def test_any_other_change_of_the_task_is_refused_and_the_same_task_is_not(options):
    def run(ngen, version):
        given = {"hidden": [], "max_steps": 3, "seed": 0, "workers": 1} | options(version)
        prepare = given.pop("prepare", id)
        prepare(toolbox := dp.make_toolbox("Pendulum-v1", **given))
        return dp.eaSimple(toolbox.population(4), toolbox, 0.5, 0.5, ngen, checkpoint="run")[1]

    run(1, 1)
    with pytest.raises(dp.UsageError, match=r"has changed|belongs to a run with"):
        run(2, 2)
    assert len(run(2, 1)) == 3


class Counter:
    count = 0

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


def test_state_nested_on_the_toolbox_is_restored():
    def run(ngen, **controls):
        toolbox = cartpole()
        toolbox.parts, toolbox.notes = [{"deep": Counter()}], {"seen": [], "total": np.zeros(1)}
        toolbox.generator, notes = np.random.default_rng(0), toolbox.notes

        def mutate(individual, budget):
            toolbox.parts[0]["deep"].count += 1
            notes["seen"].append(toolbox.generator.random())
            notes["total"] += 1
            budget["left"] -= 1
            sigma = notes["seen"][0] * notes["total"][0] / toolbox.parts[0]["deep"].count
            return dp.mutSigmaNoise(individual, sigma * notes["seen"][-1] * budget["left"] / 99)

        toolbox.register("mutate", mutate, budget={"left": 99})
        population, _ = dp.eaSimple(toolbox.population(5), toolbox, 0, 1, ngen, **controls)
        return population, toolbox.parts[0]["deep"].count, notes["seen"], notes["total"]

    run(2, checkpoint="run")
    assert run(4, checkpoint="run") == run(4)


def another_value(name, setting, value):
    choices = {
        "env": "MountainCar-v0",
        "env_kwargs": {"g": 1},
        "network": "gru",
        "hidden": (3,),
        "activation": "tanh",
        "scaling": "bounds",
        "action_mapping": "clip",
        "algorithm": "ars",
        "schedule": "annealed",
        "engine": "gymnasium",
        "device": "cpu",
        "start": "other/policy.safetensors",
        "wrappers": ("ClipAction",),
        "table": "generations",
        "may_change": ("x",),
        "own_code": ("fitness",),
    }
    if name in choices or "bool" in str(setting.kind):
        return choices.get(name, not value)
    return (value or 2) + 2 if "int" in str(setting.kind) else 0.9 * (value or 0.5)


@pytest.mark.parametrize("algorithm", [None, *BUILT_IN])
def test_every_setting_is_refused_on_a_resume_or_declared_changeable(algorithm):
    config = replace(TINY, algorithm=algorithm or "random", settings={"population": 8})
    for out in ("run", "other") if algorithm is None else ("run",):
        dp.train(config, out, verbose=False)
    chosen = as_algorithm(config.algorithm)
    settings = declared(type(chosen)) if algorithm else declared(dp.Config)
    recorded = read_config(Path("run")).flat()
    for name in settings.keys() - {"settings"}:
        value = another_value(name, settings[name], recorded.get(name))
        changed = replace(config, **{name: value})
        if name == "anneal_rate":
            changed = replace(changed, schedule="annealed")
        if name in MAY_CHANGE or name in chosen.changeable():
            if name not in ("timeout", "tensorboard", "generations"):  # These are slow to set up.
                dp.train(changed, "run", verbose=False)
        else:
            with pytest.raises(dp.UsageError):
                dp.train(changed, "run", verbose=False)


def test_a_run_goes_on_with_what_it_recorded_whatever_the_defaults_have_become(monkeypatch):
    config = dp.Config(env="Pendulum-v1", max_steps=5, generations=1, test_episodes=1)
    dp.train(config, "run", verbose=False)
    before = Path("run/config.toml").read_text()
    monkeypatch.setattr("deap_policy.algorithms.interface._CHEAP_EPISODE", 0)
    dp.train(config, "new", verbose=False)
    assert "episodes = 1\n" in Path("new/config.toml").read_text() != before
    dp.train(replace(config, generations=2), "run", verbose=False)
    assert Path("run/config.toml").read_text() == before.replace(
        "generations = 1", "generations = 2"
    )


@pytest.mark.parametrize(
    ("ending", "error"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)]
)
def test_a_signal_in_the_final_validation_leaves_the_best_policy(ending, error, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(error):  # noqa: PT012
        patch.setattr(Keeper, "hold_final", lambda *_: os.kill(os.getpid(), ending))
        dp.train(TINY, "run")
    assert dp.load_policy("run").weights.size == 11
    assert dp.train(TINY, "run")["test"] == dp.train(TINY, "whole")["test"]


def test_an_error_leaves_the_best_policy():
    with pytest.raises(ZeroDivisionError):
        dp.train(TINY, "run", callbacks=[lambda _, logbook: 1 / (len(logbook) - 2)])
    assert Path("run/policy.safetensors").exists()


def test_a_run_without_its_checkpoint_is_not_started_over():
    dp.train(TINY, "run")
    for name in ("checkpoint.safetensors", "summary.json"):
        Path("run", name).unlink()
    before = Path("run/policy.safetensors").read_bytes()
    with pytest.raises(SystemExit, match="no checkpoint"):
        main(["resume", "run", "--generations", "3"])
    assert Path("run/policy.safetensors").read_bytes() == before


def test_array_valued_statistics_are_stored_as_one_array_and_come_back():
    stats = tools.Statistics(lambda each: each.behaviour)
    stats.register("centre", np.mean, axis=0)

    def run(ngen, **controls):
        toolbox = cartpole()
        return dp.eaSimple(
            toolbox.population(3), toolbox, 0, 0, ngen, stats, None, False, **controls
        )[1]

    run(200, checkpoint="run")
    assert int.from_bytes(Path("run").read_bytes()[:8], "little") < 40_000
    assert np.array_equal(run(201, checkpoint="run").select("centre"), run(201).select("centre"))


def test_the_printed_command_resumes_a_run_of_a_module(monkeypatch, capsys):
    monkeypatch.syspath_prepend(".")
    Path("resumable.py").write_text(
        "import gymnasium\ngymnasium.register('Again-v0', 'tests.helpers:Echo')\n"
    )

    def interrupt(_, logbook):
        if len(logbook) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dp.train(
            replace(TINY, env="resumable:Again-v0", generations=3), "my run", callbacks=[interrupt]
        )
    command = capsys.readouterr().out.split("To continue: ")[1]
    main(shlex.split(command)[1:])
    assert json.loads(Path("my run/summary.json").read_text())["generation"] == 3


@pytest.mark.parametrize("content", [b"", b"[]", b'{"format": 1}', b'{"format": "1"}', b"\xff\0"])
def test_a_damaged_summary_is_named_and_its_remedy_works(content):
    dp.train(TINY, "run", env=Echo)
    Path("run/summary.json").write_bytes(content)
    with pytest.raises(dp.UsageError, match=r"summary\.json is damaged: delete it"):
        dp.train(TINY, "run", env=Echo)
    Path("run/summary.json").unlink()
    before = timeless(dp.load_logbook("run"))
    dp.train(TINY, "run", env=Echo)
    assert timeless(dp.load_logbook("run")) == before
