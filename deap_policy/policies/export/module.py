"""A policy as a self-contained torch module."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from deap_policy.policies.actions import ActionDecoder
from deap_policy.policies.blueprint import Blueprint
from deap_policy.policies.scaling import Scaling
from deap_policy.support.errors import UsageError
from deap_policy.support.gaussian import Vector


class PolicyModule(nn.Module):
    """Scaling, network and action mapping in one module. Its actions are never sampled.

    It takes a batch of observations: as they are for a Box or Discrete space, and after
    `gymnasium.spaces.flatten` for any other. It returns a batch of actions, or for a nested space
    one for each simple part. A policy with action masks takes a batch of those next. A recurrent
    policy then takes its state tensors, and returns them after the actions.

    Attributes:
        input_names: The names of the inputs that come before any state.
        action_names: The names of the action outputs.
    """

    def __init__(self, blueprint: Blueprint, weights: Vector, scaling: Scaling | None) -> None:
        super().__init__()
        self.network = blueprint.network.module(weights)
        self._observations = blueprint.observation_space
        self._decoder = ActionDecoder(blueprint.action_space, blueprint.action_mapping, torch)
        self._has_mask = blueprint.action_mask
        self.input_names = ["observation", "action_mask"] if self._has_mask else ["observation"]
        self.action_names = [head.name for head in self._decoder.heads]
        self._inputs = spaces.flatdim(self._observations)
        offset, scale = scaling or (np.zeros(1, np.float32), np.ones(1, np.float32))
        self.offset, self.scale = nn.Buffer(torch.tensor(offset)), nn.Buffer(torch.tensor(scale))
        self._is_recurrent = blueprint.network.is_recurrent
        self.eval().requires_grad_(False)
        if self._is_recurrent:
            self._state_form = pytree.tree_structure(
                self.network(torch.ones(1, self._inputs), None)[1]
            )

    def forward(self, observations: Tensor, *rest: Tensor) -> Tensor | tuple[Tensor, ...]:
        """Return the actions, followed by any state. With no state given, an episode starts."""
        if self._has_mask and not rest:
            raise UsageError("This policy needs action masks: pass them after the observations.")
        state = rest[1:] if self._has_mask else rest
        if isinstance(space := self._observations, spaces.Discrete):
            choices = torch.arange(int(space.start), int(space.start + space.n))
            observations = observations.reshape(-1, 1) == choices
        inputs = (observations.reshape(-1, self._inputs).float() - self.offset) * self.scale
        after: list[Tensor] = []
        if self._is_recurrent:
            before = pytree.tree_unflatten(state, self._state_form) if state else None
            outputs, nested = self.network(inputs, before)
            after = pytree.tree_leaves(nested)
        else:
            outputs = self.network(inputs)
        if self._has_mask:
            outputs = outputs.masked_fill(rest[0].logical_not(), -torch.inf)
        actions = [head.decode(outputs[:, head.outputs]) for head in self._decoder.heads]
        return (*actions, *after) if after or len(actions) > 1 else actions[0]

    def example_inputs(self, batch: int) -> tuple[Tensor, ...]:
        """Return inputs of the right shapes and types, with the state that starts an episode."""
        space = self._observations
        if isinstance(space, spaces.Discrete):
            observations = torch.full((batch,), int(space.start))
        elif isinstance(space, spaces.Box):
            observations = torch.from_numpy(np.ones((batch, *space.shape), space.dtype))
        else:
            observations = torch.ones(batch, self._inputs)
        mask = torch.ones(batch, self._decoder.size, dtype=torch.bool)
        inputs = (observations, mask) if self._has_mask else (observations,)
        state = self(*inputs)[len(self.action_names) :] if self._is_recurrent else ()
        return (*inputs, *map(torch.zeros_like, state))
