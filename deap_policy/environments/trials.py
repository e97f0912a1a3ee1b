"""Short episodes of random actions, which can be compared and which check what comes back."""

import copy
import inspect
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from deap_policy.environments.generators import drawn_from, global_draws, seeded
from deap_policy.environments.making import Environment
from deap_policy.environments.state import Env, Path, State, Value, differences, layers, own_state
from deap_policy.policies.actions import ActionDecoder
from deap_policy.policies.observations import Misfit, reader_for, shown
from deap_policy.policies.spaces import Action, Observation
from deap_policy.support.errors import EpisodeError, UsageError

# A trial stops at any of these pairs of steps and seconds, so a slow simulator takes few steps.
_ENOUGH = ((2, 0.15), (128, 0.01))

_STEP = ("observation", "reward", "terminated", "truncated", "info")


@contextmanager
def blamed_on(seed: int) -> Iterator[None]:
    """Add the episode's seed to whatever the block raises."""
    try:
        yield
    except (UsageError, EpisodeError):
        raise
    except Exception as error:
        raise EpisodeError(f"The episode of seed {seed} raised {error!r}") from error


class Played(NamedTuple):
    """A trial episode.

    Attributes:
        start: What the environment held after its reset.
        globals_at_start: The global generators at that time.
        rows: Each flattened observation, followed by the reward that came with it.
        drawn: The generators that it drew from.
    """

    start: State
    globals_at_start: State
    rows: np.ndarray
    drawn: set[Path]

    def equals(self, rows: np.ndarray) -> bool:
        """Say whether another episode's rows are exactly these."""
        return np.array_equal(self.rows, rows, equal_nan=True)


@dataclass
class Trial:
    """Plays trial episodes of up to `steps` steps, all with the same stream of actions."""

    environment: Environment
    steps: int

    def play(self, env: Env, seed: int, *, sets_length: bool = False) -> Played:
        """Play one episode. With `sets_length`, stop in good time, and keep to that length."""
        with seeded(seed):
            before, episode = global_draws(), self.rows(env, seed)
            rows, start, globals_at_start = [next(episode)], own_state(env), global_draws()
            began = time.perf_counter()
            for steps, row in enumerate(episode, 1):
                rows.append(row)
                seconds = time.perf_counter() - began
                if sets_length and any(steps >= n and seconds > s for n, s in _ENOUGH):
                    self.steps = steps
                    break
            drawn = drawn_from(env, seed) | differences(before, global_draws())
            return Played(start, globals_at_start, np.array(rows), drawn)

    def rows(self, env: Env, seed: int) -> Iterator[np.ndarray]:
        """Reset and step, and yield each of `Played.rows` as it comes."""
        _check_reset(env)
        actions, space = RandomActions(self.environment, 0), self.environment.observation_space
        read, inputs = reader_for(space), np.zeros(spaces.flatdim(space), np.float32)
        has_masks, reward, has_ended = self.environment.action_mask, 0.0, False
        with blamed_on(seed):
            observation, _ = _unpack_reset(env.reset(seed=seed))
            for step in range(self.steps + 1):
                try:
                    read(observation[0] if has_masks else observation, inputs)
                except Misfit as misfit:
                    if not has_ended:
                        raise misfit.refusal(space) from None
                yield np.append(inputs, np.asarray(reward).astype(float))
                if has_ended or step == self.steps:
                    return
                observation, reward, has_ended = checked_step(env, actions.after(observation))


class RandomActions:
    """Draws actions, among those that any mask allows."""

    def __init__(self, environment: Environment, seed: int) -> None:
        self._space = copy.deepcopy(environment.action_space)
        self._space.seed(seed)
        self._decoder = ActionDecoder(self._space, "clip") if environment.action_mask else None

    def after(self, observation: Observation) -> Action:
        """Return an action for an observation as the environment gave it."""
        if self._decoder is None:
            return self._space.sample()
        merits = 1 + self._space.np_random.random((1, self._decoder.size))
        return next(iter(self._decoder(merits * self._decoder.allowed_by(observation[1]))))


def checked_step(env: Env, action: Action) -> tuple[Observation, float, bool]:
    """Take a step, and return its observation, its reward and whether the episode has ended."""
    try:
        result: Value = env.step(action)
    except ValueError as error:  # A wrapper was the first to unpack it.
        if "expected 5, got 4" not in str(error):
            raise
        result = (None,) * 4
    if not isinstance(result, tuple | list) or len(result) != len(_STEP):
        is_old = isinstance(result, tuple | list) and len(result) == 4
        came = "the four values of the old Gym interface" if is_old else shown(result)
        raise UsageError(f"The environment's step must return ({', '.join(_STEP)}), not {came}.")
    observation, reward, terminated, truncated, _ = result
    if isinstance(reward, dict) or isinstance(terminated, dict):
        raise UsageError(
            "The environment's step answers for several agents: wrap it so that it shows one "
            "agent's observation and reward, and plays the others itself."
        )
    if reward is None or isinstance(reward, str) or not _is_single(reward):
        raise UsageError(
            f"The environment's reward must be one number, not {shown(reward)}: return one, or "
            "declare a vector of objectives with self.reward_space, as MO-Gymnasium does."
        )
    if not (_is_single(terminated) and _is_single(truncated)):
        raise UsageError("The environment's terminated and truncated must each be True or False.")
    return observation, reward, bool(terminated or truncated)


def _is_single(value: Value) -> bool:
    return type(value) in (bool, float) or math.prod(np.shape(value)) == 1


def _check_reset(env: Env) -> None:
    for layer in layers(env):
        parameters = inspect.signature(layer.reset).parameters.values()
        if not any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in parameters):
            raise UsageError(
                f"{type(layer).__name__} has the old Gym interface: define "
                "reset(self, *, seed=None, options=None), and return (observation, info)."
            )


def _unpack_reset(result: Value) -> tuple[Observation, object]:
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    if not is_pair or isinstance(result[1], int | float | np.number):
        raise UsageError(
            f"The environment's reset must return (observation, info), not {shown(result)}."
        )
    return result[0], result[1]
