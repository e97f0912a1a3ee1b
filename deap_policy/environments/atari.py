"""Atari games, with the standard preprocessing and a quick way back to a seed."""

import copy
import importlib
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, cast

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from deap_policy.support.errors import import_extra

if TYPE_CHECKING:
    from ale_py import ALEState, AtariEnv

MAX_STEPS = 27_000  # Half an hour of play, the usual limit.

_MOST_NO_OPS = 30
_KEPT_SEEDS = 64

_Action = int | np.ndarray
_Info = dict[str, object]
_Game = gym.Env[np.ndarray, _Action]


def register_games(env_id: str) -> None:
    """Import the emulator, which registers its games, if an id may be one of them."""
    if env_id.startswith("ALE/") or "NoFrameskip" in env_id:
        import_extra("ale_py", "atari")
    elif env_id.endswith(("-v0", "-v4")) and env_id not in gym.registry:  # Such as Pong-v4.
        with suppress(ImportError):
            importlib.import_module("ale_py")


def is_game(spec: EnvSpec) -> bool:
    """Say whether the emulator plays this environment."""
    return str(spec.entry_point).startswith("ale_py.")


def takes_preprocessing(spec: EnvSpec, kwargs: Collection[str], has_wrappers: bool) -> bool:
    """Say whether this is a game whose frames the user has not seen to."""
    if not is_game(spec) or {"frameskip", "obs_type", "sound_obs"} & set(kwargs):
        return False
    # A NoFrameskip id exists to be wrapped. The other old ids skip frames in a way of their own.
    return spec.namespace == "ALE" or ("NoFrameskip" in spec.name and not has_wrappers)


def silence_banner() -> None:
    """Keep the emulator from printing its version in the middle of the generation table."""
    ale = import_extra("ale_py", "atari")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)


def preprocess(env: _Game) -> _Game:
    """Four stacked 84 x 84 grey frames, four frames a step, up to 30 no-ops, unclipped scores."""
    can_wait = cast("AtariEnv", env.unwrapped).get_action_meanings()[0] == "NOOP"
    if isinstance(env.action_space, gym.spaces.Box):
        env = gym.wrappers.TransformAction(env, _joystick, env.action_space)
    frames = gym.wrappers.AtariPreprocessing(_Rewinding(env), _MOST_NO_OPS if can_wait else 0)
    return gym.wrappers.FrameStackObservation(frames, 4)


def _joystick(action: _Action) -> np.ndarray:
    """Return a continuous action. Gymnasium's no-op is the number 0, here a joystick at rest."""
    return np.full(3, action, np.float32)


class _Start(NamedTuple):
    emulator: "ALEState"
    generator: np.random.Generator
    observation: np.ndarray
    info: _Info


class _Rewinding(gym.Wrapper[np.ndarray, _Action, np.ndarray, _Action]):
    """Restores a snapshot for a seed that it has seen, as a seeded reset reloads the whole game.

    A whole generation plays the same seeds, and the reload takes as long as a short episode.
    """

    def __init__(self, env: _Game) -> None:
        super().__init__(env)
        self._starts: dict[int, _Start] = {}

    def reset(
        self, *, seed: int | None = None, options: _Info | None = None
    ) -> tuple[np.ndarray, _Info]:
        if seed is None or options:
            return self.env.reset(seed=seed, options=options)
        game = cast("AtariEnv", self.unwrapped)
        if start := self._starts.get(seed):
            game.ale.reset_game()  # A snapshot lacks the last action, which sticky actions repeat.
            game.ale.restoreState(start.emulator)
            game.np_random = copy.deepcopy(start.generator)
        else:
            first = self.env.reset(seed=seed)
            emulator = game.ale.cloneState(include_rng=True)
            start = _Start(emulator, copy.deepcopy(game.np_random), *first)
            self._starts = dict([*self._starts.items(), (seed, start)][-_KEPT_SEEDS:])
        return start.observation, dict(start.info)
