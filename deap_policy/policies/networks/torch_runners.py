"""Forward passes of torch modules, for the episodes in a runner's slots."""

import warnings

import numpy as np
import torch
from torch import Tensor, nn

from deap_policy.layout import Layout
from deap_policy.policies.networks.calling import Adapted, State, answer
from deap_policy.support.gaussian import Vector, add_noise, standard_noise
from deap_policy.support.threads import one_thread


def trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    """Return the parameters that evolve."""
    return {name: value for name, value in module.named_parameters() if value.requires_grad}


def _freeze(module: nn.Module) -> None:
    for parameter in module.parameters():  # A TorchScript module has no `requires_grad_`.
        parameter.requires_grad_(False)


class SingleRunner:
    """Calls the module as its author would, on one episode at a time. It runs anything."""

    slots = 1

    def __init__(self, module: Adapted, layout: Layout, device: str) -> None:
        self._layout, self._call, self.device = layout, module.call, device
        self._module = module.network.to(device)
        self._parameters = [value.detach() for value in trainable(module).values()]
        _freeze(module)
        self._loaded: Vector | None = None
        self._state: State = None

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
        batch = torch.from_numpy(inputs).to(self.device, copy=True)  # The module may keep it.
        outputs, self._state = answer(self._module, self._call, batch, self._state)
        return outputs.numpy(force=True)


class BatchRunner:
    """Runs the module with every slot's weights in one pass, always of the same shape."""

    def __init__(
        self, module: nn.Module, layout: Layout, inputs: int, slots: int, device: str
    ) -> None:
        from torch.fx.experimental.proxy_tensor import make_fx

        self.slots, self._layout, self._device = slots, layout, device
        module.to(device)
        stacks = {name: p.new_zeros((slots, *p.shape)) for name, p in trainable(module).items()}
        self._stacks = list(stacks.values())
        _freeze(module)

        def one(parameters: dict[str, Tensor], row: Tensor) -> Tensor:
            return torch.func.functional_call(module, parameters, (row[None],))[0]

        # vmap spends 150 microseconds a call in Python. Its recorded operations take a sixth.
        example = torch.zeros(slots, inputs, device=device)
        graph = make_fx(lambda batch: torch.vmap(one)(stacks, batch))(example)
        self._forward = torch.jit.trace(graph, example, check_trace=False)

    def load(self, slot: int, weights: Vector) -> None:
        """Start an episode in a slot."""
        for stack, values in zip(self._stacks, self._layout.split(weights).values(), strict=True):
            stack[slot].copy_(torch.from_numpy(values))

    def forward(self, inputs: np.ndarray, live: np.ndarray) -> np.ndarray:
        """Return the outputs of the live slots."""
        batch = torch.from_numpy(inputs).to(self._device, copy=True)
        # The optimiser would change the rounding after some calls.
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            return self._forward(batch).numpy(force=True)[live]


def batch_runner(
    module: nn.Module, layout: Layout, inputs: int, slots: int, single: SingleRunner
) -> BatchRunner | None:
    """Return a batch runner, if the module allows one that agrees with `single`."""
    with warnings.catch_warnings(action="ignore"), one_thread():
        try:
            runner = BatchRunner(module, layout, inputs, slots, single.device)
        except Exception:  # Tracing fails in many ways, for example on a branch on a tensor.
            return None
        weights = add_noise(layout.initial(0), 0.01, 1)
        rows, first = standard_noise(slots * inputs, 2).reshape(slots, inputs), np.zeros(1, int)
        runner.load(0, weights)
        single.load(0, weights)
        agrees = np.allclose(
            runner.forward(rows, first), single.forward(rows[:1], first), 1e-3, 1e-4
        )
    return runner if agrees else None
