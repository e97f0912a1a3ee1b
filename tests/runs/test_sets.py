import csv
import json
import math
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward

import deap_policy as dp
from deap_policy.cli import main
from deap_policy.reports.plots import new_axes

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")

STEPS, EPISODES = 25, 3
PENDULUM = dp.Config(
    env="Pendulum-v1",
    max_steps=STEPS,
    hidden=(4,),
    population=12,
    episodes=2,
    generations=4,
    validation_episodes=4,
    test_episodes=EPISODES,
    seed=0,
    workers=1,
)
TREASURE = "mo_gymnasium:deep-sea-treasure-v0"

TORQUE = [dp.accumulate("torque", lambda total, seen, action, reward: total + abs(action[0]))]
FRONT = {
    "algorithm": "nsga2",
    "wrappers": TORQUE,
    "fitness": lambda episode: (episode.total_reward, episode.info["torque"]),
    "objectives": (1, -1),
}
GRID = {
    "algorithm": "map-elites",
    "wrappers": TORQUE,
    "behaviour": lambda episode: (episode.info["torque"], episode.last_observation[2]),
}


def table(run):
    with Path(run, "policies.csv").open() as file:
        rows = list(csv.DictReader(file))
    return {name: np.array([float(row[name]) for row in rows]) for name in rows[0]}


def replayed(run, member):
    """Return the mean return, torque and last speed on the test episodes, by a plain loop."""
    policy, episodes = dp.load_policy(run, member=member), []
    for seed in range(1_000_000, 1_000_000 + EPISODES):
        env, total, torque = gym.make("Pendulum-v1"), 0, 0
        observation, _ = env.reset(seed=seed)
        for _ in range(STEPS):
            action = policy.act(observation)
            observation, reward, *_ = env.step(action)
            total, torque = total + reward, torque + abs(action[0])
        episodes.append((total, torque, observation[2]))
    return np.mean(episodes, 0)


@pytest.mark.parametrize("engine", ["auto", "gymnasium"])
def test_each_row_of_a_front_is_true_of_its_member(engine):
    summary = dp.train(replace(PENDULUM, engine=engine), "run", **FRONT)
    rows = table("run")
    truth = np.array([replayed("run", member) for member in range(summary["set"]["members"])])
    assert rows["test"] == pytest.approx(truth[:, 0], rel=1e-4)
    assert rows["objective_2"] == pytest.approx(truth[:, 1], rel=1e-4, abs=1e-6)
    qualities = np.transpose([rows["objective_1"], -rows["objective_2"]])
    is_beaten = [((qualities >= q).all(1) & (qualities > q).any(1)).any() for q in qualities]
    assert rows["elite"].tolist() == [not each for each in is_beaten]

    best = int(rows["validation"].argmax())
    assert np.array_equal(dp.load_policy("run").weights, dp.load_policy("run", member=best).weights)
    assert summary["test"]["objectives"] == [rows["test"][best], rows["objective_2"][best]]
    assert json.loads(Path("run/summary.json").read_text())["set"] == summary["set"]


def test_a_grid_is_scored_where_its_members_belong_on_test_episodes():
    settings = {"population": 30, "cells": (5, 4), "low": (0, -8), "high": (50, 8), "offset": -400}
    summary = dp.train(replace(PENDULUM, settings=settings), "run", **GRID)["set"]
    rows, best = table("run"), {}
    for member in range(summary["members"]):
        total, torque, speed = replayed("run", member)
        cell = (min(int(torque / 10), 4), min(int((speed + 8) / 4), 3))
        assert (rows["cell_1"][member], rows["cell_2"][member]) == cell
        best[cell] = max(total, best.get(cell, -math.inf))
    assert summary["elites"] == rows["elite"].sum() == len(best) > 1
    assert summary["coverage"] == len(best) / 20
    assert summary["qd_score"] == pytest.approx(sum(best.values()) + 400 * len(best), rel=1e-4)

    [mesh] = dp.plot_set("run", new_axes()).collections
    drawn = mesh.get_array().T
    assert drawn.count() == len(best)
    assert [drawn[cell] for cell in best] == pytest.approx(list(best.values()), rel=1e-4)


