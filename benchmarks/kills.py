"""Kills a run of every algorithm at random moments, and checks that it ends as an unbroken one."""

import multiprocessing
import random
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import deap_policy as dp
from benchmarks.harness import print_header, print_row
from deap_policy.algorithms import checkpoints
from deap_policy.algorithms.registry import BUILT_IN

KILLS = 50
BASE = dp.Config(
    env="Pendulum-v1",
    hidden=(8,),
    settings={"population": 20},
    episodes=2,
    seed=0,
    generations=10**6,
)


def _train(config: dp.Config, out: Path) -> None:
    # Writing after every generation makes many kills land inside a write.
    checkpoints.SHORTEST_INTERVAL = checkpoints.INTERVAL_PER_COST = 0
    dp.train(config, out, verbose=False)


def _outcome(out: Path) -> Any:
    rows = [row | {"seconds": 0} for row in dp.load_logbook(out)]
    return rows, (out / "policy.safetensors").read_bytes()


def main() -> None:
    """Print, for each algorithm, whether the Logbook and the policy came out the same."""
    print_header(f"{KILLS} kills a run", ["algorithm", "generations", "same as unbroken"])
    with tempfile.TemporaryDirectory() as folder:  # Load everything, so that forks start at once.
        dp.train(
            replace(BASE, algorithm="novelty", generations=1, workers=1), folder, verbose=False
        )
    for algorithm in BUILT_IN:
        with tempfile.TemporaryDirectory() as folder:
            config, broken, whole = (
                replace(BASE, algorithm=algorithm),
                Path(folder, "a"),
                Path(folder, "b"),
            )
            for _ in range(KILLS):
                attempt = replace(config, workers=random.choice([1, 2]))
                process = multiprocessing.get_context("fork").Process(
                    target=_train, args=(attempt, broken)
                )
                process.start()
                time.sleep(random.uniform(0.02, 0.15))
                process.kill()
                process.join()
                assert process.exitcode == -9, "The run failed before it was killed."
            reached = (broken / "logbook.csv").read_text().count("\n")
            for out in (broken, whole):
                dp.train(replace(config, generations=reached + 3, workers=1), out, verbose=False)
            print_row(algorithm, reached, _outcome(broken) == _outcome(whole))


if __name__ == "__main__":
    main()
