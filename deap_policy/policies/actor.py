"""The meaning of a policy: flatten, scale, forward, mask, decode."""

import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from deap_policy.policies.actions import ActionDecoder
from deap_policy.policies.blueprint import Blueprint
from deap_policy.policies.observations import Misfit, reader_for
from deap_policy.policies.scaling import Scaling
from deap_policy.policies.spaces import Action, Observation
from deap_policy.support.gaussian import Vector

_FLOAT32 = np.dtype(np.float32)
_ACTION_STREAM = 1  # Keeps action noise independent of the environment's use of the same seed.


def noise_generator(seed: int | None) -> np.random.Generator:
    """Return the generator from which the episode of a seed samples its actions."""
    return np.random.default_rng(None if seed is None else [seed, _ACTION_STREAM])


class Actor:
    """Acts in several episodes at once, each in a slot with weights of its own.

    Attributes:
        inputs: Each slot's latest observation, flattened and not yet scaled.
        see: Takes a slot and its next observation; with action masks, (observation, mask).
    """

    def __init__(self, blueprint: Blueprint, most_slots: int) -> None:
        self._space = blueprint.observation_space
        self._noise = blueprint.action_noise
        self._decode = ActionDecoder(blueprint.action_space, blueprint.action_mapping)
        self._runner = blueprint.network.runner(most_slots)
        self._read = reader_for(self._space)
        self.slots = self._runner.slots
        self.inputs = np.zeros((self.slots, spaces.flatdim(self._space)), np.float32)
        self._rows = list(self.inputs)
        self._shape = self._space.shape if isinstance(self._space, spaces.Box) else None
        self._shaped_inputs = self.inputs.reshape(self.slots, *self._shape or (-1,))
        self._generators: dict[int, np.random.Generator] = {}
        self._has_masks = blueprint.action_mask
        self._allowed = np.ones((self.slots, self._decode.size), bool)
        self.see = self._see_with_mask if self._has_masks else self._see

    def start(self, slot: int, weights: Vector, seed: int | None) -> None:
        """Begin an episode in a slot. The seed matters only to sampled actions."""
        self._runner.load(slot, weights)
        if self._noise:
            self._generators[slot] = noise_generator(seed)

    def act(self, live: np.ndarray, scaling: Scaling | None) -> Sequence[Action | None]:
        """Return the action of each live slot, or None where its outputs decide none."""
        inputs = self.inputs if scaling is None else (self.inputs - scaling.offset) * scaling.scale
        outputs = self._runner.forward(inputs, live)
        if self._noise:
            noise = np.array([self._decode.draw_noise(self._generators[slot]) for slot in live])
            outputs = outputs + self._noise * noise
        are_finite = math.isfinite(np.vdot(outputs, outputs))  # The quickest test of all of them.
        if self._has_masks:
            outputs = np.where(self._allowed[live], outputs, -np.inf)
        if are_finite:
            return self._decode(outputs)
        sound = self._decode.are_sound(outputs)
        actions = self._decode(np.where(sound[:, None], outputs, 0))
        return [action if ok else None for action, ok in zip(actions, sound, strict=True)]

    def _see(self, slot: int, observation: Observation) -> None:
        if (
            type(observation) is np.ndarray
            and observation.shape == self._shape
            and (observation.dtype is _FLOAT32 or observation.dtype.kind in "fiub")
        ):
            self._shaped_inputs[slot] = observation
            return
        try:
            self._read(observation, self._rows[slot])
        except Misfit as misfit:
            raise misfit.refusal(self._space) from None

    def _see_with_mask(self, slot: int, pair: Observation) -> None:
        observation, mask = pair
        self._see(slot, observation)
        self._allowed[slot] = self._decode.allowed_by(mask)
