"""Swing a pendulum up, and hold it there."""

import deap_policy as dp

PRESETS = {
    # Nadeem's network, episodes and ten generations. The other settings are ours.
    "deep-ga": dp.Config(
        env="Pendulum-v1",
        hidden=(256,),
        scaling="none",
        algorithm="deep-ga",
        settings={
            "population": 5000,
            "parents": 20,
            "sigma": 0.3,
            "anneal_rate": 0.8,
        },
        episodes=3,
        generations=9,
        validation_episodes=300,
        finalists=100,
    ),
    "tuned": dp.Config(
        env="Pendulum-v1",
        hidden=(16, 16, 16),
        activation="tanh",
        scaling="none",
        algorithm="deep-ga",
        settings={
            "population": 1000,
            "sigma": 0.4,
            "anneal_rate": 0.98,
            "elite_episodes": 128,
        },
        episodes=32,
        validation_episodes=1000,
        stop_steps=1_300_000_000,
    ),
}

if __name__ == "__main__":
    dp.run_experiment(PRESETS, __doc__)
