"""Swing a two-link chain up above a line."""

import deap_policy as dp

PRESETS = {
    "tuned": dp.Config(
        env="Acrobot-v1",
        hidden=(32,),
        activation="tanh",
        scaling="none",
        algorithm="deep-ga",
        settings={
            "population": 4000,
            "parents": 40,
            "sigma": 0.3,
            "anneal_rate": 0.988,
            "elite_episodes": 120,
        },
        episodes=12,
        validation_episodes=1000,
        stop_steps=1_000_000_000,
        stop_when_solved=False,
    ),
}

if __name__ == "__main__":
    dp.run_experiment(PRESETS, __doc__)
