"""The default search to each task's threshold: its steps, and its seconds beside PPO and pycma.

`python -m benchmarks.thresholds steps` counts steps, `... seconds` times all three, and
`... compiled` gives the scores after ten seconds on compiled tasks.
"""

import argparse
import statistics
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

import deap_policy as dp
from benchmarks.harness import geometric_mean, peer, print_header, print_row


class Task(NamedTuple):
    """The return to reach, and the steps after which a run has failed."""

    goal: float
    most_steps: float


TASKS = {
    "InvertedPendulum-v5": Task(950, 1.2e5),
    "InvertedDoublePendulum-v5": Task(9100, 1.6e6),
    "LunarLander-v3": Task(200, 2.4e6),
    "LunarLanderContinuous-v3": Task(200, 2.4e6),
    "Reacher-v5": Task(-6, 6e6),
    "Swimmer-v5": Task(300, 1.6e6),
    "Hopper-v5": Task(3000, 8e6),
}

# These played no part in the making of the default search.
HELD_OUT = {
    "BipedalWalker-v3": Task(300, 2e6),
    "Walker2d-v5": Task(3500, 2e6),
    "Pusher-v5": Task(-30, 2e6),
}

COMPILED = ("Pendulum-v1", "MountainCar-v0", "Acrobot-v1", "FrozenLake-v1")


def solve(env: str, seed: int, workers: int | None, test_episodes: int) -> dp.Summary:
    """Train with no options but the goal."""
    goal, most_steps = (TASKS | HELD_OUT)[env]
    config = dp.Config(
        env=env,
        goal=goal,
        stop_steps=most_steps,
        seed=seed,
        workers=workers,
        test_episodes=test_episodes,
    )
    with tempfile.TemporaryDirectory() as out:
        return dp.train(config, out, verbose=False)


def count_steps(envs: Sequence[str], seeds: Sequence[int]) -> None:
    """Print the steps of each run, validation included, and its policy's test score."""
    columns = ["task", "seed", "steps to the goal", "steps of the run", "test score"]
    print_header("The default search, on one worker", columns)
    for env in envs:
        for seed in seeds:
            summary = solve(env, seed, workers=1, test_episodes=100)
            score = f"{summary['test']['mean']:.2f}"
            print_row(env, seed, summary["steps_to_goal"] or "-", summary["steps"], score)


def score_in_ten_seconds(envs: Sequence[str], seeds: Sequence[int]) -> None:
    """Print each run's mean over a thousand test episodes."""
    print_header("The default search for ten seconds", ["task", "seed", "steps", "test score"])
    for env in envs:
        for seed in seeds:
            config = dp.Config(env=env, seed=seed, stop_seconds=10, stop_when_solved=False)
            with tempfile.TemporaryDirectory() as out:
                steps = dp.train(config, out, verbose=False)["steps"]
                score = dp.evaluate_policy(out, episodes=1000).mean
            print_row(env, seed, steps, f"{score:.3f}")


def run(
    python: str,
    envs: Sequence[str] = tuple(TASKS),
    seeds: Sequence[int] = (0,),
    patience: float = 4,
) -> None:
    """Print median seconds to the goal. A peer is stopped after `patience` times our seconds."""
    print_header(
        "Seconds to the threshold", ["task", "ours", "PPO", "pycma", "ratio to the better"]
    )
    ratios = []
    with peer(python, "learners") as ask:
        for env in envs:
            summaries = [solve(env, seed, workers=None, test_episodes=1) for seed in seeds]
            if not all(each["seconds_to_goal"] for each in summaries):
                raise SystemExit(f"The default search has missed the goal on {env}.")
            ours = statistics.median(each["seconds_to_goal"] or 0 for each in summaries)
            cap, goal = patience * ours, (TASKS | HELD_OUT)[env].goal
            theirs = [
                statistics.median(ask(name, env, goal, seed, cap) or cap for seed in seeds)
                for name in ("ppo", "pycma")
            ]
            ratios.append(min(theirs) / ours)
            cells = [f"over {cap:.3g}" if each == cap else each for each in theirs]
            print_row(env, ours, *cells, f"over {patience:g}" if min(theirs) == cap else ratios[-1])
    print_row("geometric mean, at least", "", "", "", geometric_mean(ratios))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["steps", "seconds", "compiled"])
    parser.add_argument("envs", nargs="*")
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(5)))
    parser.add_argument("--patience", type=float, default=30, help="the cap on a peer's seconds")
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="the peers' Python")
    given = parser.parse_args()
    if given.measure == "steps":
        count_steps(given.envs or list(TASKS), given.seeds)
    elif given.measure == "compiled":
        score_in_ten_seconds(given.envs or COMPILED, given.seeds)
    else:
        run(given.peers, given.envs or list(TASKS), given.seeds, given.patience)
