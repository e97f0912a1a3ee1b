"""Any `nn.Module` as a network."""

import inspect
import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from deap_policy.layout import Layout, layout_for
from deap_policy.policies.networks.convolutions import ConvolutionalRunner
from deap_policy.policies.networks.interface import Network, Runner
from deap_policy.policies.networks.modules import Convolutional
from deap_policy.policies.networks.torch_runners import SingleRunner, batch_runner, trainable
from deap_policy.support.errors import UsageError, one_line
from deap_policy.support.gaussian import Vector, add_noise
from deap_policy.support.seeding import globals_kept

_SMALL_NETWORK, _SMALL_INPUT = 10_000, 512


class Reshaping(nn.Module):
    """Feeds flattened observations to a module, in the shape that it takes."""

    def __init__(self, network: nn.Module, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.network, self.shape = network, shape

    def forward(self, inputs: Tensor, *state: Any) -> Any:
        """Return whatever the module returns."""
        return self.network(inputs.reshape(-1, *self.shape), *state)


class TorchNetwork(Network):
    """A private float32 copy of a module, in evaluation mode, checked against the spaces.

    Args:
        module: The module, which is never changed.
        shapes: The shapes in which it may take one observation; the first that works is kept.
        outputs: The number of outputs that the action space needs.
        recipe: The description of the built-in network, if the module is one.
        device: Where to run forward passes, if not on the CPU.
    """

    layout: Layout = layout_for(())
    is_recurrent: bool = False

    def __init__(
        self,
        module: nn.Module,
        shapes: Sequence[tuple[int, ...]],
        outputs: int,
        recipe: dict[str, Any] | None = None,
        device: str | None = None,
    ) -> None:
        self.recipe, self.device = recipe, device
        self.prototype = deepcopy(module).to("cpu", torch.float32).eval()
        with globals_kept(), torch.no_grad():
            self.shape, self.is_recurrent = _fit(self.prototype, shapes, outputs)
        parameters = trainable(self.prototype)
        if not parameters:
            raise UsageError("The network has nothing to evolve: give it a trainable parameter.")
        self.layout = layout_for(tuple((name, tuple(p.shape)) for name, p in parameters.items()))

    def draw(self, sigma: float, seed: int) -> Vector:
        """Draw weights with each layer's `reset_parameters`; add noise where there is none."""
        scratch = deepcopy(self.prototype)
        resettable: set[int] = set()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            for part in reversed(list(scratch.modules())):  # A parent's rule has the last word.
                if reset := getattr(part, "reset_parameters", None):
                    reset()
                    resettable.update(map(id, part.parameters()))
        noisy = add_noise(self.layout.join(trainable(scratch)), sigma, seed)
        parameters = trainable(scratch)
        weights = self.layout.join(parameters)
        for name, where in self.layout.slices.items():
            if id(parameters[name]) not in resettable:
                weights[where] = noisy[where]
        return weights

    def runner(self, most_slots: int) -> Runner:
        """Return a runner that batches episodes where that is quicker and gives the same."""
        if self.recipe and isinstance(self.prototype, Convolutional) and self.device is None:
            return ConvolutionalRunner(self.prototype, self.layout)
        single = SingleRunner(
            self.module(None), self.layout, self.is_recurrent, self.device or "cpu"
        )
        # On a CPU, batching saves only the cost of calls, which a large network does not notice.
        is_small = self.layout.size <= _SMALL_NETWORK and math.prod(self.shape) <= _SMALL_INPUT
        if most_slots == 1 or self.is_recurrent or not (is_small or self.device):
            return single
        inputs = math.prod(self.shape)
        return batch_runner(self.module(None), self.layout, inputs, most_slots, single) or single

    def module(self, weights: Vector | None) -> Reshaping:
        """Return a new module with these weights, which takes flattened observations."""
        module = deepcopy(self.prototype)
        if weights is not None:
            for name, values in self.layout.split(weights).items():
                module.get_parameter(name).detach().numpy()[...] = values
        return Reshaping(module, self.shape).eval()

    def constants(self) -> dict[str, Tensor]:
        """Return the buffers and frozen parameters."""
        evolved = set(map(id, trainable(self.prototype).values()))
        state = {
            **self.prototype.state_dict(keep_vars=True),
            **dict(self.prototype.named_buffers()),
        }
        return {k: v for k, v in state.items() if isinstance(v, Tensor) and id(v) not in evolved}

    def load_constants(self, state: Mapping[str, ArrayLike]) -> None:
        """Take the buffers and frozen parameters that `state` has."""
        for name, constant in self.constants().items():
            if name in state:
                if np.shape(state[name]) != constant.shape:
                    raise UsageError(f"{name!r} must have the shape {tuple(constant.shape)}.")
                constant.detach().copy_(torch.as_tensor(state[name]))

    def describe(self) -> dict[str, Any]:
        """Return the recipe of a built-in module, or the name and constants of a user's own."""
        return self.recipe or {"kind": "custom", "name": str(self), "constants": self.constants()}

    def __str__(self) -> str:
        return self.recipe["kind"].upper() if self.recipe else type(self.prototype).__name__


def _fit(
    module: nn.Module, shapes: Sequence[tuple[int, ...]], outputs: int
) -> tuple[tuple[int, ...], bool]:
    arguments = list(inspect.signature(module.forward).parameters.values())[1:2]
    positional = [a for a in arguments if a.kind is a.POSITIONAL_OR_KEYWORD]
    no_state = [None for argument in positional if argument.default is argument.empty]
    faults = []
    for shape in shapes:
        inputs = torch.linspace(0.1, 1, math.prod(shape)).reshape(1, *shape)
        try:
            results = [module(inputs.clone(), *no_state) for _ in range(3)]
            if is_recurrent := isinstance(results[0], tuple):
                module(inputs.clone(), results[0][1])
        except (RuntimeError, ValueError, TypeError, IndexError) as error:
            faults.append(f"fails on them ({one_line(error)})")
            continue
        first, *others = (result[0] if is_recurrent else result for result in results)
        if (found := tuple(getattr(first, "shape", ()))) != (1, outputs):
            faults.append(f"returns the shape {found} for a batch of one observation")
            continue
        if not all(torch.allclose(first, other, 0, 0, equal_nan=True) for other in others):
            raise UsageError(
                "The network answers the same observation differently each time: pass any state "
                "through forward(observations, state) -> (outputs, state), and use action_noise= "
                "for random actions."
            )
        return shape, is_recurrent
    sizes = ", ".join(map(str, shapes[0]))
    raise UsageError(
        f"The network must map observations of shape (batch, {sizes}) to outputs of shape "
        f"(batch, {outputs}), but it {faults[0]}. Nested observations arrive as one tensor, from "
        "gymnasium.spaces.flatten."
    )
