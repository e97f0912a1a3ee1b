"""Everything about a policy except what it learns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gymnasium import spaces

from deap_policy.policies.actions import ACTION_MAPPINGS, ActionDecoder
from deap_policy.policies.networks.interface import Network
from deap_policy.policies.networks.mlp import ACTIVATIONS, MLP, Dense
from deap_policy.policies.networks.recurrent import GATES, RNN
from deap_policy.policies.spaces import Space, describe_space, input_size, is_image, rebuild_space
from deap_policy.support.errors import (
    UsageError,
    check_choice,
    check_count,
    check_memory,
    check_number,
    one_line,
)

# The built-in networks, with their default hidden widths.
NETWORKS = {"mlp": (32,), "gru": (16,), "lstm": (16,), "cnn": (64,), "cnn-such": (512,)}


class Recipe(dict[str, Any]):
    """The arguments of a built-in `Convolutional`."""


@dataclass(frozen=True)
class Blueprint:
    """The spaces, the network between them, and how its outputs become actions."""

    observation_space: Space
    action_space: Space
    network: Network
    action_mapping: str
    action_noise: float

    def check_fit(self, observation_space: Space, action_space: Space) -> None:
        """Refuse the spaces of an environment that the policy cannot play."""
        own, given = input_size(self.observation_space), input_size(observation_space)
        if own != given or action_space != self.action_space:
            raise UsageError(
                f"The policy maps {own} inputs to {self.action_space}, "
                f"not {given} to {action_space}: use the environment that "
                "it was trained in."
            )

    def describe(self) -> dict[str, Any]:
        """Return the blueprint as plain data."""
        return {
            "observation_space": describe_space(self.observation_space),
            "action_space": describe_space(self.action_space),
            "network": self.network.describe(),
            "action_mapping": self.action_mapping,
            "action_noise": self.action_noise,
        }


def design(
    observation_space: Space,
    action_space: Space,
    network: Any = None,
    *,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    action_mapping: str | None = None,
    action_noise: float = 0.0,
    device: str | None = None,
) -> Blueprint:
    """Check a user's choices against the spaces, and fill in the rest. See `make_toolbox`."""
    if network is None:
        network = "cnn" if is_image(observation_space) else "mlp"
    is_built_in = isinstance(network, str)
    action_mapping = action_mapping or ("tanh" if is_built_in else "clip")
    check_choice("action_mapping", action_mapping, ACTION_MAPPINGS)
    outputs = ActionDecoder(action_space, action_mapping).size
    if is_built_in:
        network = _built_in(network, observation_space, outputs, hidden, activation or "relu")
    elif hidden is not None or activation is not None:
        raise UsageError("hidden= and activation= shape a built-in network: drop them or network=.")
    if not isinstance(network, MLP | RNN) or device is not None:
        network = _through_torch(network, observation_space, action_space, device)
    noise = check_number("action_noise", action_noise, 0)
    return Blueprint(observation_space, action_space, network, action_mapping, noise)


def redesign(trained: Blueprint, observations: Space, actions: Space, **choices: Any) -> Blueprint:
    """Do what `design` does, for weights that were trained with a blueprint.

    What the user leaves open is taken from it. Another network would give the weights another
    meaning, and is refused.
    """
    trained.check_fit(observations, actions)
    known: Any = trained.network
    if all(choices[name] is None for name in ("network", "hidden", "activation")):
        stored = known.describe()
        choices["network"] = known.prototype if stored["kind"] == "custom" else _described(stored)
    choices["action_mapping"] = choices["action_mapping"] or trained.action_mapping
    blueprint = design(observations, actions, **choices)
    forms = [repr({**n.describe(), "constants": None}) for n in (known, blueprint.network)]
    if forms[0] != forms[1]:
        raise UsageError(
            f"start was trained as {known}, not as {blueprint.network}: "
            "leave out network=, hidden= and activation= to use its own."
        )
    return blueprint


def _described(stored: dict[str, Any]) -> MLP | RNN | Recipe:
    if stored["kind"] == "mlp":
        return MLP(tuple(Dense(**layer) for layer in stored["layers"]))
    return (
        RNN(stored["kind"], tuple(stored["widths"])) if stored["kind"] in GATES else Recipe(stored)
    )


