import json
import runpy
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import deap_policy as dp
from deap_policy.cli import main
from tests.helpers import ROOT, python, timeless


def summary(directory):
    return json.loads(Path(directory, "summary.json").read_text())


def test_every_command_on_one_run(capsys):
    main(["train", "CartPole-v1", "--out", "run", "--seed", "0"])
    opening = capsys.readouterr().out.split("\n\n")[0]
    assert {"environment", "network", "parameters", "engine", "workers", "seed"} <= set(
        opening.split()
    )
    assert summary("run")["solved"]
    main(["evaluate", "run", "--episodes", str(summary("run")["test"]["episodes"])])
    assert capsys.readouterr().out.startswith(f"{summary('run')['test']['mean']:.2f} ±")
    main(["train", "--config", "run/config.toml", "--out", "again"])
    assert timeless(dp.load_logbook("again")) == timeless(dp.load_logbook("run"))
    main(["plot", "run", "again/logbook.csv", "--x", "seconds", "--out", "both.svg"])
    main(["record", "run", "--max-steps", "4"])
    main(["export", "run/policy.safetensors", "--out", "policy.pt2"])
    assert all(Path(name).stat().st_size for name in ("both.svg", "run/policy.gif", "policy.pt2"))


def test_flags_override_a_config_and_another_algorithm_drops_its_settings():
    Path("my.toml").write_text(
        'env = "Pendulum-v1"\nalgorithm = "simple"\ncxpb = 1\nepisodes = 2\n'
    )
    flags = (
        "--algorithm ars --generations 1 --hidden --env-kwargs g=5 --goal -100 --test-episodes 1"
    )
    main(["train", "--config", "my.toml", "--out", "run", *flags.split()])
    stored = Path("run/config.toml").read_text()
    assert all(line in stored for line in ("episodes = 2", "hidden = []", "g = 5", "goal = -100"))
    assert "cxpb" not in stored


def test_a_module_id_is_taken_only_from_the_user(monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("my_envs.py").write_text(
        "import gymnasium\ngymnasium.register('Mine-v0', 'tests.helpers:Echo')\n"
    )
    main(["train", "my_envs:Mine-v0", "--out", "run", "--generations", "1", "--population", "4"])
    for command in ("resume", "evaluate"):
        with pytest.raises(SystemExit, match="--env module:Id"):
            main([command, "run"])
        main([command, "run", "--env", "my_envs:Mine-v0"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train", "No environment"),
        ("train Pendulum-v0", "use Pendulum-v1"),
        ("train CartPole-v1 --population 10000000000", "GB of memory"),
        ("train CartPole-v1 --algorithm ars --cxpb 1", "ars has no cxpb"),
        ("train CartPole-v1 --config nowhere.toml", "no file"),
        ("compare CartPole-v1 --algorithm ars", "--algorithms"),
        ("compare CartPole-v1 --algorithms ars --cxpb 1", "ars has no cxpb"),
        ("resume .", "no config.toml"),
        ("evaluate .", "no policy file"),
        ("plot .", "no file"),
    ],
)
def test_bad_input_exits_with_one_line_and_writes_nothing(arguments, message):
    with pytest.raises(SystemExit, match=f"^error: [^\n]*{message}[^\n]*$"):
        main(arguments.split())
    assert not list(Path().iterdir())


def test_a_missing_extra_is_named():
    script = "import sys; sys.modules['Box2D'] = None; from deap_policy.cli import main; main()"
    result = python("-c", script, "train", "LunarLander-v3")
    assert result.returncode == 1
    assert result.stderr.startswith('error: LunarLander-v3 needs the "box2d" extra')


def test_help_imports_nothing_heavy():
    result = python("-X", "importtime", "-m", "deap_policy", "train", "--help")
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--population" in result.stdout
    assert not imported & {"torch", "numba", "numpy", "gymnasium", "matplotlib"}


def test_a_wheel_trains_outside_the_checkout():
    shutil.copytree(
        ROOT / "deap_policy", "source/deap_policy", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    assert python("-m", "build", "--wheel", "--no-isolation", "source").returncode == 0
    zipfile.ZipFile(next(Path("source/dist").glob("*.whl"))).extractall("site")
    script = "import deap_policy.cli as cli; print(cli.__file__); cli.main()"
    result = python(
        "-c", script, "train", "CartPole-v1", "--out", "run", env={"PYTHONPATH": "site"}
    )
    assert "site/deap_policy/cli.py" in result.stdout
    assert Path("run/fitness.png").exists()


def presets():
    for script in sorted((ROOT / "experiments").glob("*.py")):
        for preset in runpy.run_path(script)["PRESETS"]:
            yield pytest.param(script, preset, id=f"{script.stem}-{preset}")


def run_script(script, monkeypatch, flags):
    monkeypatch.setattr(sys, "argv", [str(script), "--out", "run", *flags.split()])
    runpy.run_path(script, run_name="__main__")
    return summary("run")


@pytest.mark.parametrize(("script", "preset"), list(presets()))
def test_every_preset_runs(script, preset, monkeypatch):
    flags = "--generations 1 --max-steps 3 --episodes 1 --validation-episodes 1 --test-episodes 1"
    flags += " --finalists 1 --workers 1 --population 8"
    config = runpy.run_path(script)["PRESETS"][preset]
    flags += " --parents 2" * bool(config.parents) + " --elite-episodes 0" * bool(
        config.elite_episodes
    )
    result = run_script(script, monkeypatch, f"--preset {preset} {flags}")
    assert result["steps"] > 0
    if preset == "deep-ga":
        assert (
            result["parameters"]
            == {"cartpole": 898, "mountain_car": 1539, "pendulum": 1281}[script.stem]
        )


@pytest.mark.parametrize(("preset", "goal"), [("cross-entropy", 400), ("article", 200)])
def test_cartpole_stops_at_the_first_average_past_its_goal(preset, goal, monkeypatch):
    run_script(ROOT / "experiments/cartpole.py", monkeypatch, f"--preset {preset} --seed 0")
    *before, last = dp.load_logbook("run").select("avg")
    assert max(before) < goal <= last


def test_novelty_spreads_over_more_of_the_maze_than_reward_does():
    maze = runpy.run_path(ROOT / "experiments/maze.py")["Maze"]

    def cells_reached(seed, novelty):
        toolbox = dp.make_toolbox(maze, max_steps=100, episodes=1, sigma=0.3, seed=seed)
        population, _ = dp.eaDeepGA(
            toolbox.population(100), toolbox, 10, 15, verbose=False, novelty=novelty
        )
        return len({tuple((8 * each.behaviour).astype(int)) for each in population})

    seeds = range(5)
    assert sum(cells_reached(s, dp.Novelty()) for s in seeds) > sum(
        cells_reached(s, None) for s in seeds
    )
