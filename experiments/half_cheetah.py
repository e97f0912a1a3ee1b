"""Teach a two-legged robot to run, with a linear policy. Needs the mujoco extra."""

import deap_policy as dp

PRESETS = {
    # The ARS settings of Raffin's RL Baselines3 Zoo. A gait shows in a quarter of an episode, which
    # makes the budget last for four times the updates.
    "tuned": dp.Config(
        env="HalfCheetah-v5",
        hidden=(),
        scaling="running",
        action_mapping="clip",
        algorithm="ars",
        settings={
            "learning_rate": 0.02,
            "sigma": 0.03,
            "population": 64,
            "parents": 4,
        },
        episodes=1,
        training_steps=250,
        validation_episodes=20,
        stop_steps=11_800_000,
    ),
}

if __name__ == "__main__":
    dp.run_experiment(PRESETS, __doc__)
