"""Teach a one-legged robot to hop, with a linear policy. Needs the mujoco extra."""

import deap_policy as dp

PRESETS = {
    # The ARS settings of Raffin's RL Baselines3 Zoo. Training cancels the survival bonus.
    "tuned": dp.Config(
        env="Hopper-v5",
        hidden=(),
        scaling="running",
        action_mapping="clip",
        algorithm="ars",
        settings={
            "learning_rate": 0.01,
            "sigma": 0.025,
            "population": 16,
            "parents": 4,
        },
        episodes=1,
        reward_offset=-1,
        validation_episodes=10,
        stop_steps=6_900_000,
    ),
}

if __name__ == "__main__":
    dp.run_experiment(PRESETS, __doc__)
