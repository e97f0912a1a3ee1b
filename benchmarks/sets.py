"""MAP-Elites beside pyribs, on one core each: the time to its score, and their overheads."""

import time

import numpy as np

import deap_policy as dp
from benchmarks.environments.descent import CELLS, HIGH, LOW, OFFSET, PLACE_AND_SPEED, Descent
from benchmarks.harness import peer, print_header, print_row
from deap_policy.engines.interface import Job, Rollout

GENERATIONS, SEEDS = 300, (0, 1, 2)  # Of 150 episodes each.


def landing(episode: dp.Episode) -> np.ndarray:
    """Return where it came down, and how fast."""
    return episode.last_observation[PLACE_AND_SPEED]


def illuminate(generations: int, seed: int) -> tuple[dp.Logbook, float, float]:
    """Return our Logbook, the seconds before its first generation, and those in the engine."""
    started = time.perf_counter()
    toolbox = dp.make_toolbox(
        Descent, hidden=[], behaviour=landing, episodes=1, sigma=1.0, seed=seed, workers=1
    )
    engine, setup, playing = toolbox.evaluator.engine, time.perf_counter() - started, [0.0]
    play = engine.play

    def timed_play(job: Job) -> Rollout:
        before = time.perf_counter()
        rollout = play(job)
        playing[0] += time.perf_counter() - before
        return rollout

    engine.play = timed_play  # type: ignore[method-assign]
    algorithm = dp.MAPElites(emitters=5, cells=CELLS, low=LOW, high=HIGH, offset=OFFSET)
    _, logbook = dp.evolve(algorithm, toolbox, generations - 1, verbose=False)
    return logbook, setup, playing[0]


def run(peers: str, seeds: tuple[int, ...] = SEEDS) -> None:
    """Print the table. Both sides first run a little, to compile what they keep between runs."""
    columns = ["seed", "pyribs' QD score", "ours", "pyribs, s", "ours to that score, s"]
    columns += ["times sooner", "pyribs' overhead, s", "ours, s", "share"]
    print_header(f"Quality diversity on Descent, {150 * GENERATIONS:,} episodes", columns)
    with peer(peers, "ribs_side") as ask:
        ask("illuminate", 5, 0)
        illuminate(5, 0)
        for seed in seeds:
            theirs = ask("illuminate", GENERATIONS, seed)
            logbook, setup, playing = illuminate(GENERATIONS, seed)
            past = (row["seconds"] for row in logbook if row["qd_score"] >= theirs["qd_score"])
            seconds, overhead = setup + next(past, np.inf), logbook[-1]["seconds"] - playing
            print_row(
                *(seed, theirs["qd_score"], logbook[-1]["qd_score"]),
                *(theirs["seconds"], seconds, theirs["seconds"] / seconds),
                *(theirs["overhead"], overhead, overhead / theirs["overhead"]),
            )
