"""Recognises a user's `nn.Sequential` as an `MLP`, which runs quicker and compiles."""

from dataclasses import replace

from torch import nn

from deap_policy.policies.networks.mlp import MLP, Dense
from deap_policy.policies.networks.modules import ACTIVATIONS


def as_mlp(module: nn.Module, chooses_one: bool) -> MLP | None:
    """Return the MLP that acts exactly as `module` does, if there is one.

    Args:
        module: The user's module.
        chooses_one: Whether the action is one choice among all outputs. Only then can a closing
            Softmax be left out.
    """
    if type(module) is not nn.Sequential or any(map(_is_altered, module.modules())):
        return None
    parts = [pair for pair in module.named_modules(remove_duplicate=False) if pair[0]]
    if chooses_one and parts and type(parts[-1][1]) is nn.Softmax:
        parts.pop()
    names = {kind: name for name, kind in ACTIVATIONS.items()}
    layers: list[Dense] = []
    for name, part in parts:
        if type(part) is nn.Linear:
            fan_out, fan_in = part.weight.shape
            layers.append(Dense(name, fan_in, fan_out, "none", part.bias is not None))
        elif type(part) in names and layers and layers[-1].activation == "none":
            layers[-1] = replace(layers[-1], activation=names[type(part)])
        else:
            return None
    mlp = MLP(tuple(layers))
    # Frozen or shared parameters make the two lists differ.
    trainable = [name for name, value in module.named_parameters() if value.requires_grad]
    return mlp if layers and trainable == list(mlp.layout.shapes) else None


def _is_altered(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))
