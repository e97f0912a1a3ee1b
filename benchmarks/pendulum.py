"""Rollouts of Pendulum on the compiled engine. This suite needs no peers."""

from functools import partial

import deap_policy as dp
from benchmarks.harness import median_seconds, print_header, print_row


def run(_: str = "") -> None:
    """Print millions of steps a second, through `toolbox.map`."""
    print_header("Pendulum, million steps a second", ["network", "1000 x 3", "50 x 100"])
    for width in (32, 256):
        rates = []
        for size, episodes in ((1000, 3), (50, 100)):
            toolbox = dp.make_toolbox("Pendulum-v1", hidden=[width], episodes=episodes, seed=0)
            score = partial(toolbox.map, toolbox.evaluate, toolbox.population(size))
            score()
            rates.append(toolbox.evaluator.steps / median_seconds(score, budget=1) / 1e6)
        print_row(f"3-{width}-1", *rates)


if __name__ == "__main__":
    run()
