"""How time and memory grow with the population, the network and the generations. No peers."""

import gc
import tempfile
import threading
import tracemalloc
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

import deap_policy as dp
from benchmarks.harness import print_header, print_row, timed


class Still(gym.Env[np.ndarray, int]):
    """One step on an Atari-sized picture: all the cost is the network's."""

    observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space: Any = gym.spaces.Discrete(18)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        """Show a random picture."""
        super().reset(seed=seed)
        self.picture = self.np_random.integers(0, 256, (4, 84, 84), np.uint8)
        return self.picture, {}

    def step(self, action: int) -> Any:
        """Pay by the action, and end."""
        return self.picture, float((action + int(self.picture[0, 0, 0])) % 18), True, False, {}


def run(_: str = "") -> None:
    """Print the ratios of larger runs to usual ones, and what long runs hold on to."""
    print_header("Ten times the work (Deep GA on Pendulum)", ["run", "seconds", "ratio"])
    runs = {
        "1000 individuals, 161 parameters, 30 generations": (1000, 32, 30),
        "10 times the population": (10_000, 32, 30),
        "10 times the parameters": (1000, 322, 30),
        "10 times the generations": (1000, 32, 300),
    }
    # In turn, so that a drift in the machine's speed falls on all alike.
    seconds = np.median([[_seconds(*sizes) for sizes in runs.values()] for _ in range(7)], axis=0)
    for name, each in zip(runs, seconds, strict=True):
        print_row(name, each, each / seconds[0])
    print_header("Long and large runs", ["measure", "value"])
    _kept_per_generation()
    _level_workers()
    _compact()


def _seconds(size: int, width: int, generations: int) -> float:
    toolbox = dp.make_toolbox("Pendulum-v1", hidden=[width], seed=0)
    loop = partial(dp.eaDeepGA, toolbox=toolbox, parents=20, ngen=generations - 1, verbose=False)
    return timed(partial(loop, toolbox.population(size)))


def _kept_per_generation() -> None:
    toolbox, kept = dp.make_toolbox("Pendulum-v1", seed=0), []
    tracemalloc.start()
    for generations in (20, 220):
        _, logbook = dp.eaDeepGA(toolbox.population(100), toolbox, 10, generations, verbose=False)
        gc.collect()
        with_rows = tracemalloc.get_traced_memory()[0]
        logbook.clear()
        kept.append((with_rows, tracemalloc.get_traced_memory()[0]))
    tracemalloc.stop()
    total, beyond = (np.diff(kept, axis=0)[0] / 200).tolist()
    print_row("bytes kept a generation; without the Logbook", f"{total:.0f}; {beyond:.0f}")


def _usage() -> tuple[float, int]:
    """Return the resident megabytes and open files of this process and its children."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(p.memory_info().rss for p in family) / 1e6, sum(p.num_fds() for p in family)


def _level_workers() -> None:
    toolbox, seen = (
        dp.make_toolbox("LunarLander-v3", episodes=1, max_steps=60, seed=0, workers=2),
        {},
    )

    def note(_: Any, logbook: Any) -> None:
        if logbook[-1]["gen"] in (100, 600):
            seen[logbook[-1]["gen"]] = "{:.0f} MB, {} files".format(*_usage())

    dp.eaSimple(toolbox.population(10), toolbox, 0.2, 0.5, 600, verbose=False, callbacks=[note])
    toolbox.close()
    print_row("LunarLander on 2 workers: generation 100; generation 600", "; ".join(seen.values()))


def _compact() -> None:
    def deep_ga(size: int, parents: int, generations: int, **controls: Any) -> Any:
        toolbox = dp.make_toolbox(Still, "cnn-such", compact=True, episodes=1, seed=0, workers=2)
        options = {"verbose": False, "elite_episodes": 1, **controls}
        logbook = dp.eaDeepGA(toolbox.population(size), toolbox, parents, generations, **options)[1]
        toolbox.close()
        return logbook

    peak, finished = [0.0], threading.Event()

    def watch() -> None:
        while not finished.wait(0.2):
            try:
                peak.append(_usage()[0])
            except psutil.NoSuchProcess:
                continue

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        deep_ga(1000, 20, 4, checkpoint=(path := Path(folder, "run")))
        finished.set()
        print_row("1000 x 4 M parameters: peak MB over all processes", max(peak))
        print_row("its checkpoint, MB", path.stat().st_size / 1e6)
    times = np.diff(deep_ga(40, 4, 104).select("seconds"))
    ratio = float(np.median(times[97:104]) / np.median(times[1:8]))
    print_row("40 x 4 M parameters: time of generations 98-104 over that of 2-8", ratio)