def rebuild(description: dict[str, Any], module: Any = None) -> Blueprint:
    """Build a described blueprint again. A user's own network needs its `module`."""
    observations = rebuild_space(description["observation_space"])
    actions = rebuild_space(description["action_space"])
    stored = description["network"]
    network: Any
    if module is not None:
        network = _through_torch(module, observations, actions)
        network.load_constants(stored.get("constants", {}))
    elif stored["kind"] == "custom":
        raise UsageError(
            f"This policy's network is your own {stored['name']!r}, and files hold no code: "
            "load it in Python with load_policy(path, network=...)."
        )
    elif stored["kind"] == "mlp":
        network = _described(stored)
        fan_ins = [layer.inputs for layer in network.layers] + [ActionDecoder(actions, "clip").size]
        if fan_ins != [input_size(observations)] + [layer.outputs for layer in network.layers]:
            raise UsageError("The policy's layers do not fit its spaces: copy the file again.")
    elif stored["kind"] in GATES:
        network = _described(stored)
        ends = (input_size(observations), ActionDecoder(actions, "clip").size)
        if (network.widths[0], network.widths[-1]) != ends or len(network.widths) < 3:
            raise UsageError("The policy's layers do not fit its spaces: copy the file again.")
    else:
        network = _through_torch(Recipe(stored), observations, actions)
    mapping, noise = description["action_mapping"], description["action_noise"]
    return Blueprint(observations, actions, network, mapping, noise)


def _built_in(
    kind: str, space: Space, outputs: int, hidden: Any, activation: str
) -> MLP | RNN | Recipe:
    check_choice("network", kind, NETWORKS)
    check_choice("activation", activation, ACTIVATIONS[1:])
    hidden = NETWORKS[kind] if hidden is None else hidden
    if isinstance(hidden, str) or not hasattr(hidden, "__iter__"):
        raise UsageError(f"hidden must be a list of widths, such as [32] or [], not {hidden!r}.")
    widths = [input_size(space), *(check_count("Each width in hidden", w) for w in hidden), outputs]
    if kind.startswith("cnn"):
        if not is_image(space):
            raise UsageError(f'A CNN needs pictures, not observations of {space}: use "mlp".')
        brightest = 255 if space.dtype == "uint8" else 1
        settings = {"shape": space.shape, "activation": activation, "brightest": brightest}
        return Recipe(kind=kind, widths=widths[1:], **settings)
    mlp = MLP.of(widths, activation)
    check_memory(f"An {mlp}", 16 * mlp.layout.size, "use smaller hidden layers")
    if kind == "mlp":
        return mlp
    if len(widths) == 2:
        raise UsageError(f'network="{kind}" needs a hidden width, such as hidden=[16].')
    return RNN(kind, tuple(widths))


def _through_torch(module: Any, observations: Space, actions: Space, device: Any = None) -> Network:
    import torch

    from deap_policy.policies.networks.modules import Convolutional, built
    from deap_policy.policies.networks.sequential import as_mlp
    from deap_policy.policies.networks.torch_network import TorchNetwork

    shapes: list[tuple[int, ...]] = [(input_size(observations),)]
    recipe = None
    if isinstance(module, MLP | RNN):
        module, recipe = module.module(None), module.describe()
    elif isinstance(module, Recipe):
        module, recipe = built(partial(Convolutional, **module)), module
    elif not isinstance(module, torch.nn.Module):
        raise UsageError(
            f"network must be an nn.Module instance or one of {list(NETWORKS)}, not {module!r}."
        )
    elif isinstance(observations, spaces.Box) and len(observations.shape) > 1:
        shapes.insert(0, observations.shape)
    if device is not None:
        try:
            torch.zeros(1, device=device).cpu()
        except (RuntimeError, AssertionError) as error:
            reason = one_line(error)[:120]
            raise UsageError(f"torch cannot use {device!r} ({reason}): drop device=.") from error
    network = TorchNetwork(module, shapes, ActionDecoder(actions, "clip").size, recipe, device)
    if device is None and len(network.shape) == 1:
        return as_mlp(module, isinstance(actions, spaces.Discrete)) or network
    return network
