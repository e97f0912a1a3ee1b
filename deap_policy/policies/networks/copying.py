"""Copies and pickles of a user's module, also of the kinds that torch will not copy or pickle."""

import copy
import io
import pickle
from collections.abc import Callable, Iterator, Mapping

import cloudpickle
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from deap_policy.support.errors import UsageError, one_line

_REGISTRIES = frozenset(vars(nn.Module()))


def copy_of(module: nn.Module) -> nn.Module:
    """Return a deep copy."""
    # torch copies no tensor that was computed from parameters, as `weight_norm` keeps one.
    copies: dict[int, object] = {
        id(tensor): tensor.detach().clone()
        for _, tensor in loose_arrays(module)
        if isinstance(tensor, Tensor) and not tensor.is_leaf
    }
    try:
        for part in module.modules():  # A deep copy of TorchScript is tied to its original.
            if isinstance(part, torch.jit.ScriptModule):
                copies[id(part)] = torch.jit.load(_saved(part))
        return copy.deepcopy(module, copies)
    except (TypeError, RuntimeError, pickle.PicklingError) as error:
        raise UsageError(
            f"Cannot copy the network ({one_line(error)[:120]}): keep files, locks and "
            "environments out of its attributes."
        ) from error


def loose_arrays(module: nn.Module) -> Iterator[tuple[str, Tensor | np.ndarray]]:
    """Yield by name the tensors and arrays that a module holds but its `state_dict` leaves out."""
    registered = set(module.modules())

    def within(name: str, value: object) -> Iterator[tuple[str, Tensor | np.ndarray]]:
        if isinstance(value, Tensor | np.ndarray):
            yield name, value
        elif isinstance(value, nn.Module) and value not in registered:
            yield from value.state_dict(prefix=f"{name}.", keep_vars=True).items()
        elif isinstance(value, list | tuple | Mapping):
            for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                yield from within(f"{name}.{key}", item)

    for path, part in module.named_modules():
        for name in vars(part).keys() - _REGISTRIES:
            yield from within(f"{path}.{name}".lstrip("."), vars(part)[name])


def pickled(module: nn.Module) -> bytes:
    """Return the module as a pickle, for a worker."""
    file = io.BytesIO()
    _Pickler(file).dump(copy_of(module))
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: object) -> tuple[Callable[..., object], *tuple[object, ...]]:
        if isinstance(value, torch.jit.ScriptModule):
            return torch.jit.load, (_saved(value),)
        if isinstance(value, nn.Module) and parametrize.is_parametrized(value):
            return _blank, (type(value),), vars(value)
        return super().reducer_override(value)


def _saved(module: torch.jit.ScriptModule) -> io.BytesIO:
    torch.jit.save(module, file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def _blank(kind: type[nn.Module]) -> nn.Module:
    return kind.__new__(kind)