@pytest.mark.parametrize("own", [FRONT, GRID], ids=["front", "grid"])
def test_neither_a_break_nor_workers_change_a_set(own, eager_workers):
    config = replace(PENDULUM, engine="gymnasium", generations=3)
    dp.train(config, "whole", **own)
    dp.train(replace(config, generations=2), "broken", **own)
    dp.train(replace(config, workers=2), "broken", **own)
    for name in ("policies.csv", "policies.safetensors"):
        assert Path("broken", name).read_bytes() == Path("whole", name).read_bytes()


def test_commands_take_a_member(capsys):
    dp.train(PENDULUM, "run", **FRONT, verbose=False)
    main(["evaluate", "run", "--member", "1", "--episodes", str(EPISODES), "--workers", "1"])
    assert capsys.readouterr().out.startswith(f"{table('run')['test'][1]:.2f} ")
    main(["export", "run", "--member", "1", "--out", "one/policy.h"])
    dp.load_policy("run", member=1).export("other/policy.h")
    assert Path("one/policy.h").read_text() == Path("other/policy.h").read_text()
    main(["record", "run", "--member", "1", "--max-steps", "2"])
    Path("run/policies.png").unlink()
    main(["plot", "run"])
    assert {"member-1.gif", "policies.png"} <= {path.name for path in Path("run").iterdir()}

    for member in (-1, 99, 1.0, True):
        with pytest.raises(dp.UsageError, match="must be a row of"):
            dp.load_policy("run", member=member)
    with pytest.raises(dp.UsageError, match="holds no set"):
        dp.load_policy("one", member=0)


def test_vector_rewards_are_objectives():
    main(
        [
            "train",
            TREASURE,
            *("--generations", "6", "--seed", "0", "--workers", "1"),
            "--out",
            "run",
        ]
    )
    rows = table("run")
    assert len(rows["member"]) >= 3
    for member in range(len(rows["member"])):
        policy, env = (
            dp.load_policy("run", member=member),
            gym.make(TREASURE, disable_env_checker=True),
        )
        (observation, _), totals, has_ended = env.reset(), np.zeros(2), False
        while not has_ended:
            observation, rewards, terminated, truncated, _ = env.step(policy.act(observation))
            totals, has_ended = totals + rewards, terminated or truncated
        assert [rows[f"objective_{n}"][member] for n in (1, 2)] == totals.tolist()
        assert rows["test"][member] == pytest.approx(totals.sum())
    assert dp.evaluate_policy(policy, TREASURE).objectives == tuple(totals)


def test_vector_rewards_are_never_quietly_cut_down_to_one():
    with pytest.raises(dp.UsageError, match="use --algorithm nsga2"):
        dp.train(dp.Config(env=TREASURE, algorithm="cma-es"))
    with pytest.raises(dp.UsageError, match="leave both out"):
        dp.make_toolbox(TREASURE, discount=0.9)
    combined = dp.make_toolbox(TREASURE, wrappers=[lambda env: TransformReward(env, np.sum)])
    assert len(combined.evaluate(combined.individual())) == 1


def test_accumulating_starts_anew_and_leaves_the_task_its_threshold():
    steps = dp.accumulate("steps", lambda count, *_: count + 1, start=100)
    toolbox = dp.make_toolbox("CartPole-v1", wrappers=[steps], behaviour=lambda e: e.info["steps"])
    results = toolbox.assess(toolbox.population(n=20))
    assert results.behaviours[:, 0] == pytest.approx(100 + results.rollout.steps.mean(1))
    assert toolbox.environment.threshold == 475


@pytest.mark.parametrize("own", [FRONT, GRID], ids=["front", "grid"])
def test_a_set_on_a_budget_of_seconds_is_whole(own):
    config = replace(PENDULUM, generations=None, stop_seconds=1.5, engine="gymnasium")
    summary = dp.train(config, "run", **own)
    assert np.isfinite(table("run")["test"]).sum() == summary["set"]["members"]


@pytest.mark.parametrize("algorithm", ["nsga2", "map-elites"])
def test_a_set_of_failures_is_an_error(algorithm):
    with pytest.raises(dp.UsageError, match="Every policy failed"):
        dp.train(replace(PENDULUM, algorithm=algorithm), "run", fitness=lambda episode: math.nan)
