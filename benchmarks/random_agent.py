"""The test score of uniformly random actions: `random_agent.py ENV MAX_STEPS`."""

import statistics
import sys

from deap_policy.environments.making import Env, resolve
from deap_policy.evaluation.seeds import TEST_SEEDS


def play(env: Env, seed: int, max_steps: int) -> float:
    """Return the total reward of one episode."""
    env.reset(seed=seed)
    env.action_space.seed(seed)
    total = 0.0
    for _ in range(max_steps):
        _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        total += float(reward)
        if terminated or truncated:
            break
    return total


if __name__ == "__main__":
    game = resolve(sys.argv[1]).make()
    scores = [play(game, seed, int(sys.argv[2])) for seed in TEST_SEEDS[:100]]
    print(f"{statistics.fmean(scores):.1f} ± {statistics.pstdev(scores):.1f}")
