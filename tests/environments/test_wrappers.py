import json
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import deap_policy as dp
from deap_policy.cli import main
from tests.environments.tasks import toolbox_for
from tests.helpers import play

SHORT = "--generations 1 --population 8 --validation-episodes 2 --test-episodes 3 --workers 1"


def run(command):
    main(command.split())


def stored_score():
    return f"{json.loads(Path('run/summary.json').read_text())['test']['mean']:.2f}"


@pytest.mark.parametrize("wrapper", ["TimeAwareObservation", gym.wrappers.TimeAwareObservation])
def test_a_policy_is_scored_in_its_recorded_wrappers_with_changed_arguments(wrapper):
    toolbox = toolbox_for("Pendulum-v1", wrappers=[wrapper], env_kwargs={"g": 3.0})
    toolbox.policy(toolbox.individual()).save("policy")
    for changes, g in ((None, 3), ({"g": 12.0}, 12)):
        env = gym.wrappers.TimeAwareObservation(gym.make("Pendulum-v1", g=g))
        expected, _ = play(dp.load_policy("policy"), lambda env=env: env, 1_000_000)
        assert dp.evaluate_policy("policy", episodes=1, env_kwargs=changes).mean == expected


def test_minigrid_trains_evaluates_and_records_from_the_command_line(capsys):
    with pytest.raises(SystemExit, match=r"'mission'.*--wrappers.*ImgObsWrapper"):
        run("train MiniGrid-Empty-5x5-v0")
    run(f"train MiniGrid-Empty-5x5-v0 --wrappers ImgObsWrapper --max-steps 9 --out run {SHORT}")
    capsys.readouterr()
    run("evaluate run --episodes 3 --workers 1")
    assert stored_score() in capsys.readouterr().out
    run("record run")
    assert Path("run/policy.gif").exists()


def test_a_wrapper_is_imported_only_when_the_user_names_it(capsys, monkeypatch):
    Path("doubling.py").write_text(
        "import gymnasium as gym\n"
        "def twice(env): return gym.wrappers.TransformReward(env, lambda reward: 2 * reward)"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    run(f"train CartPole-v1 --wrappers doubling:twice --engine gymnasium --out run {SHORT}")
    del sys.modules["doubling"]
    for command in ("evaluate run", "record run", "resume run"):
        with pytest.raises(SystemExit, match="--wrappers"):
            run(command)
    assert "doubling" not in sys.modules
    capsys.readouterr()
    run("evaluate run --episodes 3 --workers 1 --wrappers doubling:twice")
    assert stored_score() in capsys.readouterr().out
    run("resume run --generations 2 --wrappers doubling:twice")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("FlatenObservation", "Did you mean 'FlattenObservation'"),
        ("FrameStackObservation", "needs arguments.*module:function"),
        ("no_such_module:Name", "PYTHONPATH"),
        ("json:Name", "has no wrapper 'Name'"),
    ],
)
def test_a_name_that_cannot_work_is_refused(name, message):
    with pytest.raises(dp.UsageError, match=message):
        toolbox_for("CartPole-v1", wrappers=[name])
