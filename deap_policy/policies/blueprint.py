"""Everything about a policy except what it learns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, TypedDict, Unpack

from gymnasium import spaces

from deap_policy.policies.actions import ACTION_MAPPINGS, ActionDecoder, mask_size
from deap_policy.policies.networks.interface import Network
from deap_policy.policies.networks.mlp import ACTIVATIONS, MLP, Dense
from deap_policy.policies.networks.recurrent import GATES, RNN
from deap_policy.policies.spaces import (
    Description,
    Space,
    describe_space,
    input_size,
    is_image,
    rebuild_space,
)
from deap_policy.support.errors import (
    UsageError,
    check_choice,
    check_count,
    check_memory,
    check_number,
    one_line,
)

if TYPE_CHECKING:
    from torch import nn

# The built-in networks, with their default hidden widths.
NETWORKS = {"mlp": (32,), "gru": (16,), "lstm": (16,), "cnn": (64,), "cnn-such": (512,)}


@dataclass(frozen=True)
class _CNN:
    """The arguments of a `Convolutional`, which only torch can build."""

    arguments: Description


_Form: TypeAlias = "nn.Module | Network | _CNN"


@dataclass(frozen=True)
class Blueprint:
    """The spaces, the network between them, and how its outputs become actions."""

    observation_space: Space
    action_space: Space
    network: Network
    action_mapping: str
    action_noise: float
    action_mask: bool = False

    def check_fit(self, observation_space: Space, action_space: Space) -> None:
        """Refuse the spaces of an environment that the policy cannot play."""
        own, given = input_size(self.observation_space), input_size(observation_space)
        if own != given or action_space != self.action_space:
            raise UsageError(
                f"The policy maps {own} inputs to {self.action_space}, "
                f"not {given} to {action_space}: use the environment that "
                "it was trained in."
            )

    def describe(self) -> Description:
        """Return the blueprint as plain data."""
        return {
            "observation_space": describe_space(self.observation_space),
            "action_space": describe_space(self.action_space),
            "network": self.network.describe(),
            "action_mapping": self.action_mapping,
            "action_noise": self.action_noise,
            "action_mask": self.action_mask,
        }


class Choices(TypedDict, total=False):
    """What a user may choose of a blueprint. See `make_toolbox`."""

    network: "str | _Form | None"
    hidden: Sequence[int] | None
    activation: str | None
    action_mapping: str | None
    action_noise: float
    action_mask: bool
    device: str | None


def design(
    observation_space: Space,
    action_space: Space,
    network: "str | _Form | None" = None,
    *,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    action_mapping: str | None = None,
    action_noise: float = 0.0,
    action_mask: bool = False,
    device: str | None = None,
) -> Blueprint:
    """Check a user's choices against the spaces, and fill in the rest. See `make_toolbox`."""
    if network is None:
        network = "cnn" if is_image(observation_space) else "mlp"
    action_mapping = action_mapping or ("tanh" if isinstance(network, str) else "clip")
    check_choice("action_mapping", action_mapping, ACTION_MAPPINGS)
    noise = check_number("action_noise", action_noise, 0)
    if action_mask:
        mask_size(action_space)
    outputs = ActionDecoder(action_space, action_mapping).size
    if isinstance(network, str):
        network = _built_in(network, observation_space, outputs, hidden, activation or "relu")
    elif hidden is not None or activation is not None:
        raise UsageError("hidden= and activation= shape a built-in network: drop them or network=.")
    runnable = _runnable(network, observation_space, action_space, device)
    return Blueprint(observation_space, action_space, runnable, action_mapping, noise, action_mask)


def redesign(
    trained: Blueprint, observations: Space, actions: Space, **choices: Unpack[Choices]
) -> Blueprint:
    """Do what `design` does, for weights that were trained with a blueprint.

    What the user leaves open is taken from it. Another network would give the weights another
    meaning, and is refused.
    """
    trained.check_fit(observations, actions)
    known, stored = trained.network, trained.network.describe()
    if all(choices.get(name) is None for name in ("network", "hidden", "activation")):
        choices["network"] = known if stored["kind"] == "custom" else _described(stored)
    choices["action_mapping"] = choices.get("action_mapping") or trained.action_mapping
    choices["action_mask"] = choices.get("action_mask") or trained.action_mask
    blueprint = design(observations, actions, **choices)
    forms = [repr({**n.describe(), "constants": None}) for n in (known, blueprint.network)]
    if forms[0] != forms[1]:
        raise UsageError(
            f"start was trained as {known}, not as {blueprint.network}: "
            "leave out network=, hidden= and activation= to use its own."
        )
    return blueprint


