"""Balance a pole on a cart, as the article and the paper do."""

from dataclasses import replace

import deap_policy as dp

# Kaplesh's settings, but with a sigma that shrinks as the best near the goal.
CROSS_ENTROPY = dp.Config(
    env="CartPole-v1",
    hidden=(32,),
    scaling="none",
    algorithm="cross-entropy",
    settings={
        "around_centre": True,
        "population": 50,
        "parents": 10,
        "sigma": 0.5,
        "schedule": "adaptive",
        "cxpb": 0.2,
        "mutpb": 0.5,
    },
    episodes=100,
    generations=100,
    stop_average=400,
    stop_when_solved=False,
    table="generations",
)

PRESETS = {
    "cross-entropy": CROSS_ENTROPY,
    # As published. Its table counts every step twice, so its goal of 400 is 200 real steps.
    "article": replace(
        CROSS_ENTROPY, settings={**CROSS_ENTROPY.settings, "schedule": "constant"}, stop_average=200
    ),
    # Nadeem's network, episodes and ten generations. The population, parents and sigma are ours.
    "deep-ga": dp.Config(
        env="CartPole-v1",
        max_steps=5000,
        hidden=(128,),
        scaling="none",
        algorithm="deep-ga",
        settings={
            "population": 1000,
            "parents": 20,
            "sigma": 0.1,
            "schedule": "constant",
        },
        episodes=3,
        generations=9,
        validation_episodes=300,
    ),
}

if __name__ == "__main__":
    dp.run_experiment(PRESETS, __doc__)
