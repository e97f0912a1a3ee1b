"""Wrappers that gather figures over an episode's steps, and report them in `info`.

They are plain Python, so the compiler takes them along with the environment.
"""

import copy
from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np

from deap_policy.environments.generators import Info, reset
from deap_policy.environments.state import Env
from deap_policy.policies.spaces import Action, Observation
from deap_policy.support.errors import UsageError

# From the value so far and a step's new observation, action and reward to the next value.
Update = Callable[[float, Observation, Action, float], float]

REWARD_TOTALS = "reward_totals"


class Accumulate(gym.Wrapper[Observation, Action, Observation, Action]):
    """Changes nothing of an episode, but keeps one number in its `info`. See `accumulate`."""

    def __init__(self, env: Env, name: str, update: Update, start: float) -> None:
        super().__init__(env)
        self._name, self._update, self._start = name, update, start
        self._value = start

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        """Go back to the first value."""
        self._value = self._start
        return reset(self.env, seed, options)

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, Info]:
        """Step, and bring the value up to date."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._value = float(self._update(self._value, observation, action, reward))  # type: ignore[arg-type]
        return observation, reward, terminated, truncated, {**info, self._name: self._value}  # type: ignore[return-value]


def accumulate(name: str, update: Update, start: float = 0.0) -> Callable[[Env], Env]:
    """Return a wrapper that keeps a number over an episode, for `fitness=` or `behaviour=` to read.

    Args:
        name: The key under which `episode.info` has the number.
        update: A function of (value, observation, action, reward) that returns the next value. It
            is called after each step, with the observation that the step led to.
        start: The value at the start of an episode.
    """
    if not (isinstance(name, str) and callable(update) and isinstance(start, int | float)):
        raise UsageError(
            "accumulate takes a name, a function of (value, observation, action, reward), and "
            "perhaps a number to start from."
        )
    return partial(Accumulate, name=name, update=update, start=float(start))


def only_watches(wrapper: object) -> bool:
    """Say whether a wrapper is one of `accumulate`, without which a policy plays the same."""
    return isinstance(wrapper, partial) and wrapper.func is Accumulate


class SummedRewards(gym.Wrapper[Observation, Action, Observation, Action]):
    """Pays the sum of a vector of rewards, and keeps the total of each part in `info`."""

    def __init__(self, env: Env, parts: int) -> None:
        super().__init__(env)
        self._totals = np.zeros(parts)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        """Clear the totals."""
        self._totals = np.zeros(len(self._totals))
        return reset(self.env, seed, options)

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, Info]:
        """Step, and add up."""
        observation, rewards, terminated, truncated, info = self.env.step(action)
        parts = np.array(rewards, np.float64)
        self._totals = self._totals + parts
        info = {**info, REWARD_TOTALS: self._totals}
        return observation, float(parts.sum()), terminated, truncated, info


def reward_parts(env: Env) -> int:
    """Return how many values a reward has. MO-Gymnasium declares several by a `reward_space`."""
    if not env.has_wrapper_attr("reward_space"):
        return 1
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    reset(env, 0, None)
    return np.asarray(env.step(actions.sample())[1]).size  # A wrapper may have combined them.
