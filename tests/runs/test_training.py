import json
import random
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import deap_policy as dp
from deap_policy.algorithms.registry import BUILT_IN
from deap_policy.cli import main
from deap_policy.runs.config_file import config_bytes
from tests.helpers import Echo, Mixed, play, python, timeless

SMALL = dp.Config(
    env="Pendulum-v1",
    hidden=(4,),
    algorithm="deep-ga",
    population=12,
    episodes=3,
    generations=4,
    validation_episodes=4,
    test_episodes=5,
    seed=0,
)


def outcome(directory):
    return timeless(dp.load_logbook(directory)), Path(directory, "policy.safetensors").read_bytes()


def contents(directory):
    return {path.name: path.read_bytes() for path in Path(directory).glob("[!.]*")}


def test_a_run_directory_is_complete_and_its_score_true():
    summary = dp.train(replace(SMALL, max_steps=40), "run")
    assert contents("run").keys() == {
        *("config.toml", "logbook.csv", "fitness.png", "summary.json"),
        *("policy.safetensors", "checkpoint.safetensors"),
    }
    policy = dp.load_policy("run/policy.safetensors")
    returns = [
        play(policy, lambda: gym.make("Pendulum-v1", max_episode_steps=40), 1_000_000 + n)[0]
        for n in range(5)
    ]
    test = json.loads(Path("run/summary.json").read_text())["test"]
    assert test == summary["test"]
    assert (test["mean"], test["std"]) == pytest.approx(
        (np.mean(returns), np.std(returns)), rel=1e-5
    )


@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_a_moved_run_resumes_as_if_unbroken(algorithm):
    config = replace(SMALL, algorithm=algorithm)
    dp.train(config, "whole")
    dp.train(replace(config, generations=2), "first")
    shutil.move("first", "moved")
    main(["resume", "moved", "--generations", "4", "--workers", "1"])
    assert outcome("moved") == outcome("whole")


KILLABLE = """
import sys
from deap_policy.algorithms import checkpoints
from deap_policy.cli import main
checkpoints.SHORTEST_INTERVAL = checkpoints.INTERVAL_PER_COST = 0
main(sys.argv[1:])
"""


