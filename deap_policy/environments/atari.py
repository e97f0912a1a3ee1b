"""Atari games, with the standard preprocessing and a quick way back to a seed."""

import copy
from typing import Any

import gymnasium as gym

from deap_policy.support.errors import import_extra

MAX_STEPS = 27_000  # Half an hour of play, the usual limit.


def silence_banner() -> None:
    """Keep the emulator from printing its version in the middle of the generation table."""
    ale = import_extra("ale_py", "atari")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)


def preprocess(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """Four stacked 84 x 84 grey frames, four frames a step, up to 30 no-ops, unclipped scores."""
    return gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(_Rewinding(env)), 4)


class _Rewinding(gym.Wrapper[Any, Any, Any, Any]):
    """Restores a snapshot for a seed that it has seen, as a seeded reset reloads the whole game.

    A whole generation plays the same seeds, and the reload takes as long as a short episode.
    """

    _KEPT_SEEDS = 64

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._starts: dict[int, tuple[Any, Any, Any]] = {}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        game: Any = self.unwrapped
        if seed not in self._starts or options:
            result = self.env.reset(seed=seed, options=options)
            if seed is not None and not options:
                start = (
                    game.ale.cloneState(include_rng=True),
                    copy.deepcopy(game.np_random),
                    result,
                )
                self._starts = dict([*self._starts.items(), (seed, start)][-self._KEPT_SEEDS :])
            return result
        state, generator, result = self._starts[seed]
        game.ale.reset_game()  # A snapshot leaves out the last action, which sticky actions repeat.
        game.ale.restoreState(state)
        game.np_random = copy.deepcopy(generator)
        return result
