"""Finds the mask of allowed actions, wherever an environment gives it."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from deap_policy.environments.generators import Info, reset
from deap_policy.environments.state import Env
from deap_policy.policies.actions import joined_mask, mask_size
from deap_policy.policies.spaces import Action, Observation
from deap_policy.support.errors import UsageError


class WithMask(gym.Wrapper[Observation, Action, Observation, Action]):
    """Makes each observation a pair of the environment's own and the action mask."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        size, own = mask_size(env.action_space), env.observation_space
        self.observation_space = spaces.Tuple([own, spaces.MultiBinary(size)])
        self._everything = np.ones(size, np.int8)
        self._is_observed = isinstance(own, spaces.Dict) and "action_mask" in own.spaces
        has_method = env.has_wrapper_attr("action_masks")
        self._method = env.get_wrapper_attr("action_masks") if has_method else None

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        """Return (observation, mask) and the info."""
        observation, info = reset(self.env, seed, options)
        return (observation, self._mask(observation, info)), info

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, Info]:
        """Step. No action follows an episode's last observation, so that needs no mask."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        mask = self._everything if terminated or truncated else self._mask(observation, info)
        return (observation, mask), reward, terminated, truncated, info  # type: ignore[return-value]

    def _mask(self, observation: Observation, info: Info) -> Observation:
        if self._is_observed:
            mask = observation["action_mask"]
        elif self._method is not None:
            mask = self._method()
        elif "action_mask" in info:
            mask = info["action_mask"]
        else:
            raise UsageError(
                'action_mask=True needs a mask from every reset and step: in info["action_mask"], '
                'as the part "action_mask" of a Dict observation, or from a method action_masks().'
            )
        return mask if isinstance(mask, np.ndarray) else joined_mask(mask)


def offers_mask(env: Env) -> bool:
    """Say whether `WithMask` would find a mask."""
    try:
        WithMask(env).reset(seed=0)
    except Exception:  # It has none, or is at fault in some other way.
        return False
    return True
