"""The user's own workers may be busy with other work, die, or be shut down in mid-run."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import pytest
from distributed import Client, LocalCluster

import deap_policy as dp
from deap_policy.workers import dispatch
from deap_policy.workers.dispatch import Dispatcher
from deap_policy.workers.executors import choose_pool


def one_worker(processes=False):
    return LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=processes,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )


@pytest.fixture(params=["executor", "dask", "dask's executor"])
def workers(request, monkeypatch):
    monkeypatch.setattr(dispatch, "STARTUP_ALLOWANCE", 0)
    if request.param == "executor":
        with ThreadPoolExecutor(1) as executor:
            yield executor
    else:
        with one_worker() as cluster, Client(cluster) as client:
            yield client if request.param == "dask" else client.get_executor()


def nap(name, seconds):
    time.sleep(seconds)
    return name


def naps(pool, seconds, timeout=None):
    return Dispatcher("slept", pool, timeout).map(nap, seconds, 1, describe="nap {}".format)


def test_the_timeout_counts_a_hang_and_not_the_queue(workers):
    someone_elses = workers.submit(time.sleep, 1)
    time.sleep(0.1)
    assert naps(choose_pool(workers), [0], timeout=0.3) == ["slept"]
    assert someone_elses.result() is None
    with pytest.raises(dp.EpisodeError, match=r"nap 1.2 within timeout=0.3"):
        naps(choose_pool(workers), [1.2], timeout=0.3)


def test_a_cluster_may_start_without_workers(monkeypatch):
    monkeypatch.setattr(dispatch, "STARTUP_ALLOWANCE", 0)
    with one_worker() as cluster, Client(cluster) as client:
        cluster.scale(0)
        while client.nthreads():
            time.sleep(0.01)
        threading.Timer(1, cluster.scale, [1]).start()
        assert naps(choose_pool(client), [0], timeout=0.3) == ["slept"]


@pytest.mark.parametrize("ending", ["close", "shutdown"])
@pytest.mark.parametrize("timeout", [None, 5])
def test_a_cluster_that_is_shut_down_says_so(ending, timeout):
    with one_worker() as cluster, Client(cluster) as client:
        pool = choose_pool(client)
        (timer := threading.Timer(0.2, getattr(client, ending))).start()
        with pytest.raises(dp.EpisodeError, match="shut down or lost"):
            naps(pool, [0.1] * 99, timeout)
        timer.join()
        for use in (lambda: naps(pool, [0]), lambda: pool.count):
            with pytest.raises(dp.EpisodeError, match="shut down or lost"):
                use()


def test_an_executor_that_is_shut_down_says_so():
    with ThreadPoolExecutor(1) as executor:
        pool = choose_pool(executor)
    with pytest.raises(dp.EpisodeError, match="shut down or lost"):
        naps(pool, [0])


def test_a_task_that_kills_dasks_workers_is_named():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        one_worker(processes=True) as cluster,
        Client(cluster) as client,
        pytest.raises(dp.EpisodeError, match="keep dying, at or soon after the fatal one"),
    ):
        Dispatcher(1, choose_pool(client), None).map(
            lambda status, _: os._exit(status), ["the fatal one"], 1, describe=str
        )


def test_two_subjects_share_local_processes():
    pool = choose_pool(1)
    first, second = Dispatcher("a", pool, None), Dispatcher("b", pool, None)
    try:
        answers = [
            each.map(lambda name, _: (name, os.getpid()), [0], 1, describe=str)[0]
            for each in (first, second, first)
        ]
    finally:
        pool.stop()
    names, processes = zip(*answers, strict=True)
    assert names == ("a", "b", "a")
    assert len(set(processes) - {os.getpid()}) == 1
