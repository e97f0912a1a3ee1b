import contextlib
import os
import signal
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import threadpoolctl
from distributed import Client, LocalCluster

import deap_policy as dp
from tests.helpers import ALGORITHMS, Echo, Mixed, python, timeless

pytestmark = pytest.mark.usefixtures("eager_workers")

CASES = [
    ("LunarLander-v3", {"scaling": "running", "max_steps": 60}),
    ("Pendulum-v1", {"scaling": "running", "compact": True}),
    (Echo, {"network": Mixed(), "action_noise": 0.1}),
]


def run(env, **options):
    toolbox = dp.make_toolbox(env, seed=3, **options)
    population, logbook = ALGORITHMS["deep-ga"](toolbox, 2, verbose=False)
    toolbox.close()
    return population, timeless(logbook)


def test_one_seed_gives_one_result_on_any_workers():
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **loopback
        ) as cluster,
        Client(cluster) as client,
    ):
        for (env, options), dask in zip(
            CASES, [client, cluster.scheduler_address, client], strict=True
        ):
            expected = run(env, workers=1, **options)
            assert run(env, workers=2, **options) == expected
            assert run(env, workers=dask, **options) == expected


def test_a_killed_worker_is_replaced(tmp_path):
    parent, mark = os.getpid(), tmp_path / "killed"

    class Fatal(Echo):
        def step(self, action):
            if os.getpid() != parent:
                assert all(pool["num_threads"] == 1 for pool in threadpoolctl.threadpool_info())
                if not mark.exists():
                    mark.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
            return super().step(action)

    assert run(Fatal, workers=2, engine="gymnasium") == run(Echo, workers=1, engine="gymnasium")
    assert mark.exists()


class Moody(Echo):
    def step(self, action):
        if self.np_random_seed == 77:
            raise ZeroDivisionError("a slip")
        if self.np_random_seed == 88:
            time.sleep(600)
        return super().step(action)


@pytest.mark.parametrize("workers", [1, 2])
def test_an_error_comes_with_its_traceback_and_seed(workers):
    toolbox = dp.make_toolbox(Moody, workers=workers)
    with pytest.raises(dp.EpisodeError, match=r"seed 77 .*a slip") as error:
        toolbox.rollout(toolbox.population(2), [5, 6, 77, 7])
    assert 'raise ZeroDivisionError("a slip")' in "".join(traceback.format_exception(error.value))


def test_a_hang_is_ended_by_the_timeout():
    before = set(psutil.Process().children())
    toolbox = dp.make_toolbox(Moody, workers=1, timeout=1)
    population = toolbox.population(1)
    assert toolbox.rollout(population, [5]).steps > 0
    with pytest.raises(dp.EpisodeError, match="seed 88 within timeout=1"):
        toolbox.rollout(population, [5, 88, 6])
    assert not [p for p in set(psutil.Process().children()) - before if "Loky" in str(p.cmdline())]


def test_small_work_starts_no_process(monkeypatch):
    monkeypatch.undo()
    before = set(psutil.Process().children())
    toolbox = dp.make_toolbox("FrozenLake-v1", workers=2, episodes=1, engine="gymnasium")
    toolbox.evaluate(toolbox.individual())
    toolbox.map(toolbox.evaluate, toolbox.population(10))
    assert set(psutil.Process().children()) <= before


UNGUARDED_SCRIPT = """
import os, time
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv
import deap_policy as dp

class Slow(CartPoleEnv):
    def reset(self, **options):
        time.sleep(0.02)
        return super().reset(**options)

gym.register("Slow-v0", entry_point="__main__:Slow")
toolbox = dp.make_toolbox("Slow-v0", wrappers=[lambda env: gym.Wrapper(env)], workers=2,
                          engine="gymnasium")
dp.eaSimple(toolbox.population(14), toolbox, 0.5, 0.5, 10_000)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_unguarded_script_has_workers_and_none_outlives_it(ending):
    Path("script.py").write_text(UNGUARDED_SCRIPT)
    with python("script.py", background=True) as process:
        assert any(line.startswith("1 ") for line in process.stdout)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(ending)
        process.wait(30)
        process.communicate(timeout=30)  # Its pipes close when the last child has gone.
    assert len(children) >= 2
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            for _ in range(100):
                if child.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.05)
            assert child.status() == psutil.STATUS_ZOMBIE


def test_an_executor_of_threads_gives_the_same_even_on_the_global_generator():
    class Global(Echo):
        def step(self, action):
            time.sleep(1e-5)
            observation, reward, *rest = super().step(action)
            return observation, reward + np.random.rand(), *rest

    before = threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(3) as threads:
        for engine in ("auto", "gymnasium"):
            found = run(Global, workers=threads, engine=engine)
            assert found == run(Global, workers=1, engine=engine)
    assert threadpoolctl.threadpool_info() == before
