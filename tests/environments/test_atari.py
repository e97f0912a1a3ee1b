import gymnasium as gym
import numpy as np
import pytest

from deap_policy.environments.making import resolve
from tests.helpers import python


def frames(env, actions, seed=1):
    return np.array([env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)])


def standard(env_id, **options):
    game = gym.wrappers.AtariPreprocessing(gym.make(env_id, frameskip=1), **options)
    return gym.wrappers.FrameStackObservation(game, 4)


@pytest.mark.parametrize(
    ("env_id", "no_ops"), [("PongNoFrameskip-v4", 30), ("ALE/Backgammon-v5", 0)]
)
def test_old_ids_and_games_without_a_no_op_get_the_standard_frames(env_id, no_ops):
    ours = resolve(env_id).make()
    actions = np.random.default_rng(0).integers(ours.action_space.n, size=30)
    expected = frames(standard(env_id, noop_max=no_ops), actions)
    for _ in range(2):
        assert np.array_equal(frames(ours, actions), expected)


def test_a_continuous_joystick_plays_as_the_buttons_do():
    ours = resolve("ALE/Seaquest-v5", {"continuous": True}).make()
    right = ours.unwrapped.get_action_meanings().index("RIGHT")
    expected = frames(standard("ALE/Seaquest-v5"), [right] * 60)
    assert np.array_equal(frames(ours, [np.array([1, 0, 0], np.float32)] * 60), expected)


def test_an_old_id_takes_the_users_own_preprocessing():
    env = resolve("PongNoFrameskip-v4", wrappers=[gym.wrappers.AtariPreprocessing]).make()
    assert env.observation_space.shape == (84, 84)


def test_an_old_id_needs_no_import_and_prints_no_banner():
    result = python("-c", "from deap_policy.environments.making import resolve; resolve('Pong-v4')")
    assert result.returncode == 0
    assert "A.L.E" not in result.stdout + result.stderr
