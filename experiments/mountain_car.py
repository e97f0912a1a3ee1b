"""Drive an underpowered car up a hill."""

import deap_policy as dp

PRESETS = {
    # Nadeem's network, episodes and ten generations. The other settings are ours.
    "deep-ga": dp.Config(
        env="MountainCar-v0",
        hidden=(256,),
        scaling="bounds",
        algorithm="deep-ga",
        settings={
            "population": 2000,
            "parents": 20,
            "sigma": 0.1,
            "schedule": "constant",
        },
        episodes=3,
        generations=9,
        stop_when_solved=False,
    ),
    "tuned": dp.Config(
        env="MountainCar-v0",
        hidden=(32,),
        scaling="bounds",
        algorithm="deep-ga",
        settings={
            "population": 2000,
            "sigma": 0.3,
            "anneal_rate": 0.95,
            "elite_episodes": 160,
        },
        episodes=16,
        validation_episodes=1000,
        stop_steps=300_000_000,
        stop_when_solved=False,
    ),
}

if __name__ == "__main__":
    dp.run_experiment(PRESETS, __doc__)
