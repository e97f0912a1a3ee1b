"""Teach a three-link swimmer to swim, with a linear policy. Needs the mujoco extra."""

import deap_policy as dp

PRESETS = {
    "tuned": dp.Config(
        env="Swimmer-v5",
        hidden=(),
        scaling="running",
        action_mapping="clip",
        algorithm="cma-es",
        settings={
            "population": 32,  # With 16, about one run in three stalls near a score of 50.
            "sigma": 0.3,
        },
        episodes=1,
        validation_episodes=8,
        stop_steps=1_920_000,
        stop_when_solved=False,
    ),
}

if __name__ == "__main__":
    dp.run_experiment(PRESETS, __doc__)
