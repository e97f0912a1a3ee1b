"""Forward passes of torch modules, for the episodes in a runner's slots."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from deap_policy.layout import Layout
from deap_policy.support.gaussian import Vector


def trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    """Return the parameters that evolve."""
    return {name: value for name, value in module.named_parameters() if value.requires_grad}


class SingleRunner:
    """Calls the module as its author would, on one episode at a time. It runs anything."""

    slots = 1

    def __init__(self, module: nn.Module, layout: Layout, is_recurrent: bool, device: str) -> None:
        self._layout, self._is_recurrent, self._device = layout, is_recurrent, device
        self._module = module.to(device)
        self._parameters = [value.detach() for value in trainable(module).values()]
        module.requires_grad_(False)
        self._loaded: Vector | None = None
        self._state: Any = None

    def load(self, slot: int, weights: Vector) -> None:
        """Start an episode."""
        self._state = None
        if weights is not self._loaded:
            parts = self._layout.split(weights).values()
            for parameter, values in zip(self._parameters, parts, strict=True):
                parameter.copy_(torch.from_numpy(values))
            self._loaded = weights

    def forward(self, inputs: np.ndarray, live: np.ndarray) -> np.ndarray:
        """Return the outputs for the one row of inputs."""
        batch = torch.from_numpy(inputs).to(self._device, copy=True)  # The module may keep it.
        if self._is_recurrent:
            outputs, self._state = self._module.forward(batch, self._state)
        else:
            outputs = self._module.forward(batch)
        return outputs.numpy(force=True)  # type: ignore[no-any-return]


class BatchRunner:
    """Runs the module with every slot's weights in one pass, always of the same shape."""

    def __init__(self, module: nn.Module, layout: Layout, slots: int, device: str) -> None:
        self.slots, self._layout, self._device = slots, layout, device
        module.to(device)
        self._stacks = {
            name: value.new_zeros((slots, *value.shape))
            for name, value in trainable(module).items()
        }
        module.requires_grad_(False)

        def one(parameters: dict[str, Tensor], inputs: Tensor) -> Any:
            return torch.func.functional_call(module, parameters, (inputs,))[0]

        self._forward = torch.vmap(one)

    def load(self, slot: int, weights: Vector) -> None:
        """Start an episode in a slot."""
        parts = self._layout.split(weights).values()
        for stack, values in zip(self._stacks.values(), parts, strict=True):
            stack[slot].copy_(torch.from_numpy(values))

    def forward(self, inputs: np.ndarray, live: np.ndarray) -> np.ndarray:
        """Return the outputs of the live slots."""
        batch = torch.from_numpy(inputs).to(self._device, copy=True)
        outputs: np.ndarray = self._forward(self._stacks, batch).numpy(force=True)
        return outputs[live]
