"""Keeps MuJoCo's troubles inside the episode that they arise in. It never imports MuJoCo first."""

import math
import sys
import warnings
from collections.abc import Callable
from typing import SupportsFloat

from deap_policy.environments.generators import Info
from deap_policy.environments.state import Env, Value
from deap_policy.policies.spaces import Action, Observation

Step = Callable[[Action], tuple[Observation, SupportsFloat, bool, bool, Info]]

_FAILURE = (None, math.nan, True, False)


def route_warnings() -> None:
    """Left alone, MuJoCo prints each warning, and appends it to a file in the working directory."""
    if (mujoco := sys.modules.get("mujoco")) and mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(_warn)


def guarded_step(env: Env) -> Step:
    """Return the step of an instance that has been reset, in which failed physics pays NaN.

    MuJoCo starts an unstable simulation again from its first pose, and the episode would go on.
    """
    mujoco = sys.modules.get("mujoco")
    data: Value = vars(env.unwrapped).get("data")
    if mujoco is None or not isinstance(data, mujoco.MjData):
        return env.step
    kinds = mujoco.mjtWarning
    blow_ups = data.warning.number[int(kinds.mjWARN_BADQPOS) : int(kinds.mjWARN_BADQACC) + 1]

    def step(action: Action) -> tuple[Observation, SupportsFloat, bool, bool, Info]:
        try:
            result = env.step(action)
        except mujoco.FatalError:
            return *_FAILURE, {}
        return (*_FAILURE, {}) if any(blow_ups.tolist()) else result

    return step


def _warn(text: str) -> None:
    kind = DeprecationWarning if "deprecated" in text else RuntimeWarning
    warnings.warn(text.partition(" Time =")[0], kind, stacklevel=1)  # So it is shown only once.
