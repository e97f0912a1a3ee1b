"""Finds out how a user's module wants to be called, by calling it."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributions, nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from deap_policy.policies.networks.copying import copy_of
from deap_policy.support.errors import UsageError, one_line

State = Any  # Whatever a recurrent module returns as its state.

_TORCH_ERRORS = (RuntimeError, ValueError, TypeError, IndexError, AttributeError, AssertionError)
_NOT_STATES = ("mask", "action")


@dataclass(frozen=True)
class Call:
    """How a module is called, and how its answer is read.

    Attributes:
        shape: The shape of one observation.
        outputs: The number of outputs for one observation.
        dtype: The type of its inputs; None for a float32 NumPy array.
        has_batch_axis: Whether observations come with a first axis that counts them.
        takes_batches: Whether that axis may be longer than 1.
        place: Where in a returned tuple the outputs are.
        is_recurrent: Whether it takes a state, and returns the next one last.
    """

    shape: tuple[int, ...]
    outputs: int
    dtype: torch.dtype | None = torch.float32
    has_batch_axis: bool = True
    takes_batches: bool = True
    place: int | None = None
    is_recurrent: bool = False


class Adapted(nn.Module):
    """Makes a module map a float32 batch of flattened observations to a batch of outputs."""

    def __init__(self, network: nn.Module, call: Call) -> None:
        super().__init__()
        self.network, self.call = network, call

    def forward(self, inputs: Tensor, state: State = None) -> Tensor | tuple[Tensor, State]:
        """Return the outputs, and with them the next state if the module is recurrent."""
        if self.call.takes_batches or self.call.is_recurrent or inputs.shape[0] == 1:
            outputs, state = answer(self.network, self.call, inputs, state)
            return (outputs, state) if self.call.is_recurrent else outputs
        if torch.compiler.is_compiling():  # A loop would fix the size of an export's batch.
            return torch.vmap(self._one)(inputs)
        return torch.stack(list(map(self._one, inputs)))

    def _one(self, row: Tensor) -> Tensor:
        return answer(self.network, self.call, row)[0][0]


def answer(
    module: nn.Module, call: Call, inputs: Tensor, state: State = None
) -> tuple[Tensor, State]:
    """Return a module's float32 [observation, output], and its next state."""
    given = _as_taken(inputs, call)
    outputs = module(given, state) if call.is_recurrent else module(given)
    if call.place is not None:
        outputs, state = outputs[call.place], outputs[-1]
    if type(outputs) is not Tensor:
        outputs = _deciding_values(outputs)
    if outputs.ndim != 2:
        outputs = outputs.reshape(-1, call.outputs)
    return outputs if outputs.dtype is torch.float32 else outputs.float(), state


def _as_taken(inputs: Tensor, call: Call) -> Tensor | np.ndarray:
    inputs = inputs.reshape((-1, *call.shape) if call.has_batch_axis else call.shape)
    if call.dtype is torch.float32:
        return inputs
    return inputs.numpy(force=True) if call.dtype is None else inputs.to(call.dtype)


def _deciding_values(result: object) -> object:
    """Return for a distribution the outputs whose action is its likeliest."""
    match result:
        case distributions.Categorical() | distributions.Bernoulli():
            return result.logits
        case distributions.Normal() | distributions.MultivariateNormal():
            return result.mean
        case distributions.Independent():
            return _deciding_values(result.base_dist)
    return result


class _Unfit(Exception):
    """A way of calling a module does not work. The message is a clause that says why."""


def fit(
    module: nn.Module, shapes: Sequence[tuple[int, ...]], outputs: int
) -> tuple[nn.Module, Call]:
    """Return a private copy of a module, in evaluation mode, and the way to call it.

    Args:
        module: The user's module, which is never changed.
        shapes: The shapes in which it may take one observation; the first that works is kept.
        outputs: The number of outputs that the action space needs.
    """
    single = copy_of(module).to("cpu", torch.float32).eval()
    forms: list[tuple[nn.Module, torch.dtype | None]] = [(single, torch.float32)]
    if any(parameter.dtype is torch.float64 for parameter in module.parameters()):
        double = copy_of(module).cpu().eval()
        forms += [(double, torch.float64), (double, torch.float32)]
    forms.append((single, None))
    faults = []
    for (private, dtype), shape in product(forms, shapes):
        try:
            call = _way_to_call(private, Call(shape, outputs, dtype))
        except _Unfit as fault:
            faults.append(fault)
            continue
        _check_ownership(private, call, module)
        return private, call
    sizes = ", ".join(map(str, shapes[0]))
    raise UsageError(
        f"The network must map float32 observations of shape (batch, {sizes}) to a tensor of shape "
        f"(batch, {outputs}), but it {faults[0]}. Categories arrive one-hot, and nested "
        "observations as one tensor, from gymnasium.spaces.flatten."
    )


