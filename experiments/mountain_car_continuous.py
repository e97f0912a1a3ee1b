"""Drive a car up a hill on as little fuel as possible."""

import deap_policy as dp

PRESETS = {
    "tuned": dp.Config(
        env="MountainCarContinuous-v0",
        hidden=(32,),
        scaling="bounds",
        algorithm="deep-ga",
        settings={
            "population": 1000,
            "sigma": 0.2,
            "anneal_rate": 0.95,
            "elite_episodes": 80,
        },
        episodes=8,
        validation_episodes=1000,
        stop_steps=400_000_000,
        stop_when_solved=False,
    ),
}

if __name__ == "__main__":
    dp.run_experiment(PRESETS, __doc__)
