"""Land a spacecraft between two flags. Needs the box2d extra."""

import deap_policy as dp

PRESETS = {
    "tuned": dp.Config(
        env="LunarLander-v3",
        hidden=(8,),
        activation="tanh",
        scaling="none",
        algorithm="cma-es",
        settings={
            "population": 48,
            "sigma": 0.5,
        },
        episodes=5,
        training_steps=400,  # Hovering to the limit would eat most of the budget.
        validation_episodes=100,
        finalists=10,
        stop_steps=19_000_000,
        stop_when_solved=False,
    ),
}

if __name__ == "__main__":
    dp.run_experiment(PRESETS, __doc__)