def _way_to_call(module: nn.Module, call: Call) -> Call:
    """Return the call with a batch axis or, for a module written for one observation, without."""
    bare = replace(call, has_batch_axis=False, takes_batches=False)
    try:
        call = _read_answer(module, call)
    except _Unfit as fault:
        try:
            return _read_answer(module, bare)
        except _Unfit:
            raise fault from None
    # A module may run on a batch of one and yet be wrong on it, as with Softmax(dim=0).
    stirred, rows = copy_of(module), torch.randn(8, math.prod(call.shape))
    for parameter in stirred.parameters():
        parameter.add_(0.1 * torch.randn_like(parameter))

    def one_by_one(call: Call) -> Tensor:
        return torch.cat([answer(stirred, call, row.clone())[0] for row in rows])

    try:
        alone = one_by_one(call)
    except _TORCH_ERRORS:  # It takes only real observations.
        return call
    with suppress(*_TORCH_ERRORS):
        together = answer(stirred, call, rows.clone())[0]
        if together.shape == alone.shape and torch.allclose(together, alone, 1e-2, 1e-3, True):
            return call
    with suppress(_Unfit, *_TORCH_ERRORS):
        alone, call = one_by_one(bare := _read_answer(module, bare)), bare
    if call.outputs > 1 and (alone == alone[0, 0]).all():
        raise _Unfit(
            "works across the batch, and so gives the same outputs for every observation: "
            "use Softmax(dim=-1), not dim=0"
        )
    return replace(call, takes_batches=False)


def _read_answer(module: nn.Module, call: Call) -> Call:
    """Return the call, completed with what the module's answer shows."""
    inputs = torch.linspace(0.1, 1, math.prod(call.shape))
    given = _as_taken(inputs.clone(), call)
    takes_state, needs_state = _state_argument(module)
    try:
        result = module(given, None) if needs_state else module(given)
    except _TORCH_ERRORS as error:
        if needs_state:
            raise _Unfit(
                f"fails on them and a first state of None ({one_line(error)[:160]}): write "
                "forward(observations, state) -> (outputs, state), and let None start an episode"
            ) from error
        raise _Unfit(f"fails on them ({one_line(error)[:160]})") from error
    if isinstance(result, tuple | list) and result:
        candidates = result[:-1] if takes_state else result
        call = replace(call, place=_place(candidates, call.outputs), is_recurrent=takes_state)
    elif needs_state:
        raise _Unfit("takes a second argument and returns no state: return (outputs, state)")
    elif fault := _fault_of(result, call.outputs):
        raise _Unfit(f"returns {fault}")
    try:
        (first, state), *others = (answer(module, call, inputs.clone()) for _ in range(3))
        answer(module, call, inputs.clone(), state)
    except _TORCH_ERRORS as error:
        raise _Unfit(f"fails on its next call ({one_line(error)[:160]})") from error
    if not all(torch.allclose(first, other, 0, 0, equal_nan=True) for other, _ in others):
        raise UsageError(
            "The network answers the same observation differently each time: pass any state "
            "through forward(observations, state) -> (outputs, state), and use action_noise= "
            "for random actions."
        )
    return call


def _state_argument(module: nn.Module) -> tuple[bool, bool]:
    """Say whether `forward` has a second argument that could be a state, and whether it must."""
    if isinstance(module.forward, torch.ScriptMethod):
        declared = module.forward.schema.arguments[2:3]
        return bool(declared), any(not argument.has_default_value() for argument in declared)
    for second in list(inspect.signature(module.forward).parameters.values())[1:2]:
        if second.kind is second.POSITIONAL_OR_KEYWORD:
            is_required = second.default is second.empty
            is_optional = second.default is None and not second.name.endswith(_NOT_STATES)
            return is_required or is_optional, is_required
        return second.kind is second.VAR_POSITIONAL, False
    return False, False


def _place(results: Sequence[object], outputs: int) -> int:
    """Return where the outputs are among several results, such as (logits, value) or (mean, sd)."""
    faults = [_fault_of(result, outputs) for result in results]
    if None not in faults:
        raise _Unfit(f"returns a tuple that holds {' and '.join(map(str, faults))}")
    if outputs == 1 and faults.count(None) > 1:
        raise _Unfit("returns a tuple in which any number could be the action: return that alone")
    return faults.index(None)


def _fault_of(result: object, outputs: int) -> str | None:
    if not isinstance(result := _deciding_values(result), Tensor):
        return f"a value of the type {type(result).__name__}, not a tensor"
    if result.numel() != outputs or (result.ndim == 2 and result.shape[0] != 1):
        return f"the shape {tuple(result.shape)} for a batch of one observation"
    return None


class _ParametersUsed(TorchFunctionMode):
    """Collects the parameters that torch's functions are given."""

    def __init__(self) -> None:
        super().__init__()
        self.found: set[nn.Parameter] = set()

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        leaves = pytree.tree_leaves((args, kwargs))
        self.found.update(leaf for leaf in leaves if isinstance(leaf, nn.Parameter))
        return function(*args, **kwargs or {})


def _check_ownership(private: nn.Module, call: Call, original: nn.Module) -> None:
    """Refuse a module that computes with weights which would neither evolve nor be saved."""
    with _ParametersUsed() as used:
        answer(private, call, torch.ones(math.prod(call.shape)))
    strays = used.found - set(private.parameters())
    if strays & set(original.parameters()):
        raise UsageError(
            "A copy of the network still calls the original's layers, through a lambda or a hook: "
            "call them from forward or another method."
        )
    if any(parameter.requires_grad for parameter in strays):
        raise UsageError(
            "The network uses layers that its parameters() do not list, so they could not evolve: "
            "keep them in an nn.ModuleList, ModuleDict or ParameterList, not a plain list or dict."
        )
