"""Any `nn.Module` as a network."""

import math
import pickle
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from deap_policy.layout import Layout, as_array, layout_for
from deap_policy.policies.networks.calling import Adapted, fit
from deap_policy.policies.networks.convolutions import ConvolutionalRunner
from deap_policy.policies.networks.copying import copy_of, loose_arrays, pickled
from deap_policy.policies.networks.interface import Network, Runner
from deap_policy.policies.networks.modules import Convolutional
from deap_policy.policies.networks.torch_runners import SingleRunner, batch_runner, trainable
from deap_policy.policies.spaces import Description
from deap_policy.support.errors import UsageError
from deap_policy.support.gaussian import Vector, add_noise
from deap_policy.support.seeding import globals_kept

_SMALL_NETWORK, _SMALL_INPUT = 10_000, 512


class TorchNetwork(Network):
    """A private copy of a module, in evaluation mode, checked against the spaces.

    Args:
        module: The module, which is never changed.
        shapes: The shapes in which it may take one observation; the first that works is kept.
        outputs: The number of outputs that the action space needs.
        recipe: The description of the built-in network, if the module is one.
        device: Where to run forward passes, if not on the CPU.
    """

    def __init__(
        self,
        module: nn.Module,
        shapes: Sequence[tuple[int, ...]],
        outputs: int,
        recipe: Description | None = None,
        device: str | None = None,
    ) -> None:
        self.recipe, self.device = recipe, device
        with globals_kept(seed=0), torch.no_grad():
            self.prototype, self.call = fit(module, shapes, outputs)
        if not trainable(self.prototype):  # Scripts that never train by gradient switch them off.
            for parameter in self.prototype.parameters():
                parameter.requires_grad_(parameter.is_floating_point())
        if not (parameters := trainable(self.prototype)):
            raise UsageError("The network has nothing to evolve: give it a trainable parameter.")
        self._layout = layout_for(tuple((name, tuple(p.shape)) for name, p in parameters.items()))
        # What the calls so far have written, such as a log of outputs, is no part of the network.
        before = dict(loose_arrays(module))
        self._loose = [
            name
            for name, value in loose_arrays(self.prototype)
            if name in before and _is_copy(value, before[name])
        ]

    @property
    def layout(self) -> Layout:
        """The parameters that evolve."""
        return self._layout

    @property
    def is_recurrent(self) -> bool:
        """Whether the module takes a state and returns the next."""
        return self.call.is_recurrent

    def draw(self, sigma: float, seed: int) -> Vector:
        """Draw weights with each layer's `reset_parameters`; add noise where that draws none."""
        scratch = copy_of(self.prototype)
        resettable: set[nn.Parameter] = set()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            for part in reversed(list(scratch.modules())):  # A parent's rule has the last word.
                if reset := getattr(part, "reset_parameters", None):
                    reset()
                    resettable.update(part.parameters())
        parameters = trainable(scratch)
        weights, own = self.layout.join(parameters), self.layout.join(trainable(self.prototype))
        noisy = add_noise(weights, sigma, seed)
        for name, where in self.layout.slices.items():
            # A reset passes over the weights behind a parametrization, such as `spectral_norm`.
            was_passed_over = (weights[where] == own[where]).all() and np.ptp(own[where]) > 0
            if was_passed_over or parameters[name] not in resettable:
                weights[where] = noisy[where]
        return weights

    def runner(self, most_slots: int) -> Runner:
        """Return a runner that batches episodes where that is quicker and gives the same."""
        if self.recipe and isinstance(self.prototype, Convolutional) and self.device is None:
            return ConvolutionalRunner(self.prototype, self.layout)
        single = SingleRunner(self.module(None), self.layout, self.device or "cpu")
        # On a CPU, batching saves only the cost of calls, which a large network does not notice.
        inputs = math.prod(self.call.shape)
        is_small = self.layout.size <= _SMALL_NETWORK and inputs <= _SMALL_INPUT
        is_traceable = not self.is_recurrent and self.call.dtype is not None
        if most_slots == 1 or not is_traceable or not (is_small or self.device):
            return single
        return batch_runner(self.module(None), self.layout, inputs, most_slots, single) or single

    def module(self, weights: Vector | None) -> Adapted:
        """Return a new module with these weights, which takes a batch of flattened observations."""
        module = copy_of(self.prototype)
        if weights is not None:
            parameters = trainable(module)
            for name, values in self.layout.split(weights).items():
                parameters[name].detach().numpy()[...] = values
        return Adapted(module, self.call).eval()

    def constants(self) -> dict[str, Tensor | np.ndarray]:
        """Return the buffers, the frozen parameters, and the arrays in plain attributes."""
        evolved = set(map(id, trainable(self.prototype).values()))
        state = {
            **{name: value for name, value in loose_arrays(self.prototype) if name in self._loose},
            **self.prototype.state_dict(keep_vars=True),
            **dict(self.prototype.named_buffers()),
        }
        return {
            name: value
            for name, value in state.items()
            if isinstance(value, Tensor | np.ndarray) and id(value) not in evolved
        }

    def load_constants(self, state: Mapping[str, ArrayLike]) -> None:
        """Take the constants that `state` has."""
        for name, constant in self.constants().items():
            if name in state:
                if np.shape(state[name]) != constant.shape:
                    raise UsageError(f"{name!r} must have the shape {tuple(constant.shape)}.")
                as_array(constant)[...] = as_array(state[name])

    def describe(self) -> Description:
        """Return the recipe of a built-in module, or the name and constants of a user's own."""
        return self.recipe or {"kind": "custom", "name": str(self), "constants": self.constants()}

    def __str__(self) -> str:
        return self.recipe["kind"].upper() if self.recipe else type(self.prototype).__name__

    def __getstate__(self) -> tuple[dict[str, object], bytes]:
        return vars(self) | {"prototype": None}, pickled(self.prototype)

    def __setstate__(self, state: tuple[dict[str, object], bytes]) -> None:
        vars(self).update(state[0], prototype=pickle.loads(state[1]))


def _is_copy(value: Tensor | np.ndarray, original: Tensor | np.ndarray) -> bool:
    ours, theirs = as_array(value), as_array(original)
    is_numeric = ours.dtype.kind in "fiub"
    return is_numeric and np.array_equal(ours, theirs, equal_nan=True)
