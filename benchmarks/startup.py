"""Whole processes, from their start to a solved CartPole.

Each program runs a genetic algorithm of 50 policies (4-32-2) on 5 episodes each, until its best
averages 475.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.harness import print_header, print_row, timed

SEEDS = range(5)

OURS = """
import sys, deap_policy as dp
toolbox = dp.make_toolbox("CartPole-v1", hidden=[32], episodes=5, seed=int(sys.argv[1]))
dp.eaDeepGA(toolbox.population(50), toolbox, 10, 999, stop=dp.stop_at_best(475))
"""


def run(python: str) -> None:
    """Print the median seconds, with empty caches of compiled code and with full ones."""
    programs = {"deap_policy": [sys.executable, "-c", OURS]}
    for name in ("evosax", "evotorch", "plain"):
        programs[name] = [python, "-m", "benchmarks.peers.solve", name]
    print_header("From process start to a solved CartPole, in seconds", ["program", "cold", "warm"])
    for name, command in programs.items():
        cold, warm = [], []
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as cache:
                caches = {"NUMBA_CACHE_DIR": cache, "JAX_COMPILATION_CACHE_DIR": cache}
                caches["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
                solve = partial(
                    subprocess.run,
                    [*command, str(seed)],
                    env=os.environ | caches,
                    capture_output=True,
                    check=True,
                )
                cold.append(timed(solve))
                warm.append(timed(solve) if name in ("deap_policy", "evosax") else cold[-1])
        print_row(name, statistics.median(cold), statistics.median(warm))
