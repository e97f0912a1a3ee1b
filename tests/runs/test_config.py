from pathlib import Path

import pytest

import deap_policy as dp
from deap_policy.runs.config_file import config_bytes, read_config


def read(text):
    Path("config.toml").write_bytes(text.encode())
    return read_config(Path("config.toml"))


def test_a_config_round_trips():
    config = dp.Config(env='a"é', env_kwargs={"g": 1.5}, hidden=(), sigma=1e-9, workers="tcp://a:1")
    assert read(config_bytes(config).decode()) == config


def test_a_config_as_people_save_it():
    text = '\ufeffEnv = "CartPole-v1"\r\nsigma = 1\r\nstop-steps = 1_000\r\npopulation = 5e1\r\n'
    config = read(text)
    assert config == dp.Config(env="CartPole-v1", sigma=1.0, stop_steps=1000.0, population=50)
    assert (type(config.sigma), type(config.population)) == (float, int)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("popluation = 3", "Did you mean 'population'"),
        ("population = 2.5", "population must be a whole number"),
        ("population = true", "population must be a whole number"),
        ("hidden = 32", "a list"),
        ('algorithm = "cma"', "'cma-es'"),
        ("env = CartPole-v1", "line 1"),
        ("format = 3", "upgrade"),
        ("# nothing yet", "has no settings"),
    ],
)
def test_a_faulty_config_gets_the_cause(text, message):
    with pytest.raises(dp.UsageError, match=message):
        read(text)
