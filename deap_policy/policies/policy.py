"""A trained policy, and its file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from deap_policy.policies.actor import Actor
from deap_policy.policies.blueprint import Blueprint, rebuild
from deap_policy.policies.members import read_member
from deap_policy.policies.scaling import Scaling
from deap_policy.policies.spaces import Action, Description, Observation
from deap_policy.support.errors import UsageError
from deap_policy.support.gaussian import Vector
from deap_policy.support.storage import PathLike, read_data, write_data

if TYPE_CHECKING:
    from torch import nn

FORMAT_VERSION = 2  # Version 2 adds action masks and named wrappers.
FILE_NAME = "policy.safetensors"  # In a run directory.

_ONLY_SLOT = np.zeros(1, np.int64)


class Policy:
    """Weights with all that gives them meaning. Get one from `toolbox.policy` or `load_policy`.

    Attributes:
        blueprint: The spaces, the network and the mapping to actions.
        weights: The evolved parameters, as one vector.
        scaling: What is done to observations before the network sees them, if anything.
        environment: The settings that build the environment it was trained in, as plain data.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        weights: Vector,
        scaling: Scaling | None,
        environment: Description,
    ) -> None:
        if not np.isfinite(weights).all():
            raise UsageError("These weights hold NaN or infinity: choose another individual.")
        self.blueprint, self.weights = blueprint, weights
        self.scaling, self.environment = scaling, environment
        self._actor = Actor(blueprint, 1)
        self.reset()

    def __reduce__(self) -> tuple[type["Policy"], tuple[object, ...]]:
        return Policy, (self.blueprint, self.weights, self.scaling, self.environment)

    def __repr__(self) -> str:
        return f"<Policy: {self.blueprint.network}, {len(self.weights):,} parameters>"

    def reset(self, seed: int | None = None) -> None:
        """Begin an episode: clear recurrent state, and seed sampled actions with its seed."""
        self._actor.start(0, self.weights, seed)

    def act(self, observation: Observation, mask: ArrayLike | None = None) -> Action:
        """Return the action for one observation, as `env.step` takes it.

        Args:
            observation: As the environment gives it.
            mask: For a policy trained with `action_mask=True`: 1 for each allowed action and 0 for
                the rest. By default the observation's own `action_mask`.
        """
        if self.blueprint.action_mask:
            if mask is None and isinstance(observation, Mapping):
                mask = observation.get("action_mask")
            if mask is None:
                raise UsageError(
                    "This policy was trained with action masks: call act(observation, mask)."
                )
            observation = (observation, mask)
        elif mask is not None:
            raise UsageError("This policy knows no masks: train it with action_mask=True.")
        self._actor.see(0, observation)
        [action] = self._actor.act(_ONLY_SLOT, self.scaling)
        if action is None:
            raise UsageError("The network's outputs are not finite: check the observation for NaN.")
        return action

    def save(self, path: PathLike) -> None:
        """Write the policy to one safetensors file, which holds no code."""
        contents = {
            "blueprint": self.blueprint.describe(),
            "weights": self.blueprint.network.layout.split(self.weights),
            "scaling": self.scaling and self.scaling._asdict(),
            "environment": self.environment,
        }
        # A file that needs nothing of version 2 stays open to older releases.
        is_plain = not self.blueprint.action_mask and self.environment.get("wrappers", []) == []
        write_data(path, "policy", 1 if is_plain else FORMAT_VERSION, contents)

    def to_module(self) -> "nn.Module":
        """Return an `nn.Module` from a batch of observations to a batch of actions."""
        from deap_policy.policies.export.module import PolicyModule

        return PolicyModule(self.blueprint, self.weights, self.scaling)

    def export(self, path: PathLike) -> None:
        """Write the policy as ONNX (`.onnx`), a `torch.export` program (`.pt2`) or C (`.h`)."""
        from deap_policy.policies.export.files import export

        export(self.blueprint, self.weights, self.scaling, path)


def as_policy(policy: Policy | PathLike) -> Policy:
    """Return a policy, given that or its path."""
    if not isinstance(policy, Policy | str | os.PathLike):
        raise UsageError(f"Pass a path or toolbox.policy(individual), not {type(policy)}.")
    return policy if isinstance(policy, Policy) else load_policy(policy)


def load_policy(
    path: PathLike, network: "nn.Module | None" = None, *, member: int | None = None
) -> Policy:
    """Load a policy file. This never runs code from it.

    Args:
        path: A file that `Policy.save` wrote, or a run directory.
        network: An instance of the module, if the policy was trained with one of your own.
        member: A row of `policies.csv`, for one of the set that a run has ended in.
    """
    path = Path(path).expanduser()
    if member is None:
        contents = read_data(path / FILE_NAME if path.is_dir() else path, "policy", FORMAT_VERSION)
    else:
        contents = read_member(path, member)
    blueprint = rebuild(contents["blueprint"], network)
    weights = blueprint.network.layout.join(contents["weights"])
    scaling = contents["scaling"] and Scaling(**contents["scaling"])
    return Policy(blueprint, weights, scaling, contents["environment"])
