"""MuJoCo in both engines."""

import dataclasses
from pathlib import Path

import pytest
from gymnasium.envs.mujoco.inverted_pendulum_v5 import InvertedPendulumEnv

from deap_policy.engines.compiled.engine import CompiledEngine
from deap_policy.engines.gymnasium_engine import GymnasiumEngine
from tests.engines.tasks import job_for, task_for
from tests.helpers import python


@pytest.mark.parametrize("env", ["Hopper-v5", "Ant-v5"])
def test_a_task_plays_as_in_gymnasium_and_alike_on_any_threads(env):
    task = task_for(env, max_steps=8, hidden=[8], activation="tanh", needs_info=False)
    engine, job = CompiledEngine(task), job_for(task, 5, range(3))
    rollout = engine.play(job)
    assert rollout.returns == pytest.approx(GymnasiumEngine(task).play(job).returns, 1e-2, 1e-2)
    assert engine.audit(job.part(0, 2)) is None
    threaded = CompiledEngine(dataclasses.replace(task, threads=3))
    assert (threaded.play(job).returns == rollout.returns).all()
    assert engine.play(job.part(7, 8)).returns == rollout.returns[7]


class Explosive(InvertedPendulumEnv):
    """With one seed it gets a kick that the physics cannot take, and with another a bad model."""

    def reset(self, *, seed=None, options=None):
        self.kick = 1e15 if seed == 1234 else 0.0
        self.model.opt.integrator = 77 if seed == 4321 else 0
        return super().reset(seed=seed)

    def step(self, action):
        self.data.qvel[0] += self.kick
        return super().step(action)


def test_an_instability_or_an_error_fails_its_episode_alone_and_leaves_no_file():
    script = """
import deap_policy as dp
from tests.engines.test_physics import Explosive
for engine in ("gymnasium", "compiled"):
    toolbox = dp.make_toolbox(Explosive, max_steps=5, engine=engine, workers=1, seed=0)
    print((toolbox.rollout(toolbox.population(1), [7, 1234, 4321, 8]).returns > 0).tolist())
"""
    result = python("-c", script)
    assert result.stdout == "[[True, False, False, True]]\n" * 2, result.stderr
    assert not list(Path().iterdir())