@pytest.mark.parametrize(
    ("algorithm", "ending", "code"),
    [
        ("novelty", signal.SIGKILL, -9),
        ("cma-es", signal.SIGKILL, -9),
        ("cross-entropy", signal.SIGTERM, 143),
        ("pgpe", signal.SIGINT, 130),
    ],
)
def test_a_run_survives_signals_and_keeps_others_out(algorithm, ending, code):
    config = replace(SMALL, algorithm=algorithm, generations=60)
    Path("config.toml").write_bytes(config_bytes(replace(config, generations=10**6)))
    dp.train(config, "whole")
    with python(
        "-c", KILLABLE, "train", "--config", "config.toml", "--out", "run", background=True
    ) as process:
        assert any(line.startswith("2 ") for line in process.stdout)
        time.sleep(random.Random(algorithm).random() / 100)
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(SystemExit, match="Another run is using"):
            main(["resume", "run"])
        process.send_signal(ending)
        process.send_signal(signal.SIGCONT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == code
    total = max(60, len(dp.load_logbook("run")) + 1)
    for directory in ("run", "whole"):
        main(["resume", directory, "--generations", str(total), "--workers", "1"])
    assert outcome("run") == outcome("whole")


def test_no_run_overwrites_or_falsifies_another():
    dp.train(SMALL, "run")
    before = contents("run")
    for arguments, message in [
        (["train", "Pendulum-v1", "--out", "run"], "already holds a run"),
        (["resume", "run", "--episodes", "9"], "episodes = 3"),
        (["resume", "run", "--generations", "1"], "at generation 4"),
        (["resume", "run", "--seed", "1"], "seed = 0"),
    ]:
        with pytest.raises(SystemExit, match=message):
            main(arguments)
    assert contents("run") == before
    assert dp.train(SMALL)["directory"] != dp.train(SMALL)["directory"]


def test_a_refused_setting_leaves_the_directory_usable():
    with pytest.raises(dp.UsageError, match="parents"):
        dp.train(replace(SMALL, parents=99), "run")
    assert dp.train(SMALL, "run")["generation"] == 4


def test_a_run_with_own_code_resumes_by_its_script_and_plots_without_it():
    own, config = {"env": Echo, "network": Mixed()}, replace(SMALL, env="", hidden=None, seed=None)
    seed = dp.train(replace(config, generations=2), "run", **own)["seed"]
    with pytest.raises(SystemExit, match="run its script again"):
        main(["resume", "run"])
    main(["plot", "run", "--out", "plot.pdf"])
    dp.train(config, "run", **own)
    dp.train(replace(config, seed=seed), "whole", **own)
    assert outcome("run") == outcome("whole")
    assert Path("plot.pdf").read_bytes().startswith(b"%PDF")


def test_a_run_from_a_trained_policy_keeps_its_own_copy():
    dp.train(SMALL, "first")
    dp.train(replace(SMALL, start="first/policy.safetensors", generations=1), "second")
    shutil.rmtree("first")
    main(["resume", "second", "--generations", "2"])
    assert len(dp.load_logbook("second")) == 3


def test_a_comparison_skips_finished_runs_and_continues_broken_ones(capsys):
    config = replace(SMALL, env="CartPole-v1", sigma=0.3)
    rows = dp.compare(config, ["ars", "random"], 4, 9000, "out")
    summaries = [
        json.loads(path.read_text()) for path in sorted(Path().glob("out/*/ars/*/summary.json"))
    ]
    assert rows[0]["iqm"] == pytest.approx(
        stats.trim_mean([s["test"]["mean"] for s in summaries], 0.25)
    )
    assert rows[0]["solved"] == np.mean([s["test"]["mean"] >= 475 for s in summaries])
    for path in Path().glob("out/*/*/*/logbook.csv"):
        assert [steps >= 9000 for steps in dp.load_logbook(path).select("steps")].count(True) == 1
    Path("out/CartPole-v1/ars/seed-1/summary.json").unlink()
    capsys.readouterr()
    again = dp.compare(config, ["ars", "random"], 4, 9000, "out")
    assert capsys.readouterr().out.count("already done") == 7
    assert [row["iqm"] for row in again] == [row["iqm"] for row in rows]
    assert len(Path("out/results.csv").read_text().splitlines()) == 3
    with pytest.raises(dp.UsageError, match="larger budget"):
        dp.compare(config, ["ars"], 4, 100, "out")


def test_a_default_population_leaves_a_small_budget_several_generations():
    [row] = dp.compare(dp.Config(env="Pendulum-v1"), ["deep-ga"], 1, 300_000, "out")
    assert 300_000 <= row["steps_used"] < 700_000  # The final validation takes 220,000.
    assert len(dp.load_logbook("out/Pendulum-v1/deep-ga/seed-0")) >= 5


def test_fine_tuning_never_saves_something_worse():
    first = dp.train(replace(SMALL, population=500), "first")
    reckless = replace(
        SMALL, algorithm="openai-es", learning_rate=9, start="first/policy.safetensors"
    )
    assert dp.train(reckless, "second")["validation"] >= first["validation"]


def test_a_run_whose_episodes_all_fail_ends_with_an_error():
    def step(self, action):
        return self.observe(), np.nan, True, False, {}

    broken = type("Broken", (Echo,), {"step": step})
    with pytest.raises(dp.UsageError, match="Every policy failed"):
        dp.train(replace(SMALL, generations=None, stop_steps=100), "run", env=broken)


def test_a_policy_is_scored_on_the_task_that_it_was_trained_on():
    summary = dp.train(replace(SMALL, env_kwargs={"g": 2}, max_steps=20), "run")
    policy = dp.load_policy("run/policy.safetensors")
    for env in (None, "Pendulum-v1", "gymnasium:Pendulum-v1"):
        assert dp.evaluate_policy(policy, env, episodes=5).mean == summary["test"]["mean"]


def test_a_checkpoint_refuses_a_factory_with_other_arguments():
    dp.train(SMALL, "run", env=lambda: gym.make("Pendulum-v1", g=2))
    with pytest.raises(dp.UsageError, match="g=2"):
        dp.train(SMALL, "run", env=lambda: gym.make("Pendulum-v1", g=30))


def test_arguments_that_no_file_can_hold_are_asked_for_again():
    arguments = {"observations": gym.spaces.Box(0, 9, (3,)), "actions": None}
    summary = dp.train(replace(SMALL, env=""), "run", env=Echo, env_kwargs=arguments)
    with pytest.raises(dp.UsageError, match="pass observations again"):
        dp.evaluate_policy("run", Echo, env_kwargs={"actions": None})
    score = dp.evaluate_policy("run", Echo, episodes=5, env_kwargs=arguments)
    assert score.mean == summary["test"]["mean"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_step": 3}, "Did you mean 'max_steps'"),
        ({"env": Echo}, r"train\(env="),
        ({"env": "Shop-v0"}, "module:Shop-v0"),
        ({"env": "shop.py:Shop-v0"}, r"leave out \.py"),
    ],
)
def test_a_newcomers_slip_gets_its_way_out(changes, message):
    with pytest.raises(dp.UsageError, match=message):
        dp.train(replace(SMALL, **changes))


def test_a_forgotten_action_mask_is_named():
    class Strict(gym.Wrapper):
        def step(self, action):
            assert self.unwrapped.action_mask(self.unwrapped.s)[action]
            return super().step(action)

    with pytest.raises(dp.UsageError, match="--action-mask"):
        dp.make_toolbox("Taxi", wrappers=[Strict])