def rebuild(description: Description, module: "nn.Module | None" = None) -> Blueprint:
    """Build a described blueprint again. A user's own network needs its `module`."""
    observations = rebuild_space(description["observation_space"])
    actions = rebuild_space(description["action_space"])
    stored = description["network"]
    if module is None and stored["kind"] == "custom":
        raise UsageError(
            f"This policy's network is your own {stored['name']!r}, and files hold no code: "
            "load it in Python with load_policy(path, network=...)."
        )
    network = _runnable(_described(stored) if module is None else module, observations, actions)
    network.load_constants(stored.get("constants", {}))
    mapping, noise = description["action_mapping"], description["action_noise"]
    has_masks = description.get("action_mask", False)
    return Blueprint(observations, actions, network, mapping, noise, has_masks)


def _described(stored: Description) -> MLP | RNN | _CNN:
    if stored["kind"] == "mlp":
        return MLP(tuple(Dense(**layer) for layer in stored["layers"]))
    return RNN(stored["kind"], tuple(stored["widths"])) if stored["kind"] in GATES else _CNN(stored)


def _built_in(
    kind: str, space: Space, outputs: int, hidden: Iterable[int] | None, activation: str
) -> MLP | RNN | _CNN:
    check_choice("network", kind, NETWORKS)
    check_choice("activation", activation, ACTIVATIONS[1:])
    hidden = NETWORKS[kind] if hidden is None else hidden
    if isinstance(hidden, str) or not isinstance(hidden, Iterable):
        raise UsageError(f"hidden must be a list of widths, such as [32] or [], not {hidden!r}.")
    widths = [input_size(space), *(check_count("Each width in hidden", w) for w in hidden), outputs]
    if kind.startswith("cnn"):
        if not is_image(space):
            raise UsageError(f'A CNN needs pictures, not observations of {space}: use "mlp".')
        brightest = 255 if space.dtype == "uint8" else 1
        settings = {"shape": space.shape, "activation": activation, "brightest": brightest}
        return _CNN({"kind": kind, "widths": widths[1:], **settings})
    if kind in GATES and len(widths) == 2:
        raise UsageError(f'network="{kind}" needs a hidden width, such as hidden=[16].')
    network = RNN(kind, tuple(widths)) if kind in GATES else MLP.of(widths, activation)
    check_memory(f"The {network}", 16 * network.layout.size, "use smaller hidden layers")
    return network


def _runnable(
    form: _Form, observations: Space, actions: Space, device: str | None = None
) -> Network:
    """Return the quickest network that computes `form`: one without torch where it can."""
    inputs, outputs = input_size(observations), ActionDecoder(actions, "clip").size
    if isinstance(form, MLP | RNN):
        if not form.connects(inputs, outputs):
            raise UsageError("The policy's layers do not fit its spaces: copy the file again.")
        if device is None:
            return form

    import torch

    from deap_policy.policies.networks.modules import Convolutional, built
    from deap_policy.policies.networks.sequential import as_mlp
    from deap_policy.policies.networks.torch_network import TorchNetwork

    shapes: list[tuple[int, ...]] = [(inputs,)]
    module, recipe = form.prototype if isinstance(form, TorchNetwork) else form, None
    if isinstance(form, _CNN):
        module, recipe = built(partial(Convolutional, **form.arguments)), form.arguments
    elif isinstance(form, MLP | RNN):
        module, recipe = form.module(None), form.describe()
    if not isinstance(module, torch.nn.Module):
        raise UsageError(
            f"network must be an nn.Module instance or one of {list(NETWORKS)}, not {module!r}."
        )
    if recipe is None and isinstance(observations, spaces.Box) and len(observations.shape) > 1:
        shapes.insert(0, observations.shape)
    if device is not None:
        try:
            torch.zeros(1, device=device).cpu()
        except (RuntimeError, AssertionError) as error:
            reason = one_line(error)[:120]
            raise UsageError(f"torch cannot use {device!r} ({reason}): drop device=.") from error
    network = TorchNetwork(module, shapes, outputs, recipe, device)
    if device is None and len(network.call.shape) == 1:
        return as_mlp(network.prototype, isinstance(actions, spaces.Discrete)) or network
    return network
