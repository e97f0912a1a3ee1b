"""Evolve a CNN to play an Atari game, such as --game Frostbite. Needs the atari extra."""

import argparse
import sys
from dataclasses import replace

import deap_policy as dp

# The network and settings of Such et al., whose billion frames are 250 million steps.
PUBLICATION = dp.Config(
    env="ALE/Frostbite-v5",
    env_kwargs={"repeat_action_probability": 0.0},
    max_steps=5000,
    network="cnn-such",
    algorithm="deep-ga",
    settings={
        "compact": True,
        "population": 1000,
        "parents": 20,
        "sigma": 0.002,
        "schedule": "constant",
        "candidates": 10,
        "elite_episodes": 30,
    },
    episodes=1,
    validation_episodes=30,
    test_episodes=200,
    stop_steps=250_000_000,
)

PRESETS = {
    # Half an hour: a smaller network and population, shorter episodes, and sticky actions.
    "laptop": replace(
        PUBLICATION,
        env_kwargs={},
        max_steps=1000,
        network="cnn",
        hidden=(128,),
        settings={
            **PUBLICATION.settings,
            "population": 100,
            "parents": 10,
            "sigma": 0.005,
            "candidates": 4,
            "elite_episodes": 4,
        },
        validation_episodes=10,
        test_episodes=100,
        stop_steps=None,
        stop_seconds=1800,
    ),
    "publication": PUBLICATION,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--game", default="Frostbite")
    chosen, sys.argv[1:] = parser.parse_known_args()
    env = f"ALE/{chosen.game}-v5"
    dp.run_experiment({name: replace(each, env=env) for name, each in PRESETS.items()}, __doc__)
