"""The meaning of a policy: flatten, scale, forward, decode."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from deap_policy.policies.actions import ActionDecoder
from deap_policy.policies.blueprint import Blueprint
from deap_policy.policies.scaling import Scaling
from deap_policy.support.errors import UsageError
from deap_policy.support.gaussian import Vector

_ACTION_STREAM = 1  # Keeps action noise independent of the environment's use of the same seed.


class Actor:
    """Acts in several episodes at once, each in a slot with weights of its own.

    Attributes:
        inputs: Each slot's latest observation, flattened and not yet scaled.
    """

    def __init__(self, blueprint: Blueprint, most_slots: int) -> None:
        self._space = blueprint.observation_space
        self._noise = blueprint.action_noise
        self._decode = ActionDecoder(blueprint.action_space, blueprint.action_mapping)
        self._runner = blueprint.network.runner(most_slots)
        self.slots = self._runner.slots
        self.inputs = np.zeros((self.slots, spaces.flatdim(self._space)), np.float32)
        self._shape = self._space.shape if isinstance(self._space, spaces.Box) else None
        self._shaped_inputs = self.inputs.reshape(self.slots, *self._shape or (-1,))
        self._generators: list[Any] = [None] * self.slots

    def start(self, slot: int, weights: Vector, seed: int | None) -> None:
        """Begin an episode in a slot. The seed matters only to sampled actions."""
        self._runner.load(slot, weights)
        if self._noise:
            entropy = None if seed is None else [seed, _ACTION_STREAM]
            self._generators[slot] = np.random.default_rng(entropy)

    def see(self, slot: int, observation: Any) -> None:
        """Take a slot's next observation."""
        if type(observation) is np.ndarray and observation.shape == self._shape:
            self._shaped_inputs[slot] = observation
            return
        try:
            flat: Any = spaces.flatten(self._space, observation)
            self.inputs[slot] = flat.reshape(self.inputs.shape[1])
        except (ValueError, TypeError, KeyError, IndexError) as error:
            shown = " ".join(repr(observation).split())[:80]
            raise UsageError(
                f"The observation {shown} does not fit the observation space {self._space}: "
                "pass one observation, as reset() or step() returns it first."
            ) from error

    def act(self, live: np.ndarray, scaling: Scaling | None) -> Sequence[Any]:
        """Return the action of each live slot, or None where its outputs are not finite."""
        inputs = self.inputs if scaling is None else (self.inputs - scaling.offset) * scaling.scale
        outputs = self._runner.forward(inputs, live)
        if self._noise:
            noise = np.array([self._decode.draw_noise(self._generators[slot]) for slot in live])
            outputs = outputs + self._noise * noise
        if math.isfinite(np.vdot(outputs, outputs)):  # The quickest test that all are finite.
            return self._decode(outputs)
        sound = np.isfinite(outputs).all(1)
        actions = self._decode(np.where(sound[:, None], outputs, 0))
        return [action if ok else None for action, ok in zip(actions, sound, strict=True)]
